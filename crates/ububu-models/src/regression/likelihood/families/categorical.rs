//! Unordered classes, numbered from 0. Class 0 has the linear predictor 0, and each other class has one of its own.

use ububu_core::Stream;
use ububu_core::simd::{Real, larger};

use crate::regression::kernels::special::bounded_exp;
use crate::regression::likelihood::outcome::{FACTOR, Factor, Outcome, Sheet, Sheetwise, VALUE};

pub(crate) struct Categorical;

impl Sheetwise for Categorical {
    const FACTOR: Factor = Factor::Plain;
    const IS_PAIRED: bool = false;

    #[inline(always)]
    fn fill<R: Real, const N: usize, const WANTED: bool>(sheet: Sheet<R, N>) {
        let Sheet { etas, responses: [y, _], outputs, .. } = sheet;
        let (mut top, mut chosen, mut total) = ([R::ZERO; N], [R::ZERO; N], [R::ZERO; N]);
        for (etas, class) in etas.iter().zip(1..) {
            for entry in 0..N {
                let eta = etas[entry];
                top[entry] = larger(eta, top[entry]);
                if WANTED {
                    chosen[entry] =
                        chosen[entry] + if y[entry] == R::of(f64::from(class)) { eta } else { R::ZERO };
                }
            }
        }
        for etas in etas.iter_mut() {
            for entry in 0..N {
                etas[entry] = bounded_exp(etas[entry] - top[entry]);
                total[entry] = total[entry] + etas[entry];
            }
        }
        let mut inverse = total;
        for entry in 0..N {
            inverse[entry] = R::ONE / (inverse[entry] + bounded_exp(-top[entry]));
        }
        for (odds, class) in etas.iter_mut().zip(1..) {
            for entry in 0..N {
                let observed = if y[entry] == R::of(f64::from(class)) { R::ONE } else { R::ZERO };
                odds[entry] = odds[entry].mul_add(-inverse[entry], observed);
            }
        }
        if WANTED {
            let values = &mut outputs[VALUE];
            for entry in 0..N {
                values[entry] = chosen[entry] - top[entry];
            }
            outputs[FACTOR] = inverse;
        }
    }
}

impl Outcome for Categorical {
    fn expect(&self, etas: &[f64], _own: &[f64], means: &mut [f64]) {
        let rows = means.len() - etas.len();
        means[..rows].fill(0.0);
        means[rows..].copy_from_slice(etas);
        for row in 0..rows {
            let top = means[row..].iter().step_by(rows).fold(0.0, |top: f64, &eta| top.max(eta));
            means[row..].iter_mut().step_by(rows).for_each(|eta| *eta = (*eta - top).exp());
            let sum: f64 = means[row..].iter().step_by(rows).sum();
            means[row..].iter_mut().step_by(rows).for_each(|odds| *odds /= sum);
        }
    }

    /// The class whose predictor is the largest once each has Gumbel's noise.
    fn draw(&self, etas: &[f64], _trials: f64, _own: &[f64], stream: &mut Stream) -> f64 {
        let noisy = [0.0].iter().chain(etas).map(|eta| eta - (-stream.uniform().ln()).ln());
        noisy.zip(0..).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(f64::NAN, |(_, class)| f64::from(class))
    }
}
