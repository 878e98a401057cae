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

use std::f64::consts::{LN_2, LOG2_E};
use std::ops::{Add, Div, Mul, Neg, Sub};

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

/// Single or double precision. A function that is generic in it is written once for both.
pub trait Real:
    pulp::bytemuck::Pod
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + Into<f64>
{
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;
    /// Whether this is `f64`. Otherwise a series can stop sooner.
    const IS_DOUBLE: bool;
    /// The least positive number that is not subnormal.
    const LEAST: Self;
    /// The largest argument of [`exp`]. In single precision it leaves room for sums and products.
    const REACH: Self;
    /// Adding this rounds to an integer, and leaves that integer plus the exponent's bias in the low bits.
    const ROUNDER: Self;

    /// The nearest number to `value`.
    fn of(value: f64) -> Self;
    /// `self · factor + term`, rounded once.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// The absolute value.
    fn abs(self) -> Self;
    /// 2ᵏ, from k plus the [`ROUNDER`](Self::ROUNDER).
    fn power_of_two(self) -> Self;
    /// For a positive normal number 2ᵏm with m between √½ and √2, k and m.
    fn split(self) -> (Self, Self);
}

macro_rules! real {
    ($float:ident, $bits:ident, $reach:literal) => {
        const _: () = {
            const DIGITS: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: $float = ($float::MAX_EXP - 1) as $float;
            /// The least number whose neighbours are 1 apart.
            const WHOLE: $float = ((1 as $bits) << DIGITS) as $float;

            impl Real for $float {
                const ZERO: Self = 0.0;
                const ONE: Self = 1.0;
                const IS_DOUBLE: bool = size_of::<Self>() == 8;
                const LEAST: Self = Self::MIN_POSITIVE;
                const REACH: Self = $reach;
                const ROUNDER: Self = 1.5 * WHOLE + BIAS;

                #[inline(always)]
                fn of(value: f64) -> Self {
                    value as Self
                }

                #[inline(always)]
                fn mul_add(self, factor: Self, term: Self) -> Self {
                    $float::mul_add(self, factor, term)
                }

                #[inline(always)]
                fn abs(self) -> Self {
                    $float::abs(self)
                }

                #[inline(always)]
                fn power_of_two(self) -> Self {
                    Self::from_bits(self.to_bits() << DIGITS)
                }

                #[inline(always)]
                fn split(self) -> (Self, Self) {
                    let least = std::$float::consts::FRAC_1_SQRT_2.to_bits();
                    let bits = self.to_bits().wrapping_add(Self::ONE.to_bits() - least);
                    // AVX2 has no instruction that converts a long integer.
                    let exponent = Self::from_bits(bits >> DIGITS | WHOLE.to_bits()) - WHOLE - BIAS;
                    (exponent, Self::from_bits((bits & ((1 << DIGITS) - 1)) + least))
                }
            }
        };
    };
}
real!(f64, u64, 708.0);
real!(f32, u32, 50.0);

/// `max` without its care for NaN, which costs two more instructions. A NaN in `b` is passed on.
#[inline(always)]
pub fn larger<R: Real>(a: R, b: R) -> R {
    if a > b { a } else { b }
}

/// The same for `min`.
#[inline(always)]
pub fn smaller<R: Real>(a: R, b: R) -> R {
    if a < b { a } else { b }
}

/// Σ cₖxᵏ, as two Horner chains in x² so that they overlap in the pipeline. The coefficients are even in number.
#[inline(always)]
pub fn polynomial<R: Real>(x: R, coefficients: &[f64]) -> R {
    let (square, count) = (x * x, coefficients.len());
    let (mut even, mut odd) = (R::of(coefficients[count - 2]), R::of(coefficients[count - 1]));
    for pair in (0..count / 2 - 1).rev() {
        even = even.mul_add(square, R::of(coefficients[2 * pair]));
        odd = odd.mul_add(square, R::of(coefficients[2 * pair + 1]));
    }
    odd.mul_add(x, even)
}

/// eˣ as the two parts of a Padé approximant, which levels off beyond the [`REACH`](Real::REACH). That is half the
/// multiplications of a polynomial, and the divider is otherwise idle.
#[inline(always)]
pub fn exp_ratio<R: Real>(x: R) -> (R, R) {
    let x = larger(-R::REACH, smaller(R::REACH, x));
    let shifted = x.mul_add(R::of(LOG2_E), R::ROUNDER);
    let rest = (shifted - R::ROUNDER).mul_add(R::of(-LN_2), x);
    let square = rest * rest;
    let (even, odd) = if R::IS_DOUBLE {
        let even = square.mul_add(R::of(1.0 / 1008.0), R::of(1.0 / 9.0));
        (even, square.mul_add(R::of(1.0 / 30240.0), R::of(1.0 / 72.0)))
    } else {
        (R::of(1.0 / 10.0), R::of(1.0 / 120.0))
    };
    let (even, odd) = (even.mul_add(square, R::ONE), odd.mul_add(square, R::of(0.5)));
    (rest.mul_add(odd, even) * shifted.power_of_two(), rest.mul_add(-odd, even))
}

/// eˣ to within 12 + |x|/2 ULP, where the rounding of x itself would cause |x|/2. Beyond the
/// [`REACH`](Real::REACH) it is 0 or ∞.
#[inline(always)]
pub fn exp<R: Real>(x: R) -> R {
    let (above, below) = exp_ratio(x);
    let value = if x < -R::REACH { R::ZERO } else { above / below };
    if x > R::REACH { R::of(f64::INFINITY) } else { value }
}

/// The natural logarithm to within 2 ULP. Subnormal numbers count as zero.
#[inline(always)]
pub fn ln<R: Real>(x: R) -> R {
    let value = if x < R::LEAST { R::of(f64::NEG_INFINITY) } else { ln_of_normal(x) };
    let value = if x < R::ZERO { R::of(f64::NAN) } else { value };
    if x < R::of(f64::INFINITY) { value } else { x }
}

/// ln(1 + x) to within 4 ULP, for x > −1.
#[inline(always)]
pub fn ln_1p<R: Real>(x: R) -> R {
    let sum = R::ONE + x;
    // The second term restores what rounding took from the sum.
    let value = ln(sum) + (x - (sum - R::ONE)) / sum;
    if x < R::of(f64::INFINITY) { value } else { x }
}

/// [`ln`] of a positive, finite, normal number.
#[inline(always)]
fn ln_of_normal<R: Real>(x: R) -> R {
    /// ln 2 in two parts. The first has trailing zero bits, so its product with an exponent is exact.
    const LN_2_HIGH: f64 = f64::from_bits(0x3fe6_2e42_fee0_0000);
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    const ATANH: [f64; 10] = {
        let mut terms = [0.0; 10];
        let mut k = 0;
        while k < 10 {
            terms[k] = 2.0 / (2 * k + 3) as f64;
            k += 1;
        }
        terms
    };
    let (exponent, mantissa) = x.split();
    let f = mantissa - R::ONE;
    // ln(1 + f) = 2 atanh(s), and 2s = f − sf keeps the leading term exact.
    let s = f / (R::of(2.0) + f);
    let square = s * s;
    let series = polynomial(square, &ATANH[..if R::IS_DOUBLE { 10 } else { 4 }]);
    let small = s.mul_add(series.mul_add(square, -f), exponent * R::of(LN_2_LOW));
    exponent.mul_add(R::of(LN_2_HIGH), f + small)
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
