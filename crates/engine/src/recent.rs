//! The way to the ranks of the communicators that were used lately, in a form that takes one comparison to find.
//!
//! Only a communicator of consecutive peers that all receive in one context is kept, and none under observation. An
//! answer of `None` means only that the route must be asked, which also explains any fault.

use rankwire_matching::{ContextId, Envelope, Pattern};
use rankwire_protocol::Outgoing;
use rankwire_transport::PeerId;

use crate::communicator::{Addresses, Lane, Route};
use crate::messaging::Incoming;
use crate::{CommId, MAX_TAG, Party, Rank, SendMode, Tag};

/// Enough for a world, its duplicates in a few libraries, and the rows of a grid.
const KEPT: usize = 8;

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Way {
    comm: u64,
    /// How many ranks can be named; 0 if the entry is empty.
    ranks: u32,
    first_peer: u32,
    context: u32,
    own_rank: u32,
}

#[derive(Default)]
pub(crate) struct Recent([Way; KEPT]);

impl Recent {
    #[inline]
    pub fn keep(&mut self, comm: CommId, route: &Route) {
        if let (Some(first), Addresses::Same(_)) = (route.members.first_of_run(), &route.addresses) {
            self.0[comm.index() % KEPT] = Way {
                comm: comm.to_bits(),
                ranks: route.targets.len() as u32,
                first_peer: first.0 + route.targets.start,
                context: route.context(route.me, Lane::Messages).0,
                own_rank: route.rank().0,
            };
        }
    }

    pub fn forget(&mut self, comm: CommId) {
        self.0[comm.index() % KEPT] = Way::default();
    }

    #[inline(always)]
    fn way(&self, comm: CommId, rank: Rank) -> Option<(&Way, PeerId)> {
        let way = &self.0[comm.index() % KEPT];
        (way.comm == comm.to_bits() && rank.0 < way.ranks).then(|| (way, PeerId(way.first_peer + rank.0)))
    }

    /// Never for a buffered send.
    #[inline(always)]
    pub fn outgoing(&self, comm: CommId, to: Party, tag: Tag, mode: SendMode) -> Option<Outgoing> {
        let (Party::Rank(rank), true) = (to, tag <= MAX_TAG && mode != SendMode::Buffered) else { return None };
        let (way, peer) = self.way(comm, rank)?;
        let envelope = Envelope { context: ContextId(way.context), source: Rank(way.own_rank), tag };
        let mut outgoing = Outgoing::new(peer, envelope);
        outgoing.synchronous = mode == SendMode::Synchronous;
        Some(outgoing)
    }

    #[inline(always)]
    pub fn incoming(&self, comm: CommId, from: Party, tag: Option<Tag>) -> Option<Incoming> {
        let source = match from {
            Party::Rank(rank) => Some(rank),
            Party::Any => None,
            Party::Nobody => return None,
        };
        let (way, peer) = self.way(comm, source.unwrap_or_default())?;
        let pattern = Pattern { context: ContextId(way.context), source, tag };
        tag.is_none_or(|tag| tag <= MAX_TAG).then_some((pattern, source.map(|_| peer)))
    }
}
