//! Peak memory after a run of 10³ replicas, and after one of 10⁶.

use ububu::{Estimator, Method};
use ububu_benches::timing::peak_memory;
use ububu_models::examples::LogGamma;

fn main() -> ububu::Result<()> {
    if peak_memory().is_none() {
        eprintln!("skipped: peak memory is read from /proc/self/status, which this system lacks");
        return Ok(());
    }
    let target = LogGamma::new(1, 3.0)?;
    println!("\n| replicas | method | gradients | peak memory so far |\n|---|---|---|---|");
    for replicas in [1_000, 1_000_000] {
        for method in [Method::Ububu, Method::CoupledHmc] {
            let result = Estimator::new(&target).method(method).replicas(replicas).seed(1).run()?;
            println!(
                "| {replicas} | {method} | {} | {:.1} MB |",
                result.gradient_evaluations,
                peak_memory().unwrap_or_default() / 1e6
            );
        }
    }
    Ok(())
}
