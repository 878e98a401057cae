//! The progress bar, and the notice of a long run.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use ububu::Observer;
use ububu_job::LongRun;

use crate::outcome::tell;
use crate::signals;

/// The bar's length in ticks.
const TICKS: f64 = 1000.0;

/// Shows the phase, and during the main run a bar with the time left. It clears itself when dropped. It also
/// passes on any signal to stop.
pub struct Progress {
    bar: ProgressBar,
    /// When the main run first reported, and the work done by then.
    start: OnceLock<(Instant, f64)>,
    long_run: LongRun,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ")
}

impl Progress {
    /// A bar on standard error, which draws nothing unless that is a terminal.
    pub fn on_terminal() -> Self {
        let bar = ProgressBar::new(TICKS as u64).with_finish(ProgressFinish::AndClear);
        bar.set_style(style("{spinner} {prefix} ({elapsed})"));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar, start: OnceLock::new(), long_run: LongRun::default() }
    }
}

impl Observer for Progress {
    fn phase(&self, name: &str) {
        // A compiler that ran before this may have polled for signals, but nothing does here.
        if name == "building the model" {
            signals::rearm();
        }
        self.bar.set_prefix(name.to_owned());
    }

    fn cancelled(&self) -> bool {
        signals::poll()
    }

    fn limited_by(&self, quantity: &str) {
        self.long_run.limited_by(quantity);
    }

    fn progress(&self, done: f64, expected: f64) {
        if let Some(notice) = self.long_run.progress(done, expected, Instant::now()) {
            self.bar.suspend(|| tell("note", &notice));
        }
        if self.bar.is_hidden() {
            return;
        }
        let &(start, done_at_start) = self.start.get_or_init(|| {
            self.bar.set_style(style("{spinner} {prefix} [{bar:30}] {percent:>3}% {msg}"));
            (Instant::now(), done)
        });
        self.bar.set_position((TICKS * done / expected) as u64);
        // The expected work is revised between stages, which would upset an estimate from the bar's position.
        let left = start.elapsed().as_secs_f64() * (expected - done) / (done - done_at_start);
        if let Ok(left) = Duration::try_from_secs_f64(left) {
            self.bar.set_message(format!("ETA {:#}", HumanDuration(left)));
        }
    }
}
