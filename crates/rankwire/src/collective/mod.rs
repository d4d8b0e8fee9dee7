//! Collective communication.

mod blocking;
#[allow(unsafe_code)]
mod nonblocking;
pub(crate) mod pattern;
mod sparse;
