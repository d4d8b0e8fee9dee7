//! What an endpoint shows of its state, to explain a wait. None of it is kept for that purpose but two counters.

use alloc::collections::BTreeMap;

use rankwire_matching::{Envelope, Pattern};
use rankwire_transport::{PeerId, Transport};

use crate::credit::cost;
use crate::endpoint::Peer;
use crate::transfer::State;
use crate::{Buffer, Endpoint, MessageId, TransferId};

/// A message, as one of its ends sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MessageInfo {
    /// The other end.
    pub peer: PeerId,
    /// What a receive must match.
    pub envelope: Envelope,
    /// In bytes.
    pub length: usize,
    /// Its data moves only once it is matched.
    pub is_rendezvous: bool,
}

/// What a transfer waits for.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// A receive, for a message; from this peer unless its source is a wildcard.
    Posted(Pattern, Option<PeerId>),
    /// A send, for a receive at this peer.
    Offered(Envelope, PeerId),
    /// Either, for frames to pass between here and this peer.
    Moving(PeerId),
}

/// The traffic with one peer. Nothing is in flight if each side has sent what the other has received.
///
/// Plain eager messages are not counted, but their credit is: what a sender has spent is in flight, or else the
/// receiver holds it in unmatched messages or owes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The credit that is spent, and the number of all other frames.
    pub sent: [u64; 2],
    /// The credit that is held or owed, and the number of all other frames.
    pub received: [u64; 2],
    /// A frame waits to leave, or data is on its way.
    pub busy: bool,
}

impl<T: Transport> Endpoint<T> {
    /// The stage, buffer and label of a transfer that has not ended.
    pub fn inspect(&self, id: TransferId) -> Option<(Stage, &Buffer, u64)> {
        let transfer = self.tables.transfers.get(id)?;
        let stage = match transfer.state {
            State::Done(_) => return None,
            State::Posted(key) => Stage::Posted(self.tables.matcher.pattern(key)?, transfer.peer),
            State::Offered => Stage::Offered(transfer.envelope, transfer.peer?),
            _ => Stage::Moving(transfer.peer?),
        };
        Some((stage, &transfer.buffer, transfer.label))
    }

    /// The transfers that have not ended.
    pub fn pending(&self) -> impl Iterator<Item = TransferId> {
        self.tables.transfers.iter().filter(|(_, transfer)| transfer.outcome().is_none()).map(|(id, _)| id)
    }

    /// How many receives no message has matched.
    pub fn posted_receives(&self) -> usize {
        self.tables.matcher.receives().count()
    }

    /// Whether there is any such receive.
    pub fn has_posted_receives(&self) -> bool {
        self.tables.matcher.receives().next().is_some()
    }

    /// The messages that no receive has matched, earliest first.
    pub fn unexpected(&self) -> impl Iterator<Item = (MessageId, MessageInfo)> {
        self.tables.matcher.messages().map(|(.., &id)| (id, self.tables.messages[id].metadata.info()))
    }

    /// When messages are sent eagerly.
    pub fn limits(&self) -> crate::Limits {
        self.tables.limits
    }

    /// With each other process that has had any.
    pub fn traffic(&self) -> BTreeMap<PeerId, Traffic> {
        let tables = &self.tables;
        let of_record = |record: &Peer| Traffic {
            sent: [record.credit.spent() as u64, record.frames_sent],
            received: [record.credit.owed as u64, record.frames_received],
            busy: record.backlogged || record.inbound.remaining > 0,
        };
        let mut all: BTreeMap<_, _> = tables.peers.iter().map(|(peer, record)| (peer, of_record(record))).collect();
        for metadata in tables.messages.iter().map(|(_, message)| message.metadata) {
            all.entry(metadata.peer).or_default().received[0] += metadata.credited().map_or(0, cost) as u64;
        }
        // A read of remote memory is no frame.
        for (_, transfer) in tables.transfers.iter() {
            if let (State::Filling, Some(peer)) = (transfer.state, transfer.peer) {
                all.entry(peer).or_default().busy = true;
            }
        }
        all.retain(|&peer, traffic| peer != tables.me && *traffic != Traffic::default());
        all
    }
}
