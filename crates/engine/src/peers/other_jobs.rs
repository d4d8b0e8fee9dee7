//! What an engine knows of the processes of other jobs.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::{Rc, Weak};

use rankwire_protocol::TransferId;
use rankwire_transport::PeerId;
use serde::{Deserialize, Serialize};

use crate::base::CommId;

/// Names a process anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Name {
    pub job: u64,
    pub rank: u32,
}

/// A route has one for each of its members that is of another job.
pub(crate) type Hold = Rc<()>;

/// The state of this process's connection to another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ConnectionState {
    Connected,
    /// The goodbye to it, and the one from it.
    Closing([TransferId; 2]),
    Closed,
}

/// A process of another job, on one job connection.
pub(crate) struct ForeignPeer {
    pub name: Name,
    /// What messages call it.
    pub title: String,
    /// The number that groups know it by: the first that it had here.
    pub lasting: PeerId,
    /// Its launcher's number for it, if that is our launcher too.
    pub number: Option<u32>,
    /// It is under `--check`, with the same monitor as this process.
    pub is_checked: bool,
    /// Its job has more ranks than cores.
    pub is_crowded: bool,
    /// Its process, if nothing else would tell of its death.
    pub pid: Option<u32>,
    pub hold: Weak<()>,
    pub state: ConnectionState,
}

#[derive(Default)]
pub(crate) struct OtherJobs {
    /// The size of this process's job, whose ranks are the first peers.
    size: u32,
    /// The launcher's number for its rank 0.
    first: u32,
    /// The peers after those.
    foreign: Vec<ForeignPeer>,
    lasting: HashMap<Name, PeerId>,
    /// The peers of each open connection.
    connections: Vec<Range<u32>>,
    /// The intercommunicator to the ranks that spawned this job.
    pub parent: Option<CommId>,
}

impl OtherJobs {
    pub fn new(size: u32, first: u32) -> Self {
        Self { size, first, ..Self::default() }
    }

    pub fn get(&self, peer: PeerId) -> Option<&ForeignPeer> {
        self.foreign.get(peer.0.checked_sub(self.size)? as usize)
    }

    pub fn get_mut(&mut self, peer: PeerId) -> &mut ForeignPeer {
        &mut self.foreign[(peer.0 - self.size) as usize]
    }

    /// Takes the next peer numbers for the processes of a new connection.
    pub(super) fn add_connection(&mut self, peers: Vec<ForeignPeer>) {
        let first = self.size + self.foreign.len() as u32;
        self.connections.push(first..first + peers.len() as u32);
        self.lasting.extend(peers.iter().map(|it| (it.name, it.lasting)));
        self.foreign.extend(peers);
    }

    pub fn close_connection(&mut self, peers: Range<u32>) {
        self.connections.retain(|open| *open != peers);
        peers.for_each(|peer| self.get_mut(PeerId(peer)).state = ConnectionState::Closed);
    }

    pub fn connections(&self) -> &[Range<u32>] {
        &self.connections
    }

    /// Those whose connections are open.
    pub fn open(&self) -> impl Iterator<Item = (PeerId, &ForeignPeer)> {
        self.connections.iter().cloned().flatten().map(PeerId).filter_map(|peer| Some((peer, self.get(peer)?)))
    }

    /// Those that have not been told goodbye.
    pub fn connected(&self) -> impl Iterator<Item = PeerId> {
        self.open().filter(|(_, it)| it.state == ConnectionState::Connected).map(|(peer, _)| peer)
    }

    /// Whether it is connected to a process that the monitor does not watch.
    pub fn has_unwatched(&self) -> bool {
        self.open().any(|(_, it)| it.number.is_none())
    }

    /// Whether the monitor's numbers are the peers' own.
    pub fn are_absent(&self) -> bool {
        self.first == 0 && self.foreign.is_empty()
    }

    pub fn is_foreign(&self, peer: PeerId) -> bool {
        peer.0 >= self.size
    }

    pub fn is_closed(&self, peer: PeerId) -> bool {
        self.get(peer).is_some_and(|it| it.state == ConnectionState::Closed)
    }

    /// Whether `--check` may make this process and `peer` wait for each other.
    pub fn is_checked(&self, peer: PeerId) -> bool {
        self.get(peer).is_none_or(|it| it.is_checked)
    }

    /// Whether `peer` is of another job that has more ranks than cores.
    pub fn is_crowded(&self, peer: PeerId) -> bool {
        self.get(peer).is_some_and(|it| it.is_crowded)
    }

    /// What messages call `peer`.
    pub fn title(&self, peer: PeerId) -> String {
        self.get(peer).map_or_else(|| format!("rank {}", peer.0), |it| it.title.clone())
    }

    /// The monitor's number for `peer`. For a process of another launcher it is beyond all that the monitor has, and
    /// the same in all ranks.
    pub fn number(&self, peer: PeerId) -> u32 {
        let beyond = |Name { job, rank }| (job as u32).wrapping_add(rank) | 1 << 31;
        self.get(peer).map_or_else(|| self.first + peer.0, |it| it.number.unwrap_or(beyond(it.name)))
    }

    /// The peers that the launcher means by `number`.
    pub fn numbered(&self, number: u32) -> Vec<PeerId> {
        let own = number.checked_sub(self.first).filter(|&rank| rank < self.size).map(PeerId);
        self.open().filter(|(_, it)| it.number == Some(number)).map(|(peer, _)| peer).chain(own).collect()
    }

    /// The number by which groups know the process of this name, unless it has never been connected.
    pub fn lasting_number(&self, name: Name) -> Option<PeerId> {
        self.lasting.get(&name).copied()
    }

    /// The number by which groups know `peer`.
    pub fn lasting(&self, peer: PeerId) -> PeerId {
        self.get(peer).map_or(peer, |it| it.lasting)
    }

    /// Keeps `peer` connected, if it is of another job.
    pub fn hold(&self, peer: PeerId) -> Option<Hold> {
        self.get(peer)?.hold.upgrade()
    }
}
