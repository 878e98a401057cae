//! A design's columns, without their units.

use ububu_core::Result;
use ububu_formula::message::{input, listed, quoted};
use ububu_formula::{Design, Formula, Frame, moments};

use crate::regression::kernels::tiles::Tiles;

/// A design's columns, less their `means` and divided by their `sizes`.
pub(crate) struct Standardised {
    pub tiles: Tiles,
    pub means: Vec<f64>,
    pub sizes: Vec<f64>,
    /// The sample sds, with 1 for the intercept.
    pub sds: Vec<f64>,
}

pub(crate) fn standardise(
    frame: &Frame,
    formula: &Formula,
    design: &Design,
    centre: bool,
) -> Result<Standardised> {
    let tiles = Tiles::zeros(frame.rows.len(), design.names.len())?;
    let mut all = Standardised { tiles, means: Vec::new(), sizes: Vec::new(), sds: Vec::new() };
    let mut empty = Vec::new();
    design.columns(frame, formula, |column, values| {
        let name = quoted(&design.names[column]);
        let (mean, mut sd) = if column == 0 && design.has_intercept() { (0.0, 1.0) } else { moments(values) };
        if values.iter().all(|&value| value == 0.0) {
            sd = design.nominal_sd(frame, formula, column)?;
            empty.push(&design.names[column]);
        }
        if values.iter().all(|&value| value == values[0]) && sd == 0.0 {
            let (value, first) = (values[0], frame.place(0));
            return Err(input!(
                "the predictor {name} is constant: it is {value} in {first} and every other row used"
            ));
        }
        if !(1e-100..1e100).contains(&sd) {
            return Err(input!("the sd of the predictor {name} must lie between 1e-100 and 1e100"));
        }
        let (mean, size) = if centre { (mean, sd) } else { (0.0, sd.hypot(mean)) };
        values.iter_mut().for_each(|value| *value = (*value - mean) / size);
        all.tiles.set_column(column, values, 0.0);
        all.means.push(mean);
        all.sizes.push(size);
        all.sds.push(sd);
        Ok(())
    })?;
    if !empty.is_empty() {
        frame.note(format!(
            "the estimate is only the prior, since the column is zero in every row, for {}",
            listed(&empty)
        ));
    }
    Ok(all)
}
