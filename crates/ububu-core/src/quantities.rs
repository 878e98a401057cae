use ndarray::ArrayRef2;

use crate::{ModelError, row, row_mut};

/// Named functions of a target's coordinates, whose posterior means and sds are wanted.
pub trait Quantities: Sync {
    /// One name for each value.
    fn names(&self) -> Vec<String>;

    /// Overwrites `values` with the quantities at the point `x`.
    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError>;

    /// [`evaluate`](Self::evaluate) for a block with one point in each row.
    fn evaluate_block(&self, points: &ArrayRef2<f64>, values: &mut ArrayRef2<f64>) -> Result<(), ModelError> {
        (0..points.nrows()).try_for_each(|chain| self.evaluate(row(points, chain), row_mut(values, chain)))
    }

    /// Whether some of the quantities are random given the point, as a predictive draw is. If so, estimators call
    /// [`evaluate_seeded`](Self::evaluate_seeded) in place of the other two.
    fn is_random(&self) -> bool {
        false
    }

    /// [`evaluate`](Self::evaluate), with every random number made from `seed`. Different seeds, consecutive ones
    /// too, must give unrelated numbers.
    ///
    /// The chains of a coupled pair get the same seed, so most of the noise cancels in their difference. Each
    /// replica gets a new one at each time, which all of a run's sets of quantities share.
    fn evaluate_seeded(&self, x: &[f64], _seed: u64, values: &mut [f64]) -> Result<(), ModelError> {
        self.evaluate(x, values)
    }

    /// Whether this quantity is always 0 or 1, so that its mean is a probability.
    fn is_indicator(&self, _index: usize) -> bool {
        false
    }

    /// Whether this quantity has jumps. Such a quantity needs more replicas at fine step sizes.
    fn is_discontinuous(&self, index: usize) -> bool {
        self.is_indicator(index)
    }

    /// Writes how far each quantity would move at `x` if one comparison inside it came out the other way.
    /// `sizes` holds zeros. A quantity's error is never reported as less than one unseen jump would make it.
    fn jumps(&self, _x: &[f64], _sizes: &mut [f64]) -> Result<(), ModelError> {
        Ok(())
    }
}

/// [`Quantities`] made from a closure that writes one value for each name.
///
/// ```
/// use ububu_core::TestFunction;
///
/// let sizes = TestFunction::new(["radius", "area"], |x, values| {
///     values[0] = x[0].hypot(x[1]);
///     values[1] = x[0] * x[1];
/// });
/// let positive = TestFunction::indicators(["positive"], |x, values| values[0] = f64::from(x[0] > 0.0));
/// ```
pub struct TestFunction<F> {
    names: Vec<String>,
    indicators: bool,
    function: F,
}

impl<F: Fn(&[f64], &mut [f64]) + Sync> TestFunction<F> {
    /// Continuous quantities. For one with jumps, implement [`Quantities`] and say so.
    pub fn new(names: impl IntoIterator<Item: Into<String>>, function: F) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), indicators: false, function }
    }

    /// Quantities that are 0 or 1.
    pub fn indicators(names: impl IntoIterator<Item: Into<String>>, function: F) -> Self {
        Self { indicators: true, ..Self::new(names, function) }
    }
}

impl<F: Fn(&[f64], &mut [f64]) + Sync> Quantities for TestFunction<F> {
    fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        (self.function)(x, values);
        Ok(())
    }

    fn is_indicator(&self, _index: usize) -> bool {
        self.indicators
    }
}
