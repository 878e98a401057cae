use crossbeam::queue::SegQueue;
use ndarray::{Array2, ArrayRef2, ArrayViewMut2, s};
use ububu_core::{ModelError, Target, Written, flat, single};

use crate::{Layer, Transport};

/// A target's density in the coordinates y of a [`Transport`]. Its quantities are still functions of x.
pub struct Transported<'a> {
    target: &'a dyn Target,
    transport: &'a Transport,
    /// Points and a tape, for each thread that has needed them.
    buffers: SegQueue<(Array2<f64>, Vec<f64>)>,
}

impl<'a> Transported<'a> {
    /// The transport must have been fitted to a target of this dimension.
    pub fn new(target: &'a dyn Target, transport: &'a Transport) -> Self {
        Self { target, transport, buffers: SegQueue::new() }
    }

    fn preimage(&self, point: &[f64]) -> Vec<f64> {
        flat(&self.transport.preimages(&single(point))).to_vec()
    }
}

impl Target for Transported<'_> {
    fn dim(&self) -> usize {
        self.target.dim()
    }

    fn log_density(&self, y: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        let (mut value, mut gradients) = ([0.0], ArrayViewMut2::from_shape((1, y.len()), gradient)?);
        self.log_density_block(&single(y), &mut gradients, Some(&mut value), &mut Vec::new())?;
        Ok(value[0])
    }

    fn log_density_block(
        &self,
        rows: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        mut values: Option<&mut [f64]>,
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        let (mut buffer, mut tape) = self.buffers.pop().unwrap_or_default();
        if buffer.nrows() < rows.nrows() {
            buffer = Array2::zeros(rows.dim());
        }
        let (mut points, mut log_volumes) =
            (buffer.slice_mut(s![..rows.nrows(), ..]), vec![0.0; rows.nrows()]);
        points.assign(rows);
        self.transport.forward(&mut points, &mut log_volumes, &mut tape);
        self.target.log_density_block(&points, gradients, values.as_deref_mut(), scratch)?;
        self.transport.pull_back(gradients, &mut tape);
        values.into_iter().flatten().zip(log_volumes).for_each(|(value, log_volume)| *value += log_volume);
        self.buffers.push((buffer, tape));
        Ok(())
    }

    fn initial_point(&self) -> Vec<f64> {
        self.preimage(&self.target.initial_point())
    }

    fn other_starts(&self) -> Vec<Vec<f64>> {
        self.target.other_starts().iter().map(|start| self.preimage(start)).collect()
    }

    fn written(&self) -> Written {
        self.target.written()
    }

    fn name(&self, coordinate: usize) -> String {
        self.target.name(coordinate)
    }

    fn is_smooth(&self) -> bool {
        self.target.is_smooth()
    }
}
