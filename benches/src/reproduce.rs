//! The published figures, measured again. Each function prints a table and returns the panels of a plot.

pub mod complexity;
pub mod gaussian;
pub mod inexact;
pub(crate) mod plot;

pub use plot::{Panel, Series, write};
use ububu::Estimates;
use ububu::biased::{Kernel, Sampler};

/// A result with any error.
pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// How much to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Seconds.
    Quick,
    /// Minutes, for the figures in the docs.
    Full,
}

impl Size {
    fn pick<T>(self, quick: T, full: T) -> T {
        if self == Self::Quick { quick } else { full }
    }
}

/// Randomised HMC whose trajectories last one unit of time on average, which is the slowest direction's sd.
fn randomised_hmc(step_size: f64) -> Kernel {
    Kernel::RandomisedHmc { step_size, mean_steps: step_size.recip().ceil(), persistence: 0.7 }
}

/// The step size at which short runs of `sampler` accept about this share of their proposals.
fn tuned_step<'a>(guess: f64, acceptance: f64, sampler: impl Fn(f64) -> Sampler<'a>) -> Outcome<f64> {
    (1..=8).try_fold(guess, |step_size, round| {
        let run = sampler(step_size).seed(1000 + round).averages()?.run;
        let excess = run.acceptance.ok_or("the kernel accepts everything")? - acceptance;
        Ok(step_size * (excess * 1.5 / (round as f64).sqrt()).exp())
    })
}

/// The result, unless it is unreliable.
fn trusted(estimates: Estimates) -> Outcome<Estimates> {
    if estimates.status == ububu::Status::Ok {
        Ok(estimates)
    } else {
        Err(estimates.messages.join("; ").into())
    }
}
