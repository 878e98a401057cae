//! What is stored: plans, checkpoints and the parts of a sharded job.
//!
//! Each format has structs of its own, so that a change inside the engine changes no file. They hold directly only
//! the types that the result JSON shows too.

pub(crate) mod checkpoint;
pub(crate) mod files;
mod findings;
mod format1;
mod format2;
pub(crate) mod identity;
pub(crate) mod part;
pub(crate) mod store;

use std::path::Path;

use ububu_core::Result;

use self::store::{PLAN, Stored};
use crate::Plan;

impl Plan {
    /// Reads a plan that was [saved](Self::save), by this release or an earlier one. One of format 1 has not passed
    /// today's checks, so running it tunes its method afresh.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        match PLAN.open::<format1::Plan, format2::Plan>(path.as_ref())? {
            Stored::Format1(plan) => plan.try_into(),
            Stored::Format2(plan) => Ok(plan.into()),
        }
    }

    /// Writes the plan. It replaces an earlier plan, but no other file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        PLAN.check_replaceable(path.as_ref())?;
        PLAN.save(path.as_ref(), &format2::Plan::from(self)).map(drop)
    }
}
