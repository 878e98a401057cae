use ububu_mlmc::{Estimate, Sum};

use crate::Plan;
use crate::estimands::{Distribution, Kind, Reading, Standardised, is_rounding};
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
    pub distribution: Option<Distribution>,
    /// How many scales it moves if a comparison inside it comes out the other way.
    pub jump: f64,
}

/// Turns x into `shift` + `stretch` x.
struct Affine {
    shift: f64,
    stretch: f64,
}

impl Tally {
    pub fn of(plan: &Plan, sum: &Sum<Extra>, index: usize, name: &str) -> Self {
        let estimands = &plan.estimands;
        let allowance =
            |output| (estimands.estimate(sum, output).variance - sum.unbiased_variance(output)).max(0.0);
        let (jump, states) = (estimands.jumps[index], sum.effective_size() * plan.sampler.samples() as f64);
        let Reading { kind, moments, distribution } = estimands.read(sum, index, plan.sampler.samples());
        let moments = moments.allowing_for(jump, states);
        Self {
            name: name.to_owned(),
            kind,
            centre: estimands.centres[index],
            scale: estimands.scales[index],
            moments,
            allowances: [allowance(index), allowance(estimands.len() + index).min(moments.variance.variance)],
            distribution,
            jump,
        }
    }

    /// The squared error that a result claims: that of the moments, or where they mean nothing that of the quantiles.
    pub fn squared_error(&self, draws: f64) -> f64 {
        let distribution = self.distribution.clone().filter(|_| self.kind == Kind::NoVariance);
        Reading { kind: self.kind, moments: self.moments, distribution }.squared_error(draws, 0.0)
    }

    /// Its value, if it never left that by more than rounding.
    pub fn constant(&self) -> Option<f64> {
        let stayed = |seen: &Distribution| {
            [seen.lowest, seen.highest].iter().all(|&end| is_rounding(end, self.centre))
        };
        let is_constant = match (self.kind, &self.distribution) {
            (Kind::Constant | Kind::Unseen, Some(seen)) => stayed(seen),
            (Kind::Constant | Kind::Unseen, None) => {
                self.scale * self.moments.variance.value.abs().sqrt()
                    <= 16.0 * f64::EPSILON * self.centre.abs()
            }
            _ => false,
        };
        is_constant.then_some(self.centre)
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
        let distributions = Vec::from_iter(
            parts.iter().filter_map(|&(weight, part)| Some((weight, part.distribution.as_ref()?))),
        );
        let doubt = |kind: &Kind| match kind {
            Kind::Constant => 0,
            Kind::Ordinary => 1,
            Kind::HeavyTailed | Kind::Indicator | Kind::Unseen => 2,
            Kind::NoVariance => 3,
        };
        Self {
            name: first.name.clone(),
            kind: parts.iter().rev().map(|(_, part)| part.kind).max_by_key(doubt).unwrap_or(first.kind),
            moments: Standardised { mean: moment(0), variance: moment(1) },
            allowances: [0, 1].map(|which| {
                parts.iter().map(|&(weight, part)| weight * weight * left * allowance(part, which)).sum()
            }),
            distribution: (!distributions.is_empty()).then(|| Distribution::mean_of(&distributions)),
            ..*first
        }
    }
}
