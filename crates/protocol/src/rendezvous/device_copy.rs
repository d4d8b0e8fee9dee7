//! Rendezvous between devices of one host: one side copies from device to device, and no data goes in frames.
//!
//! The sender's description of its buffer goes before its announcement. The receiver copies and answers `Received`, or
//! it describes its own buffer before `ClearToSend`, and the sender copies and answers `Written`. If a side cannot reach the
//! other's memory, `ClearToSend` has its usual meaning.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use rankwire_transport::{PeerId, Transport, Urgency};

use crate::endpoint::Tables;
use crate::frame::{Control, Description, Kind, Side};
use crate::transfer::State;
use crate::{Ending, Endpoint, Fetch, Outgoing, TransferId};

/// The state of such copies with one peer. Only peers that are reached this way have one.
#[derive(Default)]
pub(crate) struct DeviceCopies {
    /// Frames that leave before any answer or envelope.
    pub leaving: VecDeque<Description>,
    /// What the peer has described, by the sender's id for the message.
    described: BTreeMap<(Side, u64), Vec<u8>>,
    /// The transfers for which this process copies, oldest first. While there are any, the peer stays in the backlog.
    pub running: VecDeque<TransferId>,
}

impl Tables {
    fn device_copies(&mut self, peer: PeerId) -> &mut DeviceCopies {
        self.list_backlog(peer);
        self.peers.record(peer).device_copies.get_or_insert_with(Box::default)
    }

    fn describe(&mut self, peer: PeerId, side: Side, send: u64, description: &[u8]) {
        self.device_copies(peer).leaving.extend(Description::pieces(side, send, description));
    }

    pub fn keep_description(&mut self, peer: PeerId, piece: &Description) -> Option<()> {
        let described = &mut self.peers.record(peer).device_copies.get_or_insert_with(Box::default).described;
        described.entry((piece.side, piece.send.get())).or_default().extend(piece.bytes()?);
        Some(())
    }

    pub fn take_description(&mut self, peer: PeerId, side: Side, send: u64) -> Option<Vec<u8>> {
        self.peers.record(peer).device_copies.as_mut()?.described.remove(&(side, send))
    }

    /// Starts the copy for a receive that has matched, and says whether it did. If not, `ClearToSend` must follow.
    pub fn fetch_from_device(&mut self, peer: PeerId, id: TransferId, sender: &[u8]) -> bool {
        let receive = &mut self.transfers[id];
        let send = receive.partner;
        match receive.buffer.device_transfer().map_or(Fetch::Refused, |transfer| transfer.fetch(sender)) {
            Fetch::Started => {
                self.device_copies(peer).running.push_back(id);
                return true;
            }
            Fetch::Delegated(description) => self.describe(peer, Side::Receiver, send, &description),
            Fetch::Refused => {}
        }
        false
    }

    /// Starts the copy for a send that has been cleared by receive `partner`, and says whether it did.
    pub fn deliver_to_device(&mut self, peer: PeerId, id: TransferId, partner: u64) -> bool {
        let Some(receiver) = self.take_description(peer, Side::Receiver, id.to_bits()) else { return false };
        let send = &mut self.transfers[id];
        let has_started = send.buffer.device_transfer().is_some_and(|transfer| transfer.deliver(&receiver));
        if has_started {
            (send.state, send.partner) = (State::Remote, partner);
            self.device_copies(peer).running.push_back(id);
        }
        has_started
    }

    /// Ends the transfers whose copies have ended, and says whether there were any.
    pub fn end_device_copies(&mut self, peer: PeerId) -> bool {
        let mut ended = false;
        while let Some(copies) = &mut self.peers.record(peer).device_copies
            && let Some(id) = copies.running.pop_front_if(|&mut id| {
                self.transfers[id].buffer.device_transfer().is_none_or(|transfer| transfer.is_done())
            })
        {
            let transfer = &self.transfers[id];
            let kind = if transfer.state == State::Filling { Kind::Received } else { Kind::Written };
            self.answer(peer, Control::new(kind, transfer.partner, 0, 0));
            self.end(id, Ending::Delivered);
            ended = true;
        }
        ended
    }
}

impl<T: Transport> Endpoint<T> {
    /// Readies a send from a device to a peer, before its envelope leaves.
    #[cold]
    pub(crate) fn prepare_device_send(&mut self, Outgoing { peer, urgency, .. }: Outgoing, id: TransferId) {
        let is_near = self.link.slots().is_some_and(|slots| slots.reaches(peer));
        let send = &mut self.tables.transfers[id];
        send.buffer.begin_transfer(send.length);
        let transfer =
            send.buffer.device_transfer().filter(|_| is_near && send.length > self.tables.limits.device_eager);
        if let Some(description) = transfer.and_then(|transfer| transfer.describe(urgency == Urgency::Now)) {
            send.buffer.mark_described();
            self.tables.describe(peer, Side::Sender, id.to_bits(), &description);
        }
    }

    /// Whether a copy on a device is under way. Its end wakes no sleeper.
    pub fn awaits_device(&self) -> bool {
        let copies = |&peer: &PeerId| self.tables.peers.get(peer)?.device_copies.as_ref();
        self.tables.backlog.iter().filter_map(copies).any(|copies| !copies.running.is_empty())
    }
}
