//! The start and end of MPI, and what belongs to the process as a whole.

pub(crate) mod abi_queries;
pub(crate) mod environment;
pub(crate) mod gpu;
pub(crate) mod lifecycle;
pub(crate) mod memory;
pub(crate) mod session;
