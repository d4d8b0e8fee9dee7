//! The values that all parts share, and the two ways out of the engine: [`Platform`] and [`hooks::Hooks`].

mod awaited;
pub(crate) mod chooser;
pub mod device;
mod error;
#[allow(unsafe_code)]
mod exit;
pub(crate) mod hooks;
mod ids;
pub(crate) mod mode;
mod operands;
#[allow(unsafe_code)]
mod owned;
mod platform;
#[allow(unsafe_code)]
mod reduction;
pub(crate) mod settings;
mod status;
#[allow(unsafe_code)]
mod switches;
pub(crate) mod window_events;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use awaited::Awaited;
pub(crate) use awaited::signature;
pub use error::{Error, ErrorClass, Result};
pub(crate) use error::{cold, refuse};
pub(crate) use exit::before_abort;
pub use exit::{abort, at_exit, at_main_thread_exit};
pub use ids::{CommId, RequestId, SessionId};
pub(crate) use ids::{Kind, TaskKey};
pub use operands::{Blocks, MAX_TAG, Operands, Party, SendMode};
pub(crate) use operands::{Form, check_tag};
pub(crate) use owned::Owned;
pub use platform::{Platform, System};
pub use rankwire_collective::{Collective, Neighbors, Root};
pub use rankwire_matching::{Rank, Tag};
pub use rankwire_protocol::{Buffer, MessageId};
pub(crate) use reduction::DeferredReduction;
pub use reduction::{HostArray, Reduction};
pub use status::{Completion, Status};

/// Takes a lock even if a thread has panicked with it.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
