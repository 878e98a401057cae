use super::{Integrand, Moments, Truth};

/// The nodes of a midpoint rule along one coordinate, each with the logarithm of its weight.
#[derive(Clone)]
pub struct Axis(pub(super) Vec<(f64, f64)>);

impl Axis {
    /// Equal cells from `low` to `high`. Put a kink or a jump on the edge of a cell.
    pub fn even(low: f64, high: f64, cells: usize) -> Self {
        let width = (high - low) / cells as f64;
        Self((0..cells).map(|cell| (low + (cell as f64 + 0.5) * width, 0.0)).collect())
    }

    /// Cells that widen as `centre + scale · sinh t`, out to `reach` scales, to suit a long tail.
    pub fn widening(centre: f64, scale: f64, reach: f64, cells: usize) -> Self {
        let even = Self::even(-reach.asinh(), reach.asinh(), cells);
        Self(even.0.iter().map(|(t, _)| (centre + scale * t.sinh(), t.cosh().ln())).collect())
    }
}

/// Summaries by the midpoint rule on a product grid. For a smooth density the error falls geometrically with
/// the number of cells. Quantiles need a fine grid, so they are given in one and two dimensions only.
pub fn quadrature(axes: &[Axis], mut integrand: impl Integrand) -> Vec<Truth> {
    let (mut moments, mut nodes) = (Moments::default(), Vec::new());
    let (mut x, mut values) = (vec![0.0; axes.len()], Vec::new());
    for mut node in 0..axes.iter().map(|axis| axis.0.len()).product() {
        let mut log_weight = 0.0;
        for (x, Axis(axis)) in x.iter_mut().zip(axes) {
            *x = axis[node % axis.len()].0;
            log_weight += axis[node % axis.len()].1;
            node /= axis.len();
        }
        log_weight += integrand(&x, &mut values);
        moments.add(log_weight, &values);
        if axes.len() <= 2 && log_weight.is_finite() {
            nodes.push((log_weight, values.clone()));
        }
    }
    let mut truths = moments.truths();
    if !nodes.is_empty() {
        for (index, truth) in truths.iter_mut().enumerate() {
            let mass = |log_weight: f64| (log_weight - moments.peak).exp() / moments.total;
            let atoms = nodes.iter().map(|(log_weight, values)| (values[index], mass(*log_weight)));
            *truth = truth.clone().with_quantiles(quantile_function(atoms.collect()));
        }
    }
    truths
}

/// Interpolates between atoms (value, mass), each of which stands for a cell with half its mass on either side.
fn quantile_function(mut atoms: Vec<(f64, f64)>) -> impl Fn(f64) -> f64 {
    atoms.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut below, mut knots) = (0.0, Vec::new());
    for ties in atoms.chunk_by(|a, b| a.0 == b.0) {
        let mass: f64 = ties.iter().map(|atom| atom.1).sum();
        knots.push((below + mass / 2.0, ties[0].0));
        below += mass;
    }
    move |probability| {
        let above = knots.partition_point(|knot| knot.0 < probability);
        let (low, high) = (knots[above - 1], knots[above]);
        low.1 + (high.1 - low.1) * (probability - low.0) / (high.0 - low.0)
    }
}
