//! Format 1, which is only read. Its fields stand in the order of the file.

use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};
use ububu_core::{Error, ReferenceFormat1, Result};
use ububu_mlmc::{Budget, LevelLaw, StoredProgress};

use super::checkpoint::{self, Contents, Owner};
use super::identity::Signature;
use crate::estimands::{self, Kind};
use crate::goal::Goal;
use crate::methods::Observed;
use crate::{Method, Sampler};

#[derive(Deserialize)]
pub(super) struct Plan {
    #[serde(with = "super::store::as_json")]
    sampler: Sampler,
    law: LevelLaw,
    least_replicas: u64,
    variance_forecast: f64,
    method: Method,
    reference: ReferenceFormat1,
    estimands: Estimands,
    unseen_correction: f64,
    messages: Vec<String>,
    posterior: Signature,
}

impl TryFrom<Plan> for crate::Plan {
    type Error = Error;

    fn try_from(plan: Plan) -> Result<Self> {
        Ok(Self {
            sampler: plan.sampler,
            law: plan.law,
            least_replicas: plan.least_replicas,
            variance_forecast: plan.variance_forecast,
            method: plan.method,
            transport: Default::default(),
            plain: None,
            mixture: Default::default(),
            reference: plan.reference.try_into()?,
            estimands: plan.estimands.into(),
            unseen_correction: plan.unseen_correction,
            messages: plan.messages,
            posterior: plan.posterior,
            diagnostics: None,
        })
    }
}

/// Format 2 begins with the same fields.
#[derive(Serialize, Deserialize)]
pub(super) struct Estimands {
    centres: Vec<f64>,
    scales: Vec<f64>,
    kinds: Vec<Kind>,
    residuals: Vec<[f64; 2]>,
    remainders: Vec<[f64; 2]>,
    kurtoses: Vec<f64>,
    coordinate_slopes: Vec<f64>,
    slopes: Vec<Vec<(usize, f64)>>,
    dense_slopes: Option<Array2<f64>>,
    forecast: Option<Forecast>,
    scale_direction: Vec<f64>,
    overlaps: Vec<f64>,
    coefficients: [[Vec<f64>; 5]; 2],
}

#[derive(Serialize, Deserialize)]
struct Forecast {
    early: [Array1<f64>; 2],
    terms: [Array1<f64>; 2],
    squared_errors: Array1<f64>,
}

impl From<Estimands> for estimands::Estimands {
    fn from(stored: Estimands) -> Self {
        let forecast =
            |Forecast { early, terms, squared_errors }| estimands::Forecast { early, terms, squared_errors };
        Self {
            jumps: vec![0.0; stored.centres.len()],
            audit: None,
            nodes: Default::default(),
            centres: stored.centres,
            scales: stored.scales,
            kinds: stored.kinds,
            residuals: stored.residuals,
            remainders: stored.remainders,
            kurtoses: stored.kurtoses,
            linearisation: estimands::Linearisation {
                coordinates: stored.coordinate_slopes,
                slopes: stored.slopes,
                dense: stored.dense_slopes,
            },
            forecast: stored.forecast.map(forecast),
            scale_direction: stored.scale_direction,
            overlaps: stored.overlaps,
            coefficients: stored.coefficients,
        }
    }
}

impl From<estimands::Estimands> for Estimands {
    fn from(live: estimands::Estimands) -> Self {
        let forecast =
            |estimands::Forecast { early, terms, squared_errors }| Forecast { early, terms, squared_errors };
        Self {
            centres: live.centres,
            scales: live.scales,
            kinds: live.kinds,
            residuals: live.residuals,
            remainders: live.remainders,
            kurtoses: live.kurtoses,
            coordinate_slopes: live.linearisation.coordinates,
            slopes: live.linearisation.slopes,
            dense_slopes: live.linearisation.dense,
            forecast: live.forecast.map(forecast),
            scale_direction: live.scale_direction,
            overlaps: live.overlaps,
            coefficients: live.coefficients,
        }
    }
}

/// A level's by-products. Its histogram gives no errors, so quantiles come from the replicas that follow.
#[derive(Deserialize)]
struct Extra {
    meetings: Vec<(u64, u64)>,
    _masses: Vec<f64>,
    _gaussian_weight: f64,
    _lowest: Vec<f64>,
    _highest: Vec<f64>,
}

#[derive(Deserialize)]
pub(super) struct Checkpoint {
    owner: Owner,
    seconds: f64,
    plan: Plan,
    _seed: u64,
    goal: Goal,
    _earlier_goals: Vec<Goal>,
    _budget: Budget,
    _earlier_replicas: u64,
    work_before: u64,
    _failures: Vec<(Method, String, u64)>,
    progress: StoredProgress<Extra>,
}

impl TryFrom<Checkpoint> for checkpoint::Checkpoint {
    type Error = Error;

    fn try_from(stored: Checkpoint) -> Result<Self> {
        let Checkpoint { owner, seconds, plan, goal, work_before, progress, .. } = stored;
        let progress = progress.restore(|extra| (extra.meetings.into_iter().collect(), Observed::default()));
        let contents = Contents::Format1 { plan: Box::new(plan.try_into()?), gradients_before: work_before };
        Ok(Self { owner, seconds, goal, contents, progress })
    }
}
