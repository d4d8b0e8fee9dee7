//! The calls that start, cancel and free requests.

use super::{act_on, generalized, is_generalized};
use crate::abi::*;
use crate::failure::Result;

#[inline]
pub(crate) fn start(request: &Cell<RequestHandle>) -> Result {
    act_on(
        request.get(),
        #[inline(always)]
        |engine, request| engine.start(request),
    )
}

pub(crate) fn startall(requests: &[Cell<RequestHandle>]) -> Result {
    requests.iter().try_for_each(start)
}

pub(crate) fn cancel(request: &Cell<RequestHandle>) -> Result {
    if is_generalized(request.get()) {
        generalized::ask_to_cancel(request.get())
    } else {
        act_on(request.get(), |engine, request| engine.cancel(request))
    }
}

pub(crate) fn request_free(request: &Cell<RequestHandle>) -> Result {
    if is_generalized(request.get()) {
        return generalized::free(request);
    }
    act_on(request.get(), |engine, request| engine.free_request(request))?;
    request.set(REQUEST_NULL);
    Ok(())
}
