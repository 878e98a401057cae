//! Gaussian mixed models with uneven groups, and with signal from faint to huge.

use std::f64::consts::TAU;

use ububu_core::{Quantities, Stream, Target};
use ububu_models::{Column, Distribution, Family, Regression, Specification, Table};

use crate::densities::log_jacobian;
use crate::gradients::{at, check_gradient};
use crate::simulate::values;

/// Two grouping factors, `a` and `b`, whose effects have these sds in units of sigma.
#[derive(Clone, Copy, Debug)]
struct Layout {
    rows: usize,
    groups: [usize; 2],
    sds: [f64; 2],
    nested: bool,
}

impl Layout {
    /// A table with the response `y` and a predictor `x`.
    fn table(self, seed: u64) -> Table {
        let mut stream = Stream::from_seed(seed);
        // Every group has a row, and the first ones have many more than the last.
        let mut codes = self.groups.map(|count| {
            let code =
                |row| if row < count { row } else { (stream.uniform().powi(2) * count as f64) as usize };
            Vec::from_iter((0..self.rows).map(code))
        });
        if self.nested {
            codes[0] = Vec::from_iter(codes[1].iter().map(|code| code % self.groups[0]));
        }
        let x = Vec::from_iter((0..self.rows).map(|_| stream.normal()));
        let mut y = Vec::from_iter(x.iter().map(|x| 0.5 * x + stream.normal()));
        for ((codes, count), sd) in codes.iter().zip(self.groups).zip(self.sds) {
            let effects = Vec::from_iter((0..count).map(|_| sd * stream.normal()));
            y.iter_mut().zip(codes).for_each(|(y, &code)| *y += effects[code]);
        }
        let [a, b] = codes.map(|codes| Column::labels(codes.iter().map(|code| format!("g{code}"))));
        Table::from_columns([("y", Column::numbers(y)), ("x", Column::numbers(x)), ("a", a), ("b", b)])
            .unwrap()
    }
}

fn model(table: &Table, formula: &str) -> Regression {
    Regression::new(table, &Specification::new(formula, Family::Gaussian)).unwrap()
}

/// The intercept can trade with the effects at no cost in fit, and far along that ridge only rounding is left
/// of the sufficient statistics. A sum of squares that came out negative would make a small sigma irresistible.
#[test]
fn no_distant_point_beats_the_posterior() {
    let table = Layout { rows: 120, groups: [4, 18], sds: [1.0; 2], nested: false }.table(1);
    let mut stream = Stream::from_seed(2);
    for formula in ["y ~ x + (1 | b)", "y ~ x + (x | b)", "y ~ x + (1 | a) + (1 | b)"] {
        let model = model(&table, formula);
        let (top, mut finite) = (at(&model, &model.initial_point()).0, 0);
        for _ in 0..4000 {
            let mut x = model.initial_point();
            for entry in &mut x[..model.priors().len()] {
                *entry += stream.normal() * 10f64.powf(4.0 * stream.uniform());
            }
            let value = at(&model, &x).0;
            finite += usize::from(value.is_finite());
            assert!(value.is_nan() || value < top + 5.0, "{formula}: {value} at {x:?}");
        }
        assert!(finite > 400, "{formula}: {finite}");
    }
}

/// The effects are 10⁹ times the noise, so the sum of squares is 10⁻¹⁸ of the response's.
#[test]
fn a_huge_signal_leaves_the_noise_measurable() {
    let layout = |sd| Layout { rows: 400, groups: [2, 40], sds: [0.0, sd], nested: false };
    let [plain, huge] = [1e3, 1e9].map(|sd| {
        let model = model(&layout(sd).table(3), "y ~ x + (1 | b)");
        let (mut x, mut values) = (model.initial_point(), vec![0.0; model.dim()]);
        model.evaluate(&x, &mut values).unwrap();
        let effects = model.priors().len();
        x[effects..].fill(1.0);
        // The last term's coordinates are standard normal given the rest.
        assert!(at(&model, &x).1[effects..].iter().all(|slope| (slope + 1.0).abs() < 1e-3));
        values[model.names().iter().position(|name| name == "sigma").unwrap()]
    });
    // The two tables have the same noise, and sigma's posterior sd is 0.04.
    assert!((plain - huge).abs() < 0.01, "{plain} against {huge}");
}

/// Every pairing of faint, plain and huge signals.
fn signals() -> impl Iterator<Item = [f64; 2]> {
    [0.01, 1.0, 100.0].into_iter().flat_map(|a| [0.01, 1.0, 100.0].map(|b| [a, b]))
}

/// Standard normal coordinates, and how far the density's gradient in each of those that are not scales is from a
/// standard normal's.
fn score_residuals(model: &Regression, stream: &mut Stream) -> Vec<f64> {
    let x = Vec::from_iter(model.initial_point().iter().map(|x| x + stream.normal()));
    let (gradient, scales) = (at(model, &x).1, 2..model.priors().len());
    (0..x.len()).filter(|index| !scales.contains(index)).map(|index| gradient[index] + x[index]).collect()
}

#[test]
fn few_or_nested_groups_are_standard_normal_at_any_scales() {
    let mut stream = Stream::from_seed(4);
    for (groups, nested) in
        [([3, 4], false), ([12, 30], false), ([3, 1000], false), ([3, 9], true), ([200, 1000], true)]
    {
        for sds in signals() {
            let layout = Layout { rows: 5 * groups[1] + 20, groups, sds, nested };
            let table = layout.table(stream.index(1000) as u64);
            for formula in ["y ~ x + (1 | a) + (1 | b)", "y ~ x + (x | a) + (1 | b)"] {
                let residuals = score_residuals(&model(&table, formula), &mut stream);
                assert!(residuals.iter().all(|residual| residual.abs() < 1e-3), "{formula}, {layout:?}");
            }
        }
    }
}

/// With about two rows in a group, crossed terms form long chains, along which effects can trade with each other.
#[test]
fn thinly_crossed_groups_are_standard_normal_at_any_scales() {
    let mut stream = Stream::from_seed(9);
    for rows in [450, 700] {
        let table = Layout { rows, groups: [150, 200], sds: [100.0; 2], nested: false }.table(10);
        let residuals = score_residuals(&model(&table, "y ~ x + (1 | a) + (1 | b)"), &mut stream);
        assert!(residuals.iter().all(|residual| residual.abs() < 1e-3), "{rows} rows");
    }
}

/// Here the map is approximate. Its worst direction is the mean of the first term's effects, which the second term
/// can make up for: a step of one unit along it must take that mean as far as its posterior sd.
#[test]
fn many_crossed_groups_are_nearly_standard_normal() {
    let mut stream = Stream::from_seed(5);
    for sds in signals() {
        let layout = Layout { rows: 3000, groups: [200, 300], sds, nested: false };
        let model = model(&layout.table(stream.index(1000) as u64), "y ~ x + (1 | a) + (1 | b)");
        let residuals = score_residuals(&model, &mut stream);
        let size = (residuals.iter().map(|residual| residual * residual).sum::<f64>()
            / residuals.len() as f64)
            .sqrt();
        assert!(size < 0.4, "{layout:?}: {size}");

        let (start, effects) = (model.initial_point(), model.priors().len()..model.priors().len() + 200);
        let centre = values(&model, &start);
        let mean_shift = |index: usize| {
            let mut x = start.clone();
            x[index] += 1.0;
            let values = values(&model, &x);
            effects.clone().map(|effect| values[effect] - centre[effect]).sum::<f64>() / 200.0
        };
        let sd = (0..2).chain(effects.clone()).map(|index| mean_shift(index).powi(2)).sum::<f64>().sqrt();
        // The intercept's prior is wide, so the data say nothing of that mean.
        let ratio = sd / (centre[3] / 200f64.sqrt());
        assert!((0.8..1.25).contains(&ratio), "{layout:?}: {ratio}");
    }
}

/// Models too large for one factor: with no term in it, with the smallest term, and with all but the coefficients.
#[test]
fn large_models_have_their_density_and_gradient() {
    let mut stream = Stream::from_seed(6);
    let table = Layout { rows: 900, groups: [110, 120], sds: [3.0, 2.0], nested: false }.table(7);
    let (x, y) = (table.column("x").unwrap(), table.column("y").unwrap());
    let few = |count: usize| Column::labels((0..900).map(|row| format!("g{}", row * row / 7 % count)));
    let others = ["a", "b"].map(|name| (name, table.column(name).unwrap().clone()));
    let own = [("x", x.clone()), ("y", y.clone()), ("c", few(3)), ("d", few(11))];
    let table = Table::from_columns(own.into_iter().chain(others)).unwrap();
    for right in ["x + (1 | a) + (1 | b)", "x + (x || a) + (1 | b) + (1 | c)", "a + (1 | c / d)"] {
        let specification = Specification {
            prior_sd: Some(5.0),
            ..Specification::new(format!("y ~ {right}"), Family::Gaussian)
        };
        let model = Regression::new(&table, &specification).unwrap();
        // The start is near the top, where the coordinates have unit sds.
        assert!(at(&model, &model.initial_point()).1.iter().all(|slope| slope.abs() < 3.0), "{right}");
        let (names, predictions) = (model.names(), model.predictions(&table).unwrap());
        let constants = [(); 3].map(|()| {
            let x = Vec::from_iter(model.initial_point().iter().map(|x| x + stream.normal()));
            check_gradient(&model, &x);
            let (values, mut means) = (values(&model, &x), vec![0.0; 900]);
            predictions.evaluate(&x, &mut means).unwrap();
            let get = |name: &str| values[names.iter().position(|known| known == name).unwrap()];
            let normal = |value: f64, sd: f64| -0.5 * (value / sd).powi(2) - (sd * TAU.sqrt()).ln();
            let residuals = y.as_numbers().unwrap().iter().zip(means).map(|(y, mean)| y - mean);
            let mut plain: f64 = residuals.map(|residual| normal(residual, get("sigma"))).sum();
            for (index, (name, &value)) in names.iter().zip(&values).enumerate() {
                plain += match model.priors().get(index).map(|prior| prior.distribution) {
                    Some(Distribution::Exponential { rate }) => rate.ln() - rate * value,
                    Some(_) => normal(value, 5.0),
                    None => normal(value, get(&format!("sd({})", name.split_once('[').unwrap().0))),
                };
            }
            at(&model, &x).0 + model.omitted_constant(&[]).unwrap() - plain - log_jacobian(&model, &x)
        });
        assert!(constants.iter().all(|constant| constant.abs() < 1e-4), "{right}: {constants:?}");
    }
}

/// A narrow prior at zero can hold the slope while sigma takes the strain, or give way to the data.
#[test]
fn the_modes_of_a_contradicted_prior_are_offered() {
    let table = Layout { rows: 2000, groups: [4, 18], sds: [1.0; 2], nested: false }.table(8);
    for formula in ["y ~ x", "y ~ x + (1 | b)", "y ~ x + (1 | a) + (1 | b)"] {
        assert!(model(&table, formula).other_starts().is_empty());
        let priors = vec!["x ~ student_t(3, 0, 0.001)".into()];
        let model = Regression::new(
            &table,
            &Specification { priors, ..Specification::new(formula, Family::Gaussian) },
        )
        .unwrap();
        let slope = |x: &Vec<f64>| values(&model, x)[1];
        assert!((slope(&model.initial_point()) - 0.5).abs() < 0.15, "{formula}");
        assert!(model.other_starts().iter().any(|start| slope(start).abs() < 0.005), "{formula}");
    }
}
