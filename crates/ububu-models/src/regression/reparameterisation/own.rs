//! A family's own parameters, such as a shape or some thresholds, from numbers that are free to take any value.

/// The most values that a family has of its own.
pub(crate) const MOST_OWN: usize = 49;

/// The range of one parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Support {
    Positive,
    AboveOne,
    Probability,
}

/// A parameter at some point t of its free scale, with its derivative in t.
pub(crate) struct Constrained {
    pub value: f64,
    pub slope: f64,
    /// The log of the slope, and its derivative.
    pub log_jacobian: f64,
    pub bend: f64,
}

impl Support {
    pub fn lower_bound(self) -> f64 {
        f64::from(self == Self::AboveOne)
    }

    #[inline(always)]
    pub fn constrain(self, t: f64) -> Constrained {
        if self == Self::Probability {
            let (value, rest) = (1.0 / (1.0 + (-t).exp()), 1.0 / (1.0 + t.exp()));
            return Constrained {
                value,
                slope: value * rest,
                log_jacobian: (value * rest).ln(),
                bend: rest - value,
            };
        }
        let slope = t.exp();
        Constrained { value: self.lower_bound() + slope, slope, log_jacobian: t, bend: 1.0 }
    }
}

/// Ascending thresholds from the logs of their gaps. A weighted mean of them is zero, and an intercept takes its
/// place, which the maps can then trade against the varying effects.
#[derive(Clone)]
pub(crate) struct Thresholds {
    /// For each gap, the weight of the thresholds above it.
    shares: Vec<f64>,
}

impl Thresholds {
    /// Each threshold weighs as much as the two classes beside it, which leaves the intercept nearly independent of
    /// the gaps.
    pub fn new(class_sizes: &[f64]) -> Self {
        let weights = Vec::from_iter(class_sizes.windows(2).map(|pair| pair[0] + pair[1]));
        let above = |first: usize| weights[first..].iter().sum::<f64>();
        Self { shares: (1..weights.len()).map(|first| above(first) / above(0)).collect() }
    }

    pub fn count(&self) -> usize {
        self.shares.len() + 1
    }

    pub fn decode(&self, log_gaps: &[f64], thresholds: &mut [f64]) {
        let mut mean = 0.0;
        thresholds[0] = 0.0;
        for (k, share) in self.shares.iter().enumerate() {
            let gap = log_gaps[k].exp();
            thresholds[k + 1] = thresholds[k] + gap;
            mean += share * gap;
        }
        thresholds[..self.count()].iter_mut().for_each(|threshold| *threshold -= mean);
    }

    /// The weighted mean of any ascending thresholds, and the logs of their gaps.
    pub fn encode(&self, thresholds: &[f64]) -> (f64, Vec<f64>) {
        let gaps = || thresholds.windows(2).map(|pair| pair[1] - pair[0]);
        let mean = thresholds[0] + gaps().zip(&self.shares).map(|(gap, share)| gap * share).sum::<f64>();
        (mean, gaps().map(f64::ln).collect())
    }

    /// Adds a gradient in the thresholds to the one in the logs of the gaps.
    pub fn pull_back(&self, log_gaps: &[f64], by_threshold: &[f64], gradient: &mut [f64]) {
        let total: f64 = by_threshold[..self.count()].iter().sum();
        let mut above = total;
        for (k, share) in self.shares.iter().enumerate() {
            above -= by_threshold[k];
            gradient[k] += log_gaps[k].exp() * (above - share * total);
        }
    }
}

/// The parameters that follow the coefficients.
#[derive(Clone)]
pub(crate) enum Own {
    /// A family gives its derivatives in these on their free scales.
    Scalars(Vec<Support>),
    Thresholds(Thresholds),
}

impl Own {
    /// The number of values.
    pub fn count(&self) -> usize {
        match self {
            Self::Scalars(supports) => supports.len(),
            Self::Thresholds(thresholds) => thresholds.count(),
        }
    }

    /// The values, of which the first [`count`](Self::count) matter.
    pub fn decode(&self, parameters: &[f64]) -> [f64; MOST_OWN] {
        let mut values = [0.0; MOST_OWN];
        match self {
            Self::Scalars(supports) => {
                for (k, support) in supports.iter().enumerate() {
                    values[k] = support.constrain(parameters[k]).value;
                }
            }
            Self::Thresholds(thresholds) => thresholds.decode(parameters, &mut values),
        }
        values
    }

    /// Adds the family's derivatives to the gradient in the parameters.
    pub fn pull_back(&self, parameters: &[f64], slopes: &[f64], gradient: &mut [f64]) {
        match self {
            Self::Scalars(supports) => (0..supports.len()).for_each(|k| gradient[k] += slopes[k]),
            Self::Thresholds(thresholds) => thresholds.pull_back(parameters, slopes, gradient),
        }
    }
}
