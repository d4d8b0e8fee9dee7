//! Failures with the ABI's constants and handles in them.

use crate::abi::*;
pub(crate) use rankwire_objects::{Failure, Result};

/// A failure of `class` for a handle that names no object.
#[cold]
#[inline(never)]
pub(crate) fn bad_handle<H: Handle>(class: c_int, handle: H) -> Failure {
    match handle.name() {
        Some(name) => Failure::new(class, format_args!("{name} is not allowed here")),
        None => Failure::new(class, format_args!("{:#x} is not an {}, or has been freed", handle.to_bits(), H::TYPE)),
    }
}

/// Returns a failure: `fail!(ERR_ARG, "order is {order}")`.
macro_rules! fail {
    ($code:expr, $($message:tt)+) => {
        return Err($crate::failure::Failure::new($code, format_args!($($message)+)))
    };
}
pub(crate) use fail;
