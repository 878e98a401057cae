//! Sharing one large computation between the threads of a run.

use rayon::prelude::*;

/// Runs `work` on every part, and collects the results in order.
///
/// Inside a rayon pool, as in a run's jobs, idle threads take some of the parts. Outside one, the caller does
/// them all, since rayon's global pool would hang after a `fork`. Cut the parts without regard to the number
/// of threads, and that number changes no result.
pub fn share<I: Send, T: Send>(parts: impl IntoIterator<Item = I>, work: impl Fn(I) -> T + Sync) -> Vec<T> {
    if rayon::current_thread_index().is_none() {
        return parts.into_iter().map(work).collect();
    }
    Vec::from_iter(parts).into_par_iter().with_max_len(1).map(&work).collect()
}
