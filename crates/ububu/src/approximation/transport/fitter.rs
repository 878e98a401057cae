//! From a sample to the next map.

use ndarray::{Array2, ArrayRef2, Axis};
use ububu_core::{Reference, Result};
use ububu_dynamics::metropolis::States;
use ububu_transport::fit::{self, Pattern, Sample};
use ububu_transport::{Conditional, Layer, Transport};

use crate::warm_up::Tuner;

/// The fits that look for the pattern. Far from the posterior an entry can vanish in rounding.
const PATTERN_FITS: [usize; 2] = [0, 3];
/// Budget: the fits in a row that find no better conditional layer, after which Hessians are no longer paid for.
const MOST_VAIN_FITS: usize = 2;
/// Budget: the first fits, whose failure is forgiven if the chains are still on their way to the posterior.
pub(super) const TRAVELLING_FITS: usize = 4;
/// Budget: a vain fit counts once more for each this many gradients in a Hessian, and if its chains had settled.
const DEAR_HESSIAN: usize = 32;
/// An automatic gradient takes about as long as this many of a layer's multiplications for each coordinate.
const GRADIENT_EFFORT: f64 = 1000.0;
/// Budget: the most local layers.
const MOST_LOCALS: usize = 4;
/// Each must leave less than this share of the misfit, since some of its gain is chance. Convention.
const WORTHWHILE: f64 = 0.9;
/// A share of a plain Gaussian's misfit. A conditional layer that suits the model leaves far less. Convention.
const MUCH_LEFT: f64 = 0.1;
/// One that leaves less than this share, and less than this for each coordinate, is not worth new Hessians. Convention.
const LITTLE_LEFT: (f64, f64) = (0.02, 0.003);
/// It must also follow each hub for so many sds. An interpolated layer would reach no further for them.
const FAR_ENOUGH: (f64, f64) = (6.0, 4.0);
/// A fit is better than another if it leaves less than this share of its misfit. Convention.
pub(super) const CLEAR_GAIN: f64 = 0.7;

/// The latest map, and what its successors need.
pub(super) struct Fitter<'a> {
    tuner: &'a Tuner<'a>,
    pub transport: Transport,
    /// The Gaussian in the map's coordinates.
    pub reference: Reference,
    /// The Gaussian in the target's own, which a map must beat.
    pub plain: Reference,
    /// The most local layers.
    pub most_locals: usize,
    pattern: Option<Pattern>,
    fits: usize,
    vain_fits: usize,
    /// Whether the chains may still be on their way to the posterior.
    is_travelling: bool,
}

/// A map that still lacks its splines.
struct Layers {
    transport: Transport,
    /// In its coordinates.
    sample: Sample,
    /// What would be left after the splines and a Gaussian.
    misfit: f64,
}

impl<'a> Fitter<'a> {
    pub fn new(tuner: &'a Tuner<'a>, start: &Reference) -> Self {
        let (reference, plain) = (start.clone(), start.clone());
        Self {
            tuner,
            transport: Transport::default(),
            reference,
            plain,
            most_locals: MOST_LOCALS,
            pattern: None,
            fits: 0,
            vain_fits: 0,
            is_travelling: true,
        }
    }

    /// The target's points at some whitened `positions`.
    pub fn points_at(&self, positions: &ArrayRef2<f64>) -> Array2<f64> {
        self.transport.points_at(&self.reference.points_at(positions))
    }

    /// The inverse of that.
    pub fn positions_of(&self, points: &ArrayRef2<f64>) -> Array2<f64> {
        self.reference.whiten(&self.transport.preimages(points))
    }

    /// Those of the whitened `positions` that lie in the support, as the target sees them.
    pub fn sample_at(&self, positions: &ArrayRef2<f64>) -> Result<Sample> {
        let points = self.points_at(positions);
        Ok(Sample { scores: self.scores_at(&points)?, points }.inside())
    }

    pub fn plain_misfit(&self, sample: &Sample) -> f64 {
        misfit(sample, &self.plain)
    }

    /// Fits every layer afresh. `plain_misfit` is that of the plain Gaussian on states that it had not seen.
    pub fn refit(&mut self, sample: &Sample, is_settled: bool, plain_misfit: f64) -> Result<()> {
        self.plain = self.gaussian_of(sample, &self.plain);
        if PATTERN_FITS.contains(&self.fits) {
            self.pattern = Pattern::find(sample, &|points| self.scores_at(points))?;
        }
        self.fits += 1;
        if self.is_travelling && (is_settled || self.fits > TRAVELLING_FITS) {
            (self.is_travelling, self.vain_fits) = (false, 0);
        }
        let (conditional, mapped) = self.best_conditional(sample, is_settled, plain_misfit)?;
        let mut layers = self.with_locals(conditional, mapped)?;
        // A conditional layer that leaves much to the local ones may only be in their way.
        if layers.transport.conditional.is_some() && layers.misfit > MUCH_LEFT * plain_misfit {
            let alone = self.with_locals(None, sample.clone())?;
            layers = if alone.misfit < CLEAR_GAIN * layers.misfit { alone } else { layers };
        }
        let Layers { transport: later, sample: mapped, .. } = layers;
        let marginals = fit::marginals(&mapped, &later, &|points| self.scores_at(points))?;
        let (mapped, transport) = (mapped.pulled_back(&marginals), Transport { marginals, ..later });
        (self.transport, self.reference) = match self.gaussian(&mapped) {
            Some(reference) if !transport.is_identity() => (transport, reference),
            _ => (Transport::default(), self.plain.clone()),
        };
        Ok(())
    }

    /// Puts local layers before a `conditional` one, in whose coordinates the `sample` is. They know nothing of the linear
    /// layer, whose correlations they can spoil, so each is judged with all that would follow it.
    fn with_locals(&self, conditional: Option<Conditional>, sample: Sample) -> Result<Layers> {
        let final_misfit = |sample: &Sample| -> Result<f64> {
            let marginals = fit::marginals(sample, &Transport::default(), &|points| self.scores_at(points))?;
            let sample = sample.pulled_back(&marginals);
            Ok(self.gaussian(&sample).map_or(f64::INFINITY, |reference| misfit(&sample, &reference)))
        };
        let transport = Transport { conditional, ..Transport::default() };
        let mut layers = Layers { transport, misfit: final_misfit(&sample)?, sample };
        while layers.transport.locals.len() < self.most_locals
            && let Some(layer) = fit::local(&layers.sample)
        {
            let sample = layers.sample.pulled_back(&layer);
            let misfit = final_misfit(&sample)?;
            if misfit > WORTHWHILE * layers.misfit {
                break;
            }
            layers.transport.locals.insert(0, layer);
            (layers.sample, layers.misfit) = (sample, misfit);
        }
        Ok(layers)
    }

    /// A Gaussian for a `sample` whose scales are not yet known.
    fn gaussian(&self, sample: &Sample) -> Option<Reference> {
        let (means, sds) = (sample.points.mean_axis(Axis(0))?, sample.points.std_axis(Axis(0), 0.0));
        Some(self.gaussian_of(sample, &Reference::diagonal(means.to_vec(), sds.to_vec()).ok()?))
    }

    /// The conditional layer that fits `sample` best, the present one included, and the sample in its coordinates.
    fn best_conditional(
        &mut self,
        sample: &Sample,
        is_settled: bool,
        plain_misfit: f64,
    ) -> Result<(Option<Conditional>, Sample)> {
        let noise = self.tuner.options.nearly_gaussian.powi(2);
        if let Some(layer) = self.transport.conditional.as_ref().filter(|layer| reaches_past(layer, sample))
            && let (mapped, misfit) = judged(layer, sample)
            && misfit < noise.max((LITTLE_LEFT.0 * plain_misfit).min(LITTLE_LEFT.1 * layer.moved() as f64))
        {
            return Ok((Some(layer.clone()), mapped));
        }
        let mut layers = Vec::from_iter(self.transport.conditional.clone());
        let old_layers = layers.len();
        if let Some(pattern) = self.pattern.as_ref().filter(|_| self.vain_fits < MOST_VAIN_FITS) {
            let (scores, mut stream) = (|points: &_| self.scores_at(points), self.tuner.stream("transport"));
            layers.extend(fit::conditionals(sample, &self.transport, pattern, &scores, &mut stream)?);
        }
        let (mut best, mut least, mut before) = ((None, sample.clone()), f64::INFINITY, plain_misfit);
        for (index, layer) in layers.into_iter().enumerate() {
            let (mapped, misfit) = judged(&layer, sample);
            before = if index < old_layers { before.min(misfit) } else { before };
            // Polynomials always find a little to gain in their own sample, and pay for it in the tails.
            let most = if layer.is_interpolated() { CLEAR_GAIN * plain_misfit } else { plain_misfit };
            // A later layer reaches further, so it need only be about as good. One with no hubs leaves any funnel as it was.
            let to_beat =
                if layer.hubs().len() > 0 { least / CLEAR_GAIN + noise } else { CLEAR_GAIN * least };
            if misfit < most.min(to_beat) {
                (best, least) = ((Some(layer), mapped), least.min(misfit));
            }
        }
        // That takes many gradients, so only the winner gets it.
        if let (Some(layer), Some(pattern)) = (&best.0, &self.pattern)
            && layer.is_interpolated()
            && best.0 != self.transport.conditional
            && let Some(layer) = fit::extended(layer, sample, pattern, &|points| self.scores_at(points))?
        {
            // It gives up some of the bulk, to which the rough layer was fitted, for the tails.
            let (mapped, misfit) = judged(&layer, sample);
            if CLEAR_GAIN.powi(2) * misfit < least + self.tuner.options.nearly_gaussian {
                best = (Some(layer), mapped);
            }
        }
        let colours = self.pattern.as_ref().map_or(0, Pattern::colour_count);
        let waste = usize::from(!self.is_travelling) + usize::from(is_settled) + colours / DEAR_HESSIAN;
        self.vain_fits = if least + noise < CLEAR_GAIN * before { 0 } else { self.vain_fits + waste };
        Ok(best)
    }

    /// A Gaussian for `sample`, by correcting a `rough` one.
    fn gaussian_of(&self, sample: &Sample, rough: &Reference) -> Reference {
        let Sample { points, scores } = whitened(sample, rough);
        let states = States { energy: vec![0.0; points.nrows()], position: points, gradient: -scores };
        let refit = self.tuner.refit(&states, rough, true);
        refit.and_then(|refit| rough.compose(&refit.inner).ok()).unwrap_or_else(|| rough.clone())
    }

    fn scores_at(&self, points: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        let mut states = self.tuner.evaluate(&Reference::standard(points.ncols()), points)?;
        for (mut gradient, energy) in states.gradient.rows_mut().into_iter().zip(states.energy) {
            gradient *= if energy.is_finite() { -1.0 } else { f64::NAN };
        }
        Ok(states.gradient)
    }
}

/// Whether a layer follows its hubs well beyond a `sample`.
fn reaches_past(layer: &Conditional, sample: &Sample) -> bool {
    let sds = if layer.is_interpolated() { FAR_ENOUGH.1 } else { FAR_ENOUGH.0 };
    layer.ranges(0.0).all(|(hub, range)| {
        let values = sample.points.column(hub);
        let (mean, reach) = (values.sum() / values.len() as f64, sds * values.std(0.0));
        range.contains(&(mean - reach)) && range.contains(&(mean + reach))
    })
}

/// The `sample` in a layer's coordinates, and the misfit that is left.
fn judged(layer: &Conditional, sample: &Sample) -> (Sample, f64) {
    let mapped = sample.pulled_back(layer);
    let mut misfits = mapped.misfits();
    // What the hubs lack is for the later layers to mend.
    layer.hubs().for_each(|hub| misfits[hub] = 0.0);
    // A dear layer must earn its keep.
    (mapped, misfits.iter().sum::<f64>() * (1.0 + layer.effort() / GRADIENT_EFFORT))
}

pub(super) fn misfit(sample: &Sample, reference: &Reference) -> f64 {
    whitened(sample, reference).misfits().iter().sum()
}

fn whitened(sample: &Sample, reference: &Reference) -> Sample {
    let mut scores = Array2::zeros(sample.scores.dim());
    reference.apply_transpose(&sample.scores.as_standard_layout(), &mut scores);
    Sample { points: reference.whiten(&sample.points), scores }
}
