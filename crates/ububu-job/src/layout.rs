//! The order in which a reader meets the quantities: the few that describe the model, and then long series of effects.

use std::fmt::{self, Display};

use ububu::Quantity;

use crate::Report;

/// Outside a regression, an array with more elements than this is taken for effects.
const LONG: usize = 20;
/// The terminal summarises a series with more members than this.
const TOO_LONG: usize = 50;

pub(crate) struct Layout<'a> {
    report: &'a Report,
    /// Coefficients, scales, predictions and the user's own estimates, in the model's order.
    pub leading: Vec<&'a Quantity>,
    pub series: Vec<Series<'a>>,
}

/// The effects of one term, or the elements of one long array.
pub(crate) struct Series<'a> {
    /// What stands before the bracket in each member's name.
    pub name: &'a str,
    pub members: Vec<&'a Quantity>,
}

impl<'a> Layout<'a> {
    pub fn of(report: &'a Report) -> Self {
        let quantities = &report.estimates.quantities;
        let mut series =
            Vec::from_iter(series_names(report).into_iter().map(|name| Series { name, members: Vec::new() }));
        let mut leading = Vec::new();
        for quantity in quantities {
            match series.iter_mut().find(|series| is_element(&quantity.name, series.name)) {
                Some(series) => series.members.push(quantity),
                None => leading.push(quantity),
            }
        }
        series.retain(|series| !series.members.is_empty());
        Self { report, leading, series }
    }

    /// Whether the user named the quantities, and so wants to see each.
    fn is_chosen(&self) -> bool {
        self.report.job.as_ref().is_some_and(|job| match &job.model {
            Some(crate::Model::Stan(stan)) if !stan.only.is_empty() => true,
            _ => !job.options.only.is_empty(),
        })
    }
}

/// Whether `name` is that of an element of `whole`, as `g[a]` is of `g`.
pub(crate) fn is_element(name: &str, whole: &str) -> bool {
    name.strip_prefix(whole).is_some_and(|rest| rest.starts_with('['))
}

fn series_names(report: &Report) -> Vec<&str> {
    // The effects `g[level]` have the scale `sd(g)`.
    if let Some(regression) = &report.regression {
        return regression
            .priors
            .iter()
            .filter_map(|prior| prior.name.strip_prefix("sd(")?.strip_suffix(')'))
            .collect();
    }
    let variables = report.estimates.quantities.iter().map(|quantity| Some(quantity.name.split_once('[')?.0));
    let variables = Vec::from_iter(variables);
    variables.chunk_by(|a, b| a == b).filter(|run| run.len() > LONG).filter_map(|run| run[0]).collect()
}

/// The table.
impl Display for Layout<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_listed = |series: &&Series<'_>| {
            series.members.len() <= TOO_LONG || self.leading.is_empty() || self.is_chosen()
        };
        let (listed, summarised): (Vec<_>, Vec<_>) = self.series.iter().partition(is_listed);
        let rows = self.leading.iter().chain(listed.iter().flat_map(|series| &series.members)).copied();
        let mut lines = Vec::from_iter(summarised.iter().map(|series| series.to_string()));
        if !lines.is_empty() {
            lines.push("… the JSON, the CSV and the page list each, and so does --only".into());
        }
        self.report.estimates.write_table(out, &Vec::from_iter(rows), &lines)
    }
}

/// One line on all its members.
impl Display for Series<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ends = |key: fn(&Quantity) -> f64| {
            let (members, order) =
                (self.members.iter(), |a: &&&Quantity, b: &&&Quantity| key(a).total_cmp(&key(b)));
            [members.clone().min_by(order), members.max_by(order)]
                .map(|end| end.expect("a series has members").cells())
        };
        let [[lowest, low, ..], [highest, high, ..]] = ends(|quantity| quantity.mean);
        let (name, count) = (self.name.replace(char::is_control, "\u{fffd}"), self.members.len());
        write!(
            out,
            "… {name} has {count} elements, with means from {low} at {lowest} to {high} at {highest}"
        )?;
        match ends(|quantity| quantity.sd).map(|[_, _, sd, ..]| sd) {
            [least, most] if !least.is_empty() && !most.is_empty() => {
                write!(out, ", and sds from {least} to {most}")
            }
            _ => Ok(()),
        }
    }
}
