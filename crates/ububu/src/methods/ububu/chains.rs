use ndarray::ArrayRef2;
use serde::{Deserialize, Serialize};
use ububu_core::{Potential, Result, Stream, require};
use ububu_coupling::Meetings;
use ububu_dynamics::{Chains, CoupledLevels, Dynamics, Integrator, Phase, Scheme};
use ububu_mlmc::{Block, Hierarchy, Job};

use super::gradients::{Gradients, Source};
use crate::estimands::{Controls, Histogram, Reader};
use crate::methods::Setting;

/// Functions of known mean that UBUBU subtracts from each quantity, with coefficients fitted in tuning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Control {
    /// Built from the gradients already computed, by E ∇U = 0 and E z∇Uᵀ = I. It acts at every level, and
    /// needs the BUB scheme with frequency 1.
    Gradient,
    /// The same quantity, linearised, along a chain that follows the reference Gaussian on the same noise.
    /// It acts at level 0, and needs frequency 1.
    ReferenceChain,
    /// Nothing is subtracted.
    None,
}

/// UBUBU's chains.
///
/// Y_l is the average of a quantity at the times h₀, 2h₀, …, Kh₀ along a chain with step size h₀2⁻ˡ that
/// started at time −(B₀ + lB)h₀. A replica of level l is Y_l − Y_{l−1}, on one Brownian path. With frequency
/// 1, chains start from the reference Gaussian. Otherwise they start at its mean.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Langevin {
    /// The integrator, friction and taming.
    pub dynamics: Dynamics,
    /// h₀.
    pub step_size: f64,
    /// B₀.
    pub burn_in: u64,
    /// B.
    pub burn_in_growth: u64,
    /// K.
    pub samples: u64,
    /// The control variates.
    pub control: Control,
    /// Exact or inexact.
    pub gradients: Gradients,
    /// The most replicas in a block.
    pub block_width: usize,
}

impl Langevin {
    /// Whether the flow alone leaves the reference Gaussian unchanged.
    fn is_harmonic(dynamics: Dynamics) -> bool {
        dynamics.frequency == 1.0
    }

    /// The strongest control variates that these dynamics allow.
    pub(crate) fn best_control(dynamics: Dynamics, gradients: Gradients) -> Control {
        match (Self::is_harmonic(dynamics), dynamics.scheme) {
            (true, Scheme::Bub) if matches!(gradients, Gradients::Exact | Gradients::RoughFirst) => {
                Control::Gradient
            }
            (true, _) => Control::ReferenceChain,
            (false, _) => Control::None,
        }
    }

    /// Whether each step ends with the force ∇U − z at the chain's position.
    pub(crate) fn has_exact_force(&self) -> bool {
        Self::best_control(self.dynamics, self.gradients) == Control::Gradient
    }

    /// The steps in one replica of a level, over both its chains.
    pub fn cost(&self, level: u32) -> f64 {
        let chain = |level: u32| {
            (self.burn_in + u64::from(level) * self.burn_in_growth + self.samples) as f64
                * f64::from(level).exp2()
        };
        chain(level) + level.checked_sub(1).map_or(0.0, chain)
    }

    pub(crate) fn levels<'a>(&self, setting: Setting<'a>) -> Result<impl crate::methods::Chains + use<'a>> {
        self.validate()?;
        Ok(Levels { langevin: *self, setting, source: Source::new(self.gradients, setting)? })
    }

    fn validate(&self) -> Result<()> {
        const MOST: u64 = 1_000_000_000;
        Integrator::new(self.dynamics, self.step_size)?;
        require(self.burn_in <= MOST, "burn_in", "at most 10⁹", self.burn_in)?;
        require(
            (1..=MOST).contains(&self.burn_in_growth),
            "burn_in_growth",
            "from 1 to 10⁹",
            self.burn_in_growth,
        )?;
        require((1..=MOST).contains(&self.samples), "samples", "from 1 to 10⁹", self.samples)?;
        let best = Self::best_control(self.dynamics, self.gradients);
        let allowed = [Control::None, best].contains(&self.control) || best == Control::Gradient;
        require(
            allowed,
            "control",
            &format!("{best:?} or None with these dynamics"),
            format!("{:?}", self.control),
        )
    }
}

struct Levels<'a> {
    langevin: Langevin,
    setting: Setting<'a>,
    source: Source<'a>,
}

impl Hierarchy for Levels<'_> {
    type Extra = (Meetings, Histogram);

    fn outputs(&self) -> usize {
        self.setting.estimands.outputs()
    }

    fn cost(&self, level: u32) -> f64 {
        self.langevin.cost(level)
    }

    fn run_block(&self, block: Block<'_>, job: &Job<'_>) -> Result<Self::Extra> {
        let Block { level, stream, mut differences } = block;
        let model = self.setting.model;
        let spread = f64::from(Langevin::is_harmonic(self.langevin.dynamics));
        let start = Phase::random(differences.nrows(), model.dim(), spread, stream);
        let mut reader = Reader::new(self.setting, differences.nrows(), stream).at_level(level);
        let head_start = if level == 0 {
            0
        } else {
            self.langevin.burn_in_growth.saturating_mul(2u64.saturating_pow(level))
        };
        let [mut fine, mut coarse] =
            self.source.potentials(level, differences.nrows(), head_start, stream, job)?;
        let ends = if level == 0 {
            vec![(self.run_alone(start, stream, &mut *fine, &mut reader, &mut differences)?, 1.0)]
        } else {
            let pair = self.run_pair(
                level,
                start,
                stream,
                [&mut *fine, &mut *coarse],
                &mut reader,
                &mut differences,
            )?;
            vec![(pair.fine, 1.0), (pair.coarse, -1.0)]
        };
        // An exact gradient at every state could be most of the cost, so the audit sees only the last.
        if !self.langevin.has_exact_force() {
            let mut exact = model.potential(self.setting.reference, job).needing_full_support();
            for (chains, sign) in ends {
                let destinations = (0..differences.nrows()).map(|chain| (chain, sign));
                reader.audit_afresh(&chains.phase().position, &mut exact, destinations, &mut differences)?;
            }
        }
        Ok((Default::default(), reader.finish()))
    }
}

impl Levels<'_> {
    fn run_alone(
        &self,
        start: Phase,
        stream: &mut Stream,
        potential: &mut dyn Potential,
        reader: &mut Reader<'_>,
        sums: &mut ArrayRef2<f64>,
    ) -> Result<Chains> {
        let Langevin { dynamics, step_size, burn_in, samples, control, .. } = self.langevin;
        let integrator = Integrator::new(dynamics, step_size)?;
        let mut noise = integrator.noise_buffer(sums.nrows(), start.position.ncols());
        let mut reference_chains = (control == Control::ReferenceChain).then(|| Chains::new(start.clone()));
        let mut chains = Chains::new(start);
        let weight = 1.0 / samples as f64;
        for step in 0..burn_in + samples {
            integrator.draw_noise(stream, &mut noise);
            integrator.step(&mut chains, &noise, potential)?;
            reference_chains.iter_mut().for_each(|chains| integrator.coast(chains, &noise));
            if step >= burn_in {
                reader.seeds.renew();
                let gaussian = reference_chains.as_ref().map(|chains| &chains.phase().position);
                self.read(&chains, gaussian.map(|z| &**z), weight, reader, sums)?;
            }
        }
        Ok(chains)
    }

    fn run_pair(
        &self,
        level: u32,
        start: Phase,
        stream: &mut Stream,
        [fine, coarse]: [&mut dyn Potential; 2],
        reader: &mut Reader<'_>,
        sums: &mut ArrayRef2<f64>,
    ) -> Result<CoupledLevels> {
        let Langevin { dynamics, step_size, burn_in, burn_in_growth, samples, .. } = self.langevin;
        let mut pair = CoupledLevels::new(dynamics, step_size / f64::from(level).exp2(), start)?;
        let burn_in = burn_in + u64::from(level) * burn_in_growth;
        let weight = 1.0 / samples as f64;
        for unit in 0..burn_in + samples {
            for _ in 0..2u64.saturating_pow(level - 1) {
                // The coarse chain must begin its own run from the start law, as it does one level down.
                if unit >= burn_in_growth {
                    pair.step(stream, fine, coarse)?;
                } else if Langevin::is_harmonic(dynamics) {
                    pair.step_while_coarse_coasts(stream, fine)?;
                } else {
                    pair.step_while_coarse_waits(stream, fine)?;
                }
            }
            if unit >= burn_in {
                reader.seeds.renew();
                self.read(&pair.fine, None, weight, reader, sums)?;
                self.read(&pair.coarse, None, -weight, reader, sums)?;
            }
        }
        Ok(pair)
    }

    fn read(
        &self,
        chains: &Chains,
        reference_positions: Option<&ArrayRef2<f64>>,
        weight: f64,
        reader: &mut Reader<'_>,
        sums: &mut ArrayRef2<f64>,
    ) -> Result<()> {
        let controls = match (self.langevin.control, chains.force(), reference_positions) {
            (Control::Gradient, Some(force), _) => Controls::Force(force),
            (Control::ReferenceChain, _, Some(positions)) => Controls::Gaussian(positions),
            _ => Controls::None,
        };
        let (positions, destinations) =
            (&chains.phase().position, (0..sums.nrows()).map(|chain| (chain, weight)));
        if let Some(force) = chains.force().filter(|_| self.langevin.has_exact_force()) {
            reader.audit(positions, force, destinations.clone(), sums);
        }
        reader.add(positions, controls, destinations, sums)
    }
}
