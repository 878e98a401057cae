//! Peak memory after a run of 10³ replicas, and after one of 10⁶.

use ububu::{Estimator, Method};
use ububu_models::examples::LogGamma;

/// The process's peak resident size so far, as Linux reports it.
fn peak() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().to_owned())
}

fn main() -> ububu::Result<()> {
    if peak().is_none() {
        eprintln!("skipped: peak memory is read from /proc/self/status, which this system lacks");
        return Ok(());
    }
    let target = LogGamma::new(4, 3.0)?;
    println!("\n| replicas | method | gradients | peak memory so far |\n|---|---|---|---|");
    for replicas in [1_000, 1_000_000] {
        for method in [Method::Ububu, Method::CoupledHmc] {
            let result = Estimator::new(&target).method(method).replicas(replicas).seed(1).run()?;
            println!(
                "| {replicas} | {method} | {} | {} |",
                result.gradient_evaluations,
                peak().unwrap_or_default()
            );
        }
    }
    Ok(())
}
