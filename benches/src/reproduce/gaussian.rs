//! UBUBU as published, and randomised HMC, on Gaussians of growing dimension.

use ububu::base::Stream;
use ububu::biased::Sampler;
use ububu::ndarray::Axis;
use ububu::{Density, Estimator, Method, Settings, Target};
use ububu_models::examples::Gaussian;
use ububu_tests::statistics::largest;

use super::{Outcome, Panel, Series, Size, randomised_hmc, trusted, tuned_step};

/// One published experiment: its settings, and its results as read from the authors' plots.
struct Experiment {
    kappa: f64,
    /// h₀√κ.
    scaled_step: f64,
    burn_in: u64,
    ububu: f64,
    /// The factor on d^¼.
    hmc: f64,
}

const EXPERIMENTS: [Experiment; 2] = [
    Experiment { kappa: 4.0, scaled_step: 1.5, burn_in: 10, ububu: 4.4, hmc: 4.0 },
    Experiment { kappa: 100.0, scaled_step: 2.0, burn_in: 20, ububu: 19.0, hmc: 18.0 },
];

/// Gradients per effective sample of the worst coordinate's mean, against the dimension.
pub fn against_dimension(size: Size) -> Outcome<Vec<Panel>> {
    println!("\nGradients per effective sample on a Gaussian.\n");
    println!("| κ | d | UBUBU | published | randomised HMC | published |\n|{}", "---|".repeat(6));
    let panel = |experiment: &Experiment| {
        let kappa = experiment.kappa;
        let [mut ours, mut hmc] = ["UBUBU", "randomised HMC"].map(|label| Series::new(label, Vec::new()));
        for dim in (1..=size.pick(3, 5)).map(|power| 10usize.pow(power)) {
            // A narrow band of curvatures holds about d/κ coordinates, so fewer runs do as d grows.
            let runs = size.pick(4e3, 4e4) * kappa / dim as f64;
            let (target, at) = (Gaussian::new(dim, kappa)?, dim as f64);
            let costs = [
                ububu_cost(&target, experiment, (runs as u64).clamp(32, size.pick(500, 4000)))?,
                hmc_cost(&target, kappa, (runs as usize / 8).clamp(8, size.pick(200, 1000)))?,
            ];
            let published = [experiment.ububu, experiment.hmc * at.powf(0.25)];
            println!(
                "| {kappa} | {dim} | {:.1} | {:.1} | {:.1} | {:.1} |",
                costs[0], published[0], costs[1], published[1]
            );
            for (index, series) in [&mut ours, &mut hmc].into_iter().enumerate() {
                series.points.push((at, costs[index]));
                series.published.push((at, published[index]));
            }
        }
        println!("| {kappa} | power of d | {:.2} | 0 | {:.2} | 0.25 |", ours.slope(), hmc.slope());
        Ok(Panel {
            title: format!("κ = {kappa} (dashed: published)"),
            axes: ["dimension", "gradients per effective sample"],
            series: vec![ours, hmc],
        })
    };
    EXPERIMENTS.iter().map(panel).collect()
}

fn ububu_cost(target: &Gaussian, experiment: &Experiment, replicas: u64) -> Outcome<f64> {
    let step_size = experiment.scaled_step / experiment.kappa.sqrt();
    let settings = Settings::published(step_size, 1.0, experiment.burn_in, 200);
    let run = trusted(
        Estimator::new(target).method(Method::Ububu).settings(settings).replicas(replicas).seed(1).run()?,
    )?;
    let plan = run.plan.ok_or("a finished run has a plan")?;
    let ububu::Sampler::Langevin(chains) = plan.sampler else {
        return Err("UBUBU has Langevin chains".into());
    };
    // The expected cost, since one deep replica more or less would swing that of a small run.
    let cost: f64 = (0..40).map(|level| replicas as f64 * plan.law.share(level) * chains.cost(level)).sum();
    Ok(cost * worst_band(target, run.quantities.iter().map(|quantity| quantity.se.powi(2))))
}

fn hmc_cost(target: &Gaussian, kappa: f64, chains: usize) -> Outcome<f64> {
    const BURN_IN: u64 = 20;
    const SAMPLES: u64 = 150;
    // HMC needs a warm start: from the mode it would reject nearly everything.
    let mut stream = Stream::from_seed(1);
    let start = target.precisions().iter().map(|precision| stream.normal() / precision.sqrt()).collect();
    let warm = Density::starting_at(start, |x, gradient| target.log_density(x, gradient).unwrap_or(f64::NAN));
    let sampler = |step_size| Sampler::new(&warm, randomised_hmc(step_size));
    let guess = 2.3 / kappa.sqrt() * (target.dim() as f64).powf(-0.25);
    let step_size = tuned_step(guess, 0.65, |step_size| {
        sampler(step_size).chains(chains.min(32) / 2).burn_in(0).samples(12)
    })?;
    let averages = sampler(step_size).chains(chains).burn_in(BURN_IN).samples(SAMPLES).averages()?;
    let cost = averages.run.gradient_evaluations as f64 * SAMPLES as f64 / (BURN_IN + SAMPLES) as f64;
    let variances = averages.chain_means.pow2().sum_axis(Axis(0)) / (chains * chains) as f64;
    Ok(cost * worst_band(target, variances))
}

/// The largest ratio of an estimate's variance to its coordinate's. Coordinates whose curvatures lie within 5%
/// of each other behave alike, so they are averaged first: the largest of 10⁵ noisy ratios would be noise.
fn worst_band(target: &Gaussian, variances: impl IntoIterator<Item = f64>) -> f64 {
    let band_and_ratio =
        |(precision, variance): (&f64, f64)| (precision.log(1.05) as u32, precision * variance);
    let ratios: Vec<_> = target.precisions().iter().zip(variances).map(band_and_ratio).collect();
    let mean = |band: &[(u32, f64)]| band.iter().map(|(_, ratio)| ratio).sum::<f64>() / band.len() as f64;
    largest(ratios.chunk_by(|a, b| a.0 == b.0).map(mean))
}
