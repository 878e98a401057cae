use ububu_core::ndarray::Array2;
use ububu_core::{Error, Result};
use ububu_mlmc::{Block, Budget, Hierarchy, Job, LevelLaw, Moments, Sampling, Scheduler, Sum, Telescope};

/// D_l is 4⁻ˡ times an exponential variable, so the sum is 4/3. The second output is −2 D_l.
struct Quarters;

const TRUTH: f64 = 4.0 / 3.0;

impl Hierarchy for Quarters {
    type Extra = ();

    fn outputs(&self) -> usize {
        2
    }

    fn paired_outputs(&self) -> Vec<(usize, usize)> {
        vec![(0, 1)]
    }

    fn block_width(&self, _: u32) -> usize {
        7
    }

    fn run_block(&self, mut block: Block<'_>, _: &Job<'_>) -> Result<()> {
        for mut row in block.differences.rows_mut() {
            row[0] = -(-block.stream.uniform()).ln_1p() * 0.25f64.powi(block.level as i32);
            row[1] = -2.0 * row[0];
        }
        Ok(())
    }
}

fn runs(law: LevelLaw, budget: Budget, count: u64) -> Vec<Sum<()>> {
    let scheduler = Scheduler::new(Some(1), &()).unwrap();
    (0..count).map(|seed| Telescope::new(law, seed).run(&Quarters, budget, &scheduler).unwrap()).collect()
}

fn spread(runs: &[Sum<()>], value: impl Fn(&Sum<()>) -> f64) -> Moments {
    Moments::of(&Array2::from_shape_fn((runs.len(), 1), |(run, _)| value(&runs[run])), &[])
}

/// How many standard errors the mean of `value` lies from `truth`.
fn errors_off(runs: &[Sum<()>], truth: f64, value: impl Fn(&Sum<()>) -> f64) -> f64 {
    let moments = spread(runs, value);
    (moments.mean(0) - truth).abs() / (moments.variance(0) / runs.len() as f64).sqrt()
}

fn law(sampling: Sampling) -> LevelLaw {
    LevelLaw { first_share: 0.3, decay: 3.0, sampling }
}

#[test]
fn tiny_runs_and_their_variances_are_unbiased() {
    for (sampling, replicas) in
        [(Sampling::Stratified, 4), (Sampling::Stratified, 40), (Sampling::SingleTerm, 4)]
    {
        let runs = runs(law(sampling), Budget::Replicas(replicas), 40_000);
        assert!(errors_off(&runs, TRUTH, |sum| sum.estimate(0).value) < 4.0, "{sampling:?}");
        let excess = |sum: &Sum<()>| sum.unbiased_variance(0) - (sum.estimate(0).value - TRUTH).powi(2);
        assert!(errors_off(&runs, 0.0, excess) < 4.0, "{sampling:?}");
        assert!(runs.iter().all(|sum| (sum.covariance(0) + 2.0 * sum.unbiased_variance(0)).abs() < 1e-9));

        // The test has power: leaving out levels 3 and deeper, which few runs reach, fails it.
        let capped = |sum: &Sum<()>| {
            let levels = sum.stages()[0].levels.iter().take(3);
            levels.map(|level| level.moments.mean(0) * level.moments.count() as f64 / level.expected()).sum()
        };
        assert!(errors_off(&runs, TRUTH, capped) > 4.0, "{sampling:?}");
    }
}

#[test]
fn weighted_stages_are_unbiased_where_pooled_ones_are_not() {
    let budget = Budget::Precision { precision: 0.5, variance_forecast: 4.0, least_replicas: 4 };
    let runs = runs(LevelLaw::single_level(), budget, 20_000);
    assert!(runs.iter().any(|sum| sum.stages().len() == 3));
    assert!(
        runs.iter()
            .all(|sum| (sum.stages().iter().map(|stage| stage.weight).sum::<f64>() - 1.0).abs() < 1e-12)
    );
    assert!(errors_off(&runs, 1.0, |sum| sum.estimate(0).value) < 4.0);
    assert!(errors_off(&runs, 1.0, |sum| sum.pooled(0).unwrap().mean(0)) > 8.0);
}

#[test]
fn a_precision_is_met_even_if_the_forecast_is_three_times_too_low() {
    // The second output's variance is about 5.2 for each replica at level 0.
    let budget = Budget::Precision { precision: 0.04, variance_forecast: 1.7, least_replicas: 128 };
    let runs = runs(law(Sampling::Stratified), budget, 500);
    let misses = runs.iter().filter(|sum| sum.estimate(1).variance.sqrt() > 0.04).count();
    assert!(misses <= 15, "{misses} misses");
    assert!(spread(&runs, Sum::effective_size).mean(0) < 1.6 * 5.2 / 0.04f64.powi(2));
}

#[test]
fn a_forecast_that_is_far_too_low_is_made_up_by_degrees() {
    let budget = Budget::Precision { precision: 0.01, variance_forecast: 0.02, least_replicas: 128 };
    for sum in runs(LevelLaw::single_level(), budget, 20) {
        let (_, earlier) = sum.stages().split_last().unwrap();
        assert!(earlier.len() >= 3, "{} stages", earlier.len() + 1);
        let mut total = earlier[0].size();
        for stage in &earlier[1..] {
            assert!(stage.size() <= 3.0 * total + 1.0);
            total += stage.size();
        }
    }
}

#[test]
fn the_allowance_for_skew_mends_a_small_runs_interval() {
    let runs = runs(LevelLaw::single_level(), Budget::Replicas(16), 20_000);
    let covers = |(low, high): (f64, f64)| f64::from(low < 1.0 && 1.0 < high);
    let skewed = spread(&runs, |sum| covers(sum.estimate(0).interval(0.95))).mean(0);
    let symmetric = |sum: &Sum<()>| ububu_mlmc::Estimate { skewness: 0.0, ..sum.estimate(0) }.interval(0.95);
    let symmetric = spread(&runs, |sum| covers(symmetric(sum))).mean(0);
    assert!((0.93..0.97).contains(&skewed) && symmetric < 0.925, "{skewed} and {symmetric}");
}

/// D_l is exactly 2⁻ˡ, so all of the error comes from the random counts.
struct Halves;

impl Hierarchy for Halves {
    type Extra = ();

    fn outputs(&self) -> usize {
        1
    }

    fn run_block(&self, mut block: Block<'_>, _: &Job<'_>) -> Result<()> {
        block.differences.fill(0.5f64.powi(block.level as i32));
        Ok(())
    }
}

#[test]
fn a_stage_that_draws_no_deep_level_still_allows_for_them() {
    let (law, scheduler) = (LevelLaw::stratified(0.5, 8f64.sqrt()), Scheduler::new(Some(1), &()).unwrap());
    let run = |seed| Telescope::new(law, seed).run(&Halves, Budget::Replicas(16), &scheduler).unwrap();
    let runs: Vec<_> = (0..2000).map(run).collect();
    assert!(runs.iter().any(|sum| sum.stages()[0].levels.len() == 2));
    assert!(
        runs.iter().all(|sum| (sum.estimate(0).value - 2.0).abs() < 4.0 * sum.estimate(0).variance.sqrt())
    );
}

#[test]
fn skewness_is_that_of_a_mean_of_exponentials() {
    let runs = runs(LevelLaw::single_level(), Budget::Replicas(10_000), 100);
    assert!(errors_off(&runs, 2.0 / 100.0, |sum| sum.estimate(0).skewness) < 4.0);
}

#[test]
fn a_law_with_infinite_cost_is_refused() {
    let scheduler = Scheduler::new(Some(1), &()).unwrap();
    let outcome =
        Telescope::new(LevelLaw::stratified(0.5, 2.0), 1).run(&Quarters, Budget::Replicas(10), &scheduler);
    assert!(matches!(outcome, Err(Error::Input(message)) if message.contains("decay must be above 2")));
}

#[test]
fn an_extension_that_could_never_end_is_refused_at_once() {
    let (scheduler, mut progress) = (Scheduler::new(Some(1), &()).unwrap(), ububu_mlmc::Progress::default());
    let telescope = Telescope::new(LevelLaw::single_level(), 1);
    telescope.resume(&Quarters, Budget::Replicas(100), &scheduler, &mut progress, &mut |_| Ok(())).unwrap();
    progress.extend(1e-14);
    let budget = Budget::Precision { precision: 1e-8, variance_forecast: 4.0, least_replicas: 4 };
    let outcome = telescope.resume(&Quarters, budget, &scheduler, &mut progress, &mut |_| panic!("it began"));
    assert!(matches!(outcome, Err(Error::Input(message)) if message.contains("the limit is")));
}
