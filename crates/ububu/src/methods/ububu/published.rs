use ububu_dynamics::{Dynamics, Scheme};

use crate::{Control, Settings};

impl Settings {
    /// UBUBU as Chada, Leimkuhler, Paulin and Whalley (2023) give it, for [`Method::Ububu`](crate::Method::Ububu).
    ///
    /// Chains take untamed UBU steps in the target's own units, from the mode. The coarser chain of a pair waits
    /// there during the extra burn-in. There is no control variate, B₀ = B, p₁ = 1/16 and φ = 4. The arguments
    /// are h₀, γ, B and K. The usual checks still run, and their gradients count in the total.
    ///
    /// ```
    /// use ububu::{Density, Estimator, Method, Settings};
    ///
    /// let target = Density::new(1, |x, gradient| {
    ///     gradient[0] = -4.0 * x[0];
    ///     -2.0 * x[0] * x[0]
    /// });
    /// let settings = Settings::published(0.75, 1.0, 10, 200);
    /// let estimates = Estimator::new(&target).method(Method::Ububu).settings(settings).seed(1).run()?;
    /// let x = &estimates.quantities[0];
    /// assert!((x.sd - 0.5).abs() < 4.0 * x.sd_se);
    /// # Ok::<(), ububu::Error>(())
    /// ```
    pub fn published(step_size: f64, friction: f64, burn_in: u64, samples: u64) -> Self {
        Self {
            unwhitened: true,
            dynamics: Some(Dynamics::plain(Scheme::Ubu, friction)),
            control: Some(Control::None),
            step_size: Some(step_size),
            burn_in: Some(burn_in),
            burn_in_growth: Some(burn_in),
            samples: Some(samples),
            first_share: Some(1.0 / 16.0),
            decay: Some(4.0),
            ..Self::default()
        }
    }
}
