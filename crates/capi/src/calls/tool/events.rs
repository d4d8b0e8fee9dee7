//! Events and their sources. There are none, as raising one would lengthen the path of a message. So every index and
//! every handle is an invalid one.

use super::{Out, check_initialized, give_count, give_index, invalid, nth};
use crate::abi::*;
use crate::failure::Result;

type Registration = TEventRegistrationHandle;

fn no_index(index: c_int, kind: &str) -> Result {
    nth([], index, kind)
}

fn no_handle(handle: impl Handle) -> Result {
    check_initialized().and(Err(invalid(handle)))
}

pub(crate) fn t_event_get_num(count: Out) -> Result {
    give_count(count, 0)
}

pub(crate) fn t_source_get_num(count: Out) -> Result {
    give_count(count, 0)
}

pub(crate) fn t_event_get_index(name: Option<&CStr>, index: Out) -> Result {
    give_index([], name, index)
}

#[expect(clippy::too_many_arguments, reason = "the standard's prototype")]
pub(crate) fn t_source_get_info(
    index: c_int,
    _: *mut c_char,
    _: Out,
    _: *mut c_char,
    _: Out,
    _: Out,
    _: Out<i64>,
    _: Out<i64>,
    _: Out<InfoHandle>,
) -> Result {
    no_index(index, "source")
}

pub(crate) fn t_source_get_timestamp(index: c_int, _: Out<i64>) -> Result {
    no_index(index, "source")
}

#[expect(clippy::too_many_arguments, reason = "the standard's prototype")]
pub(crate) fn t_event_get_info(
    index: c_int,
    _: *mut c_char,
    _: Out,
    _: Out,
    _: *mut DatatypeHandle,
    _: *mut i64,
    _: Out,
    _: Out<TEnumHandle>,
    _: Out<InfoHandle>,
    _: *mut c_char,
    _: Out,
    _: Out,
) -> Result {
    no_index(index, "event")
}

pub(crate) fn t_event_handle_alloc(index: c_int, _: *mut c_void, _: InfoHandle, _: Out<Registration>) -> Result {
    no_index(index, "event")
}

pub(crate) fn t_event_handle_free(handle: Registration, _: *mut c_void, _: Option<TEventFreeCbFunction>) -> Result {
    no_handle(handle)
}

pub(crate) fn t_event_handle_get_info(handle: Registration, _: Out<InfoHandle>) -> Result {
    no_handle(handle)
}

pub(crate) fn t_event_handle_set_info(handle: Registration, _: InfoHandle) -> Result {
    no_handle(handle)
}

pub(crate) fn t_event_register_callback(
    handle: Registration,
    _: TCbSafety,
    _: InfoHandle,
    _: *mut c_void,
    _: Option<TEventCbFunction>,
) -> Result {
    no_handle(handle)
}

pub(crate) fn t_event_callback_get_info(handle: Registration, _: TCbSafety, _: Out<InfoHandle>) -> Result {
    no_handle(handle)
}

pub(crate) fn t_event_callback_set_info(handle: Registration, _: TCbSafety, _: InfoHandle) -> Result {
    no_handle(handle)
}

pub(crate) fn t_event_set_dropped_handler(handle: Registration, _: Option<TEventDroppedCbFunction>) -> Result {
    no_handle(handle)
}

pub(crate) fn t_event_read(handle: TEventInstanceHandle, _: c_int, _: *mut c_void) -> Result {
    no_handle(handle)
}

pub(crate) fn t_event_copy(handle: TEventInstanceHandle, _: *mut c_void) -> Result {
    no_handle(handle)
}

pub(crate) fn t_event_get_source(handle: TEventInstanceHandle, _: Out) -> Result {
    no_handle(handle)
}

pub(crate) fn t_event_get_timestamp(handle: TEventInstanceHandle, _: Out<i64>) -> Result {
    no_handle(handle)
}
