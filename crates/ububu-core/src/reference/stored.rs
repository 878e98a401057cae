//! A reference as files hold it. The order and types of these fields, and of the factors', are fixed.

use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};

use super::{LowRank, Reference};
use crate::factor::{Factor, Shared, SparseFactor, Triangle};
use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Format2 {
    mean: Vec<f64>,
    dense_block: Array2<f64>,
    scales: Vec<f64>,
    factor: Option<Shared>,
    low_rank: Option<Term>,
}

#[derive(Serialize, Deserialize)]
struct Term {
    images: Array2<f64>,
    duals: Array2<f64>,
    log_volume: f64,
}

impl From<Reference> for Format2 {
    fn from(Reference { mean, dense_block, scales, factor, low_rank }: Reference) -> Self {
        let low_rank =
            low_rank.map(|LowRank { images, duals, log_volume }| Term { images, duals, log_volume });
        Self { mean, dense_block, scales, factor, low_rank }
    }
}

impl From<Format2> for Reference {
    fn from(Format2 { mean, dense_block, scales, factor, low_rank }: Format2) -> Self {
        let low_rank =
            low_rank.map(|Term { images, duals, log_volume }| LowRank { images, duals, log_volume });
        Self { mean, dense_block, scales, factor, low_rank }
    }
}

/// A [`Reference`] as a file of format 1 holds it.
#[derive(Deserialize)]
pub struct ReferenceFormat1 {
    mean: Vec<f64>,
    dense_block: Array2<f64>,
    scales: Vec<f64>,
    factor: Option<Factor1>,
}

#[derive(Deserialize)]
enum Factor1 {
    Sparse(SparseFactor),
    Triangle(Triangle),
    LowRank { sds: Array1<f64>, directions: Array2<f64>, stretches: Array1<f64> },
}

impl TryFrom<ReferenceFormat1> for Reference {
    type Error = Error;

    fn try_from(ReferenceFormat1 { mean, dense_block, scales, factor }: ReferenceFormat1) -> Result<Self> {
        let factor = match factor {
            None => None,
            Some(Factor1::Sparse(factor)) => Some(Shared::new(Factor::Sparse(factor))),
            Some(Factor1::Triangle(factor)) => Some(Shared::new(Factor::Triangle(factor))),
            Some(Factor1::LowRank { sds, directions, stretches }) => {
                let inner = Self::from_parts(vec![0.0; mean.len()], dense_block, scales)?;
                return Self::low_rank(mean, sds.to_vec(), directions, stretches.to_vec())?.compose(&inner);
            }
        };
        Ok(Self { factor, ..Self::from_parts(mean, dense_block, scales)? })
    }
}
