//! Rendezvous with no copy: the receiver reads the sender's buffer through the link's remote memory.
//!
//! A long send in one piece is exposed when it is announced. A receiver whose buffer is in one piece too reads it
//! and answers `Received`; any other asks for frames as usual. Windows start their own operations here too.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};

use rankwire_transport::{Flow, Operation, PeerId, Region, Rights, Transport};

use crate::endpoint::Tables;
use crate::transfer::State;
use crate::{Buffer, Ending, Endpoint, TransferId};

/// What needs the link, and so waits until a poll has returned.
enum Deferred {
    Read(TransferId, Region),
    Withdraw(Region),
    Abandon,
}

/// The state of RDMA with one peer. Only peers that are reached this way have one.
#[derive(Default)]
pub(crate) struct Rdma {
    exposed: BTreeMap<TransferId, Region>,
    deferred: VecDeque<Deferred>,
}

impl Tables {
    fn rdma(&mut self, peer: PeerId) -> &mut Rdma {
        self.peers.record(peer).rdma.get_or_insert_with(Box::default)
    }

    fn defer(&mut self, peer: PeerId, action: Deferred) {
        self.rdma(peer).deferred.push_back(action);
        self.list_backlog(peer);
    }

    pub fn read_by_rdma(&mut self, peer: PeerId, receive: TransferId, from: Region) {
        self.defer(peer, Deferred::Read(receive, from));
    }

    /// Closes a send's buffer to the peer, before the user hears that the send has ended.
    pub fn withdraw(&mut self, peer: PeerId, send: TransferId) {
        if let Some(region) = self.peers.record(peer).rdma.as_mut().and_then(|rdma| rdma.exposed.remove(&send)) {
            self.defer(peer, Deferred::Withdraw(region));
        }
    }

    /// Stops the reads and the unfinished frames of a peer that is lost, before the user hears that they have ended.
    pub fn abandon(&mut self, peer: PeerId) {
        let record = self.peers.record(peer);
        if record.rdma.is_some() || record.inbound.remaining > 0 || record.outbox.has_partial_frame() {
            self.defer(peer, Deferred::Abandon);
        }
    }

    pub fn end_rdma(&mut self, peer: PeerId, id: TransferId) -> Flow {
        if self.transfers.get(id).is_some_and(|transfer| transfer.state == State::Remote) {
            return self.end(id, Ending::Delivered);
        }
        let Some(receive) = self.transfers.get(id).filter(|receive| receive.state == State::Filling) else {
            return Flow::Continue;
        };
        self.acknowledge(peer, receive.partner);
        self.end(id, Ending::Delivered);
        // The sender waits for the answer, which leaves when the poll returns.
        Flow::Enough
    }
}

impl<T: Transport> Endpoint<T> {
    /// Starts an operation on memory that `peer` has exposed, unless the link cannot.
    ///
    /// # Safety
    /// The operation's local memory must stay valid until the transfer has ended.
    pub unsafe fn start_remote(&mut self, peer: PeerId, target: Region, operation: Operation) -> Option<TransferId> {
        let memory = self.link.remote_memory(peer).filter(|_| self.tables.peers.record(peer).down.is_none())?;
        // With this state, the operation is abandoned if the peer is lost.
        self.tables.rdma(peer);
        let (id, _) = self.tables.begin_transfer(State::Remote, Some(peer), Buffer::default());
        // SAFETY: the transfer ends on completion or with its peer.
        if unsafe { memory.start(peer, target, operation, id.to_bits()) } {
            return Some(id);
        }
        self.tables.end(id, Ending::Cancelled);
        self.detach(id);
        None
    }

    /// Where the peer may read a send's buffer, if it may. A short message is announced only for want of credit.
    pub(crate) fn expose(&mut self, peer: PeerId, id: TransferId) -> Option<Region> {
        let send = &self.tables.transfers[id];
        let (start, length) = (send.buffer.start()?, send.length);
        let memory = self.link.remote_memory(peer).filter(|_| length > self.tables.limits.eager)?;
        let exposed = &mut self.tables.rdma(peer).exposed;
        // An announcement that found no room is sent again.
        if let Some(&region) = exposed.get(&id) {
            return Some(region);
        }
        // SAFETY: a buffer is valid until its transfer ends, and every way of ending withdraws it.
        let region = unsafe { memory.expose(start, length, Rights::Read) }?;
        exposed.insert(id, region);
        Some(region)
    }

    pub(crate) fn run_deferred_rdma(&mut self, peer: PeerId) {
        while let Some(action) = self.tables.peers.record(peer).rdma.as_mut().and_then(|own| own.deferred.pop_front()) {
            match action {
                Deferred::Withdraw(region) => {
                    self.link.remote_memory(peer).into_iter().for_each(|it| it.withdraw(region))
                }
                Deferred::Abandon => self.link.remote_memory(peer).into_iter().for_each(|it| it.abandon(peer)),
                Deferred::Read(id, from) => self.start_read(peer, id, from),
            }
        }
    }

    fn start_read(&mut self, peer: PeerId, id: TransferId, from: Region) {
        let receive = self.tables.transfers.get_mut(id).filter(|receive| receive.state == State::Filling);
        let Some(into) = receive.and_then(|receive| receive.unfilled()) else { return };
        let read = Operation::Read { into: into.as_mut_ptr(), length: into.len() };
        // SAFETY: the buffer is valid until the receive ends, which it does on completion or with its peer.
        if !self.link.remote_memory(peer).is_some_and(|it| unsafe { it.start(peer, from, read, id.to_bits()) }) {
            self.tables.ask_for_data(peer, id);
        }
    }
}
