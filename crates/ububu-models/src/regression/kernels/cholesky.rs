//! Cholesky factors of small matrices, and the chain rule through a normal variable's whitening.

use std::ops::{Add, Mul, Sub};

use super::lanes::{self, Lanes};

/// One number, or one for each of several groups.
pub(crate) trait Number:
    Copy + Add<Output = Self> + Sub<Output = Self> + Sub<f64, Output = Self> + Mul<Output = Self>
{
    const ZERO: Self;

    fn inverse_root(self) -> Self;
}

impl Number for f64 {
    const ZERO: Self = 0.0;

    #[inline(always)]
    fn inverse_root(self) -> Self {
        1.0 / self.sqrt()
    }
}

impl Number for Lanes {
    const ZERO: Self = lanes::ZERO;

    #[inline(always)]
    fn inverse_root(self) -> Self {
        self.map(f64::inverse_root)
    }
}

/// The factor R of a precision matrix RRᵀ, in the first `size` rows and columns of an array. Its diagonal is
/// stored as reciprocals.
pub(crate) struct Cholesky<'a, T, const N: usize> {
    size: usize,
    entries: &'a [[T; N]; N],
}

/// A normal variable R⁻ᵀ(R⁻¹h + e), for a standard normal e.
pub(crate) struct Unwhitened<T, const N: usize> {
    /// R⁻¹h, and that plus e.
    mean: [T; N],
    shifted: [T; N],
    pub value: [T; N],
}

impl<'a, T: Number, const N: usize> Cholesky<'a, T, N> {
    /// Factors a matrix in place, from its lower triangle.
    #[inline(always)]
    pub fn new(entries: &'a mut [[T; N]; N], size: usize) -> Self {
        for j in 0..size {
            for i in j..size {
                let mut rest = entries[i][j];
                for k in 0..j {
                    rest = rest - entries[i][k] * entries[j][k];
                }
                entries[i][j] = if i == j { rest.inverse_root() } else { rest * entries[j][j] };
            }
        }
        Self { size, entries }
    }

    /// 1/det R.
    #[inline(always)]
    pub fn inverse_determinant(&self) -> T {
        let mut product = self.entries[0][0];
        for i in 1..self.size {
            product = product * self.entries[i][i];
        }
        product
    }

    /// R⁻¹x.
    #[inline(always)]
    pub fn solve(&self, mut x: [T; N]) -> [T; N] {
        for i in 0..self.size {
            for k in 0..i {
                x[i] = x[i] - self.entries[i][k] * x[k];
            }
            x[i] = x[i] * self.entries[i][i];
        }
        x
    }

    /// R⁻ᵀx.
    #[inline(always)]
    pub fn solve_transposed(&self, mut x: [T; N]) -> [T; N] {
        for i in (0..self.size).rev() {
            for k in i + 1..self.size {
                x[i] = x[i] - self.entries[k][i] * x[k];
            }
            x[i] = x[i] * self.entries[i][i];
        }
        x
    }

    /// The normal variable with this precision, whose mean times the precision is `pull`.
    #[inline(always)]
    pub fn unwhiten(&self, pull: [T; N], mut e: [T; N]) -> Unwhitened<T, N> {
        let mean = self.solve(pull);
        for i in 0..self.size {
            e[i] = e[i] + mean[i];
        }
        Unwhitened { mean, shifted: e, value: self.solve_transposed(e) }
    }

    /// From a function's gradient in the variable, the gradient of that function plus the log Jacobian: in e, in
    /// the pull, and twice over in the precision.
    #[inline(always)]
    pub fn pull_back(&self, variable: &Unwhitened<T, N>, by_value: [T; N]) -> ([T; N], [T; N], [[T; N]; N]) {
        let by_e = self.solve(by_value);
        // The last is R⁻ᵀSR⁻¹, with S the symmetric matrix that has this lower triangle.
        let mut matrix = [[T::ZERO; N]; N];
        for i in 0..self.size {
            for j in 0..i + 1 {
                matrix[i][j] =
                    T::ZERO - variable.shifted[i] * by_e[j] - by_e[i] * variable.mean[j] - f64::from(i == j);
                matrix[j][i] = matrix[i][j];
            }
        }
        for _ in 0..2 {
            for i in 0..self.size {
                matrix[i] = self.solve_transposed(matrix[i]);
            }
            for i in 0..self.size {
                for j in 0..i {
                    (matrix[i][j], matrix[j][i]) = (matrix[j][i], matrix[i][j]);
                }
            }
        }
        (by_e, self.solve_transposed(by_e), matrix)
    }
}
