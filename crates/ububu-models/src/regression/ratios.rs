//! Separates sigma from the sds of the varying effects, for the gaussian family.
//!
//! Where groups are small, the data fix the total variance and hardly its split, so the log scales lie on a bent
//! ridge. The coordinates here are each sd's ratio to sigma, and the geometric mean of the residual sds along all
//! directions. In a balanced design the two are orthogonal. The map's Jacobian is 1.

use super::groups::Groups;

pub(super) struct Ratios {
    sigma: usize,
    /// For each log sd: its index, its groups' share of the rows' directions, and the log of their mean size.
    sds: Vec<(usize, f64, f64)>,
}

impl Ratios {
    /// `None` unless there are groups and a sigma.
    pub fn new(terms: &[Groups]) -> Option<Self> {
        let (sigma, rows) = (terms.first()?.sigma?, terms[0].codes.len() as f64);
        let directions = rows.max(terms.iter().map(|term| term.effects().len() as f64).sum());
        let sds = terms.iter().flat_map(|term| {
            term.log_sds()
                .map(move |index| (index, term.count as f64 / directions, (rows / term.count as f64).ln()))
        });
        Some(Self { sigma, sds: sds.collect() })
    }

    /// How far the log of the mean sd lies above that of sigma, given the ratios.
    fn excess(&self, ratios: &[f64]) -> f64 {
        let part = |&(index, share, size): &(usize, f64, f64)| {
            0.5 * share * (2.0 * ratios[index] + size).exp().ln_1p()
        };
        self.sds.iter().map(part).sum()
    }

    /// Replaces the log scales with their coordinates.
    pub fn encode(&self, x: &mut [f64]) {
        self.sds.iter().for_each(|&(index, ..)| x[index] -= x[self.sigma]);
        x[self.sigma] += self.excess(x);
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(&self, x: &mut [f64]) {
        x[self.sigma] -= self.excess(x);
        self.sds.iter().for_each(|&(index, ..)| x[index] += x[self.sigma]);
    }

    /// Turns a gradient in the log scales into one in their coordinates.
    pub fn pull_back(&self, parameters: &[f64], gradient: &mut [f64]) {
        self.sds.iter().for_each(|&(index, ..)| gradient[self.sigma] += gradient[index]);
        for &(index, share, size) in &self.sds {
            let ratio = parameters[index] - parameters[self.sigma];
            gradient[index] -= gradient[self.sigma] * share / (1.0 + (-2.0 * ratio - size).exp());
        }
    }
}
