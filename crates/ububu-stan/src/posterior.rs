use std::cell::RefCell;

use ububu_core::{Fingerprint, ModelError, Quantities, Result, Stream, Target, Written};

use crate::library::Instance;
use crate::names::spelt;
use crate::reported::Reported;
use crate::{Data, Program, Selection, input};

/// Random numbers in `transformed data` are part of the posterior, so they must not vary with a run's seed.
const DATA_SEED: u32 = 1;

thread_local! {
    /// All that the model writes, when only some of it is reported.
    static WRITTEN: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
}

/// A Stan program with its data. Its coordinates are Stan's unconstrained ones, and its quantities have Stan's
/// names and scales. Where the program rejects a point or fails, the density is zero.
pub struct Posterior {
    instance: Instance,
    coordinates: Vec<String>,
    start: Vec<f64>,
    reported: Reported,
    is_random: bool,
    fingerprint: Fingerprint,
}

impl Posterior {
    /// Has Stan check the data, and finds a point where the density is finite.
    pub fn new(program: &Program, data: &Data, selection: &Selection) -> Result<Self> {
        let instance = Instance::new(program.library, &data.json, DATA_SEED)?;
        if instance.dim == 0 {
            return Err(input!("the program has no parameters, so there is no posterior to estimate"));
        }
        let start = find_start(&instance)?;
        let reported = Reported::new(&instance, &program.outline, selection, &start)?;
        Ok(Self {
            coordinates: instance.coordinates(),
            is_random: reported.blocks.generated && program.outline.may_draw,
            fingerprint: program.fingerprint.clone().with(data.json.as_bytes()),
            instance,
            start,
            reported,
        })
    }

    /// What the user should know of the quantities.
    pub fn notes(&self) -> &[String] {
        &self.reported.notes
    }

    /// Names the program and the data. The program's comments and layout do not count.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint.clone()
    }

    fn write(&self, x: &[f64], seed: u32, values: &mut [f64]) -> Result<(), String> {
        let Reported { values: wanted, blocks, .. } = &self.reported;
        let count = self.instance.count(*blocks);
        if count == wanted.len() {
            return self.instance.constrain(*blocks, x, seed, values);
        }
        WRITTEN.with_borrow_mut(|written| {
            written.resize(count, 0.0);
            self.instance.constrain(*blocks, x, seed, written)?;
            values.iter_mut().zip(wanted).for_each(|(value, wanted)| *value = written[wanted.place]);
            Ok(())
        })
    }
}

/// The origin if the density and its gradient are finite there. If not, tries random points as Stan does, and
/// then wider ones.
fn find_start(instance: &Instance) -> Result<Vec<f64>> {
    const RADII: [f64; 3] = [2.0, 6.0, 20.0];
    const TRIES: usize = 100;
    let mut gradient = vec![0.0; instance.dim];
    let mut check = |point: &[f64]| match instance.log_density(point, &mut gradient)? {
        value if !value.is_finite() => Err(format!("the log density is {value}")),
        _ if !gradient.iter().all(|slope| slope.is_finite()) => Err("the gradient is not finite".to_owned()),
        _ => Ok(()),
    };
    let origin = vec![0.0; instance.dim];
    let Err(cause) = check(&origin) else { return Ok(origin) };
    let mut stream = Stream::from_seed(0);
    let draw = |radius: f64| Vec::from_iter(origin.iter().map(|_| radius * (2.0 * stream.uniform() - 1.0)));
    let mut points = RADII.into_iter().flat_map(|radius| [radius; TRIES]).map(draw);
    points.find(|point| check(point).is_ok()).ok_or_else(|| {
        input!(
            "the density is zero at all {} starting points tried. At the first: {cause}",
            1 + RADII.len() * TRIES
        )
    })
}

impl Target for Posterior {
    fn written(&self) -> Written {
        Written::Program
    }

    fn dim(&self) -> usize {
        self.instance.dim
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        Ok(self.instance.log_density(x, gradient).unwrap_or_else(|_| {
            gradient.fill(0.0);
            f64::NEG_INFINITY
        }))
    }

    fn initial_point(&self) -> Vec<f64> {
        self.start.clone()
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
        self.write(x, seed as u32, values).or_else(|message| {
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
