//! The user's function as a target.

use pyo3::prelude::*;
use ububu::base::{Written, flat, flat_mut};
use ububu::ndarray::ArrayRef2;
use ububu::{ModelError, Quantities, Target};

use crate::compiled::Compiled;
use crate::interpreted::{Batched, Pointwise};
use crate::watch::Watcher;

/// A function that Python supplied, from a point to a number and a vector, such as a log density and its gradient.
pub trait Function: Send + Sync {
    /// Writes the vector and the number of each point. The points lie end to end, and so do the vectors. There is
    /// at least one of each.
    fn evaluate(&self, points: &[f64], vectors: &mut [f64], values: &mut [f64]) -> PyResult<()>;
}

/// Takes a function and its kind: `pointwise`, `batched`, `padded` or `compiled`.
fn function(pair: &Bound<'_, PyAny>) -> PyResult<Box<dyn Function>> {
    let (function, kind): (Bound<'_, PyAny>, String) = pair.extract()?;
    Ok(match kind.as_str() {
        "compiled" => Box::new(Compiled::new(function)?),
        "pointwise" => Box::new(Pointwise(function.unbind())),
        _ => Box::new(Batched { function: function.unbind(), is_padded: kind == "padded" }),
    })
}

/// A `ububu._density.Density`.
#[derive(FromPyObject)]
pub struct Density {
    #[pyo3(from_py_with = function)]
    function: Box<dyn Function>,
    pub initial_point: Vec<f64>,
    /// One for each coordinate.
    pub names: Option<Vec<String>>,
    reported: Option<Reported>,
}

/// What a probabilistic program reports in place of its coordinates.
#[derive(FromPyObject)]
struct Reported {
    /// Its vector holds the quantities, and its number is ignored.
    #[pyo3(from_py_with = function)]
    function: Box<dyn Function>,
    names: Vec<String>,
    may_jump: Vec<bool>,
    is_indicator: Vec<bool>,
}

/// The target that a [`Density`] defines.
pub struct Posterior<'a> {
    density: &'a Density,
    reported: Option<Watched<'a>>,
    watcher: &'a Watcher,
}

impl<'a> Posterior<'a> {
    /// The first exception goes to the `watcher`, and cancels the run.
    pub fn new(density: &'a Density, watcher: &'a Watcher) -> Self {
        let reported = density.reported.as_ref().map(|reported| Watched { reported, watcher });
        Self { density, reported, watcher }
    }
}

impl Target for Posterior<'_> {
    fn dim(&self) -> usize {
        self.density.initial_point.len()
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        let mut value = [0.0];
        self.density.function.evaluate(x, gradient, &mut value).map_err(|error| self.watcher.stop(error))?;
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
        let outcome = self.density.function.evaluate(flat(points), flat_mut(gradients), values);
        outcome.map_err(|error| self.watcher.stop(error))
    }

    fn initial_point(&self) -> Vec<f64> {
        self.density.initial_point.clone()
    }

    fn written(&self) -> Written {
        if self.reported.is_some() { Written::Program } else { Written::Gradient }
    }

    fn name(&self, coordinate: usize) -> String {
        let names = self.density.names.as_ref();
        names.map_or_else(|| format!("x[{}]", coordinate + 1), |names| names[coordinate].clone())
    }

    fn quantities(&self) -> Option<&dyn Quantities> {
        self.reported.as_ref().map(|reported| reported as &dyn Quantities)
    }
}

struct Watched<'a> {
    reported: &'a Reported,
    watcher: &'a Watcher,
}

impl Quantities for Watched<'_> {
    fn names(&self) -> Vec<String> {
        self.reported.names.clone()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        self.reported.function.evaluate(x, values, &mut [0.0]).map_err(|error| self.watcher.stop(error))
    }

    fn evaluate_block(&self, points: &ArrayRef2<f64>, values: &mut ArrayRef2<f64>) -> Result<(), ModelError> {
        if values.is_empty() {
            return Ok(());
        }
        let ignored = &mut vec![0.0; points.nrows()];
        let outcome = self.reported.function.evaluate(flat(points), flat_mut(values), ignored);
        outcome.map_err(|error| self.watcher.stop(error))
    }

    fn is_indicator(&self, index: usize) -> bool {
        self.reported.is_indicator[index]
    }

    fn is_discontinuous(&self, index: usize) -> bool {
        self.reported.may_jump[index]
    }
}
