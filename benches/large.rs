//! The costs of football, MNIST and three generated large models, each from the default settings.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use ndarray::Array2;
use ububu::base::linalg::multiply;
use ububu::base::{Stream, flat, flat_mut};
use ububu::{Estimates, Quantities, Target};
use ububu_benches::compare::pace_nuts;
use ububu_benches::large::{adjusted, measure, problems, strengths};
use ububu_benches::reproduce::Outcome;
use ububu_benches::timing::cpu_seconds;
use ububu_models::large::SoftmaxRegression;
use ububu_models::{Family, Table, examples};
use ububu_tests::generated::Recipe;

#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    problem: Option<Problem>,
    /// The precision to run to
    #[arg(long, global = true, default_value_t = 0.05)]
    precision: f64,
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    /// Compare with 16 Metropolis-adjusted chains of this many draws
    #[arg(long, global = true, value_name = "DRAWS")]
    check: Option<usize>,
    /// The gradients in one move of those chains
    #[arg(long, global = true, default_value_t = 6)]
    steps: usize,
    /// Run nuts-rs for this many CPU seconds, and extrapolate
    #[arg(long, global = true, value_name = "SECONDS")]
    nuts: Option<f64>,
    /// Passed by `cargo bench`
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Problem {
    /// The Premier League from 2000 to 2020
    Football {
        /// Write a plot of a few teams to this SVG file
        #[arg(long, value_name = "FILE")]
        plot: Option<PathBuf>,
    },
    /// Softmax regression on the IDX files in the folder that UBUBU_MNIST names
    Mnist {
        #[arg(long, default_value_t = 60_000)]
        rows: usize,
        /// Average the pixels in squares of this side
        #[arg(long, default_value_t = 1)]
        pool: usize,
        /// Also estimate the class probabilities of this many test images
        #[arg(long, default_value_t = 0)]
        predict: usize,
        /// Only compare the gradient's speed with a square matrix product's
        #[arg(long)]
        gradient: bool,
    },
    /// A generated league of 20 teams
    League { weeks: usize },
    /// A Gaussian with four correlated directions, known only by its gradient
    Spiked { dim: usize },
    /// A logistic regression from a formula, on a generated table of 20 predictors
    Tall { rows: usize },
}

fn main() -> Outcome<()> {
    let arguments = Arguments::parse();
    match &arguments.problem {
        None => eprintln!("skipped: name a problem, or ask for --help"),
        Some(Problem::Football { plot }) => {
            let Some(path) = ububu_tests::data::path("premier_league.csv") else { return Ok(()) };
            let result = arguments.run(&examples::football(&Table::open(&path, None)?)?, None)?;
            plot.iter().try_for_each(|path| strengths::plot(&result, path))?;
        }
        Some(Problem::Mnist { rows, pool, predict, gradient }) => {
            let Some(folder) = std::env::var_os("UBUBU_MNIST").map(PathBuf::from) else {
                eprintln!("skipped: UBUBU_MNIST does not name the folder of MNIST's IDX files");
                return Ok(());
            };
            let (features, labels) = problems::mnist(&folder, "train", *rows, *pool)?;
            let model = SoftmaxRegression::new(features, labels, 10, 10.0)?;
            if *gradient {
                time_gradient(&model, *rows);
            } else {
                let probabilities =
                    model.probabilities(problems::mnist(&folder, "t10k", *predict, *pool)?.0)?;
                arguments.run(&model, (*predict > 0).then_some(&probabilities))?;
            }
        }
        Some(Problem::League { weeks }) => drop(arguments.run(&problems::league(*weeks)?, None)?),
        Some(Problem::Spiked { dim }) => {
            let (target, truths) = problems::spiked(*dim);
            print_errors(&arguments.run(&target, None)?, &truths);
        }
        Some(Problem::Tall { rows }) => {
            drop(arguments.run(&Recipe::new(Family::Bernoulli, *rows, 20).model(), None)?);
        }
    }
    Ok(())
}

impl Arguments {
    fn run(&self, target: &dyn Target, further: Option<&dyn Quantities>) -> Outcome<Estimates> {
        let (result, seconds) = measure(target, further, self.precision, self.seed)?;
        if self.check.is_none() && self.nuts.is_none() {
            return Ok(result);
        }
        let reference = adjusted::gaussian_at_means(target, &result)?;
        if let Some(draws) = self.check {
            adjusted::compare(target, &result, &reference, draws, self.steps)?;
        }
        if let Some(budget) = self.nuts {
            // The peer is given a typical point to start from, and each of its draws counts as independent.
            let z = normals(1, target.dim());
            let start = reference.points_at(&z);
            let pace = pace_nuts(target, flat(&start), budget).map_err(|error| error.to_string())?;
            let later = &pace.gradients[pace.gradients.len() / 2..];
            let per_draw = later.iter().sum::<u64>() as f64 / later.len() as f64;
            let draws = pace.warm_up as f64 + self.precision.powi(-2);
            let forecast = draws * per_draw * pace.seconds_per_gradient;
            println!("\nnuts-rs: {pace:?}");
            println!(
                "{draws:.0} draws of {per_draw:.0} gradients would take {forecast:.0} CPU s, {:.1} times as long",
                forecast / seconds
            );
        }
        Ok(result)
    }
}

/// Compares each coordinate's mean and sd with the true ones.
fn print_errors(result: &Estimates, truths: &[[f64; 2]]) {
    for (moment, name) in ["means", "sds"].into_iter().enumerate() {
        let (mut worst, mut squares) = (0.0f64, 0.0);
        for (one, truth) in result.quantities.iter().zip(truths) {
            let error = [one.mean, one.sd][moment] - truth[moment];
            worst = worst.max(error.abs() / truth[1]);
            squares += (error / [one.se, one.sd_se][moment]).powi(2) / truths.len() as f64;
        }
        println!(
            "{name} against the truth: worst error {worst:.1e} sds; root mean square {:.3} standard errors",
            squares.sqrt()
        );
    }
}

fn normals(rows: usize, columns: usize) -> Array2<f64> {
    let mut block = Array2::zeros((rows, columns));
    Stream::from_seed(1).fill_normal(flat_mut(&mut block));
    block
}

/// Both sides run on one core, and the best of four CPU times counts.
fn time_gradient(model: &SoftmaxRegression, rows: usize) {
    const SIDE: usize = 2048;
    let speed = |flops: usize, work: &mut dyn FnMut()| {
        let time = |_| {
            let start = cpu_seconds();
            work();
            cpu_seconds() - start
        };
        flops as f64 / (0..4).map(time).fold(f64::INFINITY, f64::min) / 1e9
    };
    let (square, mut out) = (normals(SIDE, SIDE), Array2::zeros((SIDE, SIDE)));
    let peak = speed(2 * SIDE.pow(3), &mut || multiply(&mut out, &square, &square));
    println!("faer's product of side {SIDE}: {peak:.1} GFlop/s");
    for width in [1, 8, 16] {
        let points = normals(width, model.dim()) * 0.1;
        let (mut gradients, mut scratch) = (points.clone(), Vec::new());
        let own = speed(4 * rows * points.len(), &mut || {
            model.log_density_block(&points, &mut gradients, None, &mut scratch).expect("a gradient");
        });
        println!("gradient in blocks of {width}: {own:.1} GFlop/s, {:.0}% of that", 100.0 * own / peak);
    }
}
