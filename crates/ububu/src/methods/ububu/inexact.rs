use ububu_core::{DataSum, Result};

use super::tuning::{Contracting, contracting, plan_with};
use crate::warm_up::{Tuner, WarmUp};
use crate::{Gradients, Method, Plan, Sampler};

/// Tunes `ububu-svrg` or `ububu-approx`. It lengthens the anchor's period for as long as that lowers the cost
/// of a given precision, in passes over the data.
pub(crate) fn plan(tuner: &Tuner<'_>, warm_up: &WarmUp, method: Method) -> Result<Plan> {
    let exact = contracting(tuner, warm_up)?;
    // SVRG takes two minibatches a step, so it saves nothing below a period of 4. The levels' variances begin to
    // fall only once an anchor lasts no longer than one exact step, or two if there is no minibatch noise.
    let (shortest, lifetime) = if method == Method::UbubuSvrg { (4, 1.0) } else { (2, 2.0) };
    let candidate = |period: u64| {
        let step_size =
            tuner.settings.step_size.unwrap_or(exact.step_size * (lifetime / period as f64).min(1.0));
        let plan =
            plan_with(tuner, warm_up, Contracting { step_size, ..exact }, tuner.gradients(method, period))?;
        Ok(Plan { method, ..plan })
    };
    if let Some(period) = tuner.settings.anchor_period {
        ububu_core::require((1..=1_000_000).contains(&period), "anchor_period", "from 1 to 10⁶", period)?;
        return candidate(period);
    }
    let mut best = candidate(shortest)?;
    for period in [2 * shortest, 4 * shortest] {
        // A short run cannot repay another pilot.
        if cost_of_precision(tuner, &best) / tuner.precision().powi(2) < 10.0 * tuner.scheduler.work() as f64
        {
            break;
        }
        let next = candidate(period)?;
        if cost_of_precision(tuner, &next) >= cost_of_precision(tuner, &best) {
            break;
        }
        best = next;
    }
    Ok(best)
}

fn cost_of_precision(tuner: &Tuner<'_>, plan: &Plan) -> f64 {
    let Sampler::Langevin(langevin) = plan.sampler else { return f64::INFINITY };
    let steps: f64 = (0..8).map(|level| plan.law.share(level) * langevin.cost(level)).sum();
    steps * langevin.gradients.cost(tuner.model.target) * plan.variance_forecast
}

impl Tuner<'_> {
    /// A method's gradients. A period's minibatches add up to one pass over the data.
    pub(crate) fn gradients(&self, method: Method, anchor_period: u64) -> Gradients {
        let rows = self.model.target.data_sum().map_or(1, DataSum::rows);
        let batch_size = self.settings.batch_size.unwrap_or(rows.div_ceil(anchor_period as usize));
        match method {
            Method::UbubuSvrg => Gradients::Svrg { anchor_period, batch_size },
            Method::UbubuApprox => Gradients::Approximate { anchor_period },
            _ => Gradients::Exact,
        }
    }
}
