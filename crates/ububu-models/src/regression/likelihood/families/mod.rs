//! One file for each family. [`outcome`](super::outcome) says what each provides.

#![allow(
    clippy::redundant_closure,
    reason = "a bare function is called through a shim that lacks the vector instructions"
)]

mod beta;
mod binomial;
mod categorical;
mod gamma;
mod lognormal;
mod negative_binomial;
mod normal;
mod ordinal;
mod poisson;
mod student;
mod zero_inflated;

pub(crate) use beta::Beta;
pub(crate) use binomial::Binomial;
pub(crate) use categorical::Categorical;
pub(crate) use gamma::Gamma;
pub(crate) use lognormal::Lognormal;
pub(crate) use negative_binomial::NegativeBinomial;
pub(crate) use normal::Normal;
pub(crate) use ordinal::Ordinal;
pub(crate) use poisson::Poisson;
pub(crate) use student::Student;
pub(crate) use zero_inflated::ZeroInflated;
