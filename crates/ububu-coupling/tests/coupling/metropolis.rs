use ububu_core::ndarray::Array2;
use ububu_core::{Density, Reference, Stream, Whitened};
use ububu_coupling::{MetropolisPairs, Mixture, Pace, Side};
use ububu_dynamics::metropolis::{MetropolisChains, Move, Proposal, States};

use crate::errors_off;

const PAIRS: usize = 20_000;

/// Chains that start from the target must keep its law on both sides of a pair, and must meet. The target is
/// Exponential(1), which has a boundary, and it is given a wrong gradient, which must not matter.
#[test]
fn both_chains_of_a_pair_keep_the_target() {
    let target = Density::new(1, |x, gradient| {
        gradient[0] = -0.3 * x[0];
        if x[0] >= 0.0 { -x[0] } else { f64::NEG_INFINITY }
    });
    let reference = Reference::standard(1);
    let mut potential = Whitened::new(&target, &reference);
    for proposal in [Proposal::RandomWalk, Proposal::Langevin, Proposal::Hamiltonian, Proposal::CrankNicolson]
    {
        let mut stream = Stream::from_seed(1);
        let starts = Array2::from_shape_simple_fn((2 * PAIRS, 1), || -(-stream.uniform()).ln_1p());
        let mut pairs = MetropolisPairs::new(States::new(starts.clone(), &mut potential).unwrap());
        for _ in 0..6 {
            let kind = Move::new(proposal, 0.8);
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

/// Leapfrog steps of this size would all be rejected in so many dimensions.
#[test]
fn split_hmc_is_exact_for_the_reference_and_where_the_density_is_flat() {
    const DIM: usize = 1000;
    for curvature in [1.0, 0.0] {
        let target = Density::new(DIM, |x, gradient| {
            gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = -curvature * x);
            -0.5 * curvature * x.iter().map(|x| x * x).sum::<f64>()
        });
        let (reference, mut stream) = (Reference::standard(DIM), Stream::from_seed(1));
        let mut potential = Whitened::new(&target, &reference);
        let starts = Array2::from_shape_simple_fn((16, DIM), || 3.0 * stream.normal());
        let mut chains = MetropolisChains::new(States::new(starts, &mut potential).unwrap());
        let kind = Move::new(Proposal::Hamiltonian, 1.5);
        let accepted = chains.step(|stream| kind.draw(stream), &mut stream, &mut potential).unwrap();
        assert!(accepted > 1.0 - 1e-9, "{curvature}: {accepted}");
    }
}

/// The target is the logarithm of an Exponential(1) variable, whose long left tail the proposals crowd.
#[test]
fn a_state_and_its_proposals_have_the_targets_mean_but_the_proposals_alone_do_not() {
    const MEAN: f64 = -std::f64::consts::EULER_GAMMA;
    let target = Density::new(1, |x, gradient| {
        gradient[0] = 1.0 - x[0].exp();
        x[0] - x[0].exp()
    });
    let (reference, mut stream) = (Reference::standard(1), Stream::from_seed(1));
    let mixture = Mixture { tails: vec![(0.2, vec![-3.0])], ..Mixture::default() };
    let mut potential = Whitened::new(&target, &reference);
    let starts = Array2::from_shape_simple_fn((2 * PAIRS, 1), || (-(-stream.uniform()).ln_1p()).ln());
    let mut pairs = MetropolisPairs::with_proposals(States::new(starts, &mut potential).unwrap(), 2);
    // The later turns show that a jump to proposals that have been weighed keeps the target too.
    for _ in 0..3 {
        let leaders = (0..PAIRS).map(|pair| (pair, Side::Leader));
        let shares = pairs.weigh(leaders, (&mixture, &reference), &mut stream, &mut potential).unwrap();
        assert!(shares.rows().into_iter().all(|shares| (shares.sum() - 1.0).abs() < 1e-12));
        let proposed = |pair: usize| {
            (0..2).map(|slot| shares[(pair, 1 + slot)] * pairs.proposal(pair, slot).0[0]).sum::<f64>()
        };
        let whole = |pair: usize| proposed(pair) + shares[(pair, 0)] * pairs.state(pair, Side::Leader).0[0];
        let alone = |pair: usize| proposed(pair) / (1.0 - shares[(pair, 0)]).max(1e-9);
        assert!(errors_off((0..PAIRS).map(whole), MEAN) < 4.0);
        assert!(errors_off((0..PAIRS).map(alone), MEAN) > 6.0);
        pairs.jump((&mixture, &reference), &[Pace::Together; PAIRS], &mut stream, &mut potential).unwrap();
    }
}
