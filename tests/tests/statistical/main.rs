//! The catalogue's own soundness, and then ububu judged against it.

mod calibration;
mod catalogue;
mod engine;
mod evidence;
mod families;
mod large;
mod methods;
mod quantiles;
