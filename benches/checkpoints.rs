//! What checkpoints add to a run of a small model and of a large one.
//!
//! Whole runs vary by more than that, so this compares only the time that one thread spends between blocks.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use ububu::{Estimator, ModelError, Observer, Target};
use ububu_benches::large::problems::league;
use ububu_benches::problems::LOGISTIC;

/// When the present gap between blocks began, and the length of those before it.
struct Gaps(Mutex<(Option<Instant>, Duration)>);

impl Gaps {
    fn close(&self) -> f64 {
        let (start, total) = &mut *self.0.lock().expect("no panic");
        *total += start.take().map_or(Duration::ZERO, |start| start.elapsed());
        total.as_secs_f64()
    }
}

impl Observer for Gaps {
    fn progress(&self, _: f64, _: f64) {
        self.0.lock().expect("no panic").0 = Some(Instant::now());
    }

    fn cancelled(&self) -> bool {
        self.close();
        false
    }
}

fn main() -> Result<(), ModelError> {
    let (small, large) = (LOGISTIC.model(), league(250).map_err(|error| error.to_string())?);
    let jobs: [(_, &dyn Target, _); 2] =
        [("logistic, d = 31", &small, 50_000), ("league, d = 10,000", &large, 1000)];
    println!("| model | seconds | of which for checkpoints | share | file, MB |\n|---|---|---|---|---|");
    for (name, target, replicas) in jobs {
        let (job, folder) =
            (Estimator::new(target).replicas(replicas).seed(1).threads(1), tempfile::tempdir()?);
        let (plan, path) = (job.plan()?, folder.path().join("checkpoint"));
        let time = |job: Estimator<'_>| {
            let gaps = Gaps(Mutex::new((Some(Instant::now()), Duration::ZERO)));
            job.observer(&gaps).run_plan(&plan).map(|result| (result.seconds, gaps.close()))
        };
        let ((_, without), (seconds, with)) = (time(job.clone())?, time(job.checkpoint(&path))?);
        let (added, megabytes) = (with - without, path.metadata()?.len() as f64 / 1e6);
        println!("| {name} | {seconds:.1} | {added:.3} | {:.2}% | {megabytes:.1} |", 100.0 * added / seconds);
    }
    Ok(())
}
