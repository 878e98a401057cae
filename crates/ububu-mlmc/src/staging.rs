use serde::{Deserialize, Serialize};
use ububu_core::{Error, Result, require, require_positive};

/// No run may have more replicas at level 0.
const MAX_REPLICAS: u64 = 1_000_000_000_000;

/// The most stages for one precision.
const MAX_STAGES: usize = 7;
/// Before the last, a stage is at most this many times as large as all those before it.
const MAX_GROWTH: f64 = 3.0;

/// How much to run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Budget {
    /// One stage with this many replicas at level 0.
    Replicas(u64),
    /// Up to seven stages, sized so that every [squared error](crate::Hierarchy::squared_errors) ends at
    /// most `precision`². A miss is possible, since no stage may be judged by its own replicas.
    Precision {
        /// The largest error wanted.
        precision: f64,
        /// A guess, from a pilot, of the worst squared error times the number of replicas at level 0.
        variance_forecast: f64,
        /// The fewest replicas at level 0 in a stage.
        least_replicas: u64,
    },
}

/// The size and weight of the next stage.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NextStage {
    pub replicas: u64,
    pub weight: f64,
    pub is_last: bool,
    /// The replicas expected in this stage and all later ones.
    pub remaining_replicas: f64,
}

/// What the finished stages showed.
pub(crate) struct History {
    /// How many of them ran under the present budget.
    pub stages: usize,
    pub weight: f64,
    pub worst_squared_error: f64,
    /// Their replicas at level 0.
    pub replicas: f64,
    /// The worst squared error times that number, had every replica counted alike.
    pub variance: f64,
}

impl Budget {
    /// Refuses a budget that cannot be run.
    pub fn validate(&self) -> Result<()> {
        let replicas = match *self {
            Self::Replicas(replicas) => replicas,
            Self::Precision { precision, variance_forecast, least_replicas } => {
                require_positive("precision", precision)?;
                require(
                    variance_forecast >= 0.0,
                    "variance_forecast",
                    "zero or positive",
                    variance_forecast,
                )?;
                least_replicas
            }
        };
        require((2..=MAX_REPLICAS).contains(&replicas), "replicas", "from 2 to 10¹²", replicas)
    }

    pub(crate) fn next_stage(&self, history: Option<History>) -> Result<NextStage> {
        let (precision, forecast, least) = match *self {
            Self::Replicas(replicas) => {
                let weight = 1.0 - history.map_or(0.0, |history| history.weight);
                return stage(replicas as f64, weight, true, replicas as f64);
            }
            Self::Precision { precision, variance_forecast, least_replicas } => {
                (precision, variance_forecast, least_replicas as f64)
            }
        };
        let allowed = precision * precision;
        let Some(history) = history else {
            // A pilot can be wrong by a factor of two or three. Either absorb that, where it is cheap, or
            // give the first stage so little weight that the later ones can make up for it.
            let needed = forecast / allowed;
            if 3.0 * needed <= 2.0 * least {
                let size = least.max(3.0 * needed);
                return stage(size, 1.0, true, size);
            }
            let size = least.max(needed / 4.0);
            return stage(size, (size / (3.0 * needed)).min(0.4), false, (1.5 * needed).max(2.0 * least));
        };
        let weight = 1.0 - history.weight;
        let used = history.weight.powi(2) * history.worst_squared_error;
        // Aim below the limit, to leave room for an outlier. If one has already used up the error allowed,
        // no amount of work can mend that, so do not try.
        let left = (0.8 * allowed - used).max(0.3 * used);
        let needed = weight * weight * history.variance / left;
        if history.stages == 0 {
            require_possible(needed)?;
        }
        // One outlier can inflate that figure many times over, so a large one is put to the test by degrees.
        let size = (0.6 * needed).min(MAX_GROWTH * history.replicas).max(least);
        let is_doubtful = 0.6 * needed > size;
        if history.stages + 1 < MAX_STAGES && needed > 2.0 * least && (history.stages < 3 || is_doubtful) {
            return stage(size, weight * size / (1.2 * needed), false, 1.2 * needed);
        }
        let size = least.max(1.3 * needed);
        stage(size, weight, true, size)
    }
}

fn stage(size: f64, weight: f64, is_last: bool, remaining_replicas: f64) -> Result<NextStage> {
    require_possible(size)?;
    Ok(NextStage { replicas: size.ceil() as u64, weight, is_last, remaining_replicas })
}

fn require_possible(size: f64) -> Result<()> {
    if size > MAX_REPLICAS as f64 {
        return Err(Error::Input(format!(
            "this precision needs about {size:.0e} replicas, and the limit is 10¹²"
        )));
    }
    Ok(())
}
