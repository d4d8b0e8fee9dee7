//! A payload that travels apart from its frame's header, from the sender's own memory to the receiver's.
//!
//! The header goes first, as a packet. The payload follows at once as a tagged message, without waiting for an answer. If
//! it comes before the receiver has seen the header and said where to put it, the provider keeps it. It counts as a packet
//! in the peer's sequence, and takes over the header's slot, whose buffer it is put into if the sink offers no other.

use std::collections::BTreeMap;

use rankwire_transport::{Lasting, LinkError, PeerDown, PeerId, Progress, Source};

use super::receiving::{Content, Packet};
use super::remote::Transfer;
use super::sending::Waiting;
use super::state::State;
use crate::fabric::{Local, Posted};
use crate::wire::tag;

/// So much of the payload goes with the header, since that costs next to nothing and may spare the rest a segment.
pub(super) const WITH_HEADER: usize = 4 << 10;

/// How far the payload has got that a peer was last sent apart.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Departure {
    #[default]
    None,
    UnderWay,
    /// The provider is done with it, but its source has not been told.
    Ended,
}

/// The rest of a payload whose header has been delivered.
pub(super) struct Expected {
    pub peer: PeerId,
    pub sequence: u16,
    pub length: usize,
    pub landing: Option<Lasting>,
}

/// By slot.
pub(super) type AllExpected = BTreeMap<usize, Expected>;

impl State {
    /// For a whole payload.
    #[inline]
    pub fn travels_apart(&self, payload: &impl Source) -> bool {
        let fits = (self.sizes.shortest_apart..=self.sizes.packet).contains(&payload.remaining());
        fits && self.uses_lasting_memory && payload.lasting().is_some()
    }

    /// Sends the rest of the payload whose header was the last packet for `peer`.
    pub fn send_apart(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        let (record, memory) = (self.peers.record(peer), payload.lasting().expect("it travels apart"));
        let tag = tag(record.route.expect("the peer has been prepared").1, self.me, record.sent);
        (record.sent, record.departure) = (record.sent.wrapping_add(1), Departure::UnderWay);
        self.submit(peer, Waiting::Transfer(Transfer::of_payload(memory, tag)));
        // A socket usually takes it at once.
        self.catch_up();
        self.finish_sending_apart(peer, payload)
    }

    /// Passes over the payload of [`State::send_apart`], once the provider is done with it.
    pub fn finish_sending_apart(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        let record = self.peers.record(peer);
        if record.is_down {
            return Err(PeerDown);
        } else if record.departure == Departure::UnderWay {
            return Ok(Progress::Partial);
        }
        record.departure = Departure::None;
        payload.advance(payload.remaining());
        Ok(Progress::Sent)
    }

    /// Makes `slot`, which had a frame's header, the one for its payload.
    pub fn expect(&mut self, slot: usize, mut expected: Expected) {
        if expected.length > self.sizes.packet {
            self.lose(expected.peer, LinkError("it has announced a payload that fits no buffer".into()));
        } else if !self.peers.record(expected.peer).is_down {
            expected.landing.take_if(|landing| landing.memory().len() != expected.length);
            self.expected.insert(slot, expected);
            self.catch_up();
        }
    }

    /// Posts the receive for the payload that `slot` is for, if it is for one.
    #[inline]
    pub fn post_expected(&mut self, slot: usize) -> Option<Posted> {
        let &Expected { peer, sequence, length, ref landing } = self.expected.get(&slot)?;
        let local = match landing {
            Some(landing) => Local { start: landing.memory().cast(), length, registration: None },
            None => self.pool.local(slot, length, None),
        };
        // SAFETY: the sink or the pool keeps the memory, and the slot is in no list until it has completed.
        Some(unsafe { self.endpoint.receive_tagged(slot, local, tag(self.password, peer, sequence)) })
    }

    pub fn arrive_apart(&mut self, slot: usize, expected: Expected, outcome: Result<usize, LinkError>) {
        let Expected { peer, sequence, length, landing } = expected;
        match outcome {
            Ok(arrived) if arrived == length => {}
            Ok(_) => _ = self.lose(peer, LinkError("its payload is shorter than it announced".into())),
            Err(cause) => _ = self.lose(peer, cause),
        }
        let content = if landing.is_some() { Content::Landed } else { Content::Payload };
        self.add_in_order(Packet { peer, slot, length, content }, sequence);
    }

    /// Takes back the receive of the payload that is expected from `peer`, if the provider can.
    pub fn stop_expecting(&mut self, peer: PeerId) {
        let Some((&slot, _)) = self.expected.iter().find(|(_, it)| it.peer == peer) else { return };
        match self.inbox.is_posted(slot) {
            true => self.endpoint.cancel(slot),
            false => _ = self.expected.remove(&slot),
        }
    }
}
