//! `ububu plan`: the step sizes and step counts that the published bounds require.

use ububu::Result;
use ububu::dynamics::bounds::{Budget, Convex};

/// The options of `ububu plan`.
#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The dimension, d
    #[arg(long)]
    dim: usize,
    /// The strong convexity, m: the least curvature of minus the log density
    #[arg(long)]
    m: f64,
    /// The gradient's Lipschitz constant, M: the greatest curvature
    #[arg(long)]
    lipschitz: f64,
    /// The distance from the target to reach, ε
    #[arg(long)]
    epsilon: f64,
    /// How far from the mode the chain starts. The total-variation bound has a start of its own
    #[arg(long, default_value_t = 0.0)]
    distance: f64,
}

impl Arguments {
    /// The text to print.
    pub fn report(&self) -> Result<String> {
        let Self { dim, m, lipschitz, epsilon, distance } = *self;
        let class = Convex::new(dim, m, lipschitz)?;
        let start = class.initial_wasserstein(distance)?;
        let row = |name: &str, budget: Budget| {
            format!("  {name:<17}{:>12.4e}{:>16}", budget.step_size, count(budget.steps))
        };
        let wasserstein = row("Wasserstein-2", class.wasserstein_budget(epsilon, start)?);
        let total_variation = if epsilon < 1.0 {
            row("total variation", class.total_variation_budget(epsilon)?)
        } else {
            "  total variation  is never above 1".to_owned()
        };
        let safe = class.safe_settings(start)?;
        Ok([
            format!("Unadjusted Langevin (ULA), to come within {epsilon} of the target:"),
            format!("  {:<17}{:>12}{:>16}", "distance", "step size", "steps"),
            wasserstein,
            total_variation,
            String::new(),
            "UBUBU, for a proof of no bias and finite variance at any precision:".to_owned(),
            format!("  {:<17}{:>12.4e}", "friction", safe.friction),
            format!("  {:<17}{:>12.4e}", "step size", safe.step_size),
            format!(
                "  {:<17}{:>12} steps, and {} more a level",
                "burn-in",
                count(safe.burn_in),
                count(safe.burn_in_per_level)
            ),
            String::new(),
            "These are worst-case guarantees. Tuned settings usually need far fewer steps.\n".to_owned(),
        ]
        .join("\n"))
    }
}

fn count(steps: f64) -> String {
    if steps < 1e15 { steps.to_string() } else { format!("{steps:.4e}") }
}
