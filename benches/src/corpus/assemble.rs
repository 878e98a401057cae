//! Gathers the corpus into one folder.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use ububu_models::Regression;
use ububu_tests::data;
use ububu_tests::textbook::{EXAMPLES, LARGER};

use super::{JUDGED_ENDING, Result, SET_ASIDE_FILE, generated, in_repository};

/// The programs whose data is public, each with its file.
const PUBLIC: [(&str, &str); 14] = [
    ("schools", "posteriors/eight_schools.data.json"),
    ("surgical", "hierarchical/surgical.json"),
    ("seeds", "hierarchical/seeds.json"),
    ("peregrine", "hierarchical/peregrine.json"),
    ("radon-intercepts", "hierarchical/radon.json"),
    ("radon-slopes", "hierarchical/radon.json"),
    ("rats", "hierarchical/rats.json"),
    ("pilots", "hierarchical/pilots.json"),
    ("lsat", "hierarchical/lsat.json"),
    ("irt", "hierarchical/irt.json"),
    ("dugongs", "hierarchical/dugongs.json"),
    ("mixture", "hierarchical/mixture.json"),
    ("garch", "posteriors/garch.data.json"),
    ("gp_pois_regr", "posteriors/gp_pois_regr.data.json"),
];
const BRMS: [&str; 6] = ["sleepstudy", "epilepsy", "kidney", "inhaler", "mcycle", "penicillin"];
const TEXTBOOK: [&str; 5] = ["Hsb82", "Orthodont", "toenail", "Contraception", "grouseticks"];
/// The transport map was designed without these, so they are reported apart.
const SET_ASIDE: [&str; 7] = ["seeds", "radon-slopes", "lsat", "mixture", "volatility", "epilepsy", "mcycle"];

/// Puts each program and its data in `folder`. Where the public data or brms is absent, it says so and goes on.
pub fn assemble(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join(SET_ASIDE_FILE), SET_ASIDE.join("\n") + "\n")?;
    for (name, file) in PUBLIC {
        let Some(source) = data::path(file) else { continue };
        copy_programs(name, folder)?;
        link(&source.canonicalize()?, &folder.join(format!("{name}.json")))?;
    }
    for (name, data) in [("volatility", generated::volatility()), ("horseshoe", generated::horseshoe())] {
        copy_programs(name, folder)?;
        fs::write(folder.join(format!("{name}.json")), data.to_string())?;
    }
    write_with_brms(folder, &BRMS);
    Ok(())
}

/// Puts in `folder` the program that brms writes for each of some textbook formulas, and its data.
pub fn assemble_textbook(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    write_with_brms(folder, &TEXTBOOK);
    Ok(())
}

/// One of those as ububu's own regression, with its default priors.
pub fn textbook_model(name: &str) -> Option<Regression> {
    EXAMPLES.into_iter().chain(LARGER).find(|example| example.name == name)?.model()
}

/// Copies a program, and the files that go with it. Two of the programs also serve the tests.
fn copy_programs(name: &str, folder: &Path) -> Result<()> {
    for file in [format!("{name}.stan"), format!("{name}.reference.stan"), format!("{name}.{JUDGED_ENDING}")]
    {
        let sources = ["benches/corpus", "tests/stan"].map(|place| in_repository(place).join(&file));
        if let Some(source) = sources.iter().find(|source| source.exists()) {
            fs::write(folder.join(&file), fs::read(source)?)?;
        }
    }
    Ok(())
}

/// Public data is read in place.
fn link(source: &Path, link: &Path) -> std::io::Result<()> {
    match fs::remove_file(link) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => std::os::unix::fs::symlink(source, link),
    }
}

/// R takes seconds to load brms, so it runs only for the models that the folder lacks.
fn write_with_brms(folder: &Path, names: &[&str]) {
    let missing =
        Vec::from_iter(names.iter().copied().filter(|name| !folder.join(format!("{name}.json")).exists()));
    if missing.is_empty() {
        return;
    }
    let rscript = std::env::var_os("RSCRIPT").unwrap_or_else(|| "Rscript".into());
    let script = in_repository("benches/corpus/brms.R");
    let status = Command::new(rscript)
        .arg(script)
        .arg(folder)
        .arg(in_repository("../shared/data/textbook"))
        .args(&missing)
        .status();
    if !status.is_ok_and(|status| status.success()) {
        eprintln!("skipped: {}. Set RSCRIPT to one with brms, lme4, MASS and jsonlite", missing.join(", "));
    }
}
