//! Finding the user's CmdStan. Nothing is ever written into it.

use std::path::{Path, PathBuf};

use ububu_core::Result;

use crate::{input, variable};

/// The first release whose headers hold the reader of JSON data.
const OLDEST: [u32; 2] = [2, 33];

/// An installation of CmdStan.
#[derive(Clone, Debug)]
pub struct CmdStan {
    pub(crate) root: PathBuf,
    pub(crate) version: String,
}

impl CmdStan {
    /// The one that `CMDSTAN` names. Without that variable, the active conda environment's, or else the newest
    /// in `~/.cmdstan`, where CmdStanPy and CmdStanR install it.
    pub fn find() -> Result<Self> {
        if let Some(root) = variable("CMDSTAN") {
            return Self::at(Path::new(&root)).map_err(|error| input!("CMDSTAN is set, but {error}"));
        }
        let conda = variable("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("bin/cmdstan"));
        let newest = || {
            let installed = children(&std::env::home_dir()?.join(".cmdstan"), "cmdstan-");
            installed.into_iter().max_by_key(|root| version(root).map(|version| numbers(&version)))
        };
        let root = conda.filter(|root| root.is_dir()).or_else(newest).ok_or_else(|| {
            input!(
                "CmdStan was not found in the conda environment or in ~/.cmdstan. Set CMDSTAN to its folder, or \
                 install it, as with `conda install -c conda-forge cmdstan`"
            )
        })?;
        Self::at(&root)
    }

    fn at(given: &Path) -> Result<Self> {
        let foreign = || input!("{} does not hold CmdStan", given.display());
        let root = given.canonicalize().map_err(|_| foreign())?;
        let own = Self { version: version(&root).ok_or_else(foreign)?, root };
        if numbers(&own.version)[..] < OLDEST[..] {
            let [major, minor] = OLDEST;
            return Err(input!(
                "{} holds CmdStan {}, older than {major}.{minor}",
                given.display(),
                own.version
            ));
        }
        if !own.stanc().is_file() {
            return Err(input!("the CmdStan in {} is not built: run `make build` there", given.display()));
        }
        Ok(own)
    }

    pub(crate) fn stanc(&self) -> PathBuf {
        self.root.join("bin").join(format!("stanc{}", std::env::consts::EXE_SUFFIX))
    }

    /// The compiler's option for the C++ standard: that of the last `CXXFLAGS_LANG` in the user's `make/local`, or
    /// else of the first in Stan Math's defaults.
    pub(crate) fn standard(&self) -> Result<String> {
        const DEFAULTS: &str = "stan/lib/stan_math/make/compiler_flags";
        let named_in = |file: &str| {
            let text = std::fs::read(self.root.join(file)).unwrap_or_default();
            let standard = |line: &str| {
                let setting = line.split('#').next()?.split_once("CXXFLAGS_LANG")?.1.split_once('=')?.1;
                setting.split_whitespace().rfind(|word| word.starts_with("-std=")).map(str::to_owned)
            };
            Vec::from_iter(String::from_utf8_lossy(&text).lines().filter_map(standard))
        };
        let standard = named_in("make/local").pop().or_else(|| named_in(DEFAULTS).into_iter().next());
        standard.ok_or_else(|| input!("{} names no C++ standard", self.root.join(DEFAULTS).display()))
    }

    /// The folder of a library that comes with Stan Math, whatever its version.
    pub(crate) fn bundled(&self, name: &str) -> Result<PathBuf> {
        let folders = ["stan/lib/stan_math/lib", "stan/lib"].map(|folder| self.root.join(folder));
        let found = folders.iter().find_map(|folder| children(folder, &format!("{name}_")).pop());
        found.ok_or_else(|| input!("the CmdStan in {} lacks its copy of {name}", self.root.display()))
    }

    /// The folders that hold the headers of a model.
    pub(crate) fn includes(&self) -> Result<Vec<PathBuf>> {
        let sundials = self.bundled("sundials")?;
        Ok(vec![
            self.root.join("stan/src"),
            self.root.join("stan/lib/stan_math"),
            self.bundled("rapidjson")?,
            self.bundled("eigen")?,
            self.bundled("boost")?,
            sundials.join("include"),
            sundials.join("src/sundials"),
        ])
    }
}

/// The entries of a folder whose names begin with `prefix`, in order.
pub(crate) fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = wanted.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn version(root: &Path) -> Option<String> {
    let makefile = std::fs::read_to_string(root.join("makefile")).ok()?;
    Some(makefile.lines().find_map(|line| line.strip_prefix("CMDSTAN_VERSION :="))?.trim().to_owned())
}

fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map_while(|part| part.parse().ok()).collect()
}
