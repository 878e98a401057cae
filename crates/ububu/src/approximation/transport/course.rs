//! When to fit a map again, which to keep, and when to stop. It sees only numbers.
//!
//! Short rounds go on while maps clearly improve. Long ones then refine the map, for as long as they cost little beside
//! what a better one could save the run.

use ububu_core::Result;

use super::fitter::{CLEAR_GAIN, TRAVELLING_FITS};

/// Budget: the iterations of the first rounds, and of each later one.
const SHORT: [usize; 7] = [6, 6, 8, 8, 12, 16, 24];
const LONG: usize = 32;
/// Budget: all the rounds.
const MOST_ROUNDS: usize = 24;
/// Budget: the rounds in a row in which no map beats a Gaussian.
const MOST_VAIN_ROUNDS: usize = 5;
/// Budget: the rounds in which chains must settle.
const MOST_UNSETTLED_ROUNDS: usize = 12;
/// A long round and its fit take about as long as half this many gradients, and refining wins about half of the saving.
const LONG_ROUND_COST: f64 = 50_000.0;
/// Budget: long rounds may fail to give a better map so many times in a row, or until they cost this share of the saving.
const IDLE: (f64, f64) = (2.0, 0.1);
/// A smaller misfit is as good as none. It costs about 3% of the proposals.
const NO_MISFIT: f64 = 0.12;

/// What one round's states showed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Showing {
    /// The misfit of the map that the chains ran under, if it was not the identity.
    pub misfit: Option<f64>,
    /// That of the plain Gaussian.
    pub plain_misfit: f64,
    /// That of the best map so far, if there is one.
    pub best_misfit: Option<f64>,
    pub is_settled: bool,
}

impl Showing {
    /// The map's misfit, if it is clearly below the Gaussian's.
    fn gain(&self) -> Option<f64> {
        self.misfit.filter(|&misfit| misfit < CLEAR_GAIN * self.plain_misfit)
    }
}

/// What follows a round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Next {
    /// A fit to the round's states, and to those of the round before if they are `pooled`.
    Fit {
        is_pooled: bool,
    },
    /// A longer round under the same map, since a fit to so few states would be no better than the last.
    Repeat,
    /// The map helps, but chains do not settle under it.
    Unsettled,
    Stop,
}

/// The rounds so far.
#[derive(Default)]
pub(super) struct Course {
    rounds: usize,
    last: Option<Showing>,
    /// Whether the chains have ever been settled.
    has_arrived: bool,
    /// The rounds in a row in which no map beat a Gaussian.
    vain: usize,
    /// The long rounds that have refined the map, and how many in a row have not improved it.
    refinements: usize,
    idle: usize,
}

impl Course {
    /// Those of the next round.
    pub fn iterations(&self) -> usize {
        *SHORT.get(self.rounds).filter(|_| self.refinements == 0).unwrap_or(&LONG)
    }

    /// Only a map that was fitted to settled chains can be trusted in the tails. Once chains have arrived, a long round that
    /// seems unsettled has only been to a long tail.
    fn is_trusted(&self, showing: &Showing) -> bool {
        let was_settled = self.last.is_some_and(|last| last.is_settled);
        showing.is_settled && (was_settled || (self.has_arrived && self.rounds > SHORT.len()))
    }

    /// Whether the round's map is the best so far.
    pub fn keeps(&self, showing: &Showing) -> bool {
        self.is_trusted(showing)
            && showing.gain().is_some_and(|own| showing.best_misfit.is_none_or(|best| own < best))
    }

    /// `saving` measures the gradients that a perfect map would save the run.
    pub fn next(&mut self, showing: Showing, saving: impl FnOnce() -> Result<f64>) -> Result<Next> {
        let (is_trusted, has_best) = (self.is_trusted(&showing), showing.best_misfit.is_some());
        let misfit = |showing: Showing| showing.misfit.unwrap_or(showing.plain_misfit);
        let (now, before) = (misfit(showing), self.last.replace(showing).map_or(f64::INFINITY, misfit));
        let has_gained = showing.gain().is_some();
        self.vain = if has_gained || self.rounds == 0 { 0 } else { self.vain + 1 };
        self.rounds += 1;
        self.has_arrived |= showing.is_settled;

        let is_clearly_below = |a: f64, b: f64| a + NO_MISFIT < CLEAR_GAIN * b;
        // One unlucky fit must not be the only one to choose from.
        let is_changing = is_clearly_below(now, before) || (!has_best && is_clearly_below(before, now));
        let has_converged = is_trusted && !(has_gained && is_changing);
        // Chains that are still unsettled after so long are slow, and not on their way. Their states are all of use.
        let fit = Next::Fit { is_pooled: is_trusted || self.rounds > TRAVELLING_FITS + 1 };
        if self.rounds >= MOST_ROUNDS || self.vain >= MOST_VAIN_ROUNDS {
            return Ok(Next::Stop);
        } else if self.rounds > MOST_UNSETTLED_ROUNDS && !self.has_arrived {
            return Ok(if has_gained { Next::Unsettled } else { Next::Stop });
        } else if !has_converged && self.refinements == 0 {
            return Ok(fit);
        }

        let has_improved = has_gained && now < CLEAR_GAIN.sqrt() * showing.best_misfit.unwrap_or(before);
        self.idle = if has_improved || self.refinements <= 1 { 0 } else { self.idle + 1 };
        self.refinements += 1;
        let rounds = saving()? / LONG_ROUND_COST;
        // It takes two long rounds to judge one refined map.
        Ok(
            if rounds < (self.refinements as f64).max(2.0) || self.idle as f64 >= IDLE.0.max(IDLE.1 * rounds)
            {
                Next::Stop
            } else if self.refinements == 1 {
                Next::Repeat
            } else {
                fit
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What follows each round, up to the stop, where maps have these `misfits` in turn and then the last for ever. A
    /// Gaussian's is 10.
    fn course(misfits: &[f64], is_settled: bool, saving: f64) -> Vec<Next> {
        let (mut course, mut best_misfit, mut steps) = (Course::default(), None, Vec::new());
        while steps.last() != Some(&Next::Stop) {
            let misfit = steps.len().checked_sub(1).map(|fit| misfits[fit.min(misfits.len() - 1)]);
            let showing = Showing { misfit, plain_misfit: 10.0, best_misfit, is_settled };
            best_misfit = if course.keeps(&showing) { misfit } else { best_misfit };
            steps.push(course.next(showing, || Ok(saving)).unwrap());
        }
        steps
    }

    #[test]
    fn a_map_is_refined_only_as_far_as_that_could_pay() {
        let rounds = |misfits: &[f64], saving| course(misfits, true, saving).len();
        assert_eq!(rounds(&[0.1], 0.0), 3);
        assert_eq!(rounds(&[9.0], 0.0), 2);
        assert_eq!(rounds(&[4.0, 2.0, 1.0], 0.0), 5);
        assert_eq!(course(&[4.0], true, 2e5)[2], Next::Repeat);
        assert_eq!([1e4, 2e5, 4e6].map(|saving| rounds(&[4.0], saving)), [3, 6, 12]);
        assert_eq!(rounds(&[4.0], f64::INFINITY), MOST_ROUNDS);
    }

    #[test]
    fn a_map_that_helps_is_not_lost_to_chains_that_never_settle() {
        assert!(course(&[4.0], false, 0.0).contains(&Next::Unsettled));
        assert_eq!(course(&[9.0], false, 0.0).len(), 1 + MOST_VAIN_ROUNDS);
    }
}
