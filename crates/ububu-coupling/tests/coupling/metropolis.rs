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

/// The target is a funnel: v ~ N(0, 1.5²) and x ~ N(0, e²ᵛ). The steps are far too long for its neck.
#[test]
fn retries_free_a_chain_from_a_neck_and_keep_the_target_but_plain_second_tries_do_not() {
    let target = Density::new(2, |point, gradient| {
        let (v, standard) = (point[0], point[1] / point[0].exp());
        (gradient[0], gradient[1]) = (standard * standard - 1.0 - v / 2.25, -standard / v.exp());
        -0.5 * standard * standard - v - v * v / 4.5
    });
    let (reference, mut stream) = (Reference::standard(2), Stream::from_seed(1));
    let mut potential = Whitened::new(&target, &reference);
    let mut starts = Array2::from_shape_simple_fn((2 * PAIRS, 2), || stream.normal());
    for mut start in starts.rows_mut() {
        start[0] *= 1.5;
        start[1] *= f64::exp(start[0]);
    }
    let (kind, states) =
        (Move::new(Proposal::Hamiltonian, 1.0), States::new(starts.clone(), &mut potential).unwrap());
    let (mut pairs, mut plain) = (MetropolisPairs::new(states.clone()), MetropolisChains::new(states));
    for _ in 0..20 {
        pairs.step(&kind, &[Pace::Alone; PAIRS], &mut stream, &mut potential).unwrap();
        let before = plain.states.energy.clone();
        plain.step(|stream| kind.draw(stream), &mut stream, &mut potential).unwrap();
        let mut second = MetropolisChains::new(plain.states.clone());
        second
            .step(|stream| Move { step_size: 0.25, ..kind }.draw(stream), &mut stream, &mut potential)
            .unwrap();
        for chain in 0..2 * PAIRS {
            if plain.states.energy[chain] == before[chain] {
                plain.states.copy_chain(chain, &second.states, chain);
            }
        }
    }
    let scale = |pair| pairs.state(pair, Side::Leader).0[0];
    assert!(errors_off((0..PAIRS).map(scale), 0.0) < 4.0);
    assert!(errors_off((0..PAIRS).map(|pair| f64::from(scale(pair) < -3.0)), 0.022_750_13) < 4.0);
    assert!(errors_off(plain.states.position.column(0).iter().copied(), 0.0) > 6.0);
    let deep = Vec::from_iter((0..PAIRS).filter(|&pair| (-3.5..-3.0).contains(&starts[(2 * pair, 0)])));
    assert!(10 * deep.iter().filter(|&&pair| scale(pair) == starts[(2 * pair, 0)]).count() < deep.len());
}

/// The ratio of a wider normal's density to the proposals' has mean 1 only if they are drawn as they are weighed.
#[test]
fn heavy_proposals_have_the_density_that_is_claimed() {
    let heavy = Mixture { has_heavy_tails: true, ..Mixture::default() };
    for dim in [1, 4] {
        let reference = Reference::standard(dim);
        let draws = heavy.draw(&reference, 10 * PAIRS, &mut Stream::from_seed(1));
        let errors = |claimed: &Mixture| {
            let ratios = draws.rows().into_iter().zip(claimed.log_densities(&reference, &draws));
            errors_off(ratios.map(|(z, own)| (-z.dot(&z) / 8.0 - own).exp() / 2f64.powi(dim as i32)), 1.0)
        };
        assert!(errors(&heavy) < 4.0 && errors(&Mixture::default()) > 6.0, "{dim}");
    }
}
