use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::normals::{self, PAIRS};

/// What a stream is for. Streams with different purposes are independent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// The replicas that make the estimate.
    #[default]
    Replicas,
    /// The number of replicas at each level.
    Levels,
    /// Pilots and checks, whose draws are discarded.
    Tuning,
    /// The draws and the evidence that a user asks for beside the estimate.
    Draws,
}

/// The address of a stream. Its fields are the 256-bit ChaCha key, so distinct addresses never collide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamKey {
    /// The run's seed.
    pub seed: u64,
    /// Which independent part of the job.
    pub shard: u32,
    /// Which stage of the run, or which step of tuning.
    pub stage: u32,
    /// What the stream is for.
    pub purpose: Purpose,
    /// The level in the telescoping sum.
    pub level: u32,
    /// The block's number within its level.
    pub index: u64,
}

impl StreamKey {
    /// The stream at this address, from its beginning.
    pub fn stream(self) -> Stream {
        let words = [
            self.seed,
            u64::from(self.shard) << 32 | u64::from(self.stage),
            (self.purpose as u64) << 32 | u64::from(self.level),
            self.index,
        ];
        let key = std::array::from_fn(|byte| words[byte / 8].to_le_bytes()[byte % 8]);
        Stream { generator: ChaCha8Rng::from_seed(key), normals: [0.0; 2 * PAIRS], used: 2 * PAIRS }
    }
}

/// A reproducible stream of uniform and normal numbers.
#[derive(Clone, Debug)]
pub struct Stream {
    generator: ChaCha8Rng,
    normals: [f64; 2 * PAIRS],
    used: usize,
}

impl Stream {
    /// The stream whose key is `seed` and otherwise zero.
    pub fn from_seed(seed: u64) -> Self {
        StreamKey { seed, ..StreamKey::default() }.stream()
    }

    /// A new stream, keyed by 256 bits drawn from this one.
    pub fn split(&mut self) -> Self {
        Self { generator: ChaCha8Rng::from_rng(&mut self.generator), used: 2 * PAIRS, ..*self }
    }

    /// The generator itself, for use with `rand` and `rand_distr`.
    pub fn generator(&mut self) -> &mut ChaCha8Rng {
        &mut self.generator
    }

    /// A uniform number on [0, 1).
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        self.generator.random()
    }

    /// A uniform integer below `bound`.
    pub fn index(&mut self, bound: usize) -> usize {
        self.generator.random_range(0..bound)
    }

    /// One standard normal.
    pub fn normal(&mut self) -> f64 {
        let mut value = [0.0];
        self.fill_normal(&mut value);
        value[0]
    }

    /// Fills `values` with standard normals.
    pub fn fill_normal(&mut self, mut values: &mut [f64]) {
        while !values.is_empty() {
            if self.used == self.normals.len() {
                self.refill();
            }
            let count = values.len().min(self.normals.len() - self.used);
            let (head, rest) = values.split_at_mut(count);
            head.copy_from_slice(&self.normals[self.used..][..count]);
            self.used += count;
            values = rest;
        }
    }

    fn refill(&mut self) {
        normals::fill(&mut self.generator, &mut self.normals);
        self.used = 0;
    }
}
