//! Mean squared error against cost, for the unbiased estimators, single-level Euler and MALA.
//!
//! The quantities are the coordinates' variances, since the means of a symmetric target have no bias to show.
//! Their squared relative errors are averaged over the coordinates and over independent runs.

use rayon::prelude::*;
use ububu::biased::{Kernel, Sampler};
use ububu::dynamics::{Dynamics, Scheme};
use ububu::ndarray::ArrayRef2;
use ububu::{Error, Estimator, Method, ModelError, Quantities, Reference, Target};
use ububu_models::examples::{DoubleWell, GinzburgLandau, Logistic};
use ububu_tests::truth::importance_sample;

use super::{Outcome, Panel, Series, Size, trusted, tuned_step};

/// A target that reports its coordinates' squared distances from their means.
struct Squares {
    target: Box<dyn Target>,
    means: Vec<f64>,
}

impl Target for Squares {
    fn dim(&self) -> usize {
        self.means.len()
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        self.target.log_density(x, gradient)
    }

    fn log_density_block(
        &self,
        points: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        values: Option<&mut [f64]>,
        scratch: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        self.target.log_density_block(points, gradients, values, scratch)
    }

    fn quantities(&self) -> Option<&dyn Quantities> {
        Some(self)
    }

    fn correlated_coordinates(&self) -> Option<usize> {
        self.target.correlated_coordinates()
    }

    fn is_smooth(&self) -> bool {
        self.target.is_smooth()
    }
}

impl Quantities for Squares {
    fn names(&self) -> Vec<String> {
        (0..self.dim()).map(|coordinate| self.name(coordinate)).collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        values
            .iter_mut()
            .zip(x.iter().zip(&self.means))
            .for_each(|(value, (x, mean))| *value = (x - mean).powi(2));
        Ok(())
    }
}

struct Problem {
    name: &'static str,
    target: Squares,
    variances: Vec<f64>,
    /// The gradients to spend on one point of a curve, unless that gives fewer than `least_runs`.
    work: f64,
    least_runs: usize,
}

/// One panel for each of the three published examples.
pub fn error_against_cost(size: Size) -> Outcome<Vec<Panel>> {
    println!("\nThe power of ε in the cost of a root mean squared error ε.\n");
    println!(
        "| target | method | power | published | gradients | mean squared error |\n|{}",
        "---|".repeat(6)
    );
    let panel = |problem: Problem| {
        let plan = Estimator::new(&problem.target).method(Method::Ububu).seed(1).plan()?;
        let budgets: Vec<u64> = (0..size.pick(3, 5)).map(|power| 1000 << (2 * power)).collect();
        let sizes = |first: u64| (0..size.pick(3, 4)).map(|power| first << (2 * power)).collect::<Vec<_>>();
        let curves = [
            (problem.unbiased(Method::Ububu, &sizes(16))?, "−2"),
            (problem.unbiased(Method::Uld, &sizes(2))?, "−2"),
            (problem.euler(plan.reference(), &budgets)?, "−3"),
            (problem.mala(plan.reference(), &budgets)?, ""),
        ];
        let report = |(mut series, published): (Series, &str)| {
            let (power, (cost, error)) = (2.0 / series.slope(), series.points[series.points.len() - 1]);
            println!(
                "| {} | {} | {power:.2} | {published} | {cost:.1e} | {error:.1e} |",
                problem.name, series.label
            );
            series.label = format!("{}: cost ~ ε^{power:.1}", series.label);
            series
        };
        let axes = ["gradients", "mean squared relative error, ε²"];
        Ok(Panel { title: problem.name.into(), axes, series: curves.map(report).into() })
    };
    problems(size)?.into_iter().map(panel).collect()
}

fn problems(size: Size) -> Outcome<[Problem; 3]> {
    let problem = |name, target, means, variances, work: f64, least_runs: usize| Problem {
        name,
        target: Squares { target, means },
        variances,
        work: size.pick(work / 8.0, work),
        least_runs,
    };
    let (logistic, mut gradient) = (Logistic::default(), [0.0; 5]);
    let moments = importance_sample(
        &logistic.initial_point(),
        size.pick(1 << 20, 1 << 23),
        |x: &[f64], values: &mut Vec<f64>| {
            x.clone_into(values);
            logistic.log_density(x, &mut gradient).unwrap_or(f64::NAN)
        },
    );
    let (means, variances) = moments.iter().map(|truth| (truth.mean, truth.sd.powi(2))).unzip();

    // Every site of the lattice has the same variance, which a long run of HMC gives to about 0.1%.
    let lattice = GinzburgLandau::new(size.pick(4, GinzburgLandau::DEFAULT_SIDE))?;
    let hmc = Sampler::new(&lattice, Kernel::Hmc { step_size: 0.07, steps: 16 }).burn_in(200).samples(2000);
    let (sites, dim) = (lattice.dim(), DoubleWell::DEFAULT_DIM);
    let site_variance = hmc.averages()?.means()[sites] / sites as f64;
    Ok([
        problem("logistic", Box::new(logistic), means, variances, 8e6, 16),
        problem(
            "double well",
            Box::new(DoubleWell::new(dim)?),
            vec![0.0; dim],
            vec![10.460 / dim as f64; dim],
            2e6,
            4,
        ),
        problem("Ginzburg–Landau", Box::new(lattice), vec![0.0; sites], vec![site_variance; sites], 4e5, 2),
    ])
}

impl Problem {
    fn runs(&self, cost: f64) -> usize {
        ((self.work / cost) as usize).clamp(self.least_runs, 512)
    }

    /// The mean squared relative error of some runs' estimates, which lie end to end.
    fn error(&self, estimates: &[f64]) -> f64 {
        let errors = estimates
            .iter()
            .zip(self.variances.iter().cycle())
            .map(|(estimate, truth)| estimate / truth - 1.0);
        errors.map(|error| error * error).sum::<f64>() / estimates.len() as f64
    }

    /// Runs of these numbers of replicas, on one tuned plan whose cost is left out.
    fn unbiased(&self, method: Method, sizes: &[u64]) -> Outcome<Series> {
        let estimator = Estimator::new(&self.target).method(method);
        let plan = estimator.clone().replicas(sizes[1]).seed(1).plan()?;
        let each = estimator.clone().replicas(16).seed(0).run_plan(&plan)?.gradient_evaluations as f64 / 16.0;
        let point = |&replicas: &u64| {
            let run = |index| {
                estimator
                    .clone()
                    .replicas(replicas)
                    .seed(replicas << 32 | index as u64)
                    .threads(1)
                    .run_plan(&plan)
            };
            let runs: Vec<_> = (0..self.runs(each * replicas as f64)).into_par_iter().map(run).collect();
            let runs = runs.into_iter().map(|run| trusted(run?)).collect::<Outcome<Vec<_>>>()?;
            let cost =
                runs.iter().map(|run| run.gradient_evaluations as f64).sum::<f64>() / runs.len() as f64;
            let estimates: Vec<_> =
                runs.iter().flat_map(|run| &run.quantities).map(|quantity| quantity.mean).collect();
            Ok((cost, self.error(&estimates)))
        };
        Ok(Series::new(method.name(), sizes.iter().map(point).collect::<Outcome<_>>()?))
    }

    /// The error of one chain of `budget` steps. It is infinite if the chain diverges.
    fn chain_error(&self, kernel: Kernel, reference: &Reference, burn_in: u64, budget: u64) -> Outcome<f64> {
        let sampler = Sampler::new(&self.target, kernel).preconditioner(reference).seed(budget);
        match sampler.chains(self.runs(budget as f64)).burn_in(burn_in).samples(budget - burn_in).averages() {
            Err(Error::Unreliable(_)) => Ok(f64::INFINITY),
            averages => Ok(self.error(ububu::base::flat(&averages?.chain_means))),
        }
    }

    /// At each budget, shortens the step for as long as that lowers the error.
    fn euler(&self, reference: &Reference, budgets: &[u64]) -> Outcome<Series> {
        const RATIO: f64 = 1.5;
        let (mut step_size, mut points) = (0.5, Vec::new());
        for &budget in budgets {
            let error = |step_size: f64| {
                let kernel =
                    Kernel::Kinetic { dynamics: Dynamics::plain(Scheme::EulerMaruyama, 2.0), step_size };
                self.chain_error(kernel, reference, ((4.0 / step_size) as u64).min(budget / 2), budget)
            };
            let (mut best, mut next) = (error(step_size)?, error(step_size / RATIO)?);
            while next <= best {
                step_size /= RATIO;
                (best, next) = (next, error(step_size / RATIO)?);
            }
            points.push((budget as f64, best));
        }
        Ok(Series::new("Euler, best step", points))
    }

    fn mala(&self, reference: &Reference, budgets: &[u64]) -> Outcome<Series> {
        let sampler =
            |step_size| Sampler::new(&self.target, Kernel::Mala { step_size }).preconditioner(reference);
        let guess = (self.target.dim() as f64).powf(-1.0 / 3.0) / 2.0;
        let step_size = tuned_step(guess, 0.57, |step_size| sampler(step_size).burn_in(300).samples(200))?;
        let point = |&budget: &u64| {
            Ok((budget as f64, self.chain_error(Kernel::Mala { step_size }, reference, 300, budget)?))
        };
        Ok(Series::new("MALA", budgets.iter().map(point).collect::<Outcome<_>>()?))
    }
}
