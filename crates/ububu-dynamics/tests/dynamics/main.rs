//! Integrators, inexact gradients and bounds, against closed forms and quadrature.

mod bounds;
mod inexact;
mod noise;
mod orders;
mod overdamped;
mod support;
