//! Under the default priors, what the data determine is what least squares and maximum likelihood give.

use serde_json::Value;
use ububu::base::{Stream, linalg};
use ububu::ndarray::{Array1, Array2};

use crate::support::{Folder, figures};

/// The manual's promise, in posterior sds.
const QUARTER: f64 = 0.25;

/// A table of `g`, `x` and `y`, in which `g` takes turns at three labels.
struct Data {
    x: Vec<f64>,
    y: Vec<f64>,
}

impl Data {
    fn new(rows: usize, x: impl Fn(usize) -> f64, y: impl Fn(usize, f64, &mut Stream) -> f64) -> Self {
        let (x, mut stream) = (Vec::from_iter((0..rows).map(x)), Stream::from_seed(1));
        Self { y: x.iter().enumerate().map(|(row, &x)| y(row % 3, x, &mut stream)).collect(), x }
    }

    /// The result of a fit that predicts every seventh row. `block` puts each ten rows in a group.
    fn fit(&self, options: &str) -> Value {
        let line = |row: usize| {
            format!("{},b{},{},{}\n", ["a", "b", "c"][row % 3], row / 10, self.x[row], self.y[row])
        };
        let table = |step| {
            "g,block,x,y\n".to_owned() + &(0..self.y.len()).step_by(step).map(line).collect::<String>()
        };
        let folder = Folder::new();
        folder.write("data.csv", table(1));
        folder.write("new.csv", table(7));
        folder.run(&format!("ububu fit data.csv --predict new.csv --seed 1 --json out.json {options}"), 0);
        folder.json("out.json")
    }

    /// The means that maximise the likelihood, by Newton's method on a well-scaled `basis` of the design.
    fn fitted(&self, family: &str, basis: impl Fn(usize, f64) -> Vec<f64>) -> Array1<f64> {
        let rows: Vec<Vec<f64>> = self.x.iter().enumerate().map(|(row, &x)| basis(row % 3, x)).collect();
        let design = Array2::from_shape_fn((rows.len(), rows[0].len()), |(row, column)| rows[row][column]);
        let y = Array1::from(self.y.clone());
        let mean_and_variance = |eta: &Array1<f64>| match family {
            "gaussian" => (eta.clone(), Array1::ones(eta.len())),
            "poisson" => (eta.exp(), eta.exp()),
            _ => {
                let p = 1.0 / (1.0 + (-eta).exp());
                (p.clone(), &p * (1.0 - &p))
            }
        };
        let mut eta = if family == "poisson" { (&y + 0.5).ln() } else { Array1::zeros(y.len()) };
        for _ in 0..30 {
            let (mean, variance) = mean_and_variance(&eta);
            let weighted = &design.t() * &variance;
            let inverse = linalg::map_eigenvalues(&weighted.dot(&design), &f64::recip).unwrap();
            eta = design.dot(&inverse.dot(&weighted.dot(&(&eta + (&y - mean) / variance))));
        }
        mean_and_variance(&eta).0
    }

    /// The largest distance of a prediction from maximum likelihood, in posterior sds.
    fn gap(&self, family: &str, options: &str, basis: impl Fn(usize, f64) -> Vec<f64>) -> f64 {
        let result = self.fit(&format!("--family {family} {options}"));
        let gap = |(index, fitted): (usize, &f64)| {
            let name = format!("prediction[{}]", index + 1);
            let prediction = figures(&result, &name);
            (prediction("mean") - fitted).abs() / prediction("sd")
        };
        self.fitted(family, basis).iter().step_by(7).enumerate().map(gap).fold(0.0, f64::max)
    }

    /// Checks that the defaults keep the promise.
    fn check(&self, family: &str, formula: &str, basis: impl Fn(usize, f64) -> Vec<f64>) {
        let gap = self.gap(family, &format!("--formula '{formula}'"), &basis);
        assert!(gap < QUARTER, "{formula}: {gap}");
    }

    /// Checks too that the usual priors, never widened, would break it.
    fn check_widened(&self, family: &str, formula: &str, basis: impl Fn(usize, f64) -> Vec<f64>) {
        self.check(family, formula, &basis);
        let gap = self.gap(family, &format!("--formula '{formula}' --legacy-rules"), &basis);
        assert!(gap > 2.0 * QUARTER, "{formula}: {gap}");
    }
}

fn poisson(mean: f64, stream: &mut Stream) -> f64 {
    let (mut time, mut count) = (-stream.uniform().ln(), 0.0);
    while time < mean {
        (time, count) = (time - stream.uniform().ln(), count + 1.0);
    }
    count
}

fn year(row: usize) -> f64 {
    1990.0 + (row / 3 % 20) as f64
}

fn indicators(group: usize, _: f64) -> Vec<f64> {
    (0..3).map(|level| f64::from(level == group)).collect()
}

/// An intercept and a slope in the year for each group.
fn lines(group: usize, year: f64) -> Vec<f64> {
    indicators(group, year).into_iter().flat_map(|is| [is, is * (year - 2000.0)]).collect()
}

fn trend(group: usize, year: f64) -> f64 {
    [0.02, 0.1, -0.08][group] * (year - 2000.0)
}

#[test]
fn means_far_from_zero_without_an_intercept() {
    let data = Data::new(24, year, |group, _, stream| [36.6, 37.0, 37.9][group] + 0.25 * stream.normal());
    data.check_widened("gaussian", "y ~ 0 + g", indicators);
    let data = Data::new(60, year, |group, year, stream| 1e4 + trend(group, year) + 0.01 * stream.normal());
    data.check("gaussian", "y ~ 0 + g / x", lines);
}

#[test]
fn an_interaction_with_a_year() {
    let data = Data::new(120, year, |group, year, stream| trend(group, year) + stream.normal());
    data.check_widened("gaussian", "y ~ x * g", lines);
    let data = Data::new(240, year, |group, year, stream| poisson(3.0 * trend(group, year).exp(), stream));
    data.check_widened("poisson", "y ~ x * g", lines);
    let event = |group, year, stream: &mut Stream| {
        f64::from(stream.uniform() * (1.0 + trend(group, year).exp()) < 1.0)
    };
    Data::new(600, year, event).check_widened("bernoulli", "y ~ x * g", lines);
}

#[test]
fn raw_powers() {
    let data = Data::new(120, |row| row as f64 / 2.0, |_, x, stream| (x / 6.0).sin() + 0.3 * stream.normal());
    let powers = |_, x: f64| (0..6).map(|power| (x / 30.0 - 1.0).powi(power)).collect();
    data.check_widened("gaussian", "y ~ x + I(x^2) + I(x^3) + I(x^4) + I(x^5)", powers);
    let data =
        Data::new(120, year, |_, year, stream| ((year - 2000.0) / 8.0).powi(2) + 0.3 * stream.normal());
    data.check_widened("gaussian", "y ~ x + I(x^2)", |_, year| {
        (0..3).map(|power| (year - 2000.0).powi(power)).collect()
    });
}

/// The line cannot reach the response, so sigma is many times the response's sd.
#[test]
fn a_line_through_the_origin() {
    let data = Data::new(60, |row| row as f64, |_, _, stream| 100.0 + stream.normal());
    data.check("gaussian", "y ~ 0 + x", |_, x| vec![x]);
    let residuals = data.fitted("gaussian", |_, x| vec![x]) - Array1::from(data.y.clone());
    let result = data.fit("--formula 'y ~ 0 + x'");
    let sigma = figures(&result, "sigma");
    assert!((sigma("median") - (residuals.pow2().sum() / 59.0).sqrt()).abs() < QUARTER * sigma("sd"));
}

#[test]
fn counts_in_the_thousands() {
    let data = Data::new(40, year, |_, _, stream| poisson(5000.0, stream));
    let result = data.fit("--formula 'y ~ 1' --family negative-binomial");
    // The Poisson's own sd is the least possible, and 40 rows cannot rule out a little more.
    let ratio = figures(&result, "Intercept")("sd") * data.y.iter().sum::<f64>().sqrt();
    assert!((1.0..1.4).contains(&ratio), "{ratio}");

    // With the shape 1, the mean of the counts is still the estimate of maximum likelihood.
    let data = Data::new(20, year, |_, _, stream| poisson(-5000.0 * stream.uniform().ln(), stream));
    let result = data.fit("--formula 'y ~ 1' --family negative-binomial");
    let intercept = figures(&result, "Intercept");
    assert!(
        (intercept("median") - (data.y.iter().sum::<f64>() / 20.0).ln()).abs() < QUARTER * intercept("sd")
    );
}

/// In a balanced design the groups' means are a normal sample, whose mean and sd are the estimates.
#[test]
fn groups_far_from_zero_or_far_apart() {
    let level = |row: usize| 9.0 + 2.5 * (2.0 * (row / 10) as f64).sin();
    let data = Data::new(120, level, |_, level, stream| {
        (level.exp() + (0.5 * level).exp() * stream.normal()).round()
    });
    let levels = Array1::from_iter((0..12).map(|block| level(10 * block)));
    let result = data.fit("--formula 'y ~ (1 | block)' --family poisson");
    let intercept = figures(&result, "Intercept");
    assert!((intercept("mean") - levels.mean().unwrap()).abs() < QUARTER * intercept("sd"));

    let data = Data::new(120, level, |_, level, stream| 100.0 + level + 0.1 * stream.normal());
    let result = data.fit("--formula 'y ~ 0 + (1 | block)'");
    let sd = figures(&result, "sd(block)");
    assert!((sd("median") - (levels + 100.0).pow2().mean().unwrap().sqrt()).abs() < QUARTER * sd("sd"));
}

#[test]
fn separation_keeps_the_usual_priors() {
    let data = Data::new(30, year, |_, year, _| f64::from(year > 1993.0));
    let result = data.fit("--formula 'y ~ x' --family bernoulli");
    let sd = result["regression"]["priors"][1]["sd"].as_f64().unwrap();
    assert!((sd * Array1::from(data.x).std(1.0) - 2.5).abs() < 1e-9);

    // One cell of an interaction has no events.
    let x = |row: usize| (row % 2) as f64;
    let data =
        Data::new(240, x, |group, x, stream| f64::from(stream.uniform() < 0.5 && (group, x) != (2, 1.0)));
    let result = data.fit("--formula 'y ~ g * x' --family bernoulli");
    let column = Array1::from_shape_fn(240, |row| f64::from(row % 6 == 5));
    assert!((result["regression"]["priors"][5]["sd"].as_f64().unwrap() * column.std(1.0) - 2.5).abs() < 1e-9);
}

#[test]
fn an_empty_cell_is_fitted_and_named() {
    // Group c has only the first value of x.
    let x = |row: usize| f64::from(row % 3 < 2 && row % 2 == 1);
    let cells = |group: usize, x: f64| (0..5).map(|cell| f64::from(cell == 2 * group + x as usize)).collect();
    for family in ["gaussian", "poisson"] {
        let data = Data::new(120, x, |group, x, stream| poisson(5.0 + group as f64 + 3.0 * x, stream));
        data.check(family, "y ~ g * factor(x)", cells);
        let result = data.fit(&format!("--formula 'y ~ g * factor(x)' --family {family}"));
        assert!(result["messages"].to_string().contains("what they would hold: 'g[c]:x[1]'"));
        let prior = result["regression"]["priors"][5]["sd"].as_f64().unwrap();
        assert!((figures(&result, "g[c]:x[1]")("sd") / prior - 1.0).abs() < 0.05);
    }
}
