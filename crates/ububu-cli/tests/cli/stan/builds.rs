//! The cache of builds, with shell scripts in place of CmdStan and of the compiler.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::mock_source;
use crate::support::Folder;

const DEFAULTS: &str = "cmdstan/stan/lib/stan_math/make/compiler_flags";
const RUN: &str = "CMDSTAN=cmdstan CXX='sh compiler' UBUBU_CACHE=cache UBUBU_STAN_FLAGS= \
                   ububu stan model.stan --data data.json --seed 1 --csv -";

const STANC: &str = r#"#!/bin/sh
for word; do case $word in --o=*) echo code > "${word#--o=}";; esac; done
"#;
/// It logs each file that it makes, and links the mock library unless a shared file is damaged.
const COMPILER: &str = r#"
case " $* " in *" -o "*) ;; *) exit;; esac
[ -n "$KILL" ] || echo "$*" >> log
[ "$1" != -shared ] || ! grep -rq damaged cache/stan/shared-* || exit 1
for output; do :; done
echo object > "$output"
[ -z "$KILL" ] || kill -s KILL $PPID
[ "$1" != -shared ] || cc -shared -fPIC -DTHREADS='"true"' -o "$output" bridgestan.c -lm
"#;

fn installation() -> Folder {
    let folder = Folder::new();
    folder.write("cmdstan/makefile", "CMDSTAN_VERSION := 2.36.0\n");
    folder.write("cmdstan/bin/stanc", STANC);
    folder.run("chmod +x cmdstan/bin/stanc", 0);
    for library in ["boost", "eigen", "rapidjson", "sundials"] {
        fs::create_dir_all(folder.path(&format!("cmdstan/stan/lib/{library}_1"))).unwrap();
    }
    folder.write(DEFAULTS, "CXXFLAGS_LANG ?= -std=c++17\n");
    folder.write("compiler", COMPILER);
    folder.write("bridgestan.c", fs::read(mock_source()).unwrap());
    folder.write("model.stan", "");
    folder.write("data.json", r#"{"mu": 1}"#);
    folder
}

/// The result of a run, and the commands that it gave the compiler.
fn build(folder: &Folder) -> (String, Vec<String>) {
    folder.write("log", "");
    let (table, _) = folder.run(RUN, 0);
    (table, folder.text("log").lines().map(str::to_owned).collect())
}

/// Every file and folder under this one.
fn contents(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| contents(&path).into_iter().chain([path])).collect()
}

#[test]
fn a_damaged_build_is_made_again() {
    let folder = installation();
    let (expected, first) = build(&folder);
    assert_eq!(first.len(), 4);
    assert_eq!(build(&folder), (expected.clone(), Vec::new()));

    let files = contents(&folder.path("cache"));
    let library = files.iter().find(|path| path.extension().is_some_and(|it| it == "so" || it == "dylib"));
    let library = File::options().write(true).open(library.unwrap()).unwrap();
    library.set_len(library.metadata().unwrap().len() / 2).unwrap();
    let (table, commands) = build(&folder);
    assert_eq!((table, commands.len()), (expected.clone(), 2));

    // Now the sources and the shared objects too.
    let is_content =
        |path: &&PathBuf| path.is_file() && path.extension().is_none_or(|it| it != "sum" && it != "lock");
    files.iter().filter(is_content).for_each(|path| fs::write(path, "damaged").unwrap());
    let (table, commands) = build(&folder);
    assert_eq!((table, commands.len()), (expected, 4));
}

#[test]
fn a_build_that_is_killed_is_not_trusted_or_waited_for() {
    let folder = installation();
    // Its compilers may outlive it, so they stay out of the log.
    assert!(!folder.shell(&format!("KILL=1 {RUN}")).output().unwrap().status.success());
    assert_eq!(build(&folder).1.len(), 4);
}

#[test]
fn the_cache_is_as_open_as_its_folder_whatever_the_umask() {
    for (given, umask, folders, files) in [(0o1777, "077", 0o777, 0o666), (0o2770, "022", 0o2770, 0o660)] {
        let folder = installation();
        fs::create_dir(folder.path("cache")).unwrap();
        fs::set_permissions(folder.path("cache"), Permissions::from_mode(given)).unwrap();
        folder.run(&format!("umask {umask}; {RUN}"), 0);
        let made = contents(&folder.path("cache"));
        assert!(made.len() > 10);
        for path in made {
            let mode = path.metadata().unwrap().permissions().mode() & 0o7777;
            assert_eq!(mode, if path.is_dir() { folders } else { files }, "{path:?}");
        }
    }
}

#[test]
fn the_standard_is_cmdstans_own() {
    let folder = installation();
    let assert_uses = |standard: &str| {
        let (_, commands) = build(&folder);
        let named =
            commands.iter().flat_map(|command| command.split(' ')).filter(|word| word.starts_with("-std="));
        assert_eq!(Vec::from_iter(named), [standard; 3]);
    };
    assert_uses("-std=c++17");
    folder.write(
        DEFAULTS,
        "# CXXFLAGS_LANG = -std=c++11\nCXXFLAGS_LANG ?= -std=c++1y\nCXXFLAGS += $(CXXFLAGS_LANG)\n",
    );
    assert_uses("-std=c++1y");
    folder.write("cmdstan/make/local", "CXXFLAGS_LANG=-std=c++20 # not -std=c++23\n");
    assert_uses("-std=c++20");
}
