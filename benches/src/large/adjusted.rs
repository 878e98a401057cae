//! A Metropolis-adjusted check that shares no integrator, control variate or accumulator with the estimator.
//!
//! It is HMC that rotates exactly under a Gaussian and kicks by the rest. The Gaussian only shapes proposals,
//! and its marginal variances are never used.

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;
use ububu::base::{Potential, Stream, Whitened, flat_mut};
use ububu::{Estimates, Reference, Target};

use crate::reproduce::Outcome;

const BLOCKS: u64 = 2;
const WIDTH: usize = 8;
const BURN_IN: usize = 10;

/// The Gaussian with the estimated means, and the target's curvature there.
pub fn gaussian_at_means(target: &dyn Target, result: &Estimates) -> ububu::Result<Reference> {
    let means: Vec<_> = result.quantities[..target.dim()].iter().map(|one| one.mean).collect();
    if let Some(hessian) = target.sparse_hessian(&means)? {
        return Reference::from_sparse_precision(means, &-hessian);
    }
    let hessian = target.hessian(&means)?.ok_or(ububu::Error::Input("the check needs a Hessian".into()))?;
    Reference::from_large_precision(means, -hessian)
}

/// Prints how far the coordinates' means and variances lie from those of 16 chains, each of which makes
/// `draws` moves of `steps` gradients after its burn-in.
pub fn compare(
    target: &dyn Target,
    result: &Estimates,
    reference: &Reference,
    draws: usize,
    steps: usize,
) -> Outcome<()> {
    let run = |block| run_block(target, reference, draws, steps, Stream::from_seed(block));
    let blocks = (0..BLOCKS).into_par_iter().map(run).collect::<ububu::Result<Vec<_>>>()?;
    let accepted = blocks.iter().map(|block| block.1).sum::<f64>() / BLOCKS as f64;
    println!("\nHMC: {} chains of {draws} draws, {accepted:.2} accepted", BLOCKS as usize * WIDTH);
    let ours = &result.quantities[..target.dim()];
    let sds = Array1::from_iter(ours.iter().map(|one| one.sd));
    for (moment, name) in ["mean, in sds", "variance, relative"].into_iter().enumerate() {
        let parts: Vec<_> = blocks.iter().map(|block| block.0[moment].view()).collect();
        let gaps = ndarray::concatenate(Axis(0), &parts)? / sds.powi(moment as i32 + 1) - moment as f64;
        let chains = gaps.nrows() as f64;
        let own = Array1::from_iter(ours.iter().map(|one| [one.se, 2.0 * one.sd_se][moment] / one.sd));
        let variances = gaps.var_axis(Axis(0), 1.0) / chains + own.pow2();
        let root_mean = |squares: Array1<f64>| (squares.sum() / squares.len() as f64).sqrt();
        let by_chain = gaps.sum_axis(Axis(1)) / ours.len() as f64;
        println!(
            "{name}: root mean square gap {:.4}, against {:.4} from the errors alone; average gap {:.4} ± {:.4}",
            root_mean((gaps.sum_axis(Axis(0)) / chains).pow2()),
            root_mean(variances),
            by_chain.sum() / chains,
            by_chain.std(1.0) / chains.sqrt(),
        );
    }
    // The errors of single coordinates average out along one direction, so this is the sharpest check.
    let skew = -mode(target, reference)? / &sds;
    let along = |block: &([Array2<f64>; 2], f64)| (&block.0[0] / &sds).dot(&skew) / skew.dot(&skew) + 1.0;
    let places = Array1::from_iter(blocks.iter().flat_map(along));
    println!(
        "the mode lies {:.4} sds from our means, as a root mean square; the chains lie {:.3} ± {:.3} of the way from it",
        (skew.dot(&skew) / skew.len() as f64).sqrt(),
        places.sum() / places.len() as f64,
        places.std(1.0) / (places.len() as f64).sqrt(),
    );
    Ok(())
}

/// The mode less the Gaussian's mean, by damped Newton steps with the Gaussian's curvature.
fn mode(target: &dyn Target, reference: &Reference) -> ububu::Result<Array1<f64>> {
    let mut potential = Whitened::new(target, reference);
    let (mut position, mut spare) = (Array2::zeros((1, target.dim())), Array2::zeros((1, target.dim())));
    for _ in 0..20 {
        potential.evaluate(&position, &mut spare, None)?;
        position.scaled_add(-0.5, &spare);
    }
    reference.apply(&position, &mut spare);
    Ok(spare.remove_axis(Axis(0)))
}

/// Each chain's averages of x − μ and of its square, and the share of moves accepted.
fn run_block(
    target: &dyn Target,
    reference: &Reference,
    draws: usize,
    steps: usize,
    mut stream: Stream,
) -> ububu::Result<([Array2<f64>; 2], f64)> {
    let zeros = Array2::zeros((WIDTH, target.dim()));
    let (mut potential, mut sums) = (Whitened::new(target, reference), [zeros.clone(), zeros.clone()]);
    let (mut position, mut gradient, mut energies) = (zeros.clone(), zeros.clone(), [0.0; WIDTH]);
    let (mut velocity, mut offsets, mut accepted) = (zeros.clone(), zeros, 0.0);
    stream.fill_normal(flat_mut(&mut position));
    potential.evaluate(&position, &mut gradient, Some(&mut energies))?;
    // A quarter turn would give an independent draw from the Gaussian.
    let step = std::f64::consts::FRAC_PI_2 / steps as f64;
    for iteration in 0..BURN_IN + draws {
        stream.fill_normal(flat_mut(&mut velocity));
        let before = velocity.pow2().sum_axis(Axis(1));
        let (mut z, mut pull, mut ends) = (position.clone(), gradient.clone(), energies);
        for _ in 0..steps {
            let (sin, cos) = step.sin_cos();
            each_entry(&mut z, &mut velocity, &pull, |z, v, pull| {
                let kicked = *v - 0.5 * step * (pull - *z);
                (*z, *v) = (cos * *z + sin * kicked, cos * kicked - sin * *z);
            });
            potential.evaluate(&z, &mut pull, Some(&mut ends))?;
            each_entry(&mut z, &mut velocity, &pull, |z, v, pull| *v -= 0.5 * step * (pull - *z));
        }
        let after = velocity.pow2().sum_axis(Axis(1));
        for chain in 0..WIDTH {
            let log_ratio = energies[chain] - ends[chain] + 0.5 * (before[chain] - after[chain]);
            // The first moves only carry the chains in from their Gaussian starts, which the test would resist.
            if iteration < BURN_IN / 3 || stream.uniform().ln() < log_ratio {
                position.row_mut(chain).assign(&z.row(chain));
                gradient.row_mut(chain).assign(&pull.row(chain));
                energies[chain] = ends[chain];
                accepted += f64::from(iteration >= BURN_IN) / (WIDTH * draws) as f64;
            }
        }
        if iteration >= BURN_IN {
            reference.apply(&position, &mut offsets);
            sums[0].scaled_add(1.0 / draws as f64, &offsets);
            sums[1].scaled_add(1.0 / draws as f64, &offsets.pow2());
        }
    }
    Ok((sums, accepted))
}

fn each_entry(
    z: &mut Array2<f64>,
    v: &mut Array2<f64>,
    pull: &Array2<f64>,
    update: impl Fn(&mut f64, &mut f64, f64),
) {
    ndarray::Zip::from(z).and(v).and(pull).for_each(|z, v, &pull| update(z, v, pull));
}
