//! Buffered sends.
//!
//! An attached buffer is only a budget: the copies live on the heap, so it never fragments. A message counts with
//! its packed size, from before the transport is asked until it has left.

use std::collections::{BTreeMap, HashMap};

use rankwire_protocol::{Endpoint, Outgoing, TransferId};
use rankwire_transport::Transport;

use crate::error::refuse;
use crate::owned::Owned;
use crate::request::Work;
use crate::{Access, Buffer, CommId, Completion, Engine, Error, RequestId, Result, SessionId, Status};

/// How much the buffered sends that have not left may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferSize {
    /// This many bytes.
    Bytes(usize),
    /// `MPI_BUFFER_AUTOMATIC`: as much as there is memory for.
    Automatic,
}

/// Whose buffered sends a buffer serves. A send takes the first of these that has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BufferOwner {
    /// One communicator's.
    Comm(CommId),
    /// Those on the communicators that derive from a session.
    Session(SessionId),
    /// All.
    Process,
}

struct Budget {
    size: BufferSize,
    used: usize,
}

struct Pending {
    owner: BufferOwner,
    transfer: TransferId,
    copy: Owned,
}

#[derive(Default)]
pub(crate) struct SendBuffers {
    budgets: HashMap<BufferOwner, Budget>,
    /// The communicators that derive from sessions.
    pub sessions: HashMap<CommId, SessionId>,
    /// By serial number.
    pending: BTreeMap<u64, Pending>,
    serial: u64,
    /// The first failure of a send that had been reported complete; the next flush tells it.
    failure: Option<Error>,
}

impl SendBuffers {
    pub fn forget(&mut self, comm: CommId) {
        self.budgets.remove(&BufferOwner::Comm(comm));
        self.sessions.remove(&comm);
    }

    /// Says whether a send is gone, having removed it if it has just ended.
    fn retire<T: Transport>(&mut self, serial: u64, endpoint: &mut Endpoint<T>) -> bool {
        let Some(send) = self.pending.get(&serial) else { return true };
        let Some(outcome) = endpoint.finish(send.transfer) else { return false };
        if let Some(budget) = self.budgets.get_mut(&send.owner) {
            budget.used = budget.used.saturating_sub(send.copy.len());
        }
        self.failure = self.failure.take().or(Completion::of(outcome, endpoint).error);
        self.pending.remove(&serial);
        true
    }

    fn serials(&self, owner: BufferOwner) -> Vec<u64> {
        self.pending.iter().filter(|(_, send)| send.owner == owner).map(|(&serial, _)| serial).collect()
    }

    /// The transfers of those of `sends` that have not been retired.
    pub fn transfers(&self, sends: &[u64]) -> impl Iterator<Item = TransferId> {
        sends.iter().filter_map(|serial| Some(self.pending.get(serial)?.transfer))
    }

    pub fn flushed<T: Transport>(
        &mut self,
        sends: &mut Vec<u64>,
        endpoint: &mut Endpoint<T>,
    ) -> Option<(Status, Option<Error>)> {
        while sends.pop_if(|&mut serial| self.retire(serial, endpoint)).is_some() {}
        sends.is_empty().then(|| (Status::EMPTY, self.failure.take()))
    }

    /// Retires the oldest sends that have ended, and looks at all of an owner's only if that is not enough.
    fn make_room<T: Transport>(&mut self, owner: BufferOwner, length: usize, endpoint: &mut Endpoint<T>) {
        while self.pending.keys().next().copied().is_some_and(|oldest| self.retire(oldest, endpoint)) {}
        if self.shortage(owner, length).is_some() {
            for serial in self.serials(owner) {
                self.retire(serial, endpoint);
            }
        }
    }

    /// The size and use of a budget that has no room for `length` more bytes.
    fn shortage(&self, owner: BufferOwner, length: usize) -> Option<(usize, usize)> {
        match self.budgets.get(&owner)? {
            &Budget { size: BufferSize::Bytes(size), used } if length > size - used => Some((size, used)),
            _ => None,
        }
    }
}

impl<T: Transport> Engine<T> {
    /// The session that a communicator derives from.
    pub fn session_of(&self, comm: CommId) -> Option<SessionId> {
        self.send_buffers.sessions.get(&comm).copied()
    }

    /// Has `made` derive from the session of `parent`, if that has one.
    pub fn inherit_session(&mut self, parent: CommId, made: CommId) {
        if let Some(session) = self.session_of(parent) {
            self.send_buffers.sessions.insert(made, session);
        }
    }

    /// The communicator that an owner's requests are on, if it exists.
    fn comm_of(&self, owner: BufferOwner) -> Result<CommId> {
        let BufferOwner::Comm(comm) = owner else { return Ok(CommId::SELF) };
        self.communicator(comm).map(|_| comm)
    }

    /// Allows an owner's buffered sends.
    pub fn attach_buffer(&mut self, owner: BufferOwner, size: BufferSize) -> Result<()> {
        self.comm_of(owner)?;
        if self.send_buffers.budgets.contains_key(&owner) {
            refuse!(Buffer, "a buffer is attached already: detach it first");
        }
        self.send_buffers.budgets.insert(owner, Budget { size, used: 0 });
        Ok(())
    }

    /// A request that completes when the messages that are now in a buffer have left.
    pub fn start_flush(&mut self, owner: BufferOwner) -> Result<RequestId> {
        let key = self.add_task(self.comm_of(owner)?, Work::Flush(self.send_buffers.serials(owner)));
        self.launch(key);
        Ok(key.into())
    }

    pub(crate) fn remove_buffer(&mut self, owner: BufferOwner) -> Option<BufferSize> {
        self.send_buffers.budgets.remove(&owner).map(|budget| budget.size)
    }

    #[inline(never)]
    pub(crate) fn send_buffered(&mut self, comm: CommId, outgoing: Outgoing, buffer: Buffer) -> Result<()> {
        let length = buffer.len();
        if self.endpoint.loss(outgoing.peer).is_some() {
            return Err(crate::status::lost(outgoing.peer, &self.endpoint));
        }
        let session = self.session_of(comm).map(BufferOwner::Session);
        let mut owners = [BufferOwner::Comm(comm)].into_iter().chain(session).chain([BufferOwner::Process]);
        let Some(owner) = owners.find(|owner| self.send_buffers.budgets.contains_key(owner)) else {
            refuse!(Buffer, "a buffered send of {length} bytes needs a buffer, and none is attached");
        };
        // What has left may be known only from frames that are still to be read.
        let mut moved = !self.send_buffers.pending.is_empty();
        while moved {
            moved = self.advance(None);
            self.send_buffers.make_room(owner, length, &mut self.endpoint);
            moved &= self.send_buffers.shortage(owner, length).is_some();
        }
        if let Some((size, used)) = self.send_buffers.shortage(owner, length) {
            refuse!(
                Buffer,
                "a message of {length} bytes does not fit the attached buffer of {size}, of which {used} are in use"
            );
        }
        let copy = Owned::copy_of(&buffer)?;
        if let Some(transfer) = self.send_own_copy(outgoing, &copy, &buffer) {
            self.endpoint.label(transfer, comm.to_bits());
            let buffers = &mut self.send_buffers;
            buffers.budgets.entry(owner).and_modify(|budget| budget.used += length);
            buffers.serial += 1;
            buffers.pending.insert(buffers.serial, Pending { owner, transfer, copy });
        }
        Ok(())
    }
}

impl Access {
    /// Waits until the messages in a buffer have left, and detaches it. `None` if none was attached.
    pub fn detach_buffer(&mut self, owner: BufferOwner) -> Result<Option<BufferSize>> {
        let flush = self.start_flush(owner)?;
        let flushed = self.wait(flush)?;
        let size = self.remove_buffer(owner);
        flushed.into_result().map(|_| size)
    }
}
