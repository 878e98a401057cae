use ndarray::{Array2, ArrayRef2, s};
use ububu_core::simd::{add_scaled, vectorized};
use ububu_core::{Potential, Result, Stream, flat, flat_mut, row, row_mut};

use super::controls::{CONTROLS, Shared};
use super::histogram::Counter;
use super::{Histogram, Kind};
use crate::methods::Setting;
use crate::model::Seeds;

/// A quantity with no variance is cut off so many scales out, lest moments that mean nothing overflow and void the run.
const LARGEST: f64 = 1e45;

/// Where the control variates of some chains come from.
#[derive(Clone, Copy)]
pub(crate) enum Controls<'a> {
    None,
    /// The force ∇U − z at the chains' own positions.
    Force(&'a ArrayRef2<f64>),
    /// The positions of chains whose law is exactly the reference.
    Gaussian(&'a ArrayRef2<f64>),
}

/// One state's controls, and its weight.
struct Controlled<'a> {
    shared: Shared,
    u: &'a [f64],
    w: &'a [f64],
    overlaps: &'a [f64],
    weight: f64,
}

impl Controlled<'_> {
    /// Takes the controls of one `OUTPUT` out of each quantity's sum.
    #[inline(always)]
    fn subtract<const OUTPUT: usize>(&self, coefficients: [&[f64]; CONTROLS], sums: &mut [f64]) {
        for i in 0..self.u.len() {
            let controls = self.shared.controls(self.u[i], self.w[i], self.overlaps[i])[OUTPUT];
            let mut fitted = 0.0;
            for k in 0..CONTROLS {
                fitted += controls[k] * coefficients[k][i];
            }
            sums[i] -= self.weight * fitted;
        }
    }
}

/// Turns one block's positions into outputs and a histogram.
pub(crate) struct Reader<'a> {
    setting: Setting<'a>,
    inverse_scales: Vec<f64>,
    /// The largest size of each g.
    limits: Vec<f64>,
    points: Array2<f64>,
    values: Array2<f64>,
    /// u and w.
    linearised: [Array2<f64>; 2],
    scratch: Vec<f64>,
    counter: Option<Counter<'a>>,
    /// Renewed once for each time that is read, so that coupled chains share them.
    pub seeds: Seeds,
}

impl<'a> Reader<'a> {
    /// A reader of up to `width` chains at a time.
    pub fn new(setting: Setting<'a>, width: usize, stream: &mut Stream) -> Self {
        let nodes = &setting.estimands.nodes;
        let limit = |&kind| if kind == Kind::NoVariance { LARGEST } else { f64::INFINITY };
        let values = Array2::zeros((width, setting.estimands.len()));
        Self {
            setting,
            inverse_scales: setting.estimands.scales.iter().map(|scale| 1.0 / scale).collect(),
            limits: setting.estimands.kinds.iter().map(limit).collect(),
            points: Array2::zeros((width, setting.model.dim())),
            linearised: [values.clone(), values.clone()],
            values,
            scratch: Vec::new(),
            counter: (setting.has_quantiles && nodes.count > 0).then(|| Counter::new(nodes)),
            seeds: Seeds::new(setting.model, width, stream),
        }
    }

    /// The reader for a level. Beyond 0, its replicas are differences between step sizes.
    pub fn at_level(mut self, level: u32) -> Self {
        self.counter.iter_mut().for_each(|counter| counter.is_difference = level > 0);
        self
    }

    /// The reader of states with importance weights, of which a typical one is `unit`.
    pub fn weighing(mut self, unit: f64) -> Self {
        self.counter.iter_mut().for_each(|counter| counter.weigh_by(unit));
        self
    }

    /// Adds the outputs at each row of `positions` to a row of `sums`. `destinations` gives that row and a
    /// weight, for each position in turn.
    pub fn add(
        &mut self,
        positions: &ArrayRef2<f64>,
        controls: Controls<'_>,
        destinations: impl Iterator<Item = (usize, f64)> + Clone,
        sums: &mut ArrayRef2<f64>,
    ) -> Result<()> {
        let Setting { model, reference, estimands, .. } = self.setting;
        match controls {
            Controls::None => {}
            Controls::Force(force) => self.linearise(force, 1),
            Controls::Gaussian(positions) => self.linearise(positions, 0),
        }
        let mut points = self.points.slice_mut(s![..positions.nrows(), ..]);
        let mut values = self.values.slice_mut(s![..positions.nrows(), ..]);
        reference.apply(positions, &mut points);
        let [u, w] = &mut self.linearised;
        if let Controls::Force(_) = controls {
            estimands.linearisation.apply(&points, u);
            add_scaled(flat_mut(w), 1.0, &flat(u)[..values.len()]);
        }
        flat_mut(&mut points)
            .chunks_exact_mut(model.dim())
            .for_each(|point| add_scaled(point, 1.0, reference.mean()));
        let seeds = destinations.clone().map(|(replica, _)| self.seeds.by_replica[replica]);
        model.evaluate(&points, seeds, &mut values, &mut self.scratch)?;
        model.require_finite(&values)?;

        let count = estimands.len();
        let w = if let Controls::Force(_) = controls { &*w } else { &*u };
        if let Some(counter) = &mut self.counter {
            let linearised = (!matches!(controls, Controls::None)).then(|| [flat(u), flat(w)]);
            counter.add(&values, linearised, destinations.clone(), sums.nrows());
        }
        let [of_first, of_second] = estimands
            .coefficients
            .each_ref()
            .map(|columns| columns.each_ref().map(|column| &column[..count]));
        vectorized(
            #[inline(always)]
            || {
                for (chain, (destination, weight)) in destinations.clone().enumerate() {
                    let g = &mut row_mut(&mut values, chain)[..count];
                    let (first, second) = row_mut(sums, destination).split_at_mut(count);
                    let (second, centres, inverse_scales) =
                        (&mut second[..count], &estimands.centres[..count], &self.inverse_scales[..count]);
                    let limits = &self.limits[..count];
                    for i in 0..count {
                        g[i] = ((g[i] - centres[i]) * inverse_scales[i]).min(limits[i]).max(-limits[i]);
                        first[i] += weight * g[i];
                        second[i] += weight * g[i] * g[i];
                    }
                    let (z, force) = match controls {
                        Controls::None => continue,
                        Controls::Force(force) => (row(positions, chain), Some(row(force, chain))),
                        Controls::Gaussian(positions) => (row(positions, chain), None),
                    };
                    let shared = Shared::at(z, force, &estimands.scale_direction);
                    let (u, w) = (&row(u, chain)[..count], &row(w, chain)[..count]);
                    let row = Controlled { shared, u, w, overlaps: &estimands.overlaps[..count], weight };
                    row.subtract::<0>(of_first, first);
                    row.subtract::<1>(of_second, second);
                }
            },
        );
        Ok(())
    }

    /// Adds the audit's outputs, if there is an audit. `forces` holds ∇U − z at the `positions`.
    pub fn audit(
        &self,
        positions: &ArrayRef2<f64>,
        forces: &ArrayRef2<f64>,
        destinations: impl Iterator<Item = (usize, f64)>,
        sums: &mut ArrayRef2<f64>,
    ) {
        let estimands = self.setting.estimands;
        let Some(audit) = &estimands.audit else { return };
        vectorized(
            #[inline(always)]
            || {
                for (chain, (destination, weight)) in destinations.enumerate() {
                    let sums = &mut row_mut(sums, destination)[2 * estimands.len()..];
                    audit.add(row(positions, chain), row(forces, chain), weight, sums);
                }
            },
        );
    }

    /// As [`audit`](Self::audit), for chains that do not have the exact gradient at their positions.
    pub fn audit_afresh(
        &mut self,
        positions: &ArrayRef2<f64>,
        potential: &mut dyn Potential,
        destinations: impl Iterator<Item = (usize, f64)>,
        sums: &mut ArrayRef2<f64>,
    ) -> Result<()> {
        if self.setting.estimands.audit.is_some() {
            let rows = s![..positions.nrows(), ..];
            let mut forces = self.points.slice_mut(rows);
            potential.evaluate(positions, &mut forces, None)?;
            *forces -= positions;
            self.audit(positions, &self.points.slice(rows), destinations, sums);
        }
        Ok(())
    }

    fn linearise(&mut self, rows: &ArrayRef2<f64>, slot: usize) {
        let mut displacements = self.points.slice_mut(s![..rows.nrows(), ..]);
        self.setting.reference.apply(rows, &mut displacements);
        self.setting.estimands.linearisation.apply(&displacements, &mut self.linearised[slot]);
    }

    pub fn finish(self) -> Histogram {
        self.counter.map(Counter::finish).unwrap_or_default()
    }
}
