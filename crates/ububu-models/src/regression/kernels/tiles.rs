//! A matrix stored as tiles of rows, and its two products with a few vectors at a time.
//!
//! A tile is stored column by column, in the order the products read it, so nothing is packed at run time
//! and the second product finds the tile in cache. The products are as good for one vector as for many.

use ndarray::Array1;
use pulp::Simd;
use ububu_core::simd::{add_scaled, dot, prefetch};
use ububu_core::{Result, memory};

use ububu_formula::message::input;

/// The rows in a tile.
pub(crate) const ROWS: usize = 64;
/// One column of a tile.
pub(crate) type Strip = [f64; ROWS];
/// The most vectors that share each load of a tile.
pub(crate) const TOGETHER: usize = 4;
const CACHED_COLUMNS: usize = 32;
const CACHED_ENTRIES: usize = 1 << 17;
/// The entries in a cache line.
const LINE: usize = 8;
/// A design with more entries gets no copy in single precision.
pub(crate) const MOST_NARROWED: usize = 1 << 28;
/// The most bytes in a matrix, on any machine.
const MOST_BYTES: f64 = 16e9;

/// The first `strips` strips of `space` that start on a cache line. It grows if need be.
pub(crate) fn aligned(space: &mut Vec<f64>, strips: usize) -> &mut [Strip] {
    if space.len() < strips * ROWS + LINE {
        space.resize(strips * ROWS + LINE, 0.0);
    }
    let start = space.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
    &mut space[start..].as_chunks_mut().0[..strips]
}

pub(crate) struct Tiles {
    storage: Vec<f64>,
    start: usize,
    pub rows: usize,
    pub columns: usize,
}

impl Tiles {
    pub fn zeros(rows: usize, columns: usize) -> Result<Self> {
        let entries = rows.next_multiple_of(ROWS).saturating_mul(columns);
        // A design may get a copy in single precision.
        let bytes = if entries <= MOST_NARROWED { 12.0 } else { 8.0 } * entries as f64;
        if bytes > memory::MODEST {
            // The table, the Hessians and the chains need room too.
            let most = MOST_BYTES.min(0.7 * memory::limit());
            if bytes > most {
                return Err(input!(
                    "a design of {rows} rows by {columns} columns needs {:.1} GB of memory, and the limit on this \
                     machine is {:.1} GB. A factor takes a column for each level, but none as a grouping, `(1 | g)`",
                    bytes / 1e9,
                    most / 1e9
                ));
            }
        }
        let storage = vec![0.0; entries + LINE];
        let start = storage.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
        Ok(Self { storage, start, rows, columns })
    }

    pub fn count(&self) -> usize {
        self.rows.div_ceil(ROWS)
    }

    #[inline(always)]
    pub fn tile(&self, index: usize) -> &[Strip] {
        &self.storage[self.start..].as_chunks().0[index * self.columns..][..self.columns]
    }

    /// Starts loading one of some equal `shares` of a tile, if the matrix is too large to stay in cache.
    #[inline(always)]
    pub fn prefetch(&self, index: usize, share: usize, shares: usize) {
        if self.storage.len() > CACHED_ENTRIES && index < self.count() {
            prefetch(&self.tile(index)[share * self.columns / shares..(share + 1) * self.columns / shares]);
        }
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.tile(row / ROWS)[column][row % ROWS]
    }

    /// One tile times some coefficients, plainly.
    pub fn product(&self, tile: usize, coefficients: &[f64]) -> Strip {
        let mut sums = [0.0; ROWS];
        self.tile(tile)
            .iter()
            .zip(coefficients)
            .for_each(|(column, &factor)| add_scaled(&mut sums, factor, column));
        sums
    }

    /// Xθ, over all the rows.
    pub fn times(&self, coefficients: &[f64]) -> Vec<f64> {
        (0..self.count()).flat_map(|tile| self.product(tile, coefficients)).take(self.rows).collect()
    }

    /// Xᵀv, with one value for each row.
    pub fn transposed_times(&self, values: &[f64]) -> Array1<f64> {
        let mut sums = Array1::zeros(self.columns);
        for (tile, values) in values.chunks(ROWS).enumerate() {
            for (sum, strip) in sums.iter_mut().zip(self.tile(tile)) {
                *sum += dot(&strip[..values.len()], values);
            }
        }
        sums
    }

    /// Writes a column, and `padding` below its last row.
    pub fn set_column(&mut self, column: usize, values: &[f64], padding: f64) {
        let strips = self.storage[self.start..].as_chunks_mut::<ROWS>().0;
        for (strip, values) in strips[column..].iter_mut().step_by(self.columns).zip(values.chunks(ROWS)) {
            strip[..values.len()].copy_from_slice(values);
            strip[values.len()..].fill(padding);
        }
    }
}

/// Runs a kernel as a function of its own, which is then compiled once for all its callers.
///
/// The `FnOnce` bound matters. Any other closure is called through a shim that lacks the vector instructions.
#[inline(always)]
fn apart<S: Simd>(simd: S, kernel: impl FnOnce()) {
    simd.vectorize(kernel);
}

/// Adds `tile · coefficients[c · stride..]` to each of up to [`TOGETHER`] `predictors[c]`.
#[inline(always)]
pub(crate) fn forward<S: Simd>(
    simd: S,
    tile: &[Strip],
    coefficients: &[f64],
    stride: usize,
    predictors: &mut [Strip],
) {
    // Each shape keeps about eight sums in registers, which hides the latency of a multiply-add.
    apart(
        simd,
        #[inline(always)]
        || {
            // A kernel crosses its columns several times, so it takes only as many as stay in the first cache.
            for (tile, first) in tile.chunks(CACHED_COLUMNS).zip((0..).step_by(CACHED_COLUMNS)) {
                let coefficients = &coefficients[first..];
                match predictors.len() {
                    1 => forward_kernel::<S, 1, 8>(simd, tile, coefficients, stride, predictors),
                    2 => forward_kernel::<S, 2, 4>(simd, tile, coefficients, stride, predictors),
                    3 => forward_kernel::<S, 3, 2>(simd, tile, coefficients, stride, predictors),
                    _ => forward_kernel::<S, 4, 2>(simd, tile, coefficients, stride, predictors),
                }
            }
        },
    );
}

#[inline(always)]
fn forward_kernel<S: Simd, const CHAINS: usize, const VECTORS: usize>(
    simd: S,
    tile: &[Strip],
    coefficients: &[f64],
    stride: usize,
    predictors: &mut [Strip],
) {
    let mut rows = [coefficients; CHAINS];
    for chain in 0..CHAINS {
        rows[chain] = &coefficients[chain * stride..][..tile.len()];
    }
    let height = ROWS / S::F64_LANES;
    let entries = S::as_simd_f64s(tile.as_flattened()).0;
    let predictors = S::as_mut_simd_f64s(predictors[..CHAINS].as_flattened_mut()).0;
    for part in 0..height / VECTORS {
        let mut sums = [[simd.splat_f64s(0.0); VECTORS]; CHAINS];
        for chain in 0..CHAINS {
            for vector in 0..VECTORS {
                sums[chain][vector] = predictors[chain * height + part * VECTORS + vector];
            }
        }
        for (column, entries) in (0..tile.len()).zip(entries.chunks_exact(height)) {
            for chain in 0..CHAINS {
                let coefficient = simd.splat_f64s(rows[chain][column]);
                for vector in 0..VECTORS {
                    sums[chain][vector] = simd.mul_add_e_f64s(
                        entries[part * VECTORS + vector],
                        coefficient,
                        sums[chain][vector],
                    );
                }
            }
        }
        for chain in 0..CHAINS {
            for vector in 0..VECTORS {
                predictors[chain * height + part * VECTORS + vector] = sums[chain][vector];
            }
        }
    }
}

/// Adds `tileᵀ · residuals[c]` to `sums[c · stride..]`. The caller adds up each sum's lanes, once.
#[inline(always)]
pub(crate) fn backward<S: Simd>(
    simd: S,
    tile: &[Strip],
    residuals: &[Strip],
    sums: &mut [S::f64s],
    stride: usize,
) {
    let (entries, residuals) =
        (S::as_simd_f64s(tile.as_flattened()).0, S::as_simd_f64s(residuals.as_flattened()).0);
    /// Takes as many columns at a time as each number says, for as long as that many are left.
    macro_rules! kernels {
        ($chains:literal: $($columns:literal),*) => {{
            let mut first = 0;
            $(while tile.len() - first >= $columns {
                backward_kernel::<S, $chains, $columns>(simd, &entries[first * ROWS / S::F64_LANES..], residuals, &mut sums[first..], stride);
                first += $columns;
            })*
        }};
    }
    apart(
        simd,
        #[inline(always)]
        || match residuals.len() * S::F64_LANES / ROWS {
            1 => kernels!(1: 8, 5, 3, 2, 1),
            2 => kernels!(2: 4, 2, 1),
            3 => kernels!(3: 3, 1),
            _ => kernels!(4: 3, 2, 1),
        },
    );
}

#[inline(always)]
fn backward_kernel<S: Simd, const CHAINS: usize, const COLUMNS: usize>(
    simd: S,
    entries: &[S::f64s],
    residuals: &[S::f64s],
    sums: &mut [S::f64s],
    stride: usize,
) {
    let height = ROWS / S::F64_LANES;
    let (entries, residuals) = (&entries[..COLUMNS * height], &residuals[..CHAINS * height]);
    let mut parts = [[simd.splat_f64s(0.0); COLUMNS]; CHAINS];
    for vector in 0..height {
        for chain in 0..CHAINS {
            for column in 0..COLUMNS {
                let (entry, residual) =
                    (entries[column * height + vector], residuals[chain * height + vector]);
                parts[chain][column] = simd.mul_add_e_f64s(entry, residual, parts[chain][column]);
            }
        }
    }
    for chain in 0..CHAINS {
        let sums = &mut sums[chain * stride..][..COLUMNS];
        for column in 0..COLUMNS {
            sums[column] = simd.add_f64s(sums[column], parts[chain][column]);
        }
    }
}
