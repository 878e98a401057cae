//! UBUBU's gradients: exact, or cheaper ones that become exact as the step size falls.

use ndarray::{Array2, ArrayRef2};
use serde::{Deserialize, Serialize};
use ububu_core::{DataSum, Error, Potential, Reference, Result, Stream, Target, require};
use ububu_dynamics::{Approximate, Batches, Minibatch, Svrg};
use ububu_mlmc::Job;

use crate::methods::Setting;

/// A dense Hessian is refused beyond this many coordinates.
const MAX_HESSIAN: usize = 4096;

/// Where UBUBU's gradients come from. An inexact one is exact at each chain's *anchor*, which moves to the
/// chain at its first kick and then every `anchor_period` steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Gradients {
    /// The target's own.
    #[default]
    Exact,
    /// The target's own, but its [rough one](Target::rough_gradient) in the chain with step h₀.
    RoughFirst,
    /// The anchor's gradient, plus a minibatch estimate of the change since.
    Svrg {
        /// τ.
        anchor_period: u64,
        /// The rows in a minibatch, b.
        batch_size: usize,
    },
    /// The anchor's gradient, plus the Hessian at the reference's mean times the distance moved since.
    Approximate {
        /// τ.
        anchor_period: u64,
    },
}

impl Gradients {
    /// The most by which these gradients let the variance of the differences fall with each level.
    pub(crate) fn variance_decay(self) -> f64 {
        match self {
            Self::Exact | Self::RoughFirst => f64::INFINITY,
            Self::Svrg { .. } => 8.0,
            Self::Approximate { .. } => 4.0,
        }
    }

    /// The passes over the data in one step.
    pub(crate) fn cost(self, target: &dyn Target) -> f64 {
        match self {
            Self::Exact | Self::RoughFirst => 1.0,
            Self::Svrg { anchor_period, batch_size } => {
                let share = batch_size as f64 / target.data_sum().map_or(batch_size, DataSum::rows) as f64;
                2.0 * share + (1.0 - 2.0 * share) / anchor_period as f64
            }
            Self::Approximate { anchor_period } => 1.0 / anchor_period as f64,
        }
    }
}

/// Makes each block's potentials.
pub(super) struct Source<'a> {
    setting: Setting<'a>,
    gradients: Gradients,
    /// Empty unless the gradients are approximate.
    hessian: Array2<f64>,
}

impl<'a> Source<'a> {
    pub fn new(gradients: Gradients, setting: Setting<'a>) -> Result<Self> {
        let Setting { model, reference, .. } = setting;
        let hessian = match gradients {
            Gradients::Approximate { .. } => {
                whitened_hessian(model.target, reference, reference.mean(), "ububu-approx")?
            }
            _ => Array2::zeros((0, 0)),
        };
        Ok(Self { setting, gradients, hessian })
    }

    /// New potentials for the fine and the coarse chains of one block of a `level`, which is `width` wide.
    /// The fine chains take `head_start` steps before the coarse ones begin.
    pub fn potentials<'b>(
        &'b self,
        level: u32,
        width: usize,
        head_start: u64,
        stream: &mut Stream,
        job: &'b Job<'b>,
    ) -> Result<[Box<dyn Potential + 'b>; 2]> {
        let Setting { model, reference, .. } = self.setting;
        let exact = || model.potential(reference, job).needing_full_support();
        Ok(match self.gradients {
            Gradients::Exact => [Box::new(exact()), Box::new(exact())],
            Gradients::RoughFirst => {
                [Box::new(exact().rough(level == 0)), Box::new(exact().rough(level == 1))]
            }
            Gradients::Approximate { anchor_period } => {
                let approximate = || Approximate::new(exact(), anchor_period, &self.hessian).map(Box::new);
                [approximate()?, approximate()?]
            }
            Gradients::Svrg { anchor_period, batch_size } => {
                let data = data_sum(model.target, "ububu-svrg")?;
                let svrg = |batches| {
                    let svrg = Svrg::new(exact(), anchor_period, Minibatch::new(data, reference, batches)?)?;
                    Ok::<_, Error>(Box::new(RowMeter::new(svrg, Svrg::row_gradients, data, job)))
                };
                let batches = Batches::new(batch_size, stream.split());
                let coarse = batches.after(head_start, width, data.rows()).coarsened(stream.split());
                [svrg(batches)?, svrg(coarse)?]
            }
        })
    }
}

/// Reports a potential's row gradients to the scheduler as passes over the data, rounded up.
pub(crate) struct RowMeter<'a, P> {
    potential: P,
    row_gradients: fn(&P) -> u64,
    rows: u64,
    passes: u64,
    job: &'a Job<'a>,
}

impl<'a, P> RowMeter<'a, P> {
    pub fn new(potential: P, row_gradients: fn(&P) -> u64, data: &dyn DataSum, job: &'a Job<'a>) -> Self {
        Self { potential, row_gradients, rows: data.rows() as u64, passes: 0, job }
    }
}

impl<P: Potential> Potential for RowMeter<'_, P> {
    fn evaluate(
        &mut self,
        positions: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        energies: Option<&mut [f64]>,
    ) -> Result<()> {
        self.potential.evaluate(positions, gradients, energies)?;
        let passes = (self.row_gradients)(&self.potential).div_ceil(self.rows);
        self.job.spend(passes - std::mem::replace(&mut self.passes, passes))
    }
}

/// The target as a sum over data, or an error that names the `user` that needs one.
pub(crate) fn data_sum<'a>(target: &'a dyn Target, user: &str) -> Result<&'a dyn DataSum> {
    target.data_sum().ok_or_else(|| {
        Error::Input(format!(
            "{user} needs a model that is a sum over rows of data, such as a regression without groups, and \
             this one is not"
        ))
    })
}

/// The target's Hessian of the log density at `point`, or an error that names the `user` that needs one.
pub(crate) fn hessian(target: &dyn Target, point: &[f64], user: &str) -> Result<Array2<f64>> {
    let dim = target.dim();
    require(
        dim <= MAX_HESSIAN,
        &format!("the dimension for {user}"),
        &format!("at most {MAX_HESSIAN}"),
        dim,
    )?;
    require(point.len() == dim, "the length of the initial point", &dim.to_string(), point.len())?;
    let missing = || Error::Input(format!("{user} needs a model that has a Hessian, and this one has none"));
    let hessian = target.hessian(point)?.ok_or_else(missing)?;
    let shape = format_args!("{} × {}", hessian.nrows(), hessian.ncols());
    require(hessian.dim() == (dim, dim), "the Hessian", &format!("{dim} × {dim}"), shape)?;
    Ok(hessian)
}

/// The Hessian of U at `point`, in the reference's whitened coordinates.
pub(crate) fn whitened_hessian(
    target: &dyn Target,
    reference: &Reference,
    point: &[f64],
    user: &str,
) -> Result<Array2<f64>> {
    let mut matrix = -hessian(target, point, user)?;
    if let Some(entry) = matrix.iter().find(|entry| !entry.is_finite()) {
        return Err(Error::Unreliable(format!("{user} met a Hessian with the entry {entry}")));
    }
    // Each round transposes and multiplies by L, so two give LᵀHL.
    for _ in 0..2 {
        let transposed = matrix.t().as_standard_layout().into_owned();
        matrix = Array2::zeros(transposed.dim());
        reference.apply_transpose(&transposed, &mut matrix);
    }
    Ok(matrix)
}
