use ndarray::Array2;
use ububu_core::{Potential, Result, Stream, flat_mut, require, row, row_mut};

use super::{Leapfrog, States, Trajectory};

/// A block of independent Metropolis-adjusted chains.
pub struct MetropolisChains {
    /// Where the chains are.
    pub states: States,
    persistence: f64,
    /// The momenta that the last move left, if they persist.
    kept_momenta: Option<Array2<f64>>,
    leapfrog: Leapfrog,
    trajectories: Vec<(usize, Trajectory)>,
    momenta: Array2<f64>,
    uniforms: Vec<f64>,
}

impl MetropolisChains {
    /// Chains that start at `states`.
    pub fn new(states: States) -> Self {
        let (width, dim) = states.position.dim();
        Self {
            states,
            persistence: 0.0,
            kept_momenta: None,
            leapfrog: Leapfrog::new(width, dim),
            trajectories: Vec::with_capacity(width),
            momenta: Array2::zeros((width, dim)),
            uniforms: vec![0.0; width],
        }
    }

    /// Refreshes the momentum only in part, as p ← αp + √(1 − α²) ξ with α = `persistence`. A rejection then
    /// reverses p, which keeps the kernel exact.
    pub fn with_persistence(self, persistence: f64, stream: &mut Stream) -> Result<Self> {
        require((0.0..1.0).contains(&persistence), "persistence", "at least 0 and below 1", persistence)?;
        let mut momenta = self.momenta.clone();
        stream.fill_normal(flat_mut(&mut momenta));
        Ok(Self { persistence, kept_momenta: Some(momenta), ..self })
    }

    /// Makes one move of every chain, each along its own draw of `trajectory`. Returns the mean probability
    /// of acceptance of the proposals inside the support, which is what the step size controls.
    pub fn step(
        &mut self,
        mut trajectory: impl FnMut(&mut Stream) -> Trajectory,
        stream: &mut Stream,
        potential: &mut dyn Potential,
    ) -> Result<f64> {
        let width = self.uniforms.len();
        self.trajectories.clear();
        self.trajectories.extend((0..width).map(|chain| (chain, trajectory(stream))));
        stream.fill_normal(flat_mut(&mut self.momenta));
        if let Some(kept) = &self.kept_momenta {
            self.momenta *= (1.0 - self.persistence.powi(2)).sqrt();
            self.momenta.scaled_add(self.persistence, kept);
        }
        self.uniforms.fill_with(|| stream.uniform());
        self.leapfrog.propose(&self.states, &self.trajectories, &self.momenta, potential)?;
        self.leapfrog.accept(&mut self.states, &self.uniforms);
        if let Some(kept) = &mut self.kept_momenta {
            for (lane, &(chain, _)) in self.leapfrog.lanes.iter().enumerate() {
                let (sign, momentum) = if self.leapfrog.accepts(chain, self.uniforms[chain]) {
                    (1.0, row(&self.leapfrog.momenta, lane))
                } else {
                    (-1.0, row(&self.momenta, chain))
                };
                row_mut(kept, chain).iter_mut().zip(momentum).for_each(|(kept, p)| *kept = sign * p);
            }
        }
        let inside = self
            .leapfrog
            .lanes
            .iter()
            .zip(&self.leapfrog.ends.energy)
            .filter(|(_, energy)| energy.is_finite());
        let chances = inside
            .map(|(&(chain, _), _)| self.leapfrog.log_ratio(chain))
            .map(|ratio| if ratio.is_nan() { 0.0 } else { ratio.min(0.0).exp() });
        let (count, sum) = chances.fold((0.0, 0.0), |(count, sum), chance| (count + 1.0, sum + chance));
        Ok(sum / f64::max(count, 1.0))
    }
}
