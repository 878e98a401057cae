//! What a checkpoint holds, and when it is written.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use ububu_core::{Error, Result};
use ububu_mlmc::Progress;

use super::identity::{Identity, differ};
use super::store::{CHECKPOINT, Stored, header};
use super::{format1, format2};
use crate::goal::Goal;
use crate::methods::Extra;
use crate::run::MainRun;
use crate::{Plan, Shard};

/// The job that a checkpoint belongs to. Both formats hold it as it stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub identity: Identity,
    pub shard: Shard,
    /// The fingerprint of an expert's settings.
    pub settings: String,
}

/// A checkpoint as it was read.
pub(crate) struct Checkpoint {
    pub owner: Owner,
    pub seconds: f64,
    pub goal: Goal,
    pub contents: Contents,
    pub progress: Progress<Extra>,
}

/// What made a checkpoint's replicas.
pub(crate) enum Contents {
    /// A run that can go on.
    Run(Box<MainRun>),
    /// A plan that serves only to read them.
    Format1 { plan: Box<Plan>, gradients_before: u64 },
}

impl Checkpoint {
    /// `None` if there is no such file yet.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        crate::check_writable(path)?;
        if path.exists() && !path.is_file() {
            return Err(Error::Input(format!("a checkpoint must be a file, but {} is not", path.display())));
        }
        if !path.exists() {
            return Ok(None);
        }
        Ok(Some(match CHECKPOINT.open::<format1::Checkpoint, format2::Checkpoint>(path)? {
            Stored::Format1(checkpoint) => checkpoint.try_into()?,
            Stored::Format2(checkpoint) => checkpoint.into(),
        }))
    }

    pub fn require_owner(
        &self,
        path: &Path,
        owner: &Owner,
        goal: Goal,
        has_fitted_coordinates: bool,
    ) -> Result<()> {
        // Replicas that stand beside a fresh plan need only be of the same posterior.
        let goes_on = matches!(self.contents, Contents::Run(_));
        let difference = (self
            .owner
            .identity
            .difference(&owner.identity, goes_on || !has_fitted_coordinates))
        .or_else(|| differ("shard", self.owner.shard, owner.shard))
        .or_else(|| (goes_on && self.owner.settings != owner.settings).then(|| "the settings differ".into()))
        .or_else(|| goal.effort_beside(self.goal).map_or(differ("goal", self.goal, goal), |_| None));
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
        self.header = Some(
            CHECKPOINT.save(&self.path, &format2::Checkpoint::new(&self.owner, seconds, run, progress))?,
        );
        // However large the file or slow the disk, saving takes under 1% of the time.
        self.wait = self.period.unwrap_or((100 * clock.elapsed()).max(Duration::from_secs(1)));
        self.last = Instant::now();
        Ok(())
    }
}
