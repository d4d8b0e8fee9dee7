//! Buffered sends.
//!
//! An attached buffer is only a budget: the copies live on the heap, so it never fragments. A message counts with
//! its packed size, from before the transport is asked until it has left.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use rankwire_protocol::{Endpoint, Outgoing, TransferId};
use rankwire_transport::Transport;

use super::send::transmit;
use crate::base::{Awaited, Buffer, CommId, Error, Owned, RequestId, Result, SessionId, Status, TaskKey, refuse};
use crate::peers::{completion, lost};
use crate::request::{Core, Link, Step, Task};
use crate::wait::{Caller, Holds};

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

/// The attached buffers. Persistent sends and flushes share them with the engine.
#[derive(Clone, Default)]
pub struct SendBuffers(Rc<RefCell<Accounts>>);

#[derive(Default)]
struct Accounts {
    budgets: HashMap<BufferOwner, Budget>,
    /// By serial number.
    pending: BTreeMap<u64, Pending>,
    serial: u64,
    /// Each owner's latest flush while it runs, and the serial number of the last send that it covers.
    flushes: HashMap<BufferOwner, (TaskKey, u64)>,
    /// The first failure of a send that had been reported complete; the next flush tells it.
    failure: Option<Error>,
}

impl Accounts {
    /// Says whether a send is gone, having removed it if it has just ended.
    fn retire<T: Transport>(&mut self, serial: u64, endpoint: &mut Endpoint<T>) -> bool {
        let Some(send) = self.pending.get(&serial) else { return true };
        let Some(outcome) = endpoint.finish(send.transfer) else { return false };
        if let Some(budget) = self.budgets.get_mut(&send.owner) {
            budget.used = budget.used.saturating_sub(send.copy.len());
        }
        self.failure = self.failure.take().or(completion(outcome, endpoint).error);
        self.pending.remove(&serial);
        true
    }

    /// An owner's sends after the one with the serial number `after`, oldest first.
    fn sends(&self, owner: BufferOwner, after: u64) -> impl Iterator<Item = (u64, TransferId)> {
        let own = self.pending.range(after + 1..).filter(move |(_, send)| send.owner == owner);
        own.map(|(&serial, send)| (serial, send.transfer))
    }

    /// Retires the oldest sends that have ended, and looks at all of an owner's only if that is not enough.
    fn make_room<T: Transport>(&mut self, owner: BufferOwner, length: usize, endpoint: &mut Endpoint<T>) {
        while self.pending.keys().next().copied().is_some_and(|oldest| self.retire(oldest, endpoint)) {}
        if self.shortage(owner, length).is_some() {
            for (serial, _) in Vec::from_iter(self.sends(owner, 0)) {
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

impl SendBuffers {
    /// Detaches a buffer without waiting for its messages.
    pub(crate) fn remove(&self, owner: BufferOwner) -> Option<BufferSize> {
        self.0.borrow_mut().budgets.remove(&owner).map(|budget| budget.size)
    }

    #[inline(never)]
    pub(super) fn send<T: Link>(
        &self,
        core: &mut Core<T>,
        comm: CommId,
        outgoing: Outgoing,
        buffer: &Buffer,
        label: Option<Vec<u8>>,
    ) -> Result<()> {
        let length = buffer.len();
        if core.endpoint.loss(outgoing.peer).is_some() {
            return Err(lost(outgoing.peer, &core.endpoint));
        }
        let session = core.session_of(comm).map(BufferOwner::Session);
        let mut owners = [BufferOwner::Comm(comm)].into_iter().chain(session).chain([BufferOwner::Process]);
        let Some(owner) = owners.find(|owner| self.0.borrow().budgets.contains_key(owner)) else {
            refuse!(Buffer, "a buffered send of {length} bytes needs a buffer, and none is attached");
        };
        // What has left may be known only from frames that are still to be read.
        let mut moved = !self.0.borrow().pending.is_empty();
        while moved {
            moved = core.advance(None);
            self.0.borrow_mut().make_room(owner, length, &mut core.endpoint);
            moved &= self.0.borrow().shortage(owner, length).is_some();
        }
        let accounts = &mut *self.0.borrow_mut();
        if let Some((size, used)) = accounts.shortage(owner, length) {
            refuse!(
                Buffer,
                "a message of {length} bytes does not fit the attached buffer of {size}, of which {used} are in use"
            );
        }
        let copy = Owned::copy_of(buffer)?;
        if let Some(transfer) = transmit(core, comm, outgoing, copy.buffer(), label) {
            accounts.budgets.entry(owner).and_modify(|budget| budget.used += length);
            accounts.serial += 1;
            core.move_in_background(transfer);
            accounts.pending.insert(accounts.serial, Pending { owner, transfer, copy });
        }
        Ok(())
    }
}

/// Waits for an owner's buffered sends, up to the serial number `last`.
struct Flush {
    buffers: SendBuffers,
    owner: BufferOwner,
    /// The flush that was running when this one began. It covers the sends that are not looked at here.
    earlier: Option<TaskKey>,
    /// The serial number after which it goes on.
    seen: u64,
    last: u64,
}

impl<T: Link> Task<T> for Flush {
    fn advance(&mut self, core: &mut Core<T>, key: TaskKey) -> Step {
        if let Some(earlier) = self.earlier.filter(|&earlier| core.requests.is_running(earlier)) {
            core.wake_after(key, earlier.into());
            return Step::Blocked;
        }
        let mut accounts = self.buffers.0.borrow_mut();
        loop {
            let next = accounts.sends(self.owner, self.seen).next();
            let Some((serial, transfer)) = next.filter(|&(serial, _)| serial <= self.last) else { break };
            if !accounts.retire(serial, &mut core.endpoint) {
                core.wake_after_transfer(key, transfer);
                return Step::Blocked;
            }
            self.seen = serial;
        }
        if accounts.flushes.get(&self.owner).is_some_and(|&(latest, _)| latest == key) {
            accounts.flushes.remove(&self.owner);
        }
        Step::Over((Status::EMPTY, accounts.failure.take()))
    }

    fn explain(&self, core: &mut Core<T>, _: TaskKey) -> Awaited {
        let accounts = self.buffers.0.borrow();
        let covered = accounts.sends(self.owner, 0).take_while(|&(serial, _)| serial <= self.last);
        Awaited::all(covered.map(|(_, transfer)| core.explain_transfer(transfer)))
    }
}

impl<H: Holds<SendBuffers>> Caller<H> {
    /// The communicator that an owner's requests are on, if it exists.
    fn comm_of(&self, owner: BufferOwner) -> Result<CommId> {
        let BufferOwner::Comm(comm) = owner else { return Ok(CommId::SELF) };
        self.route(comm).map(|_| comm)
    }

    /// Allows an owner's buffered sends.
    pub fn attach_buffer(&mut self, owner: BufferOwner, size: BufferSize) -> Result<()> {
        self.comm_of(owner)?;
        let budgets = &mut self.part::<SendBuffers>().0.0.borrow_mut().budgets;
        if budgets.contains_key(&owner) {
            refuse!(Buffer, "a buffer is attached already: detach it first");
        }
        budgets.insert(owner, Budget { size, used: 0 });
        Ok(())
    }

    /// A request that completes when the messages that are now in a buffer have left.
    pub fn start_flush(&mut self, owner: BufferOwner) -> Result<RequestId> {
        let (comm, (buffers, core)) = (self.comm_of(owner)?, self.part::<SendBuffers>());
        let mut accounts = buffers.0.borrow_mut();
        let ((earlier, seen), last) = (accounts.flushes.get(&owner).copied().unzip(), accounts.serial);
        let flush = Flush { buffers: buffers.clone(), owner, earlier, seen: seen.unwrap_or(0), last };
        let key = core.requests.add_task(comm, flush);
        accounts.flushes.insert(owner, (key, last));
        drop(accounts);
        Ok(core.launch(key))
    }

    /// Waits until the messages in a buffer have left, and detaches it. `None` if none was attached.
    pub fn detach_buffer(&mut self, owner: BufferOwner) -> Result<Option<BufferSize>> {
        let flush = self.start_flush(owner)?;
        let flushed = self.wait(flush)?;
        let size = self.part::<SendBuffers>().0.remove(owner);
        flushed.into_result().map(|_| size)
    }
}
