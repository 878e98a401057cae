//! The measurements of nuts-rs on each posterior, which are kept in its folder.

use serde::{Deserialize, Serialize};
use ububu::Target;
use ububu_stan::Posterior;

use super::rules::PeerSource;
use super::{Entry, Result, Rules, tabulate};
use crate::compare::{Budget, Cost, DRAWS, Measured, Metric, time_nuts};

const ENDING: &str = "nuts.json";
/// With this many, the spread over chains gives the time to within a tenth.
const MOST_CHAINS: u64 = 400;

/// The headings of [`Best::cells`].
pub const HEADINGS: &str = "nuts-rs metric | chains | divergences | gradients* | seconds* | CPU seconds*";

#[derive(Serialize, Deserialize)]
struct Stored {
    fingerprint: String,
    metrics: Vec<Measured>,
}

/// The faster metric, and its cost.
pub struct Best {
    measured: Measured,
    pub cost: Cost,
}

impl Best {
    /// Measures both metrics, or reuses their measurements if the `rules` allow it.
    pub fn find(entry: &Entry, posterior: &Posterior, rules: &Rules) -> Result<Self> {
        let fingerprint = posterior.fingerprint().to_string();
        let stored = if rules.peer == PeerSource::Stored { entry.load::<Stored>(ENDING)? } else { None };
        let stored = match stored {
            Some(stored) if stored.fingerprint == fingerprint => stored,
            _ => {
                let stored = Stored { fingerprint, metrics: measure(&entry.name, posterior, rules) };
                entry.store(ENDING, &stored)?;
                stored
            }
        };
        let costed = |measured: Measured| Self { cost: measured.cost(rules.precision), measured };
        // The wall time of either would also count what else the machine was doing just then.
        let all = stored.metrics.into_iter().map(costed);
        let best = all.min_by(|a, b| a.cost.cpu_seconds.total_cmp(&b.cost.cpu_seconds));
        Ok(best.ok_or("nuts-rs finished with neither metric")?)
    }

    /// The CPU seconds to a bulk and tail effective sample size, with this metric.
    pub fn seconds_to_size(&self, posterior: &Posterior, size: f64, rules: &Rules) -> Result<f64> {
        Ok(self.measured.seconds_to_size(posterior, size, rules.time_limit)?)
    }

    pub fn cells(&self) -> String {
        let Cost { label, gradients, seconds, cpu_seconds, .. } = &self.cost;
        let Measured { chains, divergences, .. } = self.measured;
        let share = 100.0 * divergences as f64 / (chains * DRAWS) as f64;
        format!(
            "{label} | {chains} | {divergences} ({share:.2}%) | {gradients:.0} | {seconds:.3} | {cpu_seconds:.3}"
        )
    }
}

/// A metric that fails, or is too slow for the time limit, leaves the other to stand for nuts-rs.
fn measure(name: &str, posterior: &Posterior, rules: &Rules) -> Vec<Measured> {
    let budget =
        Budget { chains: MOST_CHAINS, seconds: rules.nuts_seconds / 2.0, chain_seconds: rules.time_limit };
    let time = |metric| {
        time_nuts(posterior, metric, budget).inspect_err(|error| eprintln!("{name}, {metric}: {error}")).ok()
    };
    [Metric::Diagonal, Metric::LowRank].into_iter().filter_map(time).collect()
}

/// Explains the stars in [`HEADINGS`].
pub fn print_footnote() {
    println!(
        "\n\\* Extrapolated from the effective sample size of chains of {DRAWS} draws, to one chain on each core with \
         its warm-up. Divergences are among those draws. Where there are any, nuts-rs may be biased."
    );
}

/// Measures nuts-rs alone.
pub fn measure_peer(entries: &[Entry], rules: &Rules) -> Result<()> {
    rules.print();
    let outcome = tabulate(&format!("d | {HEADINGS}"), entries, |entry| {
        let posterior = entry.judged()?;
        Ok(format!("{} | {}", posterior.dim(), Best::find(entry, &posterior, rules)?.cells()))
    });
    print_footnote();
    outcome
}
