//! How a plan, a checkpoint or a shard's result is known to belong to a job. Both formats hold these types as
//! they stand.

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use ububu_core::simd::dot;
use ububu_core::{Fingerprint, Result, row};

use crate::Method;
use crate::model::Model;

/// How far from the initial point the model is probed.
const REACHES: [f64; 3] = [0.0, 0.01, 0.1];

/// What tells one posterior, with its quantities, from another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Signature {
    /// The caller's fingerprint of the model and its data.
    data: String,
    /// The fingerprint of the dimension and of the quantities' names.
    names: String,
    /// Values of the model at fixed points, each with the size of its terms. They recognise a closure too.
    probes: Vec<(f64, f64)>,
}

impl Signature {
    pub fn of(model: &Model<'_>, data: &str) -> Result<Self> {
        let (dim, start) = (model.dim(), model.target.initial_point());
        ububu_core::require(
            start.len() == dim,
            "the length of the initial point",
            &dim.to_string(),
            start.len(),
        )?;
        // Stored files depend on these numbers, so they come from no generator that might change.
        let weights: Vec<_> = (1..=dim.max(model.names.len())).map(|i| (i as f64).powi(2).sin()).collect();
        let points =
            Array2::from_shape_fn((REACHES.len(), dim), |(probe, i)| start[i] + REACHES[probe] * weights[i]);
        let (mut gradients, mut densities) = (Array2::zeros(points.dim()), [0.0; REACHES.len()]);
        model.target.log_density_block(&points, &mut gradients, Some(&mut densities), &mut Vec::new())?;
        let values = model.probe(&points, 0.., 0.0);
        let probe = |terms: &[f64]| {
            let (value, size) = (dot(terms, &weights[..terms.len()]), dot(terms, terms).sqrt());
            if size.is_finite() { (value, size) } else { (0.0, 0.0) }
        };
        // A change in a prior can be lost in a large density, but shows in its differences.
        let rises = densities.map(|density| match density - densities[0] {
            rise if rise.is_finite() => (rise, rise.abs() + 1e-6 * density.abs()),
            _ => (0.0, 0.0),
        });
        let probes = (0..REACHES.len()).flat_map(|point| {
            [&densities[point..=point], row(&gradients, point), row(&values, point)].map(probe)
        });
        let names = model.names.iter().fold(Fingerprint::default().with(dim.to_string()), Fingerprint::with);
        Ok(Self { data: data.to_string(), names: names.to_string(), probes: probes.chain(rises).collect() })
    }

    /// What differs, if anything does. Another processor may round the probes differently. They say nothing
    /// unless both were made in the `same_coordinates`, and a regression's have changed since format 1.
    pub fn difference(&self, other: &Self, same_coordinates: bool) -> Option<String> {
        let is_close = |(a, b): (&(f64, f64), &(f64, f64))| (a.0 - b.0).abs() <= 1e-6 * a.1.max(b.1) + 1e-9;
        // Where a fingerprint vouches for a regression of format 1, its levels may have been spelt otherwise.
        let is_vouched_for = !same_coordinates && self.data != Fingerprint::default().to_string();
        if self.names != other.names && !is_vouched_for {
            Some("the coordinates or the quantities differ".into())
        } else if self.data != other.data
            || (same_coordinates && !self.probes.iter().zip(&other.probes).all(is_close))
        {
            Some("the model, its data or a quantity's definition differs".into())
        } else {
            None
        }
    }
}

/// What all the parts and sittings of one job share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub posterior: Signature,
    /// The method that was asked for.
    pub method: Method,
    pub seed: u64,
}

impl Identity {
    pub fn difference(&self, other: &Self, same_coordinates: bool) -> Option<String> {
        (self.posterior.difference(&other.posterior, same_coordinates))
            .or_else(|| differ("method", self.method, other.method))
            .or_else(|| differ("seed", self.seed, other.seed))
    }
}

/// Words for two values that should have been equal.
pub(crate) fn differ<T: PartialEq + std::fmt::Display>(name: &str, one: T, other: T) -> Option<String> {
    (one != other).then(|| format!("the {name} is {one} in one and {other} in the other"))
}
