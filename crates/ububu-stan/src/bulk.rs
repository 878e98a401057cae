//! Roughly where the posterior lies, for the two questions that cannot wait for an estimator's warm-up: which
//! values are defined there, and whether an error struck near it. Each step is taken only if it is needed.

use std::sync::OnceLock;

use ububu_core::optimiser::{Descent, End, descend};
use ububu_core::{ModelError, Reference, Stream, Target, Whitened, flat, single};
use ububu_dynamics::metropolis::{MetropolisChains, States, Trajectory};

use crate::library::Instance;

/// The most gradients that the climb may take. A hierarchical density has no mode at which it would stop.
const CLIMB: usize = 1000;
/// The moves that a chain discards, and then the moves that it keeps.
const MOVES: usize = 256;
/// Of those, one in this many is stored.
const THINNING: usize = 16;
/// MALA's best rate of acceptance (Roberts and Rosenthal, 1998).
const ACCEPTANCE: f64 = 0.574;
/// The mass that a remote region may hold is under e to minus this, which is 10⁻¹².
const REMOTE: f64 = 28.0;
/// Bisection of a fraction's bits finds its exponent in 10 steps, and then six digits in 20.
const BISECTIONS: usize = 30;

/// A model with a point of finite density, and what has been found from there.
pub(crate) struct Bulk {
    pub instance: Instance,
    pub start: Vec<f64>,
    peak: OnceLock<Descent>,
    sample: OnceLock<Sample>,
}

struct Sample {
    points: Vec<Vec<f64>>,
    /// The lowest log density that the chains kept.
    lowest: f64,
}

impl Bulk {
    pub fn new(instance: Instance, start: Vec<f64>) -> Self {
        Self { instance, start, peak: OnceLock::new(), sample: OnceLock::new() }
    }

    /// Where a climb from the start ends.
    pub fn peak(&self) -> &[f64] {
        &self.climb().position
    }

    /// States of short chains.
    pub fn points(&self) -> &[Vec<f64>] {
        &self.sample().points
    }

    /// Whether the density has fallen to nothing by the time that it fails, on the way from the posterior to `x`.
    ///
    /// A sampler would never get there. Searches for modes and tails do, and solvers fail at such points.
    pub fn is_remote(&self, x: &[f64]) -> bool {
        if !x.iter().all(|entry| entry.is_finite()) {
            return true;
        }
        let Sample { points, lowest } = self.sample();
        let mut gradient = vec![0.0; x.len()];
        let (mut inside, mut outside, mut at_edge) = (0, 1f64.to_bits(), *lowest);
        for _ in 0..BISECTIONS {
            let middle = u64::midpoint(inside, outside);
            let along = |(from, to): (&f64, &f64)| from + f64::from_bits(middle) * (to - from);
            let point: Vec<_> = points[0].iter().zip(x).map(along).collect();
            match self.instance.log_density(&point, &mut gradient) {
                Ok(value) if value.is_finite() => (inside, at_edge) = (middle, value),
                _ => outside = middle,
            }
        }
        // Under a log-concave law the fall from the mode has tails no heavier than Gamma(d)'s (Fradelizi, Madiman
        // and Wang, 2016), so it exceeds 2d + 1.5t with probability under exp(−t).
        lowest - at_edge > 2.0 * x.len() as f64 + 1.5 * REMOTE
    }

    fn climb(&self) -> &Descent {
        self.peak.get_or_init(|| {
            let reference = Reference::standard(self.dim());
            let potential = &mut Whitened::new(self, &reference);
            descend(&single(&self.start), CLIMB, |_, _| false, potential).expect(NO_ERRORS).remove(0)
        })
    }

    fn sample(&self) -> &Sample {
        self.sample.get_or_init(|| {
            let mut sample = Sample { points: Vec::new(), lowest: f64::INFINITY };
            // A climb that found no mode may have ended in the neck of a funnel, which a chain would not leave.
            if self.climb().end != End::Converged {
                self.walk(&self.start, &mut sample);
            }
            self.walk(self.peak(), &mut sample);
            sample
        })
    }

    /// Adds a chain of MALA, whose step size follows its acceptance.
    fn walk(&self, start: &[f64], sample: &mut Sample) {
        let reference = Reference::standard(self.dim());
        let potential = &mut Whitened::new(self, &reference);
        let mut chain = MetropolisChains::new(States::new(single(start), potential).expect(NO_ERRORS));
        // The seed is fixed, since all the runs of a job must report the same values.
        let mut stream = Stream::from_seed(0);
        let mut step_size = 1.0;
        for index in 0..2 * MOVES {
            let trajectory = Trajectory::untamed(step_size, 1);
            let acceptance = chain.step(|_| trajectory, &mut stream, potential).expect(NO_ERRORS);
            step_size *= (0.5 * (acceptance - ACCEPTANCE)).exp();
            if index >= MOVES {
                sample.lowest = sample.lowest.min(-chain.states.energy[0]);
                if index % THINNING == 0 {
                    sample.points.push(flat(&chain.states.position).to_vec());
                }
            }
        }
    }
}

const NO_ERRORS: &str = "this density returns no error";

/// Here every failure is zero density, since none can be judged yet.
impl Target for Bulk {
    fn dim(&self) -> usize {
        self.instance.dim
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        Ok(self.instance.log_density(x, gradient).unwrap_or(f64::NEG_INFINITY))
    }
}
