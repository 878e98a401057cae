//! Counts that are zero with the probability zi, and otherwise come from another family.

use ububu_core::Stream;
use ububu_core::simd::{Real, larger, ln};

use crate::regression::kernels::special::logistic;
use crate::regression::likelihood::outcome::{CONSTANTS, Outcome, Rowwise, Terms};

/// zi follows the own parameter of the `Counts`, if they have one. Their normaliser must be zero for a zero.
pub(crate) struct ZeroInflated<Counts>(pub Counts);

impl<Counts: Rowwise> Rowwise for ZeroInflated<Counts> {
    const OWN: usize = Counts::OWN + 1;

    #[inline(always)]
    fn terms<R: Real>(eta: R, response: [R; 2], constants: [R; CONSTANTS]) -> Terms<R> {
        let [.., zi, log_odds, log_rest] = constants;
        let counted = Counts::whole_terms(eta, response, constants);
        // The chance that a zero came from the counts, and the log of e^value + e^log_odds.
        let chance = logistic(counted.value - log_odds);
        let either = larger(log_odds, counted.value) - ln(larger(chance, R::ONE - chance));
        let is_zero = response[0] == R::ZERO;
        let share = if is_zero { chance } else { R::ONE };
        let mut by_own = [share * counted.by_own[0], R::ZERO];
        by_own[Counts::OWN] = R::ONE - share - zi;
        // Beyond its reach the logistic function levels off, and a huge slope must not outweigh that.
        let slope =
            if is_zero & (counted.value - log_odds < -R::REACH) { R::ZERO } else { share * counted.slope };
        Terms { by_own, ..Terms::new(log_rest + if is_zero { either } else { counted.value }, slope) }
    }
}

impl<Counts: Rowwise + Outcome> Outcome for ZeroInflated<Counts> {
    fn constants(&self, own: &[f64], constants: &mut [f64]) {
        let (zi, log_rest) = (own[Counts::OWN], (-own[Counts::OWN]).ln_1p());
        self.0.constants(own, constants);
        constants[CONSTANTS - 3..CONSTANTS].copy_from_slice(&[zi, zi.ln() - log_rest, log_rest]);
    }

    fn normaliser(&self, y: f64, trials: f64, own: &[f64]) -> f64 {
        self.0.normaliser(y, trials, own)
    }

    fn normalisers(&self, own: &[f64]) -> Option<(f64, f64)> {
        self.0.normalisers(own)
    }

    fn expect(&self, etas: &[f64], own: &[f64], means: &mut [f64]) {
        self.0.expect(etas, own, means);
        means.iter_mut().for_each(|mean| *mean *= 1.0 - own[Counts::OWN]);
    }

    fn draw(&self, etas: &[f64], trials: f64, own: &[f64], stream: &mut Stream) -> f64 {
        if stream.uniform() < own[Counts::OWN] { 0.0 } else { self.0.draw(etas, trials, own, stream) }
    }
}
