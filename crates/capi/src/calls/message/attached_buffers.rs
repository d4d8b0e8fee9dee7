//! The buffers of buffered sends.

use crate::abi::*;
use crate::argument::non_negative;
use crate::calls::process::session;
use crate::calls::request;
use crate::failure::{Result, fail};
use crate::handles::{ObjectHandle, comm_id, engine};
use rankwire_engine::{BufferOwner, BufferSize};
use rankwire_objects::{Object, objects};

/// Notes the address of the buffer of `object`, or with `None` of the process, and returns the one before.
fn replace_address(object: Option<Object>, address: usize) -> usize {
    let objects = &mut *objects();
    std::mem::replace(
        if let Some(object) = object { &mut objects.record(object).buffer } else { &mut objects.buffer },
        address,
    )
}

fn attach(owner: BufferOwner, object: Option<Object>, buffer: *mut c_void, size: i64) -> Result {
    let size = match buffer.addr() {
        BUFFER_AUTOMATIC => BufferSize::Automatic,
        0 if size > 0 => fail!(ERR_BUFFER, "the buffer of {size} bytes is a null pointer"),
        _ => BufferSize::Bytes(non_negative(size, "size")?),
    };
    engine()?.attach_buffer(owner, size)?;
    replace_address(object, buffer.expose_provenance());
    Ok(())
}

/// With nothing attached, gives a null pointer and no bytes.
fn detach<C: Width>(owner: BufferOwner, object: Option<Object>, buffer: &Cell<*mut c_void>, size: &Cell<C>) -> Result {
    let detached = engine()?.detach_buffer(owner)?;
    let address = detached.map(|_| replace_address(object, 0));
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
    attach(BufferOwner::Process, None, buffer, size)
}

pub(crate) fn buffer_detach(buffer: &Cell<*mut c_void>, size: &Cell<impl Width>) -> Result {
    detach(BufferOwner::Process, None, buffer, size)
}

pub(crate) fn buffer_flush() -> Result {
    flush(BufferOwner::Process)
}

pub(crate) fn buffer_iflush(made: &Cell<RequestHandle>) -> Result {
    start_flush(BufferOwner::Process, made)
}

pub(crate) fn comm_attach_buffer(comm: CommHandle, buffer: *mut c_void, size: i64) -> Result {
    attach(BufferOwner::Comm(comm_id(comm)?), Some(comm.object()), buffer, size)
}

pub(crate) fn comm_detach_buffer(comm: CommHandle, buffer: &Cell<*mut c_void>, size: &Cell<impl Width>) -> Result {
    detach(BufferOwner::Comm(comm_id(comm)?), Some(comm.object()), buffer, size)
}

pub(crate) fn comm_flush_buffer(comm: CommHandle) -> Result {
    flush(BufferOwner::Comm(comm_id(comm)?))
}

pub(crate) fn comm_iflush_buffer(comm: CommHandle, made: &Cell<RequestHandle>) -> Result {
    start_flush(BufferOwner::Comm(comm_id(comm)?), made)
}

pub(crate) fn session_attach_buffer(session: SessionHandle, buffer: *mut c_void, size: i64) -> Result {
    attach(BufferOwner::Session(session::id(session)?), Some(session.object()), buffer, size)
}

pub(crate) fn session_detach_buffer(
    session: SessionHandle,
    buffer: &Cell<*mut c_void>,
    size: &Cell<impl Width>,
) -> Result {
    detach(BufferOwner::Session(session::id(session)?), Some(session.object()), buffer, size)
}

pub(crate) fn session_flush_buffer(session: SessionHandle) -> Result {
    flush(BufferOwner::Session(session::id(session)?))
}

pub(crate) fn session_iflush_buffer(session: SessionHandle, made: &Cell<RequestHandle>) -> Result {
    start_flush(BufferOwner::Session(session::id(session)?), made)
}
