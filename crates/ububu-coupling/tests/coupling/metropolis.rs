use ububu_core::ndarray::Array2;
use ububu_core::{Density, Reference, Stream, Whitened};
use ububu_coupling::{MetropolisPairs, Pace, Side};
use ububu_dynamics::metropolis::{Move, Proposal, States};

use crate::errors_off;

const PAIRS: usize = 20_000;

/// Chains that start from the target must keep its law on both sides of a pair, and must meet. The target is
/// Exponential(1), which has a boundary, and it is given a wrong gradient, which must not matter.
#[test]
fn both_chains_of_a_pair_keep_the_target() {
    let target = Density::new(1, |x, gradient| {
        gradient[0] = -3.0 * x[0];
        if x[0] >= 0.0 { -x[0] } else { f64::NEG_INFINITY }
    });
    let reference = Reference::standard(1);
    let mut potential = Whitened::new(&target, &reference);
    for proposal in [Proposal::RandomWalk, Proposal::Langevin, Proposal::Hamiltonian] {
        let mut stream = Stream::from_seed(1);
        let starts = Array2::from_shape_simple_fn((2 * PAIRS, 1), || -(-stream.uniform()).ln_1p());
        let mut pairs = MetropolisPairs::new(States::new(starts.clone(), &mut potential).unwrap());
        for _ in 0..6 {
            let kind = Move { proposal, step_size: 1.2 };
            pairs.step(&kind, &[Pace::Together; PAIRS], &mut stream, &mut potential).unwrap();
        }
        let at = |pair, side| pairs.state(pair, if pairs.have_met(pair) { Side::Leader } else { side }).0[0];
        for (side, row) in [(Side::Leader, 0), (Side::Follower, 1)] {
            assert!(errors_off((0..PAIRS).map(|pair| at(pair, side)), 1.0) < 4.0, "{proposal:?}");
            let median = 2f64.ln();
            assert!(
                errors_off((0..PAIRS).map(|pair| f64::from(at(pair, side) < median)), 0.5) < 4.0,
                "{proposal:?}"
            );
            assert!(
                (0..PAIRS).filter(|&pair| at(pair, side) != starts[(2 * pair + row, 0)]).count() > PAIRS / 2
            );
        }
        let met = (0..PAIRS).filter(|&pair| pairs.have_met(pair)).count();
        assert!(
            if proposal == Proposal::Hamiltonian { met == 0 } else { met > PAIRS / 4 },
            "{proposal:?}: {met}"
        );
    }
}
