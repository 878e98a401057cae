//! Transport maps: changes of variables x = T(y) that make a posterior nearly Gaussian (Parno and Marzouk, 2018).
//!
//! Chains run on π(T(y)) det T′(y). Any invertible T leaves their estimates unbiased, so a poor fit costs only time.
//! A [`Transport`] has three kinds of layer, all [fitted](fit) from gradients alone:
//!
//! - [`Marginals`] make single coordinates normal, such as the logarithm of a scale that may be near zero.
//! - A [`Local`] layer standardises some coordinates, each given a few *parents* of its own. It straightens a curved
//!   ridge, and takes out a scale that belongs to one parameter.
//! - A [`Conditional`] standardises most coordinates, given a few *hubs* on which their curvature depends. It is
//!   exact for a Gaussian mixed model, centred or not, and takes the funnel out of any other. It also follows a length scale.

mod atoms;
mod centring;
mod conditional;
mod elimination;
pub mod fit;
mod lanes;
mod local;
mod marginals;
mod target;
#[cfg(test)]
mod tests;

pub use conditional::Conditional;
pub use local::Local;
pub use marginals::{Marginals, Spline};
use ndarray::{Array2, ArrayRef2};
use serde::{Deserialize, Serialize};
pub use target::Transported;

/// An invertible, smooth map of a block, in place. Each row is one point.
pub trait Layer: Sync {
    /// Turns y into x, and adds ln det T′(y) to `log_volumes`. It appends to `tape` what
    /// [`pull_back`](Self::pull_back) needs.
    fn forward(&self, rows: &mut ArrayRef2<f64>, log_volumes: &mut [f64], tape: &mut Vec<f64>);

    /// Turns the gradient of a log density at x into that of the mapped one at y, for the block that last wrote to
    /// `tape`. It takes what it wrote off again.
    fn pull_back(&self, scores: &mut ArrayRef2<f64>, tape: &mut Vec<f64>);

    /// Turns x into y.
    fn inverse(&self, rows: &mut ArrayRef2<f64>);

    /// x for each row y, and ln det T′(y).
    fn images(&self, rows: &ArrayRef2<f64>) -> (Array2<f64>, Vec<f64>) {
        let (mut points, mut log_volumes) = (rows.as_standard_layout().into_owned(), vec![0.0; rows.nrows()]);
        self.forward(&mut points, &mut log_volumes, &mut Vec::new());
        (points, log_volumes)
    }

    /// x for each row y.
    fn points_at(&self, rows: &ArrayRef2<f64>) -> Array2<f64> {
        self.images(rows).0
    }

    /// y for each row x.
    fn preimages(&self, points: &ArrayRef2<f64>) -> Array2<f64> {
        let mut rows = points.as_standard_layout().into_owned();
        self.inverse(&mut rows);
        rows
    }
}

/// Layers in turn, from the chains' side to the target's.
pub struct Stack<'a>(Vec<&'a dyn Layer>);

impl Layer for Stack<'_> {
    fn forward(&self, rows: &mut ArrayRef2<f64>, log_volumes: &mut [f64], tape: &mut Vec<f64>) {
        self.0.iter().for_each(|layer| layer.forward(rows, log_volumes, tape));
    }

    fn pull_back(&self, scores: &mut ArrayRef2<f64>, tape: &mut Vec<f64>) {
        self.0.iter().rev().for_each(|layer| layer.pull_back(scores, tape));
    }

    fn inverse(&self, rows: &mut ArrayRef2<f64>) {
        self.0.iter().rev().for_each(|layer| layer.inverse(rows));
    }
}

/// The marginal layer, then the local ones, and then the conditional one. The default is the identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transport {
    /// The layer next to the chains.
    pub marginals: Marginals,
    /// From the chains' side.
    pub locals: Vec<Local>,
    /// The layer next to the target.
    pub conditional: Option<Conditional>,
}

impl Transport {
    /// Whether it leaves every point where it is.
    pub fn is_identity(&self) -> bool {
        self.conditional.is_none() && self.locals.is_empty() && self.marginals.splines.is_empty()
    }

    /// All but the conditional layer. They take each hub to the value that the target sees.
    pub fn before_hubs(&self) -> Stack<'_> {
        let locals = self.locals.iter().map(|layer| layer as &dyn Layer);
        Stack([&self.marginals as &dyn Layer].into_iter().chain(locals).collect())
    }

    fn stack(&self) -> Stack<'_> {
        let mut stack = self.before_hubs();
        stack.0.extend(self.conditional.iter().map(|layer| layer as &dyn Layer));
        stack
    }
}

impl Layer for Transport {
    fn forward(&self, rows: &mut ArrayRef2<f64>, log_volumes: &mut [f64], tape: &mut Vec<f64>) {
        self.stack().forward(rows, log_volumes, tape);
    }

    fn pull_back(&self, scores: &mut ArrayRef2<f64>, tape: &mut Vec<f64>) {
        self.stack().pull_back(scores, tape);
    }

    fn inverse(&self, rows: &mut ArrayRef2<f64>) {
        self.stack().inverse(rows);
    }
}
