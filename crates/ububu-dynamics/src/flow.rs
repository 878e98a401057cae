use ndarray::{Array1, Array2, arr2};
use ububu_core::simd::vectorized;
use ububu_core::{Stream, flat, flat_mut};

/// A position and a velocity for each chain of a block. The noise of a [`Flow`] has the same shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    /// z, with one row per chain.
    pub position: Array2<f64>,
    /// v, with one row per chain.
    pub velocity: Array2<f64>,
}

impl Phase {
    /// `width` chains at rest at the origin.
    pub fn zeros(width: usize, dim: usize) -> Self {
        Self { position: Array2::zeros((width, dim)), velocity: Array2::zeros((width, dim)) }
    }

    /// Positions from N(0, `spread`² I) and velocities from N(0, I).
    pub fn random(width: usize, dim: usize, spread: f64, stream: &mut Stream) -> Self {
        let mut phase = Self::zeros(width, dim);
        phase.fill_normal(stream);
        phase.position *= spread;
        phase
    }

    fn fill_normal(&mut self, stream: &mut Stream) {
        stream.fill_normal(flat_mut(&mut self.position));
        stream.fill_normal(flat_mut(&mut self.velocity));
    }
}

/// The exact solution of dz = v dt, dv = −ω²z dt − γv dt + √(2γ) dW over a fixed time t.
///
/// Each coordinate moves by (z, v) ← A(z, v) + ξ, where A = exp(tG), G = [[0, 1], [−ω², −γ]], and ξ is
/// Gaussian. With ω = 0 this is the U of the UBU splitting.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    transition: [[f64; 2]; 2],
    covariance: [[f64; 2]; 2],
    response: [f64; 2],
}

impl Flow {
    /// The flow over `time` with friction γ > 0 and frequency ω ≥ 0.
    pub fn new(time: f64, friction: f64, frequency: f64) -> Self {
        // The position's variance is of order t³, so closed forms cancel at fine levels. Sum the series over
        // a short time, and double that time with the exact rule for two flows in a row.
        let doublings =
            (4.0 * time * (1.0 + friction + frequency * frequency)).log2().ceil().clamp(0.0, 1023.0);
        let short = time / doublings.exp2();
        let generator = arr2(&[[0.0, 1.0], [-frequency * frequency, -friction]]) * short;
        let (mut transition, mut covariance) = (Array2::<f64>::zeros((2, 2)), Array2::<f64>::zeros((2, 2)));
        let mut response = Array1::<f64>::zeros(2);
        let mut transition_term = Array2::eye(2);
        let mut covariance_term = arr2(&[[0.0, 0.0], [0.0, 2.0 * friction * short]]);
        for order in 1..20 {
            transition += &transition_term;
            covariance += &covariance_term;
            response.scaled_add(short / f64::from(order), &transition_term.column(1));
            transition_term = generator.dot(&transition_term) / f64::from(order);
            let half = generator.dot(&covariance_term);
            covariance_term = (&half + &half.t()) / f64::from(order + 1);
        }
        for _ in 0..doublings as u32 {
            covariance = transition.dot(&covariance).dot(&transition.t()) + &covariance;
            response = transition.dot(&response) + &response;
            transition = transition.dot(&transition);
        }
        let entries = |matrix: Array2<f64>| [0, 1].map(|i| [0, 1].map(|j| matrix[(i, j)]));
        Self {
            transition: entries(transition),
            covariance: entries(covariance),
            response: [response[0], response[1]],
        }
    }

    /// The matrix A.
    pub fn transition(&self) -> [[f64; 2]; 2] {
        self.transition
    }

    /// The covariance of ξ.
    pub fn covariance(&self) -> [[f64; 2]; 2] {
        self.covariance
    }

    /// How far a constant unit force moves z and v over the same time.
    pub fn response(&self) -> [f64; 2] {
        self.response
    }

    /// Overwrites `noise` with a draw of ξ for every coordinate of every chain.
    pub fn draw_noise(&self, stream: &mut Stream, noise: &mut Phase) {
        let [[position_variance, covariance], [_, velocity_variance]] = self.covariance;
        let position_sd = position_variance.sqrt();
        let shared = covariance / position_sd;
        let own = (velocity_variance - shared * shared).sqrt();
        noise.fill_normal(stream);
        vectorized(
            #[inline(always)]
            || {
                for (z, v) in flat_mut(&mut noise.position).iter_mut().zip(flat_mut(&mut noise.velocity)) {
                    (*z, *v) = (position_sd * *z, shared * *z + own * *v);
                }
            },
        );
    }

    /// `phase` ← A · `phase` + `noise`.
    ///
    /// If `phase` is itself the noise of the flow before, the result is the noise of both flows together.
    pub fn advance(&self, phase: &mut Phase, noise: &Phase) {
        let [[zz, zv], [vz, vv]] = self.transition;
        vectorized(
            #[inline(always)]
            || {
                let states = flat_mut(&mut phase.position).iter_mut().zip(flat_mut(&mut phase.velocity));
                for ((z, v), (z_noise, v_noise)) in
                    states.zip(flat(&noise.position).iter().zip(flat(&noise.velocity)))
                {
                    (*z, *v) = (zz * *z + zv * *v + z_noise, vz * *z + vv * *v + v_noise);
                }
            },
        );
    }
}
