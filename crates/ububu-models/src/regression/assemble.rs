//! From standardised data to a density whose map is fitted.

use ndarray::Array1;
use ububu_core::Result;

use super::density::{Density, Likelihood, Priors};
use super::family::{Family, Link, Response};
use super::groups::Groups;
use super::lookup::Lookups;
use super::outcome::{Counts, Outcome, PADDING};
use super::rows::Rows;
use super::squares::Squares;
use super::tiles::Tiles;
use crate::design::frame::moments;

/// A response, and how it depends on the linear predictor.
pub(super) struct Observed<'a> {
    pub family: Family,
    pub link: Link,
    pub response: &'a Response,
    pub offset: &'a [f64],
}

/// The gaussian family's density and starting point. `y` is standardised, and without its offset.
pub(super) fn gaussian(
    design: Tiles,
    y: &[f64],
    priors: Priors,
    groups: Vec<Groups>,
) -> Result<(Density, Vec<f64>)> {
    let centre = priors.centre();
    let (mut squares, whitening) =
        Squares::new(&design, y, &groups, &priors.precision(&centre), &Array1::from(centre))?;
    // With too few rows sigma may be near zero, where only the exact whitening works, whatever the priors.
    let is_conjugate = groups.is_empty() && (priors.are_normal() || y.len() <= design.columns + 2);
    squares.observed = (!groups.is_empty()).then(|| (design, y.to_vec()));
    let mut density = Density::new(Likelihood::Squares(squares), priors, groups);
    let start = if is_conjugate {
        density.whitening = Some(whitening);
        density.adapt_sigma()
    } else {
        density.adapt(y, vec![0.0; density.dim()])
    };
    Ok((density, start))
}

fn outcome(family: Family, link: Link, response: &Response) -> Outcome {
    let bernoulli = family == Family::Bernoulli;
    match family {
        Family::Poisson => Outcome::Poisson,
        Family::NegativeBinomial => Outcome::NegativeBinomial(Counts::new(&response.y)),
        Family::Categorical => Outcome::Categorical,
        _ if link == Link::Probit => Outcome::Probit { bernoulli },
        _ => Outcome::Logit { bernoulli },
    }
}

/// A rough linear predictor for each row, without the offset, and one for all the rows together.
fn guess(link: Link, response: &Response, offset: &[f64]) -> (Vec<f64>, f64) {
    let linked = |y: f64, trials: f64| match link {
        _ if !response.classes.is_empty() => 0.0,
        Link::Log => ((y + 0.5) / trials).ln(),
        _ => ((y + 0.5) / (trials - y + 0.5)).ln() * if link == Link::Probit { 0.5 } else { 1.0 },
    };
    let each = response
        .y
        .iter()
        .zip(&response.trials)
        .zip(offset)
        .map(|((&y, &trials), offset)| linked(y, trials) - offset);
    // Under the log link the largest offsets rule the total, and ignoring them could overflow it.
    let top = offset.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let typical = match link {
        Link::Log => {
            top + (offset.iter().map(|offset| (offset - top).exp()).sum::<f64>() / offset.len() as f64).ln()
        }
        _ => moments(offset).0,
    };
    (each.collect(), linked(response.y.iter().sum(), response.trials.iter().sum()) - typical)
}

/// Any other family's density and starting point.
pub(super) fn generalised(
    design: Tiles,
    observed: Observed,
    intercept: bool,
    priors: Priors,
    groups: Vec<Groups>,
) -> Result<(Density, Vec<f64>)> {
    let Observed { family, link, response, offset } = observed;
    let mut responses = Tiles::zeros(offset.len(), 3)?;
    responses.set_column(0, offset, PADDING);
    responses.set_column(1, &response.y, 0.0);
    responses.set_column(2, &response.trials, 1.0);
    let (lookups, outcome) = (Lookups::new(&design, &groups)?, outcome(family, link, response));
    let rows = Rows {
        design,
        lookups,
        responses,
        outcome,
        predictors: response.predictors(),
        rough: Default::default(),
    };
    let guess = guess(link, response, offset);
    let mut density = Density::new(Likelihood::Rows(rows), priors, groups);
    let mut start = vec![0.0; density.dim()];
    if intercept {
        start[0] = guess.1;
    }
    if !density.is_log_concave() {
        start = density.adapt(&guess.0, start);
    }
    Ok((density, start))
}
