//! Whitens the coefficients given the scales, which removes the funnel between them.

use ndarray::Array2;
use ububu_core::Result;
use ububu_core::simd::{add_scaled, dot, ln};

use crate::regression::kernels::operator::Operator;

/// The map from coordinates e to coefficients θ = centre + Σₖ (meanₖ + sdₖ eₖ) basisₖ.
pub(crate) struct Whitening {
    centre: Vec<f64>,
    /// The matrix with one direction in each row, and its transpose.
    pub basis: Operator,
    pub transposed: Operator,
    law: Law,
    /// The log of the basis's determinant, which the Jacobian leaves out.
    pub log_volume: f64,
}

/// How the mean and sd along each direction depend on the scales.
pub(crate) enum Law {
    /// Exact for the gaussian family: the precision is data/σ² + prior, and so is the precision times the mean
    /// with the two pulls.
    Conjugate { data: Vec<f64>, data_pull: Vec<f64>, prior: Vec<f64>, prior_pull: Vec<f64> },
    /// The mean is zero, and the variance is `base` plus a share of each squared scale, as it is in a
    /// balanced design. Each component is the index of a log scale and the shares.
    Components { base: Vec<f64>, components: Vec<(usize, Vec<f64>)> },
}

impl Whitening {
    pub fn new(centre: Vec<f64>, basis: &Array2<f64>, log_volume: f64, law: Law) -> Result<Self> {
        let [basis, transposed] = Operator::pair(basis)?;
        Ok(Self { centre, basis, transposed, law, log_volume })
    }

    /// Writes the sds, the distances `along` the directions, and the centre into `parameters`, whose scales are
    /// already there. The caller adds the product with the basis, for a whole block at once.
    #[inline(always)]
    pub fn decode(&self, e: &[f64], parameters: &mut [f64], sds: &mut [f64], along: &mut [f64]) {
        let count = self.centre.len();
        let sds = &mut sds[..count];
        let mut precision = 0.0;
        match &self.law {
            Law::Conjugate { data, prior, .. } => {
                precision = (-2.0 * parameters[count]).exp();
                for ((sd, data), prior) in sds.iter_mut().zip(data).zip(prior) {
                    *sd = 1.0 / (precision * data + prior);
                }
            }
            Law::Components { base, components } => {
                sds.copy_from_slice(base);
                for (index, shares) in components {
                    add_scaled(sds, (2.0 * parameters[*index]).exp(), shares);
                }
            }
        }
        sds.iter_mut().for_each(|sd| *sd = sd.sqrt());
        parameters[..count].copy_from_slice(&self.centre);
        for k in 0..count {
            let pull = match &self.law {
                Law::Conjugate { data_pull, prior_pull, .. } => precision * data_pull[k] + prior_pull[k],
                Law::Components { .. } => 0.0,
            };
            along[k] = sds[k] * (sds[k] * pull + e[k]);
        }
    }

    /// From the gradient `along` the directions, which is used up, writes the one in `e` and adds to the scales'.
    /// Returns the log Jacobian if it is `wanted`.
    #[inline(always)]
    pub fn pull_back(
        &self,
        [e, parameters, sds]: [&[f64]; 3],
        along: &mut [f64],
        gradient: &mut [f64],
        wanted: bool,
    ) -> f64 {
        let count = self.centre.len();
        let along = &mut along[..count];
        for k in 0..count {
            gradient[k] = along[k] * sds[k];
        }
        match &self.law {
            Law::Conjugate { data, data_pull, prior, prior_pull } => {
                let precision = (-2.0 * parameters[count]).exp();
                for k in 0..count {
                    let variance = sds[k] * sds[k];
                    let drift = 2.0 * variance * (data[k] * prior_pull[k] - prior[k] * data_pull[k]);
                    gradient[count] +=
                        precision * variance * (data[k] * (1.0 + gradient[k] * e[k]) + along[k] * drift);
                }
            }
            Law::Components { components, .. } => {
                for k in 0..count {
                    along[k] = (1.0 + gradient[k] * e[k]) / (sds[k] * sds[k]);
                }
                for (index, shares) in components {
                    gradient[*index] += (2.0 * parameters[*index]).exp() * dot(along, shares);
                }
            }
        }
        let mut log_jacobian = 0.0;
        if wanted {
            along.iter_mut().zip(sds).for_each(|(log, &sd)| *log = ln(sd));
            log_jacobian = along.iter().sum();
        }
        log_jacobian
    }
}
