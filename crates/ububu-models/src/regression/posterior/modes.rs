//! Finds the modes that a prior makes by contradicting the data.
//!
//! A heavy-tailed prior can then either hold or give way, and a scale can grow to absorb the disagreement. The
//! modes may lie hundreds of sds apart, where a search that knows nothing of the model would not look. The
//! engine weighs them.

use ndarray::{Array1, Array2, ArrayView1};
use ububu_core::linalg;

use super::density::Density;
use super::distribution::Distribution;

/// The most coefficients whose priors are each given their way.
const MOST_CONFLICTS: usize = 8;

struct Mode {
    x: Vec<f64>,
    /// A root of the covariance of the coefficients and scales.
    root: Array2<f64>,
    log_mass: f64,
}

impl Density {
    fn mode_from(&mut self, mut x: Vec<f64>) -> Option<Mode> {
        self.expand(&x);
        let root = self.maximise(&mut x, 0..self.scales().end)?;
        let root = linalg::cholesky(&linalg::product(&root.t(), &root))?;
        let log_mass = self.at(&x).0 + root.diag().ln().sum();
        log_mass.is_finite().then_some(Mode { x, root, log_mass })
    }

    /// Moves `x` into the mode that seems heaviest, and returns where the other climbs ended.
    pub(crate) fn choose_mode(&mut self, x: &mut Vec<f64>) -> Vec<Vec<f64>> {
        let (scales, priors) = (self.scales(), self.priors.coefficients.clone());
        // A prior as wide as the default does not hide the data's mode, and keeps separated data in bounds.
        for prior in &mut self.priors.coefficients {
            let (mean, sd) = prior.moments();
            if sd < 2.0 || matches!(prior, Distribution::StudentT { .. }) {
                *prior = Distribution::Normal { mean, sd: sd.max(10.0 + mean.abs()) };
            }
        }
        let data = self.mode_from(x.clone());
        self.priors.coefficients = priors;
        let Some(data) = data else { return Vec::new() };

        let mut conflicts: Vec<(f64, Array1<f64>, f64)> = Vec::new();
        for (index, prior) in self.priors.coefficients.iter().enumerate() {
            let mut weights = Array1::zeros(scales.end);
            self.priors.weights(index).into_iter().for_each(|(at, weight)| weights[at] += weight);
            let gap = prior.moments().0 - weights.dot(&ArrayView1::from(&data.x[..scales.end]));
            let along = data.root.dot(&weights.dot(&data.root));
            let variance = along.dot(&weights);
            let strength = gap * gap / variance.max(1.0 / prior.precision_at(prior.moments().0));
            conflicts.extend((strength > 6.0).then(|| (strength, along * (gap / variance), gap)));
        }
        conflicts.sort_by(|a, b| b.0.total_cmp(&a.0));
        conflicts.truncate(MOST_CONFLICTS);
        *x = data.x;
        if conflicts.is_empty() {
            return Vec::new();
        }

        // Let the data have their way; then each prior, with each scale in turn taking the strain.
        let mut starts = vec![x.clone()];
        for (_, shift, gap) in &conflicts {
            let mut moved = x.clone();
            moved[..scales.start].iter_mut().zip(shift).for_each(|(x, shift)| *x += shift);
            for index in self.components() {
                let mut start = moved.clone();
                start[index] = start[index].max(gap.abs().ln());
                starts.push(start);
            }
            starts.push(moved);
        }
        let mut modes: Vec<Mode> = starts.into_iter().filter_map(|start| self.mode_from(start)).collect();
        modes.sort_by(|a, b| b.log_mass.total_cmp(&a.log_mass));
        let mut tops = modes.into_iter().map(|mode| mode.x);
        if let Some(best) = tops.next() {
            *x = best;
        }
        tops.collect()
    }
}
