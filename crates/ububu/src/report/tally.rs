use serde::{Deserialize, Serialize};
use ububu_mlmc::{Estimate, Sum};

use crate::Plan;
use crate::readout::{Affine, Histogram, Kind, Shape, Standardised};
use crate::sampler::Extra;

/// All that a run found of one quantity. It needs no plan to be read, so shards can be merged even where
/// their processors' rounding led them to different plans.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    pub name: String,
    pub kind: Kind,
    /// What the quantity was standardised by.
    pub centre: f64,
    pub scale: f64,
    pub moments: Standardised,
    /// The parts of the two moments' variances that were not seen, but allowed for levels that were not drawn.
    pub allowances: [f64; 2],
    pub shape: Option<Shape>,
    /// Whether the shape lacks the deep levels, whose main effect is on the mean and the sd.
    pub is_truncated: bool,
}

impl Tally {
    pub fn of(plan: &Plan, sum: &Sum<Extra>, histogram: &Histogram, index: usize, name: &str) -> Self {
        let readout = &plan.readout;
        let allowance =
            |output| (readout.estimate(sum, output).variance - sum.unbiased_variance(output)).max(0.0);
        let moments = readout.standardised(sum, index);
        Self {
            name: name.to_owned(),
            kind: readout.kinds[index],
            centre: readout.centres[index],
            scale: readout.scales[index],
            moments,
            allowances: [allowance(index), allowance(readout.len() + index).min(moments.variance.variance)],
            shape: histogram.shape(index, readout.linearisation.is_zero(index)),
            is_truncated: plan.law.first_share > 0.0 && readout.kinds[index] == Kind::Ordinary,
        }
    }

    /// The plain mean of some shards' tallies, in the units of the first. Weights that came from their
    /// variances would favour the shards that missed the tails.
    pub fn mean_of(parts: &[&Self]) -> Self {
        let (first, count) = (parts[0], parts.len() as f64);
        let units = |part: &Self| Affine {
            shift: (part.centre - first.centre) / first.scale,
            stretch: part.scale / first.scale,
        };
        let moment = |which: usize| {
            Estimate::mean_of(parts.iter().map(|part| {
                let (Affine { shift, stretch }, Standardised { mean, variance }) =
                    (units(part), part.moments);
                let (estimate, shift, stretch) =
                    [(mean, shift, stretch), (variance, 0.0, stretch * stretch)][which];
                // Together the shards go deeper than one does, so less is left to allow for. The cube root
                // is the slowest fall that any level law gives.
                let variance = estimate.variance - part.allowances[which] * (1.0 - 1.0 / count.cbrt());
                Estimate {
                    value: shift + stretch * estimate.value,
                    variance: stretch * stretch * variance.max(0.0),
                    ..estimate
                }
            }))
        };
        let shapes: Option<Vec<_>> =
            parts.iter().map(|part| Some((part.shape.as_ref()?, units(part)))).collect();
        Self {
            name: first.name.clone(),
            kind: parts
                .iter()
                .map(|part| part.kind)
                .find(|&kind| kind != Kind::Ordinary)
                .unwrap_or(Kind::Ordinary),
            moments: Standardised { mean: moment(0), variance: moment(1) },
            shape: shapes.as_deref().map(Shape::mixture),
            is_truncated: parts.iter().any(|part| part.is_truncated),
            ..*first
        }
    }
}
