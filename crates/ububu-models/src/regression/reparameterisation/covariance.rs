//! The covariance of one group's effects, from their log sds and the inverse tanh of their partial correlations.

use statrs::function::beta::ln_beta;

/// The lower-triangular root L of the covariance.
pub(crate) struct Covariance<const N: usize> {
    pub size: usize,
    pub root: [[f64; N]; N],
    partial: [[f64; N]; N],
    /// The derivative of each entry below the diagonal in its own parameter.
    slopes: [[f64; N]; N],
}

/// How many parameters describe the covariance of `size` effects.
pub(crate) fn parameter_count(size: usize) -> usize {
    size * (size + 1) / 2
}

/// The place among them of the correlation of effects i and j < i.
fn place(size: usize, i: usize, j: usize) -> usize {
    size + i * (i - 1) / 2 + j
}

/// Under the LKJ prior the parameters of the correlations are independent. Those with effect j have the density
/// sech to this power.
#[inline(always)]
fn lkj_power(concentration: f64, size: usize, j: usize) -> f64 {
    (size - j) as f64 + 2.0 * (concentration - 1.0)
}

/// The constant that [`Covariance::lkj_prior`] leaves out.
pub(crate) fn lkj_normaliser(concentration: f64, size: usize) -> f64 {
    let pairs = (0..size).flat_map(|i| 0..i);
    pairs.map(|j| -ln_beta(0.5 * lkj_power(concentration, size, j), 0.5)).sum()
}

impl<const N: usize> Covariance<N> {
    #[inline(always)]
    pub fn new(parameters: &[f64], size: usize) -> Self {
        let [mut root, mut partial, mut slopes] = [[[0.0; N]; N]; 3];
        for i in 0..size {
            let mut unexplained = parameters[i].exp();
            for j in 0..i {
                let angle = parameters[place(size, i, j)];
                let shrink = 1.0 / angle.cosh();
                partial[i][j] = angle.tanh();
                root[i][j] = unexplained * partial[i][j];
                slopes[i][j] = unexplained * shrink * shrink;
                unexplained *= shrink;
            }
            root[i][i] = unexplained;
        }
        Self { size, root, partial, slopes }
    }

    /// L⁻¹.
    #[inline(always)]
    pub fn inverse_root(&self) -> [[f64; N]; N] {
        let mut inverse = [[0.0; N]; N];
        for i in 0..self.size {
            inverse[i][i] = 1.0 / self.root[i][i];
            for j in 0..i {
                inverse[i][j] = -inverse[i][i] * (j..i).map(|k| self.root[i][k] * inverse[k][j]).sum::<f64>();
            }
        }
        inverse
    }

    /// Adds a gradient in the root to the one in the parameters.
    #[inline(always)]
    pub fn pull_back(&self, by_root: &[[f64; N]; N], gradient: &mut [f64]) {
        for i in 0..self.size {
            let mut later = by_root[i][i] * self.root[i][i];
            for j in (0..i).rev() {
                gradient[place(self.size, i, j)] +=
                    by_root[i][j] * self.slopes[i][j] - self.partial[i][j] * later;
                later += by_root[i][j] * self.root[i][j];
            }
            gradient[i] += later;
        }
    }

    /// Returns the log of the LKJ prior of the correlations, up to a constant, and adds its gradient.
    #[inline(always)]
    pub fn lkj_prior(&self, concentration: f64, parameters: &[f64], gradient: &mut [f64]) -> f64 {
        let mut value = 0.0;
        for i in 0..self.size {
            for j in 0..i {
                let (at, power) = (place(self.size, i, j), lkj_power(concentration, self.size, j));
                gradient[at] -= power * self.partial[i][j];
                value -= power * parameters[at].cosh().ln();
            }
        }
        value
    }

    /// Replaces the correlations' parameters with the correlations.
    pub fn write_correlations(&self, parameters: &mut [f64]) {
        let product = |i: usize, j: usize| (0..=j).map(|k| self.root[i][k] * self.root[j][k]).sum::<f64>();
        for i in 0..self.size {
            for j in 0..i {
                parameters[place(self.size, i, j)] = product(i, j) / (product(i, i) * product(j, j)).sqrt();
            }
        }
    }
}
