//! Each bound against the exact value on Gaussians, where ULA's law is known in closed form.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ububu_dynamics::bounds::Convex;
use ububu_dynamics::{Dynamics, Integrator, Scheme, StepSizes};

use crate::support::linear_step;

/// (d, m, M, λ): the class, and the curvature of an isotropic Gaussian in it.
fn grid() -> impl Iterator<Item = (usize, f64, f64, f64)> {
    let classes = [(1.0, 1.0), (1.0, 4.0), (0.01, 0.3), (20.0, 2000.0)];
    [1, 10, 300].into_iter().flat_map(move |dim| {
        classes.into_iter().flat_map(move |(low, high): (f64, f64)| {
            [low, (low * high).sqrt(), high].map(|curvature| (dim, low, high, curvature))
        })
    })
}

/// A coordinate's mean and variance after ULA steps.
fn ula_law(
    start: (f64, f64),
    curvature: f64,
    gradient_sd: f64,
    steps: impl Iterator<Item = f64>,
) -> (f64, f64) {
    steps.fold(start, |(mean, variance), step| {
        let factor = 1.0 - step * curvature;
        (factor * mean, factor * factor * variance + 2.0 * step + (gradient_sd * step).powi(2))
    })
}

fn exact_wasserstein(dim: usize, curvature: f64, (mean, variance): (f64, f64)) -> f64 {
    (dim as f64).sqrt() * mean.hypot(variance.sqrt() - curvature.powf(-0.5))
}

/// The total variation between N(0, I) and N(0, `ratio` · I), by quadrature over the radius.
fn exact_total_variation(dim: usize, ratio: f64) -> f64 {
    let dim = dim as f64;
    let [first, second] = [1.0, ratio].map(|variance: f64| {
        let density = |index| {
            let radius = (f64::from(index) + 0.5) / 1000.0 * dim.sqrt() * ratio.max(1.0).sqrt();
            let scaled = radius / variance.sqrt();
            ((dim - 1.0) * (scaled / dim.sqrt()).ln() - (scaled * scaled - dim) / 2.0).exp()
        };
        let masses = ndarray::Array1::from_iter((0..7000).map(density));
        &masses / masses.sum()
    });
    (first - second).abs().sum() / 2.0
}

#[test]
fn the_total_variation_bound_lies_above_the_truth() {
    // 2(Φ(c) − Φ(c/2)), where the densities cross at c² = (8/3) ln 2.
    assert!((exact_total_variation(1, 4.0) - 0.32267).abs() < 1e-4);
    let mut tightest = 0.0f64;
    for (dim, low, high, curvature) in grid() {
        for step_size in [1.0, 0.1, 1e-3].map(|fraction| fraction / high) {
            for steps in [1, 30, 1000, 30_000] {
                let (_, variance) =
                    ula_law((0.0, 1.0 / high), curvature, 0.0, std::iter::repeat_n(step_size, steps));
                let bound =
                    Convex::new(dim, low, high).unwrap().total_variation(step_size, steps as f64).unwrap();
                tightest = tightest.max(exact_total_variation(dim, variance * curvature) / bound);
            }
        }
    }
    assert!((0.3..1.0).contains(&tightest), "the truth reached {tightest} of the bound");
}

#[test]
fn the_wasserstein_bounds_lie_above_the_truth() {
    let mut tightest = 0.0f64;
    for (dim, low, high, curvature) in grid() {
        let class = Convex::new(dim, low, high).unwrap();
        let offset = 3.0 / low.sqrt();
        let start = class.initial_wasserstein(offset * (dim as f64).sqrt()).unwrap();
        for first in [1.99, 1.0, 0.1, 1e-3].map(|fraction| fraction / high) {
            for (decay, gradient_sd) in [(0.0, 0.0), (0.5, 0.0), (1.0, 0.0), (0.0, 30.0), (0.5, 300.0)] {
                for count in [0, 1, 30, 3000] {
                    let steps = StepSizes { first, decay }.sequence().unwrap().take(count);
                    let law = ula_law((offset, 0.0), curvature, gradient_sd, steps.clone());
                    let bound = class.wasserstein_along(steps, gradient_sd, start).unwrap();
                    tightest = tightest.max(exact_wasserstein(dim, curvature, law) / bound);
                    if decay == 0.0 && gradient_sd == 0.0 {
                        assert!(
                            bound <= class.wasserstein(first, count as f64, start).unwrap() * (1.0 + 1e-9)
                        );
                    }
                }
            }
        }
    }
    assert!((0.9..1.0).contains(&tightest), "the truth reached {tightest} of the bound");
}

#[test]
fn leaving_out_the_gradient_noise_breaks_the_bound() {
    let steps = std::iter::repeat_n(0.01, 3000);
    let truth = exact_wasserstein(1, 1.0, ula_law((0.0, 0.0), 1.0, 30.0, steps.clone()));
    assert!(Convex::new(1, 1.0, 1.0).unwrap().wasserstein_along(steps, 0.0, 1.0).unwrap() < truth);
}

#[test]
fn ubu_contracts_at_least_as_fast_as_promised() {
    for (dim, low, high, curvature) in grid().filter(|setting| setting.0 == 1) {
        let class = Convex::new(dim, low, high).unwrap();
        for friction in [1.0, 1.5, 10.0].map(|factor| factor * (8.0 * high).sqrt()) {
            for step_size in [0.499, 0.1, 0.001].map(|fraction| fraction / friction) {
                let promised = class.ubu_contraction(step_size, friction).unwrap();
                let integrator = Integrator::new(Dynamics::plain(Scheme::Ubu, friction), step_size).unwrap();
                for degrees in 0..180 {
                    let (x, v) = f64::from(degrees).to_radians().sin_cos();
                    let before = [x, v * high.sqrt()];
                    let norm = |[x, v]: [f64; 2]| class.squared_norm(&[x], &[v], friction);
                    assert!(norm(linear_step(&integrator, curvature, &before)) <= promised * norm(before));
                }
            }
        }
    }
}

#[test]
fn values_match_hand_calculations() {
    let class = Convex::new(12, 1.0, 2.0).unwrap();
    // ½ · 8 · e^−5 + √(12 · 4 · 10 · 0.1 · 5 / 36), and 0.8¹⁰ · 3 + 0.4 · 2 / 0.2.
    assert!((class.total_variation(0.1, 100.0).unwrap() - 2.608_940_7).abs() < 1e-6);
    assert!((class.wasserstein(0.2, 10.0, 3.0).unwrap() - 4.322_122_5).abs() < 1e-6);
    let safe = class.safe_settings(12f64.sqrt()).unwrap();
    assert_eq!((safe.friction, safe.step_size, safe.burn_in_per_level), (4.0, 1.0 / 2112.0, 187_383.0));
    assert_eq!(safe.burn_in, (135_168.0 * (2112.0 * 2112.0 / 8f64.sqrt()).ln()).ceil());
    // The settings make a level's extra burn-in shrink distances by 16.
    assert!(
        class.ubu_contraction(safe.step_size, 4.0).unwrap().powf(safe.burn_in_per_level / 2.0) <= 1.0 / 16.0
    );
}

#[test]
fn settings_outside_a_theorem_are_refused() {
    let class = Convex::new(3, 1.0, 2.0).unwrap();
    assert!(class.total_variation(0.6, 10.0).unwrap_err().to_string().contains("at most 1/M = 0.5"));
    assert!(class.wasserstein(1.0, 10.0, 1.0).is_err() && class.ubu_contraction(0.01, 3.9).is_err());
    assert!(class.ubu_contraction(0.125, 4.0).is_err() && Convex::new(3, 2.0, 1.0).is_err());
    assert!(class.wasserstein_budget(1e-200, 1.0).is_err() && class.total_variation_budget(1.0).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn budgets_reach_epsilon_and_no_step_size_does_with_a_tenth_fewer_steps(
        dim in 1usize..100_000, log_m in -6.0..6.0f64, log_condition in 0.0..9.0f64, log_epsilon in -9.0..-0.1f64,
    ) {
        let class = Convex::new(dim, log_m.exp(), (log_m + log_condition).exp()).unwrap();
        let (epsilon, start) = (log_epsilon.exp(), class.initial_wasserstein(1.0).unwrap());
        let bounds: [(_, &dyn Fn(f64, f64) -> _); 2] = [
            (class.total_variation_budget(epsilon).unwrap(), &|step, count| class.total_variation(step, count)),
            (class.wasserstein_budget(epsilon, start).unwrap(), &|step, count| class.wasserstein(step, count, start)),
        ];
        for (budget, bound) in bounds {
            prop_assert!(bound(budget.step_size, budget.steps).unwrap() <= epsilon);
            for step_size in (-40..40).map(|power| budget.step_size * 1.02f64.powi(power)) {
                let fewer = (0.9 * budget.steps).floor() - 1.0;
                prop_assert!(!bound(step_size, fewer).is_ok_and(|bound| bound <= epsilon));
            }
        }
    }
}
