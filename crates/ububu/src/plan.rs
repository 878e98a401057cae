use ububu_core::Reference;
use ububu_coupling::Mixture;
use ububu_mlmc::LevelLaw;
use ububu_transport::Transport;

use crate::estimands::Estimands;
use crate::methods::Setting;
use crate::model::Model;
use crate::persist::identity::Signature;
use crate::{Diagnostics, Method, Sampler};

/// Everything that tuning decided. It is fixed before the first replica that counts, and any number of runs
/// on the same target and test functions may share it.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The chains that make a replica.
    pub sampler: Sampler,
    /// How many replicas each level gets. Setting `first_share` to zero here leaves level 0's bias in.
    pub law: LevelLaw,
    /// The fewest replicas at level 0 in a stage of a run to a precision.
    pub least_replicas: u64,
    /// The pilot's guess of the worst squared error, in posterior sds, times the replicas at level 0.
    pub variance_forecast: f64,
    /// The change of variables under which the chains run. It is the identity for a posterior that is nearly Gaussian.
    pub transport: Transport,
    pub(crate) method: Method,
    /// In the transport's coordinates.
    pub(crate) reference: Reference,
    /// In the target's own, if those differ.
    pub(crate) plain: Option<Reference>,
    pub(crate) mixture: Mixture,
    pub(crate) estimands: Estimands,
    /// How many posterior sds a correction too rare to have been seen could move one state's value.
    pub(crate) unseen_correction: f64,
    pub(crate) messages: Vec<String>,
    pub(crate) posterior: Signature,
    /// What the warm-up measured. A plan of format 1 has nothing.
    pub(crate) diagnostics: Option<Diagnostics>,
}

impl Plan {
    /// What the chains of a main run need. The `model` must be in the transport's coordinates.
    pub(crate) fn setting<'a>(&'a self, model: &'a Model<'a>) -> Setting<'a> {
        Setting {
            model,
            reference: &self.reference,
            mixture: &self.mixture,
            estimands: &self.estimands,
            has_quantiles: true,
        }
    }

    /// Whether it passed the warm-up's checks.
    pub(crate) fn is_checked(&self) -> bool {
        self.diagnostics.is_some()
    }

    /// The method that will run, which is never `auto`.
    pub fn method(&self) -> Method {
        self.method
    }

    /// A Gaussian that whitens the target, in its own coordinates.
    pub fn reference(&self) -> &Reference {
        self.plain.as_ref().unwrap_or(&self.reference)
    }
}
