//! The types that can travel, and the memory that holds them.

#[allow(unsafe_code)]
pub(crate) mod blocks;
#[allow(unsafe_code)]
pub(crate) mod buffer;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
pub(crate) mod gpu;
#[allow(unsafe_code)]
pub(crate) mod layout;
pub(crate) mod shape;
#[allow(unsafe_code)]
pub(crate) mod types;
