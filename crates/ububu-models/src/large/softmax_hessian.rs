//! The Hessian of a softmax regression, at a cost that falls with the square of the share of zero features.

use ndarray::Array2;
use ububu_core::parallel::share;
use ububu_core::simd::vectorized;
use ububu_core::{flat_mut, row};

use super::SoftmaxRegression;
use super::softmax::write_probabilities;

/// Eight pairs of classes, side by side on one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Lanes([f64; 8]);

impl SoftmaxRegression {
    /// The block for two different classes j and k is Σ pⱼpₖ xxᵀ. Those of a class add up to minus the block
    /// of that class with itself.
    pub(super) fn exact_hessian(&self, x: &[f64]) -> Array2<f64> {
        let ((rows, columns), classes, dim) = (self.features.dim(), self.classes, x.len());
        let mut chances = Array2::zeros((rows, classes));
        write_probabilities(&self.features, x, flat_mut(&mut chances));
        let entries = share(self.features.outer_iter(), |features| {
            Box::from_iter(features.iter().copied().enumerate().filter(|&(_, value)| value != 0.0))
        });
        let pairs: Vec<_> = (0..classes).flat_map(|j| (0..j).map(move |k| (j, k))).collect();
        let vectors = pairs.len().div_ceil(8);

        // For each feature, the sums with itself and each earlier feature, for every pair of classes.
        let sums = share(0..columns, |feature| {
            let mut sums = vec![Lanes::default(); (feature + 1) * vectors];
            let mut weights = vec![Lanes::default(); vectors];
            for (index, &own) in
                self.features.column(feature).iter().enumerate().filter(|(_, own)| **own != 0.0)
            {
                let chances = row(&chances, index);
                for (pair, &(j, k)) in pairs.iter().enumerate() {
                    weights[pair / 8].0[pair % 8] = own * chances[j] * chances[k];
                }
                vectorized(
                    #[inline(always)]
                    || {
                        for &(other, value) in
                            entries[index].iter().take_while(|(other, _)| *other <= feature)
                        {
                            for (sum, &weight) in sums[other * vectors..][..vectors].iter_mut().zip(&weights)
                            {
                                let mut lanes = sum.0;
                                lanes
                                    .iter_mut()
                                    .zip(weight.0)
                                    .for_each(|(lane, weight)| *lane += value * weight);
                                sum.0 = lanes;
                            }
                        }
                    },
                );
            }
            sums
        });

        let mut hessian = Array2::zeros((dim, dim));
        share(flat_mut(&mut hessian).chunks_mut(dim).enumerate(), |(coordinate, out)| {
            let (class, feature) = (coordinate / columns, coordinate % columns);
            out[coordinate] = -self.prior_precision;
            for other in 0..columns {
                let sums = &sums[feature.max(other)][feature.min(other) * vectors..];
                for rival in (0..classes).filter(|&rival| rival != class) {
                    let (j, k) = (class.max(rival), class.min(rival));
                    let pair = j * (j - 1) / 2 + k;
                    let sum = sums[pair / 8].0[pair % 8];
                    out[rival * columns + other] = sum;
                    out[class * columns + other] -= sum;
                }
            }
        });
        hessian
    }
}
