//! Puts each peer's packets in order, and hands them to a sink.
//!
//! A packet stays in its buffer until a poll has delivered it. So a process that does not poll holds its senders back,
//! and what becomes of further packets is up to the provider.

use std::collections::{BTreeMap, VecDeque};

use rankwire_transport::{Flow, LinkError, PeerId, Sink};

use super::state::State;
use crate::wire::{Head, Kind};

#[derive(Clone, Copy)]
struct Packet {
    peer: PeerId,
    slot: usize,
    length: usize,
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
            let local = self.pool.local(slot, self.sizes.packet, self.pool_registration.as_ref());
            // SAFETY: the pool outlives the endpoint, and the slot is in no list until it has completed.
            if !unsafe { self.endpoint.receive(slot, local) }? {
                break;
            }
            self.inbox.empty.pop();
        }
        Ok(())
    }

    /// A receive has completed. It has no `length` if it has failed, which does not tell who was sending.
    pub fn arrive(&mut self, slot: usize, length: Option<usize>) {
        let length = length.filter(|&length| length <= self.sizes.packet).unwrap_or(0);
        let parsed = Head::parse(self.pool.bytes(slot, length)).filter(|(head, ..)| head.password == self.password);
        let Some((head, _, body)) = parsed else { return self.inbox.empty.push(slot) };
        let peer = PeerId(head.sender.get());
        let record = self.peers.record(peer);
        if record.is_down {
            self.inbox.empty.push(slot);
        } else if head.kind.is_ordered() {
            self.inbox.add(Packet { peer, slot, length }, head.sequence.get(), &mut record.received);
            if let Some(peer) = self.inbox.peer_with_gap() {
                self.lose(peer, LinkError("libfabric has lost a packet".into()));
            }
        } else {
            let body = body.to_vec();
            self.inbox.empty.push(slot);
            match head.kind {
                Kind::Hello => self.greet(peer, &body),
                kind => self.take_atomic(peer, kind, &body),
            }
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

    /// Gives the next packet's buffer back, after showing `take` its frame's header, which may be empty, the length of
    /// the payload, and a piece of that. The buffer is posted by the next call that catches up, after any reply has left.
    #[inline]
    fn take_packet(&mut self, take: impl FnOnce(PeerId, &[u8], usize, &[u8]) -> Flow) -> Option<Flow> {
        let Packet { peer, slot, length } = self.inbox.ready.pop_front()?;
        self.inbox.empty.push(slot);
        let (head, header, piece) = Head::parse(self.pool.bytes(slot, length)).expect("it was parsed as it came");
        if head.kind == Kind::Goodbye {
            self.lose(peer, LinkError("it has closed its link".into()));
            return Some(Flow::Continue);
        }
        Some(take(peer, header, head.payload_length.get() as usize, piece))
    }

    /// Says whether there was anything to tell `sink`.
    pub fn deliver(&mut self, sink: &mut impl Sink) -> bool {
        if !self.has_news() {
            return false;
        }
        while let Some((peer, token)) = self.finished.pop_front() {
            sink.completed(peer, token);
        }
        let mut take = |peer, header: &[u8], length, piece: &[u8]| match header {
            [] => sink.more(peer, piece),
            _ => sink.begin(peer, header, length, piece),
        };
        while self.take_packet(&mut take) == Some(Flow::Continue) {}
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
        while self.take_packet(|_, _, _, _| Flow::Continue).is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(inbox: &mut Inbox, next: &mut u16, sequences: &[u16]) -> Vec<usize> {
        for &sequence in sequences {
            inbox.add(Packet { peer: PeerId(1), slot: sequence.into(), length: 0 }, sequence, next);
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
