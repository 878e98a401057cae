//! Functions that the interpreter calls. Each call gets a new array, which the function may keep or change.

use numpy::{PyArray1, PyArray2, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyFloat;

use crate::density::Function;

/// A function of one point.
pub struct Pointwise(pub Py<PyAny>);

/// A function of a block with one point in each row.
pub struct Batched {
    pub function: Py<PyAny>,
    /// Whether to repeat rows up to one of a few widths, for a function that is compiled anew for each.
    pub is_padded: bool,
}

impl Function for Pointwise {
    fn evaluate(&self, points: &[f64], gradients: &mut [f64], values: &mut [f64]) -> PyResult<()> {
        let dim = points.len() / values.len();
        Python::attach(|py| {
            for ((point, gradient), value) in points.chunks(dim).zip(gradients.chunks_mut(dim)).zip(values) {
                let (density, slope) = match call(&self.0, PyArray1::from_slice(py, point).into_any()) {
                    Err(error) if is_math_overflow(py, &error) => {
                        *value = f64::NEG_INFINITY;
                        continue;
                    }
                    returned => returned?,
                };
                match density.cast::<PyFloat>() {
                    Ok(density) => *value = density.value(),
                    Err(_) => read(&density, "log density", &[], std::slice::from_mut(value))?,
                }
                read(&slope, "gradient", &[dim], gradient)?;
            }
            Ok(())
        })
    }
}

impl Function for Batched {
    fn evaluate(&self, points: &[f64], vectors: &mut [f64], values: &mut [f64]) -> PyResult<()> {
        let (count, dim) = (values.len(), points.len() / values.len());
        let width = if self.is_padded { padded(count) } else { count };
        Python::attach(|py| {
            let block = PyArray2::zeros(py, [width, dim], false);
            for copy in block.readwrite().as_slice_mut()?.chunks_mut(points.len()) {
                copy.copy_from_slice(&points[..copy.len()]);
            }
            let (densities, slopes) = call(&self.function, block.into_any())?;
            read(&densities, "log density", &[width], values)?;
            read(&slopes, "gradient", &[width, vectors.len() / count], vectors)
        })
    }
}

/// Whether `math.exp` or its like raised where NumPy would give infinity, as at the far points that tuning tries.
fn is_math_overflow(py: Python<'_>, error: &PyErr) -> bool {
    error.is_instance_of::<PyOverflowError>(py) && error.value(py).to_string() == "math range error"
}

/// Full blocks are powers of two, so only a block that has retired some chains does needless work.
fn padded(count: usize) -> usize {
    if count == 1 { 1 } else { count.next_power_of_two().max(8) }
}

fn call<'py>(
    function: &Py<PyAny>,
    argument: Bound<'py, PyAny>,
) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let returned = function.bind(argument.py()).call1((argument,))?;
    returned.extract().map_err(|_| {
        PyTypeError::new_err(format!(
            "the function must return a tuple of the log density and its gradient, but it returned {:.200}",
            format!("{returned:?}")
        ))
    })
}

/// Fills `numbers` from the start of something that must have this shape.
fn read(returned: &Bound<'_, PyAny>, name: &str, shape: &[usize], numbers: &mut [f64]) -> PyResult<()> {
    static CONVERT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let array = match returned.cast::<PyArrayDyn<f64>>() {
        Ok(array) if array.shape() == shape && array.is_c_contiguous() && array.is_aligned() => array.clone(),
        _ => {
            let convert = CONVERT.import(returned.py(), "ububu._callbacks", "as_doubles")?;
            convert.call1((returned, name, shape))?.cast_into()?
        }
    };
    numbers.copy_from_slice(&array.try_readonly()?.as_slice()?[..numbers.len()]);
    Ok(())
}
