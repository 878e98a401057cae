//! Whether Langevin chains forget their start, and along which directions they are slowest to.
//!
//! The difference of two chains on shared noise is a power iteration, and turns towards the slowest direction. That
//! direction starts with a share 1/d of the distance, so the whole distance must fall by far more than d.

use ndarray::{Array1, Array2, Axis, concatenate, s};
use ububu_core::linalg::{product, symmetric_eigen};
use ububu_core::{Reference, Result, Stream};
use ububu_dynamics::metropolis::States;
use ububu_dynamics::{Chains, Dynamics, Integrator, Phase};

use crate::approximation::{Approximation, leading_directions};
use crate::warm_up::{Check, Tuner};

/// Budget: the fewest pairs, which are two blocks, and the most.
const PAIRS: (usize, usize) = (8, 64);
/// Budget: beyond the fewest pairs, the most coordinates of them all.
const MOST_NUMBERS: usize = 1 << 16;
/// The time between looks at the distance. It is half the period of a unit Gaussian's oscillation, at which the
/// distance has fallen alike in position and velocity.
const INTERVAL: f64 = 3.0;
/// Budget: the most steps of one probe.
const MOST_STEPS: f64 = 1e5;
/// Budget: the slow directions that are kept.
const KEPT: usize = 4;

/// The chains to try.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Probe {
    pub dynamics: Dynamics,
    pub step_size: f64,
    /// The probe gives up as soon as the rate is clearly below this.
    pub least_rate: f64,
    /// The posterior's score residual. Near a Gaussian all pairs behave alike, and a few will do.
    pub residual: f64,
    pub is_rough: bool,
}

/// What a probe found.
#[derive(Clone)]
pub(crate) struct Contraction {
    pub probe: Probe,
    /// The rate, per unit of time, at which the squared distance within a pair falls.
    pub rate: f64,
    /// Orthonormal directions in which most of the distance was left.
    pub slowest: Array2<f64>,
    /// Whether a chain met a point where the density or its gradient was not finite.
    pub left_support: bool,
}

/// Pairs of chains on shared noise. One of each starts at a typical point and the other far out, so that they
/// cannot agree by both missing the tails, or by both staying in them.
struct Pairs {
    sides: [Chains; 2],
    stream: Stream,
}

impl Pairs {
    fn squared_distance(&self) -> f64 {
        let [a, b] = self.sides.each_ref().map(Chains::phase);
        (&a.position - &b.position).pow2().sum() + (&a.velocity - &b.velocity).pow2().sum()
    }
}

impl Tuner<'_> {
    pub(crate) fn contraction(
        &self,
        reference: &Reference,
        sample: &States,
        probe: Probe,
    ) -> Result<Contraction> {
        let (model, dim, options) = (self.model, self.model.dim(), self.options);
        let Probe { dynamics, step_size, least_rate, residual, is_rough } = probe;
        if !options.runs(Check::Contraction) {
            let slowest = Array2::zeros((0, dim));
            return Ok(Contraction { probe, rate: dynamics.friction, slowest, left_support: false });
        }
        let wanted = (PAIRS.0 as f64 * (residual / options.nearly_gaussian).powi(2)) as usize;
        let pairs = wanted.min(MOST_NUMBERS / dim).clamp(PAIRS.0, PAIRS.1);
        let blocks = pairs.div_ceil(16).max(2);
        let width = pairs / blocks;
        // A unit reference says nothing of the posterior's scales, and in such units a distance can grow for a
        // while as position turns into velocity.
        let (scales, slack) = match self.settings.unwhitened {
            true => (sample.position.std_axis(Axis(0), 0.0), 4.0 * INTERVAL),
            false => (Array1::ones(dim), INTERVAL),
        };
        let start = |_| {
            let mut stream = self.stream("contraction");
            let sides = [1.0, options.wide_spread].map(|spread| {
                let mut phase = Phase::random(width, dim, spread, &mut stream);
                phase.position = self.model.within_range(reference, &phase.position * &scales);
                Chains::new(phase)
            });
            Pairs { sides, stream }
        };
        let mut blocks: Vec<Pairs> = (0..blocks).map(start).collect();
        let log_distance = |blocks: &[Pairs]| {
            blocks.iter().map(Pairs::squared_distance).sum::<f64>().max(f64::MIN_POSITIVE).ln()
        };

        let integrator = Integrator::new(dynamics, step_size)?;
        let steps = (INTERVAL / step_size).ceil().min(MOST_STEPS);
        // Kicks about an exact flow add a curvature of h²/12, so that even a flat direction contracts at h²/(6γ). The
        // finer levels have no such help. A Gaussian's rate γ is real.
        let spurious = (dynamics.frequency.powi(4) * step_size.powi(2) / (6.0 * dynamics.friction))
            .min(0.5 * dynamics.friction);
        let real_share = 1.0 - spurious / dynamics.friction;
        let least_rate = spurious + real_share * least_rate;
        let wanted_fall = (options.contraction_fall * dim as f64).ln();
        let mut history = vec![log_distance(&blocks)];
        let (rate, left_support) = loop {
            let left_support = self.scheduler.map(&mut blocks, |Pairs { sides, stream }, job| {
                let mut potential = model.potential(reference, job).rough(is_rough);
                let mut noise = integrator.noise_buffer(width, dim);
                for _ in 0..steps as usize {
                    integrator.draw_noise(stream, &mut noise);
                    sides
                        .iter_mut()
                        .try_for_each(|chains| integrator.step(chains, &noise, &mut potential))?;
                }
                Ok(potential.left_support())
            })?;
            if left_support.contains(&true) {
                break (0.0, true);
            }
            history.push(log_distance(&blocks));
            let last = history.len() - 1;
            let time = |from: usize| (last - from) as f64 * steps * step_size;
            let fall = |from: usize| history[from] - history[last];
            // The first fall can be quick while a slow direction lingers, so the later half must agree.
            let rate = (fall(0) / time(0)).min(fall(last / 2) / time(last / 2));
            let is_hopeless = fall(0) < least_rate * time(0) - slack
                || least_rate * time(0) > wanted_fall
                || last as f64 * steps > MOST_STEPS;
            if (last >= 2 && fall(0) >= wanted_fall) || is_hopeless {
                break ((rate - spurious) / real_share, false);
            }
        };
        let mut gaps = Array2::zeros((0, dim));
        for Pairs { sides: [typical, wide], .. } in blocks {
            gaps = concatenate![Axis(0), gaps, &wide.phase().position - &typical.phase().position];
        }
        Ok(Contraction { probe, rate, slowest: leading_directions(&gaps, KEPT), left_support })
    }

    /// The reference, stretched along those of the slowest directions where the posterior's mean curvature is low.
    /// By the Cramér–Rao bound its variance there is at least the inverse of that, so this never overshoots.
    /// `None` if there is no such direction, as when the pairs were parted by a barrier.
    pub(crate) fn stretch_slow(
        &self,
        Approximation { reference, sample, .. }: &Approximation,
        Contraction { slowest, left_support, .. }: &Contraction,
    ) -> Result<Option<Reference>> {
        let (options, rank) = (self.options, slowest.nrows());
        if rank == 0 || *left_support {
            return Ok(None);
        }
        let last = s![-2 * PAIRS.0 as isize.., ..];
        let (points, gradients) = (sample.position.slice(last), sample.gradient.slice(last));
        let mut curvature = Array2::zeros((rank, rank));
        for (direction, mut curvature) in slowest.rows().into_iter().zip(curvature.rows_mut()) {
            let moved = self.evaluate(reference, &(&points + &(&direction * options.narrow_step)))?;
            let change = (moved.gradient - gradients).sum_axis(Axis(0)) / points.nrows() as f64;
            curvature.assign(&(slowest.dot(&change) / options.narrow_step));
        }
        let Some((values, vectors)) = symmetric_eigen(&((&curvature + &curvature.t()) * 0.5)) else {
            return Ok(None);
        };
        let least = options.narrow_step.powi(2);
        let is_slow = |&k: &usize| (-least..options.outlying.powi(-2)).contains(&values[k]);
        let slow = Vec::from_iter((0..rank).filter(is_slow));
        let stretches = Vec::from_iter(slow.iter().map(|&k| values[k].max(least).powf(-0.5)));
        let directions = product(&vectors.select(Axis(1), &slow).t(), slowest);
        Ok(reference.clone().stretched(directions, &stretches).ok().filter(|_| !slow.is_empty()))
    }
}
