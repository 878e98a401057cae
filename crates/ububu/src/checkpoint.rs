//! What a checkpoint holds, and when it is written.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use ububu_core::{Error, Result};
use ububu_mlmc::{Budget, Progress};

use crate::goal::Goal;
use crate::identity::{Identity, differ};
use crate::sampler::Extra;
use crate::store::{CHECKPOINT, header};
use crate::{Method, Plan, Shard};

/// The job that a checkpoint belongs to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub identity: Identity,
    pub shard: Shard,
    /// The fingerprint of an expert's settings.
    pub settings: String,
}

/// A main run that failed a check. Tuning is quick to repeat and the run is not, so its end is remembered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub method: Method,
    pub cause: String,
    /// All the work until then.
    pub work: u64,
}

/// All that is fixed about a main run before its replicas.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct MainRun {
    pub plan: Plan,
    pub seed: u64,
    pub goal: Goal,
    /// The goals that it reached before it was extended to that one.
    pub earlier_goals: Vec<Goal>,
    /// What is to be spent since the last extension.
    pub budget: Budget,
    /// The replicas of the budgets before that, if they were counts.
    pub earlier_replicas: u64,
    /// The work that came before the run.
    pub work_before: u64,
    pub failures: Vec<Failure>,
}

/// A checkpoint as it was read. Its fields stand in the order in which [`Saver::save`] writes them.
#[derive(Deserialize)]
pub(crate) struct Checkpoint {
    pub owner: Owner,
    pub seconds: f64,
    pub run: MainRun,
    pub progress: Progress<Extra>,
}

impl Checkpoint {
    /// `None` if there is no such file yet.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        crate::check_writable(path)?;
        if path.exists() && !path.is_file() {
            return Err(Error::Input(format!("a checkpoint must be a file, but {} is not", path.display())));
        }
        path.exists().then(|| CHECKPOINT.open(path)).transpose()
    }

    pub fn require_owner(&self, path: &Path, owner: &Owner, goal: Goal) -> Result<()> {
        let difference = (self.owner.identity.difference(&owner.identity))
            .or_else(|| differ("shard", self.owner.shard, owner.shard))
            .or_else(|| (self.owner.settings != owner.settings).then(|| "the settings differ".into()))
            .or_else(|| {
                goal.effort_beside(self.run.goal).map_or(differ("goal", self.run.goal, goal), |_| None)
            });
        difference.map_or(Ok(()), |difference| {
            Err(Error::Input(format!(
                "the checkpoint {} and this job do not match: {difference}",
                path.display()
            )))
        })
    }
}

/// Writes one job's checkpoints.
pub(crate) struct Saver {
    path: PathBuf,
    owner: Owner,
    /// The time between saves, if the user chose it.
    period: Option<Duration>,
    /// The file as this job last left or found it.
    header: Option<Vec<u8>>,
    last: Instant,
    wait: Duration,
}

impl Saver {
    pub fn new(path: &Path, owner: Owner, period: Option<Duration>) -> Self {
        Self {
            path: path.into(),
            owner,
            period,
            header: header(path),
            last: Instant::now(),
            wait: period.unwrap_or(Duration::from_secs(1)),
        }
    }

    pub fn is_due(&self) -> bool {
        self.last.elapsed() >= self.wait
    }

    pub fn save(&mut self, seconds: f64, run: &MainRun, progress: &Progress<Extra>) -> Result<()> {
        let clock = Instant::now();
        if header(&self.path).is_some_and(|found| Some(found) != self.header) {
            return Err(Error::Write(format!(
                "another process has written {}. Give each job, and each shard, a checkpoint of its own",
                self.path.display()
            )));
        }
        self.header = Some(CHECKPOINT.save(&self.path, &(&self.owner, seconds, run, progress))?);
        // However large the file or slow the disk, saving takes under 1% of the time.
        self.wait = self.period.unwrap_or((100 * clock.elapsed()).max(Duration::from_secs(1)));
        self.last = Instant::now();
        Ok(())
    }
}
