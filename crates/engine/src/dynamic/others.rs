//! What an engine knows of the processes of other jobs.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::{Rc, Weak};

use rankwire_protocol::TransferId;
use rankwire_transport::{PeerId, Transport};
use serde::{Deserialize, Serialize};

use crate::communicator::Route;
use crate::{CommId, Engine, Group};

/// Names a process anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Name {
    pub job: u64,
    pub rank: u32,
}

/// A route has one for each of its members that is of another job.
pub(crate) type Hold = Rc<()>;

/// How far this process is with another.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Connected,
    /// The goodbye to it, and the one from it.
    Parting([TransferId; 2]),
    Closed,
}

/// A process of another job, on one tie.
pub(super) struct Foreigner {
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
    pub standing: Standing,
}

#[derive(Default)]
pub(crate) struct Others {
    /// The size of this process's job, whose ranks are the first peers.
    pub(super) size: u32,
    /// The launcher's number for its rank 0.
    pub first: u32,
    /// The peers after those.
    pub(super) foreigners: Vec<Foreigner>,
    pub(super) lasting: HashMap<Name, PeerId>,
    /// The peers of each open tie.
    pub(super) ties: Vec<Range<u32>>,
    pub(super) parent: Option<CommId>,
}

impl Others {
    pub fn new(size: u32) -> Self {
        Self { size, ..Self::default() }
    }

    pub(super) fn get(&self, peer: PeerId) -> Option<&Foreigner> {
        self.foreigners.get(peer.0.checked_sub(self.size)? as usize)
    }

    pub(super) fn get_mut(&mut self, peer: PeerId) -> &mut Foreigner {
        &mut self.foreigners[(peer.0 - self.size) as usize]
    }

    /// Those whose ties are open.
    pub(super) fn open(&self) -> impl Iterator<Item = (PeerId, &Foreigner)> {
        self.ties.iter().cloned().flatten().map(PeerId).filter_map(|peer| Some((peer, self.get(peer)?)))
    }

    /// Those that have not been told goodbye.
    pub fn connected(&self) -> impl Iterator<Item = PeerId> {
        self.open().filter(|(_, it)| it.standing == Standing::Connected).map(|(peer, _)| peer)
    }

    /// Whether the monitor's numbers are the peers' own.
    pub fn are_absent(&self) -> bool {
        self.first == 0 && self.foreigners.is_empty()
    }

    pub fn is_foreign(&self, peer: PeerId) -> bool {
        peer.0 >= self.size
    }

    pub fn is_closed(&self, peer: PeerId) -> bool {
        self.get(peer).is_some_and(|it| it.standing == Standing::Closed)
    }

    /// Whether `--check` may make this process and `peer` wait for each other.
    pub fn is_checked(&self, peer: PeerId) -> bool {
        self.get(peer).is_none_or(|it| it.is_checked)
    }

    /// Whether some member's job has more ranks than cores. All members must plan their collectives alike.
    pub fn crowd(&self, route: &Route) -> bool {
        !route.holds.is_empty() && route.members.peers().any(|peer| self.get(peer).is_some_and(|it| it.is_crowded))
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

    /// A group of these peers that can be asked for their lasting numbers too, and a hold on each foreign one.
    pub fn gather(&self, peers: Vec<PeerId>) -> (Group, Vec<Hold>) {
        let holds: Vec<Hold> = peers.iter().filter_map(|&peer| self.get(peer)?.hold.upgrade()).collect();
        let lasting = |&peer: &PeerId| self.get(peer).map_or(peer, |it| it.lasting);
        match peers.iter().all(|peer| lasting(peer) == *peer) {
            true => (Group::of(peers), holds),
            false => (Group::aliased(peers.clone(), Group::of(peers.iter().map(lasting))), holds),
        }
    }
}

impl<T: Transport> Engine<T> {
    /// The peer for each of `names`: a rank of this job, or else the member of `among` that has that name.
    pub(crate) fn find(&self, names: impl Iterator<Item = Name>, among: &Group) -> Option<Vec<PeerId>> {
        let peer = |name: Name| match name.job == self.job {
            true => Some(PeerId(name.rank)).filter(|&peer| !self.others.is_foreign(peer)),
            false => Some(among.peer(among.rank_of(*self.others.lasting.get(&name)?)?.0)),
        };
        names.map(peer).collect()
    }

    /// The intercommunicator to the ranks that spawned this job, unless there are none or it has been freed.
    pub fn parent(&self) -> Option<CommId> {
        self.others.parent.filter(|&comm| self.communicator(comm).is_ok())
    }
}
