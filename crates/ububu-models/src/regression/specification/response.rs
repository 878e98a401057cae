//! The response that each family expects, and the units in which it is fitted.

use ububu_core::simd::dot;
use ububu_core::{Result, require};
use ububu_formula::message::{input, listed, quoted};
use ububu_formula::{Expression, Formula, Frame, moments};

use super::family::{Family, Link};
use crate::regression::likelihood::rows::Responses;
use crate::regression::reparameterisation::own::MOST_OWN;

/// The most classes of a categorical response, and the most if there are varying effects.
const MOST_CLASSES: usize = 200;
const MOST_VARYING_CLASSES: usize = 20;
/// The largest count. Beyond it, rounding would drown the log likelihood's differences.
const LARGEST_COUNT: f64 = 1e12;

/// A checked response, with an entry for each row.
pub(crate) struct Response {
    /// The binomial family of single trials is the Bernoulli.
    pub family: Family,
    /// The values, the successes, or the numbers of the classes.
    pub y: Vec<f64>,
    pub trials: Vec<f64>,
    pub weights: Vec<f64>,
    pub offset: Vec<f64>,
    /// The names of a categorical or ordinal response's classes.
    pub classes: Vec<String>,
}

/// How a response was standardised.
pub(crate) struct Scaling {
    /// The centre of the intercept's default prior.
    pub level: f64,
    /// The linear predictor is measured from the `origin`, in units of the `spread`.
    pub origin: f64,
    pub spread: f64,
    /// That of the response, and so of sigma.
    pub unit: f64,
    /// What the standardising takes from the log likelihood.
    pub log_jacobian: f64,
}

/// The left side of a formula, while it is read.
struct Reader<'a> {
    frame: &'a Frame<'a>,
    family: Family,
    left: &'a Expression,
    spelling: String,
}

impl Reader<'_> {
    fn numbers(&self, part: &Expression, rule: &str, holds: fn(f64) -> bool) -> Result<Vec<f64>> {
        let values = self.frame.finite_numbers(part)?.into_owned();
        let Some(row) = values.iter().position(|&value| !holds(value)) else { return Ok(values) };
        let (name, place) = (quoted(&self.frame.spelling(part)), self.frame.place(row));
        Err(input!("{name} is {} in {place}, but the {} family needs {rule}", values[row], self.family))
    }

    fn counts(&self, part: &Expression) -> Result<Vec<f64>> {
        self.numbers(part, "whole numbers from 0 to 10^12", |y| {
            y.fract() == 0.0 && (0.0..=LARGEST_COUNT).contains(&y)
        })
    }

    fn continuous(&self) -> Result<Vec<f64>> {
        let y = match self.family {
            Family::Gamma | Family::Lognormal => self.numbers(self.left, "positive numbers", |y| y > 0.0)?,
            Family::Beta => {
                self.numbers(self.left, "numbers strictly between 0 and 1", |y| y > 0.0 && y < 1.0)?
            }
            _ => self.frame.finite_numbers(self.left)?.into_owned(),
        };
        if y.iter().all(|&value| value == y[0]) {
            return Err(input!(
                "the response {} is constant: it is {} in every row used",
                quoted(&self.spelling),
                y[0]
            ));
        }
        Ok(y)
    }

    fn events(&self) -> Result<Vec<f64>> {
        let (y, event) = if self.frame.is_factor(self.left)? {
            let (y, mut levels) = self.classes(2)?;
            (y, levels.remove(1))
        } else {
            let single = "0 or 1, TRUE or FALSE, or a factor of two labels";
            let rule = if self.family == Family::Binomial {
                &format!("`cbind(successes, failures)`, or {single}")
            } else {
                single
            };
            (self.numbers(self.left, rule, |y| y == 0.0 || y == 1.0)?, "1".into())
        };
        self.frame.note(format!("the event is {} = {event}", self.spelling));
        Ok(y)
    }

    /// Each row's class, and the levels.
    fn classes(&self, most: usize) -> Result<(Vec<f64>, Vec<String>)> {
        let factor = self.frame.factor(self.left)?;
        let (family, name, count) = (self.family, quoted(&self.spelling), factor.levels.len());
        if !(2..=most).contains(&count) {
            let rule = if most == 2 { "2".into() } else { format!("2 to {most}") };
            return Err(input!(
                "the {family} family needs {rule} labels, but {name} has {count}: {}",
                listed(&factor.levels)
            ));
        }
        Ok((factor.codes.into_iter().map(f64::from).collect(), factor.levels))
    }

    /// Refuses words that are only in the order of the alphabet, such as high, low and medium.
    fn require_order(&self, levels: &[String]) -> Result<()> {
        let leading = |level: &String| {
            let digits = level.find(|c: char| !c.is_ascii_digit()).unwrap_or(level.len());
            level.parse().or(level[..digits].parse()).unwrap_or(f64::NAN)
        };
        if self.frame.is_ordered(self.left)?
            || levels.iter().map(leading).is_sorted_by(|a, b| a < b)
            || levels.iter().all(|level| level.chars().count() == 1)
            || levels.len() == 2
        {
            self.frame.note(format!("the order of {} is {}", self.spelling, levels.join(" < ")));
            return Ok(());
        }
        let problem = format!(
            "the order of the classes {} is not known; list them from the lowest, as in \
             `factor(y, levels = c('low', 'medium', 'high'))`",
            listed(levels)
        );
        Err(self.frame.error(self.left, problem))
    }
}

impl Response {
    pub fn read(frame: &Frame, formula: &Formula, mut family: Family) -> Result<Self> {
        let (left, ones) = (&formula.response, vec![1.0; frame.rows.len()]);
        let reader = Reader { frame, family, left, spelling: frame.spelling(left.unfactored()) };
        let (mut trials, mut levels) = (ones.clone(), Vec::new());
        let y;
        match (family, left.call_of("cbind")) {
            (Family::Binomial, Some([(None, successes), (None, failures)])) => {
                y = reader.counts(successes)?;
                trials = y.iter().zip(reader.counts(failures)?).map(|(y, failures)| y + failures).collect();
            }
            (_, Some(_)) => {
                return Err(frame.error(left, "`cbind(successes, failures)` is for the binomial family"));
            }
            (Family::Bernoulli | Family::Binomial, _) => (y, family) = (reader.events()?, Family::Bernoulli),
            (Family::Categorical, _) => {
                (y, levels) = reader.classes(MOST_CLASSES)?;
                if !formula.offsets.is_empty() {
                    return Err(input!("the categorical family takes no offset"));
                }
                let (what, rule) =
                    ("the number of classes with varying effects", format!("at most {MOST_VARYING_CLASSES}"));
                require(
                    formula.groupings.is_empty() || levels.len() <= MOST_VARYING_CLASSES,
                    what,
                    &rule,
                    levels.len(),
                )?;
                frame.note(format!("each class is compared with {} = {}", reader.spelling, levels[0]));
            }
            (Family::Ordinal, _) => {
                (y, levels) = reader.classes(MOST_OWN + 1)?;
                reader.require_order(&levels)?;
            }
            _ if family.is_counted() => y = reader.counts(left)?,
            _ => y = reader.continuous()?,
        }
        let weights = formula.weights.as_ref().map_or(Ok(ones), |name| frame.weights(name))?;
        let classes = levels.iter().map(|level| format!("{}[{level}]", reader.spelling)).collect();
        Ok(Self { family, y, trials, weights, offset: frame.offset(formula)?, classes })
    }

    pub fn as_slices(&self) -> Responses<'_> {
        Responses { y: &self.y, trials: &self.trials, weights: &self.weights, offset: &self.offset }
    }

    /// The number of linear predictors.
    pub fn predictors(&self) -> usize {
        if self.family == Family::Categorical { self.classes.len() - 1 } else { 1 }
    }

    /// What starts the names of a linear predictor's parameters.
    pub fn prefix(&self, predictor: usize) -> String {
        if self.family == Family::Categorical {
            format!("{}:", self.classes[predictor + 1])
        } else {
            String::new()
        }
    }

    /// The total weight of each class.
    pub fn class_sizes(&self) -> Vec<f64> {
        let mut sizes = vec![0.0; self.classes.len()];
        self.y.iter().zip(&self.weights).for_each(|(&class, weight)| sizes[class as usize] += weight);
        sizes
    }

    /// Takes the units out of a continuous response. Under the identity link, the offset goes into it.
    pub fn standardise(&mut self, link: Link, has_intercept: bool) -> Result<Scaling> {
        let level = -moments(&self.offset).0;
        let mut scaling = Scaling { level, origin: 0.0, spread: 1.0, unit: 1.0, log_jacobian: 0.0 };
        if self.family == Family::Lognormal {
            self.y.iter_mut().for_each(|y| *y = y.ln());
            scaling.log_jacobian = -dot(&self.weights, &self.y);
        }
        if link == Link::Identity {
            self.y.iter_mut().zip(&mut self.offset).for_each(|(y, offset)| *y -= std::mem::take(offset));
        } else if !matches!(self.family, Family::Gaussian | Family::Gamma) {
            return Ok(scaling);
        }
        let (mean, sd) = moments(&self.y);
        require((1e-100..1e100).contains(&sd), "the response's sd", "from 1e-100 to 1e100", sd)?;
        if link == Link::Identity {
            let middle = if self.family == Family::Student { self.untied_median()? } else { mean };
            (scaling.level, scaling.spread, scaling.origin) =
                (mean, sd, if has_intercept { middle } else { 0.0 });
        } else {
            require(mean > 0.0, "the response's mean", "positive under the log link", mean)?;
            scaling.level += mean.ln();
            self.offset.iter_mut().for_each(|offset| *offset -= sd.ln());
        }
        self.y.iter_mut().for_each(|y| *y = (*y - scaling.origin) / sd);
        scaling.unit = sd;
        scaling.log_jacobian -= sd.ln() * self.weights.iter().sum::<f64>();
        Ok(scaling)
    }

    /// The median, which outliers leave alone. If most responses equal it, a Student's sigma has no posterior.
    fn untied_median(&self) -> Result<f64> {
        let mut sorted = Vec::from_iter(self.y.iter().zip(&self.weights));
        sorted.sort_by(|a, b| a.0.total_cmp(b.0));
        let total: f64 = self.weights.iter().sum();
        for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
            if 2.0 * ties.iter().map(|(_, weight)| **weight).sum::<f64>() > total + 1.0 {
                return Err(input!(
                    "most of the responses are {}, so the student family would put sigma at zero",
                    ties[0].0
                ));
            }
        }
        Ok(*sorted[sorted.len() / 2].0)
    }
}
