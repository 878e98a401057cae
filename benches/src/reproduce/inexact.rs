//! UBUBU with SVRG and approximate gradients.

use ububu::biased::Sampler;
use ububu::{Estimates, Estimator, Method, Settings, Target};
use ububu_models::Family;
use ububu_tests::catalogue::case;
use ububu_tests::generated::Recipe;
use ububu_tests::statistics::largest;

use super::{Outcome, Panel, Series, Size, randomised_hmc, trusted, tuned_step};

/// Each method, with the published fall of its level variances.
const METHODS: [(Method, f64); 3] =
    [(Method::UbubuSvrg, 8.0), (Method::UbubuApprox, 4.0), (Method::Ububu, 16.0)];

/// Default runs against the reference answer, and the variance of each level's differences.
pub fn german_credit(size: Size) -> Outcome<Vec<Panel>> {
    let Some(problem) = (case("german_credit").build)() else { return Ok(Vec::new()) };
    println!("\nGerman credit. The worst miss is over 49 means and 49 sds, in combined standard errors.\n");
    println!("| method | passes | worst miss | fall a level | published |\n|{}", "---|".repeat(5));
    let series = |(method, published): (Method, f64)| {
        let estimator = Estimator::new(&*problem.target).method(method).seed(1);
        let run = trusted(estimator.run()?)?;
        let miss = largest(run.quantities.iter().zip(problem.truth()).flat_map(|(ours, truth)| {
            [
                (ours.mean - truth.mean) / ours.se.hypot(truth.se),
                (ours.sd - truth.sd) / ours.sd_se.hypot(truth.sd_se),
            ]
            .map(f64::abs)
        }));

        // Far more deep replicas than a run needs, so that their variances can be measured. The rates are those
        // of one state: a long average can fall faster.
        let settings =
            Settings { samples: Some(1), first_share: Some(1.0), decay: Some(2.5), ..Settings::default() };
        let deep = trusted(estimator.settings(settings).replicas(size.pick(320, 2000)).run()?)?;
        let measured = deep.levels[1..].iter().filter(|level| level.replicas >= 8);
        let points: Vec<_> =
            measured.filter_map(|level| Some((f64::from(level.level).exp2(), level.variance?))).collect();
        let finest = &points[points.len() - 3..];
        let fall = (-Series::new("", finest.to_vec()).slope()).exp2();
        println!("| {method} | {} | {miss:.1} | {fall:.1} | {published} |", run.gradient_evaluations);
        let (end, last) = finest[2];
        let published =
            points.iter().map(|&(steps, _)| (steps, last * (end / steps).powf(published.log2()))).collect();
        Ok(Series { label: method.to_string(), points, published })
    };
    Ok(vec![Panel {
        title: "German credit (dashed: published rates)".into(),
        axes: ["steps for each one at level 0", "variance of a level's difference"],
        series: METHODS.into_iter().map(series).collect::<Outcome<_>>()?,
    }])
}

/// Row gradients per effective sample of the worst coefficient, and in set-up, on a growing logistic regression.
pub fn against_rows(size: Size) -> Outcome<Vec<Panel>> {
    println!("\nRow gradients on a logistic regression with 5 coefficients.\n");
    println!("| rows | method | per effective sample | set-up |\n|{}", "---|".repeat(4));
    let labels = METHODS.map(|(method, _)| method.name()).into_iter().chain(["randomised HMC"]);
    let [mut sampling, mut set_up] =
        [(); 2].map(|()| Vec::from_iter(labels.clone().map(|label| Series::new(label, Vec::new()))));
    for rows in (3..=size.pick(4, 6)).map(|power| 10usize.pow(power)) {
        let (model, at) = (Recipe::new(Family::Bernoulli, rows, 4).model(), rows as f64);
        let replicas = (size.pick(1_000_000, 20_000_000) / rows as u64).clamp(48, 2000);
        let run = |method| trusted(Estimator::new(&model).method(method).replicas(replicas).seed(1).run()?);
        let runs = METHODS.into_iter().map(|(method, _)| run(method)).collect::<Outcome<Vec<_>>>()?;
        let costs = runs.iter().map(passes).chain([hmc_passes(&model, &runs[2], replicas as usize)?]);
        for ((sampling, set_up), (each, once)) in sampling.iter_mut().zip(&mut set_up).zip(costs) {
            println!("| {rows} | {} | {:.2e} | {:.1e} |", sampling.label, at * each, at * once);
            sampling.points.push((at, at * each));
            set_up.points.push((at, at * once));
        }
    }
    println!("\n| method | power of n | published |\n|---|---|---|");
    for (series, published) in sampling.iter().zip(["0", "0", "", "1"]) {
        println!("| {} | {:.2} | {published} |", series.label, series.slope());
    }
    Ok(vec![
        Panel { title: "Each effective sample".into(), axes: ["rows", "row gradients"], series: sampling },
        Panel { title: "Set-up".into(), axes: ["rows", "row gradients"], series: set_up },
    ])
}

/// A run's passes over the data for each effective sample, and in tuning.
fn passes(run: &Estimates) -> (f64, f64) {
    let main: u64 = run.levels.iter().map(|level| level.gradient_evaluations).sum();
    let worst = largest(run.quantities.iter().map(|quantity| (quantity.se / quantity.sd).powi(2)));
    (main as f64 * worst, (run.gradient_evaluations - main) as f64)
}

/// The same for randomised HMC, whitened by UBUBU's reference. Its set-up is the tuning that gave that, and
/// leaves out the search for a step size.
fn hmc_passes(model: &dyn Target, exact: &Estimates, chains: usize) -> Outcome<(f64, f64)> {
    let plan = Estimator::new(model).method(Method::Ububu).seed(1).plan()?;
    let sampler = |step_size| {
        Sampler::new(model, randomised_hmc(step_size)).preconditioner(plan.reference()).burn_in(0)
    };
    let step_size = tuned_step(1.2, 0.65, |step_size| sampler(step_size).chains(8).samples(20))?;
    let averages = sampler(step_size).chains(chains).samples(100).averages()?;
    let errors = averages.standard_errors();
    let worst =
        largest(errors.iter().zip(&exact.quantities).map(|(error, quantity)| (error / quantity.sd).powi(2)));
    Ok((averages.run.gradient_evaluations as f64 * worst, passes(exact).1))
}
