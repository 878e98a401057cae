use ububu_core::{Potential, Result, Stream};

use crate::{Chains, Dynamics, Integrator, Phase};

/// Two blocks of chains on one Brownian path: the coarse at step size 2h and the fine at h.
pub struct CoupledLevels {
    /// The chains with step size h.
    pub fine: Chains,
    /// The chains with step size 2h.
    pub coarse: Chains,
    fine_integrator: Integrator,
    coarse_integrator: Integrator,
    /// The path over two fine steps, and then over the coarse step that they make.
    noise: Vec<Phase>,
}

impl CoupledLevels {
    /// Both blocks begin at `start`. `fine_step_size` is h.
    pub fn new(dynamics: Dynamics, fine_step_size: f64, start: Phase) -> Result<Self> {
        let fine_integrator = Integrator::new(dynamics, fine_step_size)?;
        let (width, dim) = start.position.dim();
        let one_step = fine_integrator.noise_buffer(width, dim);
        Ok(Self {
            fine: Chains::new(start.clone()),
            coarse: Chains::new(start),
            coarse_integrator: Integrator::new(dynamics, 2.0 * fine_step_size)?,
            fine_integrator,
            noise: [one_step.clone(), one_step].concat(),
        })
    }

    /// Takes two fine steps and one coarse step.
    pub fn step(
        &mut self,
        stream: &mut Stream,
        fine: &mut dyn Potential,
        coarse: &mut dyn Potential,
    ) -> Result<()> {
        let parts = self.step_fine(stream, fine)?;
        self.coarse_integrator.step(&mut self.coarse, &self.noise[..parts], coarse)
    }

    /// Takes two fine steps, while the coarse chains follow the flow alone.
    pub fn step_while_coarse_coasts(&mut self, stream: &mut Stream, fine: &mut dyn Potential) -> Result<()> {
        let parts = self.step_fine(stream, fine)?;
        self.coarse_integrator.coast(&mut self.coarse, &self.noise[..parts]);
        Ok(())
    }

    /// Takes two fine steps, while the coarse chains stay where they are.
    pub fn step_while_coarse_waits(&mut self, stream: &mut Stream, fine: &mut dyn Potential) -> Result<()> {
        self.step_fine(stream, fine).map(drop)
    }

    /// Leaves the coarse step's noise at the front of the buffer, and returns its number of parts.
    fn step_fine(&mut self, stream: &mut Stream, potential: &mut dyn Potential) -> Result<usize> {
        let parts = self.noise.len() / 2;
        self.fine_integrator.draw_noise(stream, &mut self.noise);
        for noise in self.noise.chunks(parts) {
            self.fine_integrator.step(&mut self.fine, noise, potential)?;
        }
        for part in 0..parts {
            let (earlier, later) = self.noise.split_at_mut(2 * part + 1);
            self.fine_integrator.flow().advance(&mut earlier[2 * part], &later[0]);
            self.noise.swap(part, 2 * part);
        }
        Ok(parts)
    }
}
