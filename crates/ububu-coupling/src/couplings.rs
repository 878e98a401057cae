//! Ways to draw two random variables together, each with its own law.
//!
//! The Gaussian couplings work on noise. For x = a + Sξ and y = b + Sη, they take the standard normal ξ and
//! the whitened gap δ = S⁻¹(a − b), and write a standard normal η. So one function serves any S, and the
//! caller may share ξ with other chains.

use ububu_core::Stream;
use ububu_core::simd::{add_scaled, dot};

/// η = ξ. The gap between x and y is then that between their means.
pub fn synchronous(noise: &[f64], partner: &mut [f64]) {
    partner.copy_from_slice(noise);
}

/// η is ξ mirrored in the plane at right angles to `gap`. The pair then moves alike in every direction but
/// that of the gap, along which it performs a random walk.
pub fn reflection(noise: &[f64], gap: &[f64], partner: &mut [f64]) {
    synchronous(noise, partner);
    let length_squared = dot(gap, gap);
    if length_squared > 0.0 {
        add_scaled(partner, -2.0 * dot(noise, gap) / length_squared, gap);
    }
}

/// The reflection-maximal coupling (Bou-Rabee, Eberle and Zimmer, 2020), which makes y = x with the largest
/// possible probability, 2Φ(−|δ|/2), and otherwise reflects.
///
/// Returns whether the two meet. If so η = ξ + δ, which gives y = x up to rounding, so copy x.
pub fn reflection_maximal(noise: &[f64], gap: &[f64], uniform: f64, partner: &mut [f64]) -> bool {
    let meet = uniform < (-dot(noise, gap) - 0.5 * dot(gap, gap)).exp();
    if meet {
        synchronous(noise, partner);
        add_scaled(partner, 1.0, gap);
    } else {
        reflection(noise, gap, partner);
    }
    meet
}

/// A distribution that [`maximal`] can couple.
pub trait Law {
    /// What it draws.
    type Value: Clone;

    /// One draw.
    fn draw(&self, stream: &mut Stream) -> Self::Value;

    /// The *normalised* log density, or log probability.
    fn log_density(&self, value: &Self::Value) -> f64;
}

/// Draws from `p` and from `q` so that the two are equal with the largest possible probability, one minus
/// their distance in total variation. It takes two draws on average.
pub fn maximal<P: Law, Q: Law<Value = P::Value>>(p: &P, q: &Q, stream: &mut Stream) -> (P::Value, P::Value) {
    let x = p.draw(stream);
    if stream.uniform() < (q.log_density(&x) - p.log_density(&x)).exp() {
        return (x.clone(), x);
    }
    loop {
        let y = q.draw(stream);
        // Written so that a NaN density ends the loop.
        let overlaps = stream.uniform() < (p.log_density(&y) - q.log_density(&y)).exp();
        if !overlaps {
            return (x, y);
        }
    }
}
