//! Frees the mean of a term's effects, where a later term is crossed with it.
//!
//! A term with many groups is whitened group by group. That pins the mean of its effects as tightly as each of them,
//! though a later term can make up for a common shift. So the coordinates are stretched along that shift, by what the
//! curvature at the mode asks for.

use std::ops::Range;

use ububu_core::simd::{add_scaled, dot};

/// The symmetric map I + `excess`·ddᵀ on some coordinates, for the unit `direction` d. Its Jacobian is constant.
pub(crate) struct Stretch {
    pub coordinates: Range<usize>,
    pub direction: Vec<f64>,
    pub excess: f64,
}

impl Stretch {
    #[inline(always)]
    pub fn apply(&self, x: &mut [f64]) {
        let own = &mut x[self.coordinates.clone()];
        add_scaled(own, self.excess * dot(own, &self.direction), &self.direction);
    }
}
