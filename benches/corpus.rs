//! ububu and nuts-rs side by side on a folder of Stan programs. `corpus/README.md` gives the method.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use ububu_benches::corpus::{self, Result, Rules, in_repository};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Task {
    /// Time both sides.
    Race,
    /// Time ububu on textbook mixed models as formulas, and nuts-rs on the programs that brms writes for them.
    Textbook,
    /// Test 4,000 draws against the references, and time both sides to an effective sample size of 2,000.
    Draws,
    /// Only gather the corpus into the folder.
    Assemble,
    /// Only measure nuts-rs, into NAME.nuts.json.
    Peer,
    /// Write NAME.reference.json, from long runs of nuts-rs on NAME.reference.stan, or else on NAME.stan.
    References,
    /// Time ububu on generated data with some groups, and with ten times as many.
    Groups,
}

/// Times ububu and nuts-rs on the same cores and the same compiled library. Compiling is outside both times.
#[derive(Parser)]
struct Options {
    /// Run only the posteriors whose names contain one of these.
    filters: Vec<String>,
    /// What to do.
    #[arg(long, value_enum, default_value_t = Task::Race)]
    task: Task,
    /// A folder of NAME.stan with NAME.json, from the repository's root [default: the corpus, in target/corpus]
    #[arg(long)]
    folder: Option<PathBuf>,
    #[command(flatten)]
    rules: Rules,
    /// The number of threads for each side [default: every core]
    #[arg(long)]
    threads: Option<usize>,
    /// The folder for runs.csv and summary.csv [default: that of the programs]
    #[arg(long)]
    csv: Option<PathBuf>,
    /// The mean acceptance that references aim for. A higher one removes divergences.
    #[arg(long, default_value_t = 0.95)]
    acceptance: f64,
    /// The smaller number of groups.
    #[arg(long, default_value_t = 100)]
    groups: usize,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let outcome = run(&Options::parse()).inspect_err(|error| eprintln!("error: {error}"));
    ExitCode::from(u8::from(outcome.is_err()))
}

fn run(options: &Options) -> Result<()> {
    let Options { task, rules, .. } = options;
    rayon::ThreadPoolBuilder::new().num_threads(options.threads.unwrap_or(0)).build_global()?;
    let usual = if *task == Task::Textbook { "target/textbook" } else { "target/corpus" };
    let folder = options.folder.as_ref().map_or_else(|| in_repository(usual), in_repository);
    let csv = options.csv.as_ref().map_or_else(|| folder.clone(), in_repository);
    let entries = || {
        if *task == Task::Textbook {
            corpus::assemble_textbook(&folder)?;
        } else if options.folder.is_none() {
            corpus::assemble(&folder)?;
        }
        corpus::entries(&folder, &options.filters)
    };
    match task {
        Task::Race => corpus::race(&entries()?, |_| None, rules, &csv),
        Task::Textbook => corpus::race(&entries()?, corpus::textbook_model, rules, &csv),
        Task::Draws => corpus::race_draws(&entries()?, rules),
        Task::Assemble => corpus::assemble(&folder),
        Task::Peer => corpus::measure_peer(&entries()?, rules),
        Task::References => corpus::write_references(&entries()?, rules.nuts_seconds, options.acceptance),
        Task::Groups => corpus::scale_groups(options.groups, rules),
    }
}
