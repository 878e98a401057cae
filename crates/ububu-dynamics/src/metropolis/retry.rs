//! Delayed rejection for trajectories that diverge (Modi, Barnett and Carpenter, 2024).
//!
//! A step size that suits the bulk is unstable in a narrow place, where a chain would then stick. So a trajectory whose
//! energy rose far is followed again with shorter steps. To keep the kernel reversible, its end is accepted only if a
//! chain that came back from there would have had to shorten its steps as often.

use ndarray::{ArrayRef2, Axis};
use ububu_core::{Potential, Result};

use super::{Leapfrog, States, Trajectory};

/// A trajectory has diverged if its energy changed by more than this, which is accepted under once in a hundred.
const DIVERGENCE: f64 = 5.0;
/// Budget: the factors by which the steps are shortened in turn.
const REFINEMENTS: [u32; 2] = [4, 16];

/// Whether a first trajectory with this log ratio is retried. No shorter step helps one that left the support.
fn is_retried(log_ratio: f64) -> bool {
    log_ratio < -DIVERGENCE && log_ratio.is_finite()
}

/// Whether a shorter step was short enough. That is the same in both directions.
fn is_calm(log_ratio: f64) -> bool {
    log_ratio.abs() <= DIVERGENCE
}

impl Leapfrog {
    /// After [`accept`](Self::accept), retries the chains whose trajectories of split HMC diverged.
    pub fn retry(
        &self,
        states: &mut States,
        momenta: &ArrayRef2<f64>,
        uniforms: &[f64],
        potential: &mut dyn Potential,
    ) -> Result<()> {
        let has_diverged = |&(chain, _): &(usize, _)| {
            is_retried(self.log_ratio(chain)) && !self.accepts(chain, uniforms[chain])
        };
        let mut left = Vec::from_iter(self.lanes.iter().copied().filter(has_diverged));
        for (tries, &factor) in REFINEMENTS.iter().enumerate() {
            if left.is_empty() {
                break;
            }
            let finer = Self::refined(states, momenta, &left, factor, potential)?;
            let reversed = -&finer.momenta;
            // Each calm lane, with the first trajectory of its chain.
            let lanes =
                finer.lanes.iter().enumerate().filter(|(_, (start, _))| is_calm(finer.log_ratio(*start)));
            let mut calm = Vec::from_iter(lanes.map(|(lane, &(start, _))| (lane, left[start].1)));
            for &coarser in &REFINEMENTS[..tries] {
                let mut back =
                    Self::refined(&finer.ends, &reversed, &calm, coarser, potential)?.log_ratios.into_iter();
                calm.retain(|_| !back.next().is_some_and(is_calm));
            }
            let back = Self::refined(&finer.ends, &reversed, &calm, 1, potential)?.log_ratios;
            for (&(lane, _), back) in calm.iter().zip(back).filter(|(_, back)| is_retried(*back)) {
                let start = finer.lanes[lane].0;
                let chain = left[start].0;
                // Beyond the first trajectory's chance, the chain's uniform number is as good as a new one.
                if uniforms[chain] - self.log_ratio(chain).exp()
                    < finer.log_ratio(start).exp() * -back.exp_m1()
                {
                    states.copy_chain(chain, &finer.ends, lane);
                }
            }
            let mut log_ratios = finer.log_ratios.into_iter();
            left.retain(|_| !log_ratios.next().is_some_and(is_calm));
        }
        Ok(())
    }

    /// The proposals of some chains, numbered in the order of these `trajectories`, with steps shorter by a `factor`.
    fn refined(
        states: &States,
        momenta: &ArrayRef2<f64>,
        trajectories: &[(usize, Trajectory)],
        factor: u32,
        potential: &mut dyn Potential,
    ) -> Result<Self> {
        let chains = Vec::from_iter(trajectories.iter().map(|&(chain, _)| chain));
        let refined = Vec::from_iter(trajectories.iter().map(|(_, own)| own.refined(factor)).enumerate());
        let (mut leapfrog, momenta) =
            (Self::new(chains.len(), momenta.ncols()), momenta.select(Axis(0), &chains));
        leapfrog.propose(&states.select(&chains), &refined, &momenta.as_standard_layout(), potential)?;
        Ok(leapfrog)
    }
}
