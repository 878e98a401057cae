//! Runs the engine so that Python can show its progress and stop it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;
use ububu::{Error, ModelError, Observer, Result};
use ububu_job::LongRun;

use crate::report::{Report, exception};

/// How often Python handles its signals and hears of progress.
const TICK: Duration = Duration::from_millis(50);
/// That of a main thread, which is where the command runs the same code.
const STACK_SIZE: usize = 8 << 20;

/// A result, an exception to raise, or both if the exception stopped the run.
pub type Outcome = (Option<Report>, Option<Py<PyBaseException>>);

/// The observer of a run. The first Python exception, whether from a signal or from the model, cancels it.
pub struct Watcher {
    /// Called with the phase and the share of the main run that is done.
    show: Py<PyAny>,
    progress: Mutex<(String, Option<f64>)>,
    long_run: LongRun,
    /// What the next tick writes to standard error.
    notice: Mutex<Option<String>>,
    /// The time of the last tick, if the engine is on Python's thread and so must tick for it.
    last_tick: Option<Mutex<Instant>>,
    failure: OnceLock<PyErr>,
    /// Whether the engine has reached a part that can be cancelled. Before that it has nothing to save.
    is_heeded: AtomicBool,
}

impl Watcher {
    fn new(show: Py<PyAny>, last_tick: Option<Mutex<Instant>>) -> Self {
        Self {
            show,
            progress: Mutex::default(),
            long_run: LongRun::default(),
            notice: Mutex::default(),
            last_tick,
            failure: OnceLock::new(),
            is_heeded: false.into(),
        }
    }

    /// Cancels the run, which then raises `error`, and returns what the model should tell the engine.
    pub fn stop(&self, error: PyErr) -> ModelError {
        _ = self.failure.set(error);
        Error::Interrupted.into()
    }

    fn tick(&self, py: Python<'_>) -> PyResult<()> {
        py.check_signals()?;
        let notice = self.notice.lock().unwrap().take();
        if let Some(notice) = notice {
            // A notebook shows only Python's own stream, which a program with no console lacks.
            _ = py.import("sys")?.getattr("stderr")?.call_method1("write", (format!("note: {notice}\n"),));
        }
        if self.failure.get().is_none() {
            let progress = self.progress.lock().unwrap().clone();
            self.show.call1(py, progress)?;
        }
        Ok(())
    }

    fn outcome(&self, py: Python<'_>, result: Result<ububu_job::Report>) -> Outcome {
        let failure = self.failure.get().map(|error| error.clone_ref(py));
        match result {
            Ok(report) => (Some(Report(report)), failure.map(|error| error.into_value(py))),
            // A checkpoint that could not be saved matters more than the interruption behind it.
            Err(error @ Error::Write(_)) => {
                let error = exception(error);
                error.set_cause(py, failure);
                (None, Some(error.into_value(py)))
            }
            Err(error) => (None, Some(failure.unwrap_or_else(|| exception(error)).into_value(py))),
        }
    }
}

impl Observer for Watcher {
    fn phase(&self, name: &str) {
        self.progress.lock().unwrap().0 = name.into();
    }

    fn limited_by(&self, quantity: &str) {
        self.long_run.limited_by(quantity);
    }

    fn progress(&self, done: f64, expected: f64) {
        if let Some(notice) = self.long_run.progress(done, expected, Instant::now()) {
            *self.notice.lock().unwrap() = Some(notice);
        }
        self.progress.lock().unwrap().1 = (expected > 0.0).then(|| (done / expected).min(1.0));
    }

    fn cancelled(&self) -> bool {
        // Every worker comes here often, and must not keep writing to a shared line of cache.
        if !self.is_heeded.load(Relaxed) {
            self.is_heeded.store(true, Relaxed);
        }
        if let Some(last_tick) = &self.last_tick
            && last_tick.lock().unwrap().elapsed() > TICK
        {
            _ = Python::attach(|py| self.tick(py)).map_err(|error| self.stop(error));
            *last_tick.lock().unwrap() = Instant::now();
        }
        self.failure.get().is_some()
    }
}

/// Runs single-threaded `work` on this thread, keeping the interpreter lock. That is the quickest way to call
/// Python, and the callback sees the caller's thread-local settings and signals.
pub fn run_here(show: Bound<'_, PyAny>, work: impl FnOnce(&Watcher) -> Result<ububu_job::Report>) -> Outcome {
    let (py, watcher) = (show.py(), Watcher::new(show.unbind(), Some(Instant::now().into())));
    watcher.outcome(py, work(&watcher))
}

/// Runs `work` on a new thread, while this one waits without the interpreter lock.
///
/// After an interruption it waits for the engine to save its checkpoint. If there can be nothing to save yet, or
/// at a second interruption, it leaves the thread to end by itself.
pub fn run_apart(
    show: Bound<'_, PyAny>,
    work: impl FnOnce(&Watcher) -> Result<ububu_job::Report> + Send + 'static,
) -> PyResult<Outcome> {
    let (py, watcher) = (show.py(), Arc::new(Watcher::new(show.unbind(), None)));
    let (shared, (running, mut ended)) = (Arc::clone(&watcher), channel::<()>());
    let engine =
        std::thread::Builder::new().name("ububu".into()).stack_size(STACK_SIZE).spawn(move || {
            let _running = running;
            work(&shared)
        })?;
    loop {
        let ended = &mut ended;
        if py.detach(move || ended.recv_timeout(TICK)) != Err(RecvTimeoutError::Timeout) {
            let result = py.detach(|| engine.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            return Ok(watcher.outcome(py, result));
        }
        if let Err(error) = watcher.tick(py)
            && (watcher.failure.set(error).is_err() || !watcher.is_heeded.load(Relaxed))
        {
            return Ok(watcher.outcome(py, Err(Error::Interrupted)));
        }
    }
}
