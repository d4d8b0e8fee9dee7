//! How the receiver of an announced message gets its data: in frames, by RDMA, from mapped memory, by a copy between
//! devices, or by reading the memory of a sender that is away.

pub(crate) mod device_copy;
#[allow(unsafe_code)]
mod mapped;
#[allow(unsafe_code)]
pub(crate) mod rdma;

use core::sync::atomic::{Ordering, fence};

use rankwire_transport::{Flow, PeerId, Region, Transport};

use crate::endpoint::Tables;
use crate::frame::{Control, Kind, Side};
use crate::transfer::{State, Transfer};
use crate::{Ending, Endpoint, TransferId};

/// More than a last-level cache holds. Writing past the caches took a third off 64 MiB, and added as much to 10 MiB.
const TOO_MUCH_FOR_CACHES: usize = 32 << 20;

/// Where an announced message lies. The address or the key is 0 if there is none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Offer {
    pub source: Region,
    /// The key is for [mapping](mapped), and not for RDMA.
    pub is_mappable: bool,
}

/// A rendezvous whose data could be fetched without its sender.
pub(crate) struct Pull {
    receive: TransferId,
    address: u64,
}

/// How much data has been asked for while the receive `first` was waiting for its own.
#[derive(Default)]
pub(crate) struct Requested {
    first: Option<TransferId>,
    bytes: usize,
}

impl Requested {
    #[inline]
    pub fn exceeds_caches(&self) -> bool {
        self.bytes >= TOO_MUCH_FOR_CACHES
    }
}

impl Tables {
    /// Reads, or asks for, as much of an announced message as fits the receive. The first `head` bytes come unasked.
    #[inline(never)]
    pub fn start_rendezvous(&mut self, peer: PeerId, id: TransferId, sender: u64, offer: Offer, head: usize) -> Flow {
        let Offer { source, is_mappable } = offer;
        let description = self.take_description(peer, Side::Sender, sender);
        let receive = &mut self.transfers[id];
        receive.partner = sender;
        let is_contiguous = receive.unfilled().is_some();
        if receive.length.min(receive.buffer.len()) <= head {
            let is_here = receive.moved == head;
            self.acknowledge(peer, sender);
            if is_here {
                return self.end(id, Ending::Delivered);
            }
        } else if description.is_some_and(|sender| self.fetch_from_device(peer, id, &sender)) {
            // The end of that copy answers the sender.
        } else if is_mappable && head == 0 {
            self.mapped_reads.push_back((id, source));
        } else if source.key != 0 && is_contiguous && head == 0 {
            self.read_by_rdma(peer, id, source);
        } else {
            if source.address != 0 && is_contiguous {
                self.allow_pull(Pull { receive: id, address: source.address });
            }
            self.ask_for_data(peer, id);
        }
        // The sender waits for what was started here, which goes on only when the poll returns.
        Flow::Enough
    }

    fn allow_pull(&mut self, pull: Pull) {
        if self.pulls.len() == self.pulls.capacity() {
            self.pulls.retain(|pull| self.transfers.get(pull.receive).is_some_and(Transfer::is_filling));
            self.pulls.reserve(self.pulls.len());
        }
        self.pulls.push(pull);
    }

    fn ask_for_data(&mut self, peer: PeerId, id: TransferId) {
        let receive = &self.transfers[id];
        let wanted = receive.length.min(receive.buffer.len());
        self.answer(peer, Control::new(Kind::ClearToSend, receive.partner, id.to_bits(), wanted));
        if !self.requested.first.and_then(|first| self.transfers.get(first)).is_some_and(Transfer::is_filling) {
            self.requested = Requested { first: Some(id), bytes: 0 };
        }
        self.requested.bytes = self.requested.bytes.saturating_add(wanted);
    }
}

impl Transfer {
    fn is_filling(&self) -> bool {
        self.state == State::Filling
    }
}

impl<T: Transport> Endpoint<T> {
    /// Fetches the rest of one long message from its sender's memory, for when the sender is away computing. Says
    /// whether it did.
    pub fn pull(&mut self) -> bool {
        while let Some(Pull { receive: id, address }) = self.tables.pulls.pop() {
            let Some(receive) = self.tables.transfers.get_mut(id).filter(|it| it.is_filling()) else { continue };
            let (from, sender) = (address.wrapping_add(receive.moved as u64), receive.partner);
            let (Some(peer), Some(rest)) = (receive.peer, receive.unfilled()) else { continue };
            if !self.link.read_remote(peer, from, rest) {
                continue;
            }
            // The sender may have woken, sent everything and reused its buffer during the read. If so, its frames
            // are here, and overwrite what was read. If not, what was read is the message.
            fence(Ordering::Acquire);
            self.tables.awaited = None;
            while self.link.poll(Some(peer), &mut self.tables) {}
            if self.tables.transfers.get(id).is_some_and(Transfer::is_filling) {
                self.tables.peers.record(peer).inbound.discard_if_for(id);
                self.tables.acknowledge(peer, sender);
                self.tables.end(id, Ending::Delivered);
            }
            self.send_backlog();
            return true;
        }
        false
    }
}
