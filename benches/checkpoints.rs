//! What checkpoints add to a run of a small model and of a large one.

use std::time::Instant;

use ububu::{Estimator, ModelError, Target};
use ububu_benches::large::problems::league;
use ububu_benches::problems::LOGISTIC;

/// Runs with and without take turns this many times, and the fastest of each counts.
const ROUNDS: usize = 3;

fn main() -> Result<(), ModelError> {
    let (small, large) = (LOGISTIC.model(), league(250).map_err(|error| error.to_string())?);
    println!("| model | seconds | with a checkpoint | added | file, MB |\n|---|---|---|---|---|");
    let jobs: [(_, &dyn Target, _); 2] =
        [("logistic, d = 31", &small, 200_000), ("league, d = 10,000", &large, 2000)];
    for (name, target, replicas) in jobs {
        let (job, mut times, mut bytes) =
            (Estimator::new(target).replicas(replicas).seed(1), [f64::INFINITY; 2], 0);
        for _ in 0..ROUNDS {
            let folder = tempfile::tempdir()?;
            let path = folder.path().join("checkpoint");
            for (time, job) in times.iter_mut().zip([job.clone(), job.clone().checkpoint(&path)]) {
                let clock = Instant::now();
                job.run()?;
                *time = time.min(clock.elapsed().as_secs_f64());
            }
            bytes = path.metadata()?.len();
        }
        let ([plain, saved], megabytes) = (times, bytes as f64 / 1e6);
        println!(
            "| {name} | {plain:.2} | {saved:.2} | {:+.1}% | {megabytes:.1} |",
            100.0 * (saved / plain - 1.0)
        );
    }
    Ok(())
}
