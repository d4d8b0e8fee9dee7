//! Starting and ending MPI, and which threads may call it.

#[allow(unsafe_code)]
pub(crate) mod lifecycle;
#[allow(unsafe_code)]
pub(crate) mod owned;
#[allow(unsafe_code)]
pub(crate) mod session;
#[allow(unsafe_code)]
pub(crate) mod threads;
