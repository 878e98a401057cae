//! Transport maps: changes of variables x = T(y) that make a posterior nearly Gaussian.
//!
//! Chains run on π(T(y)) det T′(y). Any invertible T leaves their estimates unbiased, so a poor fit costs only time.
//! A [`Transport`] has two layers, both [fitted](fit) from gradients alone:
//!
//! - [`Marginals`] make single coordinates normal, such as the logarithm of a scale that may be near zero.
//! - A [`Conditional`] standardises most coordinates, given a few *hubs* on which their curvature depends. It is
//!   exact for a Gaussian mixed model, centred or not, and takes the funnel out of any other.

mod atoms;
mod centring;
mod conditional;
mod elimination;
pub mod fit;
mod lanes;
mod marginals;
mod target;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

pub use conditional::Conditional;
pub use marginals::{Marginals, Spline};
use ndarray::{Array2, ArrayRef2};
use serde::{Deserialize, Serialize};
pub use target::Transported;

/// An invertible, smooth map of a block, in place. Each row is one point.
pub trait Layer {
    /// Turns y into x, and adds ln det T′(y) to `log_volumes`. It appends to `tape` what
    /// [`pull_back`](Self::pull_back) needs.
    fn forward(&self, rows: &mut ArrayRef2<f64>, log_volumes: &mut [f64], tape: &mut Vec<f64>);

    /// Turns the gradient of a log density at x into that of the mapped one at y, for the block that wrote `tape`.
    fn pull_back(&self, scores: &mut ArrayRef2<f64>, tape: &mut [f64]);

    /// Turns x into y.
    fn inverse(&self, rows: &mut ArrayRef2<f64>);
}

/// The marginal layer, and then the conditional one. The default is the identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transport {
    /// The layer next to the chains.
    pub marginals: Marginals,
    /// The layer next to the target.
    pub conditional: Option<Conditional>,
}

impl Transport {
    /// Whether it leaves every point where it is.
    pub fn is_identity(&self) -> bool {
        self.conditional.is_none() && self.marginals.splines.is_empty()
    }

    /// Each hub's coordinate, and the range of y in which the conditional layer follows it. Beyond that, which is some
    /// seven sds out, a funnel is left as it was. `margin` is the share of the range to leave out at each end.
    pub fn ranges(&self, margin: f64) -> Vec<(usize, RangeInclusive<f64>)> {
        let range = |hub: &atoms::Hub| {
            let spline = self.marginals.of(hub.coordinate);
            let preimage = |x: f64| spline.map_or(x, |spline| spline.inverse(x));
            let margin = margin * (hub.high - hub.low);
            (
                hub.coordinate,
                preimage((hub.low + margin).min(hub.centre))..=preimage((hub.high - margin).max(hub.centre)),
            )
        };
        self.conditional.iter().flat_map(|conditional| &conditional.hubs).map(range).collect()
    }

    /// x for each row y.
    pub fn points_at(&self, rows: &ArrayRef2<f64>) -> Array2<f64> {
        let mut points = rows.as_standard_layout().into_owned();
        self.forward(&mut points, &mut vec![0.0; rows.nrows()], &mut Vec::new());
        points
    }

    /// y for each row x.
    pub fn preimages(&self, points: &ArrayRef2<f64>) -> Array2<f64> {
        let mut rows = points.as_standard_layout().into_owned();
        self.inverse(&mut rows);
        rows
    }
}

impl Layer for Transport {
    fn forward(&self, rows: &mut ArrayRef2<f64>, log_volumes: &mut [f64], tape: &mut Vec<f64>) {
        self.marginals.forward(rows, log_volumes, tape);
        if let Some(conditional) = &self.conditional {
            conditional.forward(rows, log_volumes, tape);
        }
    }

    fn pull_back(&self, scores: &mut ArrayRef2<f64>, tape: &mut [f64]) {
        let (own, rest) = tape.split_at_mut(self.marginals.tape_length(scores.nrows()));
        if let Some(conditional) = &self.conditional {
            conditional.pull_back(scores, rest);
        }
        self.marginals.pull_back(scores, own);
    }

    fn inverse(&self, rows: &mut ArrayRef2<f64>) {
        if let Some(conditional) = &self.conditional {
            conditional.inverse(rows);
        }
        self.marginals.inverse(rows);
    }
}
