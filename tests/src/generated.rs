//! Regressions on data generated from a seed.

use rand::RngExt;
use rand_distr::{Binomial, Gamma, Poisson};
use ububu::base::Stream;
use ububu::base::simd::dot;
use ububu_models::{Column, Family, Link, Regression, Specification, Table};

/// The number of classes of a categorical response.
const CLASSES: usize = 4;
/// The trials in each row of a binomial response.
const TRIALS: f64 = 12.0;
/// The shape of a negative-binomial response.
const SHAPE: f64 = 2.0;

/// Which effects vary by group.
#[derive(Clone, Copy, Debug)]
pub enum Groups {
    /// None.
    Absent,
    /// `(1 | g)` with this many groups, of unequal sizes.
    Intercepts(usize),
    /// `(1 + x1 | g)` with this many groups, of unequal sizes.
    Slopes(usize),
}

/// A regression with default priors, on data drawn from the model itself.
///
/// Neighbouring predictors have correlation ½. Every third is binary, and the rest are off centre and on scales
/// from 1 to 100, as real columns are.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    /// The family.
    pub family: Family,
    /// `None` for the family's usual link.
    pub link: Option<Link>,
    /// The number of rows.
    pub rows: usize,
    /// The number of predictors, besides the intercept.
    pub predictors: usize,
    /// The varying effects.
    pub groups: Groups,
}

impl Recipe {
    /// A model with the usual link and no groups.
    pub const fn new(family: Family, rows: usize, predictors: usize) -> Self {
        Self { family, link: None, rows, predictors, groups: Groups::Absent }
    }

    /// The same with a probit link.
    pub const fn probit(self) -> Self {
        Self { link: Some(Link::Probit), ..self }
    }

    /// The same with varying effects.
    pub const fn grouped(self, groups: Groups) -> Self {
        Self { groups, ..self }
    }

    /// Draws the data, always from seed 1, and builds the model.
    pub fn model(self) -> Regression {
        let (table, specification) = self.data(1);
        Regression::new(&table, &specification).expect("a recipe makes a valid regression")
    }

    /// Draws the data, and describes their model.
    pub fn data(self, seed: u64) -> (Table, Specification) {
        let mut stream = Stream::from_seed(seed);
        let (count, slope_sd, varying) = match self.groups {
            Groups::Absent => (1, 0.0, ""),
            Groups::Intercepts(count) => (count, 0.0, " + (1 | g)"),
            Groups::Slopes(count) => (count, 0.3, " + (1 + x1 | g)"),
        };
        let mut normals = |count: usize, sd: f64| Vec::from_iter((0..count).map(|_| sd * stream.normal()));
        let sd = 0.8 / (self.predictors as f64).sqrt();
        let coefficients = [(); CLASSES - 1].map(|()| normals(self.predictors, sd));
        let (intercepts, slopes) =
            (normals(count, if count > 1 { 0.6 } else { 0.0 }), normals(count, slope_sd));

        let (mut design, mut groups, mut responses) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..self.rows {
            let mut latent = stream.normal();
            let x = Vec::from_iter((0..self.predictors).map(|column| {
                latent = 0.5 * latent + 0.75f64.sqrt() * stream.normal();
                if column % 3 == 2 { f64::from(latent > 0.5) } else { latent }
            }));
            let group = if row < count { row } else { (stream.uniform().powi(2) * count as f64) as usize };
            let shared = 0.5 + intercepts[group] + slopes[group] * x[0];
            responses
                .push(self.respond(coefficients.each_ref().map(|beta| shared + dot(beta, &x)), &mut stream));
            groups.push(group as f64);
            design.push(x);
        }

        let names = Vec::from_iter((1..=self.predictors).map(|j| format!("x{j}")));
        let response = if self.family == Family::Binomial { "cbind(y, failures)" } else { "y" };
        let formula = format!("{response} ~ {}{varying}", names.join(" + "));
        let stored =
            |j: usize, x: f64| if j % 3 == 2 { x } else { (x + 1.0) * 10f64.powi(j as i32 % 4 * 2 / 3) };
        let column = |(j, name)| (name, Column::numbers(design.iter().map(|x: &Vec<f64>| stored(j, x[j]))));
        let rest = [
            ("failures".to_owned(), Column::numbers(responses.iter().map(|y| TRIALS - y))),
            ("y".to_owned(), Column::numbers(responses)),
            ("g".to_owned(), Column::numbers(groups)),
        ];
        let specification = Specification { link: self.link, ..Specification::new(formula, self.family) };
        let table = Table::from_columns(names.into_iter().enumerate().map(column).chain(rest));
        (table.expect("the columns are equally long"), specification)
    }

    /// Draws one response. Only the categorical family uses more than the first linear predictor.
    fn respond(self, predictors: [f64; CLASSES - 1], stream: &mut Stream) -> f64 {
        const VALID: &str = "the parameters are in range";
        let (eta, rate) = (predictors[0], predictors[0].exp());
        match self.family {
            Family::Gaussian => eta + stream.normal(),
            Family::Bernoulli if self.link == Some(Link::Probit) => f64::from(stream.normal() < eta),
            Family::Bernoulli => f64::from(stream.uniform() < rate / (1.0 + rate)),
            Family::Binomial => {
                stream.generator().sample(Binomial::new(TRIALS as u64, rate / (1.0 + rate)).expect(VALID))
                    as f64
            }
            Family::Poisson => stream.generator().sample(Poisson::new(rate).expect(VALID)),
            Family::NegativeBinomial => {
                let rate = stream.generator().sample(Gamma::new(SHAPE, rate / SHAPE).expect(VALID));
                stream.generator().sample(Poisson::new(rate).expect(VALID))
            }
            Family::Categorical => {
                // The class with the largest predictor plus Gumbel noise follows the softmax law.
                let utilities =
                    [0.0].into_iter().chain(predictors).map(|eta| eta - (-stream.uniform().ln()).ln());
                utilities.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0.0, |best| best.0 as f64)
            }
            family => unimplemented!("no table is generated for the {family} family"),
        }
    }
}
