//! Large models: their costs, and checks against other samplers. `docs/large-models.md` gives the method.

pub mod adjusted;
pub mod problems;
pub mod strengths;

use std::time::Instant;

use ububu::{Estimates, Estimator, Observer, Quantities, Status, Target};

use crate::reproduce::Outcome;
use crate::timing::{cpu_seconds, peak_memory};

/// Prints each phase with the CPU time so far.
struct Phases;

impl Observer for Phases {
    fn phase(&self, name: &str) {
        eprintln!("{:7.1} CPU s  {name}", cpu_seconds());
    }
}

/// Makes a default run and prints its costs. Returns it with its CPU seconds.
pub fn measure(
    target: &dyn Target,
    further: Option<&dyn Quantities>,
    precision: f64,
    seed: u64,
) -> Outcome<(Estimates, f64)> {
    let (clock, cpu) = (Instant::now(), cpu_seconds());
    let estimator = Estimator::new(target).precision(precision).seed(seed).observer(&Phases);
    let result = further.into_iter().fold(estimator, Estimator::test_function).run()?;
    let seconds = cpu_seconds() - cpu;
    if result.status != Status::Ok {
        return Err(result.messages.join("; ").into());
    }
    let coordinates = &result.quantities[..target.dim()];
    let worst = |error: fn(&ububu::Quantity) -> f64| coordinates.iter().map(error).fold(0.0, f64::max);
    let (of_mean, of_sd) = (worst(|one| one.se / one.sd), worst(|one| one.sd_se / one.sd));
    let main: u64 = result.levels.iter().map(|level| level.gradient_evaluations).sum();
    println!("{result}\n{}\n{:?}\n{:?}\n", result.messages.join("\n"), result.plan, result.levels);
    println!("dimension {}; worst errors in sds: mean {of_mean:.4}, sd {of_sd:.4}", target.dim());
    for (part, gradients) in [("main stage", main), ("whole run", result.gradient_evaluations)] {
        let cost = gradients as f64 * of_mean * of_mean;
        println!("{part}: {gradients} gradients, {cost:.4} for each effective sample of the worst mean");
    }
    let (wall, memory) =
        (clock.elapsed().as_secs_f64(), peak_memory().unwrap_or(f64::NAN) / f64::from(1 << 30));
    println!("{seconds:.1} CPU s, {wall:.1} s on the clock, peak memory {memory:.2} GiB");
    Ok((result, seconds))
}
