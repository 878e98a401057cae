//! From a likelihood and its priors to a density whose map is fitted, and its starting coordinates.

use ndarray::Array1;
use ububu_core::Result;

use super::density::{Density, Likelihood};
use super::priors::Priors;
use crate::regression::likelihood::rows::Rows;
use crate::regression::likelihood::squares::{Observed, Squares};
use crate::regression::reparameterisation::groups::Groups;

/// Rough values to begin the search for the mode with.
pub(crate) struct Guess {
    /// Each linear predictor in each row, without the offset.
    pub predictors: Vec<Vec<f64>>,
    /// The first few parameters. The others start at zero.
    pub parameters: Vec<f64>,
}

/// For a normal response under the identity link, which is standardised and without its offset.
pub(crate) fn from_squares(
    observed: Observed,
    priors: Priors,
    groups: Vec<Groups>,
) -> Result<(Density, Vec<f64>)> {
    let (centre, sigma) = (priors.centre(), observed.design.columns);
    // With too few rows sigma may be near zero, where only the exact whitening works, whatever the priors.
    let is_conjugate =
        groups.is_empty() && (priors.are_normal() || observed.y.len() <= observed.design.columns + 2);
    let (squares, whitening) =
        Squares::new(observed, &groups, &priors.precision(&centre), &Array1::from(centre))?;
    let mut density = Density::new(Likelihood::Squares(squares), priors, groups, Some(sigma));
    let start = if is_conjugate {
        density.whitening = Some(whitening);
        density.adapt_sigma()
    } else {
        density.adapt(&[], vec![0.0; density.dim()])?
    };
    Ok((density, start))
}

/// For any other response.
pub(crate) fn from_rows(
    rows: Rows,
    priors: Priors,
    groups: Vec<Groups>,
    sigma: Option<usize>,
    guess: Guess,
) -> Result<(Density, Vec<f64>)> {
    let (mut density, mut start) =
        (Density::new(Likelihood::Rows(rows), priors, groups, sigma), guess.parameters);
    start.resize(density.dim(), 0.0);
    if !density.is_log_concave() {
        start = density.adapt(&guess.predictors, start)?;
    }
    Ok((density, start))
}
