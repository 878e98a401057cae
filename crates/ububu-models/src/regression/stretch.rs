//! Frees the mean of a term's effects, where a later term is crossed with it.
//!
//! A term with many groups is whitened group by group. That pins the mean of its effects as tightly as each of them,
//! though a later term can make up for a common shift. So the coordinates are stretched along that shift, by what the
//! curvature at the mode asks for.

use std::ops::Range;

use ububu_core::simd::{add_scaled, dot};

use super::density::Density;

/// The symmetric map I + `excess`·ddᵀ on some coordinates, for the unit `direction` d. Its Jacobian is constant.
pub(super) struct Stretch {
    coordinates: Range<usize>,
    direction: Vec<f64>,
    excess: f64,
}

impl Stretch {
    #[inline(always)]
    pub fn apply(&self, x: &mut [f64]) {
        let own = &mut x[self.coordinates.clone()];
        add_scaled(own, self.excess * dot(own, &self.direction), &self.direction);
    }
}

impl Density {
    /// Fits a stretch for each effect of the terms that are whitened group by group, but for the last term. `x` is the mode.
    pub(super) fn fit_stretches(&mut self, x: &[f64]) {
        let (parameters, here) = (self.parameters(x), self.at(x).1);
        let mut stretches = Vec::new();
        for term in self.tail().iter().rev().skip(1) {
            let mut directions: Vec<Vec<f64>> = Vec::new();
            for effect in 0..term.size() {
                let mut direction = term.common_shift(effect, &parameters);
                for other in &directions {
                    let overlap = dot(&direction, other);
                    add_scaled(&mut direction, -overlap, other);
                }
                let length = dot(&direction, &direction).sqrt();
                direction.iter_mut().for_each(|entry| *entry /= length);
                let mut moved = x.to_vec();
                add_scaled(&mut moved[term.effects()], 1.0, &direction);
                let slope = |gradient: &[f64]| dot(&gradient[term.effects()], &direction);
                let excess = (slope(&here) - slope(&self.at(&moved).1)).sqrt().recip() - 1.0;
                if excess.is_finite() {
                    directions.push(direction.clone());
                    stretches.push(Stretch { coordinates: term.effects(), direction, excess });
                }
            }
        }
        self.stretches = stretches;
    }
}
