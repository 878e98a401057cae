//! A density as a closure, with two functions of its coordinates.
//!
//! `cargo run --release -p ububu-examples --example closure`

use ububu::{Density, Estimator, TestFunction};

fn main() -> ububu::Result<()> {
    // Two Poisson rates on the log scale, after 30 and 20 events in one unit of time each.
    let counts = [30.0, 20.0];
    let target = Density::new(2, |x, gradient| {
        let mut log_density = 0.0;
        for i in 0..2 {
            gradient[i] = counts[i] - x[i].exp();
            log_density += counts[i] * x[i] - x[i].exp();
        }
        log_density
    });
    let ratio = TestFunction::new(["ratio"], |x, values| values[0] = (x[0] - x[1]).exp());
    let event = TestFunction::indicators(["first is higher"], |x, values| values[0] = f64::from(x[0] > x[1]));

    let estimates = Estimator::new(&target).test_function(&ratio).test_function(&event).seed(1).run()?;
    println!("{estimates}");

    // The rates are Gamma(30) and Gamma(20), so their ratio has the mean 30 / 19.
    let ratio = estimates.quantity("ratio").expect("the run is reliable");
    assert!((ratio.mean - 30.0 / 19.0).abs() < 4.0 * ratio.se);
    Ok(())
}
