//! The types that can travel, and the memory that holds them.

#[cfg(feature = "ndarray")]
#[allow(unsafe_code)]
mod array;
#[allow(unsafe_code)]
pub(crate) mod blocks;
#[allow(unsafe_code)]
pub(crate) mod buffer;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
pub(crate) mod gpu;
#[allow(unsafe_code)]
pub(crate) mod layout;
#[allow(unsafe_code)]
pub(crate) mod other_crates;
pub(crate) mod shape;
#[allow(unsafe_code)]
pub(crate) mod staging;
#[allow(unsafe_code)]
pub(crate) mod types;
