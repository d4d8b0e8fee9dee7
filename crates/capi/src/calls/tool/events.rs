//! Events and their sources. There are none, as raising one would lengthen the path of a message. So every index and
//! every handle is an invalid one.

use super::{Out, check_initialized, give_count, give_index, invalid, nth};
use crate::abi::*;
use crate::failure::Result;

pub(crate) fn t_event_get_num(count: Out) -> Result {
    give_count(count, 0)
}

pub(crate) fn t_event_get_index(name: Option<&CStr>, index: Out) -> Result {
    give_index([], name, index)
}

pub(crate) fn no_event(index: c_int) -> Result {
    nth([], index, "event")
}

pub(crate) fn no_source(index: c_int) -> Result {
    nth([], index, "source")
}

pub(crate) fn no_event_handle(handle: impl Handle) -> Result {
    check_initialized().and(Err(invalid(handle)))
}
