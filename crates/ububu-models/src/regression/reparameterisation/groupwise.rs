//! One term of varying effects, whitened given everything before it.
//!
//! A group's effects are u = Lv, with v standard normal. A quadratic approximation of the likelihood,
//! λ(cᵀu − ½uᵀAu), makes v normal with precision I + λLᵀAL = RRᵀ, so the coordinates e in
//! v = R⁻ᵀ(R⁻¹λLᵀc + e) are near standard normal whether the group is large or small. The approximation only
//! chooses the coordinates. λ is 1/σ² where there is a sigma, and otherwise 1.

use std::ops::Range;

use ububu_core::simd::{ln, vectorized};

use super::covariance::Covariance;
use super::groups::{Groups, MOST_EFFECTS};
use super::quadratic::Quadratic;
use crate::regression::kernels::cholesky::Cholesky;
use crate::regression::kernels::lanes::{LANES, Lanes, ZERO};

/// A term with its approximation of the likelihood.
#[derive(Clone, Copy)]
pub(crate) struct Groupwise<'a> {
    pub term: &'a Groups,
    pub quadratic: &'a Quadratic,
}

/// The inputs of one batch of groups.
struct Batch<const N: usize> {
    e: [Lanes; N],
    /// c, and λLᵀc.
    pull: [Lanes; N],
    aim: [Lanes; N],
    /// AL, and I + λLᵀAL.
    bent: [[Lanes; N]; N],
    precision: [[Lanes; N]; N],
}

/// Calls a method with the least capacity that holds the term's effects, so that small loops unroll.
macro_rules! sized {
    ($map:ident.$method:ident($($argument:expr),*)) => {
        // Each is a function of its own, which compiles much sooner than one that holds them all.
        match $map.term.size() {
            1 => vectorized(#[inline(always)] || $map.$method::<1>(1, $($argument),*)),
            2 => vectorized(#[inline(always)] || $map.$method::<2>(2, $($argument),*)),
            size => vectorized(#[inline(always)] || $map.$method::<MOST_EFFECTS>(size, $($argument),*)),
        }
    };
}

impl<'a> Groupwise<'a> {
    pub fn each(
        terms: &'a [Groups],
        quadratics: &'a [Quadratic],
    ) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        terms.iter().zip(quadratics).map(|(term, quadratic)| Self { term, quadratic })
    }

    /// Writes the effects into `parameters`, which holds everything before them, and c into `tape`.
    #[inline(always)]
    pub fn decode(&self, e: &[f64], parameters: &mut [f64], tape: &mut [f64]) {
        self.quadratic.pull_at(parameters, &mut tape[self.term.effects()]);
        sized!(self.decode_sized(e, parameters, tape));
    }

    #[inline(always)]
    fn decode_sized<const N: usize>(&self, size: usize, e: &[f64], parameters: &mut [f64], tape: &[f64]) {
        let (l, factor) = (
            Covariance::<N>::new(&parameters[self.term.covariance()], size).root,
            self.term.precision(parameters),
        );
        for first in (0..self.term.count).step_by(LANES) {
            let mut batch = self.batch(size, first, &l, factor, [e, tape]);
            let standard = Cholesky::new(&mut batch.precision, size).unwhiten(batch.aim, batch.e).value;
            for i in 0..size {
                let mut effect = ZERO;
                for j in 0..i + 1 {
                    effect += standard[j] * l[i][j];
                }
                effect.store(&mut parameters[self.lanes(i, first)]);
            }
        }
    }

    /// The change in the coordinates that adds 1 to this `effect` in every group, which is RᵀL⁻¹ times that shift.
    pub fn common_shift(&self, effect: usize, parameters: &[f64]) -> Vec<f64> {
        let covariance =
            Covariance::<MOST_EFFECTS>::new(&parameters[self.term.covariance()], self.term.size());
        let standard = covariance.inverse_root().map(|row| row[effect]);
        let (size, factor, mut shift) =
            (self.term.size(), self.term.precision(parameters), vec![0.0; parameters.len()]);
        for first in (0..self.term.count).step_by(LANES) {
            let Batch { bent, mut precision, .. } =
                self.batch(size, first, &covariance.root, factor, [parameters; 2]);
            let pull = std::array::from_fn(|j| bent[effect][j] * factor + standard[j]);
            let own = Cholesky::new(&mut precision, size).solve(pull);
            (0..size).for_each(|k| own[k].store(&mut shift[self.lanes(k, first)]));
        }
        shift[self.term.effects()].to_vec()
    }

    /// Where effect `k` lies for the groups from `first` on.
    #[inline(always)]
    fn lanes(&self, k: usize, first: usize) -> Range<usize> {
        self.term.start + k * self.term.count + first..self.term.start + (k + 1) * self.term.count
    }

    #[inline(always)]
    fn batch<const N: usize>(
        &self,
        size: usize,
        first: usize,
        l: &[[f64; N]; N],
        factor: f64,
        [e, tape]: [&[f64]; 2],
    ) -> Batch<N> {
        let (vector, matrix) = ([ZERO; N], [[ZERO; N]; N]);
        let mut batch = Batch { e: vector, pull: vector, aim: vector, bent: matrix, precision: matrix };
        for i in 0..size {
            batch.e[i] = Lanes::load(&e[self.lanes(i, first)]);
            batch.pull[i] = Lanes::load(&tape[self.lanes(i, first)]);
            batch.precision[i][i] = ZERO + 1.0;
            for k in 0..size {
                let curvatures =
                    &self.quadratic.curvature[(i * size + k) * self.term.count..][..self.term.count];
                let curvature = Lanes::load(&curvatures[first..]);
                for j in 0..k + 1 {
                    batch.bent[i][j] += curvature * l[k][j];
                }
            }
            for k in 0..i + 1 {
                batch.aim[k] += batch.pull[i] * (factor * l[i][k]);
                for j in 0..k + 1 {
                    batch.precision[k][j] += batch.bent[i][j] * (factor * l[i][k]);
                }
            }
        }
        batch
    }

    /// Turns a gradient in the effects into one in `e`, and adds to the gradient in the earlier parameters.
    /// Returns the log of the Jacobian and of the priors of the effects and their correlations, which is right
    /// only if it is `wanted`. The tape is used up.
    #[inline(always)]
    pub fn pull_back(
        &self,
        e: &[f64],
        parameters: &[f64],
        tape: &mut [f64],
        gradient: &mut [f64],
        wanted: bool,
    ) -> f64 {
        let value = sized!(self.pull_back_sized([e, parameters], tape, gradient, wanted));
        self.quadratic.pull_back(&tape[self.term.effects()], gradient);
        value
    }

    /// The chain rule through [`decode_sized`](Self::decode_sized). It leaves the gradient in c on the tape.
    #[inline(always)]
    fn pull_back_sized<const N: usize>(
        &self,
        size: usize,
        [e, parameters]: [&[f64]; 2],
        tape: &mut [f64],
        gradient: &mut [f64],
        wanted: bool,
    ) -> f64 {
        let covariance = Covariance::<N>::new(&parameters[self.term.covariance()], size);
        let (l, factor) = (&covariance.root, self.term.precision(parameters));
        let (mut value, mut by_log_factor, mut by_l) = (ZERO, ZERO, [[ZERO; N]; N]);
        for first in (0..self.term.count).step_by(LANES) {
            let Batch { e, pull, aim, bent, mut precision } = self.batch(size, first, l, factor, [e, tape]);
            let root = Cholesky::new(&mut precision, size);
            let (standard, mut by_standard) = (root.unwhiten(aim, e), [ZERO; N]);
            for i in 0..size {
                let by_effect = Lanes::load(&gradient[self.lanes(i, first)]);
                value -= standard.value[i] * standard.value[i] * 0.5;
                by_standard[i] -= standard.value[i];
                for j in 0..i + 1 {
                    by_standard[j] += by_effect * l[i][j];
                    by_l[i][j] += by_effect * standard.value[j];
                }
            }
            if wanted {
                value += root.inverse_determinant().map(ln);
            }
            let (by_e, by_aim, by_precision) = root.pull_back(&standard, by_standard);
            for i in 0..size {
                let mut by_pull = ZERO;
                for j in 0..i + 1 {
                    let (mut through_root, through_aim) = (ZERO, pull[i] * by_aim[j]);
                    for k in 0..size {
                        through_root += bent[i][k] * by_precision[k][j];
                    }
                    by_l[i][j] += (through_root + through_aim) * factor;
                    by_log_factor += (through_root * 0.5 + through_aim) * (factor * l[i][j]);
                    by_pull += by_aim[j] * (factor * l[i][j]);
                }
                by_e[i].store(&mut gradient[self.lanes(i, first)]);
                by_pull.store(&mut tape[self.lanes(i, first)]);
            }
        }
        self.term.pull_back_precision(by_log_factor.sum(), gradient);
        let mut by_root = [[0.0; N]; N];
        for i in 0..size {
            for j in 0..i + 1 {
                by_root[i][j] = by_l[i][j].sum();
            }
        }
        let gradient = &mut gradient[self.term.covariance()];
        covariance.pull_back(&by_root, gradient);
        value.sum()
            + covariance.lkj_prior(self.term.concentration, &parameters[self.term.covariance()], gradient)
    }
}
