//! Puts each peer's packets in order, and hands them to a sink.
//!
//! A packet stays in its buffer until a poll has delivered it. So a process that does not poll holds its senders back,
//! and what becomes of further packets is up to the provider.

use std::collections::{BTreeMap, VecDeque};

use rankwire_transport::{Discard, Flow, LinkError, PeerId, Sink};

use super::apart::Expected;
use super::state::State;
use crate::wire::{Head, Kind};

#[derive(Clone, Copy)]
pub(super) struct Packet {
    pub peer: PeerId,
    pub slot: usize,
    pub length: usize,
    pub content: Content,
}

/// What a packet's buffer holds.
#[derive(Clone, Copy)]
pub(super) enum Content {
    /// A [`Head`], and what that describes.
    Headed,
    /// A payload that has travelled apart.
    Payload,
    /// Nothing, because that payload is where the sink wanted it.
    Landed,
}

pub(super) struct Inbox {
    /// How many slots there are for receiving.
    slots: usize,
    /// Those that must be posted again.
    empty: Vec<usize>,
    /// In the order of delivery.
    ready: VecDeque<Packet>,
    /// By sequence number. The packets before them have buffers already, so they cannot be starved of those.
    early: BTreeMap<(PeerId, u16), Packet>,
}

impl Inbox {
    pub fn new(slots: Vec<usize>) -> Self {
        Self { slots: slots.len(), empty: slots, ready: VecDeque::new(), early: BTreeMap::new() }
    }

    pub fn has_packets(&self) -> bool {
        !self.ready.is_empty()
    }

    /// For a slot that holds no packet.
    pub fn is_posted(&self, slot: usize) -> bool {
        !self.empty.contains(&slot)
    }

    /// Adds the packet with this `sequence` number. `next` is the one that is due from its peer.
    #[inline]
    fn add(&mut self, packet: Packet, sequence: u16, next: &mut u16) {
        if sequence != *next {
            let repeated = self.early.insert((packet.peer, sequence), packet);
            return self.empty.extend(repeated.map(|it| it.slot));
        }
        let mut due = Some(packet);
        while let Some(packet) = due {
            self.ready.push_back(packet);
            *next = next.wrapping_add(1);
            due = self.early.remove(&(packet.peer, *next));
        }
    }

    /// A peer whose next packet is sure never to come, since no buffer is left that it could be in.
    fn peer_with_gap(&self) -> Option<PeerId> {
        self.early.values().next().filter(|_| self.early.len() == self.slots).map(|packet| packet.peer)
    }

    /// Drops the packets that wait for others from `peer`.
    pub fn forget(&mut self, peer: PeerId) {
        let of_peer = self.early.extract_if((peer, 0)..=(peer, u16::MAX), |_, _| true);
        self.empty.extend(of_peer.map(|(_, packet)| packet.slot));
    }
}

impl State {
    pub fn post_receives(&mut self) -> Result<(), LinkError> {
        while let Some(&slot) = self.inbox.empty.last() {
            let is_posted = self.post_expected(slot).unwrap_or_else(|| {
                let local = self.pool.local(slot, self.sizes.packet, self.pool_registration.as_ref());
                // SAFETY: the pool outlives the endpoint, and the slot is in no list until it has completed.
                unsafe { self.endpoint.receive(slot, local) }
            });
            if !is_posted? {
                break;
            }
            self.inbox.empty.pop();
        }
        Ok(())
    }

    /// A receive has completed. If that of a packet has failed, nothing tells who was sending.
    pub fn arrive(&mut self, slot: usize, outcome: Result<usize, LinkError>) {
        if let Some(expected) = self.expected.remove(&slot) {
            return self.arrive_apart(slot, expected, outcome);
        }
        let length = outcome.ok().filter(|&length| length <= self.sizes.packet).unwrap_or(0);
        let parsed = Head::parse(self.pool.bytes(slot, length)).filter(|(head, ..)| head.password == self.password);
        let Some((head, _, body)) = parsed else { return self.inbox.empty.push(slot) };
        let peer = PeerId(head.sender.get());
        if head.kind.is_ordered() {
            return self.add_in_order(Packet { peer, slot, length, content: Content::Headed }, head.sequence.get());
        }
        let body = body.to_vec();
        self.inbox.empty.push(slot);
        match head.kind {
            _ if self.peers.record(peer).is_down => {}
            Kind::Hello => self.greet(peer, &body),
            kind => self.take_atomic(peer, kind, &body),
        }
    }

    #[inline]
    pub fn add_in_order(&mut self, packet: Packet, sequence: u16) {
        let record = self.peers.record(packet.peer);
        if record.is_down {
            return self.inbox.empty.push(packet.slot);
        }
        self.inbox.add(packet, sequence, &mut record.received);
        if let Some(peer) = self.inbox.peer_with_gap() {
            self.lose(peer, LinkError("libfabric has lost a packet".into()));
        }
    }

    #[cold]
    fn greet(&mut self, peer: PeerId, address: &[u8]) {
        if self.peers.record(peer).route.is_none() {
            match self.add_peer(peer, address) {
                Ok(()) => _ = self.insert(peer),
                Err(cause) => _ = self.lose(peer, cause),
            }
            self.serve_postponed_atomics(peer);
        }
    }

    /// Shows `sink` the next packet. Its buffer is posted by the next call that catches up, after any reply has left.
    #[inline]
    fn take_packet(&mut self, sink: &mut impl Sink) -> Option<Flow> {
        let Packet { peer, slot, length, content } = self.inbox.ready.pop_front()?;
        self.inbox.empty.push(slot);
        let bytes = self.pool.bytes(slot, length);
        let (head, header, piece) = match content {
            Content::Headed => Head::parse(bytes).expect("it was parsed as it came"),
            Content::Payload => return Some(sink.more(peer, bytes)),
            Content::Landed => return Some(sink.landed(peer, length)),
        };
        let length = head.payload_length.get() as usize;
        let flow = match head.kind {
            Kind::Goodbye => {
                self.lose(peer, LinkError("it has closed its link".into()));
                return Some(Flow::Continue);
            }
            Kind::More => sink.more(peer, piece),
            _ => sink.begin(peer, header, length, piece),
        };
        if head.kind == Kind::BeginApart {
            let length = length.saturating_sub(piece.len());
            let landing = self.uses_lasting_memory.then(|| sink.lasting_landing(peer)).flatten();
            self.expect(slot, Expected { peer, sequence: head.sequence.get().wrapping_add(1), length, landing });
        }
        Some(flow)
    }

    /// Says whether there was anything to tell `sink`.
    pub fn deliver(&mut self, sink: &mut impl Sink) -> bool {
        if !self.has_news() {
            return false;
        }
        while let Some((peer, token)) = self.finished.pop_front() {
            sink.completed(peer, token);
        }
        while self.take_packet(sink) == Some(Flow::Continue) {}
        // What a peer sent before it was lost comes first.
        if !self.inbox.has_packets() {
            for (peer, cause) in std::mem::take(&mut self.lost) {
                self.await_transfers(peer);
                sink.down(peer, cause);
            }
        }
        true
    }

    /// For closing. Goodbyes are still heard.
    pub fn discard_arrivals(&mut self) {
        while self.take_packet(&mut Discard).is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(inbox: &mut Inbox, next: &mut u16, sequences: &[u16]) -> Vec<usize> {
        for &sequence in sequences {
            inbox.add(
                Packet { peer: PeerId(1), slot: sequence.into(), length: 0, content: Content::Headed },
                sequence,
                next,
            );
        }
        inbox.ready.drain(..).map(|packet| packet.slot).collect()
    }

    #[test]
    fn packets_that_complete_early_wait_their_turn_as_the_numbers_wrap() {
        let (mut inbox, mut next) = (Inbox::new(vec![0; 8]), 65_534);
        assert_eq!(add(&mut inbox, &mut next, &[1, 65_535]), []);
        assert_eq!(add(&mut inbox, &mut next, &[65_534]), [65_534, 65_535]);
        assert_eq!(add(&mut inbox, &mut next, &[0, 2]), [0, 1, 2]);
    }

    #[test]
    fn a_gap_is_certain_once_later_packets_have_all_the_buffers() {
        let (mut inbox, mut next) = (Inbox::new(vec![1, 2, 3]), 0);
        inbox.empty.clear();
        add(&mut inbox, &mut next, &[1, 2]);
        assert_eq!(inbox.peer_with_gap(), None);
        add(&mut inbox, &mut next, &[3]);
        assert_eq!(inbox.peer_with_gap(), Some(PeerId(1)));
        inbox.forget(PeerId(1));
        assert_eq!(inbox.empty, [1, 2, 3]);
    }
}
