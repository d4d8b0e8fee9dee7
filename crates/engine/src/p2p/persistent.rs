//! Persistent sends and receives.

use std::rc::Rc;

use super::SendBuffers;
use super::receive::Receive;
use super::send::Send;
use crate::base::{Blocks, Buffer, CommId, Operands, Party, RequestId, Result, SendMode, Tag, device, refuse};
use crate::request::{Core, Link, Persistent};
use crate::wait::{Caller, Holds};

#[derive(Clone)]
enum Direction {
    Send(Send, SendBuffers),
    Receive(Receive),
}

struct PersistentMessage(Direction, Buffer);

impl<T: Link> Persistent<T> for PersistentMessage {
    fn start(self: Rc<Self>, core: &mut Core<T>, _: CommId) -> Result<RequestId> {
        device::await_copies(&self.1);
        match &self.0 {
            Direction::Send(send, buffers) => send.start(core, buffers, self.1.clone()),
            Direction::Receive(receive) => Ok(receive.start(core, self.1.clone())),
        }
    }

    fn with_buffers(&self, Operands { send, receive, .. }: Operands) -> Result<Rc<dyn Persistent<T>>> {
        let Blocks::One(buffer) = (if let Direction::Send(..) = self.0 { send } else { receive }) else {
            refuse!(Buffer, "a send or a receive has one buffer, not a list");
        };
        Ok(Rc::new(Self(self.0.clone(), buffer)))
    }
}

impl<H: Holds<SendBuffers>> Caller<H> {
    /// An inactive request for a send.
    pub fn prepare_send(
        &mut self,
        comm: CommId,
        to: Party,
        tag: Tag,
        mode: SendMode,
        buffer: Buffer,
    ) -> Result<RequestId> {
        let (buffers, core) = self.part::<SendBuffers>();
        let direction = Direction::Send(Send::new(core, comm, to, tag, mode)?, buffers.clone());
        Ok(core.add_persistent(comm, PersistentMessage(direction, buffer)))
    }

    /// An inactive request for a receive.
    pub fn prepare_receive(
        &mut self,
        comm: CommId,
        from: Party,
        tag: Option<Tag>,
        buffer: Buffer,
    ) -> Result<RequestId> {
        let direction = Direction::Receive(Receive::new(self, comm, from, tag)?);
        Ok(self.add_persistent(comm, PersistentMessage(direction, buffer)))
    }
}
