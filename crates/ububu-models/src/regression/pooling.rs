//! Whitens the coefficients given the scales of a term with few groups.
//!
//! Few groups leave their scales uncertain, and the scales decide how the coefficients weigh comparisons between
//! groups against those within them. With the effects integrated out, the coefficients have the precision
//! prior + λ·within + λ Σ BᵀN⁻¹B. Here each group has A = UUᵀ, B = U⁻¹·by_coefficient and N = I + λUᵀLLᵀU.
//! Every matrix has one more row, which is the precision times the mean.

use std::ops::Range;

use ndarray::{Array1, Array2, s};
use ububu_core::simd::{add_scaled, dot, vectorized};
use ububu_core::{linalg, row};

use super::covariance::Covariance;
use super::density::Priors;
use super::groups::Groups;
use super::lanes::{LANES, Lanes, ZERO};
use super::root::Root;

/// Beyond these sizes the cost is not repaid, and a cheaper map does instead.
const MOST_GROUPS: usize = 16;
const MOST_EFFECTS: usize = 3;
const MOST_COEFFICIENTS: usize = 15;

const SIDE: usize = MOST_COEFFICIENTS + 1;
type Matrix = [[f64; SIDE]; SIDE];
type Effects = [Lanes; MOST_EFFECTS];

/// U and the columns of B, for several groups.
struct Batch {
    root: [Effects; MOST_EFFECTS],
    columns: [Effects; SIDE],
}

/// The map from coordinates to coefficients. Its matrices are in a basis that whitens at the mode.
pub(super) struct Pooling {
    centre: Vec<f64>,
    /// One direction in each row.
    basis: Array2<f64>,
    prior: Matrix,
    within: Matrix,
    batches: Vec<Batch>,
}

impl Pooling {
    /// The map for `term`, from the parameters at the mode and the coefficients' covariance there.
    pub fn new(term: &Groups, priors: &Priors, mode: &[f64], covariance: &Array2<f64>) -> Option<Self> {
        let (count, size, quadratic) = (covariance.nrows(), term.size(), &term.quadratic);
        if term.count > MOST_GROUPS || size > MOST_EFFECTS || !(1..=MOST_COEFFICIENTS).contains(&count) {
            return None;
        }
        let (centre, basis) = (
            Array1::from(mode[..count].to_vec()),
            linalg::cholesky(covariance)?.t().as_standard_layout().to_owned(),
        );
        let mut batches = Vec::new();
        for group in 0..term.count {
            let at = |block: usize, k: usize| (block * size + k) * term.count + group;
            let mut curvature = Array2::from_shape_fn((size, size), |(i, k)| quadratic.curvature[at(i, k)]);
            let ridge = 1e-9 * (1.0 + curvature.diag().sum());
            curvature.diag_mut().mapv_inplace(|entry| entry + ridge);
            let root = linalg::cholesky(&curvature)?;
            let weights = Array2::from_shape_fn((size, count), |(k, j)| quadratic.by_coefficient[at(j, k)]);
            let mut columns = Array2::from_shape_fn((size, count + 1), |(k, _)| {
                quadratic.pull[at(0, k)] - weights.row(k).dot(&centre)
            });
            columns.slice_mut(s![.., ..count]).assign(&linalg::product(&weights, &basis.t()));
            linalg::solve_lower(&root, &mut columns);
            batches.resize_with(group / LANES + 1, || Batch {
                root: [[ZERO; MOST_EFFECTS]; MOST_EFFECTS],
                columns: [[ZERO; MOST_EFFECTS]; SIDE],
            });
            let batch = &mut batches[group / LANES];
            root.indexed_iter().for_each(|((i, k), &entry)| batch.root[i][k].0[group % LANES] = entry);
            columns.indexed_iter().for_each(|((k, j), &entry)| batch.columns[j][k].0[group % LANES] = entry);
        }
        let weighted = linalg::product(&basis, &priors.precision(mode));
        let (precision, pull) = (
            linalg::product(&weighted, &basis.t()),
            weighted.dot(&(Array1::from(priors.centre()) - &centre)),
        );
        let zero = [[0.0; SIDE]; SIDE];
        let mut pooling = Self { centre: centre.to_vec(), basis, prior: zero, within: zero, batches };
        precision
            .indexed_iter()
            .for_each(|((i, j), entry)| pooling.prior[i][j] = entry + if i == j { 1e-9 } else { 0.0 });
        pooling.prior[count][..count].copy_from_slice(&pull.to_vec());

        // What lies within groups is whatever makes the precision the identity at the mode, and the mean zero.
        let (known, factor) = (pooling.precision(term, mode), term.precision(mode));
        let rest =
            Array2::from_shape_fn((count, count), |(i, j)| f64::from(i == j) - known[i.max(j)][i.min(j)]);
        let within = linalg::map_eigenvalues(&rest, &|value| value.max(0.0) / factor)?;
        within.indexed_iter().for_each(|((i, j), &entry)| pooling.within[i][j] = entry);
        pooling.within[count] = known[count].map(|pull| -pull / factor);
        Some(pooling)
    }

    fn coefficients(&self) -> Range<usize> {
        0..self.centre.len()
    }

    /// UᵀL, and N⁻¹B.
    #[inline(always)]
    fn solve(
        &self,
        batch: &Batch,
        size: usize,
        l: &[[f64; MOST_EFFECTS]; MOST_EFFECTS],
        factor: f64,
    ) -> ([Effects; MOST_EFFECTS], [Effects; SIDE]) {
        let [mut spread, mut noise] = [[[ZERO; MOST_EFFECTS]; MOST_EFFECTS]; 2];
        for i in 0..size {
            for k in i..size {
                for j in 0..k + 1 {
                    spread[i][j] += batch.root[k][i] * l[k][j];
                }
            }
            for j in 0..i + 1 {
                noise[i][j] = inner(&spread[i], &spread[j], size) * factor + f64::from(i == j);
            }
        }
        let (root, mut solved) = (Root::new(&mut noise, size), batch.columns);
        for column in &mut solved[..self.centre.len() + 1] {
            *column = root.solve_transposed(root.solve(*column));
        }
        (spread, solved)
    }

    /// The lower triangle of the precision.
    #[inline(always)]
    fn precision(&self, term: &Groups, parameters: &[f64]) -> Matrix {
        let (size, factor, rows) = (term.size(), term.precision(parameters), self.centre.len() + 1);
        let covariance = Covariance::<MOST_EFFECTS>::new(&parameters[term.covariance()], size);
        let mut matrix = self.prior;
        add_scaled(matrix[..rows].as_flattened_mut(), factor, self.within.as_flattened());
        for batch in &self.batches {
            let solved = self.solve(batch, size, &covariance.root, factor).1;
            for i in 0..rows {
                for j in 0..i + 1 {
                    matrix[i][j] += factor * inner(&batch.columns[i], &solved[j], size).sum();
                }
            }
        }
        matrix
    }

    /// Replaces the first `parameters`, which hold e, with the coefficients, and keeps e in `saved`.
    pub fn decode(&self, term: &Groups, parameters: &mut [f64], saved: &mut [f64]) {
        vectorized(
            #[inline(always)]
            || {
                saved[self.coefficients()].copy_from_slice(&parameters[self.coefficients()]);
                let mut matrix = self.precision(term, parameters);
                let pull = matrix[self.centre.len()];
                let along = Root::new(&mut matrix, self.centre.len()).colour(pull, self.padded(saved)).value;
                parameters[self.coefficients()].copy_from_slice(&self.centre);
                for k in self.coefficients() {
                    add_scaled(parameters, along[k], row(&self.basis, k));
                }
            },
        );
    }

    #[inline(always)]
    fn padded(&self, values: &[f64]) -> [f64; SIDE] {
        let mut padded = [0.0; SIDE];
        padded[self.coefficients()].copy_from_slice(&values[self.coefficients()]);
        padded
    }

    /// Turns a gradient in the coefficients into one in `e`, adds to the scales', and returns the log Jacobian.
    pub fn pull_back(&self, term: &Groups, e: &[f64], parameters: &[f64], gradient: &mut [f64]) -> f64 {
        vectorized(
            #[inline(always)]
            || {
                let (count, mut by_along) = (self.centre.len(), [0.0; SIDE]);
                for k in self.coefficients() {
                    by_along[k] = dot(row(&self.basis, k), &gradient[..count]);
                }
                let mut matrix = self.precision(term, parameters);
                let pull = matrix[count];
                let root = Root::new(&mut matrix, count);
                let (by_e, by_pull, mut by_matrix) =
                    root.pull_back(&root.colour(pull, self.padded(e)), by_along);
                gradient[..count].copy_from_slice(&by_e[..count]);
                for k in self.coefficients() {
                    (by_matrix[count][k], by_matrix[k][count]) = (by_pull[k], by_pull[k]);
                }
                self.pull_back_precision(term, parameters, &by_matrix, gradient);
                root.inverse_determinant().ln()
            },
        )
    }

    /// Adds the scales' gradient, given twice the gradient in the symmetric [`precision`](Self::precision).
    #[inline(always)]
    fn pull_back_precision(
        &self,
        term: &Groups,
        parameters: &[f64],
        by_matrix: &Matrix,
        gradient: &mut [f64],
    ) {
        let (size, factor, count) = (term.size(), term.precision(parameters), self.centre.len());
        let covariance = Covariance::<MOST_EFFECTS>::new(&parameters[term.covariance()], size);
        let mut by_l = [[0.0; MOST_EFFECTS]; MOST_EFFECTS];
        let mut by_log_factor = 0.0;
        for i in 0..count + 1 {
            by_log_factor += factor
                * dot(&by_matrix[i][..count], &self.within[i][..count])
                * if i < count { 0.5 } else { 1.0 };
        }
        for batch in &self.batches {
            let (spread, solved) = self.solve(batch, size, &covariance.root, factor);
            // Twice the gradient in N, over −λ.
            let (mut by_noise, mut direct) = ([[ZERO; MOST_EFFECTS]; MOST_EFFECTS], ZERO);
            for i in 0..count + 1 {
                for a in 0..size {
                    let mut weighted = ZERO;
                    for j in 0..count + 1 {
                        weighted += solved[j][a] * by_matrix[i][j];
                    }
                    direct += weighted * batch.columns[i][a];
                    for b in 0..size {
                        by_noise[a][b] += weighted * solved[i][b];
                    }
                }
            }
            by_log_factor += 0.5 * factor * direct.sum();
            for j in 0..size {
                let column = [spread[0][j], spread[1][j], spread[2][j]];
                let mut by_spread = [ZERO; MOST_EFFECTS];
                for a in 0..size {
                    by_spread[a] = inner(&by_noise[a], &column, size) * (-factor * factor);
                }
                by_log_factor += 0.5 * inner(&by_spread, &column, size).sum();
                for k in j..size {
                    by_l[k][j] += inner(&batch.root[k], &by_spread, size).sum();
                }
            }
        }
        covariance.pull_back(&by_l, &mut gradient[term.covariance()]);
        term.pull_back_precision(by_log_factor, gradient);
    }
}

#[inline(always)]
fn inner(a: &Effects, b: &Effects, size: usize) -> Lanes {
    let mut sum = a[0] * b[0];
    for k in 1..size {
        sum += a[k] * b[k];
    }
    sum
}
