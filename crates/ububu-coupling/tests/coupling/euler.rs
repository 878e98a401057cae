use statrs::distribution::{ContinuousCDF, Normal};
use ububu_core::ndarray::Array2;
use ububu_core::{Density, Reference, Stream, Whitened};
use ububu_coupling::{EulerPairs, Pace, Side};
use ububu_dynamics::Phase;

use crate::errors_off;

const PAIRS: usize = 200_000;
const GAP: f64 = 0.6;

/// Pairs on a flat density after one transition, with each leader from 0 and each follower from `GAP`.
fn after_one_transition(level: u32, with_coarse: bool) -> EulerPairs {
    let flat = Density::new(1, |_, gradient| {
        gradient[0] = 0.0;
        0.0
    });
    let position = Array2::from_shape_fn((2 * PAIRS, 1), |(chain, _)| GAP * (chain % 2) as f64);
    let mut pairs =
        EulerPairs::new(level, with_coarse, 1.0, &Phase { position, ..Phase::zeros(2 * PAIRS, 1) }).unwrap();
    let reference = Reference::standard(1);
    pairs
        .step(&vec![Pace::Together; PAIRS], &mut Stream::from_seed(1), &mut Whitened::new(&flat, &reference))
        .unwrap();
    pairs
}

#[test]
fn all_four_chains_keep_their_own_laws() {
    let pairs = after_one_transition(1, true);
    for (side, start) in [(Side::Leader, 0.0), (Side::Follower, GAP)] {
        let moves = |coarse: bool| {
            let both = (0..PAIRS).map(|pair| pairs.positions(pair, side));
            Vec::from_iter(both.map(|both| if coarse { both.1.unwrap()[0] } else { both.0[0] } - start))
        };
        // Two steps of ½ have the variance 2h³ + h² · 2h, and one step of 1 has h³.
        for (moves, variance) in [(moves(false), 0.5), (moves(true), 1.0)] {
            assert!(errors_off(moves.iter().copied(), 0.0) < 4.0, "{side:?}");
            assert!(errors_off(moves.iter().map(|x| x * x), variance) < 4.0, "{side:?}");
        }
    }
    // The coarse step's noise is (Z₁ + Z₁′)/√2, and the fine steps give each of the two the weight h√h.
    let products = (0..PAIRS)
        .map(|pair| pairs.positions(pair, Side::Leader))
        .map(|(fine, coarse)| fine[0] * coarse.unwrap()[0]);
    assert!(errors_off(products, 0.5) < 4.0);
}

#[test]
fn one_transition_in_ten_meets_with_the_largest_probability() {
    let pairs = after_one_transition(0, false);
    let met = || (0..PAIRS).map(|pair| f64::from(pairs.have_met(pair)));
    assert!(errors_off(met(), 0.1 * 2.0 * Normal::standard().cdf(-GAP / 2.0)) < 4.0);
    assert!(errors_off(met(), 0.1) > 8.0);
}
