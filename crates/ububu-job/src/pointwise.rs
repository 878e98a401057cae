use ububu::base::Stream;
use ububu::{ModelError, Quantities, Target};
use ububu_models::{Observations, Regression};

/// Each training row's log likelihood, and then a predictive draw of each, under the names that Stan's users give them.
pub(crate) struct Pointwise<'a> {
    pub model: &'a Regression,
    pub observations: Observations,
}

impl Quantities for Pointwise<'_> {
    fn names(&self) -> Vec<String> {
        let rows = self.observations.rows().len();
        ["log_lik", "y_rep"]
            .iter()
            .flat_map(|name| (1..=rows).map(move |row| format!("{name}[{row}]")))
            .collect()
    }

    fn evaluate(&self, x: &[f64], values: &mut [f64]) -> Result<(), ModelError> {
        self.evaluate_seeded(x, 0, values)
    }

    fn is_random(&self) -> bool {
        true
    }

    fn evaluate_seeded(&self, x: &[f64], seed: u64, values: &mut [f64]) -> Result<(), ModelError> {
        // A regression reports one quantity for each coordinate.
        let mut reported = vec![0.0; self.model.dim()];
        self.model.evaluate(x, &mut reported)?;
        let (log_likelihoods, responses) = values.split_at_mut(values.len() / 2);
        self.observations.log_likelihood(&reported, log_likelihoods);
        // Random predictions may use the seed's own stream.
        self.observations.draw(&reported, &mut Stream::from_seed(seed).split(), responses);
        Ok(())
    }
}
