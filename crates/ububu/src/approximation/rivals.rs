//! The search for modes beside a transport map.
//!
//! A map that was fitted to one mode twists the others past recognition, so descents must run in the target's own
//! coordinates. There they also fall down every funnel, so only a mode with mass counts as a rival. The other ends are leads
//! for a search under the map, which has undone the funnels that it knows.

use ndarray::{Array2, Axis, concatenate};
use ububu_core::optimiser::End;
use ububu_core::{Result, single};
use ububu_transport::Layer;

use super::laplace::shifted;
use super::mixture::LIGHT;
use super::modes::{Leads, is_typical};
use super::{Mapped, Mode, central_energy};
use crate::warm_up::{Check, Tuner};

pub(crate) struct Rivals {
    /// The mass that the map was fitted to, as a mode of the target, if another mode matters beside it.
    pub challenged: Option<Mode>,
    /// In the target's coordinates.
    pub leads: Leads,
}

impl Tuner<'_> {
    /// `mode` is the optimiser's. The chains may have settled elsewhere, so it must not be forgotten.
    pub(crate) fn rivals(&self, mapped: &Mapped, mode: Option<&Mode>) -> Result<Rivals> {
        if !self.options.runs(Check::Modes) || self.model.target.is_log_concave() {
            return Ok(Rivals { challenged: None, leads: Leads::default() });
        }
        let Mapped { transport, approximation, plain } = mapped;
        let log_mass = approximation.reference.log_volume() - central_energy(&approximation.sample);
        let is_covered = |point: &[f64]| {
            is_typical(&approximation.reference.whiten(&transport.preimages(&single(point))).row(0).to_vec())
        };
        let own =
            mode.filter(|mode| is_covered(mode.reference.mean()) && mode.log_mass() > log_mass + LIGHT.ln());
        let bulk =
            own.cloned().unwrap_or(Mode { reference: plain.clone(), energy: plain.log_volume() - log_mass });
        // Where the mass has no mode, a scan would find only its funnel.
        let scanned = own.map_or(Ok(Array2::zeros((0, plain.dim()))), |own| self.scan(own))?;
        let first = Vec::from_iter(mode.filter(|_| own.is_none()).map(|mode| mode.reference.mean().to_vec()));
        let starts =
            concatenate![Axis(0), scanned, self.box_starts(&bulk), self.suggested_starts(&bulk, &first)?];
        let mut ends = self.descents(&bulk, &starts)?;
        ends.retain(|end| end.end != End::Known && end.energy.is_finite());
        ends.sort_by(|a, b| a.energy.total_cmp(&b.energy));

        let (mut leads, mut seen) =
            (Leads { points: Vec::new(), has_scanned: own.is_some() }, Vec::from_iter(mode.cloned()));
        let is_rival = |mode: &Mode| -> Result<bool> {
            let may_be_neck = mode.energy < bulk.energy && mode.log_mass() < log_mass + LIGHT.ln();
            Ok(!is_covered(mode.reference.mean())
                && self.matters(mode.influence_on(&bulk))
                // A variational fit climbs out of a neck, to the mass that it belongs to.
                && !(may_be_neck && is_covered(self.best_start(mode, None)?.reference.mean())))
        };
        let mut has_rival = mode.map_or(Ok(false), is_rival)?;
        for end in ends {
            let Some(start) = shifted(&bulk.reference, &end.position) else { continue };
            if end.end == End::Converged && !has_rival && !is_covered(start.mean()) {
                if !self.is_new(start.mean(), end.energy, &Vec::from_iter(&seen))? {
                    continue;
                } else if let Some(mode) = self.polished(&start, &bulk, end.end)? {
                    has_rival = is_rival(seen.push_mut(mode))?;
                }
            }
            leads.points.push(start.mean().to_vec());
        }
        leads.points.extend(first);
        Ok(Rivals { challenged: has_rival.then_some(bulk), leads })
    }
}
