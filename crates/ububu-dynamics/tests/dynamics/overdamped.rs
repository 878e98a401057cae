use ndarray::{Array2, arr2};
use ububu_core::{Stream, flat_mut};
use ububu_dynamics::{Overdamped, StepSizes};

#[test]
fn ula_has_its_known_stationary_variance_at_each_temperature() {
    let (step_size, curvature, mut stream) = (0.2, 2.0, Stream::from_seed(1));
    for temperature in [0.25, 1.0, 3.0] {
        let (mut positions, mut noise) = (Array2::<f64>::zeros((200, 200)), Array2::zeros((200, 200)));
        for _ in 0..40 {
            stream.fill_normal(flat_mut(&mut noise));
            let gradients = &positions * curvature;
            Overdamped::new(temperature).unwrap().euler_step(step_size, &mut positions, &gradients, &noise);
        }
        let score = |variance: f64| {
            (positions.pow2().mean().unwrap() / variance - 1.0).abs() / (2.0f64 / 40_000.0).sqrt()
        };
        assert!(score(temperature / curvature / (1.0 - step_size * curvature / 2.0)) < 4.5);
        assert!(score(temperature / curvature) > 20.0, "the step-size bias should show");
    }
}

#[test]
fn ozaki_steps_leave_a_correlated_gaussian_unchanged_at_any_step_size() {
    let (hessian, covariance) = (arr2(&[[2.0, 1.0], [1.0, 1.0]]), arr2(&[[1.0, -1.0], [-1.0, 2.0]]) * 0.7);
    for step_size in [1e-3, 0.5, 30.0] {
        let step = |mut position: [f64; 2], noise: [f64; 2]| {
            let gradient = hessian.dot(&ndarray::aview1(&position)).to_vec();
            Overdamped::new(0.7)
                .unwrap()
                .ozaki_step(step_size, &mut position, &gradient, &hessian, &noise)
                .unwrap();
            position
        };
        let units = [[1.0, 0.0], [0.0, 1.0]];
        let transition = arr2(&units.map(|unit| step(unit, [0.0; 2])));
        let spread = arr2(&units.map(|unit| step([0.0; 2], unit)));
        let change = transition.t().dot(&covariance).dot(&transition) + spread.t().dot(&spread) - &covariance;
        assert!(change.iter().all(|entry| entry.abs() < 1e-12), "{change}");
        // The trace of exp(−hH), from the eigenvalues (3 ± √5)/2.
        let trace: f64 =
            [-1.0, 1.0].map(|sign| (-step_size * (3.0 + sign * 5f64.sqrt()) / 2.0).exp()).iter().sum();
        assert!((transition.diag().sum() - trace).abs() < 1e-12);
    }
}

#[test]
fn ozaki_without_curvature_is_ula() {
    let mut position = [1.0];
    Overdamped::new(1.0).unwrap().ozaki_step(0.5, &mut position, &[3.0], &arr2(&[[0.0]]), &[2.0]).unwrap();
    assert_eq!(position, [1.5]);
}

#[test]
fn step_sizes_follow_their_power_law() {
    let sizes: Vec<f64> = StepSizes { first: 0.6, decay: 0.5 }.sequence().unwrap().take(4).collect();
    assert_eq!([sizes[0], sizes[3]], [0.6, 0.3]);
    assert!(StepSizes { first: 0.6, decay: 1.5 }.sequence().is_err() && Overdamped::new(-1.0).is_err());
}
