//! All that calls libfabric.

mod abi;
mod endpoint;
mod exit;
mod library;
mod pool;

pub(crate) use endpoint::{Access, Completion, Endpoint, Local, Posted, Registration, Remote};
pub(crate) use exit::unless_exiting;
pub(crate) use library::Offers;
pub(crate) use pool::Pool;
