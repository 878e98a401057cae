//! Two Gaussian modes of random weight, width and distance.

use ububu::base::Stream;
use ububu::{Density, Target};

use super::{Choices, Draw, Key, Known, normals};
use crate::truth::Truth;

const MOST_DIMENSIONS: usize = 20;
/// The most that the modes' widths differ by. Beyond two dimensions it is their volumes that differ by its square.
const WIDTH_RATIO: f64 = 5.0;

/// (1 − `weight`) N(0, I) + `weight` N(`centre`, `width`² I).
#[derive(Clone, Debug)]
pub struct Mixture {
    /// The second mode's share of the mass.
    pub weight: f64,
    /// Its mean.
    pub centre: Vec<f64>,
    /// Its sd.
    pub width: f64,
}

impl Mixture {
    /// The density, given as a gradient only.
    pub fn density(&self, start: Vec<f64>) -> impl Target + use<> {
        let Self { weight, centre, width } = self.clone();
        let heights = [(1.0 - weight).ln(), weight.ln() - centre.len() as f64 * width.ln()];
        Density::starting_at(start, move |x: &[f64], gradient: &mut [f64]| {
            let gaps = || x.iter().zip(&centre).map(|(x, centre)| (x - centre) / width);
            let first = heights[0] - 0.5 * x.iter().map(|x| x * x).sum::<f64>();
            let second = heights[1] - 0.5 * gaps().map(|gap| gap * gap).sum::<f64>();
            let total = first.max(second) + (-(first - second).abs()).exp().ln_1p();
            let share = (second - total).exp();
            for ((slope, x), gap) in gradient.iter_mut().zip(x).zip(gaps()) {
                *slope = -(1.0 - share) * x - share * gap / width;
            }
            total
        })
    }

    /// The moments of each coordinate.
    pub fn known(&self) -> Vec<Known> {
        let Self { weight, width, .. } = *self;
        Known::coordinates(self.centre.iter().map(|centre| {
            let variance = 1.0 - weight + weight * width * width + weight * (1.0 - weight) * centre * centre;
            Truth::exact(weight * centre, variance.sqrt())
        }))
    }
}

pub(super) fn draw(stream: &mut Stream, largest: usize) -> Draw {
    let dim = stream.size(1, largest.min(MOST_DIMENSIONS));
    let weight = stream.between(0.05, 0.95);
    let width = 1.0 / stream.log_uniform(1.0, WIDTH_RATIO.powf((2.0 / dim as f64).min(1.0)));
    let distance = stream.between(1.0, 12.0);
    let direction = normals(stream, dim, 1.0);
    let length = direction.iter().copied().fold(0.0, f64::hypot);
    let centre: Vec<_> = direction.iter().map(|entry| distance * entry / length).collect();
    let (near, place) = if stream.chance(0.5) { (0.0, "wide") } else { (1.0, "narrow") };
    let start = centre.iter().map(|centre| near * centre + width * stream.normal()).collect();
    let mixture = Mixture { weight, centre, width };
    Draw {
        description: format!(
            "d = {dim}, weight {weight:.2} and width {width:.2} at {distance:.1} sds, from the {place} mode"
        ),
        target: Box::new(mixture.density(start)),
        key: Key::Exact(mixture.known()),
    }
}
