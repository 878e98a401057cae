use ububu_mlmc::{Estimate, Sum};

use crate::Plan;
use crate::estimands::{Affine, Histogram, Kind, Shape, Standardised};
use crate::methods::Extra;

/// All that a run found of one quantity. It needs no plan to be read, so shards can be merged even where
/// their processors' rounding led them to different plans.
#[derive(Clone, Debug)]
pub(crate) struct Tally {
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
    /// How many scales it moves if a comparison inside it comes out the other way.
    pub jump: f64,
}

impl Tally {
    pub fn of(plan: &Plan, sum: &Sum<Extra>, histogram: &Histogram, index: usize, name: &str) -> Self {
        let estimands = &plan.estimands;
        let allowance =
            |output| (estimands.estimate(sum, output).variance - sum.unbiased_variance(output)).max(0.0);
        let (jump, states) = (estimands.jumps[index], sum.effective_size() * plan.sampler.samples() as f64);
        let moments = estimands.standardised(sum, index).allowing_for(jump, states);
        Self {
            name: name.to_owned(),
            kind: estimands.kinds[index],
            centre: estimands.centres[index],
            scale: estimands.scales[index],
            moments,
            allowances: [allowance(index), allowance(estimands.len() + index).min(moments.variance.variance)],
            shape: histogram.shape(index, estimands.linearisation.is_zero(index)),
            is_truncated: plan.law.first_share > 0.0 && estimands.kinds[index] == Kind::Ordinary,
            jump,
        }
    }

    /// The way from this tally's units to another's.
    fn units_in(&self, other: &Self) -> Affine {
        Affine { shift: (self.centre - other.centre) / other.scale, stretch: self.scale / other.scale }
    }

    pub fn moments_in(&self, other: &Self) -> Standardised {
        let Affine { shift, stretch } = self.units_in(other);
        let converted = |estimate: Estimate, shift: f64, stretch: f64| Estimate {
            value: shift + stretch * estimate.value,
            variance: stretch * stretch * estimate.variance,
            ..estimate
        };
        Standardised {
            mean: converted(self.moments.mean, shift, stretch),
            variance: converted(self.moments.variance, 0.0, stretch * stretch),
        }
    }

    /// The weighted mean of independent tallies, in the units of the first. Weights that came from their variances
    /// would favour the runs that missed the tails.
    pub fn mean_of(parts: &[(f64, &Self)]) -> Self {
        let first = parts[0].1;
        // Together they go deeper than one does, so less is left to allow for. The cube root is the slowest fall
        // that any level law gives.
        let left = parts.iter().map(|(weight, _)| weight * weight).sum::<f64>().cbrt();
        let allowance = |part: &Self, which: usize| {
            part.allowances[which] * part.units_in(first).stretch.powi(2 + 2 * which as i32)
        };
        let moment = |which: usize| {
            Estimate::mean_of(parts.iter().map(|&(weight, part)| {
                let Standardised { mean, variance } = part.moments_in(first);
                let estimate = [mean, variance][which];
                let variance = estimate.variance - allowance(part, which) * (1.0 - left);
                (weight, Estimate { variance: variance.max(0.0), ..estimate })
            }))
        };
        let shapes: Option<Vec<_>> = parts
            .iter()
            .map(|&(weight, part)| Some((weight, part.shape.as_ref()?, part.units_in(first))))
            .collect();
        let kinds = || parts.iter().map(|(_, part)| part.kind);
        Self {
            name: first.name.clone(),
            kind: kinds().find(|&kind| kind != Kind::Ordinary).unwrap_or(Kind::Ordinary),
            moments: Standardised { mean: moment(0), variance: moment(1) },
            allowances: [0, 1].map(|which| {
                parts.iter().map(|&(weight, part)| weight * weight * left * allowance(part, which)).sum()
            }),
            shape: shapes.as_deref().map(Shape::mixture),
            is_truncated: parts.iter().any(|(_, part)| part.is_truncated),
            ..*first
        }
    }
}
