//! Receives: blocking, nonblocking and persistent.
#![allow(unsafe_code)]

use super::{Data, Peer};
use crate::abi::*;
use crate::calls::request;
use crate::failure::Result;
use crate::handles::{comm_id, engine};

#[inline(always)]
pub(crate) unsafe fn recv(room: Data, from: Peer, comm: CommHandle, status: Option<&CStatus>) -> Result {
    let comm = comm_id(comm)?;
    // SAFETY: the program lends the memory for the call.
    let room = unsafe { room.buffer() }?;
    request::report(engine()?.receive(comm, from.party(), from.wanted_tag(), room)?, status)
}

#[inline(always)]
pub(crate) unsafe fn irecv(room: Data, from: Peer, comm: CommHandle, made: &Cell<RequestHandle>) -> Result {
    let comm = comm_id(comm)?;
    // SAFETY: the program lends the memory until the receive completes.
    let room = unsafe { room.buffer() }?;
    made.set(request::handle(engine()?.start_receive(comm, from.party(), from.wanted_tag(), room)?));
    Ok(())
}

pub(crate) unsafe fn recv_init(room: Data, from: Peer, comm: CommHandle, made: &Cell<RequestHandle>) -> Result {
    let comm = comm_id(comm)?;
    // SAFETY: the program lends the memory whenever the request is active.
    let room = unsafe { room.buffer() }?;
    made.set(request::handle(engine()?.prepare_receive(comm, from.party(), from.wanted_tag(), room)?));
    Ok(())
}
