//! Control variates: functions of a state and its gradient whose posterior means are zero (Mira, Solgi and Imparato, 2013).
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
pub(crate) const CONTROLS: usize = 5;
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

#[cfg(test)]
mod tests {
    use ndarray::Array2;
    use ububu_core::Stream;
    use ububu_mlmc::Moments;

    use super::*;

    /// How many standard errors each control's mean lies from zero, where s ~ N(0, 0.3²) and x ~ N(0, e²ˢ).
    fn errors(overlap: f64) -> Vec<f64> {
        const DRAWS: usize = 200_000;
        let (a, b, mut stream) = ([0.6, 0.8], [1.0, 0.0], Stream::from_seed(1));
        let mut controls = Array2::zeros((DRAWS, 2 * CONTROLS));
        for mut row in controls.rows_mut() {
            let (s, u) = (0.3 * stream.normal(), stream.normal());
            let (z, gradient) = ([s, u * s.exp()], [s / 0.09 + 1.0 - u * u, u / s.exp()]);
            let shared = Shared::at(&z, Some(&[gradient[0] - z[0], gradient[1] - z[1]]), &b);
            row.assign(&ndarray::aview1(
                shared.controls(dot(&a, &z), dot(&a, &gradient), overlap).as_flattened(),
            ));
        }
        let moments = Moments::of(&controls, &[]);
        (0..2 * CONTROLS)
            .map(|k| moments.mean(k).abs() / (moments.variance(k) / DRAWS as f64).sqrt())
            .collect()
    }

    #[test]
    fn every_control_has_mean_zero_and_a_wrong_overlap_shows() {
        assert!(errors(0.6).iter().all(|&error| error < 4.0), "{:?}", errors(0.6));
        assert!(errors(0.5)[OWN_CONTROLS] > 8.0);
    }
}
