//! The density in the chains' coordinates against the model written out plainly.
//!
//! Whatever map leads from the coordinates to the reported parameters, the density must be the plain posterior
//! of those parameters times the map's Jacobian, which is found here by differences.

use ndarray::Array2;
use statrs::distribution::{
    Binomial, Continuous, ContinuousCDF, Discrete, Exp, NegativeBinomial, Normal, Poisson, StudentsT,
};
use ububu_core::{Quantities, Target, linalg};
use ububu_models::{Distribution, Family, Link, Regression, Specification, Table};

use crate::simulate::{FAMILIES, table, uniform};

const ROWS: usize = 70;

pub fn reported(model: &Regression, x: &[f64]) -> Vec<f64> {
    let mut values = x.to_vec();
    model.evaluate(x, &mut values).unwrap();
    values
}

pub fn log_jacobian(model: &Regression, x: &[f64]) -> f64 {
    let mut jacobian = Array2::zeros((x.len(), x.len()));
    for (coordinate, mut row) in jacobian.rows_mut().into_iter().enumerate() {
        let [above, below] = [1e-5, -1e-5].map(|step| {
            let mut x = x.to_vec();
            x[coordinate] += step;
            ndarray::Array1::from(reported(model, &x))
        });
        row.assign(&((above - below) / 2e-5));
    }
    linalg::cholesky(&linalg::product(&jacobian, &jacobian.t())).unwrap().diag().mapv(f64::ln).sum()
}

/// The log posterior of `response ~ x + offset(z)`, with whichever group terms the model has.
fn plain_posterior(model: &Regression, table: &Table, family: Family, values: &[f64]) -> f64 {
    let names = model.names();
    let get = |name: &str| names.iter().position(|known| known == name).map_or(0.0, |index| values[index]);
    let column = |name: &str| table.column(name).unwrap().as_numbers().unwrap();
    let (x, z, mut sum) = (column("x"), column("z"), 0.0);
    for (index, prior) in model.priors().iter().enumerate() {
        let value = values[index]
            + if prior.centred { values[index + 1] * x.iter().sum::<f64>() / ROWS as f64 } else { 0.0 };
        sum += match prior.distribution {
            Distribution::Normal { mean, sd } => Normal::new(mean, sd).unwrap().ln_pdf(value),
            Distribution::StudentT { degrees, location, scale } => {
                StudentsT::new(location, scale, degrees).unwrap().ln_pdf(value)
            }
            Distribution::Exponential { rate } => Exp::new(rate).unwrap().ln_pdf(value),
            Distribution::UniformCorrelation => 0.0,
        };
    }
    for factor in ["g", "h"] {
        let effects: Vec<String> = ["", "z:", "x:"].iter().map(|slope| format!("{slope}{factor}")).collect();
        let effects: Vec<&String> =
            effects.iter().filter(|effect| get(&format!("sd({effect})")) > 0.0).collect();
        let covariance = Array2::from_shape_fn((effects.len(), effects.len()), |(i, j)| {
            let (a, b) = (effects[i.min(j)], effects[i.max(j)]);
            get(&format!("sd({a})"))
                * get(&format!("sd({b})"))
                * if i == j { 1.0 } else { get(&format!("cor({a}, {b})")) }
        });
        for level in
            names.iter().filter_map(|name| name.strip_prefix(factor).filter(|rest| rest.starts_with('[')))
        {
            let root = linalg::cholesky(&covariance).unwrap();
            let mut own =
                Array2::from_shape_fn((effects.len(), 1), |(i, _)| get(&format!("{}{level}", effects[i])));
            linalg::solve_lower(&root, &mut own);
            sum -= 0.5 * (&own * &own).sum() + root.diag().mapv(f64::ln).sum();
        }
    }
    for row in 0..ROWS {
        let mut eta = get("Intercept") + get("x") * x[row] + z[row];
        for factor in ["g", "h"] {
            let level = format!("{factor}[{}]", table.column(factor).unwrap().label(row).unwrap());
            eta += get(&level) + get(&format!("z:{level}")) * z[row] + get(&format!("x:{level}")) * x[row];
        }
        let p = if model.link() == Link::Probit {
            Normal::standard().cdf(eta)
        } else {
            1.0 / (1.0 + (-eta).exp())
        };
        let (count, shape) = (column("count")[row] as u64, get("shape"));
        sum += match family {
            Family::Gaussian => Normal::new(eta, get("sigma")).unwrap().ln_pdf(column("real")[row]),
            Family::Bernoulli => Binomial::new(p, 1).unwrap().ln_pmf(column("event")[row] as u64),
            Family::Binomial => Binomial::new(p, count + column("misses")[row] as u64).unwrap().ln_pmf(count),
            Family::Poisson => Poisson::new(eta.exp()).unwrap().ln_pmf(count),
            Family::NegativeBinomial => {
                NegativeBinomial::new(shape, shape / (shape + eta.exp())).unwrap().ln_pmf(count)
            }
            Family::Categorical => {
                let etas = [0, 1, 2]
                    .map(|k| get(&format!("class[{k}]:Intercept")) + get(&format!("class[{k}]:x")) * x[row]);
                etas[column("class")[row] as usize] - etas.iter().map(|eta| eta.exp()).sum::<f64>().ln()
            }
        };
    }
    sum
}

#[test]
fn the_coordinates_never_change_the_model() {
    let (table, mut draw) = (table(ROWS, 3), uniform(4));
    let stated = ["x ~ student_t(4, 0.2, 0.5)", "Intercept ~ normal(1, 8)"].map(String::from);
    let variants: [(&str, Option<f64>, &[String]); 7] = [
        ("", None, &[]),
        ("", Some(8.0), &[]),
        ("", None, &stated),
        ("+ (1 | g)", None, &["sd(g) ~ student_t(3, 0.1, 1)".into()]),
        ("+ (z | g) + (1 | h)", Some(8.0), &["sd(z:g) ~ normal(0, 2)".into()]),
        ("+ (z + x | g)", None, &stated),
        ("+ (z + x | g) + (x | h)", None, &stated),
    ];
    for (family, link, response) in FAMILIES {
        let categorical = family == Family::Categorical;
        for (groups, prior_sd, priors) in &variants[..if categorical { 2 } else { 7 }] {
            let formula = format!("{response} ~ x {} {groups}", if categorical { "" } else { "+ offset(z)" });
            let specification = Specification {
                link,
                prior_sd: *prior_sd,
                priors: priors.to_vec(),
                ..Specification::new(&formula, family)
            };
            let model = Regression::new(&table, &specification).unwrap();
            let constants = [(); 3].map(|()| {
                let x: Vec<f64> = model.initial_point().iter().map(|x| x + draw() - 0.5).collect();
                let plain = plain_posterior(&model, &table, family, &reported(&model, &x));
                model.log_density(&x, &mut x.clone()).unwrap() - plain - log_jacobian(&model, &x)
            });
            assert!(
                constants.iter().all(|constant| (constant - constants[0]).abs() < 1e-5),
                "{formula}: {constants:?}"
            );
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
