//! Wall times and memory.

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

/// The process's peak resident size so far in bytes, where Linux reports it.
pub fn peak_memory() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(1024.0 * line.trim_end_matches("kB").trim().parse::<f64>().ok()?)
}

/// The CPU time of all the process's threads so far, to a hundredth of a second. NaN except on Linux.
pub fn cpu_seconds() -> f64 {
    let ticks = || {
        let status = std::fs::read_to_string("/proc/self/stat").ok()?;
        let fields = status.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        fields.map(|field| field.parse::<f64>().ok()).sum::<Option<f64>>()
    };
    ticks().map_or(f64::NAN, |ticks| ticks / 100.0)
}
