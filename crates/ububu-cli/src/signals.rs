//! TERM, INT and USR1, which ask a run to save its checkpoint and stop.

use std::sync::atomic::{AtomicBool, Ordering};

/// Whether a signal has come.
static REQUESTED: AtomicBool = AtomicBool::new(false);
/// Whether the job has begun to look for requests. Until then it has nothing to save.
static HEEDED: AtomicBool = AtomicBool::new(false);

/// Whether the job should stop. From the first call on, one signal no longer ends the process.
pub fn poll() -> bool {
    // Every worker calls this often, and a store each time would make them fight over the cache line.
    if !HEEDED.load(Ordering::Relaxed) {
        HEEDED.store(true, Ordering::SeqCst);
    }
    REQUESTED.load(Ordering::SeqCst)
}

/// Lets a signal end the process at once again, and tells whether one came too late for the last job to see.
pub fn rearm() -> bool {
    HEEDED.store(false, Ordering::SeqCst);
    REQUESTED.load(Ordering::SeqCst)
}

/// Starts the thread that takes the signals.
#[cfg(unix)]
pub fn listen() -> std::io::Result<()> {
    use std::time::{Duration, Instant};

    use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};

    /// `timeout`, and a scheduler with a script that forwards signals, deliver one request twice.
    const ECHO: Duration = Duration::from_millis(250);

    // With XFSZ caught, a write past `ulimit -f` fails like one to a full disk, and does not dump core.
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGUSR1, SIGXFSZ])?;
    let listener = move || {
        let mut first = None;
        for _ in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            REQUESTED.store(true, Ordering::SeqCst);
            if !HEEDED.load(Ordering::SeqCst) || first.get_or_insert_with(Instant::now).elapsed() > ECHO {
                signal_hook::low_level::exit(crate::Outcome::Interrupted.code().into());
            }
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(listener).map(drop)
}

/// Elsewhere Ctrl-C ends the process, and the last periodic checkpoint stands.
#[cfg(not(unix))]
pub fn listen() -> std::io::Result<()> {
    Ok(())
}
