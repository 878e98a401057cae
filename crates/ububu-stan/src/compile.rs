//! From a Stan file to a library in the cache.

use std::env::consts::{ARCH, DLL_EXTENSION, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ububu_core::{Error, Fingerprint, Result};

use crate::cache::{self, Cancelled, Step, claim, is_whole, make, store, unwritable};
use crate::cmdstan::children;
use crate::{CmdStan, input, variable};

/// The sources that every model shares.
const SOURCES: [(&str, &str); 5] = [
    ("prelude.hpp", include_str!("../cpp/prelude.hpp")),
    ("serial_tbb.hpp", include_str!("../cpp/serial_tbb.hpp")),
    ("data.cpp", include_str!("../cpp/data.cpp")),
    ("shim.cpp", include_str!("../cpp/shim.cpp")),
    ("exports", "{ global: bs_*; local: *; };"),
];

/// What is compiled in place of the shim, for a model whose density must have its constants.
const WITH_CONSTANTS: &str = include_str!("../cpp/constants.cpp");

/// The headers that `serial_tbb.hpp` stands in for.
const TBB_HEADERS: &str = "blocked_range concurrent_unordered_map global_control parallel_for parallel_reduce \
                           task_arena task_scheduler_observer";

const FLAGS: &str = "-O3 -fPIC -pthread -w -fvisibility=hidden -ffp-contract=off -DNDEBUG -D_REENTRANT \
                     -DSTAN_THREADS -DTBB_INTERFACE_NEW -DBOOST_DISABLE_ASSERTS -DNO_FPRINTF_OUTPUT";

/// Every operation on Stan's tape looks up a thread-local pointer. In a loaded library that is a function call on
/// x86, unless this flag is given, which not every compiler knows.
const FAST_THREAD_LOCALS: &str = "-mtls-dialect=gnu2";

/// Each solver of SUNDIALS: a symbol that a model needs if it calls that solver, and its folder of sources.
const SOLVERS: [(&str, &str); 3] =
    [("CVodeCreate", "cvodes"), ("IDACreate", "idas"), ("KINCreate", "kinsol")];
/// The folders that every solver needs.
const SOLVER_PARTS: &str = "sundials nvector/serial sunmatrix/band sunmatrix/dense sunlinsol/band \
                            sunlinsol/dense sunnonlinsol/newton sunnonlinsol/fixedpoint";

/// A Stan program and the CmdStan that will build it.
pub(crate) struct Source<'a> {
    cmdstan: CmdStan,
    path: &'a Path,
    text: String,
}

impl<'a> Source<'a> {
    pub fn new(path: &'a Path, text: String) -> Result<Self> {
        Ok(Self { cmdstan: CmdStan::find()?, path, text })
    }

    /// The program in stanc's own layout, with its includes in place and without its comments.
    pub fn canonical(&self) -> Result<String> {
        self.stanc(&["--auto-format", "--canonicalize=includes,strip-comments"])
    }

    fn name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    /// What stanc prints, given the text as it was read. Includes are found from the program's folder.
    fn stanc(&self, options: &[&str]) -> Result<String> {
        let failed = |error| input!("cannot run {}: {error}", self.cmdstan.stanc().display());
        let scratch = tempfile::tempdir().map_err(failed)?;
        let copy = std::path::absolute(scratch.path().join("model.stan")).map_err(failed)?;
        fs::write(&copy, &self.text).map_err(failed)?;
        let mut command = Command::new(self.cmdstan.stanc());
        command.current_dir(Path::new(".").join(self.path.parent().unwrap_or(Path::new(""))));
        command.arg("--include-paths=.").arg(format!("--filename-in-msg={}", self.name()));
        let output = command.args(options).arg(copy).stdin(Stdio::null()).output().map_err(failed)?;
        if !output.status.success() {
            let message = String::from_utf8_lossy(&output.stderr);
            return Err(input!("Stan cannot compile {}:\n{}", self.path.display(), message.trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// The path of the program's library, which is built unless the cache has it whole.
    ///
    /// The compiler is no part of its key, so a node that has none can use what another built.
    pub fn library(&self, canonical: &str, has_constants: bool, cancelled: Cancelled<'_>) -> Result<PathBuf> {
        let own_flags = variable("UBUBU_STAN_FLAGS").unwrap_or_default().to_string_lossy().into_owned();
        let flags = format!("{FLAGS} {own_flags}");
        let standard = self.cmdstan.standard()?;
        let recipe = [&self.cmdstan.version, ARCH, OS, &standard, &flags]
            .into_iter()
            .chain(SOURCES.map(|source| source.1));
        let recipe = recipe.fold(Fingerprint::default(), Fingerprint::with);
        // The name and the lines of the text appear in the model's own messages.
        let key = recipe.clone().with(&*self.name()).with(&self.text).with(canonical);
        let key = if has_constants { key.with(WITH_CONSTANTS) } else { key };
        let root = cache::root()?;
        let library = root.join(format!("{key}.{DLL_EXTENSION}"));
        if is_whole(&library) {
            return Ok(library);
        }
        let _claim = claim(&library, cancelled)?;
        if !is_whole(&library) {
            let scratch = tempfile::tempdir_in(&root).map_err(unwritable(&root))?;
            let code = scratch.path().join("model.hpp");
            self.stanc(&[&format!("--o={}", code.display())])?;
            fs::read_to_string(&code)
                .and_then(|text| fs::write(&code, without_final(&text)))
                .map_err(unwritable(&code))?;
            let compiler = Compiler::new(&self.cmdstan, standard, flags, recipe, &root)?;
            let built = compiler.build(scratch.path(), &library, has_constants, cancelled);
            // A terminal's Ctrl-C reaches the compiler too, which may be the first to stop.
            built.map_err(|error| if cancelled() { Error::Interrupted } else { error })?;
        }
        Ok(library)
    }
}

/// The shim's base class has no virtual functions, so nothing may be `final`. A variable may have that name.
fn without_final(code: &str) -> String {
    let (mut kept, mut rest) = (String::new(), code);
    while let Some((before, after)) = rest.split_once("final") {
        let is_specifier = after.starts_with(char::is_whitespace)
            && (before.trim_end().ends_with(" const")
                || after.split_whitespace().take(2).eq([":", "public"]));
        kept.extend([before, if is_specifier { "" } else { "final" }]);
        rest = after;
    }
    kept + rest
}

/// The C++ compiler, and the folder of what it builds once for all models.
struct Compiler<'a> {
    cmdstan: &'a CmdStan,
    /// The program and any words after it, as in `ccache g++`.
    words: Vec<String>,
    standard: String,
    flags: String,
    includes: Vec<PathBuf>,
    shared: PathBuf,
}

impl<'a> Compiler<'a> {
    fn new(
        cmdstan: &'a CmdStan,
        standard: String,
        flags: String,
        recipe: Fingerprint,
        root: &Path,
    ) -> Result<Self> {
        let name = variable("CXX").map_or("c++".into(), |name| name.to_string_lossy().into_owned());
        let words = match Path::new(&name).is_file() || name.trim().is_empty() {
            true => vec![name],
            false => name.split_whitespace().map(str::to_owned).collect(),
        };
        let mut own =
            Self { cmdstan, words, standard, flags, includes: cmdstan.includes()?, shared: PathBuf::new() };
        let version = own.ask(&["--version"])?.unwrap_or_default();
        if own.ask(&[FAST_THREAD_LOCALS, "-Werror", "-E", "-x", "c++", "-"])?.is_some() {
            own.flags = format!("{FAST_THREAD_LOCALS} {}", own.flags);
        }
        let key = recipe.with(version).with(cmdstan.root.as_os_str().as_encoded_bytes());
        own.shared = root.join(format!("shared-{key}"));
        Ok(own)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }

    /// What the compiler prints, if it accepts these options.
    fn ask(&self, options: &[&str]) -> Result<Option<String>> {
        let output = self.command().args(options).stdin(Stdio::null()).output().map_err(|error| {
            input!("cannot run the C++ compiler `{}`: {error}. Install one, or name it in CXX", self.words[0])
        })?;
        Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned()))
    }

    fn compile(&self, language: &str, source: &Path) -> Command {
        let mut command = self.command();
        command.args((language != "c").then_some(&self.standard)).args(self.flags.split_whitespace());
        for folder in [&self.shared].into_iter().chain(&self.includes) {
            command.arg("-I").arg(folder);
        }
        command.args(["-c", "-x", language]).arg(source);
        command
    }

    /// Makes whatever is missing or damaged of the files that every model needs.
    fn prepare(&self, cancelled: Cancelled<'_>) -> Result<()> {
        let at = |name: &str| self.shared.join(name);
        let _claim = claim(&at("common"), cancelled)?;
        let stand_in = |header| (at(&format!("tbb/{header}.h")), "#include \"../serial_tbb.hpp\"\n");
        let sources = SOURCES.map(|(name, text)| (at(name), text));
        for (path, text) in sources.into_iter().chain(TBB_HEADERS.split_whitespace().map(stand_in)) {
            if !fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
                // Clang refuses a precompiled header whose sources were written again.
                _ = fs::remove_file(at("prelude.hpp.gch"));
                store(&path, text)?;
            }
        }
        let mut reader = self.compile("c++", &at("data.cpp"));
        reader.arg("-O1");
        let prelude = self.compile("c++-header", &at("prelude.hpp"));
        make([(at("prelude.hpp.gch"), prelude), (at("data.o"), reader)], cancelled)
    }

    /// Builds `library` from the `model.hpp` in `scratch`.
    fn build(
        &self,
        scratch: &Path,
        library: &Path,
        has_constants: bool,
        cancelled: Cancelled<'_>,
    ) -> Result<()> {
        let at = |name: &str| self.shared.join(name);
        self.prepare(cancelled)?;

        let mut source = at("shim.cpp");
        if has_constants {
            source = scratch.join("constants.cpp");
            fs::write(&source, WITH_CONSTANTS).map_err(unwritable(&source))?;
        }
        let (object, mut command) = (scratch.join("model.o"), self.compile("c++", &source));
        command.arg("-include").arg(at("prelude.hpp")).arg("-I").arg(scratch);
        make([(object.clone(), command)], cancelled)?;

        let solvers = self.solvers(&fs::read(&object).map_err(unwritable(&object))?)?;
        let mut link = self.linker()?;
        link.arg(object).arg(at("data.o")).args(solvers.iter().map(|step| &step.0));
        if !solvers.is_empty() {
            claim(&at("solvers"), cancelled).and_then(|_claim| make(solvers, cancelled))?;
        }
        make([(library.to_owned(), link)], cancelled)
    }

    /// The parts of SUNDIALS that a model calls. CmdStan's own archives cannot go into a shared library.
    fn solvers(&self, object: &[u8]) -> Result<Vec<Step>> {
        let needs = |symbol: &str| object.windows(symbol.len()).any(|window| window == symbol.as_bytes());
        let mut folders: Vec<_> =
            SOLVERS.iter().filter(|solver| needs(solver.0)).map(|solver| solver.1).collect();
        if !folders.is_empty() {
            folders.extend(SOLVER_PARTS.split_whitespace());
        }
        let sundials = self.cmdstan.bundled("sundials")?;
        let sources = folders.into_iter().flat_map(|folder| children(&sundials.join("src").join(folder), ""));
        let step = |source: PathBuf| {
            let name = source.file_name()?.to_str()?.strip_suffix(".c")?;
            let mut command = self.compile("c", &source);
            command
                .arg("-O2")
                .arg("-include")
                .arg(sundials.join("include/stan_sundials_printf_override.hpp"));
            // Stan leaves out the bindings to Fortran and the profiler.
            let is_used = !name.starts_with('f') && name != "sundials_profiler";
            is_used.then(|| (self.shared.join(format!("sundials/{name}.o")), command))
        };
        Ok(sources.filter_map(step).collect())
    }

    /// A library exports only its interface and, where it can, carries its own C++ runtime. The one that a Python
    /// process has loaded may be older than the compiler's.
    fn linker(&self) -> Result<Command> {
        let mut command = self.command();
        command.arg("-shared").args(self.flags.split_whitespace());
        if cfg!(target_os = "linux") {
            command.args(["-s", "-Wl,-z,defs", "-Xlinker", "--version-script", "-Xlinker"]);
            command.arg(self.shared.join("exports"));
            if self.ask(&["-print-file-name=libstdc++.a"])?.is_some_and(|path| Path::new(&path).is_absolute())
            {
                command.arg("-static-libstdc++");
            }
        }
        Ok(command)
    }
}
