use std::path::Path;

use serde::{Deserialize, Serialize};
use ububu_core::{Reference, Result};
use ububu_mlmc::LevelLaw;

use crate::identity::Signature;
use crate::model::Model;
use crate::readout::Readout;
use crate::sampler::Setting;
use crate::store::PLAN;
use crate::{Method, Sampler};

/// Everything that tuning decided. It is fixed before the first replica that counts, and any number of runs
/// on the same target and test functions may share it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The chains that make a replica.
    #[serde(with = "crate::store::as_json")]
    pub sampler: Sampler,
    /// How many replicas each level gets. Setting `first_share` to zero here leaves level 0's bias in.
    pub law: LevelLaw,
    /// The fewest replicas at level 0 in a stage of a run to a precision.
    pub least_replicas: u64,
    /// The pilot's guess of the worst squared error, in posterior sds, times the replicas at level 0.
    pub variance_forecast: f64,
    pub(crate) method: Method,
    pub(crate) reference: Reference,
    pub(crate) readout: Readout,
    /// How many posterior sds a correction too rare to have been seen could move one state's value.
    pub(crate) unseen_correction: f64,
    pub(crate) messages: Vec<String>,
    pub(crate) posterior: Signature,
}

impl Plan {
    /// What the chains of a main run need.
    pub(crate) fn setting<'a>(&'a self, model: &'a Model<'a>) -> Setting<'a> {
        Setting { model, reference: &self.reference, readout: &self.readout, has_quantiles: true }
    }

    /// Reads a plan that was [saved](Self::save), by this release or an earlier one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        PLAN.open(path.as_ref())
    }

    /// Writes the plan. It replaces an earlier plan, but no other file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        PLAN.check_replaceable(path.as_ref())?;
        PLAN.save(path.as_ref(), self).map(drop)
    }

    /// The method that will run, which is never `auto`.
    pub fn method(&self) -> Method {
        self.method
    }

    /// The Gaussian that whitens the target.
    pub fn reference(&self) -> &Reference {
        &self.reference
    }
}
