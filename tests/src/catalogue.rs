//! The targets that ububu is calibrated on, each written as a user would write it.

mod awkward;
mod garch;
mod gaussian_process;
mod hostile;
mod linear;
mod regressions;
mod schools;

pub use awkward::double_well;
pub use regressions::german_credit_data;

use ububu::{Density, ModelError, Quantities, Target, TestFunction};
use ububu_models::{Family, examples};

use crate::generated::{Groups, Recipe};
use crate::truth::{Axis, Truth, integrand, quadrature};

/// What a default run owes a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Means and sds are covered at the nominal rate.
    Covered,
    /// Means are covered, and each sd is covered or marked.
    HeavyTails,
    /// The answer is right, or is `unreliable`, or is an error.
    Hostile,
}

type Solver = Box<dyn Fn(&dyn Target) -> Vec<Truth> + Sync>;

/// A target and the means to find its true summaries.
pub struct Problem {
    /// The target.
    pub target: Box<dyn Target>,
    solver: Solver,
}

impl Problem {
    /// `solver` runs only when the truth is asked for.
    pub fn new(
        target: impl Target + 'static,
        solver: impl Fn(&dyn Target) -> Vec<Truth> + Sync + 'static,
    ) -> Self {
        Self { target: Box::new(target), solver: Box::new(solver) }
    }

    fn known(target: impl Target + 'static, truth: Vec<Truth>) -> Self {
        Self::new(target, move |_| truth.clone())
    }

    fn on_grid(target: impl Target + 'static, axes: Vec<Axis>) -> Self {
        Self::new(target, move |target| quadrature(&axes, integrand(target)))
    }

    /// The truth for each reported quantity, in order. It is empty for a density that has no moments.
    pub fn truth(&self) -> Vec<Truth> {
        (self.solver)(&*self.target)
    }
}

/// An entry of the catalogue.
#[derive(Clone, Copy)]
pub struct Case {
    /// Its name in tables and filters.
    pub name: &'static str,
    /// What a run owes it.
    pub promise: Promise,
    /// Builds it, or gives `None` if its data are absent.
    pub build: fn() -> Option<Problem>,
}

impl Case {
    /// Builds it, for a test that must not pass without it.
    ///
    /// # Panics
    /// If its data are absent.
    pub fn problem(&self) -> Problem {
        (self.build)().unwrap_or_else(|| panic!("{} needs the public data in ../shared", self.name))
    }
}

/// Every case, in the order of the table.
pub fn cases() -> Vec<Case> {
    use Promise::{Covered, HeavyTails, Hostile};
    use regressions::sampled;
    let case = |name, promise, build| Case { name, promise, build };
    vec![
        case("log-gamma-a1-d1", Covered, || Some(awkward::log_gamma(1, 1.0))),
        case("log-gamma-a3-d1", Covered, || Some(awkward::log_gamma(1, 3.0))),
        case("log-gamma-a1-d100", Covered, || Some(awkward::log_gamma(100, 1.0))),
        case("log-gamma-a3-d100", Covered, || Some(awkward::log_gamma(100, 3.0))),
        case("log-gamma-a40-d10", Covered, || Some(awkward::log_gamma(10, 40.0))),
        case("log-gamma-a400-d10", Covered, || Some(awkward::log_gamma(10, 400.0))),
        case("log-gamma-closure", Covered, || Some(awkward::log_gamma_closure(10, 3.0))),
        case("separation", Covered, || Some(awkward::separation())),
        case("zero-group", Covered, || Some(awkward::zero_group())),
        case("lasso-at-mode", Covered, || Some(awkward::lasso(0.5))),
        case("lasso-off-mode", Covered, || Some(awkward::lasso(4.5))),
        case("banana", Covered, || Some(awkward::banana())),
        case("tilted-well", Covered, || Some(awkward::tilted_well())),
        case("double-well", Covered, || Some(double_well(examples::DoubleWell::DEFAULT_DIM))),
        case("half-line", Covered, || Some(awkward::half_line())),
        case("ark", Covered, linear::ark),
        case("kidiq", Covered, linear::kidiq),
        case("kilpisjarvi", Covered, linear::kilpisjarvi),
        case("sblrc", Covered, linear::sblrc),
        case("eight_schools", Covered, schools::eight_schools),
        case("garch", Covered, garch::garch),
        case("gp_pois_regr", Covered, gaussian_process::gp_pois_regr),
        case("german_credit", Covered, regressions::german_credit),
        case("logistic", Covered, || sampled(examples::Logistic::default())),
        case("fit-gaussian", Covered, || sampled(Recipe::new(Family::Gaussian, 25, 3).model())),
        case("fit-poisson", Covered, || sampled(Recipe::new(Family::Poisson, 40, 3).model())),
        case("fit-binomial", Covered, || sampled(Recipe::new(Family::Binomial, 20, 3).model())),
        case("fit-probit", Covered, || sampled(Recipe::new(Family::Bernoulli, 60, 3).probit().model())),
        case("fit-negative-binomial", Covered, || {
            sampled(Recipe::new(Family::NegativeBinomial, 80, 3).model())
        }),
        case("fit-categorical", Covered, || sampled(Recipe::new(Family::Categorical, 90, 2).model())),
        case("fit-intercepts", Covered, || {
            sampled(Recipe::new(Family::Gaussian, 60, 1).grouped(Groups::Intercepts(8)).model())
        }),
        case("fit-slopes", Covered, || {
            sampled(Recipe::new(Family::Poisson, 120, 1).grouped(Groups::Slopes(6)).model())
        }),
        case("student-t3", HeavyTails, || Some(awkward::student(3.0))),
        case("student-t5", HeavyTails, || Some(awkward::student(5.0))),
        case("normal-n5", HeavyTails, || Some(awkward::five_observations())),
        case("funnel-d2", Hostile, || Some(hostile::funnel(2))),
        case("funnel-d10", Hostile, || Some(hostile::funnel(10))),
        case("mixture-d1", Hostile, || Some(hostile::mixture(1))),
        case("mixture-d2", Hostile, || Some(hostile::mixture(2))),
        case("improper-plateau", Hostile, || Some(hostile::plateau())),
        case("improper-ridge", Hostile, || Some(hostile::ridge())),
        case("wrong-gradient", Hostile, || Some(hostile::wrong_gradient())),
        case("jump-near-mode", Hostile, || Some(hostile::jump(0.5))),
        case("jump-in-tail", Hostile, || Some(hostile::jump(2.5))),
    ]
}

/// The case with this name.
///
/// # Panics
/// If there is none.
pub fn case(name: &str) -> Case {
    cases().into_iter().find(|case| case.name == name).unwrap_or_else(|| panic!("no case is named {name}"))
}

/// A density on the unconstrained scale that reports its parameters on their own.
struct Constrained<F, G> {
    density: Density<F>,
    reported: TestFunction<G>,
}

impl<F, G> Target for Constrained<F, G>
where
    Density<F>: Target,
    TestFunction<G>: Quantities,
{
    fn dim(&self) -> usize {
        self.density.dim()
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        self.density.log_density(x, gradient)
    }

    fn quantities(&self) -> Option<&dyn Quantities> {
        Some(&self.reported)
    }
}

/// `name[1]` to `name[count]`.
fn indexed(name: &str, count: usize) -> impl Iterator<Item = String> {
    (1..=count).map(move |i| format!("{name}[{i}]"))
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// ln(1 + eˣ), with no overflow.
fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// A prior on a positive parameter.
#[derive(Clone, Copy)]
enum ScalePrior {
    Flat,
    HalfCauchy(f64),
    HalfNormal(f64),
}

impl ScalePrior {
    /// The log density of the parameter's logarithm, Jacobian included, and its derivative.
    fn of_logarithm(self, log_scale: f64) -> (f64, f64) {
        let ratio = |width: f64| (log_scale.exp() / width).powi(2);
        match self {
            Self::Flat => (log_scale, 1.0),
            Self::HalfCauchy(width) => (log_scale - ratio(width).ln_1p(), 2.0 / (1.0 + ratio(width)) - 1.0),
            Self::HalfNormal(width) => (log_scale - 0.5 * ratio(width), 1.0 - ratio(width)),
        }
    }
}
