use rand_distr::{Binomial, Distribution, Poisson};
use serde::{Deserialize, Serialize};
use ububu_core::{Result, Stream, require};

/// A stratified level that expects this many replicas runs a fixed number of them.
pub(crate) const FIXED_FROM: f64 = 8.0;

/// How the number of replicas at each level is drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sampling {
    /// A level that expects 8 replicas or more runs a fixed number. Each deeper one runs a Poisson number.
    #[default]
    Stratified,
    /// Each replica draws its own level, so that the replicas are identically distributed.
    SingleTerm,
}

/// How many replicas each level expects: for one at level 0, level l ≥ 1 expects p₁ φ^−(l−1).
///
/// If the cost doubles and the mean square of D_l falls by r a level, the estimate has a finite cost and
/// variance for 2 < φ < r. The best choice is near √(2r).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LevelLaw {
    /// p₁. Zero runs level 0 alone.
    pub first_share: f64,
    /// φ.
    pub decay: f64,
    /// Fixed or random counts.
    pub sampling: Sampling,
}

/// One level's part in a stage.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub count: u64,
    /// The mean of `count`, by which the level's sum is divided.
    pub expected: f64,
    pub fixed: bool,
}

impl Quota {
    pub fn fixed(count: u64) -> Self {
        Self { count, expected: count as f64, fixed: true }
    }
}

impl LevelLaw {
    /// The default law with p₁ = `first_share` and φ = `decay`.
    pub fn stratified(first_share: f64, decay: f64) -> Self {
        Self { first_share, decay, sampling: Sampling::Stratified }
    }

    /// For a hierarchy whose level 0 is already unbiased.
    pub fn single_level() -> Self {
        Self::stratified(0.0, 4.0)
    }

    /// Refuses a law whose expected cost is not finite.
    pub fn validate(&self) -> Result<()> {
        require((0.0..=100.0).contains(&self.first_share), "first_share", "from 0 to 100", self.first_share)?;
        require(self.decay > 2.0 && self.decay <= 1e6, "decay", "above 2 and at most 1e6", self.decay)
    }

    /// The replicas that `level` expects for each one at level 0.
    pub fn share(&self, level: u32) -> f64 {
        if level == 0 { 1.0 } else { self.first_share * self.decay.powf(1.0 - f64::from(level)) }
    }

    /// The total share of `level` and all deeper ones.
    fn share_from(&self, level: u32) -> f64 {
        self.share(level) + self.share(level + 1) / (1.0 - 1.0 / self.decay)
    }

    /// Draws the count of each level, for a stage that expects `replicas` at level 0.
    pub(crate) fn draw(&self, replicas: u64, stream: &mut Stream) -> Vec<Quota> {
        let expected = |level: usize| replicas as f64 * self.share(level as u32);
        let mut quotas = Vec::new();
        // The replicas with a random level, and what makes a level's expected count exact.
        let (mut unplaced, rounding) = match self.sampling {
            Sampling::Stratified => {
                while quotas.is_empty() || expected(quotas.len()) >= FIXED_FROM {
                    quotas.push(Quota::fixed(expected(quotas.len()).ceil() as u64));
                }
                let rest = replicas as f64 * self.share_from(quotas.len() as u32);
                (Poisson::new(rest).map_or(0.0, |poisson| poisson.sample(stream.generator())) as u64, 1.0)
            }
            Sampling::SingleTerm => {
                let total = replicas as f64 * self.share_from(0);
                (total.ceil() as u64, total.ceil() / total)
            }
        };
        // Each level keeps a binomial part of the replicas that reach it. No level is the last.
        while unplaced > 0 {
            let level = quotas.len();
            let keep = self.share(level as u32) / self.share_from(level as u32);
            let count = Binomial::new(unplaced, keep).map_or(unplaced, |law| law.sample(stream.generator()));
            quotas.push(Quota { count, expected: expected(level) * rounding, fixed: false });
            unplaced -= count;
        }
        quotas
    }
}
