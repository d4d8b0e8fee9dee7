//! The buffers of buffered sends. The engine takes only their size, so their addresses wait here to be given back.

use crate::abi::*;
use crate::argument::non_negative;
use crate::calls::communicator;
use crate::calls::request::{self, engine};
use crate::failure::{Result, fail};
use crate::table::lock;
use rankwire_engine::{BufferSize, CommId};
use std::collections::BTreeMap;
use std::sync::Mutex;

/// A communicator, or `None` for the process.
type Owner = Option<CommId>;

/// By the owner's index, so that what a freed communicator leaves behind is overwritten.
static ADDRESSES: Mutex<BTreeMap<Option<usize>, usize>> = Mutex::new(BTreeMap::new());

fn attach(owner: Owner, buffer: *mut c_void, size: i64) -> Result {
    let size = match buffer.addr() {
        BUFFER_AUTOMATIC => BufferSize::Automatic,
        0 if size > 0 => fail!(ERR_BUFFER, "the buffer of {size} bytes is a null pointer"),
        _ => BufferSize::Bytes(non_negative(size, "size")?),
    };
    engine()?.attach_buffer(owner, size)?;
    lock(&ADDRESSES).insert(owner.map(CommId::index), buffer.expose_provenance());
    Ok(())
}

/// With nothing attached, gives a null pointer and no bytes.
fn detach<C: Width>(owner: Owner, buffer: &Cell<*mut c_void>, size: &Cell<C>) -> Result {
    let detached = engine()?.detach_buffer(owner)?;
    let address = detached.and(lock(&ADDRESSES).remove(&owner.map(CommId::index)));
    buffer.set(std::ptr::with_exposed_provenance_mut(address.unwrap_or(0)));
    size.set(if let Some(BufferSize::Bytes(bytes)) = detached { C::or_undefined(bytes) } else { 0.into() });
    Ok(())
}

fn start_flush(owner: Owner, made: &Cell<RequestHandle>) -> Result {
    made.set(request::handle(engine()?.start_flush(owner)?));
    Ok(())
}

fn flush(owner: Owner) -> Result {
    let flush = Cell::new(REQUEST_NULL);
    start_flush(owner, &flush)?;
    request::completion::wait(&flush, None)
}

pub(crate) fn buffer_attach(buffer: *mut c_void, size: i64) -> Result {
    attach(None, buffer, size)
}

pub(crate) fn buffer_detach(buffer: &Cell<*mut c_void>, size: &Cell<impl Width>) -> Result {
    detach(None, buffer, size)
}

pub(crate) fn buffer_flush() -> Result {
    flush(None)
}

pub(crate) fn buffer_iflush(made: &Cell<RequestHandle>) -> Result {
    start_flush(None, made)
}

pub(crate) fn comm_attach_buffer(comm: CommHandle, buffer: *mut c_void, size: i64) -> Result {
    attach(Some(communicator::id(comm)?), buffer, size)
}

pub(crate) fn comm_detach_buffer(comm: CommHandle, buffer: &Cell<*mut c_void>, size: &Cell<impl Width>) -> Result {
    detach(Some(communicator::id(comm)?), buffer, size)
}

pub(crate) fn comm_flush_buffer(comm: CommHandle) -> Result {
    flush(Some(communicator::id(comm)?))
}

pub(crate) fn comm_iflush_buffer(comm: CommHandle, made: &Cell<RequestHandle>) -> Result {
    start_flush(Some(communicator::id(comm)?), made)
}
