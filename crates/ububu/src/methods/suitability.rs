//! Whether a method can serve a model at all, and how rare its deep levels may be.
//!
//! A level costs twice the one before. If the mean square of its differences falls by r, and it is φ times as
//! rare, the cost and the variance are both finite only for 2 < φ < r.

use ububu_core::{Error, Result, require};
use ububu_dynamics::Scheme;

use crate::methods::ububu::gradients::{data_sum, hessian};
use crate::warm_up::Tuner;
use crate::{Gradients, Method, Uld};

/// r for a smooth quantity.
pub(super) fn variance_decay(scheme: Scheme, gradients: Gradients) -> f64 {
    4f64.powi(scheme.strong_order() as i32).min(gradients.variance_decay())
}

impl Tuner<'_> {
    /// Refuses the requested method, before any work, if the model lacks what it needs or its strong order is
    /// too low for the quantities.
    pub(crate) fn require_suitable(&self) -> Result<()> {
        let (target, method) = (self.model.target, self.requested);
        let scheme = self.settings.dynamics.map_or(Scheme::Bub, |dynamics| dynamics.scheme);
        let smooth_decay = match method {
            Method::Uld => Uld::VARIANCE_DECAY,
            Method::Ububu | Method::UbubuSvrg | Method::UbubuApprox => {
                variance_decay(scheme, self.gradients(method, 1))
            }
            _ => return Ok(()),
        };
        if method == Method::UbubuSvrg {
            data_sum(target, method.name())?;
        } else if method == Method::UbubuApprox {
            hessian(target, &target.initial_point(), method.name())?;
        }
        let fall = if self.model.has_jumps { smooth_decay.sqrt() } else { smooth_decay };
        let culprit =
            if scheme.strong_order() < 2 { format!("the {scheme} integrator") } else { method.to_string() };
        if fall <= 2.0 {
            return Err(Error::Input(format!(
                "{culprit} has strong order 1, which is too low for a quantity with a jump, such as an indicator: \
                 its variance only halves with each level while the cost doubles, so one of the two would be \
                 infinite. Use ububu with the bub or ubu integrator, or coupled-hmc"
            )));
        }
        let rule =
            format!("above 2 and below {fall:.2}, the factor by which this run's level variances fall");
        self.settings
            .decay
            .map_or(Ok(()), |decay| require(decay > 2.0 && decay < fall, "decay", &rule, decay))
    }

    /// φ, from the r that theory gives a smooth quantity and the one that a pilot saw. A quantity with a jump
    /// falls by only the square root.
    pub(super) fn decay(&self, full_decay: f64, seen_decay: f64) -> f64 {
        let fall = if self.model.has_jumps {
            full_decay.sqrt()
        } else {
            seen_decay.clamp(full_decay.powf(0.75), full_decay)
        };
        self.settings.decay.unwrap_or((2.0 * fall).sqrt())
    }
}
