//! What a family provides.
//!
//! Most families are [`Rowwise`]: one function gives a row's log likelihood and its derivatives. It is generic in the
//! precision and free of branches, so the loops here turn it into vector code for both. The compiler drops whatever
//! part of it a loop does not store.

use ububu_core::Stream;
use ububu_core::simd::{Real, ln, vectorized};

use crate::regression::kernels::narrowed::CHAINS;
use crate::regression::kernels::tiles::ROWS;

/// How many numbers a rowwise family may derive from its own parameters, once for all the rows.
pub(crate) const CONSTANTS: usize = 5;

/// A family with its link. Its `own` parameters are as they are reported.
pub(crate) trait Outcome: Kernels + Send + Sync {
    /// A response as the kernels read it.
    fn prepare(&self, y: f64, trials: f64) -> [f64; 2] {
        [y, trials]
    }

    /// Writes the numbers that the kernels need of the own parameters.
    fn constants(&self, _own: &[f64], _constants: &mut [f64]) {}

    /// What the kernels leave out of one row's log likelihood. It does not depend on the linear predictor.
    fn normaliser(&self, _y: f64, _trials: f64, _own: &[f64]) -> f64 {
        0.0
    }

    /// The weighted sum of the normalisers up to a constant, and its derivative, if they depend on the first own
    /// parameter.
    fn normalisers(&self, _own: &[f64]) -> Option<(f64, f64)> {
        None
    }

    /// A positive stand-in for minus the second derivative in the linear predictor, where that makes Newton's
    /// method unsafe. `y` is as it was prepared.
    fn curvature(&self, _eta: f64, _y: f64, _own: &[f64]) -> Option<f64> {
        None
    }

    /// Writes some rows' expected responses, or their chances of each class. Both slices run over the rows fastest.
    fn expect(&self, etas: &[f64], own: &[f64], means: &mut [f64]);

    /// A random response, given one row's linear predictors.
    fn draw(&self, etas: &[f64], trials: f64, own: &[f64], stream: &mut Stream) -> f64;
}

/// Writes a function of each linear predictor, in vector code if the function is always inlined.
#[inline(always)]
pub(super) fn each_mean(etas: &[f64], means: &mut [f64], mean: impl Fn(f64) -> f64) {
    vectorized(
        #[inline(always)]
        || {
            for (slot, &eta) in means.iter_mut().zip(etas) {
                *slot = mean(eta);
            }
        },
    );
}

/// How the log of a row's factor enters its log likelihood. Multiplying the factors of many rows saves nearly all
/// the logarithms. Each must be within 10^±4, and in single precision from ½ to 1.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Factor {
    Unused,
    Plain,
    /// Times the first own parameter, which is positive, and is also the first constant.
    Powered,
}

/// One row's log likelihood, as a value and a [`Factor`], and its derivatives.
pub(crate) struct Terms<R> {
    pub value: R,
    pub factor: R,
    /// In the linear predictor.
    pub slope: R,
    /// In the own parameters on their free scales, without the part of a [`Factor::Powered`].
    pub by_own: [R; 2],
}

impl<R: Real> Terms<R> {
    #[inline(always)]
    pub fn new(value: R, slope: R) -> Self {
        Self { value, factor: R::ONE, slope, by_own: [R::ZERO; 2] }
    }
}

/// A family with one linear predictor, and at most two own parameters.
pub(crate) trait Rowwise {
    const OWN: usize = 0;
    const FACTOR: Factor = Factor::Unused;
    /// Whether it reads the second number of a response.
    const IS_PAIRED: bool = false;

    fn terms<R: Real>(eta: R, response: [R; 2], constants: [R; CONSTANTS]) -> Terms<R>;

    /// The terms with their factor taken in.
    #[inline(always)]
    fn whole_terms<R: Real>(eta: R, response: [R; 2], constants: [R; CONSTANTS]) -> Terms<R> {
        let Terms { value, factor, slope, by_own: [first, second] } = Self::terms(eta, response, constants);
        let (value, first) = match Self::FACTOR {
            Factor::Unused => (value, first),
            Factor::Plain => (value + ln(factor), first),
            Factor::Powered => (value + constants[0] * ln(factor), first + constants[0] * ln(factor)),
        };
        Terms { value, factor: R::ONE, slope, by_own: [first, second] }
    }
}

/// Where a sheet's outputs lie. The derivative in each own value follows the factor.
pub(super) const VALUE: usize = 0;
pub(super) const FACTOR: usize = 1;
pub(super) const BY_OWN: usize = 2;

/// The rows of a tile for one chain or several, as flat arrays with an entry for each pair.
pub(crate) struct Sheet<'a, R, const N: usize> {
    /// The linear predictors, which are replaced with the log likelihood's derivatives in them.
    pub etas: &'a mut [[R; N]],
    pub responses: &'a [[R; N]; 2],
    pub constants: &'a [[R; N]],
    pub outputs: &'a mut [[R; N]],
}

/// A family that fills in a whole sheet. Unless the values are `WANTED` it may leave them out, and a plain factor too.
pub(crate) trait Sheetwise {
    const FACTOR: Factor;
    const IS_PAIRED: bool;

    fn fill<R: Real, const N: usize, const WANTED: bool>(sheet: Sheet<R, N>);
}

impl<F: Rowwise> Sheetwise for F {
    const FACTOR: Factor = F::FACTOR;
    const IS_PAIRED: bool = F::IS_PAIRED;

    #[inline(always)]
    fn fill<R: Real, const N: usize, const WANTED: bool>(sheet: Sheet<R, N>) {
        let (etas, [y, other]) = (&mut sheet.etas[0], sheet.responses);
        let constants = &sheet.constants[..if F::OWN > 0 { CONSTANTS } else { 0 }];
        let outputs = &mut sheet.outputs[..BY_OWN + F::OWN];
        for entry in 0..N {
            let mut own = [R::ZERO; CONSTANTS];
            for k in 0..constants.len() {
                own[k] = constants[k][entry];
            }
            let terms = F::terms(etas[entry], [y[entry], other[entry]], own);
            etas[entry] = terms.slope;
            if WANTED {
                outputs[VALUE][entry] = terms.value;
            }
            if F::FACTOR.is_needed(WANTED) {
                outputs[FACTOR][entry] = terms.factor;
            }
            for k in 0..F::OWN {
                outputs[BY_OWN + k][entry] = terms.by_own[k];
            }
        }
    }
}

impl Factor {
    #[inline(always)]
    pub(super) fn is_needed(self, values_are_wanted: bool) -> bool {
        matches!((self, values_are_wanted), (Self::Powered, _) | (Self::Plain, true))
    }
}

/// A family's compiled loops.
pub(crate) trait Kernels {
    fn factor(&self) -> Factor;
    fn is_paired(&self) -> bool;
    fn double(&self, sheet: Sheet<f64, ROWS>, wanted: bool);
    fn single(&self, sheet: Sheet<f32, { ROWS * CHAINS }>);
}

impl<F: Sheetwise> Kernels for F {
    fn factor(&self) -> Factor {
        F::FACTOR
    }

    fn is_paired(&self) -> bool {
        F::IS_PAIRED
    }

    fn double(&self, sheet: Sheet<f64, ROWS>, wanted: bool) {
        if wanted { fill::<F, _, _, true>(sheet) } else { fill::<F, _, _, false>(sheet) }
    }

    fn single(&self, sheet: Sheet<f32, { ROWS * CHAINS }>) {
        fill::<F, _, _, false>(sheet);
    }
}

#[inline(always)]
fn fill<F: Sheetwise, R: Real, const N: usize, const WANTED: bool>(sheet: Sheet<R, N>) {
    vectorized(
        #[inline(always)]
        || F::fill::<R, N, WANTED>(sheet),
    );
}
