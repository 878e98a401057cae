//! The memory of the machine, so that a job too large for it is refused before it allocates.

/// A job that needs fewer bytes than this need not ask how many there are.
pub const MODEST: f64 = 2.5e8;

/// The bytes that this process may use: the machine's, or its container's. Infinite if the system does not say.
pub fn limit() -> f64 {
    let Ok(mut system) = sysinfo::System::new() else { return f64::INFINITY };
    system.refresh_memory();
    match system.total_memory() {
        0 => f64::INFINITY,
        bytes => system.cgroup_limits().map_or(bytes, |limits| limits.total_memory) as f64,
    }
}
