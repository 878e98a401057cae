//! Vector maths from one source.
//!
//! The functions here are scalar, branch-free and always inlined. A loop over them inside [`vectorized`] is
//! compiled once each for AVX-512, AVX2, NEON and plain scalar code, and the best is chosen at run time.
//!
//! ```
//! use ububu_core::simd::{exp, vectorized};
//!
//! let mut values = [0.0, 1.0, 2.0];
//! vectorized(
//!     #[inline(always)]
//!     || values.iter_mut().for_each(|value| *value = exp(*value)),
//! );
//! assert_eq!(values[0], 1.0);
//! ```

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

/// Runs `work` with the widest instructions that this CPU has. Mark the closure `#[inline(always)]`: code
/// that is not inlined into this call is compiled for the baseline CPU, where `mul_add` is a library call.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

/// Asks the CPU to start loading `values`, for a reader whose strides it cannot foresee.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..size_of_val(values)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: a SIMD instruction that every x86-64 CPU has, and that reads nothing that a program can see.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(values.as_ptr().cast::<i8>().wrapping_add(line)) };
    }
}

/// ln 2 in two parts. The first has trailing zero bits, so its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(0x3fe6_2e42_fee0_0000);
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
/// Adding 1.5 · 2⁵² rounds to an integer and leaves that integer in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
const TWO_TO_52: f64 = 4_503_599_627_370_496.0;

/// 1/1!, 1/2!, ….
const fn inverse_factorials<const N: usize>() -> [f64; N] {
    let (mut terms, mut factorial, mut k) = ([0.0; N], 1.0, 0);
    while k < N {
        factorial *= (k + 1) as f64;
        terms[k] = 1.0 / factorial;
        k += 1;
    }
    terms
}

/// Σ cₖxᵏ, as two Horner chains in x² so that they overlap in the pipeline. `N` is even.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let square = x * x;
    let (mut even, mut odd) = (coefficients[N - 2], coefficients[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        even = even.mul_add(square, coefficients[2 * pair]);
        odd = odd.mul_add(square, coefficients[2 * pair + 1]);
    }
    odd.mul_add(x, even)
}

/// An integer below 2⁵² as a float. AVX2 has no instruction for this conversion.
#[inline(always)]
fn small_integer(bits: u64) -> f64 {
    f64::from_bits(bits | TWO_TO_52.to_bits()) - TWO_TO_52
}

/// eˣ to within 2 ULP. It is 0 below −708 and ∞ above 709, slightly inside the range of `f64`.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let exponent = shifted - ROUNDER;
    let rest = exponent.mul_add(-LN_2_LOW, exponent.mul_add(-LN_2_HIGH, x));
    let mantissa = polynomial(rest, const { inverse_factorials::<12>() }).mul_add(rest, 1.0);
    let value = mantissa * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    let value = if x < -708.0 { 0.0 } else { value };
    if x > 709.0 { f64::INFINITY } else { value }
}

/// The natural logarithm to within 2 ULP. Subnormal numbers count as zero.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let value = if x < f64::MIN_POSITIVE { f64::NEG_INFINITY } else { ln_of_normal(x) };
    let value = if x < 0.0 { f64::NAN } else { value };
    if x < f64::INFINITY { value } else { x }
}

/// ln(1 + x) to within 4 ULP, for x > −1.
#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    // The second term restores what rounding took from the sum.
    let value = ln(sum) + (x - (sum - 1.0)) / sum;
    if x < f64::INFINITY { value } else { x }
}

/// [`ln`] of a positive, finite, normal number.
#[inline(always)]
fn ln_of_normal(x: f64) -> f64 {
    const ATANH: [f64; 10] = {
        let mut terms = [0.0; 10];
        let mut k = 0;
        while k < 10 {
            terms[k] = 2.0 / (2 * k + 3) as f64;
            k += 1;
        }
        terms
    };
    // Split x into 2^exponent · (1 + f), with 1 + f between √½ and √2.
    let bits = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = small_integer(bits >> 52) - 1023.0;
    let f = f64::from_bits((bits & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits()) - 1.0;
    // ln(1 + f) = 2 atanh(s), and 2s = f − sf keeps the leading term exact.
    let s = f / (2.0 + f);
    let square = s * s;
    let small = s.mul_add(polynomial(square, ATANH).mul_add(square, -f), exponent * LN_2_LOW);
    exponent.mul_add(LN_2_HIGH, f + small)
}

/// The dot product of two slices of one length, summed in the same order on every CPU.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut lanes = [0.0; 8];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..8 {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>() + lanes.iter().sum::<f64>()
}

/// `sum += factor · term`, entry by entry.
#[inline(always)]
pub fn add_scaled(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}
