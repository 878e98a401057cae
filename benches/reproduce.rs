//! Reproduces the published figures of UBUBU and of unbiased underdamped Langevin.

use clap::{Parser, ValueEnum};
use ububu_benches::reproduce::{Outcome, Size, complexity, gaussian, inexact};

#[derive(Clone, Copy, ValueEnum)]
enum Figure {
    /// Gradients per effective sample against dimension.
    Gaussian,
    /// Mean squared error against cost.
    Complexity,
    /// The inexact methods' answers and level variances on German credit.
    Levels,
    /// Cost per effective sample against the number of rows.
    Rows,
}

/// Prints each figure beside the published one, and plots it. All costs are counts, not times.
#[derive(Parser)]
struct Options {
    /// The default is all of them.
    figures: Vec<Figure>,
    /// Run the full sizes, and write the plots into docs/ and not target/tmp/.
    #[arg(long)]
    full: bool,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Outcome<()> {
    let Options { figures, full, .. } = Options::parse();
    let (size, folder) = if full {
        (Size::Full, concat!(env!("CARGO_MANIFEST_DIR"), "/../docs"))
    } else {
        (Size::Quick, env!("CARGO_TARGET_TMPDIR"))
    };
    for figure in if figures.is_empty() { Figure::value_variants() } else { &figures } {
        let (name, panels) = match figure {
            Figure::Gaussian => ("gaussian", gaussian::against_dimension(size)?),
            Figure::Complexity => ("complexity", complexity::error_against_cost(size)?),
            Figure::Levels => ("levels", inexact::german_credit(size)?),
            Figure::Rows => ("rows", inexact::against_rows(size)?),
        };
        if !panels.is_empty() {
            ububu_benches::reproduce::write(format!("{folder}/reproduce-{name}.svg").as_ref(), &panels)?;
        }
    }
    Ok(())
}
