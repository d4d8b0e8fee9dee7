//! Point-to-point communication.

pub(crate) mod address;
#[allow(unsafe_code)]
mod any_length;
#[allow(unsafe_code)]
pub(crate) mod blocking;
pub(crate) mod buffered;
#[allow(unsafe_code)]
pub(crate) mod partitioned;
