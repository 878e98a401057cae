//! The catalogue's own soundness, and then ububu judged against it.

mod calibration;
mod catalogue;
mod large;
mod methods;
