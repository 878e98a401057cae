use ndarray::{Array2, ArrayRef2, Axis, aview1};
use ububu_core::parallel::share;
use ububu_core::simd::{add_scaled, dot};
use ububu_core::{Reference, Result, row};
use ububu_dynamics::metropolis::States;

use super::constants::{constant, is_rounding};
use super::controls::{CONTROLS, OWN_CONTROLS, Shared, scale_direction};
use super::nodes::rank_scores;
use super::{Estimands, Kind, Linearisation, Nodes};
use crate::model::Model;

impl Estimands {
    /// Fits the constants to a rough sample of the posterior, in whitened coordinates. A poor sample costs
    /// variance, and no bias. The controls for a scale need a posterior that `is_near_gaussian`: in a funnel they
    /// add outliers that no sample shows. Only a smooth density `has_controls` at all. The precision is `finer` by
    /// this factor than the default.
    pub fn fit(
        model: &Model<'_>,
        reference: &Reference,
        sample: &States,
        is_near_gaussian: bool,
        has_controls: bool,
        finer: f64,
    ) -> Result<Self> {
        let linearisation = Linearisation::new(model, reference)?;
        let values = model.values_at(reference, &sample.position, 0..)?;
        model.require_finite(&values)?;
        let forces = &sample.gradient - &sample.position;
        let direction = scale_direction(&sample.position, &forces);
        let overlaps =
            linearisation.whitened(reference, &aview1(&direction).insert_axis(Axis(0))).into_iter().collect();
        let design = Design::new(&linearisation, reference, sample, &direction);
        let (values, used) = (by_quantity(&values), if is_near_gaussian { CONTROLS } else { OWN_CONTROLS });

        let mut estimands = Self {
            centres: Vec::new(),
            scales: Vec::new(),
            kinds: Vec::new(),
            residuals: Vec::new(),
            remainders: Vec::new(),
            kurtoses: Vec::new(),
            scale_direction: direction,
            overlaps,
            linearisation,
            forecast: None,
            jumps: vec![0.0; model.names.len()],
            audit: None,
            coefficients: Default::default(),
            nodes: Nodes::new(model.names.len(), finer),
        };
        let ranks = rank_scores(values.ncols());
        let values_of = |quantity: usize| {
            let constant = constant(row(&values, quantity));
            (
                constant,
                constant
                    .map_or_else(|| row(&values, quantity).to_vec(), |constant| vec![constant; ranks.len()]),
            )
        };
        let fits = share(0..values.nrows(), |quantity| {
            let (controls, (_, values)) =
                (design.controls(quantity, estimands.overlaps[quantity]), values_of(quantity));
            let first = Regression::of(&values, &controls[0][..used]);
            let squares = Vec::from_iter(values.iter().map(|value| (value - first.intercept).powi(2)));
            (first, Regression::of(&squares, &controls[1][..used]))
        });
        for (quantity, (first, second)) in fits.into_iter().enumerate() {
            let (constant, values) = values_of(quantity);
            let linearised = has_controls.then(|| [row(&design.u, quantity), row(&design.w, quantity)]);
            estimands.nodes.push(&values, linearised, &ranks);
            let variance = second.intercept.max(0.25 * second.mean);
            let is_indicator = model.indicators[quantity];
            let varies = constant.is_none() && variance.is_normal();
            let scale = if varies && !is_indicator { variance.sqrt() } else { 1.0 };
            estimands.centres.push(constant.unwrap_or(first.intercept));
            estimands.scales.push(scale);
            estimands.kinds.push(match (is_indicator, varies) {
                (true, _) => Kind::Indicator,
                (false, true) => Kind::Ordinary,
                (false, false) => Kind::Unseen,
            });
            estimands.residuals.push(if varies {
                [first.residuals[0], second.residuals[1]]
            } else {
                [0.0; 2]
            });
            estimands
                .remainders
                .push([&first, &second].map(|fit| if varies { fit.residuals[used - 1] } else { 0.0 }));
            estimands.kurtoses.push(if varies { 1.0 + second.variance / second.mean.powi(2) } else { 0.0 });
            for k in 0..CONTROLS {
                estimands.coefficients[0][k].push(first.slopes[k] / scale);
                estimands.coefficients[1][k].push(second.slopes[k] / scale / scale);
            }
            if constant.is_none() && !second.variance.is_finite() {
                estimands.mark_without_variance(quantity);
            }
        }
        estimands.find_constants(model, reference, &sample.position);
        Ok(estimands)
    }

    /// Fits the controls' coefficients again, to independent proposals with these importance `weights`. Those reach into
    /// the tails, where a fit to a small sample can add more variance than it takes out.
    pub fn refit_controls(
        &mut self,
        model: &Model<'_>,
        reference: &Reference,
        proposals: &States,
        weights: &[f64],
    ) -> Result<()> {
        let values = by_quantity(&model.values_at(reference, &proposals.position, 0..)?);
        let design = Design::new(&self.linearisation, reference, proposals, &self.scale_direction);
        let weighed = |column: &[f64], mean: f64| {
            Vec::from_iter(column.iter().zip(weights).map(|(x, w)| w * (x - mean)))
        };
        let fits = share(self.with_moments(), |quantity| {
            let (centre, scale) = (self.centres[quantity], self.scales[quantity]);
            let controls = design.controls(quantity, self.overlaps[quantity]);
            let slopes = |output: usize| {
                let power = |value: &f64| ((value - centre) / scale).powi(output as i32 + 1);
                let response = Vec::from_iter(row(&values, quantity).iter().map(power));
                let mean = dot(&response, weights) / weights.iter().sum::<f64>();
                let controls = Vec::from_iter(controls[output].iter().map(|control| weighed(control, 0.0)));
                Regression::of(&weighed(&response, mean), &controls).slopes
            };
            (quantity, [0, 1].map(slopes))
        });
        for (quantity, slopes) in fits {
            let columns = self.coefficients.as_flattened_mut().iter_mut();
            columns.zip(slopes.as_flattened()).for_each(|(column, &slope)| column[quantity] = slope);
        }
        Ok(())
    }

    /// Among the quantities that did not vary at some whitened `positions`, finds those that hide no rare event.
    fn find_constants(&mut self, model: &Model<'_>, reference: &Reference, positions: &ArrayRef2<f64>) {
        /// Points this many times as wide show what a run would see once in a million states.
        const WIDER: f64 = 3.0;
        if !self.kinds.contains(&Kind::Unseen) {
            return;
        }
        let values = model.probe(&reference.points_at(&(positions * WIDER)), 0.., f64::NAN);
        for (quantity, may_jump) in model.discontinuities().enumerate() {
            let stays = |value: &f64| value.is_nan() || is_rounding(*value, self.centres[quantity]);
            if self.kinds[quantity] == Kind::Unseen && !may_jump && values.column(quantity).iter().all(stays)
            {
                self.kinds[quantity] = Kind::Constant;
            }
        }
    }

    /// Finds each quantity's largest jump at some whitened `positions`. An indicator has an interval of its own.
    pub fn measure_jumps(
        &mut self,
        model: &Model<'_>,
        reference: &Reference,
        positions: &ArrayRef2<f64>,
    ) -> Result<()> {
        for (quantity, jump) in model.jumps(&reference.points_at(positions))?.into_iter().enumerate() {
            self.jumps[quantity] =
                if model.indicators[quantity] { 0.0 } else { jump / self.scales[quantity] };
        }
        Ok(())
    }
}

fn by_quantity(block: &Array2<f64>) -> Array2<f64> {
    block.t().as_standard_layout().into_owned()
}

/// What the controls at some states are made of.
struct Design {
    /// With a row for each quantity.
    u: Array2<f64>,
    w: Array2<f64>,
    shared: Vec<Shared>,
}

impl Design {
    fn new(
        linearisation: &Linearisation,
        reference: &Reference,
        states: &States,
        scale_direction: &[f64],
    ) -> Self {
        let [u, w] = [&states.position, &states.gradient]
            .map(|rows| by_quantity(&linearisation.whitened(reference, rows)));
        let forces = &states.gradient - &states.position;
        let shared =
            |state| Shared::at(row(&states.position, state), Some(row(&forces, state)), scale_direction);
        Self { u, w, shared: (0..forces.nrows()).map(shared).collect() }
    }

    /// Each control of a quantity at every state, and then each of its square.
    fn controls(&self, quantity: usize, overlap: f64) -> [[Vec<f64>; CONTROLS]; 2] {
        let states = self.shared.iter().zip(row(&self.u, quantity).iter().zip(row(&self.w, quantity)));
        let states = Vec::from_iter(states.map(|(shared, (&u, &w))| shared.controls(u, w, overlap)));
        [0, 1].map(|output| std::array::from_fn(|k| states.iter().map(|state| state[output][k]).collect()))
    }
}

/// Least squares on the controls.
struct Regression {
    mean: f64,
    variance: f64,
    /// The fit where every control is zero, which is a better estimate than the mean.
    intercept: f64,
    slopes: [f64; CONTROLS],
    /// The share of the variance that each control leaves, together with those before it.
    residuals: [f64; CONTROLS],
}

impl Regression {
    /// By Gram–Schmidt, passing over a control that does not clearly add to those before it.
    fn of(response: &[f64], controls: &[Vec<f64>]) -> Self {
        let count = response.len() as f64;
        let centred = |values: &[f64]| {
            let mean = values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / count;
            (mean, values.iter().map(|value| value - mean).collect::<Vec<_>>())
        };
        let (mean, mut rest) = centred(response);
        let total = dot(&rest, &rest);
        let [mut slopes, mut means, mut residuals] = [[0.0; CONTROLS]; 3];
        // Orthogonal columns, each with its coefficients on the controls.
        let mut basis: Vec<(Vec<f64>, [f64; CONTROLS])> = Vec::new();
        for (k, control) in controls.iter().enumerate() {
            let ((control_mean, mut column), mut recipe) = (centred(control), [0.0; CONTROLS]);
            (means[k], recipe[k]) = (control_mean, 1.0);
            let size = dot(&column, &column);
            for (earlier, its_recipe) in &basis {
                let overlap = dot(&column, earlier) / dot(earlier, earlier);
                add_scaled(&mut column, -overlap, earlier);
                add_scaled(&mut recipe, -overlap, its_recipe);
            }
            let slope = dot(&rest, &column) / dot(&column, &column);
            let noise: f64 = rest.iter().zip(&column).map(|(y, x)| ((y - slope * x) * x).powi(2)).sum();
            if dot(&column, &column) > 1e-9 * size && dot(&rest, &column).powi(2) > 6.0 * noise {
                add_scaled(&mut rest, -slope, &column);
                add_scaled(&mut slopes, slope, &recipe);
                basis.push((column, recipe));
            }
            residuals[k] = dot(&rest, &rest) / total;
        }
        // Where the controls' means are far from zero, as beside a boundary, do not follow them far.
        let sd = (total / count).sqrt();
        let intercept = mean - dot(&slopes, &means).min(sd).max(-sd);
        Self { mean, variance: total / count, intercept, slopes, residuals }
    }
}
