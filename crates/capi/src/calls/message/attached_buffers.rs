//! The buffers of buffered sends. The engine takes only their size, so their addresses wait here to be given back.

use crate::abi::*;
use crate::argument::non_negative;
use crate::calls::request::{self, engine};
use crate::calls::{communicator, session};
use crate::failure::{Result, fail};
use crate::table::lock;
use rankwire_engine::{BufferOwner, BufferSize};
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

static ADDRESSES: LazyLock<Mutex<HashMap<BufferOwner, usize>>> = LazyLock::new(Mutex::default);

/// For an owner that goes, and takes its buffer with it.
pub(in crate::calls) fn forget(owner: BufferOwner) {
    lock(&ADDRESSES).remove(&owner);
}

fn attach(owner: BufferOwner, buffer: *mut c_void, size: i64) -> Result {
    let size = match buffer.addr() {
        BUFFER_AUTOMATIC => BufferSize::Automatic,
        0 if size > 0 => fail!(ERR_BUFFER, "the buffer of {size} bytes is a null pointer"),
        _ => BufferSize::Bytes(non_negative(size, "size")?),
    };
    engine()?.attach_buffer(owner, size)?;
    lock(&ADDRESSES).insert(owner, buffer.expose_provenance());
    Ok(())
}

/// With nothing attached, gives a null pointer and no bytes.
fn detach<C: Width>(owner: BufferOwner, buffer: &Cell<*mut c_void>, size: &Cell<C>) -> Result {
    let detached = engine()?.detach_buffer(owner)?;
    let address = detached.and(lock(&ADDRESSES).remove(&owner));
    buffer.set(std::ptr::with_exposed_provenance_mut(address.unwrap_or(0)));
    size.set(if let Some(BufferSize::Bytes(bytes)) = detached { C::or_undefined(bytes) } else { 0.into() });
    Ok(())
}

fn start_flush(owner: BufferOwner, made: &Cell<RequestHandle>) -> Result {
    made.set(request::handle(engine()?.start_flush(owner)?));
    Ok(())
}

fn flush(owner: BufferOwner) -> Result {
    let flush = Cell::new(REQUEST_NULL);
    start_flush(owner, &flush)?;
    request::completion::wait(&flush, None)
}

pub(crate) fn buffer_attach(buffer: *mut c_void, size: i64) -> Result {
    attach(BufferOwner::Process, buffer, size)
}

pub(crate) fn buffer_detach(buffer: &Cell<*mut c_void>, size: &Cell<impl Width>) -> Result {
    detach(BufferOwner::Process, buffer, size)
}

pub(crate) fn buffer_flush() -> Result {
    flush(BufferOwner::Process)
}

pub(crate) fn buffer_iflush(made: &Cell<RequestHandle>) -> Result {
    start_flush(BufferOwner::Process, made)
}

pub(crate) fn comm_attach_buffer(comm: CommHandle, buffer: *mut c_void, size: i64) -> Result {
    attach(BufferOwner::Comm(communicator::id(comm)?), buffer, size)
}

pub(crate) fn comm_detach_buffer(comm: CommHandle, buffer: &Cell<*mut c_void>, size: &Cell<impl Width>) -> Result {
    detach(BufferOwner::Comm(communicator::id(comm)?), buffer, size)
}

pub(crate) fn comm_flush_buffer(comm: CommHandle) -> Result {
    flush(BufferOwner::Comm(communicator::id(comm)?))
}

pub(crate) fn comm_iflush_buffer(comm: CommHandle, made: &Cell<RequestHandle>) -> Result {
    start_flush(BufferOwner::Comm(communicator::id(comm)?), made)
}

pub(crate) fn session_attach_buffer(session: SessionHandle, buffer: *mut c_void, size: i64) -> Result {
    attach(BufferOwner::Session(session::id(session)?), buffer, size)
}

pub(crate) fn session_detach_buffer(
    session: SessionHandle,
    buffer: &Cell<*mut c_void>,
    size: &Cell<impl Width>,
) -> Result {
    detach(BufferOwner::Session(session::id(session)?), buffer, size)
}

pub(crate) fn session_flush_buffer(session: SessionHandle) -> Result {
    flush(BufferOwner::Session(session::id(session)?))
}

pub(crate) fn session_iflush_buffer(session: SessionHandle, made: &Cell<RequestHandle>) -> Result {
    start_flush(BufferOwner::Session(session::id(session)?), made)
}
