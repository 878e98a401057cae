//! What a run found, as both formats hold it. It has neither the audit nor the sizes of jumps.

use serde::{Deserialize, Serialize};
use ububu_mlmc::Estimate;

use crate::estimands::{self, Kind, Standardised};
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
    shape: Option<Shape>,
    is_truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Moments {
    mean: Estimate,
    variance: Estimate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Shape {
    cdf: Vec<f32>,
    lowest: f64,
    highest: f64,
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
        shape: tally.shape.clone().map(|estimands::Shape { cdf, lowest, highest }| Shape {
            cdf,
            lowest,
            highest,
        }),
        is_truncated: tally.is_truncated,
    };
    (Evidence { draws, unseen_correction, differences, messages }, tallies.iter().map(tally).collect())
}

pub(super) fn restore((evidence, tallies): &Findings) -> summary::Findings {
    let Evidence { draws, unseen_correction, differences, messages } = evidence.clone();
    let tally = |tally: &Tally| summary::Tally {
        name: tally.name.clone(),
        kind: tally.kind,
        centre: tally.centre,
        scale: tally.scale,
        moments: Standardised { mean: tally.moments.mean, variance: tally.moments.variance },
        allowances: tally.allowances,
        shape: tally.shape.clone().map(|Shape { cdf, lowest, highest }| estimands::Shape {
            cdf,
            lowest,
            highest,
        }),
        is_truncated: tally.is_truncated,
        jump: 0.0,
    };
    summary::Findings {
        evidence: summary::Evidence {
            draws,
            unseen_correction,
            differences,
            messages,
            audited: Default::default(),
        },
        tallies: tallies.iter().map(tally).collect(),
    }
}
