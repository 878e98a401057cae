use ndarray::Array2;
use serde::{Deserialize, Serialize};
use ububu_core::simd::{add_scaled, vectorized};
use ububu_core::{Potential, Result, Stream, flat, flat_mut, require, require_positive};

use crate::scheme::Piece;
use crate::{Flow, Phase, Scheme};

/// A kinetic Langevin discretisation, apart from its step size h.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dynamics {
    /// The splitting.
    pub scheme: Scheme,
    /// γ.
    pub friction: f64,
    /// ω. With 1, a standard Gaussian is integrated exactly. With 0, the kick applies the whole gradient.
    pub frequency: f64,
    /// Each component of ∇U is clipped to within this / h of the range from 0 to ω²z. That stops a steep wall
    /// from throwing a chain away, leaves a flat tail alone, and vanishes with h. `None` does not clip.
    pub taming: Option<f64>,
}

impl Dynamics {
    /// The default: tamed BUB around a standard Gaussian.
    pub fn harmonic(friction: f64) -> Self {
        Self { scheme: Scheme::Bub, friction, frequency: 1.0, taming: Some(4.0) }
    }

    /// An untamed scheme with ω = 0, as in the literature.
    pub fn plain(scheme: Scheme, friction: f64) -> Self {
        Self { scheme, friction, frequency: 0.0, taming: None }
    }
}

/// A block of kinetic Langevin chains.
#[derive(Clone, Debug)]
pub struct Chains {
    phase: Phase,
    force: Array2<f64>,
    force_is_current: bool,
}

impl Chains {
    /// Chains that start at `phase`.
    pub fn new(phase: Phase) -> Self {
        Self { force: Array2::zeros(phase.position.dim()), force_is_current: false, phase }
    }

    /// Where the chains are.
    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    /// The tamed force F = ∇U − ω²z at the present positions, if the last step ended by computing it.
    pub fn force(&self) -> Option<&Array2<f64>> {
        self.force_is_current.then_some(&self.force)
    }

    /// z ← z + `time` · v.
    fn drift(&mut self, time: f64) {
        let Phase { position, velocity } = &mut self.phase;
        vectorized(
            #[inline(always)]
            || add_scaled(flat_mut(position), time, flat(velocity)),
        );
        self.force_is_current = false;
    }

    /// v ← `decay` · v + `weights` · (ξ_z, ξ_v).
    fn damp(&mut self, decay: f64, noise: &Phase, weights: [f64; 2]) {
        vectorized(
            #[inline(always)]
            || {
                let noise = flat(&noise.position).iter().zip(flat(&noise.velocity));
                for (v, (z_noise, v_noise)) in flat_mut(&mut self.phase.velocity).iter_mut().zip(noise) {
                    *v = decay * *v + weights[0] * z_noise + weights[1] * v_noise;
                }
            },
        );
    }

    /// (z, v) ← (z, v) − `response` · F, with the force that was last computed.
    fn push(&mut self, response: [f64; 2]) {
        vectorized(
            #[inline(always)]
            || {
                add_scaled(flat_mut(&mut self.phase.position), -response[0], flat(&self.force));
                add_scaled(flat_mut(&mut self.phase.velocity), -response[1], flat(&self.force));
            },
        );
    }
}

/// [`Dynamics`] at one step size.
#[derive(Clone, Debug)]
pub struct Integrator {
    dynamics: Dynamics,
    step_size: f64,
    /// The flow over one part of a step.
    flow: Flow,
}

impl Integrator {
    /// Checks the settings and solves the linear part.
    pub fn new(dynamics: Dynamics, step_size: f64) -> Result<Self> {
        let Dynamics { scheme, friction, frequency, taming } = dynamics;
        require_positive("step_size", step_size)?;
        require_positive("friction", friction)?;
        require(frequency >= 0.0 && frequency.is_finite(), "frequency", "zero or positive", frequency)?;
        let rule = format!("zero for the {scheme} integrator");
        require(frequency == 0.0 || scheme.allows_frequency(), "frequency", &rule, frequency)?;
        taming.map_or(Ok(()), |taming| require_positive("taming", taming))?;
        let flow = Flow::new(step_size / scheme.noise_parts() as f64, friction, frequency);
        Ok(Self { dynamics, step_size, flow })
    }

    /// Room for one step's noise.
    pub fn noise_buffer(&self, width: usize, dim: usize) -> Vec<Phase> {
        vec![Phase::zeros(width, dim); self.dynamics.scheme.noise_parts()]
    }

    /// Overwrites `noise` with a fresh stretch of the Brownian path.
    pub fn draw_noise(&self, stream: &mut Stream, noise: &mut [Phase]) {
        noise.iter_mut().for_each(|part| self.flow.draw_noise(stream, part));
    }

    /// The flow over one part of a step's noise.
    pub(crate) fn flow(&self) -> &Flow {
        &self.flow
    }

    /// Advances every chain by one step along `noise`.
    pub fn step(&self, chains: &mut Chains, noise: &[Phase], potential: &mut dyn Potential) -> Result<()> {
        let (step_size, friction) = (self.step_size, self.dynamics.friction);
        let half_damping = 0.5 * friction * step_size;
        // With ω = 0, √(2γ) times the Brownian increment is γξ_z + ξ_v. BBK's halves share one normal where
        // ours are independent, and this factor gives their sum the same variance.
        let bbk_factor = || (1.0 + half_damping * half_damping).sqrt().recip();
        for &piece in self.dynamics.scheme.pieces() {
            match piece {
                Piece::Flow(part) => self.coast(chains, &noise[part..=part]),
                Piece::Kick(fraction) => self.kick(chains, fraction, potential)?,
                Piece::Drift(fraction) => chains.drift(fraction * step_size),
                Piece::Thermostat(part) => {
                    chains.damp(self.flow.transition()[1][1], &noise[part], [0.0, 1.0]);
                }
                Piece::ExplicitFriction(part) => {
                    let factor = bbk_factor();
                    chains.damp(1.0 - half_damping, &noise[part], [factor * friction, factor]);
                }
                Piece::ImplicitFriction(part) => {
                    let decay = (1.0 + half_damping).recip();
                    let factor = decay * bbk_factor();
                    chains.damp(decay, &noise[part], [factor * friction, factor]);
                }
                Piece::Euler => {
                    self.kick(chains, 0.0, potential)?;
                    chains.drift(step_size);
                    chains.damp(1.0 - friction * step_size, &noise[0], [friction, 1.0]);
                    chains.push([0.0, step_size]);
                }
                Piece::FrozenFlow => {
                    self.kick(chains, 0.0, potential)?;
                    self.coast(chains, noise);
                    chains.push(self.flow.response());
                }
            }
        }
        Ok(())
    }

    /// Follows the flow alone along `noise`. With ω = 1 this leaves N(0, I) unchanged.
    pub fn coast(&self, chains: &mut Chains, noise: &[Phase]) {
        noise.iter().for_each(|part| self.flow.advance(&mut chains.phase, part));
        chains.force_is_current = false;
    }

    /// v ← v − `fraction` · h · F(z). Two kicks in a row share one gradient.
    fn kick(&self, chains: &mut Chains, fraction: f64, potential: &mut dyn Potential) -> Result<()> {
        let Chains { phase, force, force_is_current } = chains;
        let stale = !std::mem::replace(force_is_current, true);
        if stale {
            potential.evaluate(&phase.position, force, None)?;
        }
        let stiffness = self.dynamics.frequency.powi(2);
        let limit = self.dynamics.taming.map_or(f64::INFINITY, |taming| taming / self.step_size);
        vectorized(
            #[inline(always)]
            || {
                if stale {
                    for (force, z) in flat_mut(force).iter_mut().zip(flat(&phase.position)) {
                        let pull = stiffness * z;
                        *force = force.max(pull.min(0.0) - limit).min(pull.max(0.0) + limit) - pull;
                    }
                }
                add_scaled(flat_mut(&mut phase.velocity), -fraction * self.step_size, flat(force));
            },
        );
        Ok(())
    }
}
