use ndarray::{Array2, Axis, arr2};
use ububu_core::{DataSum, ModelError, Potential, Reference, Stream, Target, Whitened};
use ububu_dynamics::{Approximate, Batches, CoupledLevels, Dynamics, Minibatch, Phase, Svrg};

use crate::support::{Separable, bumpy, fitted_order, mean_square_gap};

/// log π = −|x|²/2 − Σ ln cosh(aᵢ·x − 1)/5, over 20 directions aᵢ in the plane.
struct Ridges;

impl DataSum for Ridges {
    fn rows(&self) -> usize {
        20
    }

    fn batch_gradient(
        &self,
        x: &[f64],
        batch: &[usize],
        weight: f64,
        gradient: &mut [f64],
        _: &mut Vec<f64>,
    ) -> Result<(), ModelError> {
        gradient.copy_from_slice(&[-x[0], -x[1]]);
        for (sine, cosine) in batch.iter().map(|&row| (row as f64).sin_cos()) {
            let pull = weight * (sine * x[0] + cosine * x[1] - 1.0).tanh() / 5.0;
            gradient[0] -= pull * sine;
            gradient[1] -= pull * cosine;
        }
        Ok(())
    }
}

impl Target for Ridges {
    fn dim(&self) -> usize {
        2
    }

    fn log_density(&self, x: &[f64], gradient: &mut [f64]) -> Result<f64, ModelError> {
        self.batch_gradient(x, &std::array::from_fn::<_, 20, _>(|row| row), 1.0, gradient, &mut Vec::new())?;
        let ridge = |row| (f64::sin(row) * x[0] + f64::cos(row) * x[1] - 1.0).cosh().ln() / 5.0;
        Ok(-x[0].hypot(x[1]).powi(2) / 2.0 - (0..20).map(f64::from).map(ridge).sum::<f64>())
    }
}

fn reference() -> Reference {
    Reference::dense(vec![0.1, -0.2], &arr2(&[[0.5, 0.2], [0.2, 0.6]])).unwrap()
}

fn svrg(reference: &Reference, batches: Batches) -> Svrg<'_, Whitened<'_>> {
    Svrg::new(Whitened::new(&Ridges, reference), 4, Minibatch::new(&Ridges, reference, batches).unwrap())
        .unwrap()
}

fn gradients(potential: &mut dyn Potential, point: [f64; 2], width: usize) -> Array2<f64> {
    let mut gradients = Array2::zeros((width, 2));
    potential.evaluate(&arr2(&vec![point; width]), &mut gradients, None).unwrap();
    gradients
}

#[test]
fn minibatch_and_svrg_gradients_are_unbiased_and_independent_across_chains() {
    let (reference, width) = (reference(), 20_000);
    let batches = Batches::new(5, Stream::from_seed(1));
    let exact = |point| gradients(&mut Whitened::new(&Ridges, &reference), point, 1).remove_axis(Axis(0));
    let mut anchored = svrg(&reference, batches.coarsened(Stream::from_seed(2)));
    let at_anchor = gradients(&mut anchored, [1.0, 1.0], width) - exact([1.0, 1.0]);
    assert!(at_anchor.iter().all(|error| error.abs() < 1e-12));
    let mut plain = Minibatch::new(&Ridges, &reference, batches).unwrap();
    let spreads = [&mut plain as &mut dyn Potential, &mut anchored].map(|potential| {
        let estimates = gradients(potential, [1.2, 0.9], width);
        let (mean, spread) = (estimates.mean_axis(Axis(0)).unwrap(), estimates.std_axis(Axis(0), 1.0));
        let scores = |point| ((&mean - exact(point)) / &spread * (width as f64).sqrt()).abs();
        assert!(scores([1.2, 0.9]).iter().all(|&score| score < 4.5));
        assert!(scores([1.0, 1.0]).iter().any(|&score| score > 10.0));
        spread.sum()
    });
    assert!(spreads[1] < spreads[0] / 4.0, "{spreads:?}");
    assert_eq!((anchored.exact().evaluations(), anchored.row_gradients()), (20_000, 200_000));
}

#[test]
fn a_coarse_batch_is_one_of_its_two_fine_batches_by_a_fair_coin_for_each_chain() {
    let mut fine = Batches::new(3, Stream::from_seed(3));
    let mut coarse = fine.coarsened(Stream::from_seed(4));
    for _ in 0..3 {
        let [first, second] = [(); 2].map(|()| fine.draw(2500, 1 << 30).to_vec());
        let chosen = coarse.draw(2500, 1 << 30);
        let matches = |fine: &[usize]| fine.chunks(3).zip(chosen.chunks(3)).filter(|(a, b)| a == b).count();
        assert_eq!(matches(&first) + matches(&second), 2500);
        assert!(matches(&first).abs_diff(1250) < 112, "4.5 standard errors");
    }
}

/// The mean square gap between two levels at time 2.
fn level_gap(level: i32, fine: &mut dyn Potential, coarse: &mut dyn Potential) -> f64 {
    let mut stream = Stream::from_seed(5);
    let start = Phase::random(400, 2, 1.0, &mut stream);
    let mut levels = CoupledLevels::new(Dynamics::harmonic(1.3), 0.5f64.powi(level), start).unwrap();
    (0..1 << level).for_each(|_| levels.step(&mut stream, fine, coarse).unwrap());
    mean_square_gap(&levels.fine, &levels.coarse)
}

#[test]
fn level_variances_fall_by_8_with_svrg_and_by_4_with_approximate_gradients() {
    let (reference, hessian) = (reference(), Array2::eye(2) * 3.0);
    let power = fitted_order(&[5, 6, 7, 8].map(|level| {
        let batches = Batches::new(5, Stream::from_seed(6));
        let coarse = batches.coarsened(Stream::from_seed(7));
        level_gap(level, &mut svrg(&reference, batches), &mut svrg(&reference, coarse))
    }));
    assert!((power - 3.0).abs() < 0.2, "SVRG: {}", power.exp2());
    let approximate = || Approximate::new(Separable(bumpy), 4, &hessian).unwrap();
    let power =
        fitted_order(&[5, 6, 7, 8].map(|level| level_gap(level, &mut approximate(), &mut approximate())));
    assert!((power - 2.0).abs() < 0.2, "approximate: {}", power.exp2());
}

#[test]
fn the_anchor_moves_at_the_first_call_and_once_a_period() {
    let hessian = Array2::eye(2) * 0.5;
    let mut potential = Approximate::new(Separable(|z| z * z), 3, &hessian).unwrap();
    let seen = [1.0, 2.0, 3.0, 4.0, 5.0].map(|z| gradients(&mut potential, [z, z], 1)[(0, 0)]);
    assert_eq!(seen, [1.0, 1.5, 2.0, 16.0, 16.5]);
    assert!(
        potential.evaluate(&Array2::zeros((1, 2)), &mut Array2::zeros((1, 2)), Some(&mut [0.0])).is_err()
    );
    assert!(Minibatch::new(&Ridges, &reference(), Batches::new(0, Stream::from_seed(1))).is_err());
}
