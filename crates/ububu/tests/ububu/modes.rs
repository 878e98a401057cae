//! Densities with one heavy mode among dozens of light ones.

use ububu::{Density, Estimator, Status};
use ububu_core::Stream;

use crate::{is_right, moments};

/// y = sin(ωt) + noise, with ω ~ N(2, 1). The coordinate is ω − 1, so a run starts at an alias.
#[test]
fn a_frequency_is_found_among_its_aliases() {
    const DESIGNS: u64 = 40;
    let mut answered = 0;
    for seed in 0..DESIGNS {
        let mut stream = Stream::from_seed(seed);
        let (frequency, noise) = (2.0 + 1.5 * stream.normal(), 0.2 + 0.3 * stream.uniform());
        let observe = |_| {
            let time = 50.0 * stream.uniform();
            (time, (frequency * time).sin() + noise * stream.normal())
        };
        let observations = Vec::from_iter((0..40).map(observe));
        let log_density = |x: f64| {
            let omega = 1.0 + x;
            let (mut value, mut slope) = (-0.5 * (omega - 2.0).powi(2), 2.0 - omega);
            for (time, y) in &observations {
                let (sin, cos) = (omega * time).sin_cos();
                value -= 0.5 * ((y - sin) / noise).powi(2);
                slope += (y - sin) * cos * time / (noise * noise);
            }
            (value, slope)
        };
        let target = Density::new(1, |x, gradient| {
            let value;
            (value, gradient[0]) = log_density(x[0]);
            value
        });
        let result = Estimator::new(&target).precision(0.03).seed(seed).run().unwrap();
        if result.status == Status::Ok {
            let (mean, sd) = moments(-300..300, |u| log_density(frequency - 1.0 + 0.02 * u).0);
            let truth = (frequency - 1.0 + 0.02 * mean, 0.02 * sd);
            assert!(is_right(&result.quantities[0], truth), "design {seed}: {truth:?}\n{result}");
            answered += 1;
        }
    }
    assert!(answered >= DESIGNS * 9 / 10, "{answered}");
}
