//! The file that a host's processes share: tables at its start, and then a heap.

pub(crate) mod heap;
pub(crate) mod layout;
#[allow(unsafe_code)]
pub(crate) mod numa;
#[allow(unsafe_code)]
pub(crate) mod region;
#[allow(unsafe_code)]
pub(crate) mod segment;
