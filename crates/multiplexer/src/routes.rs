//! Translates between the process's numbers for its peers and each transport's own, which run from 0.

use std::sync::Arc;

use rankwire_transport::{Flow, Lasting, LinkError, PeerId, Sink};

use crate::lookup::Lookups;

/// One of the processes that a connection between jobs joins.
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

/// Whom a transport joins, in the order of its own numbers.
pub(crate) enum Members {
    /// These ranks of this host.
    Host(Vec<u32>),
    /// All ranks of the job.
    Job(Lookups),
    Connection(Vec<Member>),
}

impl Default for Members {
    fn default() -> Self {
        Self::Host(Vec::new())
    }
}

impl Members {
    #[inline(always)]
    fn peer(&self, number: PeerId) -> PeerId {
        match self {
            Self::Host(ranks) => PeerId(ranks[number.index()]),
            Self::Job(_) => number,
            Self::Connection(members) => members[number.index()].peer,
        }
    }
}

/// For each peer, its carrier and the carrier's number for it.
#[derive(Default)]
pub(crate) struct Routes {
    /// The size of the job, whose ranks are the first peers.
    size: u32,
    /// The first other transport carries the ranks that shared memory does not, under their own numbers.
    pub has_network: bool,
    /// The numbers in shared memory of the ranks from `first_local` to the last of this host.
    local: Vec<Option<PeerId>>,
    first_local: u32,
    /// For the peers after the job's.
    foreign: Vec<Option<(u32, PeerId)>>,
}

impl Routes {
    #[inline(always)]
    pub fn get(&self, peer: PeerId) -> Option<(Carrier, PeerId)> {
        match (self.local_number(peer), peer.0.checked_sub(self.size)) {
            (Some(number), _) => Some((Carrier::Local, number)),
            (None, None) => self.has_network.then_some((Carrier::Other(0), peer)),
            (None, Some(index)) => {
                self.foreign.get(index as usize)?.map(|(other, number)| (Carrier::Other(other), number))
            }
        }
    }

    /// The number of `peer` in the job's shared memory, if it has one.
    #[inline(always)]
    pub fn local_number(&self, peer: PeerId) -> Option<PeerId> {
        *self.local.get(peer.0.wrapping_sub(self.first_local) as usize)?
    }

    /// Gives shared memory these `ranks`, which rise, of a job of `size`.
    pub fn add_local(&mut self, size: u32, ranks: &[u32]) {
        (self.size, self.first_local) = (size, ranks[0]);
        self.local = vec![None; (ranks[ranks.len() - 1] - ranks[0]) as usize + 1];
        (0..).zip(ranks).for_each(|(number, rank)| self.local[(rank - ranks[0]) as usize] = Some(PeerId(number)));
    }

    pub fn add_network(&mut self, size: u32) {
        (self.size, self.has_network) = (size, true);
    }

    /// Gives the other transport `carrier` those of its members that are of other jobs.
    pub fn add_connection(&mut self, carrier: u32, members: &[Member]) {
        for (number, Member { peer, .. }) in (0..).zip(members) {
            let Some(index) = peer.index().checked_sub(self.size as usize) else { continue };
            self.foreign.resize(self.foreign.len().max(index + 1), None);
            self.foreign[index].get_or_insert((carrier, PeerId(number)));
        }
    }

    /// Forgets the peers of the other transport `gone`, and moves those after it down by one.
    pub fn remove(&mut self, gone: u32) {
        for route in &mut self.foreign {
            match route {
                Some((index, _)) if *index == gone => *route = None,
                Some((index, _)) if *index > gone => *index -= 1,
                _ => {}
            }
        }
    }
}

/// Passes on what one transport delivers, under the process's numbers.
pub(crate) struct Renumbered<'a, S> {
    pub sink: &'a mut S,
    pub members: &'a mut Members,
}

impl<S: Sink> Sink for Renumbered<'_, S> {
    #[inline(always)]
    fn begin(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow {
        self.sink.begin(self.members.peer(peer), header, length, first)
    }

    fn more(&mut self, peer: PeerId, piece: &[u8]) -> Flow {
        self.sink.more(self.members.peer(peer), piece)
    }

    fn landing(&mut self, peer: PeerId) -> Option<&mut [u8]> {
        self.sink.landing(self.members.peer(peer))
    }

    fn lasting_landing(&mut self, peer: PeerId) -> Option<Lasting> {
        self.sink.lasting_landing(self.members.peer(peer))
    }

    fn landed(&mut self, peer: PeerId, bytes: usize) -> Flow {
        self.sink.landed(self.members.peer(peer), bytes)
    }

    fn completed(&mut self, peer: PeerId, token: u64) -> Flow {
        self.sink.completed(self.members.peer(peer), token)
    }

    fn down(&mut self, peer: PeerId, cause: LinkError) {
        let host = match self.members {
            Members::Host(_) => "this one".into(),
            Members::Job(lookups) => lookups.directory.host_name(peer.0),
            Members::Connection(members) => members[peer.index()].host.to_string(),
        };
        self.sink.down(self.members.peer(peer), LinkError(format!("{cause} (its host is {host})")));
    }
}
