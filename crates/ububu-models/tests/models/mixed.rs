//! Gaussian mixed models with uneven groups, and with signal from faint to huge.

use ububu_core::{Quantities, Stream, Target};
use ububu_models::{Column, Family, Regression, Specification, Table};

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

fn at(model: &Regression, x: &[f64]) -> (f64, Vec<f64>) {
    let mut gradient = vec![f64::NAN; x.len()];
    (model.log_density(x, &mut gradient).unwrap(), gradient)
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
        assert!(finite > 1000, "{formula}: {finite}");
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
