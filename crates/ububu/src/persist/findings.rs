//! What a run found, as both formats hold it. It has neither the audit nor the sizes of jumps, and format 2
//! keeps its [`Distribution`]s apart.

use serde::{Deserialize, Serialize};
use ububu_mlmc::Estimate;

use crate::estimands::{self, Kind, Node, Standardised};
use crate::summary;

pub(super) type Findings = (Evidence, Vec<Tally>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Evidence {
    draws: f64,
    unseen_correction: f64,
    differences: Vec<(f64, f64)>,
    messages: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    name: String,
    kind: Kind,
    centre: f64,
    scale: f64,
    moments: Moments,
    allowances: [f64; 2],
    /// Only in format 1.
    shape: Option<Shape>,
    is_truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Moments {
    mean: Estimate,
    variance: Estimate,
}

/// A standardised quantity's mass up to each of some fixed nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Shape {
    cdf: Vec<f32>,
    lowest: f64,
    highest: f64,
}

impl Tally {
    /// Format 1 left the deep levels out of a shape, and made up for that by matching it to the mean and the sd.
    fn distribution(&self, draws: f64) -> Option<estimands::Distribution> {
        let Shape { cdf, lowest, highest } = self.shape.as_ref()?;
        let half = (cdf.len() as f64 - 1.0) / 2.0;
        let value_at = |place: f64| {
            let fraction = (place / half - 1.0).clamp(-1.0, 1.0);
            4.0 * fraction / (1.0 - fraction.abs())
        };
        let within_range = |value: f64| value.max(*lowest).min(*highest);
        let (mut below, mut first, mut second) = (0.0, 0.0, 0.0);
        for (node, &share) in cdf.iter().enumerate() {
            let mass = f64::from(share) - std::mem::replace(&mut below, share.into());
            let value = within_range(value_at(node as f64));
            (first, second) = (first + mass * value, second + mass * value * value);
        }
        let stretch = (self.moments.variance.value / (second - first * first)).sqrt();
        let is_matched = self.is_truncated && stretch.is_finite();
        let matched =
            |value| if is_matched { self.moments.mean.value + stretch * (value - first) } else { value };
        let in_units = |value| self.centre + self.scale * within_range(value);
        let node = |(node, &share): (usize, &f32)| Node {
            value: in_units(matched(value_at(node as f64 + 0.5))),
            share: share.into(),
            variance: 0.0,
        };
        Some(estimands::Distribution {
            nodes: cdf.iter().enumerate().map(node).collect(),
            lowest: in_units(*lowest),
            highest: in_units(*highest),
            draws,
            is_whole: false,
            has_errors: false,
        })
    }

    /// Format 1 judged the extremes only once the shards were merged.
    fn kind(&self, draws: f64) -> Kind {
        let Some(Shape { lowest, highest, .. }) = self.shape else { return self.kind };
        let extremes = estimands::Extremes { lowest, highest, ..Default::default() };
        extremes.revise(self.kind, 0.0, self.moments.variance.value.max(1e-6).sqrt(), 0.0, draws)
    }
}

/// A distribution function, as format 2 holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Distribution {
    /// Each value, with the mass up to it and the variance of that.
    nodes: Vec<(f64, f64, f32)>,
    lowest: f64,
    highest: f64,
    draws: f64,
    is_whole: bool,
}

impl From<&estimands::Distribution> for Distribution {
    fn from(live: &estimands::Distribution) -> Self {
        let nodes = live.nodes.iter().map(|node| (node.value, node.share, node.variance as f32)).collect();
        Self { nodes, lowest: live.lowest, highest: live.highest, draws: live.draws, is_whole: live.is_whole }
    }
}

impl From<&Distribution> for estimands::Distribution {
    fn from(&Distribution { ref nodes, lowest, highest, draws, is_whole }: &Distribution) -> Self {
        let node =
            |&(value, share, variance): &(f64, f64, f32)| Node { value, share, variance: variance.into() };
        Self { nodes: nodes.iter().map(node).collect(), lowest, highest, draws, is_whole, has_errors: true }
    }
}

pub(super) fn store(summary::Findings { evidence, tallies }: &summary::Findings) -> Findings {
    let summary::Evidence { draws, unseen_correction, differences, messages, .. } = evidence.clone();
    let tally = |tally: &summary::Tally| Tally {
        name: tally.name.clone(),
        kind: tally.kind,
        centre: tally.centre,
        scale: tally.scale,
        moments: Moments { mean: tally.moments.mean, variance: tally.moments.variance },
        allowances: tally.allowances,
        shape: None,
        is_truncated: false,
    };
    (Evidence { draws, unseen_correction, differences, messages }, tallies.iter().map(tally).collect())
}

pub(super) fn restore((evidence, tallies): &Findings) -> summary::Findings {
    let Evidence { draws, unseen_correction, differences, messages } = evidence.clone();
    let tally = |tally: &Tally| summary::Tally {
        name: tally.name.clone(),
        kind: tally.kind(draws),
        centre: tally.centre,
        scale: tally.scale,
        moments: Standardised { mean: tally.moments.mean, variance: tally.moments.variance },
        allowances: tally.allowances,
        distribution: tally.distribution(draws),
        jump: 0.0,
    };
    summary::Findings {
        evidence: summary::Evidence {
            draws,
            unseen_correction,
            differences,
            messages,
            audited: Default::default(),
            witnesses: tallies.len(),
        },
        tallies: tallies.iter().map(tally).collect(),
    }
}
