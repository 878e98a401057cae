//! How many chains go in a block, and the memory that a run with such blocks needs.

use ububu_core::memory::{self, MODEST};
use ububu_core::{Error, Reference, Result};

use super::Tuner;
use crate::estimands::{Histogram, Nodes};

/// The chains in a block that makes full use of a factor, which is read once for all of them. Beyond half a
/// million coordinates there are fewer, to save memory.
fn full_width(dim: usize) -> usize {
    1 << ((1 << 22) / dim).clamp(1, 8).ilog2()
}

/// A few quantities for each coordinate leave a block as wide as it was. Many more narrow it, to save memory.
const QUANTITIES_PER_COORDINATE: usize = 4;

impl Tuner<'_> {
    /// How many times finer than the default the precision is, if it is finer.
    pub(crate) fn fineness(&self) -> f64 {
        self.options.usual_precision / self.strict_precision()
    }

    /// The width of the blocks in which `count` points are evaluated.
    pub(crate) fn evaluation_width(&self, count: usize) -> usize {
        self.block_width().min(count.div_ceil(2)).max(full_width(self.model.dim()))
    }

    /// The width of a block in tuning.
    pub(crate) fn block_width(&self) -> usize {
        self.fitted_width(32)
    }

    /// The width of a block in a run that is forecast to need this many replicas. Wide blocks spread the cost
    /// of scheduling, but must leave enough blocks for every core.
    pub(crate) fn main_block_width(&self, forecast: f64) -> usize {
        // A pass over much data dwarfs that cost, and a long block would only keep cores waiting at a stage's end.
        let entries = self.model.target.data_sum().map_or(0, |data| data.rows() * self.model.dim());
        let widest = if entries > 1 << 16 { 32.0 } else { 256.0 };
        self.fitted_width((self.first_stage(forecast) / 64.0).clamp(32.0, widest) as usize)
    }

    /// A power of two up to `wanted` whose block fits the cache.
    fn fitted_width(&self, wanted: usize) -> usize {
        let dim = self.model.dim();
        // Matrix products need 16 chains, and are worth a slower level of cache.
        let size = dim.max(self.model.names.len() / QUANTITIES_PER_COORDINATE);
        let fits = ((1 << 13) / size).max(((1 << 17) / size).clamp(self.least_width.get(), 16));
        self.settings.block_width.unwrap_or(1 << fits.min(wanted).ilog2())
    }

    /// Makes blocks wide enough for `reference`, if memory allows.
    pub(crate) fn widen_blocks_for(&self, reference: &Reference) -> Result<()> {
        if reference.is_factored() {
            self.least_width.set(full_width(reference.dim()));
        }
        self.fit_in_memory(self.block_width())
    }

    /// Refuses a run that cannot fit in memory with blocks of this `width`. Otherwise it limits the jobs in
    /// flight, which changes no result.
    pub(crate) fn fit_in_memory(&self, width: usize) -> Result<()> {
        let (dim, quantities) = (self.model.dim() as f64, self.model.names.len() as f64);
        let [histogram, counts] = Histogram::bytes(self.model.names.len(), Nodes::count_for(self.fineness()));
        let tallies = 56.0 * (quantities + dim) + histogram as f64;
        // Counted from the arrays that each part holds at its peak.
        let block = 8.0 * width as f64 * (18.0 * dim + 5.0 * quantities) + (width * counts) as f64 + tallies;
        let sample = 8.0 * self.sample_limit().min(1024) as f64 * (4.0 * dim + 5.0 * quantities);
        // A run keeps a tally for each level of each stage, and a checkpoint copies them.
        let results = 400.0 * quantities + 8.0 * tallies + 16.0 * 48.0 * dim;
        let needed = sample.max(results) + block;
        if needed + block < MODEST {
            return Ok(());
        }
        let bytes = memory::limit();
        if needed > bytes {
            return Err(Error::Input(format!(
                "{dim} coordinates and {quantities} quantities in blocks of {width} need about {:.1} GB of memory, \
                 and this machine has {:.1} GB. Report fewer quantities, or use narrower blocks",
                needed / 1e9,
                bytes / 1e9
            )));
        }
        self.scheduler.limit_jobs((MODEST / tallies) as usize, 1 + (0.5 * (bytes - needed) / block) as usize);
        Ok(())
    }
}
