//! Operations, the requests that carry them out, and waiting for those.

#[allow(unsafe_code)]
pub(crate) mod abandoned;
mod extras;
#[allow(unsafe_code)]
pub(crate) mod future;
#[allow(unsafe_code)]
pub(crate) mod nonblocking;
#[allow(unsafe_code)]
pub(crate) mod operation;
#[allow(unsafe_code)]
pub(crate) mod persistent;
#[allow(unsafe_code)]
pub(crate) mod scope;
pub(crate) mod waiting;
