//! Translates between the process's numbers for its peers and each transport's own, which run from 0.

use std::sync::Arc;

use rankwire_transport::{Flow, LinkError, PeerId, Sink};

/// One of the processes that a transport joins.
pub struct Member {
    /// Its number in this process's table of peers.
    pub peer: PeerId,
    /// The name of its host, for messages.
    pub host: Arc<str>,
}

/// Which transport carries a peer's frames.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Carrier {
    /// The job's shared memory.
    Local,
    /// The other transport of this index.
    Other(u32),
}

/// For each peer, its carrier and the carrier's number for it.
#[derive(Default)]
pub(crate) struct Routes(Vec<Option<(Carrier, PeerId)>>);

impl Routes {
    #[inline(always)]
    pub fn get(&self, peer: PeerId) -> Option<(Carrier, PeerId)> {
        *self.0.get(peer.index())?
    }

    /// The number that `carrier` has for `peer`, if it is that peer's carrier.
    #[inline(always)]
    pub fn number_on(&self, carrier: Carrier, peer: PeerId) -> Option<PeerId> {
        self.get(peer).and_then(|(its, number)| (its == carrier).then_some(number))
    }

    /// Gives `carrier` those of its members that have no carrier yet.
    pub fn add(&mut self, carrier: Carrier, members: &[Member]) {
        for (number, Member { peer, .. }) in (0..).zip(members) {
            self.0.resize(self.0.len().max(peer.index() + 1), None);
            self.0[peer.index()].get_or_insert((carrier, PeerId(number)));
        }
    }

    /// Forgets the peers of the other transport `gone`, and moves those after it down by one.
    pub fn remove(&mut self, gone: u32) {
        for route in &mut self.0 {
            match route {
                Some((Carrier::Other(index), _)) if *index == gone => *route = None,
                Some((Carrier::Other(index), _)) if *index > gone => *index -= 1,
                _ => {}
            }
        }
    }
}

/// Passes on what one transport delivers, under the process's numbers.
pub(crate) struct Renumbered<'a, S> {
    pub sink: &'a mut S,
    pub members: &'a [Member],
}

impl<S: Sink> Sink for Renumbered<'_, S> {
    #[inline(always)]
    fn begin(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow {
        self.sink.begin(self.members[peer.index()].peer, header, length, first)
    }

    fn more(&mut self, peer: PeerId, piece: &[u8]) -> Flow {
        self.sink.more(self.members[peer.index()].peer, piece)
    }

    fn landing(&mut self, peer: PeerId) -> Option<&mut [u8]> {
        self.sink.landing(self.members[peer.index()].peer)
    }

    fn landed(&mut self, peer: PeerId, bytes: usize) -> Flow {
        self.sink.landed(self.members[peer.index()].peer, bytes)
    }

    fn completed(&mut self, peer: PeerId, token: u64) -> Flow {
        self.sink.completed(self.members[peer.index()].peer, token)
    }

    fn down(&mut self, peer: PeerId, cause: LinkError) {
        let Member { peer, host } = &self.members[peer.index()];
        self.sink.down(*peer, LinkError(format!("{cause} (its host is {host})")));
    }
}
