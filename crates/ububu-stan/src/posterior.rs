use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};

use ububu_core::{Fingerprint, ModelError, Quantities, Result, Target, Written};

use crate::bulk::Bulk;
use crate::failure::{Failure, Kind};
use crate::library::Instance;
use crate::names::spelt;
use crate::reported::Reported;
use crate::start::find_start;
use crate::{Data, Output, Program, Selection, input};

/// Random numbers in `transformed data` are part of the posterior, so they must not vary with a run's seed.
const DATA_SEED: u32 = 1;

thread_local! {
    /// All that the model writes, when only some of it is reported.
    static WRITTEN: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
}

/// A Stan program with its data. Its coordinates are Stan's unconstrained ones, and its quantities have Stan's
/// names and scales.
///
/// Where the program rejects a point, the density is zero. Any other failure is an error, unless it lies so far out
/// that no sampler would meet it.
pub struct Posterior {
    bulk: Bulk,
    coordinates: Vec<String>,
    reported: Reported,
    is_random: bool,
    fingerprint: Fingerprint,
    /// Whether a failure of [unknown kind](Kind::Unknown) has cut off a part of the posterior.
    is_cut: AtomicBool,
}

impl Posterior {
    /// Has Stan check the data, and finds a point where the density is finite.
    pub fn new(program: &Program, data: &Data, selection: &Selection) -> Result<Self> {
        Self::with_init(program, data, selection, None)
    }

    /// As [`new`](Self::new), with initial values for some or all of the parameters, on their constrained scale.
    pub fn with_init(
        program: &Program,
        data: &Data,
        selection: &Selection,
        init: Option<&Data>,
    ) -> Result<Self> {
        let instance = Instance::new(program.library, &data.json, DATA_SEED)?;
        if instance.dim == 0 {
            return Err(input!("the program has no parameters, so there is no posterior to estimate"));
        }
        let start = find_start(&instance, init)?;
        let bulk = Bulk::new(instance, start);
        let reported = Reported::new(&bulk, &program.outline, selection)?;
        let texts = [data].into_iter().chain(init).map(|values| values.json.as_bytes());
        Ok(Self {
            coordinates: bulk.instance.coordinates(),
            is_random: reported.blocks.generated && program.outline.may_draw,
            fingerprint: texts.fold(program.fingerprint.clone(), Fingerprint::with),
            is_cut: AtomicBool::new(false),
            bulk,
            reported,
        })
    }

    /// What the user should know of the quantities, and of the calls so far.
    pub fn notes(&self) -> Vec<String> {
        let cut = "the library refused points near the posterior, which got zero density as for a `reject`. \
                   BridgeStan does not tell that from a `fatal_error`: run the Stan file to be sure";
        let cut = self.is_cut.load(Ordering::Relaxed).then(|| cut.to_owned());
        self.reported.notes.iter().cloned().chain(cut).collect()
    }

    /// Names the program, the data and any initial values. The program's comments and layout do not count.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint.clone()
    }

    /// All that CmdStan would write of a draw, whatever is selected for estimation.
    pub fn output(&self) -> Output<'_> {
        Output::new(&self.bulk.instance)
    }

    fn write(&self, x: &[f64], seed: u32, values: &mut [f64]) -> Result<(), Failure> {
        let Reported { values: wanted, blocks, .. } = &self.reported;
        let count = self.bulk.instance.count(*blocks);
        if count == wanted.len() {
            return self.bulk.instance.constrain(*blocks, x, seed, values);
        }
        WRITTEN.with_borrow_mut(|written| {
            written.resize(count, 0.0);
            self.bulk.instance.constrain(*blocks, x, seed, written)?;
            values.iter_mut().zip(wanted).for_each(|(value, wanted)| *value = written[wanted.place]);
            Ok(())
        })
    }
}

impl Target for Posterior {
    fn written(&self) -> Written {
        Written::Program
    }

    fn dim(&self) -> usize {
        self.bulk.instance.dim
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        self.bulk.instance.log_density(x, gradient).or_else(|Failure { kind, message }| {
            match kind {
                Kind::Fault if !self.bulk.is_remote(x) => return Err(message.into()),
                Kind::Unknown if !self.is_cut.load(Ordering::Relaxed) && !self.bulk.is_remote(x) => {
                    self.is_cut.store(true, Ordering::Relaxed);
                }
                _ => {}
            }
            gradient.fill(0.0);
            Ok(f64::NEG_INFINITY)
        })
    }

    fn omitted_constant(&self, x: &[f64]) -> Result<f64, ModelError> {
        let whole = self.bulk.instance.whole_log_density(x).map_err(|failure| failure.message)?;
        Ok(whole - self.log_density(x, &mut vec![0.0; x.len()])?)
    }

    fn initial_point(&self) -> Vec<f64> {
        self.bulk.start.clone()
    }

    fn name(&self, coordinate: usize) -> String {
        spelt(&self.coordinates[coordinate])
    }

    fn quantities(&self) -> Option<&dyn Quantities> {
        Some(self)
    }
}

impl Quantities for Posterior {
    fn names(&self) -> Vec<String> {
        self.reported.values.iter().map(|value| value.name.clone()).collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        self.evaluate_seeded(x, 0, values)
    }

    fn is_random(&self) -> bool {
        self.is_random
    }

    fn evaluate_seeded(&self, x: &[f64], seed: u64, values: &mut [f64]) -> Result<(), ModelError> {
        // The interface takes 32 bits.
        self.write(x, seed as u32, values).or_else(|Failure { message, .. }| {
            // Tuning may look outside the support. Inside it, a failure leaves a quantity with no mean.
            if self.log_density(x, &mut vec![0.0; x.len()])?.is_finite() {
                return Err(format!(
                    "Stan cannot compute the quantities where the posterior has mass: {message}"
                )
                .into());
            }
            values.fill(f64::NAN);
            Ok(())
        })
    }

    fn is_indicator(&self, index: usize) -> bool {
        self.reported.values[index].is_indicator
    }

    fn is_discontinuous(&self, index: usize) -> bool {
        self.reported.values[index].may_jump
    }
}
