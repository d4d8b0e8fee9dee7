//! Collective communication.

mod blocking;
pub(crate) mod pattern;
