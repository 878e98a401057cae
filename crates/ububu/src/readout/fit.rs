use ndarray::{Array1, Array2, ArrayRef2, Axis};
use ububu_core::simd::dot;
use ububu_core::{Reference, Result, row};
use ububu_dynamics::metropolis::States;

use super::{Kind, Linearisation, Readout};
use crate::model::Model;

impl Readout {
    /// Fits the constants to a rough sample of the posterior, in whitened coordinates. A poor sample costs
    /// variance, and no bias.
    pub fn fit(model: &Model<'_>, reference: &Reference, sample: &States) -> Result<Self> {
        let linearisation = Linearisation::new(model, reference)?;
        let values = model.values_at(reference, &sample.position)?;
        model.require_finite(&values)?;
        let by_quantity = |block: &Array2<f64>| block.t().as_standard_layout().into_owned();
        let linearised = |rows: &ArrayRef2<f64>| {
            let (mut displacements, mut out) = (Array2::zeros(rows.dim()), Array2::zeros(values.dim()));
            reference.apply(rows, &mut displacements);
            linearisation.apply(&displacements, &mut out);
            by_quantity(&out)
        };
        let linear = linearised(&sample.gradient);
        let quadratic = linearised(&sample.position) * &linear - 1.0;
        let values = by_quantity(&values);

        let mut readout = Self {
            centres: Vec::new(),
            scales: Vec::new(),
            kinds: Vec::new(),
            residuals: Vec::new(),
            kurtoses: Vec::new(),
            linearisation,
            forecast: Vec::new(),
            coefficients: Default::default(),
        };
        for (quantity, values) in values.axis_iter(Axis(0)).enumerate() {
            let controls = [row(&linear, quantity), row(&quadratic, quantity)];
            let first = Regression::of(&values.to_owned(), controls);
            let squares = values.mapv(|value| (value - first.intercept).powi(2));
            let second = Regression::of(&squares, controls);
            let variance = second.intercept.max(0.25 * second.mean);
            let is_indicator = model.indicators[quantity];
            // What does not vary in the sample has only rounding to set its scale.
            let varies = variance.sqrt() > 1e-15 * first.intercept.abs() && variance.is_normal();
            let scale = if varies && !is_indicator { variance.sqrt() } else { 1.0 };
            readout.centres.push(first.intercept);
            readout.scales.push(scale);
            readout.kinds.push(if is_indicator { Kind::Indicator } else { Kind::Ordinary });
            readout.residuals.push(if varies { [first.residual, second.residual] } else { [0.0; 2] });
            readout.kurtoses.push(if varies { 1.0 + second.variance / second.mean.powi(2) } else { 0.0 });
            let slopes = first.slopes.map(|slope| slope / scale).into_iter();
            let slopes = slopes.chain(second.slopes.map(|slope| slope / scale / scale));
            readout
                .coefficients
                .iter_mut()
                .zip(slopes)
                .for_each(|(coefficients, slope)| coefficients.push(slope));
        }
        Ok(readout)
    }
}

/// Least squares on two controls.
struct Regression {
    mean: f64,
    variance: f64,
    /// The fit where both controls are zero, which is a better estimate than the mean.
    intercept: f64,
    slopes: [f64; 2],
    /// The share of the variance that is left.
    residual: f64,
}

impl Regression {
    fn of(response: &Array1<f64>, controls: [&[f64]; 2]) -> Self {
        let count = response.len() as f64;
        let centred = |values: &[f64]| {
            let mean = values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / count;
            (mean, values.iter().map(|value| value - mean).collect::<Vec<_>>())
        };
        let (mean, y) = centred(response.as_slice().expect("an owned vector is contiguous"));
        let [(a_mean, a), (b_mean, b)] = controls.map(centred);
        let (aa, ab, bb, ay, by, yy) =
            (dot(&a, &a), dot(&a, &b), dot(&b, &b), dot(&a, &y), dot(&b, &y), dot(&y, &y));
        let determinant = aa * bb - ab * ab;
        let slopes = [(bb * ay - ab * by) / determinant, (aa * by - ab * ay) / determinant];
        let solved = determinant > 1e-9 * aa * bb && slopes.iter().all(|slope| slope.is_finite());
        let slopes = if solved { slopes } else { [0.0; 2] };
        // Where the controls' means are far from zero, as beside a boundary, do not follow them far.
        let shift =
            (slopes[0] * a_mean + slopes[1] * b_mean).min((yy / count).sqrt()).max(-(yy / count).sqrt());
        Self {
            mean,
            variance: yy / count,
            intercept: mean - shift,
            slopes,
            residual: (1.0 - (slopes[0] * ay + slopes[1] * by) / yy).max(0.0),
        }
    }
}
