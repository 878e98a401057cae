use ububu::{Estimates, Estimator, Method};

use crate::log_gamma;

#[test]
fn the_seed_decides_every_bit_and_the_threads_none() {
    let target = log_gamma(3, 8.0);
    for method in [
        Method::Auto,
        Method::Ububu,
        Method::CoupledIndependent,
        Method::CoupledHmc,
        Method::CoupledMala,
        Method::CoupledRwm,
    ] {
        let run = |seed, threads| {
            let mut estimates =
                Estimator::new(&target).method(method).seed(seed).threads(threads).run().unwrap();
            assert_eq!(estimates.quantities.len(), 3);
            estimates.seconds = 0.0;
            estimates
        };
        let first = run(7, 1);
        assert_eq!(first, run(7, 2), "{method}");
        assert_eq!(first, run(7, 5), "{method}");
        assert_ne!(first.quantities, run(8, 1).quantities, "{method}");
    }
}

#[test]
fn a_drawn_seed_repeats_the_run() {
    let target = log_gamma(1, 20.0);
    let first = Estimator::new(&target).run().unwrap();
    assert_eq!(first.quantities, Estimator::new(&target).seed(first.seed).run().unwrap().quantities);
}

#[test]
fn a_result_survives_json() {
    for method in [Method::Ububu, Method::CoupledHmc] {
        let estimates = Estimator::new(&log_gamma(2, 20.0)).method(method).seed(1).run().unwrap();
        let text = serde_json::to_string(&estimates).unwrap();
        assert_eq!(serde_json::from_str::<Estimates>(&text).unwrap(), estimates);
    }
}
