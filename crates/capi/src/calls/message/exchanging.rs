//! A send and a receive in one call.
#![allow(unsafe_code)]
#![expect(clippy::too_many_arguments, reason = "the standard's signatures")]

use super::{buffer, exact, party, wanted};
use crate::abi::*;
use crate::calls::request;
use crate::failure::{Result, fail};
use crate::handles::{comm_id, engine};
use rankwire_engine::Buffer;

/// Only a shared start is refused: derived types may interleave, and a receive may offer more room than it will fill.
#[inline(always)]
fn check_apart(data: &Buffer, dest: c_int, room: &Buffer, source: c_int) -> Result {
    let is_used = |buffer: &Buffer, rank| !buffer.is_empty() && rank != PROC_NULL;
    if data.address() == room.address() && data.address().is_some() && is_used(data, dest) && is_used(room, source) {
        fail!(ERR_BUFFER, "the send and receive buffers are the same memory: use MPI_Sendrecv_replace");
    }
    Ok(())
}

#[inline(always)]
pub(crate) unsafe fn sendrecv(
    sendbuf: *const c_void,
    sendcount: i64,
    sendtype: DatatypeHandle,
    dest: c_int,
    sendtag: c_int,
    recvbuf: *mut c_void,
    recvcount: i64,
    recvtype: DatatypeHandle,
    source: c_int,
    recvtag: c_int,
    comm: CommHandle,
    status: Option<&CStatus>,
) -> Result {
    // SAFETY: the program lends the memory for the call.
    let (data, room) = unsafe { (buffer(sendbuf, sendcount, sendtype)?, buffer(recvbuf, recvcount, recvtype)?) };
    check_apart(&data, dest, &room, source)?;
    let (send, receive) = ((party(dest), exact(sendtag), Some(data)), (party(source), wanted(recvtag), room));
    request::report(engine()?.exchange(comm_id(comm)?, send, receive)?, status)
}

pub(crate) unsafe fn isendrecv(
    sendbuf: *const c_void,
    sendcount: i64,
    sendtype: DatatypeHandle,
    dest: c_int,
    sendtag: c_int,
    recvbuf: *mut c_void,
    recvcount: i64,
    recvtype: DatatypeHandle,
    source: c_int,
    recvtag: c_int,
    comm: CommHandle,
    made: &Cell<RequestHandle>,
) -> Result {
    // SAFETY: the program lends the memory until the request completes.
    let (data, room) = unsafe { (buffer(sendbuf, sendcount, sendtype)?, buffer(recvbuf, recvcount, recvtype)?) };
    check_apart(&data, dest, &room, source)?;
    let (send, receive) = ((party(dest), exact(sendtag), Some(data)), (party(source), wanted(recvtag), room));
    made.set(request::handle(engine()?.start_exchange(comm_id(comm)?, send, receive)?));
    Ok(())
}

pub(crate) unsafe fn sendrecv_replace(
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
    comm: CommHandle,
    status: Option<&CStatus>,
) -> Result {
    // SAFETY: the program lends the memory for the call.
    let room = unsafe { buffer(buf, count, datatype) }?;
    let (send, receive) = ((party(dest), exact(sendtag), None), (party(source), wanted(recvtag), room));
    request::report(engine()?.exchange(comm_id(comm)?, send, receive)?, status)
}

pub(crate) unsafe fn isendrecv_replace(
    buf: *mut c_void,
    count: i64,
    datatype: DatatypeHandle,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
    comm: CommHandle,
    made: &Cell<RequestHandle>,
) -> Result {
    // SAFETY: the program lends the memory until the request completes.
    let room = unsafe { buffer(buf, count, datatype) }?;
    let (send, receive) = ((party(dest), exact(sendtag), None), (party(source), wanted(recvtag), room));
    made.set(request::handle(engine()?.start_exchange(comm_id(comm)?, send, receive)?));
    Ok(())
}
