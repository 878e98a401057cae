//! The chains whose states become draws.

use ndarray::{Array2, s};
use rand::RngExt;
use ububu_core::{Error, Result, Stream, memory, row, row_mut};
use ububu_coupling::{MetropolisPairs, Side};
use ububu_mlmc::{Job, Scheduler};
use ububu_transport::Layer;

use super::ess::{EffectiveSizes, Ranking};
use super::kernel::{Kernel, WIDTH};
use super::{DrawReport, Draws, Step, chains_of};
use crate::model::Model;

/// The fewest and the most blocks. The lanes of the fewest give the evidence's error 63 degrees of freedom.
const BLOCKS: (usize, usize) = (8, 256);
/// The states of a lane, where those limits allow. Shorter lanes would spend more of their time in burn-in.
const LENGTH: usize = 64;
/// The columns that one job ranks.
const COLUMNS_PER_JOB: usize = 16;

/// The entries of a state's record. The point is followed by the first few quantities.
const LOG_WEIGHT: usize = 0;
const ACCEPTANCE: usize = 1;
const LOG_DENSITY: usize = 2;
const POINT: usize = 3;

/// Blocks of lanes, with the states that they have kept.
pub(super) struct Lanes<'a> {
    layout: Layout<'a>,
    blocks: Vec<Block>,
}

#[derive(Clone, Copy)]
struct Layout<'a> {
    kernel: &'a Kernel<'a>,
    /// The model without the transport.
    written: &'a Model<'a>,
    /// The states that each lane keeps.
    length: usize,
    thinning: u64,
}

struct Block {
    /// Only the leaders move.
    pairs: MetropolisPairs,
    stream: Stream,
    /// For each time, a record for each lane.
    kept: Vec<Array2<f64>>,
}

/// The quantities whose autocorrelation is measured beside the coordinates'. A model with very many has mostly
/// predictions, which come last.
fn watched(model: &Model<'_>) -> usize {
    (model.names.len() - model.coordinates).min(2 * model.dim() + 1000)
}

impl<'a> Lanes<'a> {
    pub fn require_room(model: &Model<'_>, states: usize) -> Result<()> {
        // The points are held twice, for a moment.
        let needed = 8.0 * states as f64 * (2 * (POINT + model.dim()) + watched(model)) as f64;
        if needed < memory::MODEST || needed < memory::limit() {
            return Ok(());
        }
        Err(Error::Input(format!(
            "{states} draws of {} coordinates need about {:.1} GB of memory, and this machine has {:.1} GB. Ask for \
             fewer, or share them among shards",
            model.dim(),
            needed / 1e9,
            memory::limit() / 1e9
        )))
    }

    /// Lanes with room for this many `states`, which have run their burn-in.
    pub fn start(
        kernel: &'a Kernel<'a>,
        written: &'a Model<'a>,
        states: usize,
        burn_in: u64,
        scheduler: &Scheduler<'_>,
    ) -> Result<Self> {
        let blocks = (states / (WIDTH * LENGTH)).clamp(BLOCKS.0, BLOCKS.1);
        let layout = Layout { kernel, written, length: states.div_ceil(blocks * WIDTH), thinning: 1 };
        let blocks = scheduler.map(0..blocks, |block, job| {
            let mut stream = kernel.streams.of(Step::Lanes, block);
            let pairs = MetropolisPairs::new(kernel.starts(&mut stream, &mut kernel.potential(job))?);
            let mut block = Block { pairs, stream, kept: Vec::new() };
            block.advance(kernel, burn_in, job)?;
            Ok(block)
        })?;
        Ok(Self { layout, blocks })
    }

    pub fn thinning(&self) -> u64 {
        self.layout.thinning
    }

    /// Runs on until every lane has all its states.
    pub fn fill(&mut self, scheduler: &Scheduler<'_>) -> Result<()> {
        let layout = self.layout;
        scheduler.fold(&mut self.blocks, |block, job| block.fill(layout, job), drop)
    }

    /// Keeps one state in `factor`, from now on too.
    pub fn thin(&mut self, factor: u64) {
        self.layout.thinning *= factor;
        for block in &mut self.blocks {
            block.kept = block.kept.drain(..).rev().step_by(factor as usize).collect();
            block.kept.reverse();
        }
    }

    /// Each lane's records, in time.
    fn lanes(&self) -> impl Iterator<Item = impl Iterator<Item = &[f64]>> {
        (self.blocks.iter())
            .flat_map(|block| (0..WIDTH).map(|lane| block.kept.iter().map(move |kept| row(kept, lane))))
    }

    /// `count` records, evenly spread, lane after lane.
    fn records(&self, count: usize) -> Vec<&[f64]> {
        let all = Vec::from_iter(self.lanes().flatten());
        (0..count as u64).map(|index| all[(index * all.len() as u64 / count as u64) as usize]).collect()
    }

    /// For each lane, the logarithm of the posterior's density over the proposals', at each state.
    pub fn log_weights(&self) -> Vec<Vec<f64>> {
        self.lanes().map(|lane| lane.map(|record| record[LOG_WEIGHT]).collect()).collect()
    }

    /// The least effective sample sizes of `count` records, over the density, the coordinates and the quantities.
    pub fn effective_sizes(&self, count: usize, scheduler: &Scheduler<'_>) -> Result<EffectiveSizes> {
        let (records, ranking) = (self.records(count), Ranking::new(count, chains_of(count)));
        let end = records[0].len();
        let sizes = scheduler.map((LOG_DENSITY..end).step_by(COLUMNS_PER_JOB), |first, _| {
            let columns = first..end.min(first + COLUMNS_PER_JOB);
            let sizes = columns.map(|column| ranking.sizes(records.iter().map(|record| record[column])));
            Ok(sizes.fold(EffectiveSizes::of_independent(count), EffectiveSizes::least))
        })?;
        Ok(sizes.into_iter().fold(EffectiveSizes::of_independent(count), EffectiveSizes::least))
    }

    pub fn draws(&self, report: DrawReport) -> Draws {
        let (kernel, records) = (self.layout.kernel, self.records(report.count));
        let shape = (report.count, kernel.model.dim());
        Draws {
            points: Array2::from_shape_fn(shape, |(draw, coordinate)| records[draw][POINT + coordinate]),
            log_densities: records.iter().map(|record| record[LOG_DENSITY]).collect(),
            acceptances: records.iter().map(|record| record[ACCEPTANCE]).collect(),
            step_size: kernel.moves[0].step_size,
            report,
            seed: kernel.streams.seed,
            shard: kernel.streams.shard,
        }
    }
}

impl Block {
    /// Gives the share of the `iterations` in which each lane moved.
    fn advance(&mut self, kernel: &Kernel<'_>, iterations: u64, job: &Job<'_>) -> Result<[f64; WIDTH]> {
        let (mut moved, mut potential) = ([0.0; WIDTH], kernel.potential(job));
        for _ in 0..iterations {
            let is_jump = kernel.is_jump(&mut self.stream);
            kernel.advance_leaders(&mut self.pairs, is_jump, &mut moved, &mut self.stream, &mut potential)?;
        }
        Ok(moved.map(|moved| moved / iterations as f64))
    }

    fn fill(&mut self, layout: Layout<'_>, job: &Job<'_>) -> Result<()> {
        while self.kept.len() < layout.length {
            let acceptances = self.advance(layout.kernel, layout.thinning, job)?;
            let records = self.records(layout, acceptances)?;
            self.kept.push(records);
        }
        Ok(())
    }

    /// Each lane's present state.
    fn records(&mut self, layout: Layout<'_>, acceptances: [f64; WIDTH]) -> Result<Array2<f64>> {
        let (plan, model, dim) = (layout.kernel.plan, layout.written, layout.written.dim());
        let mut positions = Array2::zeros((WIDTH, dim));
        for lane in 0..WIDTH {
            row_mut(&mut positions, lane).copy_from_slice(self.pairs.state(lane, Side::Leader).0);
        }
        let proposed = plan.mixture.log_densities(&plan.reference, &positions);
        let (mut points, mut log_volumes) = (plan.reference.points_at(&positions), [0.0; WIDTH]);
        plan.transport.forward(&mut points, &mut log_volumes, &mut Vec::new());

        let mut records = Array2::zeros((WIDTH, POINT + dim + watched(model)));
        for lane in 0..WIDTH {
            let (energy, record) = (self.pairs.energy(lane, Side::Leader), row_mut(&mut records, lane));
            if !energy.is_finite() {
                return Err(Error::Unreliable(
                    "after its burn-in, a chain was still where the density is zero".into(),
                ));
            }
            record[LOG_WEIGHT] = -energy - proposed[lane];
            record[ACCEPTANCE] = acceptances[lane];
            record[LOG_DENSITY] = -energy - log_volumes[lane];
            record[POINT..][..dim].copy_from_slice(row(&points, lane));
        }
        let (seeds, mut values): ([u64; WIDTH], _) =
            (self.stream.generator().random(), Array2::zeros((WIDTH, model.names.len())));
        model.evaluate(&points, seeds.into_iter(), &mut values, &mut Vec::new())?;
        let quantities = values.slice(s![.., model.coordinates..model.coordinates + watched(model)]);
        records.slice_mut(s![.., POINT + dim..]).assign(&quantities);
        Ok(records)
    }
}
