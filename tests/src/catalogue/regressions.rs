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
    let (table, specification) = german_credit_data()?;
    let model = Regression::new(&table, &specification).expect("the reference describes a valid regression");
    let truth = data::reference("german_credit", &model)?;
    Some(Problem::known(model, truth))
}

/// The German credit table and its model, or `None` if the data are absent.
pub fn german_credit_data() -> Option<(Table, Specification)> {
    #[derive(serde::Deserialize)]
    struct Model {
        formula: String,
        family: ububu_models::Family,
        prior_sd: Option<f64>,
    }
    let Model { formula, family, prior_sd } = data::json("german_credit.reference.json")?;
    let table = Table::open(data::path("german_credit.csv")?, None).expect("the table is readable");
    Some((table, Specification { prior_sd, ..Specification::new(formula, family) }))
}
