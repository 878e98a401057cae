//! What each family takes as a response, and what it draws as one.

use ububu_core::{Quantities, Stream, Target};
use ububu_models::{Column, Family, Link, Regression, Specification, Table};

use crate::gradients::at;
use crate::simulate::{FAMILIES, refusal, table, values};

fn read(text: &str) -> Table {
    Table::read(text.replace(' ', "\n").as_bytes(), None).unwrap()
}

/// The means of predictive draws are the predictions. Each is a different piece of code.
#[test]
fn draws_have_the_predicted_means() {
    const DRAWS: usize = 1000;
    let (table, mut stream) = (table(70, 1), Stream::from_seed(2));
    let column = |name: &str| table.column(name).unwrap().as_numbers().unwrap();
    for (family, link, response) in FAMILIES {
        let specification =
            Specification { link, ..Specification::new(format!("{response} ~ x + (1 | h)"), family) };
        let model = Regression::new(&table, &specification).unwrap();
        let x = Vec::from_iter(model.initial_point().iter().map(|x| x + 0.3));
        let (observations, means) =
            (model.observations(&table).unwrap(), values(&model.predictions(&table).unwrap(), &x));
        let expected = |row: usize| match family {
            Family::Binomial => means[row] * (column("count")[row] + column("misses")[row]),
            Family::Categorical | Family::Ordinal => {
                means[row..].iter().step_by(70).zip(0..).map(|(p, k)| p * f64::from(k)).sum()
            }
            _ => means[row],
        };
        let (reported, mut drawn, mut gaps) = (values(&model, &x), vec![0.0; 70], Vec::new());
        for _ in 0..DRAWS {
            observations.draw(&reported, &mut stream, &mut drawn);
            gaps.extend(drawn.iter().enumerate().map(|(row, y)| y - expected(row)));
        }
        let z = gaps.iter().sum::<f64>() / gaps.iter().map(|gap| gap * gap).sum::<f64>().sqrt();
        assert!(z.abs() < 4.5, "{specification:?}: {z}");
    }
}

#[test]
fn a_whole_weight_repeats_its_row() {
    let rows = [
        (1.5, 0.2, "a", 2),
        (0.7, 0.9, "a", 1),
        (2.5, 0.4, "b", 3),
        (4.0, 0.1, "b", 1),
        (1.0, 0.6, "c", 2),
        (9.0, 0.5, "c", 0),
    ];
    let line = |&(y, x, g, w): &(f64, f64, &str, usize)| format!(" {y},{x},{g},{w}");
    let weighted = read(&format!("y,x,g,w{}", String::from_iter(rows.iter().map(line))));
    let repeated =
        read(&format!("y,x,g,w{}", String::from_iter(rows.iter().map(|row| line(row).repeat(row.3)))));
    let priors = vec!["sigma ~ exponential(1)".into()];
    let plain =
        Specification { priors, prior_sd: Some(3.0), ..Specification::new("y ~ x", Family::Gaussian) };
    let model = Regression::new(
        &weighted,
        &Specification { weights: Some("w".into()), formula: "y ~ . - g".into(), ..plain.clone() },
    )
    .unwrap();
    assert_eq!(model.notes(), ["dropped 1 row whose weight is 0"]);
    assert_eq!(model.observations(&weighted).unwrap().rows(), [0, 1, 2, 3, 4]);
    // Given sigma, the other coordinates are standard normal, so the evidence is an integral along its own.
    let evidence = |model: &Regression| {
        let density = |step: i32| {
            (at(model, &[0.0, 0.0, f64::from(step) * 0.01]).0 + model.omitted_constant(&[]).unwrap()).exp()
        };
        (-900..900).map(density).sum::<f64>()
    };
    let ratio = evidence(&model) / evidence(&Regression::new(&repeated, &plain).unwrap());
    assert!((ratio - 1.0).abs() < 1e-4, "{ratio}");
}

#[test]
fn the_binomial_family_takes_single_trials() {
    let [binomial, bernoulli] = [Family::Binomial, Family::Bernoulli]
        .map(|family| Regression::new(&table(50, 1), &Specification::new("event ~ x", family)).unwrap());
    assert_eq!(at(&binomial, &[0.3, -0.2]), at(&bernoulli, &[0.3, -0.2]));
}

/// A heavy-tailed prior lets the shape go far, and there the likelihood must level off at the Poisson's.
#[test]
fn a_huge_shape_gives_the_poisson_likelihood() {
    let table = table(200, 1);
    let model = |family, priors| {
        Regression::new(
            &table,
            &Specification { priors, prior_sd: Some(5.0), ..Specification::new("count ~ x", family) },
        )
    };
    let poisson = model(Family::Poisson, Vec::new()).unwrap();
    let other = model(Family::NegativeBinomial, vec!["shape ~ inv_gamma(1, 1)".into()]).unwrap();
    let limit = at(&poisson, &[2.0, 0.1]).0 + poisson.omitted_constant(&[]).unwrap();
    for log_shape in [25.0, 40.0, 200.0] {
        let (value, gradient) = at(&other, &[2.0, 0.1, log_shape]);
        assert!(
            (value + other.omitted_constant(&[]).unwrap() + log_shape - limit).abs() < 1e-5,
            "at {log_shape}"
        );
        assert!((gradient[2] + 1.0).abs() < 1e-5, "at {log_shape}");
    }
}

#[test]
fn ordinal_classes_are_in_the_order_given() {
    let words = read("y,x low,1 high,2 mid,3 low,4 high,6");
    let ordinal = |formula: &str| Specification::new(formula, Family::Ordinal);
    assert!(refusal(&words, &ordinal("y ~ x")).contains("levels = c("));
    let declared = Column::categories(&["low", "mid", "high"], [0, 2, 1, 0, 2]);
    let declared = Table::from_columns([("y", declared), ("x", words.column("x").unwrap().clone())]).unwrap();
    for (table, formula) in
        [(&words, "factor(y, levels = c('low', 'mid', 'high')) ~ x"), (&declared, "y ~ x")]
    {
        let model = Regression::new(table, &ordinal(formula)).unwrap();
        assert_eq!(model.names(), ["x", "threshold[1]", "threshold[2]"]);
        assert_eq!(model.notes(), ["the order of y is low < mid < high"]);
        assert_eq!(model.observations(table).unwrap().response(), [0.0, 2.0, 1.0, 0.0, 2.0]);
    }
    let numbered = Regression::new(&read("y,x 10,1 9,2 -1,3 9,4"), &ordinal("y ~ x")).unwrap();
    assert_eq!(numbered.notes(), ["the order of y is -1 < 9 < 10"]);
    assert!(refusal(&read("y,x 10+,1 2-9,2 0-1,3"), &ordinal("y ~ x")).contains("is not known"));
}

#[test]
fn bad_responses_and_weights_are_refused_with_the_cause() {
    let table = read("y,x,w,k 0,1,1,3 0.5,2,-1,3 1,3,2,3 2,5,0,3 0.2,4,1,3 0.4,7,1,4");
    let of = |formula: &str, family| Specification::new(formula, family);
    let weighted = |name: &str| Specification { weights: Some(name.into()), ..of("y ~ x", Family::Gaussian) };
    let prior = |family, prior: &str| Specification { priors: vec![prior.into()], ..of("k ~ x", family) };
    for (specification, cause) in [
        (
            of("y ~ x", Family::Gamma),
            "'y' is 0 in row 1 (line 2), but the gamma family needs positive numbers",
        ),
        (of("y ~ x", Family::Lognormal), "needs positive numbers"),
        (of("y ~ x", Family::Beta), "strictly between 0 and 1"),
        (of("y ~ x", Family::ZeroInflatedPoisson), "'y' is 0.5 in row 2"),
        (of("k ~ x", Family::Student), "most of the responses are 3"),
        (of("k ~ 0 + x", Family::Ordinal), "cannot be left out"),
        (
            Specification { link: Some(Link::Log), ..of("I(-y) ~ x", Family::Gaussian) },
            "positive under the log link",
        ),
        (weighted("w"), "'w' is -1 in row 2"),
        (weighted("W"), "no column 'W' for the weights; did you mean 'w'?"),
        (prior(Family::Ordinal, "threshold[1] ~ normal(0, 1)"), "share one prior"),
        (prior(Family::ZeroInflatedPoisson, "zi ~ normal(0, 1)"), "is beta"),
        (prior(Family::NegativeBinomial, "shape ~ inv_gamma(0.01, 0.01)"), "too far out"),
    ] {
        let message = refusal(&table, &specification);
        assert!(message.contains(cause), "expected {cause} in {message}");
    }
    assert!("weibull".parse::<Family>().unwrap_err().to_string().contains("`ububu::brm`"));
}

/// These coefficients are too many to whiten with the effects. If their own map grew with an sd in every direction,
/// its Jacobian would feign a mode where that sd is huge.
#[test]
fn tight_data_with_many_coefficients_start_at_the_true_sds() {
    for (family, seed) in [Family::Gaussian, Family::Gamma]
        .into_iter()
        .flat_map(|family| (1..5).map(move |seed| (family, seed)))
    {
        let formula = "real ~ x * g * h + (1 | misses) + (z | class)";
        let specification = Specification { link: Some(Link::Log), ..Specification::new(formula, family) };
        let model = Regression::new(&table(100, seed), &specification).unwrap();
        let start = model.names().into_iter().zip(values(&model, &model.initial_point()));
        // The log of the response has an sd of 0.1.
        for (name, sd) in start.filter(|(name, _)| name.starts_with("sd(")) {
            assert!(sd < 0.5, "{family}, seed {seed}: {name} is {sd}");
        }
    }
}
