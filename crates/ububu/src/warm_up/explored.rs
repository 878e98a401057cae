//! The warm-up's second step, from whatever the start has left.

use ububu_core::Result;

use super::Tuner;
use crate::approximation::{Approximation, Leads, Mode, central_energy};
use crate::diagnostics::Diagnostics;

/// What the search for modes found.
pub(super) struct Explored {
    /// Those that matter, heaviest first.
    pub modes: Vec<Mode>,
    /// The heaviest that is no stand-in.
    pub mode: Option<Mode>,
    /// Whether the one that the search began with is among them.
    pub has_first: bool,
}

impl Explored {
    /// From a first `mode`, or else from an approximation that chains `found`.
    pub fn new(
        tuner: &Tuner<'_>,
        mode: Option<Mode>,
        found: Option<&Approximation>,
        leads: &Leads,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let is_stand_in = mode.is_none();
        diagnostics.spreading = found.map_or(0.0, |found| found.spreading);
        // Where the optimiser reached no mode, and under a map, the Gaussian that chains found stands in for one.
        let first = mode.unwrap_or_else(|| {
            let Approximation { reference, sample, .. } = found.expect("chains have run");
            Mode { energy: central_energy(sample), reference: reference.clone() }
        });
        let (modes, own) = tuner.explore(first.clone(), is_stand_in, leads, diagnostics)?;
        tuner.require_hope(diagnostics)?;
        let mode = own.or_else(|| (diagnostics.local_modes > 0).then(|| modes[0].clone()));
        Ok(Self { has_first: modes.iter().any(|mode| mode.energy == first.energy), modes, mode })
    }
}
