//! The table of communicators, and the way from a rank of one to a peer and a context.

use std::rc::Rc;
use std::sync::Arc;

use rankwire_matching::{ContextId, Envelope, Pattern};
use rankwire_protocol::{Endpoint, Outgoing};
use rankwire_slab::Table;
use rankwire_transport::{PeerId, Slots, Transport};

use super::route::LANES;
use super::slots::SlotPool;
use super::topology::Topology;
use super::{Contexts, Group, Lane, Route, Sequence, Slot};
use crate::base::{
    CommId, Error, ErrorClass, MAX_TAG, Party, Rank, Result, SendMode, SessionId, Tag, check_tag, refuse,
};
use crate::peers::Peers;

/// A checked source: what to match, and the peer that it names unless that is a wildcard.
pub(crate) type Incoming = (Pattern, Option<PeerId>);

/// A collective's place among those of its communicator.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub sequence: Sequence,
    pub tag: Tag,
    /// Among both sequences, for reports.
    pub number: u32,
}

pub(super) struct Communicator {
    // A message needs only these four, unless `first_peer` is absent. They repeat the route, to save following it.
    /// How many ranks can be named. It is 0 in a duplicate whose members have not all been heard from.
    targets: u32,
    rank: Rank,
    context: ContextId,
    /// That of rank 0, if the ranks are consecutive peers that all receive in `context`.
    first_peer: Option<PeerId>,

    pub route: Rc<Route>,
    /// How many collectives have been started or set up, by [`Sequence`].
    collectives: [u32; 2],
    /// How many tags partitioned sends have taken.
    partition_tags: u64,
    pub topology: Option<Arc<Topology>>,
    pub session: Option<SessionId>,
}

impl Communicator {
    fn new(route: Route) -> Self {
        let first_peer = route.members().first_of_run().filter(|_| matches!(route.contexts, Contexts::Same(_)));
        Self {
            targets: route.targets().len() as u32,
            rank: route.rank(),
            context: route.context(route.me(), Lane::Messages),
            first_peer: first_peer.map(|first| PeerId(first.0 + route.targets().start)),
            route: Rc::new(route),
            collectives: [0; 2],
            partition_tags: 0,
            topology: None,
            session: None,
        }
    }

    /// The peer of `rank`, and the context in which it receives.
    #[inline(always)]
    fn locate(&self, rank: Rank) -> Result<(PeerId, ContextId)> {
        match self.first_peer {
            Some(first) if rank.0 < self.targets => Ok((PeerId(first.0 + rank.0), self.context)),
            _ => self.route.target(rank).map(|it| (self.route.peer(it), self.route.context(it, Lane::Messages))),
        }
    }

    fn all_collectives(&self) -> u32 {
        self.collectives[0].wrapping_add(self.collectives[1])
    }
}

/// All of a process's communicators.
pub struct Communicators {
    pub(super) table: Table<CommId, Communicator>,
    pub(super) me: PeerId,
    /// Contexts are handed out in rising order, so that a stray message on a freed communicator matches nothing.
    next_context: u32,
    /// The contexts that were in use when the numbers last wrapped, in order.
    contexts_in_use: Vec<u32>,
    slots: SlotPool,
    /// A check-in has found that a process is lost, and not just disconnected.
    has_lost_member: bool,
}

impl Communicators {
    /// The two predefined ones.
    pub(crate) fn new(peers: &Peers, memory: Option<&mut (dyn Slots + '_)>) -> Self {
        let (me, size) = (peers.me, peers.of_job().len() as u32);
        let mut all = Self {
            table: Table::new(),
            me,
            next_context: 0,
            contexts_in_use: Vec::new(),
            slots: SlotPool::new(0, 0),
            has_lost_member: false,
        };
        let world = Route::new(Group::run(0, size), Contexts::Same(all.new_context()), me.0, None);
        let alone = Route::new(Group::run(me.0, 1), Contexts::Same(all.new_context()), 0, None);
        assert_eq!([world, alone].map(|route| all.add(route)), [CommId::WORLD, CommId::SELF]);
        all.set_name(CommId::SELF, "MPI_COMM_SELF");
        all.open_world(peers, memory);
        all
    }

    /// Refuses all use of the world, since its members would disagree on how to use it before they are connected.
    pub(crate) fn withhold_world(&mut self) {
        self.table[CommId::WORLD].targets = 0;
    }

    /// Makes the world usable, with the slots of `memory`. No communicator may have a slot yet.
    pub(crate) fn open_world(&mut self, peers: &Peers, mut memory: Option<&mut (dyn Slots + '_)>) {
        let draft = &self.table[CommId::WORLD].route;
        let mut world = Route::new(draft.members().clone(), draft.contexts.clone(), draft.me(), None);
        if let Some(memory) = &memory {
            self.slots = SlotPool::new(memory.count(), world.hierarchy(peers, world.local()).depth());
        }
        // Every member takes its first slot.
        let slot = self.take_slot(memory.as_deref_mut());
        self.share_slots(&mut world, peers, |_| slot, memory.as_deref());
        self.table[CommId::WORLD] = Communicator::new(world);
        self.set_name(CommId::WORLD, "MPI_COMM_WORLD");
    }

    #[inline(always)]
    pub(super) fn get(&self, comm: CommId) -> Result<&Communicator> {
        self.table.get(comm).filter(|found| found.targets != 0).ok_or_else(|| self.unusable(comm))
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, comm: CommId) -> Result<&mut Communicator> {
        self.get(comm)?;
        Ok(&mut self.table[comm])
    }

    #[cold]
    #[inline(never)]
    fn unusable(&self, comm: CommId) -> Error {
        let cause = match self.is_unfinished(comm) {
            true if comm == CommId::WORLD => "MPI_COMM_WORLD needs MPI_Init; in a session, make one from mpi://WORLD",
            true => "is used before the request that duplicates it has completed",
            false => "has been freed, or never was one",
        };
        Error::new(ErrorClass::Comm, format_args!("the communicator {cause}"))
    }

    /// Whether `comm` is a duplicate whose request has yet to complete.
    pub fn is_unfinished(&self, comm: CommId) -> bool {
        self.table.get(comm).is_some_and(|found| found.targets == 0)
    }

    #[inline(always)]
    pub(crate) fn route(&self, comm: CommId) -> Result<&Rc<Route>> {
        Ok(&self.get(comm)?.route)
    }

    /// Like [`Communicators::route`], without the cost of an error.
    #[inline(always)]
    pub(crate) fn find_route(&self, comm: CommId) -> Option<&Route> {
        self.table.get(comm).filter(|found| found.targets != 0).map(|found| &*found.route)
    }

    /// The route of each usable communicator, and how many collectives have been begun on it.
    pub(crate) fn routes(&self) -> impl Iterator<Item = (&Route, u32)> {
        self.table.values().filter(|it| it.targets != 0).map(|it| (&*it.route, it.all_collectives()))
    }

    /// Where a message goes. `None` for [`Party::Nobody`].
    #[inline(always)]
    pub(crate) fn outgoing(&self, comm: CommId, to: Party, tag: Tag, mode: SendMode) -> Result<Option<Outgoing>> {
        let (communicator, tag) = (self.get(comm)?, check_tag(tag)?);
        let (peer, context) = match to {
            Party::Rank(rank) => communicator.locate(rank)?,
            Party::Any => refuse!(Rank, "MPI_ANY_SOURCE is not a rank that can be sent to"),
            Party::Nobody => return Ok(None),
        };
        let mut outgoing = Outgoing::new(peer, Envelope { context, source: communicator.rank, tag });
        outgoing.synchronous = mode == SendMode::Synchronous;
        Ok(Some(outgoing))
    }

    /// What a receive matches. `None` for [`Party::Nobody`].
    #[inline(always)]
    pub(crate) fn incoming(&self, comm: CommId, from: Party, tag: Option<Tag>) -> Result<Option<Incoming>> {
        let (communicator, tag) = (self.get(comm)?, tag.map(check_tag).transpose()?);
        let (source, peer) = match from {
            Party::Rank(rank) => (Some(rank), Some(communicator.locate(rank)?.0)),
            Party::Any => (None, None),
            Party::Nobody => return Ok(None),
        };
        Ok(Some((Pattern { context: communicator.context, source, tag }, peer)))
    }

    /// Counts another collective on a communicator that is known to be live.
    #[inline(always)]
    pub(crate) fn take_turn(&mut self, comm: CommId, sequence: Sequence) -> Turn {
        let communicator = &mut self.table[comm];
        let count = &mut communicator.collectives[sequence as usize];
        *count = count.wrapping_add(1);
        let tag = Tag((*count << 1 | sequence as u32) & MAX_TAG.0);
        Turn { sequence, tag, number: communicator.all_collectives() }
    }

    /// Undoes the last [`Communicators::take_turn`], so that the next gives the same turn.
    pub(crate) fn return_turn(&mut self, comm: CommId, turn: Turn) {
        if let Some(communicator) = self.table.get_mut(comm) {
            let count = &mut communicator.collectives[turn.sequence as usize];
            *count = count.wrapping_sub(1);
        }
    }

    /// How many tags the partitioned sends on `comm` have taken.
    pub(crate) fn partition_tags(&mut self, comm: CommId) -> Result<&mut u64> {
        Ok(&mut self.get_mut(comm)?.partition_tags)
    }

    /// A context for this process to receive in on a new communicator.
    pub(crate) fn new_context(&mut self) -> u32 {
        loop {
            let context = self.next_context;
            self.next_context = context.wrapping_add(LANES);
            if self.next_context == 0 {
                self.contexts_in_use = self.table.values().map(|comm| comm.context.0).collect();
                self.contexts_in_use.sort_unstable();
            } else if self.contexts_in_use.binary_search(&context).is_err() {
                return context;
            }
        }
    }

    /// Gives an unfinished duplicate the context `wanted`, or a later one if that has been handed out, and returns it.
    pub(crate) fn raise_context(&mut self, copy: CommId, wanted: u32) -> u32 {
        // If it is far ahead, the numbers have wrapped here and not yet there.
        if (1..1 << 31).contains(&wanted.saturating_sub(self.table[copy].context.0)) {
            self.next_context = self.next_context.max(wanted);
            self.table[copy].context = ContextId(self.new_context());
        }
        self.table[copy].context.0
    }

    /// A slot to offer to a new communicator, if one is free.
    pub(crate) fn take_slot(&mut self, memory: Option<&mut (dyn Slots + '_)>) -> Option<Slot> {
        self.slots.take(memory?)
    }

    /// Takes back a slot that was offered and not used.
    pub(crate) fn give_slot_back(&mut self, slot: Option<Slot>) {
        slot.into_iter().for_each(|slot| self.slots.give_back(slot));
    }

    /// Gives a new route the slots that its members have `offered`, if all on this host have. Otherwise this one's is taken
    /// back.
    pub(crate) fn share_slots(
        &mut self,
        route: &mut Route,
        peers: &Peers,
        offered: impl Fn(u32) -> Option<Slot>,
        memory: Option<&(dyn Slots + '_)>,
    ) {
        if let Some(memory) = memory.filter(|_| route.boundary().is_none()) {
            let hierarchy = route.hierarchy(peers, route.local());
            route.slots = self.slots.share((route.members(), route.me()), hierarchy, &offered, memory);
        }
        if !route.has_slots() {
            self.give_slot_back(offered(route.me()));
        }
    }

    pub(crate) fn add(&mut self, route: Route) -> CommId {
        self.table.insert(Communicator::new(route))
    }

    /// Adds a duplicate with the topology of `original`. It cannot be used until it has been given its route.
    pub(crate) fn add_unfinished(&mut self, original: CommId, context: u32) -> Result<CommId> {
        let Communicator { route, topology, .. } = self.get(original)?;
        let draft = Route::new(route.members().clone(), Contexts::Same(context), route.me(), route.boundary());
        Ok(self.table.insert(Communicator { targets: 0, topology: topology.clone(), ..Communicator::new(draft) }))
    }

    /// Gives a duplicate its route, or with none removes it.
    pub(crate) fn finish_duplicate(&mut self, comm: CommId, route: Option<Route>) {
        let Some(route) = route else { return drop(self.table.remove(comm)) };
        let draft = &mut self.table[comm];
        *draft = Communicator { topology: draft.topology.take(), session: draft.session, ..Communicator::new(route) };
    }

    pub(crate) fn remove(&mut self, comm: CommId, memory: Option<&mut (dyn Slots + '_)>) -> Result<()> {
        if comm == CommId::WORLD || comm == CommId::SELF {
            refuse!(Comm, "a predefined communicator cannot be freed");
        }
        self.get(comm)?;
        if let (Some(freed), Some(memory)) = (self.table.remove(comm), memory) {
            self.slots.retire(freed.route, memory);
        }
        Ok(())
    }

    /// A process that could have sent on `comm`, if a check-in has found it lost.
    #[inline(always)]
    pub(crate) fn lost_sender<T: Transport>(&self, comm: CommId, endpoint: &Endpoint<T>) -> Option<PeerId> {
        self.has_lost_member.then(|| self.find_route(comm)?.lost_target(endpoint))?
    }

    /// Fails each receive from any source of which a possible sender is lost, as it cannot be relied on to end.
    /// One on a freed communicator fails for the loss of any rank of the job. Says whether any process is lost.
    pub(crate) fn fail_wildcards<T: Transport>(&mut self, endpoint: &mut Endpoint<T>, peers: &Peers) -> bool {
        let mut connected = peers.of_job().chain(peers.others.connected());
        self.has_lost_member |= endpoint.has_losses() && connected.any(|peer| endpoint.loss(peer).is_some());
        if !self.has_lost_member {
            return false;
        }
        let of_job = self.table[CommId::WORLD].route.lost_target(endpoint);
        let losses: Vec<_> = self.table.values().map(|it| (it.context, it.route.lost_target(endpoint))).collect();
        endpoint.fail_wildcards(|wanted| losses.iter().find(|it| it.0 == wanted.context).map_or(of_job, |it| it.1));
        true
    }
}
