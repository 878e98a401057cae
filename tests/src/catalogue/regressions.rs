//! The models of `ububu fit`. Those with few coefficients are the least Gaussian, and can be importance sampled.

use ububu::Target;
use ububu_models::{Regression, Specification, Table};

use super::Problem;
use crate::data;
use crate::truth::{importance_sample, integrand};

/// A model small enough for importance sampling.
pub fn sampled(target: impl Target + 'static) -> Option<Problem> {
    Some(Problem::new(target, |target| {
        importance_sample(&target.initial_point(), 1 << 22, integrand(target))
    }))
}

/// Logistic regression with 49 coefficients, judged against 1.44 million NUTS draws.
pub fn german_credit() -> Option<Problem> {
    #[derive(serde::Deserialize)]
    struct Model {
        formula: String,
        family: ububu_models::Family,
        prior_sd: Option<f64>,
    }
    let Model { formula, family, prior_sd } = data::json("german_credit.reference.json")?;
    let model = Table::open(data::path("german_credit.csv")?, None)
        .and_then(|table| {
            Regression::new(&table, &Specification { prior_sd, ..Specification::new(formula, family) })
        })
        .expect("the reference describes a valid regression");
    let truth = data::reference("german_credit", &model)?;
    Some(Problem::known(model, truth))
}
