//! 4,000 draws of each posterior: their law against the reference, and their time against nuts-rs's.

use statrs::statistics::Statistics;
use ububu::{Draws, EffectiveSizes, Estimator, Status};
use ububu_tests::statistics::{largest, threshold};
use ububu_tests::truth::PROBABILITIES;

use super::attempts::TimeLimit;
use super::peer::Best;
use super::reference::{Reference, Truth};
use super::{Entry, Result, Rules, tabulate};
use crate::compare::{Run, is_constant};

const HEADINGS: &str = "least bulk ESS | least tail ESS | worst error | limit | of a wrong law | gradients | CPU seconds | \
                        nuts-rs, CPU seconds | speed-up";
/// The effective sample size that nuts-rs must reach.
const SIZE: f64 = 2000.0;
/// The wrong law has every quantity moved by this share of its 95% interval, which is 0.2 sds of a normal.
const SHIFT: f64 = 0.05;

/// Prints a row for each entry, over its seeds. A time is that of the whole job: warm-up, estimates and draws.
pub fn race_draws(entries: &[Entry], rules: &Rules) -> Result<()> {
    rules.print();
    let mut speed_ups = Vec::new();
    let entries = entries.iter().filter(|entry| rules.set_aside || !entry.is_set_aside);
    let outcome = tabulate(HEADINGS, entries, |entry| {
        let posterior = entry.posterior()?;
        let truths = Reference::truths(entry, &posterior)?.unwrap_or_default();
        let (mut runs, mut sizes, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for seed in 1..=rules.seeds {
            let limit = TimeLimit::new(rules.time_limit);
            let job = Estimator::new(&posterior).precision(rules.precision).seed(seed).observer(&limit);
            let run = Run::time(&job.draws(Draws::COUNT).threads(rayon::current_num_threads()))?;
            let draws = run.estimates.draws.as_ref().filter(|_| run.estimates.status == Status::Ok);
            let draws = draws.ok_or_else(|| run.estimates.messages.last().cloned().unwrap_or_default())?;
            let values = draws.columns().of_target(&posterior).values()?;
            let own = sizes.push_mut(EffectiveSizes::of(&values, draws.chains()));
            let error = |shift| {
                let columns = truths.iter().zip(values.columns());
                largest(columns.map(|(truth, column)| worst_error(&column.to_vec(), own.tail, truth, shift)))
            };
            errors.push([error(0.0), error(SHIFT)]);
            runs.push(run);
        }
        let least = |size: fn(&EffectiveSizes) -> f64| Statistics::min(sizes.iter().map(size));
        let work = |run: &Run| {
            let drawn = run.estimates.draw_report.iter().map(|report| report.gradient_evaluations);
            (run.estimates.gradient_evaluations + drawn.sum::<u64>()) as f64
        };
        let seconds = runs.iter().map(|run| run.cpu_seconds).mean();
        let peer = Best::find(entry, &posterior, rules)?.seconds_to_size(&posterior, SIZE, rules)?;
        Ok(format!(
            "{:.0} | {:.0} | {:.1} | {:.1} | {:.1} | {:.0} | {seconds:.2} | {peer:.2} | **{:.1}×**",
            least(|sizes| sizes.bulk),
            least(|sizes| sizes.tail),
            largest(errors.iter().map(|errors| errors[0])),
            threshold((PROBABILITIES.len() * truths.len()).max(1) * runs.len(), SIZE as usize),
            Statistics::min(errors.iter().map(|errors| errors[1])),
            runs.iter().map(work).mean(),
            speed_ups.push_mut(peer / seconds)
        ))
    });
    println!(
        "\nGeometric mean, over the {} that were measured: **{:.1}×**.",
        speed_ups.len(),
        speed_ups.iter().geometric_mean()
    );
    outcome
}

/// How far the share of some draws below one of the reference's quantiles is from its probability, in standard errors.
/// The draws are worth `size` independent ones, and are first moved by a `shift` of the 95% interval.
fn worst_error(draws: &[f64], size: f64, truth: &Truth, shift: f64) -> f64 {
    let Some(quantiles) = truth.quantiles.filter(|_| !is_constant(truth.mean, truth.sd)) else { return 0.0 };
    let shift = shift * (quantiles[2] - quantiles[0]);
    // The arcsine makes a share's variance 1/4n, whatever the share.
    let below = |value: f64| draws.iter().map(|draw| f64::from(draw + shift <= value)).mean().sqrt().asin();
    largest((0..PROBABILITIES.len()).map(|place| {
        let (quantile, error) = (quantiles[place], truth.quantile_se[place]);
        let from_reference = (below(quantile + 2.0 * error) - below(quantile - 2.0 * error)) / 4.0;
        (below(quantile) - PROBABILITIES[place].sqrt().asin()).abs() / from_reference.hypot(0.5 / size.sqrt())
    }))
}
