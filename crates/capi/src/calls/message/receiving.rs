//! Receives: blocking, nonblocking and persistent.
#![allow(unsafe_code)]

use super::{buffer, party, wanted};
use crate::abi::*;
use crate::calls::{communicator, datatype, request};
use crate::failure::Result;
use rankwire_engine::Access;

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
    let comm = communicator::id(comm)?;
    // SAFETY: the program lends the memory for the call.
    unsafe {
        datatype::with_buffer(
            buf,
            count,
            datatype,
            #[inline(always)]
            |room| request::report(request::engine()?.receive(comm, party(source), wanted(tag), room)?, status),
        )
    }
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
    let comm = communicator::id(comm)?;
    // SAFETY: the program lends the memory until the receive completes.
    let started = unsafe {
        datatype::with_buffer(
            buf,
            count,
            datatype,
            #[inline(always)]
            |room| Ok(request::engine()?.start_receive(comm, party(source), wanted(tag), room)?),
        )
    }?;
    made.set(request::handle(started));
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
    let comm = communicator::id(comm)?;
    // SAFETY: the program lends the memory whenever the request is active, and keeps to its thread level.
    let (room, mut engine) = unsafe { (buffer(buf, count, datatype)?, Access::acquire()?) };
    made.set(request::handle(engine.prepare_receive(comm, party(source), wanted(tag), room)?));
    Ok(())
}
