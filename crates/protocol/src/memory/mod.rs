//! The memory that messages are read from and written to.

#[allow(unsafe_code)]
pub(crate) mod buffer;
#[allow(unsafe_code)]
pub(crate) mod combine;
pub(crate) mod device;
