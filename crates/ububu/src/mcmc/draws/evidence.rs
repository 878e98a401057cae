//! The evidence, by bridge sampling between the draws and the plan's Gaussian or mixture (Meng and Wong, 1996).
//!
//! That Gaussian was fixed before the draws. Every term lies between 0 and 1, so unlike an importance weight's, its
//! variance is finite whichever of the two laws has the longer tails.

use std::f64::consts::TAU;

use ububu_core::{Error, Result, Target, row};
use ububu_dynamics::metropolis::States;
use ububu_mlmc::Scheduler;

use super::kernel::{Kernel, WIDTH};
use super::lanes::Lanes;
use super::{Draws, Step};

/// The proposals in a block.
const BLOCK: usize = 4 * WIDTH;
/// A mean with fewer effective terms than this is too skewed for its standard error to hold. Convention.
const LEAST_TERMS: f64 = 40.0;
/// The root lies within this of the posterior's log weights, or else there are too few terms anyway.
const MARGIN: f64 = 30.0;
/// How finely the root is found.
const TOLERANCE: f64 = 1e-7;
/// The draws at which the omitted constant must be the same, and the relative difference that rounding can explain.
const PROBES: usize = 32;
const ROUNDING: f64 = 1e-9;

/// The logarithm of the evidence, and its standard error.
pub(super) fn estimate(
    kernel: &Kernel<'_>,
    lanes: &Lanes<'_>,
    draws: &Draws,
    scheduler: &Scheduler<'_>,
) -> Result<(f64, f64)> {
    scheduler.observer().phase("estimating the evidence");
    let (plan, constant) = (kernel.plan, omitted_constant(kernel.model.written_target, draws)?);
    let posterior = lanes.log_weights();
    let blocks = posterior.iter().map(Vec::len).sum::<usize>().div_ceil(BLOCK);
    let proposed = scheduler.map(0..blocks, |block, job| {
        let positions = kernel.proposals(BLOCK, &mut kernel.streams.of(Step::Proposals, block));
        Ok(plan.mixture.log_weights(&plan.reference, &States::new(positions, &mut kernel.potential(job))?))
    })?;
    let (log_ratio, error) = bridge(&posterior, &proposed.concat())?;
    // The weights leave out the Gaussian's own constant.
    let log_volume = plan.reference.log_volume() + 0.5 * kernel.model.dim() as f64 * TAU.ln();
    Ok((log_ratio + log_volume + constant, error))
}

fn omitted_constant(target: &dyn Target, draws: &Draws) -> Result<f64> {
    let at = |draw| {
        target
            .omitted_constant(row(draws.points(), draw))
            .map_err(|cause| Error::Unreliable(cause.to_string()))
    };
    let (first, count) = (at(0)?, draws.log_densities.len());
    for draw in (0..count).step_by(count.div_ceil(PROBES)) {
        let (other, size) = (at(draw)?, 1.0 + first.abs() + draws.log_densities[draw].abs());
        if !other.is_finite() || (other - first).abs() > ROUNDING * size {
            return Err(Error::Unreliable(format!(
                "what the density leaves out is not a finite constant: it is {first} at one draw, and {other} at another"
            )));
        }
    }
    Ok(first)
}

/// The mean of some terms.
struct Mean {
    value: f64,
    /// Its variance over its square.
    relative_variance: f64,
    /// How many equal terms would be as evenly spread.
    terms: f64,
}

impl Mean {
    /// Of each batch's mean `term`. The batches are independent, and have one length.
    fn of<'a>(batches: impl Iterator<Item = &'a [f64]>, term: impl Fn(f64) -> f64) -> Self {
        let (mut means, mut squares, mut length) = (Vec::new(), 0.0, 0.0);
        for batch in batches {
            let terms = batch.iter().map(|&weight| term(weight)).inspect(|term| squares += term * term);
            length = batch.len() as f64;
            means.push(terms.sum::<f64>() / length);
        }
        let count = means.len() as f64;
        let value = means.iter().sum::<f64>() / count;
        let spread = means.iter().map(|mean| (mean / value - 1.0).powi(2)).sum::<f64>();
        let terms = (value * count * length).powi(2) / (squares + f64::MIN_POSITIVE);
        Self { value, relative_variance: spread / (count * (count - 1.0)), terms }
    }
}

/// The logarithm of the mean weight of a proposal, and its standard error, from the log weights of independent lanes
/// on the `posterior` and of independent proposals.
fn bridge(posterior: &[Vec<f64>], proposed: &[f64]) -> Result<(f64, f64)> {
    let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
    // The two have the same expectation at the true value, and move opposite ways with it.
    let sides = |guess: f64| {
        [
            Mean::of(posterior.iter().map(Vec::as_slice), |weight| logistic(guess - weight)),
            Mean::of(proposed.chunks(1), |weight| logistic(weight - guess)),
        ]
    };
    let weights = || posterior.iter().flatten().copied();
    let mut low = weights().fold(f64::INFINITY, f64::min) - MARGIN;
    let mut width = weights().fold(low, f64::max) + MARGIN - low;
    while width > TOLERANCE {
        width *= 0.5;
        let [rising, falling] = sides(low + width);
        low += if rising.value < falling.value { width } else { 0.0 };
    }
    let [one, other] = sides(low);
    let terms = one.terms.min(other.terms);
    if terms < LEAST_TERMS {
        return Err(Error::Unreliable(format!(
            "the posterior and its Gaussian approximation overlap so little that the estimate would rest on about \
             {terms:.0} of {} draws, and it needs {LEAST_TERMS}. More draws (--draw-count; in Python, draws=) may give it",
            weights().count()
        )));
    }
    Ok((low, (one.relative_variance + other.relative_variance).sqrt()))
}

#[cfg(test)]
mod tests {
    use ububu_core::Stream;

    use super::*;

    /// Two unit normals lie `gap` apart, so the log weights are normal, and the true value is zero. Each of the
    /// posterior's states is repeated four times.
    fn normal_bridge(gap: f64, stream: &mut Stream) -> Result<(f64, f64)> {
        let mut weights =
            |count, sign: f64| Vec::from_iter((0..count).map(|_| gap * (stream.normal() + 0.5 * sign * gap)));
        let posterior = Vec::from_iter((0..64).map(|_| weights(4, 1.0).repeat(4)));
        bridge(&posterior, &weights(1024, -1.0))
    }

    #[test]
    fn the_interval_covers_from_close_laws_to_the_edge_of_refusal() {
        let mut stream = Stream::from_seed(1);
        for gap in [0.1, 2.0, 4.0] {
            let runs = Vec::from_iter((0..400).filter_map(|_| normal_bridge(gap, &mut stream).ok()));
            let covered = runs.iter().filter(|(value, error)| value.abs() < 1.96 * error).count();
            let coverage = covered as f64 / runs.len() as f64;
            // Three standard errors.
            assert!(
                runs.len() > 300 && (0.915..0.985).contains(&coverage),
                "{gap}: {covered} of {}",
                runs.len()
            );
        }
    }

    #[test]
    fn laws_that_hardly_overlap_are_refused() {
        for gap in [7.0, 30.0, 1000.0] {
            let refusal = normal_bridge(gap, &mut Stream::from_seed(1)).unwrap_err();
            assert!(refusal.to_string().contains("overlap so little"), "{refusal}");
        }
    }
}
