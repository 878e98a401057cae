//! The mixed models that are taught first. Each must answer for every seed, alike and at a steady cost.

use std::fmt;
use std::time::Duration;

use rayon::prelude::*;
use ububu::{Estimator, Target};
use ububu_models::{Family, Regression, Specification, Table};

use crate::data;
use crate::families::{Ending, Score, answer, run_alone};

/// The dearest seed may cost this many times the median.
const DEAREST: u64 = 5;
const PATIENCE: Duration = Duration::from_secs(300);

/// A table of `../shared/data/textbook`, and its usual model.
#[derive(Clone, Copy, Debug)]
pub struct Example {
    /// The table's name in R.
    pub name: &'static str,
    /// The formula.
    pub formula: &'static str,
    /// The distribution of the response.
    pub family: Family,
}

/// The examples of lme4 and nlme.
pub const EXAMPLES: [Example; 5] = [
    Example { name: "sleepstudy", formula: "Reaction ~ Days + (1|Subject)", family: Family::Gaussian },
    Example {
        name: "ChickWeight",
        formula: "weight ~ Time*factor(Diet) + (Time|Chick)",
        family: Family::Gaussian,
    },
    Example { name: "Pastes", formula: "strength ~ (1|batch/cask)", family: Family::Gaussian },
    Example { name: "Penicillin", formula: "diameter ~ (1|plate) + (1|sample)", family: Family::Gaussian },
    Example { name: "Orthodont", formula: "distance ~ age*Sex + (age|Subject)", family: Family::Gaussian },
];

/// Dearer examples, of lme4 and mlmRev.
pub const LARGER: [Example; 4] = [
    Example {
        name: "Hsb82",
        formula: "mAch ~ meanses*cses + sector*cses + (cses|school)",
        family: Family::Gaussian,
    },
    Example {
        name: "toenail",
        formula: "outcome ~ treatment*time + (1|patientID)",
        family: Family::Bernoulli,
    },
    Example {
        name: "Contraception",
        formula: "use ~ age + I(age^2) + urban + factor(livch) + (urban|district)",
        family: Family::Bernoulli,
    },
    Example {
        name: "grouseticks",
        formula: "TICKS ~ factor(YEAR) + scale(HEIGHT) + (1|BROOD) + (1|INDEX) + (1|LOCATION)",
        family: Family::Poisson,
    },
];

impl Example {
    /// The model with its default priors, or `None` if the data are absent.
    pub fn model(self) -> Option<Regression> {
        let path = data::path(&format!("textbook/{}.csv", self.name))?;
        let table = Table::open(path, None).expect("the table is readable");
        let specification = Specification::new(self.formula, self.family);
        Some(Regression::new(&table, &specification).expect("the formula suits the table"))
    }
}

/// Default runs of one target, each compared with the average of the others. It prints as the cells of a row.
pub struct Seeds(Vec<Score>);

impl Seeds {
    /// The columns that it prints.
    pub const HEADER: &str = "seeds | refused | gradients, median / dearest | ratio \
        | worst disagreement in se (limit) | seconds | verdict";

    /// Spreads the seeds from `first` over the current rayon pool. There must be at least one.
    pub fn run(target: &dyn Target, first: u64, count: u64) -> Self {
        let one = |seed| run_alone(Estimator::new(target).seed(seed), PATIENCE);
        let runs: Vec<_> = (first..first + count).into_par_iter().map(one).collect();
        let score = |(index, run)| {
            let others = runs.iter().enumerate().filter(|(other, _)| *other != index);
            let others: Vec<_> = others.filter_map(|(_, run)| answer(run)).collect();
            Score::beside(format!("seed {}", first + index as u64), run, &others)
        };
        Self(runs.iter().enumerate().map(score).collect())
    }

    fn median_gradients(&self) -> u64 {
        let mut gradients: Vec<_> = self.0.iter().map(|score| score.gradients).collect();
        gradients.sort_unstable();
        gradients[gradients.len() / 2]
    }

    /// A note on each seed that gave no answer, disagreed with the others, or cost too much.
    pub fn misses(&self) -> Vec<String> {
        let most = DEAREST * self.median_gradients();
        let miss = |score: &Score| match score.ending {
            Ending::Answered if score.is_wrong(self.0.len()) => {
                Some(format!("disagrees: {}", score.with_cause()))
            }
            Ending::Answered => (score.gradients > most).then(|| format!("dear: {score}")),
            _ => Some(format!("no answer: {}", score.with_cause())),
        };
        self.0.iter().filter_map(miss).collect()
    }
}

impl fmt::Display for Seeds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(scores) = self;
        let median = self.median_gradients();
        let dearest = scores.iter().map(|score| score.gradients).max().unwrap_or(0);
        let worst =
            scores.iter().max_by(|a, b| a.worst_error().total_cmp(&b.worst_error())).ok_or(fmt::Error)?;
        let cells = [
            scores.len().to_string(),
            scores.iter().filter(|score| score.ending != Ending::Answered).count().to_string(),
            format!("{median} / {dearest}"),
            format!("{:.1}", dearest as f64 / median as f64),
            format!("{:.1} ({:.1})", worst.worst_error(), worst.limit(scores.len())),
            format!("{:.0}", scores.iter().map(|score| score.seconds).sum::<f64>()),
            if self.misses().is_empty() { "ok" } else { "**missed**" }.into(),
        ];
        write!(out, "{}", cells.join(" | "))
    }
}
