use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, unbounded};
use rayon::{ScopeFifo, ThreadPool, ThreadPoolBuilder, Yield};
use ububu_core::{Error, Result, require};

/// The most threads that a run may ask for.
const MAX_THREADS: usize = 4096;

/// How many finished jobs a thread may leave waiting behind a slow one. This bounds the memory of a run.
const WINDOW_PER_THREAD: usize = 32;

/// About what it costs to sleep and be woken, which a whole job of a short run may not.
const WAKING: Duration = Duration::from_micros(100);

/// That of a main thread, since any worker may run the user's code.
const STACK_SIZE: usize = 8 << 20;

/// Watches a run, and can stop it. `()` watches nothing.
pub trait Observer: Sync {
    /// A new phase began, such as "tuning" or "stage 1".
    fn phase(&self, _name: &str) {}

    /// `done` of the `expected` work of the main run is finished. Each stage revises `expected`.
    fn progress(&self, _done: f64, _expected: f64) {}

    /// In a run to a precision, this quantity now needs the most work to reach it.
    fn limited_by(&self, _quantity: &str) {}

    /// Whether to stop with [`Error::Interrupted`]. Every worker asks often, so this must be cheap.
    fn cancelled(&self) -> bool {
        false
    }
}

impl Observer for () {}

/// A running job's line to its scheduler.
pub struct Job<'a> {
    observer: &'a dyn Observer,
    abandoned: &'a AtomicBool,
    work: Cell<u64>,
    faults: Cell<u64>,
}

impl Job<'_> {
    /// Counts `work`, such as gradient evaluations, and fails if the run has been stopped. A long job should
    /// call this often.
    pub fn spend(&self, work: u64) -> Result<()> {
        self.work.set(self.work.get() + work);
        let stopped = self.abandoned.load(Ordering::Relaxed) || self.observer.cancelled();
        if stopped { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Counts work that gave no usable value, such as evaluations at which a density was not finite.
    pub fn count_faults(&self, faults: u64) {
        self.faults.set(self.faults.get() + faults);
    }

    /// The faults that this job has counted.
    pub fn faults(&self) -> u64 {
        self.faults.get()
    }

    pub(crate) fn spent(&self) -> u64 {
        self.work.get()
    }
}

enum Workers {
    CallingThread,
    CallersPool,
    Own(ThreadPool),
}

/// Runs independent jobs on a rayon pool and hands back their results in order, so that the number of threads
/// changes nothing.
pub struct Scheduler<'a> {
    workers: Workers,
    observer: &'a dyn Observer,
    work: Cell<u64>,
    faults: Cell<u64>,
    /// The two limits of [`limit_jobs`](Self::limit_jobs).
    limits: Cell<(usize, usize)>,
}

impl<'a> Scheduler<'a> {
    /// With `threads` unset, uses the pool that the caller is in, or else a new one with every available
    /// core. It never touches rayon's global pool, which would hang after a `fork`.
    pub fn new(threads: Option<usize>, observer: &'a dyn Observer) -> Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let workers = if threads.is_none() && rayon::current_thread_index().is_some() {
            Workers::CallersPool
        } else {
            let threads = threads.unwrap_or_else(cores);
            require(
                (1..=MAX_THREADS).contains(&threads),
                "threads",
                &format!("from 1 to {MAX_THREADS}"),
                threads,
            )?;
            if threads == 1 {
                Workers::CallingThread
            } else {
                let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_SIZE).build();
                Workers::Own(pool.map_err(|error| Error::Threads(error.to_string()))?)
            }
        };
        Ok(Self {
            workers,
            observer,
            work: Cell::new(0),
            faults: Cell::new(0),
            limits: Cell::new((usize::MAX, usize::MAX)),
        })
    }

    /// Runs `work` on one of the workers. That thread then takes jobs while it waits for them, and idle threads
    /// can take [parts](ububu_core::parallel::share) of what it does alone.
    pub fn enter<T: Send>(self, work: impl FnOnce(&Scheduler<'a>) -> T + Send) -> T {
        let Self { workers: Workers::Own(pool), observer, work: spent, faults, limits } = self else {
            return work(&self);
        };
        pool.install(move || {
            work(&Self { workers: Workers::CallersPool, observer, work: spent, faults, limits })
        })
    }

    /// Bounds the memory of large jobs, by how many may be running or waiting to be folded: no more than
    /// `preferred` unless threads would stand idle, and never more than `most`.
    pub fn limit_jobs(&self, preferred: usize, most: usize) {
        self.limits.set((preferred, most.max(1)));
    }

    /// How many jobs may be running or waiting to be folded, on this many threads.
    pub fn window(&self, threads: usize) -> usize {
        let (preferred, most) = self.limits.get();
        preferred.clamp(3 * threads, WINDOW_PER_THREAD * threads).min(most)
    }

    /// The observer of this run.
    pub fn observer(&self) -> &'a dyn Observer {
        self.observer
    }

    /// The work that jobs have [spent](Job::spend) so far.
    pub fn work(&self) -> u64 {
        self.work.get()
    }

    /// Restarts that count from `work`, for a run that goes on from an earlier one.
    pub fn set_work(&self, work: u64) {
        self.work.set(work);
    }

    /// The [faults](Job::count_faults) that jobs have counted so far.
    pub fn faults(&self) -> u64 {
        self.faults.get()
    }

    /// Restarts that count from `faults`.
    pub fn set_faults(&self, faults: u64) {
        self.faults.set(faults);
    }

    /// Runs one job on the calling thread. A panic comes back as an error.
    pub fn inline<T>(&self, work: impl FnOnce(&Job<'_>) -> Result<T>) -> Result<T> {
        self.settle(attempt(self.observer, &AtomicBool::new(false), work))
    }

    /// Runs `work` on every input, and collects the results in order.
    pub fn map<I: Send, T: Send>(
        &self,
        inputs: impl IntoIterator<Item = I>,
        work: impl Fn(I, &Job<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        self.fold(inputs, work, |result| results.push(result))?;
        Ok(results)
    }

    /// Runs `work` on every input, and passes the results to `fold` in order, on the calling thread.
    ///
    /// Inputs are taken lazily. The first error or panic, in that order, stops the jobs behind it.
    pub fn fold<I: Send, T: Send>(
        &self,
        inputs: impl IntoIterator<Item = I>,
        work: impl Fn(I, &Job<'_>) -> Result<T> + Sync,
        mut fold: impl FnMut(T),
    ) -> Result<()> {
        self.try_fold(inputs, work, |result| {
            fold(result);
            Ok(())
        })
    }

    /// As [`fold`](Self::fold), where folding can fail too.
    pub fn try_fold<I: Send, T: Send>(
        &self,
        inputs: impl IntoIterator<Item = I>,
        work: impl Fn(I, &Job<'_>) -> Result<T> + Sync,
        mut fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut inputs = inputs.into_iter();
        let (observer, abandoned) = (self.observer, AtomicBool::new(false));
        let run = |input| attempt(observer, &abandoned, |job| work(input, job));
        let abandon = |_: &Error| abandoned.store(true, Ordering::Relaxed);
        match &self.workers {
            Workers::CallingThread => {
                inputs.try_for_each(|input| self.settle(run(input)).and_then(&mut fold))
            }
            Workers::CallersPool => rayon::in_place_scope_fifo(|scope| {
                self.farm(scope, rayon::current_num_threads(), inputs, &run, fold).inspect_err(abandon)
            }),
            Workers::Own(pool) => pool.in_place_scope_fifo(|scope| {
                self.farm(scope, pool.current_num_threads(), inputs, &run, fold).inspect_err(abandon)
            }),
        }
    }

    fn farm<'scope, I: Send + 'scope, T: Send + 'scope>(
        &self,
        scope: &ScopeFifo<'scope>,
        threads: usize,
        inputs: impl Iterator<Item = I>,
        run: &'scope (impl Fn(I) -> Outcome<T> + Sync),
        mut fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let (sender, receiver) = unbounded();
        let mut inputs = inputs.fuse();
        let mut waiting = BTreeMap::new();
        let (mut started, mut folded) = (0, 0);
        let window = self.window(threads);
        loop {
            for input in inputs.by_ref().take(folded + window - started) {
                let (sender, index) = (sender.clone(), started);
                // Sending fails only after an error, when nobody wants the result.
                scope.spawn_fifo(move |_| drop(sender.send((index, run(input)))));
                started += 1;
            }
            if folded == started {
                return Ok(());
            }
            waiting.extend(self.receive(&receiver));
            while let Some(outcome) = waiting.remove(&folded) {
                fold(self.settle(outcome)?)?;
                folded += 1;
            }
        }
    }

    fn receive<T>(&self, receiver: &Receiver<T>) -> Option<T> {
        if let Workers::Own(_) = self.workers {
            return receiver.recv().ok();
        }
        // This thread belongs to the pool, and may be its only free one, so it works while it waits.
        let clock = Instant::now();
        loop {
            match receiver.try_recv() {
                Ok(result) => return Some(result),
                _ if rayon::yield_now() == Some(Yield::Executed) => return None,
                _ if clock.elapsed() < WAKING => std::thread::yield_now(),
                _ => return receiver.recv_timeout(Duration::from_millis(1)).ok(),
            }
        }
    }

    fn settle<T>(&self, outcome: Outcome<T>) -> Result<T> {
        self.work.set(self.work.get() + outcome.work);
        self.faults.set(self.faults.get() + outcome.faults);
        outcome.result
    }
}

struct Outcome<T> {
    result: Result<T>,
    work: u64,
    faults: u64,
}

fn attempt<T>(
    observer: &dyn Observer,
    abandoned: &AtomicBool,
    work: impl FnOnce(&Job<'_>) -> Result<T>,
) -> Outcome<T> {
    let job = Job { observer, abandoned, work: Cell::new(0), faults: Cell::new(0) };
    let result =
        catch_unwind(AssertUnwindSafe(|| job.spend(0).and_then(|()| work(&job)))).unwrap_or_else(|panic| {
            let text =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Error::Panic(text.unwrap_or("no message").to_owned()))
        });
    // A model in an interpreter fails with the very signal that cancels the run.
    let result = result.map_err(|error| match error {
        Error::Model(_) if observer.cancelled() => Error::Interrupted,
        error => error,
    });
    Outcome { result, work: job.work.get(), faults: job.faults() }
}
