//! Receives: blocking, nonblocking and persistent.
#![allow(unsafe_code)]

use super::{buffer, party, wanted};
use crate::abi::*;
use crate::calls::request;
use crate::failure::Result;
use crate::handles::{comm_id, engine};

#[inline(always)]
pub(crate) unsafe fn recv(
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    source: c_int,
    tag: c_int,
    comm: CommHandle,
    status: Option<&CStatus>,
) -> Result {
    let comm = comm_id(comm)?;
    // SAFETY: the program lends the memory for the call.
    let room = unsafe { buffer(buf, count, datatype) }?;
    request::report(engine()?.receive(comm, party(source), wanted(tag), room)?, status)
}

#[inline(always)]
pub(crate) unsafe fn irecv(
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    source: c_int,
    tag: c_int,
    comm: CommHandle,
    made: &Cell<RequestHandle>,
) -> Result {
    let comm = comm_id(comm)?;
    // SAFETY: the program lends the memory until the receive completes.
    let room = unsafe { buffer(buf, count, datatype) }?;
    made.set(request::handle(engine()?.start_receive(comm, party(source), wanted(tag), room)?));
    Ok(())
}

pub(crate) unsafe fn recv_init(
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    source: c_int,
    tag: c_int,
    comm: CommHandle,
    made: &Cell<RequestHandle>,
) -> Result {
    let comm = comm_id(comm)?;
    // SAFETY: the program lends the memory whenever the request is active.
    let room = unsafe { buffer(buf, count, datatype) }?;
    made.set(request::handle(engine()?.prepare_receive(comm, party(source), wanted(tag), room)?));
    Ok(())
}
