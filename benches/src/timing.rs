//! Wall times.

use std::time::Instant;

/// The shortest of several timings of `work`, in seconds. Other load on the machine only ever adds time.
pub fn fastest(repeats: usize, mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    (0..repeats).map(time).fold(f64::INFINITY, f64::min)
}
