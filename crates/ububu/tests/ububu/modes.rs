//! Densities with a few heavy modes among dozens of light ones.

use ububu::{Density, Estimator, Status};
use ububu_core::Stream;

use crate::{answer, is_right, moments};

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

/// Nothing orders the components, so each parameter has the same law as its twin. The start is a saddle, and a map that
/// is fitted to one labelling twists the other.
#[test]
fn a_mixture_has_both_its_labellings() {
    let mut stream = Stream::from_seed(1);
    let mut observe = |k| if k % 5 < 2 { -1.5 + 0.6 * stream.normal() } else { 1.5 + 0.9 * stream.normal() };
    let observations = Vec::from_iter((0..60).map(&mut observe));
    // The coordinates are the means, the log sds, and the log odds of the first component, each N(0, 1) a priori.
    let target = Density::new(5, |x, gradient| {
        gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = -x);
        let mut value = -0.5 * x.iter().map(|x| x * x).sum::<f64>();
        let (first, sds) = (1.0 / (1.0 + (-x[4]).exp()), [x[2].exp(), x[3].exp()]);
        let heights = [first.ln() - x[2], (1.0 - first).ln() - x[3]];
        for y in &observations {
            let z = [0, 1].map(|k| (y - x[k]) / sds[k]);
            let terms = [0, 1].map(|k| heights[k] - 0.5 * z[k] * z[k]);
            let sum = terms[0].max(terms[1]) + (-(terms[0] - terms[1]).abs()).exp().ln_1p();
            let claims = terms.map(|term| (term - sum).exp());
            for k in 0..2 {
                gradient[k] += claims[k] * z[k] / sds[k];
                gradient[2 + k] += claims[k] * (z[k] * z[k] - 1.0);
            }
            gradient[4] += claims[0] - first;
            value += sum;
        }
        value
    });
    for seed in 1..=8 {
        let result = answer(Estimator::new(&target).precision(0.03).seed(seed));
        let [first, second, .., odds] = &result.quantities[..] else { unreachable!() };
        // One labelling alone would put the means 3 apart.
        assert!((first.mean - second.mean).abs() < 4.0 * (first.se + second.se), "seed {seed}: {result}");
        assert!(first.se < 0.1 && odds.mean.abs() < 4.0 * odds.se, "seed {seed}: {result}");
    }
}
