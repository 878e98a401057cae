//! C functions, which any thread calls without the interpreter lock.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_void;

use pyo3::prelude::*;

use crate::density::Function;

type Pointer = unsafe extern "C" fn(usize, *const f64, *mut f64, *mut c_void) -> f64;

thread_local! {
    /// `Some` while this thread evaluates a block, with the first exception that the function could not raise.
    static RAISED: RefCell<Option<PyResult<()>>> = const { RefCell::new(None) };
}

/// A `ububu.Compiled`.
pub struct Compiled {
    pointer: Pointer,
    data: usize,
    /// Keeps the code and its data alive, even if the run outlasts the call that began it.
    _owner: Py<PyAny>,
}

impl Compiled {
    pub fn new(owner: Bound<'_, PyAny>) -> PyResult<Self> {
        let address: std::num::NonZeroUsize = owner.getattr("address")?.extract()?;
        // SAFETY: the address is not null. Python has checked the signature wherever it is known, and elsewhere
        // the user vouches for it.
        let pointer = unsafe { std::mem::transmute::<usize, Pointer>(address.get()) };
        Ok(Self { pointer, data: owner.getattr("data_address")?.extract()?, _owner: owner.unbind() })
    }
}

impl Function for Compiled {
    fn evaluate(&self, points: &[f64], vectors: &mut [f64], values: &mut [f64]) -> PyResult<()> {
        let (dim, length) = (points.len() / values.len(), vectors.len() / values.len());
        vectors.fill(0.0);
        RAISED.set(Some(Ok(())));
        for ((point, vector), value) in points.chunks(dim).zip(vectors.chunks_mut(length)).zip(values) {
            // SAFETY: both slices outlive the call. The point and a gradient hold `dim` numbers, and the quantities
            // as many as the package compiled the function for.
            *value =
                unsafe { (self.pointer)(dim, point.as_ptr(), vector.as_mut_ptr(), self.data as *mut c_void) };
            if RAISED.with_borrow(|raised| matches!(raised, Some(Err(_)))) {
                break;
            }
        }
        RAISED.take().unwrap_or(Ok(()))
    }
}

/// Takes an exception that Numba or ctypes would print and drop, if it arose inside a compiled log density.
#[pyfunction]
pub fn catch(exception: Bound<'_, PyAny>) -> bool {
    RAISED.with_borrow_mut(|raised| {
        if let Some(outcome @ Ok(())) = raised {
            *outcome = Err(PyErr::from_value(exception));
        }
        raised.is_some()
    })
}
