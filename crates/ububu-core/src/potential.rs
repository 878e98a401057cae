use ndarray::{Array2, ArrayRef2, s};

use crate::{Reference, Result, RoughGradient, Target, flat_mut};

/// The potential U = −log π, as the dynamics see it. Each thread has its own.
pub trait Potential {
    /// Writes ∇U for each row of `positions`, and U too if `energies` is given.
    fn evaluate(
        &mut self,
        positions: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        energies: Option<&mut [f64]>,
    ) -> Result<()>;
}

/// A target's potential in the whitened coordinates z of a reference.
///
/// Where the density is zero the energy is +∞. There, and wherever the gradient is not finite, the gradient is
/// zero and the point is counted in [`outside`](Self::outside).
pub struct Whitened<'a> {
    target: &'a dyn Target,
    reference: &'a Reference,
    rough: Option<&'a dyn RoughGradient>,
    points: Array2<f64>,
    gradients: Array2<f64>,
    values: Vec<f64>,
    scratch: Vec<f64>,
    evaluations: u64,
    outside: u64,
}

impl<'a> Whitened<'a> {
    /// The reference must have the target's dimension. Buffers grow to the widest block seen.
    pub fn new(target: &'a dyn Target, reference: &'a Reference) -> Self {
        let empty = Array2::zeros((0, target.dim()));
        Self {
            target,
            reference,
            rough: None,
            points: empty.clone(),
            gradients: empty,
            values: Vec::new(),
            scratch: Vec::new(),
            evaluations: 0,
            outside: 0,
        }
    }

    /// Takes the target's [rough gradient](Target::rough_gradient), if it has one, whenever no energy is wanted.
    #[must_use]
    pub fn rough(self) -> Self {
        Self { rough: self.target.rough_gradient(), ..self }
    }

    /// The number of points evaluated so far.
    pub fn evaluations(&self) -> u64 {
        self.evaluations
    }

    /// How many of them lay outside the support.
    pub fn outside(&self) -> u64 {
        self.outside
    }
}

impl Potential for Whitened<'_> {
    fn evaluate(
        &mut self,
        positions: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        energies: Option<&mut [f64]>,
    ) -> Result<()> {
        let (width, dim) = positions.dim();
        if width == 0 {
            return Ok(());
        }
        if self.points.nrows() < width {
            self.points = Array2::zeros((width, dim));
            self.gradients = Array2::zeros((width, dim));
            self.values.resize(width, 0.0);
        }
        let mut points = self.points.slice_mut(s![..width, ..]);
        let mut raw = self.gradients.slice_mut(s![..width, ..]);
        let values = &mut self.values[..width];
        values.fill(0.0);
        self.reference.unwhiten(positions, &mut points);
        // A gradient can stay finite outside the support, so only a smooth target may skip its values.
        let wanted = (energies.is_some() || !self.target.is_smooth()).then_some(&mut *values);
        match (self.rough, wanted) {
            (Some(rough), None) => rough.rough_gradients(&points, &mut raw, &mut self.scratch),
            (_, wanted) => self.target.log_density_block(&points, &mut raw, wanted, &mut self.scratch)?,
        }
        self.evaluations += width as u64;

        for (gradient, value) in flat_mut(&mut raw).chunks_exact_mut(dim).zip(&mut *values) {
            let mut finite = value.is_finite();
            for entry in &mut *gradient {
                finite &= entry.is_finite();
                *entry = -*entry;
            }
            *value = if value.is_finite() { -*value } else { f64::INFINITY };
            if !finite {
                gradient.fill(0.0);
                self.outside += 1;
            }
        }
        self.reference.apply_transpose(&raw, gradients);
        if let Some(energies) = energies {
            energies.copy_from_slice(values);
        }
        Ok(())
    }
}
