//! The potential as a job sees it.

use ndarray::ArrayRef2;
use ububu_core::{Potential, Reference, Result, Whitened};
use ububu_mlmc::Job;

use crate::diagnostics::Diagnosis;
use crate::model::Model;

impl Model<'_> {
    /// The target's potential in whitened coordinates, for use inside `job`.
    pub fn potential<'b>(&'b self, reference: &'b Reference, job: &'b Job<'b>) -> Metered<'b> {
        Metered { whitened: Whitened::new(self.target, reference), job, needs_full_support: false }
    }
}

/// A potential that reports its gradients to the scheduler, and so can be cancelled at any step.
pub(crate) struct Metered<'a> {
    whitened: Whitened<'a>,
    job: &'a Job<'a>,
    needs_full_support: bool,
}

impl Metered<'_> {
    /// Makes meeting a boundary an error. Dynamics without a Metropolis step get one wrong, and so do controls
    /// made from the gradient.
    pub fn needing_full_support(self) -> Self {
        Self { needs_full_support: true, ..self }
    }

    /// Takes the target's rough gradient where no energy is wanted, if it `is_allowed`.
    pub fn rough(self, is_allowed: bool) -> Self {
        if is_allowed { Self { whitened: self.whitened.rough(), ..self } } else { self }
    }

    /// Whether any point so far lay outside the support.
    pub fn left_support(&self) -> bool {
        self.whitened.outside() > 0
    }
}

impl Potential for Metered<'_> {
    fn evaluate(
        &mut self,
        positions: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        energies: Option<&mut [f64]>,
    ) -> Result<()> {
        self.job.spend(positions.nrows() as u64)?;
        let outside = self.whitened.outside();
        self.whitened.evaluate(positions, gradients, energies)?;
        self.job.count_faults(self.whitened.outside() - outside);
        if self.needs_full_support && self.left_support() {
            return Err(Diagnosis::BOUNDARY.into());
        }
        Ok(())
    }
}
