//! A message for a crash inside a model's C++ code.
//!
//! The process then exits with code 1. Its memory can no longer be trusted, so nothing more is computed or saved,
//! and the last checkpoint stands. A signal from anywhere else goes to the handler that it had before.
#![allow(unsafe_code)]

use std::cell::Cell;

thread_local! {
    /// What the model is doing on this thread, if anything.
    static TASK: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Makes a call into a model. `task` completes the words "while it".
#[inline]
pub(crate) fn watched<T>(task: &'static str, call: impl FnOnce() -> T) -> T {
    #[cfg(unix)]
    unix::prepare_thread();
    TASK.set(Some(task));
    let outcome = call();
    TASK.set(None);
    outcome
}

#[cfg(unix)]
mod unix {
    use std::ffi::{c_int, c_void};
    use std::mem::{transmute, zeroed};
    use std::ptr::{null, null_mut};
    use std::sync::OnceLock;
    use std::sync::atomic::{AtomicBool, Ordering};

    use libc::{sigaction, sighandler_t, siginfo_t, stack_t};

    type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

    const SIGNALS: [(c_int, &str); 5] = [
        (libc::SIGSEGV, "a segmentation fault"),
        (libc::SIGBUS, "a bus error"),
        (libc::SIGFPE, "an arithmetic fault"),
        (libc::SIGILL, "an illegal instruction"),
        (libc::SIGABRT, "an abort"),
    ];
    const ADVICE: &str = ". Look for an empty vector given to a function such as `normal_rng`, or a function that \
                          calls itself without end. Any checkpoint stands as it was last saved\n";
    /// Several times the largest frame that the kernel pushes for a signal, 11 kB with AMX.
    const STACK_BYTES: usize = 1 << 16;

    /// The actions that ours replaced, in the order of [`SIGNALS`].
    static EARLIER: OnceLock<[sigaction; SIGNALS.len()]> = OnceLock::new();
    /// Whether a thread has begun to write the message.
    static REPORTING: AtomicBool = AtomicBool::new(false);

    thread_local! {
        static STACK: SignalStack = {
            EARLIER.get_or_init(|| SIGNALS.map(|(signal, _)| install(signal)));
            SignalStack::new()
        };
    }

    #[inline]
    pub fn prepare_thread() {
        STACK.with(|_| ());
    }

    /// Returns the action that the signal had.
    fn install(signal: c_int) -> sigaction {
        // SAFETY: zeros are a valid action, and `handle` has the type that SA_SIGINFO asks for.
        unsafe {
            let (mut action, mut earlier): (sigaction, sigaction) = (zeroed(), zeroed());
            action.sa_sigaction = handle as Handler as sighandler_t;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            sigaction(signal, &raw const action, &raw mut earlier);
            earlier
        }
    }

    extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        let index = SIGNALS.iter().position(|known| known.0 == signal).unwrap_or_default();
        // SAFETY: these calls are all allowed in a handler, and an earlier one is called as its flags say.
        unsafe {
            if let Some(task) = super::TASK.get() {
                // Threads often crash together. The first one speaks, and its exit ends the others.
                while REPORTING.swap(true, Ordering::Relaxed) {
                    libc::pause();
                }
                // A progress bar may hold the line.
                let opening = if libc::isatty(libc::STDERR_FILENO) == 1 { "\n" } else { "" };
                let cause = SIGNALS[index].1;
                for part in
                    [opening, "error: the Stan model crashed with ", cause, " while it ", task, ADVICE]
                {
                    libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len());
                }
                libc::_exit(1);
            }
            let earlier = EARLIER.get().map_or(zeroed(), |earlier| earlier[index]);
            match earlier.sa_sigaction {
                libc::SIG_DFL | libc::SIG_IGN => {
                    sigaction(signal, &raw const earlier, null_mut());
                    libc::raise(signal);
                }
                handler if earlier.sa_flags & libc::SA_SIGINFO != 0 => {
                    transmute::<sighandler_t, Handler>(handler)(signal, info, context);
                }
                handler => transmute::<sighandler_t, extern "C" fn(c_int)>(handler)(signal),
            }
        }
    }

    /// Room for the handler when the thread's own stack has overflowed. Threads under Python have none.
    struct SignalStack(Vec<u8>);

    impl SignalStack {
        fn new() -> Self {
            // SAFETY: the memory is given up only in `drop`, on this thread.
            unsafe {
                let mut present: stack_t = zeroed();
                libc::sigaltstack(null(), &raw mut present);
                if present.ss_flags & libc::SS_DISABLE == 0 {
                    return Self(Vec::new());
                }
                let mut memory = vec![0; STACK_BYTES];
                let own = stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: STACK_BYTES };
                libc::sigaltstack(&raw const own, null_mut());
                Self(memory)
            }
        }
    }

    impl Drop for SignalStack {
        fn drop(&mut self) {
            if !self.0.is_empty() {
                let none = stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: STACK_BYTES };
                // SAFETY: it only tells the kernel to stop using the memory.
                unsafe { libc::sigaltstack(&raw const none, null_mut()) };
            }
        }
    }
}
