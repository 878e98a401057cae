use ndarray::{Array2, Axis};
use ububu_core::{Error, Potential, Reference, Result, Stream, row_mut};
use ububu_dynamics::metropolis::{MetropolisChains, Move, Proposal, States};

use super::laplace::Mode;
use super::refit::refit;
use super::{Tuner, joined, largest, single};

/// The ensemble is this many blocks, which share nothing.
pub(super) const BLOCKS: usize = 2;
pub(super) const BLOCK_WIDTH: usize = 16;

/// The iterations of each round. Early rounds are short, since their reference may be far off.
const ROUNDS: [usize; 14] = [6, 8, 12, 16, 16, 24, 24, 32, 32, 32, 32, 32, 32, 32];

/// Makes one move of every chain, and nudges the step size towards the acceptance rate that suits the move.
/// The rates are high, since a pair is thrown apart when only one of its chains accepts.
pub(super) fn adapt(
    chains: &mut MetropolisChains,
    kind: &mut Move,
    gain: f64,
    stream: &mut Stream,
    potential: &mut dyn Potential,
) -> Result<()> {
    let (wanted, longest) = match kind.proposal {
        Proposal::Hamiltonian => (0.85, 1.5),
        Proposal::Langevin => (0.85, 2.0),
        Proposal::RandomWalk => (0.4, 5.0),
    };
    // No step is short enough to get past a jump or a wrong gradient, so short steps must settle for less.
    let natural = 0.3 * (chains.states.position.ncols() as f64).powf(-0.5);
    let wanted = (wanted + 0.1 * (kind.step_size / natural).log2().min(0.0)).max(0.3);
    let accepted = chains.step(|stream| kind.draw(stream), stream, potential)?;
    kind.step_size = (kind.step_size * (gain * (accepted - wanted)).exp()).clamp(1e-8, longest);
    Ok(())
}

/// One block's chains between rounds.
struct Group {
    positions: Array2<f64>,
    kind: Move,
    stream: Stream,
}

impl Tuner<'_> {
    /// Improves a reference from rounds of HMC chains, started at every mode. Returns it with the last
    /// round's states, whitened by it. With `is_fixed` the reference is kept, and only the states are new.
    pub(super) fn ensemble(
        &self,
        mut reference: Reference,
        modes: &[Mode],
        is_fixed: bool,
    ) -> Result<(Reference, States)> {
        let (model, dim) = (self.model, self.model.dim());
        let mut groups =
            (0..BLOCKS).map(|_| self.start_group(&reference, modes)).collect::<Result<Vec<_>>>()?;
        let most_kept = (self.sample_limit() / (BLOCKS * BLOCK_WIDTH)).max(1);
        let (mut sample, mut growths) = (joined(&[]), Vec::new());
        for (round, iterations) in ROUNDS.into_iter().enumerate() {
            let kept = (iterations * 3 / 4).min(most_kept);
            let outcomes = self.scheduler.map(&mut groups, |group, job| {
                let mut potential = model.potential(&reference, job);
                let mut chains = MetropolisChains::new(States::new(group.positions.clone(), &mut potential)?);
                let mut states = Vec::new();
                for left in (0..iterations).rev() {
                    let gain = if 2 * left >= iterations { 2.0 } else { 1.0 };
                    adapt(&mut chains, &mut group.kind, gain, &mut group.stream, &mut potential)?;
                    states.extend((left < kept).then(|| chains.states.clone()));
                }
                group.positions = chains.states.position;
                Ok((joined(&states), potential.left_support()))
            })?;
            let (states, left_support): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
            sample = joined(&states);
            let use_gradients = modes.len() == 1 && !left_support.contains(&true);
            let dense = self.dense_limit(false).max(reference.dense_dim());
            let inner = refit(&sample, dense, use_gradients)
                .filter(|_| !is_fixed)
                .unwrap_or_else(|| Reference::standard(dim));

            reference = reference.compose(&inner)?;
            groups.iter_mut().for_each(|group| group.positions = inner.whiten(&group.positions));
            sample.position = inner.whiten(&sample.position);
            inner.apply_transpose(&sample.gradient.clone(), &mut sample.gradient);
            if round >= 2 && is_small(&inner) {
                return Ok((reference, sample));
            }
            growths.push(largest(inner.variances()).ln() / 2.0);
        }
        if growths.iter().rev().take(6).all(|&growth| growth > 0.5) {
            return Err(Error::Unreliable(
                "the chains keep spreading, so the density may be improper or have a funnel. Give every parameter a \
                 proper prior, or try a non-centred parameterisation".into(),
            ));
        }
        Ok((reference, sample))
    }

    /// Chains around each mode in turn, drawn in until their energies are ordinary.
    fn start_group(&self, reference: &Reference, modes: &[Mode]) -> Result<Group> {
        let (model, dim) = (self.model, self.model.dim());
        let mut points = Array2::zeros((BLOCK_WIDTH, dim));
        for (index, mode) in modes.iter().enumerate() {
            let chains: Vec<_> = (index..BLOCK_WIDTH).step_by(modes.len()).collect();
            let ceiling = mode.energy + 5.0 + dim as f64;
            let draws = self.draw(chains.len(), 1.0);
            let states = self
                .scheduler
                .inline(|job| States::drawn_in(draws, ceiling, &mut model.potential(&mode.reference, job)))?;
            let mut coloured = states.position.clone();
            mode.reference.colour(&states.position, &mut coloured);
            for ((chain, point), energy) in
                chains.into_iter().zip(coloured.axis_iter(Axis(0))).zip(states.energy)
            {
                let point =
                    if energy.is_finite() { single(&point.to_vec()) } else { single(mode.reference.mean()) };
                row_mut(&mut points, chain).copy_from_slice(ububu_core::flat(&point));
            }
        }
        let kind = Move { proposal: Proposal::Hamiltonian, step_size: (dim as f64).powf(-0.25) };
        Ok(Group { positions: reference.whiten(&points), kind, stream: self.stream() })
    }

    /// The most states that tuning holds at once.
    pub(super) fn sample_limit(&self) -> usize {
        (4_000_000 / self.model.dim().max(self.model.names.len())).max(BLOCKS * BLOCK_WIDTH)
    }
}

/// Whether a Gaussian in whitened coordinates is as close to N(0, I) as sampling noise allows.
fn is_small(inner: &Reference) -> bool {
    let variances = inner.variances();
    let log_variances = || variances.iter().map(|variance| variance.ln());
    let correlation = 0.5 * log_variances().sum::<f64>() - inner.log_volume();
    largest(log_variances().map(f64::abs)) < 0.6
        && largest(inner.mean().iter().map(|mean| mean.abs())) < 0.6
        && correlation < 0.2 + 0.05 * inner.dense_dim() as f64
}
