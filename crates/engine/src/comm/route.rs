//! How to reach the members of one communicator.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rankwire_collective::{Hierarchy, Hosts, Location};
use rankwire_diagnose::Ranks;
use rankwire_matching::{ContextId, Envelope, Pattern};
use rankwire_protocol::{BY_PEER, Endpoint, Outgoing};
use rankwire_transport::{PeerId, Transport};

use super::{Group, SharedSlots};
use crate::base::{Rank, Result, Tag, refuse};
use crate::peers::{Hold, OtherJobs, Peers};

/// The kinds of traffic on a communicator, each in a context of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Messages,
    Collectives,
    /// The making of communicators under a tag of the user's.
    Construction,
    Partitions,
}

pub(super) const LANES: u32 = 4;

impl Lane {
    pub fn of(context: ContextId) -> Self {
        [Self::Messages, Self::Collectives, Self::Construction, Self::Partitions][(context.0 % LANES) as usize]
    }
}

/// Blocking and nonblocking collectives are matched apart. The standard demands one order for all, but other MPIs do
/// not, and programs rely on it. Under `--check` all are in the first sequence, so that such a program is found out.
#[derive(Clone, Copy)]
pub(crate) enum Sequence {
    Blocking,
    Nonblocking,
}

/// The first of each member's contexts.
#[derive(Clone)]
pub(crate) enum Contexts {
    Same(u32),
    Each(Box<[u32]>),
}

impl Contexts {
    pub fn of(each: impl Iterator<Item = u32> + Clone) -> Self {
        match each.clone().next() {
            Some(first) if each.clone().all(|one| one == first) => Self::Same(first),
            _ => Self::Each(each.collect()),
        }
    }

    #[inline]
    pub fn get(&self, member: u32) -> u32 {
        match self {
            Self::Same(context) => *context,
            Self::Each(contexts) => contexts[member as usize],
        }
    }
}

/// A communicator's members and their contexts. Operations that are under way keep it after the communicator is freed.
pub(crate) struct Route {
    members: Group,
    pub contexts: Contexts,
    me: u32,
    local: Range<u32>,
    targets: Range<u32>,
    /// That of the local group and, on an intercommunicator, that of all members. Duplicates share them.
    hierarchies: [OnceCell<Arc<Hierarchy>>; 2],
    /// By level and [`Sequence`].
    pub(super) slots: Box<[[SharedSlots; 2]]>,
    /// They keep the members of other jobs connected.
    holds: Vec<Hold>,
    /// The user's, or else one that is made up when it is first wanted.
    pub(super) name: RefCell<Option<Rc<str>>>,
}

impl Route {
    /// The members before `boundary`, if there is one, are one group of an intercommunicator and the rest the other.
    pub fn new(members: Group, contexts: Contexts, me: u32, boundary: Option<u32>) -> Self {
        let size = members.size();
        let (local, targets) = match boundary {
            None => (0..size, 0..size),
            Some(boundary) if me < boundary => (0..boundary, boundary..size),
            Some(boundary) => (boundary..size, 0..boundary),
        };
        let (hierarchies, slots, holds, name) = Default::default();
        Self { members, contexts, me, local, targets, hierarchies, slots, holds, name }
    }

    /// A route to the same members, with no slots yet.
    pub fn with_contexts(&self, contexts: Contexts) -> Self {
        let (hierarchies, holds) = (self.hierarchies.clone(), self.holds.clone());
        Self { hierarchies, holds, ..Self::new(self.members.clone(), contexts, self.me, self.boundary()) }
    }

    /// The same for `peers` of any job, which it keeps connected. `None` unless `me` is one of them.
    pub fn across_jobs(
        peers: Vec<PeerId>,
        contexts: Contexts,
        (me, others): (PeerId, &OtherJobs),
        boundary: Option<u32>,
    ) -> Option<Self> {
        let holds = peers.iter().filter_map(|&peer| others.hold(peer)).collect();
        let lasting = peers.iter().map(|&peer| others.lasting(peer));
        let members = match lasting.clone().eq(peers.iter().copied()) {
            true => Group::of(peers),
            false => Group::aliased(peers.clone(), Group::of(lasting)),
        };
        let Rank(me) = members.rank_of(me)?;
        Some(Self { holds, ..Self::new(members, contexts, me, boundary) })
    }

    /// Everyone, and so both groups of an intercommunicator, in an order that all agree on.
    #[inline(always)]
    pub fn members(&self) -> &Group {
        &self.members
    }

    #[inline(always)]
    pub fn peer(&self, member: u32) -> PeerId {
        self.members.peer(member)
    }

    /// This process's place among the members.
    #[inline(always)]
    pub fn me(&self) -> u32 {
        self.me
    }

    /// The members of this process's group.
    #[inline(always)]
    pub fn local(&self) -> Range<u32> {
        self.local.clone()
    }

    /// The members that ranks name: the remote group, or else the local one.
    #[inline(always)]
    pub fn targets(&self) -> Range<u32> {
        self.targets.clone()
    }

    /// Where the second group of an intercommunicator starts.
    #[inline(always)]
    pub fn boundary(&self) -> Option<u32> {
        (self.local != self.targets).then(|| self.local.start.max(self.targets.start))
    }

    pub fn spans_jobs(&self) -> bool {
        !self.holds.is_empty()
    }

    /// Where `members` run, which are the local group or everyone. It is worked out when it is first wanted.
    pub fn hierarchy(&self, peers: &Peers, members: Range<u32>) -> &Arc<Hierarchy> {
        self.hierarchies[usize::from(members != self.local)].get_or_init(|| {
            let (size, peer) = (members.len() as u32, |rank| self.peer(members.start + rank));
            // Every rank does this for the whole job as it starts, so then it must not look at each of the others.
            let is_job = self.members.first_of_run() == Some(PeerId(0)) && members == (0..peers.host_map().ranks());
            let hosts = match peers.host_map().dealing().filter(|_| is_job) {
                Some((at_a_time, count)) => Hosts::dealt(size, at_a_time, count),
                None => match peers.hosts_of((0..size).map(peer)) {
                    hosts if hosts.is_empty() => Hosts::one(size),
                    hosts => Hosts::of(size, |rank| hosts[rank as usize]),
                },
            };
            // The members of a host must nest alike, and each knows only where those of its own job run.
            let is_one_job = is_job || (0..size).all(|rank| !peers.others.is_foreign(peer(rank)));
            let location_of = |rank| {
                let known = Some(peers.location(peer(rank))).filter(|_| is_one_job).unwrap_or_default();
                let [socket, cache] = [known.socket, known.cache].map(|part| part.map_or(u32::MAX, u32::from));
                Location { socket, cache }
            };
            Arc::new(Hierarchy::new(self.me - members.start, hosts, location_of))
        })
    }

    pub fn has_slots(&self) -> bool {
        !self.slots.is_empty()
    }

    /// Those that all members share, if they are one group.
    #[inline(always)]
    pub fn slots(&self, sequence: Sequence) -> Option<&SharedSlots> {
        self.slots_of_level(0, sequence).filter(|slots| slots.members() == self.local.end)
    }

    /// Those of this member's group at `level`.
    #[inline(always)]
    pub fn slots_of_level(&self, level: usize, sequence: Sequence) -> Option<&SharedSlots> {
        self.slots.get(level).map(|slots| &slots[sequence as usize])
    }

    /// What reports and traces call the communicator. Unless it has been named, all members say the same.
    pub fn name(&self) -> Rc<str> {
        let number = self.contexts.get(0) / LANES;
        let describe = || {
            if self.spans_jobs() {
                return format!("communicator {number} (of several jobs)").into();
            }
            let ranks: Ranks = self.members.peers().map(|peer| peer.0).collect();
            format!("communicator {number} (of the job's {ranks})").into()
        };
        Rc::clone(self.name.borrow_mut().get_or_insert_with(describe))
    }

    /// A number that all members know this communicator by.
    pub fn identity(&self) -> u64 {
        u64::from(self.peer(0).0) << 32 | u64::from(self.contexts.get(0))
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        Rank(self.me - self.local.start)
    }

    /// The rank by which the user names a process.
    pub fn rank_of(&self, peer: PeerId) -> Option<Rank> {
        let Rank(member) = self.members.rank_of(peer).filter(|member| self.targets.contains(&member.0))?;
        Some(Rank(member - self.targets.start))
    }

    /// The member that a rank given by the user names.
    #[inline]
    pub fn target(&self, rank: Rank) -> Result<u32> {
        let size = self.targets.end - self.targets.start;
        if rank.0 >= size {
            refuse!(Rank, "there is no rank {}: the communicator's ranks are 0 to {}", rank.0 as i32, size - 1);
        }
        Ok(self.targets.start + rank.0)
    }

    /// One of the processes that can send to this one, if it is lost.
    pub fn lost_target<T: Transport>(&self, endpoint: &Endpoint<T>) -> Option<PeerId> {
        self.targets().map(|member| self.peer(member)).find(|&peer| endpoint.loss(peer).is_some())
    }

    #[inline]
    pub fn context(&self, member: u32, lane: Lane) -> ContextId {
        ContextId(self.contexts.get(member) + lane as u32)
    }

    /// For a message of the engine's own.
    #[inline(always)]
    pub fn to(&self, member: u32, lane: Lane, tag: Tag) -> Outgoing {
        Outgoing::new(self.peer(member), Envelope { context: self.context(member, lane), source: BY_PEER, tag })
    }

    /// What matches [`Route::to`].
    #[inline(always)]
    pub fn from(&self, member: u32, lane: Lane, tag: Tag) -> (Pattern, PeerId) {
        let peer = self.peer(member);
        (Pattern { context: self.context(self.me, lane), source: Some(Rank(peer.0)), tag: Some(tag) }, peer)
    }

    /// The local or the remote group, as the program knows its members.
    pub(super) fn group(&self, range: Range<u32>) -> Group {
        let members = self.members.lasting();
        match self.boundary() {
            None => members.clone(),
            Some(_) => Group::of(range.map(|member| members.peer(member))),
        }
    }
}
