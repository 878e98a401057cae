use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use ububu::Estimates;
use ububu_models::{Family, Link, Prior};

/// The result of a job. It prints as the model and the table, without the messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The estimates, whose fields stand at the top level of the JSON.
    #[serde(flatten)]
    pub estimates: Estimates,
    /// The model, if it was a regression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub regression: Option<RegressionReport>,
}

/// The regression that was fitted, with every default filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RegressionReport {
    /// The formula as given.
    pub formula: String,
    /// The family.
    pub family: Family,
    /// The link.
    pub link: Link,
    /// The number of rows used.
    pub rows: usize,
    /// The prior of each coefficient and scale.
    pub priors: Vec<Prior>,
}

impl Report {
    /// The result JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only plain fields")
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(regression) = &self.regression {
            writeln!(out, "{regression}")?;
        }
        self.estimates.fmt(out)
    }
}

impl Display for RegressionReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{} regression, {} link, {} rows", self.family, self.link, self.rows)?;
        writeln!(out, "priors:")?;
        // A name is the user's text, and must not drive the terminal.
        let name = |prior: &Prior| prior.name.replace(char::is_control, "\u{fffd}");
        for run in self.priors.chunk_by(|a, b| a.distribution == b.distribution && !a.centred && !b.centred) {
            let names = match run {
                [first, _, _, .., last] => {
                    format!("each of the {} from {} to {}", run.len(), name(first), name(last))
                }
                _ => run.iter().map(name).collect::<Vec<_>>().join(", "),
            };
            let place = if run[0].centred { " at the predictors' means" } else { "" };
            writeln!(out, "  {names}{place} ~ {}", run[0].distribution)?;
        }
        Ok(())
    }
}
