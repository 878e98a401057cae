//! Each layer's inverse, Jacobian and pulled-back gradient, against differences, on layers drawn at random.

use ndarray::{Array2, ArrayRef2};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ububu_core::linalg::{cholesky, product};
use ububu_core::{Stream, single};

use crate::atoms::{Atom, Hub, Shape};
use crate::centring::{Centring, Scale};
use crate::conditional::Latent;
use crate::elimination::Elimination;
use crate::local::{Child, Law, PARENTS, Parent};
use crate::{Conditional, Layer, Local, Marginals, Spline, Transport};

const HUBS: usize = 2;
const STEP: f64 = 1e-5;

/// The hubs come first. Every kind of shape has an atom, and the diagonal outweighs the rest.
fn conditional(dim: usize, stream: &mut Stream) -> Conditional {
    let count = dim - HUBS;
    let rows_below = |column| (column as u32 + 1..count as u32).filter(|_| stream.uniform() < 0.3).collect();
    let elimination = Elimination::new((0..count).map(rows_below).collect(), usize::MAX).unwrap();
    let atoms = vec![
        Atom::default(),
        Atom(vec![(0, Shape::Exponential { rate: -1.0 })]),
        Atom(vec![(0, Shape::Logistic { power: 2 }), (1, Shape::Correlation { tanh: 1, sech: 1 })]),
        Atom(vec![(0, Shape::Power { power: 2 }), (1, Shape::Correlation { tanh: 2, sech: 0 })]),
    ];
    let mut coefficients =
        Vec::from_iter((0..elimination.entries() * atoms.len()).map(|_| 0.05 * stream.normal()));
    for column in 0..count {
        coefficients[elimination.entry(column, column) * atoms.len()..][..2].fill(3.0);
    }
    let latent =
        |k| Latent { coordinate: dim - 1 - k, centre: stream.normal(), scale: 0.5 + stream.uniform() };
    let latents = (0..count).map(latent).collect();
    let hubs =
        Vec::from_iter((0..HUBS).map(|coordinate| Hub { coordinate, centre: 0.2, low: -1.5, high: 1.5 }));
    let scale = |(hub, shape): (&Hub, Shape)| Scale {
        coordinate: hub.coordinate,
        shape: (shape, hub.centre),
        range: Some(*hub),
        effects: (HUBS + hub.coordinate..dim).step_by(3).collect(),
    };
    let shapes = [Shape::Exponential { rate: 0.5 }, Shape::Logistic { power: 1 }];
    let centring = Centring(hubs.iter().zip(shapes).map(scale).collect());
    Conditional { hubs, atoms, latents, elimination, coefficients, means: Vec::new(), centring }
}

/// Every other coordinate, from the `first`, is a child of some of the rest.
fn local(dim: usize, first: usize, stream: &mut Stream) -> Local {
    let child = |coordinate: usize| {
        let parent = |coordinate| Parent { coordinate, middle: 0.3, reach: 2.5 };
        let parents = (1 - first..dim).step_by(2).take(1 + coordinate % PARENTS).map(parent).collect();
        let mut law = Law { offset: stream.normal(), ..Law::default() };
        let weights = law.mean.iter_mut().chain(&mut law.log_sd).chain(law.ridges.as_flattened_mut());
        weights.for_each(|weight| *weight = 0.1 * stream.normal());
        Child { coordinate, centre: stream.normal(), scale: 0.5 + stream.uniform(), parents, law }
    };
    Local { children: (first..dim).step_by(2).map(child).collect() }
}

/// The spline of the logarithm of a gamma variable.
fn log_gamma(shape: f64) -> Spline {
    let profile = (-4000..400).map(|k| f64::from(k) / 100.0).map(|x| (x, shape * x - x.exp()));
    Spline::to_density(&Vec::from_iter(profile)).unwrap()
}

fn marginals(dim: usize, stream: &mut Stream) -> Marginals {
    Marginals { splines: (0..dim).step_by(2).map(|i| (i, log_gamma(1.0 + 4.0 * stream.uniform()))).collect() }
}

/// x, and the log density of y when x follows a fixed law, with its gradient.
fn mapped(layer: &dyn Layer, rows: &ArrayRef2<f64>) -> (Array2<f64>, Vec<f64>, Vec<f64>, Array2<f64>) {
    let (mut points, mut log_volumes, mut tape) = (rows.to_owned(), vec![0.0; rows.nrows()], Vec::new());
    layer.forward(&mut points, &mut log_volumes, &mut tape);
    let mut scores = points.mapv(f64::cos);
    layer.pull_back(&mut scores, &mut tape);
    let density = |(point, volume): (ndarray::ArrayView1<f64>, &f64)| point.mapv(f64::sin).sum() + volume;
    let densities = points.rows().into_iter().zip(&log_volumes).map(density).collect();
    (points, log_volumes, densities, scores)
}

fn check(layer: &dyn Layer, (width, dim): (usize, usize), stream: &mut Stream) {
    let rows = Array2::from_shape_simple_fn((width, dim), || 2.0 * stream.normal());
    let (mut points, log_volumes, _, scores) = mapped(layer, &rows);
    let (last, mut jacobian) = (width - 1, Array2::zeros((dim, dim)));
    for i in 0..dim {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut moved = single(&rows.row(last).to_vec());
            moved[(0, i)] += step;
            mapped(layer, &moved)
        });
        jacobian.column_mut(i).assign(&((&above.0 - &below.0).row(0).to_owned() / (2.0 * STEP)));
        let slope = (above.2[0] - below.2[0]) / (2.0 * STEP);
        assert!((slope - scores[(last, i)]).abs() < 1e-5 * (1.0 + slope.abs()), "score {i}: {slope}");
    }
    let log_volume = cholesky(&product(&jacobian.t(), &jacobian)).unwrap().diag().mapv(f64::ln).sum();
    assert!((log_volume - log_volumes[last]).abs() < 1e-5, "{log_volume} is not {}", log_volumes[last]);
    layer.inverse(&mut points);
    assert!((points - rows).iter().all(|gap| gap.abs() < 1e-8));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

    #[test]
    fn layers_agree_with_differences(seed: u64, width in 1..20usize, dim in HUBS + 1..14) {
        let stream = &mut Stream::from_seed(seed);
        let (conditional, marginals) = (conditional(dim, stream), marginals(dim, stream));
        check(&conditional, (width, dim), stream);
        let coefficients = conditional.coefficients.iter().step_by(2).map(|coefficient| 0.05 * coefficient).collect();
        let means = (0..conditional.moved() * conditional.atoms.len()).map(|_| stream.normal()).collect();
        check(&Conditional { coefficients, means, ..conditional.clone() }, (width, dim), stream);
        check(&marginals, (width, dim), stream);
        let locals = vec![local(dim, 0, stream), local(dim, 1, stream)];
        check(&locals[0], (width, dim), stream);
        check(&Transport { marginals, locals, conditional: Some(conditional) }, (width, dim), stream);
    }

    #[test]
    fn a_spline_is_inverted_however_far_out(shape in 0.7..20.0, y in -100.0..100.0) {
        let spline = log_gamma(shape);
        prop_assert!((spline.inverse(spline.at(y)[0]) - y).abs() < 1e-8);
    }
}

#[test]
fn a_spline_carries_a_normal_to_its_density() {
    // The logarithm of an exponential variable has the quantile ln(−ln(1 − p)).
    let spline = log_gamma(1.0);
    for (y, share) in [(-3.0, 0.001_349_898), (-1.0, 0.158_655_25), (0.0, 0.5), (2.0, 0.977_249_87)] {
        let quantile = (-f64::ln_1p(-share)).ln();
        assert!((spline.at(y)[0] - quantile).abs() < 0.005, "{y}: {} is not {quantile}", spline.at(y)[0]);
    }
}
