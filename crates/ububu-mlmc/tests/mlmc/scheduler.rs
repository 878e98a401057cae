use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use ububu_core::Error;
use ububu_mlmc::{Observer, Scheduler};

#[test]
fn results_come_in_order_and_inputs_are_taken_lazily() {
    for threads in [1, 2, 5] {
        let scheduler = Scheduler::new(Some(threads), &()).unwrap();
        let (taken, mut folded) = (AtomicU64::new(0), 0);
        let inputs = (0..3000u64).inspect(|_| _ = taken.fetch_add(1, Ordering::Relaxed));
        let outcome = scheduler.fold(
            inputs,
            |input, job| job.spend(2).map(|()| input),
            |result| {
                assert_eq!(result, folded);
                assert!(taken.load(Ordering::Relaxed) <= folded + 200, "the window is not bounded");
                folded += 1;
            },
        );
        assert!(outcome.is_ok());
        assert_eq!((folded, scheduler.work()), (3000, 6000));
    }
}

#[test]
fn the_first_panic_comes_back_and_stops_endless_jobs_behind_it() {
    for threads in [1, 3] {
        let outcome = Scheduler::new(Some(threads), &()).unwrap().map(0..100, |input, job| match input {
            0..7 => Ok(()),
            7 | 8 => panic!("job {input} broke"),
            _ => loop {
                job.spend(1)?;
            },
        });
        assert!(matches!(outcome, Err(Error::Panic(message)) if message == "job 7 broke"));
    }
}

#[test]
fn an_observer_cancels_a_job_midway() {
    struct Impatient(AtomicU64);
    impl Observer for Impatient {
        fn cancelled(&self) -> bool {
            self.0.fetch_add(1, Ordering::Relaxed) > 1000
        }
    }
    let observer = Impatient(AtomicU64::new(0));
    let outcome = Scheduler::new(Some(2), &observer).unwrap().map(0..2, |_, job| -> Result<(), _> {
        loop {
            job.spend(1)?;
        }
    });
    assert!(matches!(outcome, Err(Error::Interrupted)));
}

#[test]
fn a_model_that_fails_once_the_run_is_cancelled_was_interrupted() {
    struct Flag(AtomicU64);
    impl Observer for Flag {
        fn cancelled(&self) -> bool {
            self.0.load(Ordering::Relaxed) > 0
        }
    }
    let flag = Flag(AtomicU64::new(0));
    let fail = |signals| {
        Scheduler::new(Some(1), &flag).unwrap().inline(|_| -> Result<(), _> {
            flag.0.store(signals, Ordering::Relaxed);
            Err(Error::Model("stopped".into()))
        })
    };
    assert!(matches!(fail(0), Err(Error::Model(_))));
    assert!(matches!(fail(1), Err(Error::Interrupted)));
}

#[test]
fn runs_inside_the_callers_pool_even_when_every_thread_is_waiting() {
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let run = |_| {
            let sizes =
                Scheduler::new(None, &()).unwrap().map(0..50, |_, _| Ok(rayon::current_num_threads()));
            assert_eq!(sizes.unwrap(), [threads; 50]);
        };
        pool.install(|| (0..20).into_par_iter().for_each(run));
    }
}
