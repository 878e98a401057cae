//! The problems that ububu is timed on.

use ububu::Target;
use ububu_models::Family::{Bernoulli, Binomial, Categorical, Gaussian, NegativeBinomial, Poisson};
use ububu_models::{Specification, Table};
use ububu_tests::catalogue::{case, german_credit_data};
use ububu_tests::generated::Groups::{Intercepts, Slopes};
use ububu_tests::generated::Recipe;

/// The logistic regression that the scaling benchmarks use too.
pub const LOGISTIC: Recipe = Recipe::new(Bernoulli, 2000, 30);

/// A problem of the comparisons with other samplers.
pub struct Problem {
    /// Its name in the table and in filters.
    pub name: &'static str,
    /// The default number of seeds. Cheap problems get more, and a long tail needs many.
    pub seeds: u64,
    /// How to generate it, or `None` to take it from the calibration catalogue.
    pub recipe: Option<Recipe>,
}

impl Problem {
    /// A regression's table and model. Generated data come from `seed`.
    pub fn data(&self, seed: u64) -> Option<(Table, Specification)> {
        match self.recipe {
            Some(recipe) => Some(recipe.data(seed)),
            None => (self.name == "german_credit").then(german_credit_data)?,
        }
    }

    /// Builds the target, or gives `None` if its data are absent.
    pub fn target(&self) -> Option<Box<dyn Target>> {
        match self.recipe {
            Some(recipe) => Some(Box::new(recipe.model())),
            None => Some((case(self.name).build)()?.target),
        }
    }
}

/// Every problem, in the order of the table.
pub fn problems() -> Vec<Problem> {
    let problem = |name, seeds, recipe| Problem { name, seeds, recipe };
    vec![
        problem("german_credit", 40, None),
        problem("logistic", 40, Some(LOGISTIC)),
        problem("poisson", 40, Some(Recipe::new(Poisson, 1500, 20))),
        problem("binomial", 40, Some(Recipe::new(Binomial, 800, 15))),
        problem("probit", 40, Some(Recipe::new(Bernoulli, 1500, 20).probit())),
        problem("negative-binomial", 40, Some(Recipe::new(NegativeBinomial, 1000, 12))),
        problem("categorical", 40, Some(Recipe::new(Categorical, 1000, 10))),
        problem("gaussian", 80, Some(Recipe::new(Gaussian, 1000, 25))),
        problem("grouped-gaussian", 32, Some(Recipe::new(Gaussian, 900, 3).grouped(Intercepts(80)))),
        problem("grouped-logistic", 32, Some(Recipe::new(Bernoulli, 1500, 4).grouped(Slopes(30)))),
        problem("eight_schools", 400, None),
        problem("garch", 80, None),
    ]
}
