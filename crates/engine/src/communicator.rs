//! Communicators: who is in them, and how a message finds its way to a rank.
//!
//! Each member chooses the context in which it *receives*, and tells the others when the communicator is made. So
//! no agreement is needed, two constructions cannot collide, and only memory limits the number of communicators.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rankwire_diagnose::Ranks;
use rankwire_matching::{ContextId, Envelope, Pattern};
use rankwire_protocol::{BY_PEER, Outgoing};
use rankwire_transport::{PeerId, Transport};
use slotmap::{Key, KeyData};

use crate::board::Board;
use crate::collective::Sequence;
use crate::dynamic::Hold;
use crate::error::refuse;
use crate::topology::Topology;
use crate::{Engine, Group, Rank, Result, Tag};

slotmap::new_key_type! { pub(crate) struct CommKey; }

/// Names a communicator until it is freed; after that it names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CommId(u64);

impl CommId {
    /// All ranks of the job.
    pub const WORLD: Self = Self(1 << 32 | 1);
    /// This rank alone.
    pub const SELF: Self = Self(1 << 32 | 2);

    /// The id as a number: a generation, never 0, in the high half and [`CommId::index`] in the low.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The inverse of [`CommId::to_bits`]. Any number is safe.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// A small number that no other live communicator has.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline]
    pub(crate) fn key(self) -> CommKey {
        // Live generations are odd, and the map would round an even one up.
        if self.0 >> 32 & 1 == 1 { KeyData::from_ffi(self.0).into() } else { CommKey::null() }
    }
}

/// The kinds of traffic on a communicator, each in a context of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Messages,
    Collectives,
    /// The making of communicators under a tag of the user's.
    Construction,
    Partitions,
}

const LANES: u32 = 4;

impl Lane {
    pub fn of(context: ContextId) -> Self {
        [Self::Messages, Self::Collectives, Self::Construction, Self::Partitions][(context.0 % LANES) as usize]
    }
}

/// Hands out contexts in rising order, so that a stray message on a freed communicator matches nothing.
#[derive(Default)]
pub(crate) struct Contexts {
    next: u32,
    /// Those that were in use when the numbers last wrapped, in order.
    survivors: Vec<u32>,
}

/// The first of each member's contexts.
#[derive(Clone)]
pub(crate) enum Addresses {
    Same(u32),
    Each(Box<[u32]>),
}

impl Addresses {
    pub fn of(each: Vec<u32>) -> Self {
        if each.iter().all(|&one| one == each[0]) { Self::Same(each[0]) } else { Self::Each(each.into()) }
    }

    #[inline]
    pub fn get(&self, member: u32) -> u32 {
        match self {
            Self::Same(context) => *context,
            Self::Each(contexts) => contexts[member as usize],
        }
    }
}

/// How to reach the members of a communicator. Operations that are under way keep it after the communicator is freed.
pub(crate) struct Route {
    /// Everyone, and so both groups of an intercommunicator, in an order that all agree on.
    pub members: Group,
    pub addresses: Addresses,
    /// This process's place in `members`.
    pub me: u32,
    pub local: Range<u32>,
    /// The members that ranks name: the remote group, or else the local one.
    pub targets: Range<u32>,
    /// By [`Sequence`].
    pub boards: Option<[Board; 2]>,
    /// They keep the members of other jobs connected.
    pub holds: Vec<Hold>,
    /// The user's, or else one that is made up when it is first wanted.
    name: RefCell<Option<Rc<str>>>,
}

impl Route {
    /// The members before `boundary`, if there is one, are one group of an intercommunicator and the rest the other.
    pub fn new(members: Group, addresses: Addresses, me: u32, boundary: Option<u32>) -> Self {
        let size = members.size();
        let (local, targets) = match boundary {
            None => (0..size, 0..size),
            Some(boundary) if me < boundary => (0..boundary, boundary..size),
            Some(boundary) => (boundary..size, 0..boundary),
        };
        Self { members, addresses, me, local, targets, boards: None, holds: Vec::new(), name: RefCell::default() }
    }

    /// What reports and traces call the communicator. Unless it has been named, all members say the same.
    pub fn name(&self) -> Rc<str> {
        let describe = || {
            if !self.holds.is_empty() {
                return format!("communicator {} (of several jobs)", self.addresses.get(0) / LANES).into();
            }
            let ranks: Ranks = self.members.peers().map(|peer| peer.0).collect();
            format!("communicator {} (of the job's {ranks})", self.addresses.get(0) / LANES).into()
        };
        Rc::clone(self.name.borrow_mut().get_or_insert_with(describe))
    }

    /// The rank by which the user names a process.
    pub fn rank_of(&self, peer: PeerId) -> Option<Rank> {
        let Rank(member) = self.members.rank_of(peer).filter(|member| self.targets.contains(&member.0))?;
        Some(Rank(member - self.targets.start))
    }

    #[inline(always)]
    pub fn board(&self, sequence: Sequence) -> Option<&Board> {
        self.boards.as_ref().map(|boards| &boards[sequence as usize])
    }

    #[inline(always)]
    pub fn boundary(&self) -> Option<u32> {
        (self.local != self.targets).then(|| self.local.start.max(self.targets.start))
    }

    #[inline]
    pub fn rank(&self) -> Rank {
        Rank(self.me - self.local.start)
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

    #[inline]
    pub fn context(&self, member: u32, lane: Lane) -> ContextId {
        ContextId(self.addresses.get(member) + lane as u32)
    }

    /// For a message of the engine's own.
    #[inline]
    pub fn to(&self, member: u32, lane: Lane, tag: Tag) -> Outgoing {
        Outgoing::new(self.members.peer(member), Envelope { context: self.context(member, lane), source: BY_PEER, tag })
    }

    /// What matches [`Route::to`].
    #[inline]
    pub fn from(&self, member: u32, lane: Lane, tag: Tag) -> (Pattern, PeerId) {
        let peer = self.members.peer(member);
        (Pattern { context: self.context(self.me, lane), source: Some(Rank(peer.0)), tag: Some(tag) }, peer)
    }

    pub fn group(&self, range: &Range<u32>) -> Group {
        let members = self.members.lasting();
        match self.boundary() {
            None => members.clone(),
            Some(_) => Group::of(range.clone().map(|member| members.peer(member))),
        }
    }
}

pub(crate) struct Communicator {
    pub route: Rc<Route>,
    /// A duplicate whose members have not all been heard from.
    pub unfinished: bool,
    /// How many collectives have been started or set up, by [`Sequence`].
    pub collectives: [u32; 2],
    /// How many tags partitioned sends have taken.
    pub partition_tags: u64,
    pub topology: Option<Arc<Topology>>,
}

impl Communicator {
    /// Counts another collective of `sequence`, and says which it is.
    #[inline(always)]
    pub fn count_collective(&mut self, sequence: Sequence) -> u32 {
        let count = &mut self.collectives[sequence as usize];
        *count = count.wrapping_add(1);
        *count
    }

    /// Of both sequences.
    #[inline]
    pub fn all_collectives(&self) -> u32 {
        self.collectives[0].wrapping_add(self.collectives[1])
    }
}

impl<T: Transport> Engine<T> {
    pub(crate) fn add_predefined_communicators(&mut self, size: u32) {
        let mut world = Route::new(Group::run(0, size), Addresses::Same(self.new_context()), self.me.0, None);
        world.boards = self.endpoint.link().slots().and_then(|slots| self.boards.first(&world.members, slots));
        let alone = Route::new(Group::run(self.me.0, 1), Addresses::Same(self.new_context()), 0, None);
        let ids = [world, alone].map(|route| self.add_communicator(route));
        assert_eq!(ids, [CommId::WORLD, CommId::SELF]);
        self.set_name(CommId::WORLD, "MPI_COMM_WORLD");
        self.set_name(CommId::SELF, "MPI_COMM_SELF");
    }

    /// Whether `comm` is a duplicate whose request has yet to complete.
    pub fn is_unfinished(&self, comm: CommId) -> bool {
        self.communicators.get(comm.key()).is_some_and(|found| found.unfinished)
    }

    /// Says what reports and traces are to call a communicator, if it exists.
    pub fn set_name(&mut self, comm: CommId, name: &str) {
        if let Ok(route) = self.route(comm) {
            route.name.replace((!name.is_empty()).then(|| name.into()));
        }
    }

    pub(crate) fn name_of(&self, comm: CommId) -> Rc<str> {
        self.route(comm).map_or_else(|_| "a communicator that has been freed".into(), |route| route.name())
    }

    /// One of the processes that can send on a route, if it is lost.
    pub(crate) fn lost_target(&self, route: &Route) -> Option<PeerId> {
        route.targets.clone().map(|member| route.members.peer(member)).find(|&peer| self.endpoint.loss(peer).is_some())
    }

    pub(crate) fn new_context(&mut self) -> u32 {
        loop {
            let context = self.contexts.next;
            self.contexts.next = context.wrapping_add(LANES);
            if self.contexts.next == 0 {
                let own = |comm: &Communicator| comm.route.addresses.get(comm.route.me);
                self.contexts.survivors = self.communicators.values().map(own).collect();
                self.contexts.survivors.sort_unstable();
            } else if self.contexts.survivors.binary_search(&context).is_err() {
                return context;
            }
        }
    }

    pub(crate) fn add_communicator(&mut self, route: Route) -> CommId {
        let route = Rc::new(route);
        let comm = Communicator { route, unfinished: false, collectives: [0; 2], partition_tags: 0, topology: None };
        CommId(self.communicators.insert(comm).data().as_ffi())
    }

    #[inline]
    pub(crate) fn communicator(&self, comm: CommId) -> Result<&Communicator> {
        match self.communicators.get(comm.key()) {
            Some(found) if !found.unfinished => Ok(found),
            Some(_) => refuse!(Comm, "the communicator is used before the request that duplicates it has completed"),
            None => refuse!(Comm, "the communicator has been freed, or never was one"),
        }
    }

    #[inline]
    pub(crate) fn communicator_mut(&mut self, comm: CommId) -> Result<&mut Communicator> {
        self.communicator(comm)?;
        Ok(&mut self.communicators[comm.key()])
    }

    #[inline]
    pub(crate) fn route(&self, comm: CommId) -> Result<&Rc<Route>> {
        Ok(&self.communicator(comm)?.route)
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self, comm: CommId) -> Result<Rank> {
        Ok(self.route(comm)?.rank())
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self, comm: CommId) -> Result<u32> {
        Ok(self.route(comm)?.local.len() as u32)
    }

    /// The size of the remote group, if it is an intercommunicator.
    #[inline]
    pub fn remote_size(&self, comm: CommId) -> Result<Option<u32>> {
        let route = self.route(comm)?;
        Ok(route.boundary().map(|_| route.targets.len() as u32))
    }

    /// The local group.
    pub fn group(&self, comm: CommId) -> Result<Group> {
        self.route(comm).map(|route| route.group(&route.local))
    }

    /// The remote group, if it is an intercommunicator.
    pub fn remote_group(&self, comm: CommId) -> Result<Option<Group>> {
        self.route(comm).map(|route| route.boundary().map(|_| route.group(&route.targets)))
    }

    /// This process's rank in `group`, if it is a member.
    pub fn rank_in(&self, group: &Group) -> Option<Rank> {
        group.rank_of(self.me)
    }

    /// Frees a communicator, without waiting for anyone. What is pending on it still completes.
    pub fn free_communicator(&mut self, comm: CommId) -> Result<()> {
        if comm == CommId::WORLD || comm == CommId::SELF {
            refuse!(Comm, "a predefined communicator cannot be freed");
        }
        self.communicator(comm)?;
        self.send_buffers.forget(comm);
        self.plans.forget(comm);
        self.recent.forget(comm);
        if let (Some(freed), Some(slots)) = (self.communicators.remove(comm.key()), self.endpoint.link().slots()) {
            self.boards.retire(freed.route, slots);
        }
        self.say_goodbyes();
        Ok(())
    }
}
