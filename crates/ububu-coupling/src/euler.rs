use std::f64::consts::FRAC_1_SQRT_2;

use ububu_core::ndarray::{Array2, s};
use ububu_core::simd::{add_scaled, vectorized};
use ububu_core::{Potential, Result, Stream, flat, flat_mut, require, require_positive, row, row_mut};
use ububu_dynamics::Phase;

use crate::couplings::reflection_maximal;
use crate::{Pace, Side};

/// The share of transitions that end by trying to meet. The rest are wholly synchronous.
const ATTEMPT_SHARE: f64 = 0.1;
/// Each component of the gradient is clipped to ± this / h.
const TAMING: f64 = 4.0;

/// A block of coupled underdamped Langevin chains, at one step size or at two (Ruzayqat, Chada and Jasra, 2023).
///
/// A transition is one unit of time, in 2ˡ Euler steps of h = 2⁻ˡ:
///
/// z′ = z + hv + h√h Z₁ and v′ = v − h(∇U(z) + γv) + √(2γh) Z₂.
///
/// The noise on z gives a step a density, so that chains can meet. The two chains of a pair share their noise,
/// except that one transition in ten ends with a reflection-maximal step. A coarse pair, at 2h, follows the
/// same Brownian path and shares the coin and the uniform number of that step.
pub struct EulerPairs {
    fine: Grid,
    coarse: Option<Grid>,
    steps: u64,
    /// Each moving chain's row among the states, and the row of the noise that drives it. Leaders come first,
    /// so a leader's lane is its row of the noise.
    lanes: Vec<(usize, usize)>,
    /// (Z₁, Z₂) for each moving pair, over this fine step and the one before.
    noise: Array2<f64>,
    earlier_noise: Array2<f64>,
    /// For each lane, the uniform number with which it tries to meet its leader.
    attempts: Vec<Option<f64>>,
}

/// The pairs at one step size.
struct Grid {
    step_size: f64,
    friction: f64,
    states: Phase,
    met: Vec<bool>,
    /// The moving chains, packed into the leading rows.
    moving: Phase,
    gradients: Array2<f64>,
    gap: Vec<f64>,
    partner_noise: Vec<f64>,
}

impl EulerPairs {
    /// Pairs with h = 2^−`level` that begin at `start`, in which each leader's row is followed by its
    /// follower's. If `with_coarse`, pairs with twice that step begin there too.
    pub fn new(level: u32, with_coarse: bool, friction: f64, start: &Phase) -> Result<Self> {
        require_positive("friction", friction)?;
        let least = u32::from(with_coarse);
        require((least..64).contains(&level), "the level", &format!("from {least} to 63"), level)?;
        let (chains, dim) = start.position.dim();
        let grid = |level: u32| Grid {
            step_size: 0.5f64.powi(level as i32),
            friction,
            states: start.clone(),
            met: vec![false; chains / 2],
            moving: start.clone(),
            gradients: Array2::zeros((chains, dim)),
            gap: vec![0.0; 2 * dim],
            partner_noise: vec![0.0; 2 * dim],
        };
        Ok(Self {
            fine: grid(level),
            coarse: with_coarse.then(|| grid(level - 1)),
            steps: 1 << level,
            lanes: Vec::with_capacity(chains),
            noise: Array2::zeros((chains / 2, 2 * dim)),
            earlier_noise: Array2::zeros((chains / 2, 2 * dim)),
            attempts: Vec::with_capacity(chains),
        })
    }

    /// Where a chain is at the fine step size, and at the coarse one if there is one.
    pub fn positions(&self, pair: usize, side: Side) -> (&[f64], Option<&[f64]>) {
        (self.fine.position(pair, side), self.coarse.as_ref().map(|coarse| coarse.position(pair, side)))
    }

    /// Whether a pair has met at every step size.
    pub fn have_met(&self, pair: usize) -> bool {
        self.fine.met[pair] && self.coarse.as_ref().is_none_or(|coarse| coarse.met[pair])
    }

    /// Makes one transition of each pair at its pace.
    pub fn step(&mut self, paces: &[Pace], stream: &mut Stream, potential: &mut dyn Potential) -> Result<()> {
        let leaders = self.choose_lanes(paces, stream);
        let Self { fine, coarse, lanes, noise, earlier_noise, attempts, .. } = self;
        std::iter::once(&mut *fine).chain(coarse.as_mut()).for_each(|grid| grid.pack(lanes));
        let normals = leaders * noise.ncols();
        for step in 1..=self.steps {
            let attempts = if step == self.steps { &attempts[..] } else { &[] };
            std::mem::swap(noise, earlier_noise);
            stream.fill_normal(&mut flat_mut(noise)[..normals]);
            fine.move_to_means(lanes.len(), potential)?;
            fine.add_noise(lanes, noise, attempts);
            if let Some(coarse) = coarse.as_mut().filter(|_| step % 2 == 0) {
                for (earlier, later) in flat_mut(earlier_noise)[..normals].iter_mut().zip(flat(noise)) {
                    *earlier = FRAC_1_SQRT_2 * (*earlier + later);
                }
                coarse.move_to_means(lanes.len(), potential)?;
                coarse.add_noise(lanes, earlier_noise, attempts);
            }
        }
        std::iter::once(fine).chain(coarse.as_mut()).for_each(|grid| grid.unpack(lanes));
        Ok(())
    }

    /// Lists the chains that move and tosses their coins. Returns the number of leaders.
    fn choose_lanes(&mut self, paces: &[Pace], stream: &mut Stream) -> usize {
        let moving = || paces.iter().enumerate().filter(|(_, pace)| **pace != Pace::Resting).enumerate();
        self.lanes.clear();
        self.lanes.extend(moving().map(|(lane, (pair, _))| (2 * pair, lane)));
        let leaders = self.lanes.len();
        self.attempts.clear();
        self.attempts.resize(leaders, None);
        for (lane, (pair, &pace)) in moving() {
            if pace == Pace::Together && !self.have_met(pair) {
                self.lanes.push((2 * pair + 1, lane));
                self.attempts.push((stream.uniform() < ATTEMPT_SHARE).then(|| stream.uniform()));
            }
        }
        leaders
    }
}

impl Grid {
    /// A follower that has met its leader is its leader, whatever rounding does to its own row.
    fn position(&self, pair: usize, side: Side) -> &[f64] {
        row(&self.states.position, 2 * pair + usize::from(side == Side::Follower && !self.met[pair]))
    }

    fn pack(&mut self, lanes: &[(usize, usize)]) {
        for (lane, &(chain, _)) in lanes.iter().enumerate() {
            copy_chain(&mut self.moving, lane, &self.states, chain);
        }
    }

    fn unpack(&mut self, lanes: &[(usize, usize)]) {
        for (lane, &(chain, _)) in lanes.iter().enumerate() {
            copy_chain(&mut self.states, chain, &self.moving, lane);
        }
    }

    /// The Euler step without its noise, for the first `count` lanes.
    fn move_to_means(&mut self, count: usize, potential: &mut dyn Potential) -> Result<()> {
        let Phase { position, velocity } = &mut self.moving;
        let mut gradients = self.gradients.slice_mut(s![..count, ..]);
        potential.evaluate(&position.slice(s![..count, ..]), &mut gradients, None)?;
        let (step_size, friction, limit) = (self.step_size, self.friction, TAMING / self.step_size);
        vectorized(
            #[inline(always)]
            || {
                for ((z, v), gradient) in
                    flat_mut(position).iter_mut().zip(flat_mut(velocity)).zip(flat(&gradients))
                {
                    *z += step_size * *v;
                    *v -= step_size * (gradient.clamp(-limit, limit) + friction * *v);
                }
            },
        );
        Ok(())
    }

    fn add_noise(&mut self, lanes: &[(usize, usize)], noise: &Array2<f64>, attempts: &[Option<f64>]) {
        let dim = self.gradients.ncols();
        let sds = [self.step_size.powf(1.5), (2.0 * self.friction * self.step_size).sqrt()];
        let Phase { position, velocity } = &mut self.moving;
        // Followers go first, while their leaders are still at their means.
        for (lane, &(chain, leader)) in lanes.iter().enumerate().rev() {
            let mut noise = row(noise, leader);
            if let Some(&Some(uniform)) = attempts.get(lane) {
                for ((gap, means), sd) in
                    self.gap.chunks_exact_mut(dim).zip([&*position, &*velocity]).zip(sds)
                {
                    for ((gap, a), b) in gap.iter_mut().zip(row(means, leader)).zip(row(means, lane)) {
                        *gap = (a - b) / sd;
                    }
                }
                self.met[chain / 2] |= reflection_maximal(noise, &self.gap, uniform, &mut self.partner_noise);
                noise = &self.partner_noise;
            }
            add_scaled(row_mut(position, lane), sds[0], &noise[..dim]);
            add_scaled(row_mut(velocity, lane), sds[1], &noise[dim..]);
        }
    }
}

fn copy_chain(target: &mut Phase, to: usize, source: &Phase, from: usize) {
    row_mut(&mut target.position, to).copy_from_slice(row(&source.position, from));
    row_mut(&mut target.velocity, to).copy_from_slice(row(&source.velocity, from));
}
