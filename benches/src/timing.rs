//! Wall times and memory.

use std::time::Instant;

use ndarray::Array2;
use ububu::Target;
use ububu::base::Stream;

/// The shortest of several timings of `work`, in seconds. Other load on the machine only ever adds time.
pub fn fastest(repeats: usize, mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    (0..repeats).map(time).fold(f64::INFINITY, f64::min)
}

/// The seconds for each gradient in a block of `width` points near the target's start, at the fastest.
pub fn gradient_seconds(target: &dyn Target, width: usize, with_density: bool, repeats: usize) -> f64 {
    let (start, mut stream) = (target.initial_point(), Stream::from_seed(1));
    let points = Array2::from_shape_fn((width, start.len()), |(_, j)| start[j] + 0.1 * stream.normal());
    let (mut gradients, mut values, mut scratch) = (points.clone(), vec![0.0; width], Vec::new());
    let evaluate = || {
        let values = with_density.then_some(&mut values[..]);
        target.log_density_block(&points, &mut gradients, values, &mut scratch).expect("a gradient");
    };
    fastest(repeats, evaluate) / width as f64
}

/// The CPU time of the calling thread so far, which leaves out the time given to other work.
pub fn thread_seconds() -> f64 {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The CPU time of all the process's threads so far.
pub fn cpu_seconds() -> f64 {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

#[allow(unsafe_code)]
fn read_clock(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: a foreign call that writes only to `time`.
    let status = unsafe { libc::clock_gettime(clock, &mut time) };
    assert_eq!(status, 0, "the system has clocks of CPU time");
    time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64
}

/// The process's peak resident size so far in bytes, where Linux reports it.
pub fn peak_memory() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(1024.0 * line.trim_end_matches("kB").trim().parse::<f64>().ok()?)
}
