use ndarray::{Array2, ArrayRef2, Axis, s};
use ububu_core::Reference;
use ububu_core::linalg::{cholesky, map_eigenvalues, product, solve_lower};
use ububu_dynamics::metropolis::States;

use super::largest;

/// Added to every variance, so that one fit changes a scale by at most a factor of about 30.
const FLOOR: f64 = 1e-6;

/// How far a whitened sample is from N(0, I): the mean size of the force ∇U − z in the worst
/// coordinate. It is infinite if a point lies outside the support.
pub(super) fn misfit(sample: &States) -> f64 {
    if sample.energy.contains(&f64::INFINITY) {
        return f64::INFINITY;
    }
    largest((&sample.gradient - &sample.position).abs().sum_axis(Axis(0))) / sample.energy.len() as f64
}

/// A Gaussian for a whitened sample, whose first and second halves should be independent. At most the first
/// `dense` coordinates are correlated.
///
/// With `use_gradients` the covariance M solves M Cov(∇U) M = Cov(z). That is exact for a Gaussian target
/// from any sample, however small or misplaced. It is wrong for a target with a boundary or separate modes.
pub(super) fn refit(sample: &States, dense: usize, use_gradients: bool) -> Option<Reference> {
    let (count, dim) = sample.position.dim();
    let (mean, mean_gradient) = (sample.position.mean_axis(Axis(0))?, sample.gradient.mean_axis(Axis(0))?);
    let (positions, gradients) = (&sample.position - &mean, &sample.gradient - &mean_gradient);
    let variances_of =
        |rows: &Array2<f64>| rows.mapv(|entry| entry * entry).sum_axis(Axis(0)) / count as f64 + FLOOR;
    let spreads = variances_of(&positions);
    let variances =
        if use_gradients { (&spreads / variances_of(&gradients)).sqrt() } else { spreads.clone() };

    let dense = if dense > 1 && count >= 2 * dense { dense } else { 0 };
    let (positions, gradients) = (positions.slice(s![.., ..dense]), gradients.slice(s![.., ..dense]));
    let corner =
        correlated(&positions, use_gradients.then_some(&gradients)).unwrap_or_else(|| Array2::zeros((0, 0)));
    let dense = corner.nrows();

    // E ∇U = 0, so the mean gradient shows how far off the sample's mean is.
    let mut correction = &variances * &mean_gradient;
    correction.slice_mut(s![..dense]).assign(&corner.dot(&mean_gradient.slice(s![..dense])));
    let limit = |i: usize| f64::from(use_gradients) * spreads[i].max(variances[i]).sqrt();
    let mean = (0..dim).map(|i| mean[i] - correction[i].max(-limit(i)).min(limit(i))).collect();
    Reference::new(mean, &corner, variances.iter().skip(dense).map(|variance| variance.sqrt()).collect()).ok()
}

/// The covariance of centred rows, with its correlations shrunk by as much as the two halves of the sample
/// disagree on them. `None` if they are mostly noise.
fn correlated(positions: &ArrayRef2<f64>, gradients: Option<&ArrayRef2<f64>>) -> Option<Array2<f64>> {
    let (count, dim) = positions.dim();
    let halves = |rows: &ArrayRef2<f64>| {
        let (first, second) = rows.view().split_at(Axis(0), count / 2);
        [first, second]
            .map(|half| product(&half.t(), &half) / count as f64 + Array2::<f64>::eye(dim) * (0.5 * FLOOR))
    };
    let (spread, pull) = (halves(positions), gradients.map(halves));
    let standardised = |halves: &[Array2<f64>; 2], half: usize| {
        let scales = (&halves[0].diag() + &halves[1].diag()).sqrt();
        let mut correlations = &halves[half] / &scales / scales.view().insert_axis(Axis(1));
        correlations.diag_mut().fill(0.0);
        correlations
    };
    // To first order, the answer's correlations are those of the positions less those of the gradients.
    let [first, second] = [0, 1].map(|half| match &pull {
        Some(pull) => standardised(&spread, half) - standardised(pull, half),
        None => standardised(&spread, half),
    });
    let signal = 4.0 * (&first * &second).sum() / (&first + &second).mapv(|entry| entry * entry).sum();
    if signal.is_nan() || signal < 0.3 {
        return None;
    }
    let mut covariance = &spread[0] + &spread[1];
    if let Some([first, second]) = pull {
        // With Cov(∇U) = CCᵀ, the solution is C⁻ᵀ (Cᵀ Cov(z) C)^½ C⁻¹.
        let factor = cholesky(&(first + second))?;
        let root = map_eigenvalues(&product(&factor.t(), &product(&covariance, &factor)), &|value| {
            value.max(0.0).sqrt()
        })?;
        let mut inverse = Array2::eye(dim);
        solve_lower(&factor, &mut inverse);
        covariance = product(&inverse.t(), &product(&root, &inverse));
    }
    Some(Array2::from_diag(&covariance.diag()) * (1.0 - signal) + covariance * signal)
}
