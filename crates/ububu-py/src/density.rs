//! The user's function as a target.

use pyo3::prelude::*;
use ububu::base::{flat, flat_mut};
use ububu::ndarray::ArrayRef2;
use ububu::{ModelError, Target};

use crate::watch::Watcher;

/// A log density that Python supplied.
pub trait Function: Send + Sync {
    /// Writes the log density and the gradient of each point. The points lie end to end, and so do the gradients.
    fn evaluate(&self, points: &[f64], gradients: &mut [f64], values: &mut [f64]) -> PyResult<()>;
}

/// A [`Function`] whose first exception cancels the run.
pub struct Density<'a> {
    pub function: &'a dyn Function,
    pub initial_point: Vec<f64>,
    /// One for each coordinate.
    pub names: Option<Vec<String>>,
    pub watcher: &'a Watcher,
}

impl Target for Density<'_> {
    fn dim(&self) -> usize {
        self.initial_point.len()
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        let mut value = [0.0];
        self.function.evaluate(x, gradient, &mut value).map_err(|error| self.watcher.stop(error))?;
        Ok(value[0])
    }

    fn log_density_block(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        values: Option<&mut [f64]>,
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        let values = values.unwrap_or_else(|| {
            scratch.resize(points.nrows(), 0.0);
            scratch
        });
        self.function
            .evaluate(flat(points), flat_mut(gradients), values)
            .map_err(|error| self.watcher.stop(error))
    }

    fn initial_point(&self) -> Vec<f64> {
        self.initial_point.clone()
    }

    fn name(&self, coordinate: usize) -> String {
        self.names
            .as_ref()
            .map_or_else(|| format!("x[{}]", coordinate + 1), |names| names[coordinate].clone())
    }
}
