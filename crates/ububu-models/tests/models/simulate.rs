//! A table with a response for every family.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ububu_core::Quantities;
use ububu_models::{Column, Family, Link, Regression, Specification, Table};

pub fn uniform(seed: u64) -> impl FnMut() -> f64 {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    move || generator.random()
}

/// Predictors `x` and `z`, factors `g` and `h`, and responses `real`, `event`, `count`, `misses`, `class`
/// and `share`, and a `weight`.
pub fn table(rows: usize, seed: u64) -> Table {
    let mut draw = uniform(seed);
    let mut column =
        |value: &dyn Fn(usize, f64) -> f64| Column::numbers((0..rows).map(|row| value(row, draw())));
    Table::from_columns([
        ("x", column(&|_, u| 3.0 + 4.0 * u)),
        ("z", column(&|_, u| u - 0.5)),
        ("real", column(&|row, u| 10.0 + (row % 11) as f64 * 0.2 + 3.0 * u)),
        ("event", column(&|_, u| f64::from(u < 0.4))),
        ("count", column(&|_, u| (40.0 * u.powi(4)).floor())),
        ("misses", column(&|_, u| (5.0 * u).floor())),
        ("class", column(&|row, u| if row < 3 { row as f64 } else { (3.0 * u).floor() })),
        ("g", Column::labels((0..rows).map(|row| format!("g{}", row % 11)))),
        ("h", Column::labels((0..rows).map(|row| ["a", "b", "c"][row % 3]))),
        ("share", column(&|_, u| 0.01 + 0.9 * u * u)),
        ("weight", column(&|_, u| 0.2 + 2.0 * u)),
    ])
    .unwrap()
}

/// Every family and link, with its response in [`table`].
pub const FAMILIES: [(Family, Option<Link>, &str); 22] = [
    (Family::Gaussian, None, "real"),
    (Family::Bernoulli, None, "event"),
    (Family::Bernoulli, Some(Link::Probit), "event"),
    (Family::Binomial, None, "cbind(count, misses)"),
    (Family::Binomial, Some(Link::Probit), "cbind(count, misses)"),
    (Family::Poisson, None, "count"),
    (Family::NegativeBinomial, None, "count"),
    (Family::Categorical, None, "class"),
    (Family::Gaussian, Some(Link::Log), "real"),
    (Family::Student, None, "real"),
    (Family::Lognormal, None, "real"),
    (Family::Gamma, None, "share"),
    (Family::Beta, None, "share"),
    (Family::Beta, Some(Link::Probit), "share"),
    (Family::Beta, Some(Link::Cloglog), "share"),
    (Family::Bernoulli, Some(Link::Cloglog), "event"),
    (Family::Binomial, Some(Link::Cloglog), "cbind(count, misses)"),
    (Family::ZeroInflatedPoisson, None, "count"),
    (Family::ZeroInflatedNegativeBinomial, None, "count"),
    (Family::Ordinal, None, "misses"),
    (Family::Ordinal, Some(Link::Probit), "misses"),
    (Family::Ordinal, Some(Link::Cloglog), "misses"),
];

/// The message with which a model is refused.
pub fn refusal(table: &Table, specification: &Specification) -> String {
    Regression::new(table, specification).err().expect("the model should be refused").to_string()
}

/// Some quantities at a point.
pub fn values(quantities: &dyn Quantities, x: &[f64]) -> Vec<f64> {
    let mut values = vec![0.0; quantities.names().len()];
    quantities.evaluate(x, &mut values).unwrap();
    values
}
