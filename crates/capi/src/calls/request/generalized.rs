//! Generalized requests. The engine knows whether one is complete; its callbacks are kept here.
#![allow(unsafe_code)]

use super::{GENERALIZED, id};
use crate::abi::*;
use crate::failure::{Failure, Result, bad_handle, fail};
use crate::handles::{engine, lock};
use rankwire_engine::{RequestState, Status};
use std::collections::BTreeMap;
use std::sync::Mutex;

#[derive(Clone, Copy)]
struct Callbacks {
    query: Option<GrequestQueryFunction>,
    free: Option<GrequestFreeFunction>,
    cancel: Option<GrequestCancelFunction>,
    extra_state: *mut c_void,
    /// The program has freed the request, which goes when it completes.
    is_abandoned: bool,
}

// SAFETY: the pointer is only handed back to the program, which may use a request in any thread.
unsafe impl Send for Callbacks {}

/// Locked before the engine, and never while a callback runs.
static REQUESTS: Mutex<BTreeMap<RequestHandle, Callbacks>> = Mutex::new(BTreeMap::new());

fn unknown(request: RequestHandle) -> Failure {
    bad_handle(ERR_REQUEST, request)
}

fn callbacks(request: RequestHandle) -> Result<Callbacks> {
    lock(&REQUESTS).get(&request).copied().filter(|found| !found.is_abandoned).ok_or_else(|| unknown(request))
}

fn judge(callback: &str, code: Option<c_int>) -> Result {
    match code {
        None | Some(SUCCESS) => Ok(()),
        Some(code) => fail!(code, "the {callback} function of a generalized request returned {code}"),
    }
}

fn is_complete(request: RequestHandle) -> Result<bool> {
    Ok(engine()?.state(id(request))? == RequestState::Complete)
}

/// Ends a request that is complete and that the program has given up.
fn retire(request: RequestHandle) -> Result {
    let found = lock(&REQUESTS).remove(&request).ok_or_else(|| unknown(request))?;
    engine()?.free_request(id(request))?;
    // SAFETY: the program gave this function for just this call.
    judge("free", found.free.map(|free| unsafe { free(found.extra_state) }))
}

pub(super) fn query(request: RequestHandle, status: Option<&CStatus>) -> Result {
    let (found, mut answer) = (callbacks(request)?, CStatus::default());
    answer.set(&Status::EMPTY);
    // SAFETY: the program gave this function for just this call.
    let code = found.query.map(|query| unsafe { query(found.extra_state, &mut answer) });
    if let Some(status) = status {
        status.source.set(answer.source.get());
        status.tag.set(answer.tag.get());
        status.cancelled.set(answer.cancelled.get());
        status.bytes.set(answer.bytes.get());
    }
    judge("query", code)
}

#[cold]
pub(super) fn await_and_free(request: &Cell<RequestHandle>, status: Option<&CStatus>) -> Result {
    callbacks(request.get())?;
    engine()?.settle(id(request.get()))?;
    let queried = query(request.get(), status);
    retire(request.replace(REQUEST_NULL)).and(queried)
}

pub(super) fn ask_to_cancel(request: RequestHandle) -> Result {
    let (found, is_complete) = (callbacks(request)?, is_complete(request)?);
    // SAFETY: the program gave this function for just this call.
    judge("cancel", found.cancel.map(|cancel| unsafe { cancel(found.extra_state, is_complete.into()) }))
}

pub(super) fn free(request: &Cell<RequestHandle>) -> Result {
    let (freed, mut requests) = (request.get(), lock(&REQUESTS));
    requests.get_mut(&freed).ok_or_else(|| unknown(freed))?.is_abandoned = true;
    let is_complete = is_complete(freed)?;
    drop(requests);
    request.set(REQUEST_NULL);
    if is_complete { retire(freed) } else { Ok(()) }
}

pub(crate) fn grequest_start(
    query: Option<GrequestQueryFunction>,
    free: Option<GrequestFreeFunction>,
    cancel: Option<GrequestCancelFunction>,
    extra_state: *mut c_void,
    made: &Cell<RequestHandle>,
) -> Result {
    let request = RequestHandle(engine()?.start_generalized().to_bits() | GENERALIZED);
    lock(&REQUESTS).insert(request, Callbacks { query, free, cancel, extra_state, is_abandoned: false });
    made.set(request);
    Ok(())
}

pub(crate) fn grequest_complete(request: RequestHandle) -> Result {
    let requests = lock(&REQUESTS);
    let Some(&Callbacks { is_abandoned, .. }) = requests.get(&request) else {
        fail!(ERR_REQUEST, "the request is not a generalized one, or is gone")
    };
    engine()?.complete_generalized(id(request))?;
    drop(requests);
    if is_abandoned { retire(request) } else { Ok(()) }
}
