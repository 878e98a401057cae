use ndarray::Array2;
use ububu_core::{
    Error, Potential, Reference, Result, Stream, Target, flat_mut, require, require_positive, row, row_mut,
};
use ububu_dynamics::metropolis::{MetropolisChains, States, Trajectory};
use ububu_dynamics::{Chains, Dynamics, Integrator, Overdamped, Phase, StepSizes};

use crate::methods::ububu::gradients::whitened_hessian;

/// A Markov kernel with its settings. Step sizes are in the preconditioner's units.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Kernel {
    /// The unadjusted Langevin algorithm.
    Ula {
        /// Constant or decreasing. Averages weigh each state by its step.
        steps: StepSizes,
        /// T. The chain samples exp(−U/T), so 1 gives the target.
        temperature: f64,
    },
    /// ULA with Ozaki's step, which needs the target's Hessian at every state.
    Ozaki {
        /// Constant or decreasing.
        steps: StepSizes,
        /// T.
        temperature: f64,
    },
    /// Unadjusted kinetic Langevin dynamics.
    Kinetic {
        /// The integrator and friction.
        dynamics: Dynamics,
        /// h.
        step_size: f64,
    },
    /// The Metropolis-adjusted Langevin algorithm, which proposes a ULA step.
    Mala {
        /// h.
        step_size: f64,
    },
    /// Hamiltonian Monte Carlo.
    Hmc {
        /// The leapfrog step.
        step_size: f64,
        /// The number of steps in every trajectory.
        steps: u32,
    },
    /// HMC with geometric numbers of steps, and momentum that is only partly refreshed.
    RandomisedHmc {
        /// The leapfrog step.
        step_size: f64,
        /// The mean number of steps, from 1 to 10⁶.
        mean_steps: f64,
        /// α in p ← αp + √(1 − α²) ξ, from 0 to below 1.
        persistence: f64,
    },
}

/// What one iteration reports.
pub(super) struct Iteration {
    /// The weight of the new states in an average.
    pub weight: f64,
    pub acceptance: f64,
}

/// A block of chains under one kernel.
pub(super) trait Walk {
    fn advance(&mut self, stream: &mut Stream, potential: &mut dyn Potential) -> Result<Iteration>;
    fn positions(&self) -> &Array2<f64>;
}

impl Kernel {
    /// Whether a Metropolis step removes the bias of the step size, leaving that of burn-in.
    pub fn is_adjusted(&self) -> bool {
        matches!(self, Self::Mala { .. } | Self::Hmc { .. } | Self::RandomisedHmc { .. })
    }

    /// Checks the settings and starts a block.
    pub(super) fn start<'a>(
        self,
        start: Phase,
        (target, reference): (&'a dyn Target, &'a Reference),
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<Box<dyn Walk + 'a>> {
        let (width, dim) = start.position.dim();
        let mut adjusted = |step_size, positions| {
            require_positive("step_size", step_size)?;
            let states = States::new(positions, potential)?;
            let is_inside = states.energy.iter().all(|energy| energy.is_finite());
            require(is_inside, "the log density", "finite where the chains start", "not")?;
            Ok::<_, Error>(MetropolisChains::new(states))
        };
        let fixed =
            |chains, trajectory| Box::new(Adjusted { chains, trajectory: move |_: &mut Stream| trajectory });
        Ok(match self {
            Self::Ula { steps, temperature } | Self::Ozaki { steps, temperature } => Box::new(Diffusion {
                overdamped: Overdamped::new(temperature)?,
                step_sizes: steps.sequence()?,
                curvature: matches!(self, Self::Ozaki { .. }).then_some((target, reference)),
                gradients: Array2::zeros((width, dim)),
                noise: start.velocity,
                positions: start.position,
            }),
            Self::Kinetic { dynamics, step_size } => {
                let integrator = Integrator::new(dynamics, step_size)?;
                Box::new(Kinetic {
                    noise: integrator.noise_buffer(width, dim),
                    integrator,
                    chains: Chains::new(start),
                })
            }
            Self::Mala { step_size } => {
                fixed(adjusted(step_size, start.position)?, Trajectory::untamed((2.0 * step_size).sqrt(), 1))
            }
            Self::Hmc { step_size, steps } => {
                require(steps > 0, "steps", "at least 1", steps)?;
                fixed(adjusted(step_size, start.position)?, Trajectory::untamed(step_size, steps))
            }
            Self::RandomisedHmc { step_size, mean_steps, persistence } => {
                require((1.0..=1e6).contains(&mean_steps), "mean_steps", "from 1 to 10⁶", mean_steps)?;
                Box::new(Adjusted {
                    chains: adjusted(step_size, start.position)?.with_persistence(persistence, stream)?,
                    trajectory: move |stream: &mut Stream| {
                        Trajectory::geometric(step_size, mean_steps, stream)
                    },
                })
            }
        })
    }
}

struct Diffusion<'a, S> {
    overdamped: Overdamped,
    step_sizes: S,
    /// The source of Hessians, for Ozaki's step.
    curvature: Option<(&'a dyn Target, &'a Reference)>,
    positions: Array2<f64>,
    gradients: Array2<f64>,
    noise: Array2<f64>,
}

impl<S: Iterator<Item = f64>> Walk for Diffusion<'_, S> {
    fn advance(&mut self, stream: &mut Stream, potential: &mut dyn Potential) -> Result<Iteration> {
        let Self { overdamped, positions, gradients, noise, .. } = self;
        let step_size = self.step_sizes.next().expect("the sequence is endless");
        potential.evaluate(positions, gradients, None)?;
        stream.fill_normal(flat_mut(noise));
        if let Some((target, reference)) = self.curvature {
            let points = reference.points_at(positions);
            for chain in 0..points.nrows() {
                let hessian = whitened_hessian(target, reference, row(&points, chain), "Ozaki's step")?;
                let (gradient, noise) = (row(gradients, chain), row(noise, chain));
                overdamped.ozaki_step(step_size, row_mut(positions, chain), gradient, &hessian, noise)?;
            }
        } else {
            overdamped.euler_step(step_size, positions, gradients, noise);
        }
        Ok(Iteration { weight: step_size, acceptance: 1.0 })
    }

    fn positions(&self) -> &Array2<f64> {
        &self.positions
    }
}

struct Kinetic {
    integrator: Integrator,
    chains: Chains,
    noise: Vec<Phase>,
}

impl Walk for Kinetic {
    fn advance(&mut self, stream: &mut Stream, potential: &mut dyn Potential) -> Result<Iteration> {
        self.integrator.draw_noise(stream, &mut self.noise);
        self.integrator.step(&mut self.chains, &self.noise, potential)?;
        Ok(Iteration { weight: 1.0, acceptance: 1.0 })
    }

    fn positions(&self) -> &Array2<f64> {
        &self.chains.phase().position
    }
}

struct Adjusted<T> {
    chains: MetropolisChains,
    trajectory: T,
}

impl<T: FnMut(&mut Stream) -> Trajectory> Walk for Adjusted<T> {
    fn advance(&mut self, stream: &mut Stream, potential: &mut dyn Potential) -> Result<Iteration> {
        Ok(Iteration { weight: 1.0, acceptance: self.chains.step(&mut self.trajectory, stream, potential)? })
    }

    fn positions(&self) -> &Array2<f64> {
        &self.chains.states.position
    }
}
