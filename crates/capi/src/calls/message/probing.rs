//! Probes, and the receives of messages that a probe has matched.
#![allow(unsafe_code)]

use super::{Data, Peer};
use crate::abi::*;
use crate::calls::request;
use crate::failure::{Result, bad_handle};
use crate::handles::{comm_id, engine};
use rankwire_engine::{Access, Find, Locked, MessageId, Status};

fn look_until_found<T>(from: Peer, comm: CommHandle, find: impl Find<Locked, T>) -> Result<T> {
    let wanted = (comm_id(comm)?, from.party(), from.wanted_tag());
    Ok(engine()?.await_message(wanted, find)?)
}

#[inline(always)]
fn look_briefly<T>(from: Peer, comm: CommHandle, flag: &Cell<c_int>, find: impl Find<Locked, T>) -> Result<Option<T>> {
    let wanted = (comm_id(comm)?, from.party(), from.wanted_tag());
    let found = engine()?.look_for_message(wanted, find)?;
    flag.set(found.is_some().into());
    Ok(found)
}

fn describe(found: &Status, status: Option<&CStatus>) {
    if let Some(status) = status {
        status.set(found);
    }
}

fn hand_over((id, found): (Option<MessageId>, Status), message: &Cell<MessageHandle>, status: Option<&CStatus>) {
    message.set(id.map_or(MESSAGE_NO_PROC, |id| MessageHandle(id.to_bits())));
    describe(&found, status);
}

pub(crate) fn probe(from: Peer, comm: CommHandle, status: Option<&CStatus>) -> Result {
    describe(&look_until_found(from, comm, Access::probe)?, status);
    Ok(())
}

pub(crate) fn iprobe(from: Peer, comm: CommHandle, flag: &Cell<c_int>, status: Option<&CStatus>) -> Result {
    if let Some(found) = look_briefly(
        from,
        comm,
        flag,
        #[inline(always)]
        |engine: &mut Access, comm, from, tag| engine.probe(comm, from, tag),
    )? {
        describe(&found, status);
    }
    Ok(())
}

pub(crate) fn mprobe(from: Peer, comm: CommHandle, message: &Cell<MessageHandle>, status: Option<&CStatus>) -> Result {
    hand_over(look_until_found(from, comm, Access::claim)?, message, status);
    Ok(())
}

pub(crate) fn improbe(
    from: Peer,
    comm: CommHandle,
    flag: &Cell<c_int>,
    message: &Cell<MessageHandle>,
    status: Option<&CStatus>,
) -> Result {
    match look_briefly(from, comm, flag, Access::claim)? {
        Some(claimed) => hand_over(claimed, message, status),
        None => message.set(MESSAGE_NULL),
    }
    Ok(())
}

pub(crate) unsafe fn imrecv(room: Data, message: &Cell<MessageHandle>, made: &Cell<RequestHandle>) -> Result {
    let id = match message.get() {
        MESSAGE_NO_PROC => None,
        MessageHandle(..PREDEFINED_HANDLES) => return Err(bad_handle(ERR_REQUEST, message.get())),
        MessageHandle(bits) => Some(MessageId::from_bits(bits)),
    };
    // SAFETY: the program lends the memory until the receive completes.
    let room = unsafe { room.buffer() }?;
    made.set(request::handle(engine()?.start_claimed_receive(id, room)?));
    message.set(MESSAGE_NULL);
    Ok(())
}

pub(crate) unsafe fn mrecv(room: Data, message: &Cell<MessageHandle>, status: Option<&CStatus>) -> Result {
    let receive = Cell::new(REQUEST_NULL);
    // SAFETY: the program lends the memory for the call, in which the receive completes.
    unsafe { imrecv(room, message, &receive) }?;
    request::completion::wait(&receive, status)
}
