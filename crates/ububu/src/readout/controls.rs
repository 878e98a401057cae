//! Functions of a state and its gradient whose posterior means are zero.
//!
//! Integration by parts shows that φ·∇U − div φ has mean zero for any field φ. Let u = a·z be a quantity's
//! linearisation and w = a·∇U. The fields a, ua and u²a give w, uw − 1 and u²w − 2u. On the reference Gaussian w = u,
//! so the first two take out all of a linear quantity and of its square, and the third takes out most of the skew.
//!
//! Most of what is left comes from a scale, such as a regression's σ, that stretches the other coordinates. With b
//! the direction of that scale, the fields ub and u²b take out its effect on them, and z and uz theirs on it.

use ndarray::{ArrayRef2, Axis};
use ububu_core::simd::dot;

/// The controls of each output.
pub(super) const CONTROLS: usize = 5;
/// The first of them, which involve no scale.
pub(super) const OWN_CONTROLS: usize = 3;

/// What the controls of all quantities share at one state.
#[derive(Clone, Copy)]
pub(super) struct Shared {
    /// z·∇U − d.
    radial: f64,
    /// b·∇U.
    along_scale: f64,
}

impl Shared {
    /// At the whitened position `z`, where ∇U is z plus the `force`, if there is one.
    #[inline(always)]
    pub fn at(z: &[f64], force: Option<&[f64]>, scale_direction: &[f64]) -> Self {
        let with_gradient = |field| dot(field, z) + force.map_or(0.0, |force| dot(field, force));
        Self { radial: with_gradient(z) - z.len() as f64, along_scale: with_gradient(scale_direction) }
    }

    /// The controls of a quantity and those of its square. `overlap` is a·b.
    #[inline(always)]
    pub fn controls(self, u: f64, w: f64, overlap: f64) -> [[f64; CONTROLS]; 2] {
        let (Self { radial, along_scale }, spread, skew) = (self, u * w - 1.0, u * (u * w - 2.0));
        [
            [w, spread, skew, u * along_scale - overlap, radial],
            [w, spread, skew, u * (u * along_scale - 2.0 * overlap), u * (radial - 1.0)],
        ]
    }
}

/// b, as the direction in which the force grows with |z|² in a sample. Its length is 1 or 0.
pub(super) fn scale_direction(positions: &ArrayRef2<f64>, forces: &ArrayRef2<f64>) -> Vec<f64> {
    let sizes = positions.map_axis(Axis(1), |z| z.dot(&z));
    let direction = (&sizes - sizes.mean().unwrap_or(0.0)).dot(forces);
    let length = direction.dot(&direction).sqrt();
    if length.is_normal() { (direction / length).to_vec() } else { vec![0.0; direction.len()] }
}
