use std::fmt;

use serde::{Deserialize, Serialize};
use ububu_core::{Result, require};
use ububu_mlmc::Budget;

use crate::{Plan, Shard};

/// The fewest replicas in a stage of a shard. It is the merged result whose intervals must hold.
const LEAST_IN_SHARD: u64 = 16;

/// What a run aims for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Goal {
    Precision(f64),
    Replicas(u64),
    Seconds(f64),
}

impl Goal {
    pub fn validate(self, shard: Shard) -> Result<()> {
        match self {
            Self::Precision(precision) => {
                require((1e-6..=1.0).contains(&precision), "precision", "from 0.000001 to 1", precision)
            }
            Self::Replicas(replicas) => {
                Budget::Replicas(replicas).validate()?;
                let least = 2 * u64::from(shard.count());
                require(
                    replicas >= least,
                    "replicas",
                    &format!("at least {least}, two for each shard"),
                    replicas,
                )
            }
            Self::Seconds(seconds) => require(
                (1e-3..=3.2e7).contains(&seconds),
                "the time",
                "from 1 ms to a year",
                format!("{seconds} s"),
            ),
        }
    }

    /// One shard's part of the work, of which this `share` is still to do. A time must be measured against the plan,
    /// so `timed` gives its replicas.
    pub fn budget(
        self,
        plan: &Plan,
        shard: Shard,
        share: f64,
        timed: impl FnOnce(f64) -> Result<u64>,
    ) -> Result<Budget> {
        let (index, count) = (u64::from(shard.index()), u64::from(shard.count()));
        let least_replicas = plan.least_replicas.div_ceil(count).max(LEAST_IN_SHARD.min(plan.least_replicas));
        Ok(match self {
            Self::Precision(precision) => Budget::Precision {
                precision: precision * (count as f64 / share).sqrt(),
                variance_forecast: plan.variance_forecast,
                least_replicas,
            },
            Self::Replicas(replicas) => {
                let own = replicas / count + u64::from(index < replicas % count);
                Budget::Replicas(((share * own as f64).ceil() as u64).max(least_replicas.min(own)))
            }
            Self::Seconds(seconds) => Budget::Replicas(timed(seconds)?.max(least_replicas)),
        })
    }

    /// How many times the work of `earlier` this goal takes. `None` if they are of different kinds.
    pub fn effort_beside(self, earlier: Self) -> Option<f64> {
        match (self, earlier) {
            (Self::Precision(now), Self::Precision(before)) => Some((before / now).powi(2)),
            (Self::Replicas(now), Self::Replicas(before)) => Some(now as f64 / before as f64),
            (Self::Seconds(now), Self::Seconds(before)) => Some(now / before),
            _ => None,
        }
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Precision(precision) => write!(out, "precision {precision}"),
            Self::Replicas(replicas) => write!(out, "{replicas} replicas"),
            Self::Seconds(seconds) => write!(out, "a time of {seconds} s"),
        }
    }
}
