//! The criteria, and the row of the table that shows them.

use std::collections::BTreeMap;

use statrs::statistics::{Data, Median, Statistics};
use ububu::{Error, Estimates, Quantity, Status};

use super::coverage::{Moment, Tally};
use super::{Quantiles, Run};
use crate::catalogue::Promise;
use crate::statistics::{largest, threshold, too_many};
use crate::truth::Truth;

/// The columns of a target that is owed an answer.
pub const STANDARD_HEADER: &str = "means covered | worst mean | sds covered | worst sd | sds marked | covered or marked \
    | bias in se | in | limit | outer quantile error | median error | quantiles covered | method | flagged | missed precision \
    | gradients | dearest over median | seconds";
/// The columns of a hostile target.
pub const HOSTILE_HEADER: &str = "right | unreliable | error | confidently wrong | method | longest seconds";

/// The share of runs that may end without an answer.
const FLAGGED: f64 = 0.02;
/// An answer this many standard errors from the truth is confidently wrong.
const WRONG: f64 = 5.0;
const DEFAULT_PRECISION: f64 = 0.01;

/// The verdict on one target at one precision.
#[derive(Debug, Default)]
pub struct Row {
    /// One entry for each column of the header.
    pub cells: Vec<String>,
    /// The criteria that failed by more than noise.
    pub failures: Vec<&'static str>,
}

/// Judges runs at this `precision` against the truth.
pub fn judge(promise: Promise, precision: f64, truths: &[Truth], runs: &[Run]) -> Row {
    let results = || runs.iter().filter_map(|run| run.0.as_ref().ok());
    let answers: Vec<_> = results().filter(|result| result.status == Status::Ok).collect();
    let evidence = Evidence { runs, answers: &answers, truths };
    let mut row =
        if promise == Promise::Hostile { evidence.hostile() } else { evidence.standard(promise, precision) };
    row.fail_if(results().any(|result| result.status == Status::Interrupted), "too slow");
    row.fail_if(runs.iter().any(|run| matches!(run.0, Err(Error::Panic(_)))), "panicked");
    row
}

impl Row {
    fn fail_if(&mut self, failed: bool, criterion: &'static str) {
        self.failures.extend(failed.then_some(criterion));
    }
}

fn percent(share: f64) -> String {
    if share.is_nan() { String::new() } else { format!("{:.1}%", 100.0 * share) }
}

struct Evidence<'a> {
    runs: &'a [Run],
    /// The results whose status is `ok`.
    answers: &'a [&'a Estimates],
    truths: &'a [Truth],
}

impl Evidence<'_> {
    fn share_of_runs(&self, count: usize) -> String {
        percent(count as f64 / self.runs.len() as f64)
    }

    /// The coverage of the means and of the sds, and the marks on the sds.
    fn tallies(&self) -> [Tally; 3] {
        let covered = |moment| Tally::covered(moment, self.answers, self.truths);
        [covered(Moment::Mean), covered(Moment::Sd), Tally::marked(self.answers, self.truths.len())]
    }

    fn standard(&self, promise: Promise, precision: f64) -> Row {
        let [means, sds, marked] = self.tallies();
        let excused = sds.or(&marked);
        let light_tails = promise == Promise::Covered;
        let (bias, limit, biased) =
            self.worst_bias(if light_tails { &[Moment::Mean, Moment::Sd] } else { &[Moment::Mean] });
        let quantiles = Quantiles::new(self.answers, self.truths);
        let flagged = self.runs.len() - self.answers.len();
        let misses = |one: &Quantity| {
            one.mean_trusted && one.se.max(f64::from(one.sd_trusted) * one.sd_se) > precision * one.sd
        };
        let missed = self.answers.iter().filter(|answer| answer.quantities.iter().any(misses)).count();
        let gradients =
            self.runs.iter().flat_map(|run| &run.0).map(|result| result.gradient_evaluations as f64);

        let gradients = Vec::from_iter(gradients);
        let dearest = largest(gradients.iter().copied()) / Data::new(gradients.clone()).median();

        let shares = [
            means.share(),
            means.lowest_share(),
            sds.share(),
            sds.lowest_share(),
            marked.share(),
            excused.share(),
        ];
        let cells = [
            &shares.map(percent)[..],
            &[format!("{bias:.1}"), biased, format!("{limit:.1}")],
            &quantiles.cells(),
            &[self.methods(), self.share_of_runs(flagged), self.share_of_runs(missed)],
            &[format!("{:.0}", gradients.mean()), format!("{dearest:.1}")],
            &[format!("{:.3}", self.runs.iter().map(|run| run.1).mean())],
        ]
        .concat();
        let mut row = Row { cells, failures: Vec::new() };
        row.fail_if(means.too_low(), "means undercovered");
        row.fail_if(means.too_high(), "means overcovered");
        row.fail_if(if light_tails { sds.too_low() } else { excused.too_low() }, "sds undercovered");
        row.fail_if(light_tails && sds.too_high(), "sds overcovered");
        row.fail_if(bias.abs() > limit, "biased");
        row.fail_if(too_many(flagged, self.runs.len(), FLAGGED, 1), "flagged");
        row.failures.extend(quantiles.failures((precision / DEFAULT_PRECISION).max(1.0)));
        row
    }

    fn hostile(&self) -> Row {
        let near = |moment: Moment, quantity: &Quantity, truth: &Truth| {
            let (reading, (exact, error)) = (moment.read(quantity), moment.truth(truth));
            (reading.value - exact).abs() <= WRONG * reading.se.hypot(error)
        };
        let sound = |(quantity, truth): (&Quantity, &Truth)| {
            near(Moment::Mean, quantity, truth) && (!quantity.sd_trusted || near(Moment::Sd, quantity, truth))
        };
        // No answer is right for a density that has no moments.
        let is_right = |answer: &Estimates| {
            !self.truths.is_empty() && answer.quantities.iter().zip(self.truths).all(sound)
        };
        let right = self.answers.iter().filter(|answer| is_right(answer)).count();
        let errors = self.runs.iter().filter(|run| run.0.is_err()).count();
        let (unreliable, wrong) = (self.runs.len() - errors - self.answers.len(), self.answers.len() - right);

        let mut row = Row::default();
        row.cells.extend([right, unreliable, errors, wrong].map(|count| self.share_of_runs(count)));
        row.cells.extend([self.methods(), format!("{:.2}", largest(self.runs.iter().map(|run| run.1)))]);
        row.fail_if(wrong > 0, "confidently wrong");
        // A steady error of three standard errors would pass the test above.
        let [means, sds, marked] = self.tallies();
        row.fail_if(means.too_low() || sds.or(&marked).too_low(), "undercovered");
        row
    }

    /// The largest pooled bias, the limit that so many tests imply, and what it belongs to.
    fn worst_bias(&self, moments: &[Moment]) -> (f64, f64, String) {
        let limit = threshold(moments.len() * self.truths.len(), self.answers.len());
        let mut worst = (0.0f64, limit, String::new());
        for &moment in moments {
            for (index, truth) in self.truths.iter().enumerate() {
                let bias = moment.bias(self.answers, index, truth);
                if bias.abs() > worst.0.abs() {
                    let name = &self.answers[0].quantities[index].name;
                    worst = (
                        bias,
                        limit,
                        if matches!(moment, Moment::Sd) { format!("sd {name}") } else { name.clone() },
                    );
                }
            }
        }
        worst
    }

    /// The methods that gave the answers, with their shares if there are several.
    fn methods(&self) -> String {
        let mut counts = BTreeMap::new();
        self.answers.iter().for_each(|answer| *counts.entry(answer.method.to_string()).or_insert(0) += 1);
        let label = |(name, &count): (&String, &usize)| match counts.len() {
            1 => name.clone(),
            _ => format!("{name} {}", percent(count as f64 / self.answers.len() as f64)),
        };
        counts.iter().map(label).collect::<Vec<_>>().join(", ")
    }
}
