use std::sync::Mutex;

use ububu_core::{ModelError, Quantities};

use crate::library::{Blocks, Instance};
use crate::names::spelt;

const ALL: Blocks = Blocks { transformed: true, generated: true };
const NOT_GENERATED: Blocks = Blocks { generated: false, ..ALL };

/// A program's parameters, transformed parameters and generated quantities. Where the last cannot be computed they
/// are NaN, as in CmdStan.
pub struct Output<'a> {
    instance: &'a Instance,
    /// Stan's message at the failure with the least seed, which no thread count changes.
    failure: Mutex<Option<(u64, String)>>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(instance: &'a Instance) -> Self {
        Self { instance, failure: Mutex::new(None) }
    }

    /// The names as CmdStan's CSV files have them, such as `M.2.1`.
    pub fn csv_names(&self) -> Vec<String> {
        self.instance.names(ALL)
    }

    /// What the user should know of the calls so far.
    pub fn note(&self) -> Option<String> {
        let (_, message) = self.failure.lock().unwrap().clone()?;
        Some(format!(
            "the generated quantities of some draws are NaN, since Stan could not compute them: {message}"
        ))
    }
}

impl Quantities for Output<'_> {
    fn names(&self) -> Vec<String> {
        self.csv_names().iter().map(|name| spelt(name)).collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        self.evaluate_seeded(x, 0, values)
    }

    fn is_random(&self) -> bool {
        true
    }

    fn evaluate_seeded(&self, x: &[f64], seed: u64, values: &mut [f64]) -> Result<(), ModelError> {
        // The interface takes 32 bits.
        let Err(failure) = self.instance.constrain(ALL, x, seed as u32, values) else { return Ok(()) };
        let (known, generated) = values.split_at_mut(self.instance.count(NOT_GENERATED));
        self.instance.constrain(NOT_GENERATED, x, 0, known).map_err(|failure| failure.message)?;
        generated.fill(f64::NAN);
        let mut first = self.failure.lock().unwrap();
        *first = first.take().into_iter().chain([(seed, failure.message)]).min();
        Ok(())
    }
}
