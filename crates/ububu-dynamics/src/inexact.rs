//! Gradients that cost less than a pass over the data.
//!
//! Each potential here follows one block of chains from its first kick, so make a new one for every block.

use ndarray::{Array2, ArrayRef2};
use ububu_core::linalg::multiply_add;
use ububu_core::{DataSum, Error, Potential, Reference, Result, Stream, require, row, row_mut};

/// Where minibatches come from. Rows are drawn with replacement, and every chain has its own.
#[derive(Clone, Debug)]
pub struct Batches {
    stream: Stream,
    /// Present at a coarse level, which replays the fine level's stream and keeps one batch of each two.
    coins: Option<Stream>,
    size: usize,
    rows: Vec<usize>,
}

impl Batches {
    /// Batches of `size` rows.
    pub fn new(size: usize, stream: Stream) -> Self {
        Self { stream, coins: None, size, rows: Vec::new() }
    }

    /// The batches of a level with twice the step size. For each chain, a fair coin picks one of the two
    /// that `self` gives over the same time, so they are still independent and uniform.
    pub fn coarsened(&self, coins: Stream) -> Self {
        Self { coins: Some(coins), ..self.clone() }
    }

    /// These batches as they will be after `draws` calls of [`draw`](Self::draw).
    pub fn after(&self, draws: u64, width: usize, population: usize) -> Self {
        let mut later = self.clone();
        (0..draws).for_each(|_| _ = later.draw(width, population));
        later
    }

    /// Draws the next batch of each of `width` chains from `population` rows, and returns them end to end.
    pub fn draw(&mut self, width: usize, population: usize) -> &[usize] {
        self.rows.resize(width * self.size, 0);
        self.rows.fill_with(|| self.stream.index(population));
        if let Some(coins) = &mut self.coins {
            for batch in self.rows.chunks_exact_mut(self.size) {
                let take_second = coins.uniform() < 0.5;
                for row in batch {
                    let second = self.stream.index(population);
                    *row = if take_second { second } else { *row };
                }
            }
        }
        &self.rows
    }
}

/// The unbiased estimate ∇U₀ + (n/b) Σ ∇Uᵢ over a fresh batch of b rows, in a reference's whitened coordinates.
pub struct Minibatch<'a> {
    data: &'a dyn DataSum,
    reference: &'a Reference,
    batches: Batches,
    points: Array2<f64>,
    gradients: Array2<f64>,
    scratch: Vec<f64>,
    row_gradients: u64,
}

impl<'a> Minibatch<'a> {
    /// The reference must have the dimension of the target that `data` came from.
    pub fn new(data: &'a dyn DataSum, reference: &'a Reference, batches: Batches) -> Result<Self> {
        let rule = format!("from 1 to the number of rows, {}", data.rows());
        require((1..=data.rows()).contains(&batches.size), "batch_size", &rule, batches.size)?;
        let (points, gradients) = Default::default();
        Ok(Self { data, reference, batches, points, gradients, scratch: Vec::new(), row_gradients: 0 })
    }

    /// The number of single rows' gradients computed so far.
    pub fn row_gradients(&self) -> u64 {
        self.row_gradients
    }

    /// The estimate from the batches that were last drawn.
    fn estimate(&mut self, positions: &ArrayRef2<f64>, gradients: &mut ArrayRef2<f64>) -> Result<()> {
        fit(&mut self.points, positions);
        fit(&mut self.gradients, positions);
        self.reference.unwhiten(positions, &mut self.points);
        let weight = self.data.rows() as f64 / self.batches.size as f64;
        for (chain, batch) in self.batches.rows.chunks_exact(self.batches.size).enumerate() {
            let (x, gradient) = (row(&self.points, chain), row_mut(&mut self.gradients, chain));
            self.data.batch_gradient(x, batch, weight, gradient, &mut self.scratch)?;
            if !gradient.iter().all(|entry| entry.is_finite()) {
                return Err(Error::Unreliable(
                    "a minibatch gradient is not finite where a chain went; try a smaller step size".into(),
                ));
            }
            gradient.iter_mut().for_each(|entry| *entry = -*entry);
        }
        self.row_gradients += self.batches.rows.len() as u64;
        self.reference.apply_transpose(&self.gradients, gradients);
        Ok(())
    }
}

impl Potential for Minibatch<'_> {
    fn evaluate(
        &mut self,
        positions: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        energies: Option<&mut [f64]>,
    ) -> Result<()> {
        refuse_energies(energies)?;
        self.batches.draw(positions.nrows(), self.data.rows());
        self.estimate(positions, gradients)
    }
}

/// The points ẑ at which the exact gradient was last computed. They move at the first call and at every
/// `period`-th after it, so they stay within O(h) of the chains.
struct Anchor<P> {
    exact: P,
    period: u64,
    calls: u64,
    positions: Array2<f64>,
    gradients: Array2<f64>,
}

impl<P: Potential> Anchor<P> {
    fn new(exact: P, period: u64) -> Result<Self> {
        require(period > 0, "anchor_period", "at least 1", period)?;
        Ok(Self {
            exact,
            period,
            calls: 0,
            positions: Array2::default((0, 0)),
            gradients: Array2::default((0, 0)),
        })
    }

    /// Moves to `positions` if that is due, writes ∇U(ẑ), and says whether it moved.
    fn follow(&mut self, positions: &ArrayRef2<f64>, gradients: &mut ArrayRef2<f64>) -> Result<bool> {
        let due = self.calls.is_multiple_of(self.period);
        self.calls += 1;
        if due {
            fit(&mut self.positions, positions);
            fit(&mut self.gradients, positions);
            self.positions.assign(positions);
            self.exact.evaluate(positions, &mut self.gradients, None)?;
        }
        gradients.assign(&self.gradients);
        Ok(due)
    }
}

/// The stochastic variance-reduced gradient ∇U(ẑ) + g(z) − g(ẑ), where g is one [`Minibatch`] estimate.
///
/// It is unbiased, and lowers an integrator's strong order to at most 3/2.
pub struct Svrg<'a, P> {
    anchor: Anchor<P>,
    minibatch: Minibatch<'a>,
    estimate: Array2<f64>,
}

impl<'a, P: Potential> Svrg<'a, P> {
    /// The anchor ẑ takes a gradient from `exact` at every `period`-th call, τ.
    pub fn new(exact: P, period: u64, minibatch: Minibatch<'a>) -> Result<Self> {
        Ok(Self { anchor: Anchor::new(exact, period)?, minibatch, estimate: Array2::default((0, 0)) })
    }

    /// The exact potential, which has seen only the anchors.
    pub fn exact(&self) -> &P {
        &self.anchor.exact
    }

    /// The number of single rows' gradients computed so far, apart from the anchors'.
    pub fn row_gradients(&self) -> u64 {
        self.minibatch.row_gradients
    }
}

impl<P: Potential> Potential for Svrg<'_, P> {
    fn evaluate(
        &mut self,
        positions: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        energies: Option<&mut [f64]>,
    ) -> Result<()> {
        refuse_energies(energies)?;
        // Drawn even when unused, so that two levels' streams keep in step.
        self.minibatch.batches.draw(positions.nrows(), self.minibatch.data.rows());
        if !self.anchor.follow(positions, gradients)? {
            fit(&mut self.estimate, positions);
            self.minibatch.estimate(positions, &mut self.estimate)?;
            *gradients += &*self.estimate;
            self.minibatch.estimate(&self.anchor.positions, &mut self.estimate)?;
            *gradients -= &*self.estimate;
        }
        Ok(())
    }
}

/// The approximate gradient ∇U(ẑ) + H(z − ẑ), for a fixed symmetric H such as the Hessian of U at the mode.
///
/// It is exact on a Gaussian. Elsewhere it lowers an integrator's strong order to 1.
pub struct Approximate<'a, P> {
    anchor: Anchor<P>,
    hessian: &'a ArrayRef2<f64>,
    offsets: Array2<f64>,
}

impl<'a, P: Potential> Approximate<'a, P> {
    /// The anchor ẑ takes a gradient from `exact` at every `period`-th call, τ. The Hessian is in the same
    /// coordinates as `exact`.
    pub fn new(exact: P, period: u64, hessian: &'a ArrayRef2<f64>) -> Result<Self> {
        Ok(Self { anchor: Anchor::new(exact, period)?, hessian, offsets: Array2::default((0, 0)) })
    }

    /// The exact potential, which has seen only the anchors.
    pub fn exact(&self) -> &P {
        &self.anchor.exact
    }
}

impl<P: Potential> Potential for Approximate<'_, P> {
    fn evaluate(
        &mut self,
        positions: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        energies: Option<&mut [f64]>,
    ) -> Result<()> {
        refuse_energies(energies)?;
        if !self.anchor.follow(positions, gradients)? {
            fit(&mut self.offsets, positions);
            self.offsets.assign(positions);
            self.offsets -= &self.anchor.positions;
            multiply_add(gradients, 1.0, &self.offsets, self.hessian);
        }
        Ok(())
    }
}

/// Gives a buffer the shape of `block`, allocating only when the shape changes.
fn fit(buffer: &mut Array2<f64>, block: &ArrayRef2<f64>) {
    if buffer.dim() != block.dim() {
        *buffer = Array2::zeros(block.dim());
    }
}

fn refuse_energies(energies: Option<&mut [f64]>) -> Result<()> {
    energies.map_or(Ok(()), |_| {
        Err(Error::Input("an inexact gradient has no energy, so it cannot drive a Metropolis step".into()))
    })
}
