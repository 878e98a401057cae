use crate::law::{FIXED_FROM, Quota};
use crate::{Estimate, LevelLaw, Moments, Sampling};

/// The replicas of one level in one stage.
#[derive(Clone, Debug)]
pub struct Level<E> {
    /// Their moments.
    pub moments: Moments,
    /// Their merged by-products.
    pub extra: E,
    /// The work that they [spent](crate::Job::spend).
    pub work: u64,
    pub(crate) quota: Quota,
}

impl<E> Level<E> {
    /// What the level's sum is divided by: the number of replicas that it expected.
    pub fn expected(&self) -> f64 {
        self.quota.expected
    }

    /// The level's term in the telescoping sum.
    fn term(&self, output: usize) -> f64 {
        self.moments.mean(output) * self.quota.count as f64 / self.quota.expected
    }

    /// The covariance of two terms. With a random count the means add to it.
    fn covariance(&self, central_sum: f64, a: usize, b: usize) -> f64 {
        let Quota { count, expected, fixed } = self.quota;
        if fixed {
            central_sum / self.moments.degrees_of_freedom() / expected
        } else {
            (central_sum + count as f64 * self.moments.mean(a) * self.moments.mean(b)) / expected.powi(2)
        }
    }

    fn third_cumulant(&self, output: usize) -> f64 {
        let (squares, cubes) = self.moments.central_sums(output);
        let mean = if self.quota.fixed { 0.0 } else { self.moments.mean(output) };
        (cubes + 3.0 * mean * squares + self.quota.count as f64 * mean.powi(3)) / self.quota.expected.powi(3)
    }
}

/// One unbiased telescoping sum, whose size and weight were fixed before it ran.
#[derive(Clone, Debug)]
pub struct Stage<E> {
    /// Its weight in the [`Sum`].
    pub weight: f64,
    /// Its levels, from 0 to the deepest that ran.
    pub levels: Vec<Level<E>>,
    pub(crate) law: LevelLaw,
}

impl<E> Stage<E> {
    /// The number of replicas that level 0 expected.
    pub fn size(&self) -> f64 {
        self.levels[0].expected()
    }

    /// The number of replicas among which a level's own were placed, and whether that number was fixed in advance.
    pub fn fixed_total(&self, level: &Level<E>) -> (f64, bool) {
        match self.law.sampling {
            Sampling::Stratified => (level.quota.count as f64, level.quota.fixed),
            Sampling::SingleTerm => (self.replicas() as f64, true),
        }
    }

    fn value(&self, output: usize) -> f64 {
        self.levels.iter().map(|level| level.term(output)).sum()
    }

    fn replicas(&self) -> u64 {
        self.levels.iter().map(|level| level.quota.count).sum()
    }

    fn covariance(&self, a: usize, b: usize, central_sum: impl Fn(&Moments) -> f64) -> f64 {
        let sum: f64 =
            self.levels.iter().map(|level| level.covariance(central_sum(&level.moments), a, b)).sum();
        match self.law.sampling {
            Sampling::Stratified => sum,
            // The counts add up to a fixed total, which takes the overall mean out again.
            Sampling::SingleTerm => {
                let count = self.replicas() as f64;
                (count * sum - self.value(a) * self.value(b)) / (count - 1.0).max(1.0)
            }
        }
    }

    /// The estimate's variance and third cumulant, and Σ variance² / degrees of freedom over its parts.
    fn errors(&self, output: usize) -> (f64, f64, f64) {
        let squares = |moments: &Moments| moments.central_sums(output).0;
        let variance = self.covariance(output, output, squares).max(0.0);
        let mut third: f64 = self.levels.iter().map(|level| level.third_cumulant(output)).sum();
        let (mut spread, mut random) = (0.0, variance);
        for level in self.levels.iter().filter(|level| level.quota.fixed) {
            let part = level.covariance(squares(&level.moments), output, output);
            spread += part * part / level.moments.degrees_of_freedom();
            random -= part;
        }
        let unseen = (self.forecast_variance(output) - random).max(0.0);
        let freedom = match self.law.sampling {
            Sampling::Stratified => FIXED_FROM,
            Sampling::SingleTerm => {
                let (count, value) = (self.replicas() as f64, self.value(output));
                third -=
                    3.0 * value * variance * (count - 1.0) / count.powi(2) + value.powi(3) / count.powi(2);
                (count - 1.0).max(1.0)
            }
        };
        (variance + unseen, third, spread + (random + unseen).powi(2) / freedom)
    }

    /// The variance that the levels with random counts should have, if mean squares go on falling by φ²/2
    /// from the last fixed level. A stage that drew few of them lacks both their correction and their
    /// variance, so its own estimate cannot be the only one.
    fn forecast_variance(&self, output: usize) -> f64 {
        let last = self.levels.iter().skip(1).rfind(|level| level.quota.fixed);
        last.map_or(0.0, |level| {
            level.moments.mean_square(output) / level.expected() / (0.5 * self.law.decay - 1.0)
        })
    }
}

/// The weighted mean of a run's stages. Stages are never pooled, since a later stage's size depends on an
/// earlier one's replicas.
#[derive(Clone, Debug)]
pub struct Sum<E> {
    pub(crate) stages: Vec<Stage<E>>,
    pub(crate) pairs: Vec<(usize, usize)>,
}

impl<E> Sum<E> {
    /// The stages, in the order that they ran.
    pub fn stages(&self) -> &[Stage<E>] {
        &self.stages
    }

    /// The number of replicas, over all stages and levels.
    pub fn replicas(&self) -> u64 {
        self.stages.iter().map(Stage::replicas).sum()
    }

    /// The number of level-0 replicas in one stage that would be as precise as these stages together.
    pub fn effective_size(&self) -> f64 {
        1.0 / self.weighted().map(|(weight, stage)| weight * weight / stage.size()).sum::<f64>()
    }

    /// The sum of the stages' weights.
    pub fn total_weight(&self) -> f64 {
        self.stages.iter().map(|stage| stage.weight).sum()
    }

    /// The stages with weights that add up to 1, as a finished run's already do.
    fn weighted(&self) -> impl Iterator<Item = (f64, &Stage<E>)> {
        let total = self.total_weight();
        self.stages.iter().map(move |stage| (stage.weight / total, stage))
    }

    /// Every level's by-product, with the factor that a sum over that level's replicas has in the estimate.
    pub fn extras(&self) -> impl Iterator<Item = (f64, &E)> {
        self.weighted().flat_map(|(weight, stage)| {
            stage.levels.iter().map(move |level| (weight / level.expected(), &level.extra))
        })
    }

    /// The moments of one level over all stages, for diagnostics. `None` if no stage went so deep.
    pub fn pooled(&self, level: usize) -> Option<Moments> {
        let mut levels = self.stages.iter().filter_map(|stage| stage.levels.get(level));
        let mut pooled = levels.next()?.moments.clone();
        levels.for_each(|level| pooled.merge(&level.moments, &self.pairs));
        Some(pooled)
    }

    /// The estimate of one output.
    pub fn estimate(&self, output: usize) -> Estimate {
        let (mut value, mut variance, mut third, mut spread) = (0.0, 0.0, 0.0, 0.0);
        for (weight, stage) in self.weighted() {
            let errors = stage.errors(output);
            value += weight * stage.value(output);
            variance += weight.powi(2) * errors.0;
            third += weight.powi(3) * errors.1;
            spread += weight.powi(4) * errors.2;
        }
        Estimate::new(value, variance, third, spread)
    }

    /// An unbiased estimate of an output's variance, with no allowance for levels that were not drawn.
    pub fn unbiased_variance(&self, output: usize) -> f64 {
        self.weighted_covariance(output, output, |moments| moments.central_sums(output).0)
    }

    /// The covariance of the two estimates in this one of the [paired
    /// outputs](crate::Hierarchy::paired_outputs).
    pub fn covariance(&self, pair: usize) -> f64 {
        let (a, b) = self.pairs[pair];
        self.weighted_covariance(a, b, |moments| moments.central_product(pair))
    }

    fn weighted_covariance(&self, a: usize, b: usize, central_sum: impl Fn(&Moments) -> f64) -> f64 {
        self.weighted().map(|(weight, stage)| weight * weight * stage.covariance(a, b, &central_sum)).sum()
    }
}
