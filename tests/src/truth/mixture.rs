use statrs::function::erf::erfc;

use super::{Axis, Truth, quadrature};
use crate::statistics::largest;

/// A model at one value of its scale parameter, where all else is Gaussian.
pub struct Conditional {
    /// The marginal log density of the scale's logarithm.
    pub log_density: f64,
    /// The mean and sd of each other quantity.
    pub normals: Vec<(f64, f64)>,
}

/// Summaries of a conditionally Gaussian model's quantities and then of its scale, by quadrature over the
/// scale's logarithm.
pub fn scale_mixture(log_scales: Axis, given: impl Fn(f64) -> Conditional) -> Vec<Truth> {
    let nodes: Vec<_> = log_scales.0.iter().map(|node| given(node.0.exp())).collect();
    let logs: Vec<f64> =
        nodes.iter().zip(&log_scales.0).map(|(node, cell)| node.log_density + cell.1).collect();
    let weight = |log: &f64| (-largest(logs.iter().map(|other| other - log))).exp();
    let weights: Vec<f64> = logs.iter().map(weight).collect();
    let total: f64 = weights.iter().sum();

    let marginal = |index: usize| {
        let expect = |function: &dyn Fn(f64, f64) -> f64| {
            let term = |node: &Conditional| function(node.normals[index].0, node.normals[index].1);
            nodes.iter().zip(&weights).map(|(node, weight)| weight * term(node)).sum::<f64>() / total
        };
        let mean = expect(&|centre, _| centre);
        let variance = expect(&|centre, sd| sd * sd + (centre - mean).powi(2));
        Truth::exact(mean, variance.sqrt())
            .with_distribution(|x| expect(&|centre, sd| 0.5 * erfc((centre - x) / (sd * 2f64.sqrt()))))
    };
    let scale = quadrature(std::slice::from_ref(&log_scales), |x: &[f64], values: &mut Vec<f64>| {
        *values = vec![x[0].exp()];
        given(values[0]).log_density
    });
    (0..nodes[0].normals.len()).map(marginal).chain(scale).collect()
}
