//! A send and a receive in one call.
#![allow(unsafe_code)]

use super::{Data, Peer};
use crate::abi::*;
use crate::calls::request;
use crate::failure::Result;
use crate::handles::{comm_id, engine};
use rankwire_engine::{Buffer, Party, Tag};

type Sending = (Party, Tag, Option<Buffer>);
type Receiving = (Party, Option<Tag>, Buffer);

/// The last parameter of an exchange: the status of the blocking form, or the request of the nonblocking one.
pub(crate) trait Outcome {
    fn exchange(self, comm: CommHandle, send: Sending, receive: Receiving) -> Result;
}

impl Outcome for Option<&CStatus> {
    #[inline(always)]
    fn exchange(self, comm: CommHandle, send: Sending, receive: Receiving) -> Result {
        request::report(engine()?.exchange(comm_id(comm)?, send, receive)?, self)
    }
}

impl Outcome for &Cell<RequestHandle> {
    fn exchange(self, comm: CommHandle, send: Sending, receive: Receiving) -> Result {
        self.set(request::handle(engine()?.start_exchange(comm_id(comm)?, send, receive)?));
        Ok(())
    }
}

#[inline(always)]
pub(crate) unsafe fn sendrecv(
    data: Data,
    to: Peer,
    room: Data,
    from: Peer,
    comm: CommHandle,
    outcome: impl Outcome,
) -> Result {
    // SAFETY: the program lends the memory until the exchange completes.
    let (data, room) = unsafe { (data.buffer()?, room.buffer()?) };
    outcome.exchange(comm, (to.party(), to.tag(), Some(data)), (from.party(), from.wanted_tag(), room))
}

pub(crate) unsafe fn sendrecv_replace(
    room: Data,
    to: Peer,
    from: Peer,
    comm: CommHandle,
    outcome: impl Outcome,
) -> Result {
    // SAFETY: the program lends the memory until the exchange completes.
    let room = unsafe { room.buffer() }?;
    outcome.exchange(comm, (to.party(), to.tag(), None), (from.party(), from.wanted_tag(), room))
}
