//! From a formula and a table to design matrices, for the training rows and for new ones.

mod basis;
mod cells;
pub(crate) mod factor;
pub(crate) mod formula;
pub(crate) mod frame;
mod functions;
mod labels;
pub(crate) mod matrix;
mod rows;
pub(crate) mod rules;
mod spline;
