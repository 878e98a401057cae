//! Arithmetic on several groups at once, one in each lane of a vector.

use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

/// How many groups advance together.
pub(crate) const LANES: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Lanes(pub [f64; LANES]);

pub(crate) const ZERO: Lanes = Lanes([0.0; LANES]);

impl Lanes {
    /// The first lanes from `values`, and zero beyond its end.
    #[inline(always)]
    pub fn load(values: &[f64]) -> Self {
        if let Some(whole) = values.first_chunk() {
            return Self(*whole);
        }
        let mut lanes = ZERO;
        for lane in 0..LANES {
            lanes.0[lane] = values.get(lane).copied().unwrap_or(0.0);
        }
        lanes
    }

    /// Writes as many lanes as fit.
    #[inline(always)]
    pub fn store(self, values: &mut [f64]) {
        match values.first_chunk_mut() {
            Some(whole) => *whole = self.0,
            None => values.iter_mut().zip(self.0).for_each(|(value, lane)| *value = lane),
        }
    }

    #[inline(always)]
    pub fn map(mut self, function: impl Fn(f64) -> f64) -> Self {
        for lane in 0..LANES {
            self.0[lane] = function(self.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        self.0.iter().sum()
    }
}

macro_rules! lane_by_lane {
    ($($name:ident $method:ident $operator:tt),*) => {$(
        impl $name for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for lane in 0..LANES {
                    self.0[lane] $operator other.0[lane];
                }
                self
            }
        }

        impl $name<f64> for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self([other; LANES]))
            }
        }
    )*};
}
lane_by_lane!(Add add +=, Sub sub -=, Mul mul *=);

impl AddAssign for Lanes {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Lanes {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
