//! Fitting the layers to a rough sample of a posterior.
//!
//! The conditional layer is fitted to Hessians, from differences of the gradient. Where the latent coordinates really
//! are normal it is then exact from any sample, and so holds in a funnel's neck before a chain has been there. The other
//! layers are fitted to scores, since given xᵢ and any others, the mean of ∂ᵢ log π is the score of xᵢ's law given those.

mod atoms;
mod centring;
mod conditional;
mod hessians;
mod hubs;
mod interpolation;
mod law;
mod least_squares;
mod local;
mod marginals;
mod pattern;
mod shapes;
mod skeleton;

pub use conditional::conditionals;
pub use interpolation::extended;
pub use local::local;
pub use marginals::marginals;
use ndarray::{Array2, ArrayRef2, Axis, concatenate};
pub use pattern::Pattern;
use ububu_core::Result;
use ububu_core::parallel::share;

use crate::Layer;

/// The gradient of the log density at each row, or NaN where there is none.
pub type Scores<'a> = dyn Fn(&ArrayRef2<f64>) -> Result<Array2<f64>> + 'a;

/// Points, with the gradient of the log density at each.
#[derive(Clone, Debug)]
pub struct Sample {
    /// One in each row.
    pub points: Array2<f64>,
    /// The gradients.
    pub scores: Array2<f64>,
}

impl Sample {
    /// One part after another. There must be at least one.
    pub fn joined(parts: &[&Self]) -> Self {
        Self {
            points: stacked(parts.iter().map(|part| &part.points)),
            scores: stacked(parts.iter().map(|part| &part.scores)),
        }
    }

    /// The points at which the density has a gradient.
    #[must_use]
    pub fn inside(&self) -> Self {
        let inside =
            Vec::from_iter((0..self.points.nrows()).filter(|&point| self.scores[(point, 0)].is_finite()));
        let select = |rows: &Array2<f64>| rows.select(Axis(0), &inside).as_standard_layout().into_owned();
        Self { points: select(&self.points), scores: select(&self.scores) }
    }

    /// The same sample in the coordinates that `layer` maps from.
    #[must_use]
    pub fn pulled_back(&self, layer: &dyn Layer) -> Self {
        let mut pulled = self.clone();
        // A tape holds a whole factor for each point, so take a few at a time.
        let blocks = pulled.points.axis_chunks_iter_mut(Axis(0), 32);
        share(blocks.zip(pulled.scores.axis_chunks_iter_mut(Axis(0), 32)), |(mut points, mut scores)| {
            let mut tape = Vec::new();
            layer.inverse(&mut points);
            layer.forward(&mut points.to_owned(), &mut vec![0.0; points.nrows()], &mut tape);
            layer.pull_back(&mut scores, &mut tape);
        });
        pulled
    }

    /// For each coordinate, minus the logarithm of its squared correlation with its score. That is zero, in any sample,
    /// if the coordinate is normal and independent of the rest.
    pub fn misfits(&self) -> Vec<f64> {
        let centred = |rows: &Array2<f64>| rows - &(rows.sum_axis(Axis(0)) / rows.nrows() as f64);
        let (points, scores) = (centred(&self.points), centred(&self.scores));
        let sums = |a: &Array2<f64>, b: &Array2<f64>| (a * b).sum_axis(Axis(0));
        let squares = sums(&points, &scores).pow2() / sums(&points, &points) / sums(&scores, &scores);
        // No sample of this size tells a smaller correlation from none.
        squares.iter().map(|square| -square.max(1.0 / self.points.nrows() as f64).ln()).collect()
    }

    /// A short step in each coordinate: a hundredth of its sd given the others.
    fn steps(&self) -> Vec<f64> {
        let step = |(points, scores): (ndarray::ArrayView1<f64>, ndarray::ArrayView1<f64>)| {
            let sd = median(scores.iter().map(|score| score.abs())).recip().min(points.std(0.0));
            (0.01 * sd).max(1e-9 * median(points.iter().map(|x| x.abs())))
        };
        self.points.columns().into_iter().zip(self.scores.columns()).map(step).collect()
    }
}

/// The scores at some `points` of the coordinates that `layer` maps from, given the target's own.
fn scores_through(layer: &dyn Layer, points: &ArrayRef2<f64>, scores: &Scores<'_>) -> Result<Array2<f64>> {
    let (mut points, mut tape) = (points.as_standard_layout().into_owned(), Vec::new());
    let mut log_volumes = vec![0.0; points.nrows()];
    layer.forward(&mut points, &mut log_volumes, &mut tape);
    let mut scores = scores(&points)?;
    layer.pull_back(&mut scores, &mut tape);
    Ok(scores)
}

fn stacked<'a>(blocks: impl Iterator<Item = &'a Array2<f64>>) -> Array2<f64> {
    concatenate(Axis(0), &Vec::from_iter(blocks.map(|block| block.view()))).expect("the blocks are as wide")
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}
