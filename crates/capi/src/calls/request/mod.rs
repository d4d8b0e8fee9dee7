//! Requests: their handles, and the calls that start, cancel and free them.
#![allow(unsafe_code)]

pub(crate) mod completion;
pub(crate) mod generalized;
mod statuses;

use super::communicator;
use crate::abi::*;
use crate::failure::{Failure, Result};
use rankwire_engine::{Access, CommId, Completion, Engine, Error, RequestId};

/// Set in the handle of a generalized request, so that no other request pays for a look-up. No index gets so high.
const GENERALIZED: u64 = 1 << 30;

/// The engine. A caller holds it once at a time, and never while a user's callback runs.
#[inline(always)]
pub(super) fn engine() -> Result<Access> {
    // SAFETY: the program keeps to its thread level, and callers keep to the rule above.
    Ok(unsafe { Access::acquire() }?)
}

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
    Failure::from(error).on(communicator::handle(comm))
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
#[inline]
pub(super) fn act_on<T>(
    request: RequestHandle,
    action: impl FnOnce(&mut Engine, RequestId) -> rankwire_engine::Result<T>,
) -> Result<T> {
    if request.0 < PREDEFINED_HANDLES {
        return Err(Failure::bad_handle(ERR_REQUEST, request));
    }
    let mut engine = engine()?;
    action(&mut engine, id(request)).map_err(|error| match engine.communicator_of(id(request)) {
        Some(comm) => failure_on(comm, error),
        None => error.into(),
    })
}

#[inline]
pub(crate) fn start(request: &Cell<RequestHandle>) -> Result {
    act_on(request.get(), Engine::start)
}

pub(crate) fn startall(_count: i64, requests: &[Cell<RequestHandle>]) -> Result {
    requests.iter().try_for_each(start)
}

pub(crate) fn cancel(request: &Cell<RequestHandle>) -> Result {
    if is_generalized(request.get()) {
        generalized::ask_to_cancel(request.get())
    } else {
        act_on(request.get(), Engine::cancel)
    }
}

pub(crate) fn request_free(request: &Cell<RequestHandle>) -> Result {
    if is_generalized(request.get()) {
        return generalized::free(request);
    }
    act_on(request.get(), Engine::free_request)?;
    request.set(REQUEST_NULL);
    Ok(())
}
