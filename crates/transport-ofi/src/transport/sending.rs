//! Cuts frames into packets, and keeps what the provider has no room for yet.

use rankwire_transport::{PeerDown, PeerId, Progress, Source};
use zerocopy::IntoBytes;

use super::apart::{Departure, WITH_HEADER};
use super::remote::Transfer;
use super::state::{Posting, State};
use crate::fabric::Posted;
use crate::wire::{Head, Kind};

/// So many packets may wait for one peer, as while the provider connects to it, before a frame is refused.
const MOST_WAITING: usize = 4;
/// One peer may have this fraction of the slots.
const SHARE_DIVISOR: usize = 8;
/// The last fraction is kept for peers that have none, so that a few that take nothing cannot hold up the others.
const RESERVE_DIVISOR: usize = 2;

pub(super) enum Waiting {
    Packet(Kind, Vec<u8>),
    Transfer(Transfer),
}

impl State {
    /// The slot that the next operation for `peer` may use. It stays free until that has been posted.
    pub fn slot_for(&mut self, peer: PeerId) -> Option<usize> {
        let (has, all) = (self.peers.record(peer).slots, self.postings.len());
        let may_take = has == 0 || (has < all / SHARE_DIVISOR && self.free_slots.len() > all / RESERVE_DIVISOR);
        self.free_slots.last().copied().filter(|_| may_take)
    }

    /// Records that the slot of [`State::slot_for`] has been posted.
    pub fn take_slot(&mut self, peer: PeerId, transfer: Option<Transfer>) {
        let slot = self.free_slots.pop().expect("it was offered");
        self.postings[slot] = Some(Posting { peer, transfer });
        self.peers.record(peer).slots += 1;
        self.posted += 1;
    }

    pub fn destination(&mut self, peer: PeerId) -> u64 {
        self.peers.record(peer).route.expect("the peer has been prepared").0
    }

    fn next_head(&mut self, peer: PeerId, kind: Kind, header: &[u8], payload_length: usize) -> Head {
        let record = self.peers.record(peer);
        let sequence = record.sent;
        record.sent = sequence.wrapping_add(kind.is_ordered().into());
        Head {
            password: record.route.expect("the peer has been prepared").1,
            sender: self.me.0.into(),
            payload_length: (payload_length as u32).into(),
            sequence: sequence.into(),
            kind,
            header_length: header.len() as u8,
        }
    }

    /// Sends packets while there is room. `header` is empty if the frame has begun.
    pub fn send_frame(
        &mut self,
        peer: PeerId,
        mut header: &[u8],
        payload: &mut impl Source,
    ) -> Result<Progress, PeerDown> {
        self.prepare(peer)?;
        if header.is_empty() && self.peers.record(peer).departure != Departure::None {
            return self.finish_sending_apart(peer, payload);
        }
        while !header.is_empty() || payload.remaining() > 0 {
            let Some(slot) = self.room_for_packet(peer)? else {
                return Ok(if header.is_empty() { Progress::Partial } else { Progress::Full });
            };
            let (kind, piece) = match header {
                [] => (Kind::More, payload.remaining()),
                _ if self.travels_apart(payload) => (Kind::BeginApart, WITH_HEADER),
                _ => (Kind::Begin, payload.remaining()),
            };
            let head = self.next_head(peer, kind, header, payload.remaining());
            let prefix = size_of::<Head>() + header.len();
            let length = self.sizes.packet.min(prefix + piece);
            let packet = self.pool.bytes(slot, length);
            packet[..size_of::<Head>()].copy_from_slice(head.as_bytes());
            packet[size_of::<Head>()..prefix].copy_from_slice(std::mem::take(&mut header));
            payload.fill(&mut packet[prefix..]);

            let is_next = self.peers.record(peer).waiting.is_empty();
            if !(is_next && self.post_packet(peer, kind, slot, length).map_err(|cause| self.lose(peer, cause))?) {
                let packet = self.pool.bytes(slot, length).to_vec();
                self.enqueue(peer, Waiting::Packet(kind, packet));
            }
            if kind == Kind::BeginApart {
                return self.send_apart(peer, payload);
            }
        }
        Ok(Progress::Sent)
    }

    fn room_for_packet(&mut self, peer: PeerId) -> Result<Option<usize>, PeerDown> {
        let find =
            |state: &mut Self| state.slot_for(peer).filter(|_| state.peers.record(peer).waiting.len() < MOST_WAITING);
        let slot = find(self).or_else(|| self.catch_up().then(|| find(self)).flatten());
        if self.peers.record(peer).is_down { Err(PeerDown) } else { Ok(slot) }
    }

    /// Sends the first `length` bytes of the buffer of `slot`.
    fn post_packet(&mut self, peer: PeerId, kind: Kind, slot: usize, length: usize) -> Posted {
        // Packets before it that had no completion have arrived too, once this one has.
        let (destination, is_confirmed) = (self.destination(peer), kind == Kind::Goodbye);
        if length <= self.endpoint.inject_size && !is_confirmed {
            return self.endpoint.inject(destination, self.pool.bytes(slot, length));
        }
        let local = self.pool.local(slot, length, self.pool_registration.as_ref());
        // SAFETY: the pool outlives the endpoint, and the slot is not free again until it has completed.
        let is_posted = unsafe { self.endpoint.send(slot, local, destination, is_confirmed) }?;
        if is_posted {
            self.take_slot(peer, None);
        }
        Ok(is_posted)
    }

    /// Sends a packet of the transport's own to a peer that has been prepared.
    pub fn send_control(&mut self, peer: PeerId, kind: Kind, body: &[u8]) {
        let head = self.next_head(peer, kind, &[], 0);
        self.submit(peer, Waiting::Packet(kind, [head.as_bytes(), body].concat()));
    }

    fn enqueue(&mut self, peer: PeerId, waiting: Waiting) {
        let record = self.peers.record(peer);
        if !record.is_down {
            record.waiting.push_back(waiting);
            self.backlog.insert(peer);
        }
    }

    /// Posts it as soon as there is room.
    pub fn submit(&mut self, peer: PeerId, waiting: Waiting) {
        self.enqueue(peer, waiting);
        self.post_waiting(peer);
    }

    /// Says whether anything was posted.
    pub fn post_backlog(&mut self) -> bool {
        let (mut moved, mut from) = (false, PeerId(0));
        while let Some(&peer) = self.backlog.range(from..).next() {
            moved |= self.post_waiting(peer);
            from = PeerId(peer.0 + 1);
        }
        moved
    }

    fn post_waiting(&mut self, peer: PeerId) -> bool {
        let mut moved = false;
        while let Some(slot) = self.slot_for(peer)
            && let Some(waiting) = self.peers.record(peer).waiting.pop_front()
        {
            let refused = match waiting {
                Waiting::Packet(kind, packet) => {
                    self.pool.bytes(slot, packet.len()).copy_from_slice(&packet);
                    let posted = self.post_packet(peer, kind, slot, packet.len());
                    posted.map(|is_posted| (!is_posted).then_some(Waiting::Packet(kind, packet)))
                }
                Waiting::Transfer(transfer) => {
                    self.post_transfer(peer, slot, transfer).map(|it| it.map(Waiting::Transfer))
                }
            };
            match refused {
                Ok(None) => (moved, self.peers.record(peer).unreached_since) = (true, None),
                Ok(Some(waiting)) => {
                    self.peers.record(peer).waiting.push_front(waiting);
                    break;
                }
                Err(cause) => _ = self.lose(peer, cause),
            }
        }
        if self.peers.record(peer).waiting.is_empty() {
            self.backlog.remove(&peer);
        }
        moved
    }

    /// Tells every peer that has been in contact that this process is closing.
    pub fn say_goodbye(&mut self) {
        // Those that have said it first are not there to hear it.
        self.discard_arrivals();
        while self.catch_up() {
            self.discard_arrivals();
        }
        for peer in self.peers.peers().to_vec() {
            let record = self.peers.record(peer);
            record.waiting.retain(|waiting| matches!(waiting, Waiting::Packet(..)));
            if record.route.is_some() {
                self.send_control(peer, Kind::Goodbye, &[]);
            }
        }
    }
}
