//! The options of `ububu fit`.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Args, Command};
use ububu_job::Fit;
use ububu_models::{Decimal, Family, Labelling, Link, NewLevels, Specification};

use crate::arguments::one_of;

#[derive(Args)]
pub struct Regression {
    /// The table, as delimited text with a header; `-` is standard input
    data: PathBuf,
    /// The model in R's notation, such as 'y ~ x + log(z) + (1 | g)'
    #[arg(long, allow_hyphen_values = true)]
    formula: String,
    /// The distribution of the response
    #[arg(long, default_value_t, value_parser = FamilyParser)]
    family: Family,
    /// The link, if not the family's usual one
    #[arg(long, value_parser = one_of::<Link>(Link::NAMES.to_vec()))]
    link: Option<Link>,
    /// Multiply each row's log likelihood by this column
    #[arg(long, value_name = "COLUMN")]
    weights: Option<String>,
    /// Keep only the rows that meet a condition, such as 'earn > 0'
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    filter: Option<String>,
    /// A prior for one parameter or a class, such as 'x ~ normal(0, 5)' or 'sd ~ cauchy(0, 1)'; repeatable
    #[arg(long = "prior", value_name = "PRIOR")]
    priors: Vec<String>,
    /// Put independent normal(0, SD) priors on the coefficients, in place of the scaled defaults
    #[arg(long, value_name = "SD")]
    prior_sd: Option<f64>,
    /// Estimate the expected response in each row of this table
    #[arg(long, value_name = "FILE")]
    predict: Option<PathBuf>,
    /// Draw the effects of a predicted group that the fit never saw from the population, or take them as zero
    #[arg(long, value_name = "RULE", value_parser = one_of::<NewLevels>(NewLevels::NAMES.to_vec()))]
    new_levels: Option<NewLevels>,
    /// Report the mean of the predictions in place of each
    #[arg(long)]
    average: bool,
    /// Report the mean of the predictions for each level of this column
    #[arg(long, value_name = "COLUMN")]
    average_by: Option<String>,
    /// Weigh the predictions in their mean by this column
    #[arg(long, value_name = "COLUMN")]
    average_weights: Option<String>,
    /// The decimal mark, for a table that leaves it in doubt
    #[arg(long, value_name = "MARK", value_parser = one_of::<Decimal>(["point", "comma"]))]
    decimal: Option<Decimal>,
    /// The labels, in order, of columns that hold the codes 1, 2, …, as in `{"dose": ["low", "high"]}`
    #[arg(long, value_name = "FILE")]
    codebook: Option<PathBuf>,
    /// A further spelling of a missing value, such as '#N/A' or -99; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// Take every label as it stands, or merge those that differ only in case
    #[arg(long, value_name = "RULE", value_parser = one_of::<Labelling>(["exact", "ignore-case"]))]
    labels: Option<Labelling>,
    /// Keep the priors, formulas and labels of format 1, to go on with an older checkpoint or plan
    #[arg(long)]
    legacy_rules: bool,
}

/// Lists the families in the help, but also takes their other spellings, and words its own suggestions.
#[derive(Clone)]
struct FamilyParser;

impl TypedValueParser for FamilyParser {
    type Value = Family;

    fn parse_ref(
        &self,
        command: &Command,
        argument: Option<&Arg>,
        value: &OsStr,
    ) -> Result<Family, clap::Error> {
        (|name: &str| name.parse::<Family>()).parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Family::NAMES.iter().map(PossibleValue::new)))
    }
}

impl From<Regression> for Fit {
    fn from(regression: Regression) -> Self {
        let specification = Specification {
            formula: regression.formula,
            family: regression.family,
            link: regression.link,
            filter: regression.filter,
            priors: regression.priors,
            prior_sd: regression.prior_sd,
            missing: regression.missing,
            labels: regression.labels,
            legacy_rules: regression.legacy_rules,
            weights: regression.weights,
            new_levels: regression.new_levels,
            average: regression.average,
            average_by: regression.average_by,
            average_weights: regression.average_weights,
        };
        Self {
            data: regression.data,
            specification,
            predict: regression.predict,
            decimal: regression.decimal,
            codebook: regression.codebook,
        }
    }
}
