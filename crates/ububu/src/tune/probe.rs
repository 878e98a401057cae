use ndarray::{Array1, Axis};
use ububu_core::{Result, Stream};
use ububu_dynamics::{Chains, Dynamics, Integrator, Phase};

use super::langevin::NEARLY_GAUSSIAN;
use super::survey::MILD_MISFIT;
use super::{Survey, Tuner, WIDE, largest};

/// The most coordinates of all the pairs that are held at once. They take 48 bytes each.
const MAX_HELD: usize = 1 << 24;

/// Pairs of chains at one step size, on shared noise, from independent wide starts.
struct Pairs {
    sides: [Chains; 2],
    stream: Stream,
}

impl Pairs {
    /// The squared distance within the pairs, summed over them, for each coordinate.
    fn distances(&self) -> Array1<f64> {
        let [a, b] = self.sides.each_ref().map(Chains::phase);
        ((&a.position - &b.position).pow2() + (&a.velocity - &b.velocity).pow2()).sum_axis(Axis(0))
    }
}

impl Tuner<'_> {
    /// The rate, per unit of time, at which shared noise shrinks the mean square distance between two chains
    /// in the worst coordinate. It gives up as soon as that is clearly below `least_rate`.
    ///
    /// The starts are wide because chains started from the reference agree with each other while missing tails
    /// and modes.
    pub(super) fn contraction_rate(
        &self,
        survey: &Survey,
        dynamics: Dynamics,
        step_size: f64,
        least_rate: f64,
    ) -> Result<f64> {
        // A log-concave density near its Gaussian hides no region where chains part, so a small probe will do.
        // So will it for one that is declared smooth and is nearer still.
        let target = self.model.target;
        let is_easy = (target.is_log_concave() && survey.misfit < MILD_MISFIT)
            || (target.is_smooth() && survey.misfit < NEARLY_GAUSSIAN);
        let (blocks, width, wanted_fall) = if is_easy { (2, 8, 1e3f64.ln()) } else { (4, 16, 1e4f64.ln()) };
        // Pairs that would fill the memory take turns, and the slowest turn counts.
        let held: usize = 1 << (MAX_HELD / (blocks * self.model.dim())).clamp(1, width).ilog2();
        let mut rate = f64::INFINITY;
        for _ in 0..width / held {
            if rate >= least_rate {
                let own = self.probe(survey, dynamics, step_size, [blocks, held], least_rate, wanted_fall)?;
                rate = if own >= rate { rate } else { own };
            }
        }
        Ok(rate)
    }

    /// That rate for some `blocks` of `width` pairs, which run until the logarithm of their distance has fallen
    /// by `wanted_fall`.
    fn probe(
        &self,
        survey: &Survey,
        dynamics: Dynamics,
        step_size: f64,
        [blocks, width]: [usize; 2],
        least_rate: f64,
        wanted_fall: f64,
    ) -> Result<f64> {
        let (model, dim, reference) = (self.model, self.model.dim(), &survey.reference);
        // A unit reference says nothing of the posterior's scales, and in such units a distance can grow for a
        // while as position turns into velocity.
        let (scales, slack) = if self.settings.unwhitened {
            (survey.sample.position.std_axis(Axis(0), 0.0), 12.0)
        } else {
            (Array1::ones(dim), 4.0)
        };
        let integrator = Integrator::new(dynamics, step_size)?;
        let start = |_| {
            let mut stream = self.stream();
            let sides = [(); 2].map(|()| {
                let mut phase = Phase::random(width, dim, WIDE, &mut stream);
                phase.position *= &scales;
                Chains::new(phase)
            });
            Pairs { sides, stream }
        };
        let mut blocks: Vec<Pairs> = (0..blocks).map(start).collect();
        let log_distance = |blocks: &[Pairs]| {
            largest(blocks.iter().fold(Array1::zeros(dim), |sum, block| sum + block.distances()))
                .max(1e-300)
                .ln()
        };
        let steps = (3.0 / step_size).ceil().min(1e4);
        let mut history = vec![log_distance(&blocks)];
        loop {
            self.scheduler.map(&mut blocks, |Pairs { sides, stream }, job| {
                let mut potential =
                    model.potential(reference, job).needing_full_support().rough(survey.has_rough_gradient);
                let mut noise = integrator.noise_buffer(width, dim);
                (0..steps as usize).try_for_each(|_| {
                    integrator.draw_noise(stream, &mut noise);
                    sides.iter_mut().try_for_each(|chains| integrator.step(chains, &noise, &mut potential))
                })
            })?;
            history.push(log_distance(&blocks));
            let last = history.len() - 1;
            let time = |from: usize| (last - from) as f64 * steps * step_size;
            let fall = |from: usize| history[from] - history[last];
            // The first fall can be quick while a slow direction lingers, so the later half must agree.
            let rate = (fall(0) / time(0)).min(fall(last / 2) / time(last / 2));
            let is_hopeless =
                fall(0) < least_rate * time(0) - slack || least_rate * time(0) > wanted_fall || last > 1000;
            if (last >= 2 && fall(0) >= wanted_fall) || is_hopeless {
                return Ok(rate);
            }
        }
    }
}
