//! A regression as plain data.

use serde::{Deserialize, Serialize};
use ububu_formula::Labelling;

use super::family::{Family, Link};
use super::named::named;

/// A regression in words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Specification {
    /// Such as `y ~ x + log(z) + (1 | g)`.
    pub formula: String,
    /// The distribution of the response.
    pub family: Family,
    /// `None` for the family's usual link.
    pub link: Option<Link>,
    /// A condition that the rows must meet, such as `earn > 0`.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// Priors on parameters or on classes of them, such as `x ~ normal(0, 5)` and `sd ~ exponential(2)`.
    pub priors: Vec<String>,
    /// The sd of independent normal priors on the coefficients as reported, in place of the default priors.
    pub prior_sd: Option<f64>,
    /// Further spellings of a missing value, such as `#N/A` or `-99`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// What to do with labels that look like mistakes. `None` refuses them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Labelling>,
    /// Whether to keep the priors, formulas and labels of format 1, so that its checkpoints and plans still fit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub legacy_rules: bool,
    /// A column that multiplies each row's log likelihood.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<String>,
    /// What a predicted row gets for a group that the fit never saw. `None` refuses such a row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_levels: Option<NewLevels>,
    /// Whether to report the mean of the predictions in place of each. The next two imply it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub average: bool,
    /// A column of the predicted rows, for each of whose levels there is a mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average_by: Option<String>,
    /// A column of the predicted rows that weighs them in a mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average_weights: Option<String>,
}

impl Specification {
    /// A model of every complete row, with the usual link and the default priors.
    pub fn new(formula: impl Into<String>, family: Family) -> Self {
        Self { formula: formula.into(), family, ..Self::default() }
    }

    /// Whether predictions are averaged.
    pub fn is_averaged(&self) -> bool {
        self.average || self.average_by.is_some() || self.average_weights.is_some()
    }
}

/// The effects of a group that the fit never saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
pub enum NewLevels {
    /// They are drawn from the population of groups, once for all the group's rows.
    Sample,
    /// They are zero.
    Zero,
}

named!(NewLevels, "rule for new levels", "", Sample "sample", Zero "zero");
