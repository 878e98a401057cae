//! The density in the chains' coordinates against the model written out plainly.
//!
//! Whatever map leads from the coordinates to the reported parameters, the density must be the plain posterior
//! of those parameters times the map's Jacobian, which is found here by differences.

use std::f64::consts::{PI, TAU};

use ndarray::Array2;
use statrs::distribution::{
    Beta, Binomial, Cauchy, Continuous, ContinuousCDF, Discrete, Exp, Gamma, InverseGamma, LogNormal,
    NegativeBinomial, Normal, Poisson, StudentsT,
};
use ububu_core::{Quantities, Target, linalg};
use ububu_models::{Distribution, Family, Link, Regression, Specification, Table};

use crate::simulate::{FAMILIES, table, uniform, values};

const ROWS: usize = 70;

pub fn log_jacobian(model: &Regression, x: &[f64]) -> f64 {
    let mut jacobian = Array2::zeros((x.len(), x.len()));
    for (coordinate, mut row) in jacobian.rows_mut().into_iter().enumerate() {
        let [above, below] = [1e-5, -1e-5].map(|step| {
            let mut x = x.to_vec();
            x[coordinate] += step;
            ndarray::Array1::from(values(model, &x))
        });
        row.assign(&((above - below) / 2e-5));
    }
    linalg::cholesky(&linalg::product(&jacobian, &jacobian.t())).unwrap().diag().mapv(f64::ln).sum()
}

/// The log density of a prior that is cut off at `least`.
fn log_prior(prior: Distribution, value: f64, least: f64) -> f64 {
    fn cut(law: impl Continuous<f64, f64> + ContinuousCDF<f64, f64>, value: f64, least: f64) -> f64 {
        law.ln_pdf(value) - if least.is_finite() { law.sf(least).ln() } else { 0.0 }
    }
    match prior {
        Distribution::Normal { mean, sd } => cut(Normal::new(mean, sd).unwrap(), value, least),
        Distribution::StudentT { degrees, location, scale } => {
            cut(StudentsT::new(location, scale, degrees).unwrap(), value, least)
        }
        Distribution::Cauchy { location, scale } => cut(Cauchy::new(location, scale).unwrap(), value, least),
        Distribution::Exponential { rate } => cut(Exp::new(rate).unwrap(), value, least),
        Distribution::Gamma { shape, rate } => cut(Gamma::new(shape, rate).unwrap(), value, least),
        Distribution::InvGamma { shape, scale } => {
            cut(InverseGamma::new(shape, scale).unwrap(), value, least)
        }
        Distribution::Lognormal { location, scale } => {
            cut(LogNormal::new(location, scale).unwrap(), value, least)
        }
        Distribution::Beta { alpha, beta } => cut(Beta::new(alpha, beta).unwrap(), value, least),
        Distribution::UniformCorrelation | Distribution::Lkj { .. } => 0.0,
    }
}

/// `response ~ x + offset(z)`, with whichever group terms the model has, at some reported values.
struct Plain<'a> {
    model: &'a Regression,
    table: &'a Table,
    specification: &'a Specification,
    names: Vec<String>,
    values: Vec<f64>,
}

impl Plain<'_> {
    fn get(&self, name: &str) -> f64 {
        self.names.iter().position(|known| known == name).map_or(0.0, |index| self.values[index])
    }

    fn cell(&self, name: &str, row: usize) -> f64 {
        self.table.column(name).unwrap().as_numbers().unwrap()[row]
    }

    fn prior(&self) -> f64 {
        let (priors, mean) =
            (self.model.priors(), (0..ROWS).map(|row| self.cell("x", row)).sum::<f64>() / ROWS as f64);
        let (mut sum, mut thresholds) = (0.0, 0.0_f64);
        for (index, prior) in priors.iter().enumerate() {
            let (mut value, name) = (self.values[index], prior.name.as_str());
            if name.starts_with("threshold") {
                // In order, k independent draws have k! times their density.
                thresholds += 1.0;
                sum += thresholds.ln();
                value -= f64::from(prior.centred) * mean * self.get("x");
            } else if prior.centred {
                value += mean * self.values[index + 1];
            }
            let is_positive = name.starts_with("sd(") || ["sigma", "shape", "phi"].contains(&name);
            let least = if name == "nu" {
                1.0
            } else if is_positive {
                0.0
            } else {
                f64::NEG_INFINITY
            };
            sum += log_prior(prior.distribution, value, least);
        }
        let favours_zero =
            priors.iter().any(|prior| prior.distribution == Distribution::Lkj { concentration: 2.0 });
        for class in ["", "class[1]:", "class[2]:"] {
            sum += self.term(class, "g", favours_zero) + self.term(class, "h", favours_zero);
        }
        sum
    }

    /// The prior of a term's effects, and of its correlations: `lkj(2)` if it `favours_zero`, and otherwise `lkj(1)`.
    fn term(&self, class: &str, factor: &str, favours_zero: bool) -> f64 {
        let mut effects = Vec::from(["", "z:", "x:"].map(|slope| format!("{class}{slope}{factor}")));
        effects.retain(|effect| self.get(&format!("sd({effect})")) > 0.0);
        let size = effects.len();
        if size == 0 {
            return 0.0;
        }
        let correlations = Array2::from_shape_fn((size, size), |(i, j)| {
            if i == j { 1.0 } else { self.get(&format!("cor({}, {})", effects[i.min(j)], effects[i.max(j)])) }
        });
        let root = linalg::cholesky(&correlations).unwrap();
        let log_volume = root.diag().ln().sum();
        // The volumes of the sets of correlation matrices, and the integrals of the determinant over them.
        let mut sum = match favours_zero {
            false => -[1.0, 2.0, PI * PI / 2.0][size - 1].ln(),
            true => 2.0 * log_volume - [1.0, 4.0 / 3.0, 3.0 * PI * PI / 16.0][size - 1].ln(),
        };
        let sds = Vec::from_iter(effects.iter().map(|effect| self.get(&format!("sd({effect})"))));
        for level in self
            .names
            .iter()
            .filter_map(|name| name.strip_prefix(&effects[0]).filter(|rest| rest.starts_with('[')))
        {
            let mut own = Array2::from_shape_fn((size, 1), |(i, _)| {
                self.get(&format!("{}{level}", effects[i])) / sds[i]
            });
            linalg::solve_lower(&root, &mut own);
            sum -= 0.5 * (&own * &own).sum()
                + log_volume
                + sds.iter().map(|sd| (sd * TAU.sqrt()).ln()).sum::<f64>();
        }
        sum
    }

    fn eta(&self, class: &str, row: usize) -> f64 {
        let (x, z, get) =
            (self.cell("x", row), self.cell("z", row), |name: &str| self.get(&format!("{class}{name}")));
        let mut eta = get("Intercept") + get("x") * x;
        for factor in ["g", "h"] {
            let level = format!("{factor}[{}]", self.table.column(factor).unwrap().label(row).unwrap());
            eta += get(&level) + get(&format!("z:{level}")) * z + get(&format!("x:{level}")) * x;
        }
        eta
    }

    fn likelihood(&self, row: usize) -> f64 {
        let inverse = |eta: f64| match self.model.link() {
            Link::Identity => eta,
            Link::Log => eta.exp(),
            Link::Logit => 1.0 / (1.0 + (-eta).exp()),
            Link::Probit => Normal::standard().cdf(eta),
            Link::Cloglog => -(-eta.exp()).exp_m1(),
        };
        let (cell, eta) = (|name: &str| self.cell(name, row), self.eta("", row) + self.cell("z", row));
        let (mean, count, real) = (inverse(eta), cell("count") as u64, cell("real"));
        let [sigma, shape, phi, zi] = ["sigma", "shape", "phi", "zi"].map(|name| self.get(name));
        let inflated =
            |log: f64| if count == 0 { (zi + (1.0 - zi) * log.exp()).ln() } else { (1.0 - zi).ln() + log };
        let value = match self.specification.family {
            Family::Gaussian => Normal::new(mean, sigma).unwrap().ln_pdf(real),
            Family::Student => StudentsT::new(mean, sigma, self.get("nu")).unwrap().ln_pdf(real),
            Family::Lognormal => LogNormal::new(eta, sigma).unwrap().ln_pdf(real),
            Family::Gamma => Gamma::new(shape, shape / mean).unwrap().ln_pdf(cell("share")),
            Family::Beta => Beta::new(mean * phi, (1.0 - mean) * phi).unwrap().ln_pdf(cell("share")),
            Family::Bernoulli => Binomial::new(mean, 1).unwrap().ln_pmf(cell("event") as u64),
            Family::Binomial => Binomial::new(mean, count + cell("misses") as u64).unwrap().ln_pmf(count),
            Family::Poisson | Family::ZeroInflatedPoisson => {
                inflated(Poisson::new(mean).unwrap().ln_pmf(count))
            }
            Family::NegativeBinomial | Family::ZeroInflatedNegativeBinomial => {
                inflated(NegativeBinomial::new(shape, shape / (shape + mean)).unwrap().ln_pmf(count))
            }
            Family::Ordinal => {
                let below = |k: f64| match k {
                    0.0 | 5.0 => k / 5.0,
                    _ => inverse(self.get(&format!("threshold[{k}]")) - eta),
                };
                (below(cell("misses") + 1.0) - below(cell("misses"))).ln()
            }
            Family::Categorical => {
                let etas = [0, 1, 2].map(|k| self.eta(&format!("class[{k}]:"), row));
                etas[cell("class") as usize] - etas.iter().map(|eta| eta.exp()).sum::<f64>().ln()
            }
        };
        value * self.specification.weights.as_ref().map_or(1.0, |name| cell(name))
    }
}

#[test]
fn the_density_is_the_normalised_prior_times_the_likelihood_in_any_coordinates() {
    let (table, mut draw) = (table(ROWS, 3), uniform(4));
    let stated = ["b ~ student_t(4, 0.2, 0.5)", "Intercept ~ normal(1, 8)"];
    let variants: [(&str, Option<f64>, &[&str]); 7] = [
        ("", None, &[]),
        ("", Some(8.0), &[]),
        ("", None, &stated),
        ("+ (1 | g)", None, &["sd ~ student_t(3, 0.1, 1)", "b ~ cauchy(0, 2)"]),
        ("+ (z | g) + (1 | h)", Some(8.0), &["sd ~ normal(0.3, 2)", "cor ~ lkj(2)"]),
        ("+ (z + x | g)", None, &[stated[0], stated[1], "sd ~ gamma(2, 3)"]),
        ("+ (z + x | g) + (x | h)", None, &["sd ~ lognormal(-1, 0.7)", "cor ~ lkj(2)"]),
    ];
    let own = [
        ("sigma", "cauchy(0, 3)"),
        ("shape", "inv_gamma(3, 2)"),
        ("nu", "exponential(0.2)"),
        ("zi", "beta(2, 3)"),
    ];
    for (number, (family, link, response)) in FAMILIES.into_iter().enumerate() {
        for (variant, &(groups, prior_sd, priors)) in variants.iter().enumerate() {
            let offset = if family == Family::Categorical { "" } else { "+ offset(z)" };
            let formula = format!("{response} ~ x {offset} {groups}");
            let first = if family == Family::Ordinal { "threshold" } else { "Intercept" };
            let mut specification = Specification {
                link,
                prior_sd,
                priors: priors.iter().map(|prior| prior.replace("Intercept", first)).collect(),
                weights: ((number + variant) % 2 == 1).then(|| "weight".into()),
                ..Specification::new(&formula, family)
            };
            let mut model = Regression::new(&table, &specification).unwrap();
            if variant == 2 {
                let own = own.iter().filter(|(name, _)| model.names().iter().any(|known| known == name));
                specification.priors.extend(own.map(|(name, prior)| format!("{name} ~ {prior}")));
                model = Regression::new(&table, &specification).unwrap();
            }
            let observations = model.observations(&table).unwrap();
            for _ in 0..2 {
                let x: Vec<f64> = model.initial_point().iter().map(|x| x + 0.6 * (draw() - 0.5)).collect();
                let (names, values) = (model.names(), values(&model, &x));
                let plain =
                    Plain { model: &model, table: &table, specification: &specification, names, values };
                let mut rows = vec![0.0; ROWS];
                observations.log_likelihood(&plain.values, &mut rows);
                for (row, found) in rows.iter().enumerate() {
                    let expected = plain.likelihood(row);
                    assert!(
                        (found - expected).abs() < 1e-7,
                        "{specification:?}, row {row}: {found} against {expected}"
                    );
                }
                let expected = plain.prior() + rows.iter().sum::<f64>() + log_jacobian(&model, &x);
                let found =
                    model.log_density(&x, &mut x.clone()).unwrap() + model.omitted_constant(&[]).unwrap();
                assert!((found - expected).abs() < 1e-5, "{specification:?}: {found} against {expected}");
            }
        }
    }
}

/// With enough rows the factors' columns are looked up by pattern. Predictions multiply them out plainly.
#[test]
fn looked_up_columns_give_the_same_likelihood() {
    let (table, mut draw) = (table(1100, 5), uniform(6));
    let formula = "count ~ g * h + x + factor(misses) * factor(class) + z";
    let flat = Specification { prior_sd: Some(1e9), ..Specification::new(formula, Family::Poisson) };
    let model = Regression::new(&table, &flat).unwrap();
    let constants = [(); 3].map(|()| {
        let x: Vec<f64> = model.initial_point().iter().map(|x| x + 0.2 * (draw() - 0.5)).collect();
        let mut means = vec![0.0; table.rows()];
        model.predictions(&table).unwrap().evaluate(&x, &mut means).unwrap();
        let counts = table.column("count").unwrap().as_numbers().unwrap();
        let plain: f64 = counts.iter().zip(means).map(|(count, mean)| count * mean.ln() - mean).sum();
        model.log_density(&x, &mut x.clone()).unwrap() - plain
    });
    assert!(constants.iter().all(|constant| constant.abs() < 1e-8), "{constants:?}");
}
