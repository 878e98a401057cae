//! The log density along each scale, with the other coefficients and scales near their best.

use std::ops::Range;

use ndarray::Array2;

use super::density::Density;
use super::descent::{Climber, Slope};
use crate::regression::kernels::lanes::LANES;

/// How far below its top a profile is followed, and in how many steps at most on each side.
pub(crate) const DEPTH: f64 = 16.0;
const MOST_STEPS: usize = 80;

/// One side of one scale's profile.
struct Arm {
    scale: usize,
    climber: Climber,
    /// It has a sign.
    step: f64,
    best: f64,
    points: Vec<(f64, f64)>,
}

impl Arm {
    fn is_done(&self) -> bool {
        self.points.len() > MOST_STEPS || self.climber.value < self.best - DEPTH
    }

    /// Keeps the climber's point, and chooses the next step.
    fn record(&mut self) {
        let (value, last) = (self.climber.value, self.points[self.points.len() - 1].1);
        self.points.push((self.climber.x[self.scale], value.max(self.best - 4.0 * DEPTH)));
        self.best = self.best.max(value);
        // Longer steps suit the straight left tail of a log scale, and shorter ones its right wall.
        let fall = (last - value).abs();
        if fall > 2.5 {
            self.step *= 0.7;
        } else if fall < 1.0 && value < self.best - 2.0 {
            self.step *= 1.3;
        }
    }
}

impl Density {
    /// Each scale's profile, as increasing points with their values. `root` whitens the `free` coordinates at the `top`.
    pub(crate) fn profiles(
        &self,
        top: &[f64],
        free: Range<usize>,
        root: &Array2<f64>,
    ) -> Vec<Vec<(f64, f64)>> {
        let (mut slope, best) = (Slope::new(self, free.clone(), root), self.at(top).0);
        let arm = |scale: usize, sign: f64| {
            let sd = root.column(scale - free.start).pow2().sum().sqrt();
            let climber = Climber { value: best, ..Climber::new(top, Some(scale)) };
            Arm { scale, climber, step: sign * (0.5 * sd).min(0.3), best, points: vec![(top[scale], best)] }
        };
        let mut arms = Vec::from_iter(self.scales().flat_map(|scale| [arm(scale, -1.0), arm(scale, 1.0)]));
        loop {
            let mut open = Vec::from_iter(arms.iter_mut().filter(|arm| !arm.is_done()).take(LANES));
            if open.is_empty() {
                break;
            }
            open.iter_mut().for_each(|arm| arm.climber.x[arm.scale] += arm.step);
            // One step is enough where the others have hardly had to move.
            let mut climbers = Vec::from_iter(open.iter_mut().map(|arm| &mut arm.climber));
            slope.climb(&mut climbers, 2);
            climbers.retain(|climber| climber.gain > 0.2 || climber.gain == 0.0 && !climber.is_at_top);
            slope.climb(&mut climbers, 6);
            open.into_iter().for_each(Arm::record);
        }
        let join =
            |[left, right]: &[Arm; 2]| left.points[1..].iter().rev().chain(&right.points).copied().collect();
        arms.as_chunks().0.iter().map(join).collect()
    }
}
