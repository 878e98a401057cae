//! A pilot's forecast of each level's mean, for a scheme whose bias is ah + bh² + ….
//!
//! Where the mean of a difference dwarfs its spread, the random number of deep replicas would add most of the
//! variance, and a run that drew none would miss both the correction and its error. So each level gives up its
//! forecast, and level 0 takes their sum. That changes no expectation, however poor the forecast.

use ndarray::Array1;
use ububu_mlmc::{Level, Moments, Stage, Sum};

/// The forecast for every output.
#[derive(Clone, Debug)]
pub(crate) struct Forecast {
    /// The means of levels 1 and 2.
    pub early: [Array1<f64>; 2],
    /// The parts of the mean of level 4 that fall by 2 and by 4 with each level. They also give level 3.
    pub terms: [Array1<f64>; 2],
    /// The squared error of the first of those parts.
    pub squared_errors: Array1<f64>,
}

impl Forecast {
    /// The replicas that the pilot needs at each level.
    pub const COUNTS: [u64; 5] = [1, 4, 4, 4, 4];

    /// Whether an output's mean stands clear of its spread. Forecasting any other would only add noise.
    pub fn is_needed(level: &Moments, output: usize) -> bool {
        level.mean(output).powi(2) > 4.0 * level.variance(output)
    }

    /// From a pilot of [`COUNTS`](Self::COUNTS). An output that is not `wanted` gets zeros.
    pub fn new<E>(pilot: &Sum<E>, wanted: &[bool]) -> Self {
        let of = |level: usize, statistic: fn(&Moments, usize) -> f64| {
            let moments = &pilot.stages()[0].levels[level].moments;
            Array1::from_shape_fn(wanted.len(), |output| {
                f64::from(wanted[output]) * statistic(moments, output)
            })
        };
        let [first, second, third, fourth] = [1, 2, 3, 4].map(|level| of(level, Moments::mean));
        let (linear, quadratic) = (&fourth * 2.0 - &third * 0.5, &third * 0.5 - &fourth);
        let noise =
            (of(4, Moments::variance) * 4.0 + of(3, Moments::variance) * 0.25) / Self::COUNTS[4] as f64;
        // A term in h³ would put the linear part off by a twelfth of the misfit at level 2.
        let misfit = (&second - &linear * 4.0 - &quadratic * 16.0) / 12.0;
        Self { early: [first, second], terms: [linear, quadratic], squared_errors: noise + misfit.pow2() }
    }

    /// What to add to each difference of a level.
    pub fn shift(&self, level: u32) -> Array1<f64> {
        let ([first, second], [linear, quadratic]) = (&self.early, &self.terms);
        let scale = (4.0 - f64::from(level)).exp2();
        match level {
            0 => first + second + linear * 4.0 + quadratic * (16.0 / 3.0),
            1 => -first,
            2 => -second,
            _ => linear * -scale - quadratic * (scale * scale),
        }
    }

    /// The squared error of the forecast for the levels too rare for a run to be sure of correcting it.
    pub fn unchecked<E>(&self, sum: &Sum<E>, output: usize) -> f64 {
        let share = |stage: &Stage<E>| {
            let is_checked = |level: &&Level<E>| level.expected() >= 2.0 && level.moments.count() > 0;
            // The pilot measured the levels below 3 itself.
            let first_unchecked = stage.levels.iter().take_while(is_checked).count().max(3);
            stage.weight * (5.0 - first_unchecked as f64).exp2()
        };
        // Every stage leans on the same forecast, so their errors add up, each by its weight.
        self.squared_errors[output]
            * (sum.stages().iter().map(share).sum::<f64>() / sum.total_weight()).powi(2)
    }
}
