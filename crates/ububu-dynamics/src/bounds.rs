//! Published guarantees for a strongly convex potential with a Lipschitz gradient.
//!
//! ```
//! use ububu_dynamics::bounds::Convex;
//!
//! let problem = Convex::new(100, 1.0, 4.0)?;
//! let start = problem.initial_wasserstein(0.0)?;
//! let budget = problem.wasserstein_budget(0.1, start)?;
//! assert!(problem.wasserstein(budget.step_size, budget.steps, start)? <= 0.1);
//! # Ok::<(), ububu_core::Error>(())
//! ```
//!
//! Numbers of steps are floats, because the bounds can ask for more than an integer holds.

use serde::Serialize;
use ububu_core::{Error, Result, require, require_positive};

/// The potentials on ℝᵈ whose Hessian lies between mI and MI.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Convex {
    dim: f64,
    convexity: f64,
    lipschitz: f64,
}

/// A constant step size and a number of ULA steps that provably reach an accuracy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Budget {
    /// h.
    pub step_size: f64,
    /// K, a whole number.
    pub steps: f64,
    /// The bound after those steps.
    pub bound: f64,
}

/// Settings under which UBUBU as published is proved to be unbiased and of finite variance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SafeSettings {
    /// γ = √(8M).
    pub friction: f64,
    /// h₀ = m / (264 Mγ).
    pub step_size: f64,
    /// B₀, in steps of h₀.
    pub burn_in: f64,
    /// B, in steps of h₀.
    pub burn_in_per_level: f64,
}

impl Convex {
    /// The class with dimension d, strong convexity m and Lipschitz constant M.
    pub fn new(dim: usize, convexity: f64, lipschitz: f64) -> Result<Self> {
        require(dim > 0, "dim", "at least 1", dim)?;
        require_positive("m", convexity)?;
        require_positive("lipschitz", lipschitz)?;
        require(lipschitz >= convexity, "lipschitz", &format!("at least m = {convexity}"), lipschitz)?;
        Ok(Self { dim: dim as f64, convexity, lipschitz })
    }

    /// Bounds ULA's total-variation distance from the target after `steps` steps from N(x*, I/M), where x* is
    /// the mode (Dalalyan 2017, *Theoretical guarantees for approximate sampling*). It needs h ≤ 1/M.
    pub fn total_variation(&self, step_size: f64, steps: f64) -> Result<f64> {
        require_positive("step_size", step_size)?;
        let scaled_step = step_size * self.lipschitz;
        require(
            scaled_step <= 1.0,
            "step_size",
            &format!("at most 1/M = {}", 1.0 / self.lipschitz),
            step_size,
        )?;
        require(steps >= 1.0, "steps", "at least 1", steps)?;
        // The theorem holds for any α from 1 to this, and the largest is best.
        let alpha = steps.min(1.0 / scaled_step);
        let mixing = 0.5 * (self.log_initial_divergence() - 0.5 * steps * step_size * self.convexity).exp();
        Ok(mixing + scaled_step * (self.dim * steps / (8.0 - 4.0 / alpha)).sqrt())
    }

    /// Bounds W₂ between the target and a point at this `distance` from the mode.
    pub fn initial_wasserstein(&self, distance: f64) -> Result<f64> {
        require_not_negative("distance", distance)?;
        Ok(distance + (self.dim / self.convexity).sqrt())
    }

    /// Bounds ULA's W₂ distance from the target after `steps` constant steps, if it was `start` before them
    /// (Dalalyan 2017, *Further and stronger analogy*). It needs h < 2/M.
    pub fn wasserstein(&self, step_size: f64, steps: f64, start: f64) -> Result<f64> {
        require_not_negative("steps", steps)?;
        require_not_negative("start", start)?;
        let (gap, error) = self.one_step(step_size)?;
        let remaining = if steps == 0.0 { 1.0 } else { (steps * (-gap).ln_1p()).exp() };
        Ok(remaining * start + error / gap)
    }

    /// As [`wasserstein`](Self::wasserstein), for any finite sequence of step sizes, and gradients with
    /// independent zero-mean noise of total variance d · `gradient_sd`². It applies the one-step bound in turn.
    pub fn wasserstein_along(
        &self,
        step_sizes: impl IntoIterator<Item = f64>,
        gradient_sd: f64,
        start: f64,
    ) -> Result<f64> {
        require_not_negative("gradient_sd", gradient_sd)?;
        require_not_negative("start", start)?;
        step_sizes.into_iter().try_fold(start, |distance, step_size| {
            let (gap, error) = self.one_step(step_size)?;
            Ok(((1.0 - gap) * distance + error).hypot(gradient_sd * step_size * self.dim.sqrt()))
        })
    }

    /// The factor 1 − mh/(4γ) by which one UBU step shrinks the [`squared_norm`](Self::squared_norm) of the
    /// difference between two chains on shared noise (Chada, Leimkuhler, Paulin and Whalley 2023). It needs
    /// γ ≥ √(8M) and h < 1/(2γ).
    pub fn ubu_contraction(&self, step_size: f64, friction: f64) -> Result<f64> {
        require_positive("step_size", step_size)?;
        let least = self.safe_friction();
        require(friction >= least, "friction", &format!("at least √(8M) = {least}"), friction)?;
        require(
            step_size < 0.5 / friction,
            "step_size",
            &format!("below 1/(2γ) = {}", 0.5 / friction),
            step_size,
        )?;
        Ok(1.0 - self.convexity * step_size / (4.0 * friction))
    }

    /// |x|² + 2x·v/γ + |v|²/M.
    pub fn squared_norm(&self, position: &[f64], velocity: &[f64], friction: f64) -> f64 {
        position
            .iter()
            .zip(velocity)
            .map(|(x, v)| x * x + 2.0 * x * v / friction + v * v / self.lipschitz)
            .sum()
    }

    /// The least demanding settings that the UBUBU theorem allows, for chains that start at W₂ distance
    /// `start` from the target.
    pub fn safe_settings(&self, start: f64) -> Result<SafeSettings> {
        require_not_negative("start", start)?;
        let friction = self.safe_friction();
        let step_size = self.convexity / self.lipschitz / (264.0 * friction);
        let relaxation = 16.0 * friction / (self.convexity * step_size);
        let relative_start = start / (self.dim / self.convexity).sqrt();
        let shrinkage = (relative_start + 1.0) / (self.lipschitz.sqrt() * friction * step_size * step_size);
        let burn_in = (relaxation * shrinkage.ln()).ceil();
        burn_in.is_finite().then_some(()).ok_or_else(out_of_range)?;
        Ok(SafeSettings { friction, step_size, burn_in, burn_in_per_level: (relaxation * 4f64.ln()).ceil() })
    }

    /// Nearly the fewest steps for which [`total_variation`](Self::total_variation) is at most `epsilon`.
    pub fn total_variation_budget(&self, epsilon: f64) -> Result<Budget> {
        require(epsilon > 0.0 && epsilon < 1.0, "epsilon", "between 0 and 1 for total variation", epsilon)?;
        cheapest(epsilon, |mixing, discretisation| {
            // Time and steps are in units of 1/M. With α = 1/h the second term is √(dTh / (8 − 4h)).
            let decay = 2.0 * (self.log_initial_divergence() - (2.0 * mixing).ln());
            let time = (decay * self.lipschitz / self.convexity).max(1.0);
            let allowed = discretisation * discretisation;
            let longest = (8.0 * allowed / (self.dim * time + 4.0 * allowed)).min(1.0);
            let steps = (time / longest).ceil();
            let step_size = time / steps / self.lipschitz;
            Ok(Budget { step_size, steps, bound: self.total_variation(step_size, steps)? })
        })
    }

    /// Nearly the fewest steps for which [`wasserstein`](Self::wasserstein) is at most `epsilon`.
    pub fn wasserstein_budget(&self, epsilon: f64, start: f64) -> Result<Budget> {
        require_positive("epsilon", epsilon)?;
        require_not_negative("start", start)?;
        cheapest(epsilon, |mixing, discretisation| {
            let longest = 0.6 * (discretisation * self.convexity / self.lipschitz).powi(2) / self.dim;
            let step_size = longest.min(2.0 / (self.convexity + self.lipschitz));
            let (gap, _) = self.one_step(step_size)?;
            let steps = ((mixing / start).ln() / (-gap).ln_1p()).ceil().max(1.0);
            Ok(Budget { step_size, steps, bound: self.wasserstein(step_size, steps, start)? })
        })
    }

    fn safe_friction(&self) -> f64 {
        (8.0 * self.lipschitz).sqrt()
    }

    fn log_initial_divergence(&self) -> f64 {
        0.25 * self.dim * (self.lipschitz / self.convexity).ln()
    }

    /// 1 − ρ and e in the one-step bound W′ ≤ ρW + e.
    fn one_step(&self, step_size: f64) -> Result<(f64, f64)> {
        require_positive("step_size", step_size)?;
        let scaled_step = self.lipschitz * step_size;
        require(scaled_step < 2.0, "step_size", "below 2/M", step_size)?;
        let gap = (self.convexity * step_size).min(2.0 - scaled_step);
        Ok((gap, scaled_step * (5.0 * step_size * self.dim / 3.0).sqrt()))
    }
}

/// The best budget over the ways to share `epsilon` between the errors of mixing and of discretisation.
fn cheapest(epsilon: f64, budget: impl Fn(f64, f64) -> Result<Budget>) -> Result<Budget> {
    // Aiming a hair low keeps rounding from pushing the bound above ε.
    let total = epsilon * (1.0 - 1e-9);
    (1..200)
        .map(|index| 0.9f64.powi(index))
        .filter_map(|share| budget(share * total, (1.0 - share) * total).ok())
        .filter(|budget| budget.steps.is_finite() && budget.bound <= epsilon)
        .min_by(|a, b| a.steps.total_cmp(&b.steps))
        .ok_or_else(out_of_range)
}

fn out_of_range() -> Error {
    Error::Input("these values need a step size or a step count beyond the range of a 64-bit float".into())
}

fn require_not_negative(name: &str, value: f64) -> Result<()> {
    require(value >= 0.0 && value.is_finite(), name, "zero or positive", value)
}
