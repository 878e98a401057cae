//! Why a call of a model failed.

use std::ffi::c_int;

/// Words of the exceptions that Stan raises for a bad index or size, or for a solver that broke down. None is a
/// `std::domain_error`. They are from stan/math/prim/err, and `[origin: ` is from stan/model/rethrow_located.hpp.
const WORDS_OF_FAULTS: [&str; 9] = [
    "accessing element out of range",
    "must match in size",
    "must be the same size",
    "consistently sized",
    "must have a non-zero size",
    "must have a positive size",
    "dimension size",
    "failed with error flag",
    "[origin: ",
];

/// What Stan's own samplers would make of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The density is zero there.
    Rejection,
    /// They would stop.
    Fault,
    /// BridgeStan does not say, and the words of a `reject` or a `fatal_error` are the user's own.
    Unknown,
}

/// A failure, with Stan's message.
#[derive(Debug)]
pub(crate) struct Failure {
    pub kind: Kind,
    pub message: String,
}

impl Failure {
    /// `status` is one of shim.cpp's, or BridgeStan's −1.
    pub fn new(status: c_int, message: String) -> Self {
        let kind = match status {
            1 => Kind::Rejection,
            2 => Kind::Fault,
            _ if WORDS_OF_FAULTS.iter().any(|words| message.contains(words)) => Kind::Fault,
            _ => Kind::Unknown,
        };
        Self { kind, message }
    }

    pub fn rejection(message: String) -> Self {
        Self { kind: Kind::Rejection, message }
    }
}
