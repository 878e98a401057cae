//! One term of varying effects, whitened given everything before it.
//!
//! A group's effects are u = Lv, with v standard normal. A quadratic approximation of the likelihood,
//! λ(cᵀu − ½uᵀAu), makes v normal with precision I + λLᵀAL = RRᵀ, so the coordinates e in
//! v = R⁻ᵀ(R⁻¹λLᵀc + e) are near standard normal whether the group is large or small. The approximation only
//! chooses the coordinates. For the gaussian family, where λ = 1/σ², it is the likelihood itself.

use std::ops::Range;

use ububu_core::simd::{add_scaled, dot, ln, vectorized};

use super::covariance::{Covariance, parameter_count};
use super::lanes::{LANES, Lanes, Root, ZERO};
use super::tiles::{ROWS, Tiles};

/// The most correlated effects in one term.
pub(super) const MOST_EFFECTS: usize = 8;

pub(super) struct Groups {
    pub count: usize,
    /// Each row's group.
    pub codes: Vec<u32>,
    /// The column that multiplies each effect.
    pub columns: Tiles,
    /// Where the covariance's parameters start.
    pub covariance: usize,
    /// Where the effects start. They run over the groups fastest.
    pub start: usize,
    /// For the gaussian family, where the log of sigma is.
    pub sigma: Option<usize>,
    pub quadratic: Quadratic,
}

/// The approximation of the likelihood: A, and c = pull − by_coefficient·θ − by_effect·(earlier effects).
#[derive(Default)]
pub(super) struct Quadratic {
    curvature: Vec<f64>,
    pull: Vec<f64>,
    by_coefficient: Vec<f64>,
    /// The index of an effect here, of an earlier parameter, and their weight.
    by_effect: Vec<(u32, u32, f64)>,
}

/// One batch of groups on the way from e to u.
struct Batch<const N: usize> {
    curvature: [[Lanes; N]; N],
    /// AL.
    bent: [[Lanes; N]; N],
    root: Root<N>,
    pull: [Lanes; N],
    /// R⁻¹λLᵀc, and that plus e.
    mean: [Lanes; N],
    shifted: [Lanes; N],
    standard: [Lanes; N],
    effects: [Lanes; N],
}

/// Calls a method with the least capacity that holds the term's effects, so that small loops unroll.
macro_rules! sized {
    ($term:ident.$method:ident($($argument:expr),*)) => {
        // Each is a function of its own, which compiles much sooner than one that holds them all.
        match $term.size() {
            1 => vectorized(#[inline(always)] || $term.$method::<1>(1, $($argument),*)),
            2 => vectorized(#[inline(always)] || $term.$method::<2>(2, $($argument),*)),
            size => vectorized(#[inline(always)] || $term.$method::<MOST_EFFECTS>(size, $($argument),*)),
        }
    };
}

impl Groups {
    /// The number of effects in each group.
    pub fn size(&self) -> usize {
        self.columns.columns
    }

    pub fn effects(&self) -> Range<usize> {
        self.start..self.start + self.size() * self.count
    }

    pub fn covariance(&self) -> Range<usize> {
        self.covariance..self.covariance + parameter_count(self.size())
    }

    /// The approximation Σ pullᵢηᵢ − ½ weightᵢηᵢ², given the terms before this one.
    pub fn approximate(&self, design: &Tiles, earlier: &[Self], weights: &[f64], pulls: &[f64]) -> Quadratic {
        let (size, length) = (self.size(), self.effects().len());
        let mut quadratic = Quadratic {
            curvature: vec![0.0; size * length],
            pull: vec![0.0; length],
            by_coefficient: vec![0.0; design.columns * length],
            by_effect: Vec::new(),
        };
        for (row, k) in (0..design.rows).flat_map(|row| (0..size).map(move |k| (row, k))) {
            let effect = k * self.count + self.codes[row] as usize;
            let weight = weights[row] * self.columns.get(row, k);
            quadratic.pull[effect] += pulls[row] * self.columns.get(row, k);
            for other in 0..size {
                quadratic.curvature[other * length + effect] += weight * self.columns.get(row, other);
            }
            for (column, strip) in design.tile(row / ROWS).iter().enumerate() {
                quadratic.by_coefficient[column * length + effect] += weight * strip[row % ROWS];
            }
            for (term, other) in
                earlier.iter().flat_map(|term| (0..term.size()).map(move |other| (term, other)))
            {
                let parameter = term.start + other * term.count + term.codes[row] as usize;
                quadratic.by_effect.push((
                    effect as u32,
                    parameter as u32,
                    weight * term.columns.get(row, other),
                ));
            }
        }
        // Along diagonals, neighbouring entries touch different effects, so their sums do not wait on each other.
        quadratic.by_effect.sort_by_key(|&(effect, parameter, _)| (effect.wrapping_sub(parameter), effect));
        quadratic.by_effect.dedup_by(|next, kept| {
            let same = (next.0, next.1) == (kept.0, kept.1);
            kept.2 += if same { next.2 } else { 0.0 };
            same
        });
        quadratic
    }

    /// Writes the effects into `parameters`, which holds everything before them, and c into `tape`.
    #[inline(always)]
    pub fn decode(&self, e: &[f64], parameters: &mut [f64], tape: &mut [f64]) {
        let pull = &mut tape[self.effects()];
        pull.copy_from_slice(&self.quadratic.pull);
        for (weights, coefficient) in self.quadratic.by_coefficient.chunks_exact(pull.len()).zip(&*parameters)
        {
            add_scaled(pull, -coefficient, weights);
        }
        for &(effect, parameter, weight) in &self.quadratic.by_effect {
            pull[effect as usize] -= weight * parameters[parameter as usize];
        }
        sized!(self.decode_sized(e, parameters, tape));
    }

    #[inline(always)]
    fn decode_sized<const N: usize>(&self, size: usize, e: &[f64], parameters: &mut [f64], tape: &[f64]) {
        let (covariance, precision) = self.scales::<N>(size, parameters);
        for first in (0..self.count).step_by(LANES) {
            let batch = self.batch(size, first, &covariance.root, precision, e, tape);
            for k in 0..size {
                batch.effects[k].store(&mut parameters[self.lanes(k, first)]);
            }
        }
    }

    #[inline(always)]
    fn scales<const N: usize>(&self, size: usize, parameters: &[f64]) -> (Covariance<N>, f64) {
        let precision = self.sigma.map_or(1.0, |sigma| (-2.0 * parameters[sigma]).exp());
        (Covariance::new(&parameters[self.covariance()], size), precision)
    }

    /// Where effect `k` lies for the groups from `first` on.
    #[inline(always)]
    fn lanes(&self, k: usize, first: usize) -> Range<usize> {
        self.start + k * self.count + first..self.start + (k + 1) * self.count
    }

    #[inline(always)]
    fn batch<const N: usize>(
        &self,
        size: usize,
        first: usize,
        l: &[[f64; N]; N],
        precision: f64,
        e: &[f64],
        tape: &[f64],
    ) -> Batch<N> {
        let [mut curvature, mut bent, mut information] = [[[ZERO; N]; N]; 3];
        let [mut pull, mut aim, mut effects] = [[ZERO; N]; 3];
        for i in 0..size {
            pull[i] = Lanes::load(&tape[self.lanes(i, first)]);
            for k in 0..size {
                let entries = &self.quadratic.curvature[(i * size + k) * self.count..][..self.count];
                curvature[i][k] = Lanes::load(&entries[first..]);
                for j in 0..k + 1 {
                    bent[i][j] += curvature[i][k] * l[k][j];
                }
            }
            for k in 0..i + 1 {
                aim[k] += pull[i] * (precision * l[i][k]);
                for j in 0..k + 1 {
                    information[k][j] += bent[i][j] * (precision * l[i][k]);
                }
            }
        }
        let root = Root::of_identity_plus(information, size);
        let mean = root.solve(aim);
        let mut shifted = mean;
        for i in 0..size {
            shifted[i] += Lanes::load(&e[self.lanes(i, first)]);
        }
        let standard = root.solve_transposed(shifted);
        for i in 0..size {
            for j in 0..i + 1 {
                effects[i] += standard[j] * l[i][j];
            }
        }
        Batch { curvature, bent, root, pull, mean, shifted, standard, effects }
    }

    /// Turns a gradient in the effects into one in `e`, and adds to the gradient in the earlier parameters.
    /// Returns the log of the effects' prior, of the Jacobian and, for the gaussian family, of what the effects
    /// add to the likelihood. The value is right only if it is `wanted`. The tape is used up.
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
        let by_pull = &tape[self.effects()];
        for (weights, entry) in self.quadratic.by_coefficient.chunks_exact(by_pull.len()).zip(&mut *gradient)
        {
            *entry -= dot(weights, by_pull);
        }
        for &(effect, parameter, weight) in &self.quadratic.by_effect {
            gradient[parameter as usize] -= weight * by_pull[effect as usize];
        }
        value
    }

    /// The chain rule through [`batch`](Self::batch), backwards. It leaves the gradient in c on the tape.
    #[inline(always)]
    fn pull_back_sized<const N: usize>(
        &self,
        size: usize,
        [e, parameters]: [&[f64]; 2],
        tape: &mut [f64],
        gradient: &mut [f64],
        wanted: bool,
    ) -> f64 {
        let (covariance, precision) = self.scales::<N>(size, parameters);
        let l = &covariance.root;
        let (mut value, mut by_log_precision, mut by_l) = (ZERO, ZERO, [[ZERO; N]; N]);
        for first in (0..self.count).step_by(LANES) {
            let Batch { curvature, bent, root, pull, mean, shifted, standard, effects } =
                self.batch(size, first, l, precision, e, tape);
            let [mut by_standard, mut by_pull] = [[ZERO; N]; 2];
            for i in 0..size {
                let mut by_effect = Lanes::load(&gradient[self.lanes(i, first)]);
                if self.sigma.is_some() {
                    let mut rest = pull[i];
                    for k in 0..size {
                        rest -= curvature[i][k] * effects[k];
                    }
                    let likelihood = effects[i] * (pull[i] + rest) * (0.5 * precision);
                    value += likelihood;
                    by_log_precision += likelihood;
                    by_effect += rest * precision;
                    by_pull[i] = effects[i] * precision;
                }
                value -= standard[i] * standard[i] * 0.5;
                by_standard[i] -= standard[i];
                for j in 0..i + 1 {
                    by_standard[j] += by_effect * l[i][j];
                    by_l[i][j] += by_effect * standard[j];
                }
            }
            if wanted {
                value += root.inverse_determinant().map(ln);
            }
            let by_e = root.solve(by_standard);
            let by_aim = root.solve_transposed(by_e);

            // Twice the gradient in RRᵀ is R⁻ᵀ S R⁻¹, with S the symmetric matrix that has this lower triangle.
            let mut by_information = [[ZERO; N]; N];
            for i in 0..size {
                for j in 0..i + 1 {
                    let entry = ZERO - shifted[i] * by_e[j] - by_e[i] * mean[j] - f64::from(i == j);
                    (by_information[i][j], by_information[j][i]) = (entry, entry);
                }
            }
            for _ in 0..2 {
                let mut solved = [[ZERO; N]; N];
                for i in 0..size {
                    let row = root.solve_transposed(by_information[i]);
                    for j in 0..size {
                        solved[j][i] = row[j];
                    }
                }
                by_information = solved;
            }
            for i in 0..size {
                for j in 0..i + 1 {
                    let mut through_root = ZERO;
                    for k in 0..size {
                        through_root += bent[i][k] * by_information[k][j];
                    }
                    let through_aim = pull[i] * by_aim[j];
                    by_l[i][j] += (through_root + through_aim) * precision;
                    by_log_precision += (through_root * 0.5 + through_aim) * (precision * l[i][j]);
                    by_pull[i] += by_aim[j] * (precision * l[i][j]);
                }
                by_e[i].store(&mut gradient[self.lanes(i, first)]);
                by_pull[i].store(&mut tape[self.lanes(i, first)]);
            }
        }
        if let Some(sigma) = self.sigma {
            gradient[sigma] -= 2.0 * by_log_precision.sum();
        }
        let mut by_root = [[0.0; N]; N];
        for i in 0..size {
            for j in 0..i + 1 {
                by_root[i][j] = by_l[i][j].sum();
            }
        }
        value.sum()
            + covariance.pull_back(&parameters[self.covariance()], &by_root, &mut gradient[self.covariance()])
    }
}
