//! Datatypes. The rest of the library needs only [`Data`], [`buffer`], [`elements`] and [`committed`].

pub(crate) mod constructors;
pub(crate) mod decoding;
pub(crate) mod fortran;
pub(crate) mod packing;
pub(super) mod predefined;
pub(crate) mod properties;
pub(crate) mod registry;
pub(crate) mod retained;
pub(crate) mod sections;

pub(crate) use registry::{Data, buffer, committed, elements, gapless_size, plain_buffer, unfreed};
