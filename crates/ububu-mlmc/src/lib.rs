//! Unbiased telescoping estimators with random levels, and their scheduler.
//!
//! A [`Hierarchy`] draws differences D₀, D₁, … whose means add up to the value wanted. A [`Telescope`] runs
//! a number of independent *replicas* of each difference, chosen by a [`LevelLaw`] that has no deepest level,
//! so its [`Sum`] is unbiased. Nothing here knows what a level is. This is multilevel Monte Carlo (Giles, 2008) with the
//! random levels of Rhee and Glynn (2015).
//!
//! ```
//! use ububu_core::{Result, Stream};
//! use ububu_mlmc::{Block, Budget, Hierarchy, Job, LevelLaw, Scheduler, Telescope};
//!
//! /// E exp(U) for a uniform U, with one term of the exponential series at each level.
//! struct Series;
//!
//! impl Hierarchy for Series {
//!     type Extra = ();
//!     fn outputs(&self) -> usize {
//!         1
//!     }
//!     fn run_block(&self, mut block: Block<'_>, _: &Job<'_>) -> Result<()> {
//!         for difference in block.differences.iter_mut() {
//!             let uniform = block.stream.uniform();
//!             *difference = (1..=block.level).map(|k| uniform / f64::from(k)).product();
//!         }
//!         Ok(())
//!     }
//! }
//!
//! let telescope = Telescope::new(LevelLaw::stratified(1.0, 3.0), 1);
//! let sum = telescope.run(&Series, Budget::Replicas(10_000), &Scheduler::new(None, &())?)?;
//! let estimate = sum.estimate(0);
//! assert!((estimate.value - (1f64.exp() - 1.0)).abs() < 4.0 * estimate.variance.sqrt());
//! # Ok::<(), ububu_core::Error>(())
//! ```

mod estimate;
mod hierarchy;
mod law;
mod moments;
mod progress;
mod scheduler;
mod staging;
mod stored;
mod sum;
mod telescope;

pub use estimate::Estimate;
pub use hierarchy::{Block, Hierarchy, Merge};
pub use law::{LevelLaw, Sampling};
pub use moments::Moments;
pub use progress::Progress;
pub use scheduler::{Job, Observer, Scheduler};
pub use staging::Budget;
pub use stored::StoredProgress;
pub use sum::{Level, Stage, Sum};
pub use telescope::Telescope;
