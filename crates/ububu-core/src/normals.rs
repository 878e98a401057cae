//! Normal numbers by Box and Muller's method, which has no branches and so runs at vector speed.
//!
//! The arithmetic is in single precision, for twice the lanes. It moves each number by a few parts in 10⁷, up as
//! often as down, which is far below the finest precision that a run may ask for.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::simd::vectorized;

/// Normals are made this many pairs at a time, so short requests also run at vector speed.
pub(crate) const PAIRS: usize = 128;

/// A pair takes 64 bits. Of them 40 set the radius, which reaches 7.5, and 23 the angle.
pub(crate) fn fill(generator: &mut ChaCha8Rng, normals: &mut [f64; 2 * PAIRS]) {
    let mut words = [0u32; 2 * PAIRS];
    generator.fill(&mut words[..]);
    let ((radial, angular), (first, second)) = (words.split_at(PAIRS), normals.split_at_mut(PAIRS));
    vectorized(
        #[inline(always)]
        || {
            // Two short passes overlap in the pipeline better than one long chain of dependent steps.
            let mut squares = [0.0; PAIRS];
            for i in 0..PAIRS {
                squares[i] = squared_radius(radial[i], angular[i]);
            }
            for i in 0..PAIRS {
                let (x, y) = on_circle(angular[i], squares[i].sqrt());
                (first[i], second[i]) = (x.into(), y.into());
            }
        },
    );
}

/// −2 ln u, for the uniform number u that the top 31 bits of `high` and the top 9 of `low` make.
#[inline(always)]
fn squared_radius(high: u32, low: u32) -> f32 {
    let scaled = ((low >> 23) as i32 as f32 + 0.5).mul_add(1.0 / 512.0, (high >> 1) as i32 as f32);
    // Split u into 2^exponent · (1 + f), with 1 + f between √½ and √2.
    let bits = scaled.to_bits() + (1f32.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = ((bits >> 23) as i32 - (127 + 31)) as f32;
    let f = f32::from_bits((bits & ((1 << 23) - 1)) + FRAC_1_SQRT_2.to_bits()) - 1.0;
    // ln(1 + f) = 2 atanh(s).
    let s = f / (2.0 + f);
    let atanh = s * polynomial(s * s, [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0]);
    exponent.mul_add(-2.0 * LN_2, -4.0 * atanh)
}

/// The point at this radius whose angle comes from the low 23 bits.
#[inline(always)]
fn on_circle(word: u32, radius: f32) -> (f32, f32) {
    // An angle in the right-hand quarter of the circle, which two more bits send to any quarter.
    let fraction = ((word >> 2 & ((1 << 21) - 1)) as i32 as f32 + 0.5).mul_add(2f32.powi(-21), -0.5);
    let angle = fraction * FRAC_PI_2;
    let sine =
        angle * polynomial(angle * angle, [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0]);
    let cosine = polynomial(angle * angle, [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0]);
    let (across, along) = (radius * sine, f32::from_bits((radius * cosine).to_bits() ^ word << 31));
    if word & 2 == 0 { (across, along) } else { (along, across) }
}

#[inline(always)]
fn polynomial(x: f32, [a, b, c, d, e]: [f32; 5]) -> f32 {
    e.mul_add(x, d).mul_add(x, c).mul_add(x, b).mul_add(x, a)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    #[test]
    fn single_precision_changes_the_variance_by_under_two_parts_in_a_hundred_million() {
        let (mut stream, mut exact_sum, mut error_sum) = (Stream::from_seed(1), 0.0, 0.0);
        for _ in 0..1_000_000 {
            let [high, low]: [u32; 2] = stream.generator().random();
            let uniform = (f64::from(high >> 1) + (f64::from(low >> 23) + 0.5) / 512.0) / 2f64.powi(31);
            let (exact, (x, y)) = (-2.0 * uniform.ln(), on_circle(low, squared_radius(high, low).sqrt()));
            let error = f64::from(x).powi(2) + f64::from(y).powi(2) - exact;
            assert!(error.abs() < 1e-6 * exact + 2e-7, "{error} at {exact}");
            (exact_sum, error_sum) = (exact_sum + exact, error_sum + error);
        }
        assert!((error_sum / exact_sum).abs() < 2e-8, "{}", error_sum / exact_sum);
    }

    #[test]
    fn the_radius_runs_from_zero_to_seven_and_a_half() {
        assert_eq!(squared_radius(u32::MAX, u32::MAX), 0.0);
        assert!((squared_radius(0, 0).sqrt() - 7.539).abs() < 1e-3);
    }
}
