//! Requests: their handles, and what they report.

pub(crate) mod completion;
pub(crate) mod control;
pub(crate) mod generalized;
pub(crate) mod status;
mod statuses;

use crate::abi::*;
use crate::failure::{Failure, Result, bad_handle};
use crate::handles::engine;
use rankwire_engine::{Access, CommId, Completion, Error, RequestId};
use rankwire_objects::Object;

/// Set in the handle of a generalized request, so that no other request pays for a look-up. No index gets so high.
const GENERALIZED: u64 = 1 << 30;

/// The handle of one of the engine's requests.
#[inline(always)]
pub(crate) fn handle(id: RequestId) -> RequestHandle {
    RequestHandle(id.to_bits())
}

/// The engine checks on each use that the request exists.
#[inline(always)]
fn id(request: RequestHandle) -> RequestId {
    RequestId::from_bits(request.0 & !GENERALIZED)
}

#[inline(always)]
fn is_generalized(request: RequestHandle) -> bool {
    request.0 & GENERALIZED != 0
}

#[cold]
#[inline(never)]
fn failure_on(comm: CommId, error: Error) -> Failure {
    Failure::from(error).on(Object::comm(comm))
}

/// Writes the status of a completed operation. Its error goes to the handler of its communicator.
#[inline(always)]
pub(super) fn report(completion: Completion, status: Option<&CStatus>) -> Result {
    if let Some(status) = status {
        status.set(&completion.status);
    }
    completion.error.map_or(Ok(()), |error| Err(failure_on(completion.comm, error)))
}

/// Does something to a request that may not be null. An error goes to the handler of its communicator.
#[inline(always)]
pub(super) fn act_on<T>(
    request: RequestHandle,
    action: impl FnOnce(&mut Access, RequestId) -> rankwire_engine::Result<T>,
) -> Result<T> {
    if request.0 < PREDEFINED_HANDLES {
        return Err(bad_handle(ERR_REQUEST, request));
    }
    let mut engine = engine()?;
    action(&mut engine, id(request)).map_err(|error| match engine.communicator_of(id(request)) {
        Some(comm) => failure_on(comm, error),
        None => error.into(),
    })
}
