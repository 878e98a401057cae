use ndarray::{Array2, ArrayRef2, arr2};
use ububu_core::{Potential, Result};
use ububu_dynamics::{Chains, Integrator, Phase};

/// A sum of one function of each coordinate, given by its derivative.
pub struct Separable<F>(pub F);

impl<F: Fn(f64) -> f64> Potential for Separable<F> {
    fn evaluate(
        &mut self,
        z: &ArrayRef2<f64>,
        gradients: &mut ArrayRef2<f64>,
        _: Option<&mut [f64]>,
    ) -> Result<()> {
        gradients.zip_mut_with(z, |gradient, &z| *gradient = (self.0)(z));
        Ok(())
    }
}

/// A smooth gradient that is far from linear, with curvature between 1 and 3.
pub fn bumpy(z: f64) -> f64 {
    2.0 * z + z.sin()
}

/// The mean square difference between two blocks' positions.
pub fn mean_square_gap(a: &Chains, b: &Chains) -> f64 {
    (&a.phase().position - &b.phase().position).pow2().mean().unwrap()
}

/// The least-squares power of h, for errors at step sizes that halve each time.
pub fn fitted_order(errors: &[f64]) -> f64 {
    let centred = |level: usize| level as f64 - (errors.len() - 1) as f64 / 2.0;
    let covariance: f64 = errors.iter().enumerate().map(|(level, error)| centred(level) * error.log2()).sum();
    -covariance / (0..errors.len()).map(|level| centred(level).powi(2)).sum::<f64>()
}

/// The state after one step on U = `curvature` · z²/2, from the inputs (z, v, ξ_z, ξ_v, ξ_z, …).
pub fn linear_step(integrator: &Integrator, curvature: f64, inputs: &[f64]) -> [f64; 2] {
    let mut phases: Vec<Phase> = inputs
        .chunks(2)
        .map(|pair| Phase { position: arr2(&[[pair[0]]]), velocity: arr2(&[[pair[1]]]) })
        .collect();
    phases.resize(1 + integrator.noise_buffer(1, 1).len(), Phase::zeros(1, 1));
    let mut chains = Chains::new(phases[0].clone());
    integrator.step(&mut chains, &phases[1..], &mut Separable(|z| curvature * z)).unwrap();
    [chains.phase().position[(0, 0)], chains.phase().velocity[(0, 0)]]
}

/// The matrix by which one step multiplies the state (`input` 0) or a part of the noise (1 or 2).
pub fn linear_map(integrator: &Integrator, curvature: f64, input: usize) -> Array2<f64> {
    let column = |index| {
        let unit: Vec<f64> = (0..6).map(|entry| f64::from(entry == 2 * input + index)).collect();
        linear_step(integrator, curvature, &unit)
    };
    arr2(&[column(0), column(1)]).reversed_axes()
}
