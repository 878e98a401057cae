//! Metropolis-adjusted kernels for blocks of chains.
//!
//! Random-walk Metropolis, MALA and HMC are one kernel here. HMC follows a leapfrog [`Trajectory`], MALA is a
//! trajectory of one step, and the random walk is one step with the gradient clipped to zero. The clip only
//! shapes the proposal: acceptance uses the true energy, so each kernel leaves the target exactly invariant,
//! even if the gradient is wrong.
//!
//! A [`Move`] of HMC drifts by sin θ and kicks by 2 tan(θ/2), where the leapfrog takes θ for both. A step is then exactly
//! a rotation by θ under N(0, I), so only a target's departure from that limits its size, and the dimension does not.
//! This is split HMC (Shahbaba, Lan, Johnson and Neal, 2014), with kicks that also make it exact where U is flat.

mod chains;
mod retry;

use std::ops::Range;

pub use chains::MetropolisChains;
use ndarray::{Array2, ArrayRef2, s};
use serde::{Deserialize, Serialize};
use ububu_core::simd::{dot, vectorized};
use ububu_core::{Potential, Result, Stream, flat, flat_mut, row, row_mut};

/// A block of positions, with U and ∇U at each.
#[derive(Clone, Debug)]
pub struct States {
    /// z, with one row per chain.
    pub position: Array2<f64>,
    /// ∇U(z).
    pub gradient: Array2<f64>,
    /// U(z), which is +∞ outside the support.
    pub energy: Vec<f64>,
}

impl States {
    /// Evaluates the potential at each row of `position`.
    pub fn new(position: Array2<f64>, potential: &mut dyn Potential) -> Result<Self> {
        let mut states = Self { position, ..Self::zeros(0, 0) };
        states.gradient = Array2::zeros(states.position.dim());
        states.energy = vec![0.0; states.position.nrows()];
        potential.evaluate(&states.position, &mut states.gradient, Some(&mut states.energy))?;
        Ok(states)
    }

    /// As [`new`](Self::new), but first halves each row, up to 20 times, until its energy is below `ceiling`.
    pub fn drawn_in(position: Array2<f64>, ceiling: f64, potential: &mut dyn Potential) -> Result<Self> {
        let mut states = Self::new(position, potential)?;
        for _ in 0..20 {
            let high: Vec<_> =
                (0..states.energy.len()).filter(|&chain| states.energy[chain] >= ceiling).collect();
            if high.is_empty() {
                break;
            }
            let halved = Self::new(states.position.select(ndarray::Axis(0), &high) * 0.5, potential)?;
            high.iter().enumerate().for_each(|(from, &to)| states.copy_chain(to, &halved, from));
        }
        Ok(states)
    }

    /// Room for `width` chains.
    pub fn zeros(width: usize, dim: usize) -> Self {
        Self {
            position: Array2::zeros((width, dim)),
            gradient: Array2::zeros((width, dim)),
            energy: vec![0.0; width],
        }
    }

    /// These chains alone.
    #[must_use]
    pub fn select(&self, chains: &[usize]) -> Self {
        let mut selected = Self::zeros(chains.len(), self.position.ncols());
        chains.iter().enumerate().for_each(|(to, &from)| selected.copy_chain(to, self, from));
        selected
    }

    /// Overwrites one chain with one of `other`.
    pub fn copy_chain(&mut self, to: usize, other: &Self, from: usize) {
        row_mut(&mut self.position, to).copy_from_slice(row(&other.position, from));
        row_mut(&mut self.gradient, to).copy_from_slice(row(&other.gradient, from));
        self.energy[to] = other.energy[from];
    }
}

/// The leapfrog path of one proposal. It must not depend on the chain's state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trajectory {
    /// ε. One step is MALA with h = ε²/2.
    pub step_size: f64,
    /// The number of steps, at least 1.
    pub steps: u32,
    /// The momentum that a unit of gradient takes away in one step.
    kick: f64,
    /// Each component of the gradient is clipped to ± the first of these, plus the second times that of the position.
    clip: (f64, f64),
}

impl Trajectory {
    /// A trajectory that uses the whole gradient.
    pub fn untamed(step_size: f64, steps: u32) -> Self {
        Self { step_size, steps, kick: step_size, clip: (f64::INFINITY, 0.0) }
    }

    /// Steps that each rotate N(0, I) by `angle`. The clip leaves that law's own gradient whole.
    fn rotating(angle: f64, steps: u32) -> Self {
        Self { step_size: angle.sin(), steps, kick: 2.0 * (0.5 * angle).tan(), clip: (2.0 / angle, 1.0) }
    }

    /// The same [rotation](Self::rotating), in `factor` times the steps.
    fn refined(self, factor: u32) -> Self {
        Self::rotating(2.0 * (0.5 * self.kick).atan() / f64::from(factor), self.steps * factor)
    }

    /// Randomised HMC's trajectory: untamed, with a geometric number of steps whose mean is at least 1.
    pub fn geometric(step_size: f64, mean_steps: f64, stream: &mut Stream) -> Self {
        let failures = (-stream.uniform()).ln_1p() / (-1.0 / mean_steps).ln_1p();
        Self::untamed(step_size, (failures as u32).saturating_add(1))
    }

    /// The mean of the first step's end, in one coordinate. The step adds ε times the momentum to it.
    #[inline(always)]
    pub fn first_mean(&self, position: f64, gradient: f64) -> f64 {
        position - 0.5 * self.step_size * self.kick * self.clipped(position, gradient)
    }

    #[inline(always)]
    fn clipped(&self, position: f64, gradient: f64) -> f64 {
        let limit = self.clip.0 + self.clip.1 * position.abs();
        gradient.max(-limit).min(limit)
    }
}

/// A kind of proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proposal {
    /// Random-walk Metropolis.
    RandomWalk,
    /// MALA, tamed.
    Langevin,
    /// Split HMC, tamed.
    Hamiltonian,
    /// One step of that, which is the preconditioned Crank–Nicolson form of MALA (Cotter, Roberts, Stuart and White, 2013).
    CrankNicolson,
}

/// A law of trajectories.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    /// The kind of proposal.
    pub proposal: Proposal,
    /// The largest ε or θ. Each proposal draws its own from a range below this, so that a chain in a narrow place
    /// does not stick.
    pub step_size: f64,
    /// About how long an HMC trajectory lasts.
    #[serde(default = "quarter_period")]
    pub duration: f64,
}

/// In this time N(0, I) forgets its start altogether.
fn quarter_period() -> f64 {
    std::f64::consts::FRAC_PI_2
}

impl Move {
    /// The largest θ. The kick grows without limit towards π.
    pub const MAX_ANGLE: f64 = 2.0;
    /// A tiny step size shortens the trajectory, and does not raise its cost without limit.
    const MAX_STEPS: f64 = 128.0;

    /// A move whose duration suits a target with a scale of about 1.
    pub fn new(proposal: Proposal, step_size: f64) -> Self {
        Self { proposal, step_size, duration: quarter_period() }
    }

    /// About the mean number of steps in a trajectory.
    pub fn mean_steps(&self) -> f64 {
        match self.proposal {
            Proposal::Hamiltonian => {
                (0.5 + 1.57 * self.duration / self.step_size).clamp(1.0, Self::MAX_STEPS)
            }
            Proposal::RandomWalk | Proposal::Langevin | Proposal::CrankNicolson => 1.0,
        }
    }

    /// Draws one chain's trajectory.
    pub fn draw(&self, stream: &mut Stream) -> Trajectory {
        let step_size = self.step_size * (0.2 + 0.8 * stream.uniform().sqrt());
        let (one_step, angle) = (Trajectory::untamed(step_size, 1), step_size.min(Self::MAX_ANGLE));
        match self.proposal {
            Proposal::RandomWalk => Trajectory { clip: (0.0, 0.0), ..one_step },
            Proposal::Langevin => Trajectory { clip: (2.0 / step_size, 0.0), ..one_step },
            Proposal::CrankNicolson => Trajectory::rotating(angle, 1),
            Proposal::Hamiltonian => {
                // No one frequency then returns to its start every time.
                let time = self.duration * (0.75 + 0.6 * stream.uniform());
                let steps = (time / angle).ceil().clamp(1.0, Self::MAX_STEPS);
                Trajectory::rotating(angle.min(time / steps), steps as u32)
            }
        }
    }
}

/// Makes proposals for some chains of a block, and holds them until they are accepted or replaced.
pub struct Leapfrog {
    /// The chain and trajectory of each proposal, longest first, so those that have started are the leading rows.
    lanes: Vec<(usize, Trajectory)>,
    ends: States,
    momenta: Array2<f64>,
    log_ratios: Vec<f64>,
}

impl Leapfrog {
    /// Room for a block of `width` chains.
    pub fn new(width: usize, dim: usize) -> Self {
        Self {
            lanes: Vec::with_capacity(width),
            ends: States::zeros(width, dim),
            momenta: Array2::zeros((width, dim)),
            log_ratios: vec![0.0; width],
        }
    }

    /// Proposes a move for each listed chain, along its trajectory, with its row of `momenta`.
    pub fn propose(
        &mut self,
        states: &States,
        trajectories: &[(usize, Trajectory)],
        momenta: &ArrayRef2<f64>,
        potential: &mut dyn Potential,
    ) -> Result<()> {
        self.lanes.clear();
        self.lanes.extend(trajectories);
        self.lanes.sort_unstable_by_key(|&(chain, trajectory)| (std::cmp::Reverse(trajectory.steps), chain));
        for (lane, &(chain, _)) in self.lanes.iter().enumerate() {
            self.ends.copy_chain(lane, states, chain);
            row_mut(&mut self.momenta, lane).copy_from_slice(row(momenta, chain));
        }
        // The paths all end together, so only the last step needs energies.
        let mut moving = 0;
        for left in (0..self.lanes.first().map_or(0, |(_, longest)| longest.steps)).rev() {
            self.kick_and_drift(0..moving, 1.0, 1.0);
            let started = moving;
            moving = self.lanes.partition_point(|(_, trajectory)| trajectory.steps > left);
            self.kick_and_drift(started..moving, 0.5, 1.0);
            let States { position, gradient, energy } = &mut self.ends;
            let (position, mut gradient) =
                (position.slice(s![..moving, ..]), gradient.slice_mut(s![..moving, ..]));
            potential.evaluate(&position, &mut gradient, (left == 0).then(|| &mut energy[..moving]))?;
        }
        self.kick_and_drift(0..moving, 0.5, 0.0);
        for (lane, &(chain, _)) in self.lanes.iter().enumerate() {
            let (before, after) = (row(momenta, chain), row(&self.momenta, lane));
            let ratio = states.energy[chain] - self.ends.energy[lane]
                + 0.5 * (dot(before, before) - dot(after, after));
            // A chain outside the support wanders freely until it gets in.
            self.log_ratios[chain] = if states.energy[chain] == f64::INFINITY { 0.0 } else { ratio };
        }
        Ok(())
    }

    /// Kicks and then drifts some lanes, by these fractions of their steps.
    fn kick_and_drift(&mut self, lanes: Range<usize>, kick: f64, drift: f64) {
        let dim = self.momenta.ncols();
        let first = lanes.start * dim;
        let positions = flat_mut(&mut self.ends.position)[first..].chunks_exact_mut(dim);
        let momenta = flat_mut(&mut self.momenta)[first..].chunks_exact_mut(dim);
        let lanes = self.lanes[lanes].iter().zip(flat(&self.ends.gradient)[first..].chunks_exact(dim));
        vectorized(
            #[inline(always)]
            || {
                for ((position, momentum), ((_, trajectory), gradient)) in positions.zip(momenta).zip(lanes) {
                    let trajectory = *trajectory;
                    for ((z, p), g) in position.iter_mut().zip(momentum).zip(gradient) {
                        *p -= kick * trajectory.kick * trajectory.clipped(*z, *g);
                        *z += drift * trajectory.step_size * *p;
                    }
                }
            },
        );
    }

    /// The logarithm of the Metropolis ratio of a chain's last proposal.
    fn log_ratio(&self, chain: usize) -> f64 {
        self.log_ratios[chain]
    }

    /// Whether this uniform number accepts a chain's last proposal.
    pub fn accepts(&self, chain: usize, uniform: f64) -> bool {
        self.log_ratios[chain] >= 0.0 || uniform < self.log_ratios[chain].exp()
    }

    /// Moves each chain whose entry of `uniforms` accepts its proposal.
    pub fn accept(&self, states: &mut States, uniforms: &[f64]) {
        for (lane, &(chain, _)) in self.lanes.iter().enumerate() {
            if self.accepts(chain, uniforms[chain]) {
                states.copy_chain(chain, &self.ends, lane);
            }
        }
    }
}
