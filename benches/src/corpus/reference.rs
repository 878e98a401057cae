//! Reference answers, from long runs of nuts-rs.

use ndarray::ArrayView1;
use nuts_rs::DiagNutsSettings;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;
use ububu::Target;
use ububu_stan::Selection;
use ububu_tests::statistics::{largest, mean_and_error};
use ububu_tests::truth::{PROBABILITIES, names};

use super::{Entry, Result, tabulate};
use crate::compare::run_chain;

const ENDING: &str = "reference.json";
const CHAINS: u64 = 4;
/// The batches of each chain whose means give the errors. They are few, so that each outlasts the correlation.
const BATCHES: usize = 25;
/// The most values that a chain keeps, over all its quantities.
const MOST_VALUES: usize = 10_000_000;

/// The summaries of one quantity, each with its Monte Carlo error.
#[derive(Serialize, Deserialize)]
pub struct Truth {
    pub name: String,
    pub mean: f64,
    pub se: f64,
    pub sd: f64,
    pub sd_se: f64,
    /// At [`PROBABILITIES`]. A reference from elsewhere may lack them.
    pub quantiles: Option<[f64; 3]>,
    #[serde(default)]
    pub quantile_se: [f64; 3],
}

/// The contents of `NAME.reference.json`.
#[derive(Serialize, Deserialize)]
pub struct Reference {
    #[serde(default)]
    source: String,
    quantities: Vec<Truth>,
}

impl Reference {
    /// The entry's reference for each quantity of `target`, in order, if it has one.
    pub fn truths(entry: &Entry, target: &dyn Target) -> Result<Option<Vec<Truth>>> {
        let Some(Self { mut quantities, .. }) = entry.load(ENDING)? else { return Ok(None) };
        let take = |name: String| match quantities.iter().position(|truth| truth.name == name) {
            Some(place) => Ok(quantities.swap_remove(place)),
            None => Err(format!("the reference lacks {name}").into()),
        };
        names(target).into_iter().map(take).collect::<Result<_>>().map(Some)
    }
}

/// Writes each entry's reference, from about this many CPU `seconds` of nuts-rs, and prints its quality.
pub fn write_references(entries: &[Entry], seconds: f64, acceptance: f64) -> Result<()> {
    ububu::base::require(acceptance > 0.0 && acceptance < 1.0, "the acceptance", "in (0, 1)", acceptance)?;
    let mut settings = DiagNutsSettings::default();
    settings.adapt_options.step_size_settings.target_accept = acceptance;
    let headings = "program | draws | divergences | worst R-hat | worst error of a mean, in sds | of an sd";
    tabulate(headings, entries, |entry| write_reference(entry, settings, seconds))
}

fn write_reference(entry: &Entry, settings: DiagNutsSettings, seconds: f64) -> Result<String> {
    let wanted = names(&entry.posterior()?);
    let form = if entry.path("reference.stan").exists() { "reference.stan" } else { "stan" };
    let target = entry.open(&entry.path(form), &Selection { generated: false, only: wanted })?;
    let names = names(&target);
    let run = |seed| run_chain(&target, settings, seed, MOST_VALUES / names.len(), seconds / CHAINS as f64);
    let chains = (1..=CHAINS).into_par_iter().map(run).collect::<Result<Vec<_>>>()?;
    let shortest = chains.iter().map(|chain| chain.values.nrows()).min().unwrap_or(0);
    let length = shortest - shortest % BATCHES;
    if length == 0 {
        return Err("too few draws: raise --nuts-seconds".into());
    }

    let (mut quantities, mut worst_r_hat) = (Vec::new(), 0.0_f64);
    for (index, name) in names.into_iter().enumerate() {
        let columns = chains.iter().map(|chain| chain.values.column(index));
        let draws = Vec::from_iter(
            columns.flat_map(|column: ArrayView1<'_, f64>| column.into_iter().take(length)).copied(),
        );
        worst_r_hat = worst_r_hat.max(split_r_hat(&draws, length));
        quantities.push(summarise(name, &draws, length / BATCHES));
    }
    let worst = |error: fn(&Truth) -> f64| largest(quantities.iter().map(|one| error(one) / one.sd));
    let (mean_error, sd_error) = (worst(|one| one.se), worst(|one| one.sd_se));
    let (program, draws) = (format!("{}.{form}", entry.name), length * chains.len());
    let divergences: usize = chains.iter().map(|chain| chain.divergences).sum();
    let source =
        format!("nuts-rs on {program}: {draws} draws, {divergences} divergences, R-hat {worst_r_hat:.4}");
    entry.store(ENDING, &Reference { source, quantities })?;
    Ok(format!("{program} | {draws} | {divergences} | {worst_r_hat:.4} | {mean_error:.4} | {sd_error:.4}"))
}

/// The R-hat of the halves of chains of this `length`, which lie end to end in `draws`.
fn split_r_hat(draws: &[f64], length: usize) -> f64 {
    let halves = draws.chunks(length).flat_map(|chain| chain.chunks_exact(length / 2));
    (draws.variance() / halves.map(|half| half.variance()).mean()).sqrt()
}

/// Errors come from the means of batches of `batch` draws.
fn summarise(name: String, draws: &[f64], batch: usize) -> Truth {
    let expectation = |of: &dyn Fn(f64) -> f64| {
        let batch_mean = |batch: &[f64]| batch.iter().map(|&draw| of(draw)).sum::<f64>() / batch.len() as f64;
        mean_and_error(&Vec::from_iter(draws.chunks(batch).map(batch_mean)))
    };
    let (mean, se) = expectation(&|draw| draw);
    let (variance, variance_se) = expectation(&|draw| (draw - mean).powi(2));
    let sd = variance.sqrt();
    let sd_se = if sd > 0.0 { variance_se / (2.0 * sd) } else { 0.0 };

    let mut sorted = draws.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let quantile =
        |probability: f64| sorted[((probability * draws.len() as f64) as usize).min(draws.len() - 1)];
    // The error of the probability below a quantile, carried through the quantile function, needs no density.
    let quantile_se = |probability| {
        let value = quantile(probability);
        let reach = 2.0 * expectation(&|draw| f64::from(draw <= value)).1;
        (quantile(probability + reach) - quantile(probability - reach)) / 4.0
    };
    let quantiles = Some(PROBABILITIES.map(quantile));
    Truth { name, mean, se, sd, sd_se, quantiles, quantile_se: PROBABILITIES.map(quantile_se) }
}

#[cfg(test)]
mod tests {
    use ububu::base::Stream;

    use super::*;

    #[test]
    fn errors_allow_for_correlation() {
        // Each normal is repeated ten times, so the errors are those of the normals alone.
        let (count, mut stream) = (40_000, Stream::from_seed(1));
        let draws = Vec::from_iter((0..count).flat_map(|_| [stream.normal(); 10]));
        let truth = summarise(String::new(), &draws, 1000);
        let [low, median, _] = truth.quantile_se;
        for (error, exact) in [(truth.se, 1.0), (truth.sd_se, 0.707), (median, 1.253), (low, 2.671)] {
            let ratio = error * f64::from(count).sqrt() / exact;
            assert!((ratio - 1.0).abs() < 0.3, "{ratio}");
        }
        assert!((truth.quantiles.unwrap()[0] + 1.96).abs() < 4.0 * low);
    }
}
