use std::fmt;

use ndarray::{Array1, Array2, Array3, Axis};

/// Why a sampler's expectations differ from the target's. No standard error includes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bias {
    /// The chains did not start from the target.
    BurnIn,
    /// Nor is the target their stationary law.
    BurnInAndStepSize,
}

impl fmt::Display for Bias {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::BurnIn => "biased by burn-in",
            Self::BurnInAndStepSize => "biased by burn-in and by the step size",
        })
    }
}

/// What draws and averages both report.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// The quantities: the target's own, and then the test functions'.
    pub names: Vec<String>,
    /// What biases the result.
    pub bias: Bias,
    /// The mean probability of accepting a proposal after burn-in, for a kernel with a Metropolis step.
    pub acceptance: Option<f64>,
    /// The gradients taken, burn-in included. Minibatches count in whole passes over the data.
    pub gradient_evaluations: u64,
}

/// Correlated, biased draws.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Draws {
    /// Indexed by chain, sample and quantity.
    pub values: Array3<f64>,
    /// Each sample's weight in its chain's average. They are equal unless the steps decrease.
    pub weights: Vec<f64>,
    /// Names, bias and cost.
    pub run: Run,
}

/// Biased averages. They print as a table under a line that says so.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Averages {
    /// Indexed by chain and quantity.
    pub chain_means: Array2<f64>,
    /// Names, bias and cost.
    pub run: Run,
}

impl Averages {
    /// Each quantity's mean over all chains.
    pub fn means(&self) -> Array1<f64> {
        self.chain_means.sum_axis(Axis(0)) / self.chain_means.nrows() as f64
    }

    /// The standard errors of the means, from the spread between chains. They are NaN for a single chain.
    pub fn standard_errors(&self) -> Array1<f64> {
        self.chain_means.std_axis(Axis(0), 1.0) / (self.chain_means.nrows() as f64).sqrt()
    }
}

impl fmt::Display for Averages {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Run { names, bias, .. } = &self.run;
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        writeln!(formatter, "These averages are {bias}. Their standard errors leave that out.")?;
        write!(formatter, "{:width$}  {:>12}  {:>8}", "", "average", "se")?;
        for ((name, mean), error) in names.iter().zip(self.means()).zip(self.standard_errors()) {
            write!(formatter, "\n{name:width$}  {mean:>12.5e}  {error:>8.1e}")?;
        }
        Ok(())
    }
}
