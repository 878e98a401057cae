use proptest::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};
use ububu_core::Stream;
use ububu_core::simd::dot;
use ububu_coupling::couplings::{Law, maximal, reflection, reflection_maximal, synchronous};

use crate::{errors_off, seeded};

const DRAWS: usize = 20_000;
/// In standard errors. The tests make about a thousand comparisons.
const TOLERANCE: f64 = 4.75;

/// The worst error in the CDF of the partner's noise, along the gap and along the first axis.
fn marginal_error(gap: &[f64], couple: impl Fn(&[f64], f64, &mut [f64])) -> f64 {
    let mut stream = Stream::from_seed(1);
    let (mut noise, mut partner) = (gap.to_vec(), gap.to_vec());
    let mut draw = |_| {
        stream.fill_normal(&mut noise);
        couple(&noise, stream.uniform(), &mut partner);
        [dot(&partner, gap) / dot(gap, gap).sqrt(), partner[0]]
    };
    let draws: Vec<_> = (0..DRAWS).map(&mut draw).collect();
    let error = |axis: usize, at: f64| {
        errors_off(draws.iter().map(|draw| f64::from(draw[axis] < at)), Normal::standard().cdf(at))
    };
    [-1.5, 0.0, 0.7].into_iter().flat_map(|at| [error(0, at), error(1, at)]).fold(0.0, f64::max)
}

struct Categorical(Vec<f64>);

impl Categorical {
    fn new(weights: &[f64]) -> Self {
        Self(weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect())
    }
}

impl Law for Categorical {
    type Value = usize;

    fn draw(&self, stream: &mut Stream) -> usize {
        let mut left = stream.uniform();
        let reached = |probability: &f64| {
            left -= probability;
            left < 0.0
        };
        self.0.iter().position(reached).unwrap()
    }

    fn log_density(&self, &value: &usize) -> f64 {
        self.0[value].ln()
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn gaussian_couplings_keep_the_partner_standard_normal(gap in prop::collection::vec(-2.0..2.0f64, 1..12)) {
        prop_assert!(marginal_error(&gap, |noise, _, partner| synchronous(noise, partner)) < TOLERANCE);
        prop_assert!(marginal_error(&gap, |noise, _, partner| reflection(noise, &gap, partner)) < TOLERANCE);
        let couple = |noise: &[f64], uniform, partner: &mut [f64]| _ = reflection_maximal(noise, &gap, uniform, partner);
        prop_assert!(marginal_error(&gap, couple) < TOLERANCE);
    }

    #[test]
    fn reflection_maximal_meets_as_often_as_is_possible(gap in prop::collection::vec(-1.5..1.5f64, 1..8)) {
        let mut stream = Stream::from_seed(2);
        let (mut noise, mut partner) = (gap.clone(), gap.clone());
        let meetings = (0..DRAWS).map(|_| {
            stream.fill_normal(&mut noise);
            let met = reflection_maximal(&noise, &gap, stream.uniform(), &mut partner);
            let along = |vector: &[f64]| dot(vector, &gap);
            let expected = if met { along(&noise) + along(&gap) } else { -along(&noise) };
            assert!((along(&partner) - expected).abs() < 1e-9);
            f64::from(met)
        });
        prop_assert!(errors_off(meetings, 2.0 * Normal::standard().cdf(-0.5 * dot(&gap, &gap).sqrt())) < TOLERANCE);
    }

    #[test]
    fn the_maximal_coupling_keeps_both_laws_and_their_overlap(weights in prop::collection::vec((0.1..1.0f64, 0.1..1.0f64), 2..6)) {
        // Each law also has a value that the other lacks.
        let (p, q): (Vec<_>, Vec<_>) = weights.into_iter().chain([(0.0, 0.3), (0.2, 0.0)]).unzip();
        let (p, q) = (Categorical::new(&p), Categorical::new(&q));
        let mut stream = Stream::from_seed(3);
        let draws: Vec<_> = (0..DRAWS).map(|_| maximal(&p, &q, &mut stream)).collect();
        for value in 0..p.0.len() {
            prop_assert!(errors_off(draws.iter().map(|draw| f64::from(draw.0 == value)), p.0[value]) < TOLERANCE);
            prop_assert!(errors_off(draws.iter().map(|draw| f64::from(draw.1 == value)), q.0[value]) < TOLERANCE);
        }
        let overlap = p.0.iter().zip(&q.0).map(|(p, q)| p.min(*q)).sum();
        prop_assert!(errors_off(draws.iter().map(|draw| f64::from(draw.0 == draw.1)), overlap) < TOLERANCE);
    }
}

#[test]
fn a_coupling_that_forgets_to_reflect_fails_the_marginal_test() {
    let gap = [0.5, 0.3];
    let broken = |noise: &[f64], uniform, partner: &mut [f64]| {
        if !reflection_maximal(noise, &gap, uniform, partner) {
            synchronous(noise, partner);
        }
    };
    assert!(marginal_error(&gap, broken) > 2.0 * TOLERANCE);
}
