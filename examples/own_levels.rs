//! Removes the step-size bias from your own hierarchy of levels: here Milstein's scheme for the geometric
//! Brownian motion dX = X dt + X dW / 2 from X = 1, whose mean at time 1 is e.
//!
//! `cargo run --release -p ububu-examples --example own_levels`

use ububu::mlmc::{Block, Budget, Hierarchy, Job, LevelLaw, Scheduler, Telescope};

struct Milstein;

fn step(x: f64, time: f64, noise: f64) -> f64 {
    x * (1.0 + time + 0.5 * noise + 0.125 * (noise * noise - time))
}

impl Hierarchy for Milstein {
    type Extra = ();

    fn outputs(&self) -> usize {
        1
    }

    /// Level l takes 2ˡ⁺¹ steps. Beyond level 0 it subtracts a path with half as many, on the same noise.
    fn run_block(&self, mut block: Block<'_>, job: &Job<'_>) -> ububu::Result<()> {
        let coarse_steps = 1u64 << block.level;
        let time = 0.5 / coarse_steps as f64;
        for difference in &mut block.differences {
            let (mut fine, mut coarse) = (1.0, 1.0);
            for _ in 0..coarse_steps {
                let [first, second] = [(); 2].map(|()| time.sqrt() * block.stream.normal());
                fine = step(step(fine, time, first), time, second);
                coarse = step(coarse, 2.0 * time, first + second);
            }
            *difference = if block.level == 0 { fine } else { fine - coarse };
            job.spend(3 * coarse_steps)?;
        }
        Ok(())
    }
}

fn main() -> ububu::Result<()> {
    // The differences' mean square falls by r = 4 a level, so each level is √(2r) times rarer.
    let telescope = Telescope::new(LevelLaw::stratified(0.25, 8f64.sqrt()), 1);
    let budget = Budget::Precision { precision: 0.005, variance_forecast: 2.0, least_replicas: 1000 };
    let sum = telescope.run(&Milstein, budget, &Scheduler::new(None, &())?)?;

    let mean = sum.estimate(0);
    println!("{:.4} ± {:.4} from {} replicas", mean.value, mean.variance.sqrt(), sum.replicas());
    assert!((mean.value - std::f64::consts::E).abs() < 4.0 * mean.variance.sqrt());
    Ok(())
}
