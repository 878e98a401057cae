use std::f64::consts::FRAC_PI_2;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::simd::{ln_of_normal, sin_cos_of_small, small_integer, vectorized};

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

/// Normals are made this many pairs at a time, so short requests also run at vector speed.
const PAIRS: usize = 128;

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
        let mut words = [0u64; PAIRS];
        self.generator.fill(&mut words[..]);
        let (first, second) = self.normals.split_at_mut(PAIRS);
        vectorized(
            #[inline(always)]
            || {
                // Three short passes overlap in the pipeline better than one long chain of dependent steps.
                first.iter_mut().zip(&words).for_each(|(first, &word)| *first = radial_uniform(word));
                first.iter_mut().for_each(|first| *first = ln_of_normal(*first));
                for ((first, second), &word) in first.iter_mut().zip(second).zip(&words) {
                    (*first, *second) = on_circle(word, (-2.0 * *first).sqrt());
                }
            },
        );
        self.used = 0;
    }
}

/// Box and Muller's method makes two normals from 64 bits. The top 40 set the radius, which reaches 7.5.
#[inline(always)]
fn radial_uniform(word: u64) -> f64 {
    (small_integer(word >> 24) + 0.5) * 2f64.powi(-40)
}

/// The point at this radius whose angle comes from the low 24 bits.
#[inline(always)]
fn on_circle(word: u64, radius: f64) -> (f64, f64) {
    // An angle in the right-hand quarter of the circle, which two more bits send to any quarter.
    let fraction = (small_integer(word >> 2 & ((1 << 22) - 1)) + 0.5) * 2f64.powi(-22);
    let (sine, cosine) = sin_cos_of_small((fraction - 0.5) * FRAC_PI_2);
    let (across, along) = (radius * sine, f64::from_bits((radius * cosine).to_bits() ^ word << 63));
    if word & 2 == 0 { (across, along) } else { (along, across) }
}
