//! Makes communicators. In every form the members gather each other's *cards*, and build the route from those.

use std::rc::Rc;

use rankwire_transport::Transport;
use zerocopy::little_endian::{I32, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::board::{Board, Seat};
use crate::collective::{Form, Means, Scope, Sequence};
use crate::communicator::{Addresses, Lane, Route};
use crate::dynamic::{Name, Side};
use crate::error::refuse;
use crate::messaging::check_tag;
use crate::owned::Owned;
use crate::run::Setup;
use crate::{Access, Blocks, Collective, CommId, Engine, Group, Operands, Rank, RequestId, Result, Root, Tag};

const NONE: u32 = u32::MAX;

/// Who a member is, and how it will be reached on the new communicator.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Card {
    job: U64,
    rank: U32,
    context: U32,
    stamp: U64,
    slot: U32,
    color: U32,
    key: I32,
}

impl Card {
    fn name(&self) -> Name {
        Name { job: self.job.get(), rank: self.rank.get() }
    }

    fn seat(&self) -> Option<Seat> {
        (self.slot != NONE).then(|| Seat { slot: self.slot.get(), stamp: self.stamp.get() })
    }
}

/// Room for everyone's card, with this member's in place.
struct Deck(Owned);

impl Deck {
    fn new(card: Card, route: &Route) -> Result<(Self, Collective, Operands)> {
        let bytes = size_of::<Card>();
        let deck = Owned::new(bytes * route.members.size() as usize)?;
        deck.buffer().write(bytes * route.me as usize, card.as_bytes());
        let operands = Operands { receive: Blocks::One(deck.buffer()), ..Operands::default() };
        Ok((Self(deck), Collective::Allgather { send: bytes, receive: bytes, in_place: true }, operands))
    }

    fn cards(&self) -> Vec<Card> {
        let bytes = self.0.buffer().to_vec();
        bytes.chunks(size_of::<Card>()).filter_map(|card| Card::read_from_bytes(card).ok()).collect()
    }
}

/// A duplicate that waits for its cards.
pub(crate) struct Duplication {
    comm: CommId,
    deck: Deck,
}

impl<T: Transport> Engine<T> {
    fn new_card(&mut self, color: u32, key: i32) -> Card {
        let seat = self.endpoint.link().slots().filter(|_| color != NONE).and_then(|slots| self.boards.take(slots));
        let Seat { slot, stamp } = seat.unwrap_or(Seat { slot: NONE, stamp: 0 });
        let (job, rank, context) = (self.job.into(), self.me.0.into(), self.new_context().into());
        Card { job, rank, context, stamp: stamp.into(), slot: slot.into(), color: color.into(), key: key.into() }
    }

    fn discard(&mut self, card: Card) {
        if let Some(seat) = card.seat() {
            self.boards.give_back(seat);
        }
    }

    /// `cards` holds this process's own. Those before `boundary` are one group of an intercommunicator.
    /// The processes of other jobs are reached as the members of `among` are.
    fn route_of(&mut self, cards: &[Card], boundary: Option<u32>, among: &Group) -> Result<Route> {
        let Some(peers) = self.find(cards.iter().map(Card::name), among) else {
            refuse!(Comm, "the ranks did not all make the same communicator");
        };
        let (members, holds) = self.others.gather(peers);
        let Some(Rank(me)) = members.rank_of(self.me) else {
            refuse!(Comm, "the ranks did not all make the same communicator");
        };
        let addresses = Addresses::of(cards.iter().map(|card| card.context.get()).collect());
        let mut route = Route::new(members, addresses, me, boundary);
        route.holds = holds;
        let slots = self.endpoint.link().slots().filter(|_| boundary.is_none());
        route.boards = slots.and_then(|slots| Board::pair(&route.members, cards.iter().map(Card::seat), slots));
        if route.boards.is_none() {
            self.discard(cards[me as usize]);
        }
        Ok(route)
    }

    fn found(&mut self, cards: &[Card], boundary: Option<usize>, among: &Group) -> Result<CommId> {
        let route = self.route_of(cards, boundary.map(|boundary| boundary as u32), among)?;
        Ok(self.add_communicator(route))
    }

    /// Starts to duplicate a communicator and its topology. The copy can be used once the request completes.
    pub fn start_duplicate(&mut self, comm: CommId) -> Result<(CommId, RequestId)> {
        let original = self.communicator(comm)?;
        let (route, topology) = (Rc::clone(&original.route), original.topology.clone());
        let card = self.new_card(0, 0);
        let (deck, allgather, operands) = Deck::new(card, &route)?;
        let setup = self.set_up(comm, Scope::Everyone, &allgather)?;
        let addresses = Addresses::Same(card.context.get());
        let copy = self.add_communicator(Route::new(route.members.clone(), addresses, route.me, route.boundary()));
        let record = &mut self.communicators[copy.key()];
        (record.unfinished, record.topology) = (true, topology);
        Ok((
            copy,
            self.start_run(comm, setup, operands, Form::Nonblocking, Some(Box::new(Duplication { comm: copy, deck })))?,
        ))
    }

    pub(crate) fn finish_duplicate(&mut self, Duplication { comm, deck }: Duplication, gathered: bool) {
        let draft = Rc::clone(&self.communicators[comm.key()].route);
        match gathered.then(|| self.route_of(&deck.cards(), draft.boundary(), &draft.members)) {
            Some(Ok(route)) => {
                let record = &mut self.communicators[comm.key()];
                (record.unfinished, record.route) = (false, Rc::new(route));
            }
            _ => drop(self.communicators.remove(comm.key())),
        }
    }

    fn intra_route(&self, comm: CommId) -> Result<Rc<Route>> {
        let route = self.route(comm)?;
        if route.boundary().is_some() {
            refuse!(Comm, "this call needs an intracommunicator, and was given an intercommunicator");
        }
        Ok(Rc::clone(route))
    }
}

/// The place in `route` of each member of `group`.
fn places(group: &Group, route: &Route) -> Result<Vec<u32>> {
    let place = |peer| route.members.rank_of(peer).map(|rank| rank.0).filter(|place| route.local.contains(place));
    match group.peers().map(place).collect() {
        Some(places) => Ok(places),
        None => refuse!(Group, "the group has a member that is not in the communicator"),
    }
}

fn length_of(bytes: &[u8]) -> Result<Owned> {
    Owned::of_bytes(&(bytes.len() as u64).to_le_bytes())
}

fn length_in(bytes: &[u8]) -> usize {
    U64::read_from_bytes(bytes).map_or(0, U64::get) as usize
}

impl Access {
    /// The cards of all members of `comm`, in their order.
    fn gather_cards(&mut self, comm: CommId, color: u32, key: i32) -> Result<(Rc<Route>, Vec<Card>)> {
        let route = Rc::clone(self.route(comm)?);
        let (deck, allgather, operands) = Deck::new(self.new_card(color, key), &route)?;
        let setup = self.set_up(comm, Scope::Everyone, &allgather)?;
        self.run_in_order(comm, &setup, &operands)?;
        Ok((route, deck.cards()))
    }

    /// `MPI_Comm_dup`.
    pub fn duplicate(&mut self, comm: CommId) -> Result<CommId> {
        let (copy, request) = self.start_duplicate(comm)?;
        self.wait(request)?.into_result().map(|_| copy)
    }

    /// `MPI_Comm_split`: a communicator of those who give the same `color`, ordered by `key` and then by rank.
    pub fn split(&mut self, comm: CommId, color: Option<u32>, key: i32) -> Result<Option<CommId>> {
        if color == Some(NONE) {
            refuse!(Arg, "the color must be below {NONE}");
        }
        let (route, cards) = self.gather_cards(comm, color.unwrap_or(NONE), key)?;
        let Some(color) = color else { return Ok(None) };
        let chosen = |cards: &[Card]| {
            let mut chosen: Vec<Card> = cards.iter().filter(|card| card.color == color).copied().collect();
            chosen.sort_by_key(|card| card.key.get());
            chosen
        };
        let Some(boundary) = route.boundary() else {
            return self.found(&chosen(&cards), None, &route.members).map(Some);
        };
        let (low, high) = cards.split_at(boundary as usize);
        let (low, high) = (chosen(low), chosen(high));
        if low.is_empty() || high.is_empty() {
            self.discard(cards[route.me as usize]);
            return Ok(None);
        }
        self.found(&[&low[..], &high].concat(), Some(low.len()), &route.members).map(Some)
    }

    /// `MPI_Comm_split_type` with `MPI_COMM_TYPE_SHARED`: a communicator of those on this host that `join`.
    pub fn split_by_host(&mut self, comm: CommId, join: bool, key: i32) -> Result<Option<CommId>> {
        // Jobs number hosts differently, but agree on which member is the first on each.
        let first = self.route(comm)?.members.peers().position(|peer| self.is_on_this_host(peer));
        self.split(comm, first.filter(|_| join).map(|first| first as u32), key)
    }

    /// `MPI_Comm_create`: all of `comm` call it, and the members of `group` get a communicator.
    pub fn create(&mut self, comm: CommId, group: &Group) -> Result<Option<CommId>> {
        let route = self.route(comm)?;
        let (places, rank) = (places(group, route)?, self.rank_in(group));
        // Disjoint groups differ in their first member.
        let color = rank.map(|_| if route.boundary().is_some() { 0 } else { places[0] });
        self.split(comm, color, rank.map_or(0, |rank| rank.0 as i32))
    }

    /// `MPI_Comm_create_group`: only the members of `group` need call it.
    pub fn create_among(&mut self, comm: CommId, group: &Group, tag: Tag) -> Result<Option<CommId>> {
        let (parent, tag) = (self.intra_route(comm)?, check_tag(tag)?);
        let places = places(group, &parent)?;
        let contexts = places.iter().map(|&place| parent.addresses.get(place)).collect();
        let Some(Rank(me)) = self.rank_in(group) else { return Ok(None) };
        let members = Group::of(places.iter().map(|&place| parent.members.peer(place)));
        let route = Rc::new(Route::new(members, Addresses::of(contexts), me, None));
        let (deck, allgather, operands) = Deck::new(self.new_card(0, 0), &route)?;
        let plan = Rc::new(self.plan(&route, Scope::Everyone, &allgather, Means::Messages)?);
        self.run(
            &Setup { route, plan, first: 0, lane: Lane::Construction, tag, sequence: Sequence::Blocking, place: 0 },
            &operands,
        )?;
        self.found(&deck.cards(), None, &parent.members).map(Some)
    }

    /// `MPI_Intercomm_merge`. The group that gives `high` comes last.
    pub fn merge(&mut self, comm: CommId, high: bool) -> Result<CommId> {
        let Some(boundary) = self.route(comm)?.boundary() else {
            refuse!(Comm, "only an intercommunicator can be merged");
        };
        let (route, mut cards) = self.gather_cards(comm, 0, high.into())?;
        if cards[0].key.get() > cards[boundary as usize].key.get() {
            cards.rotate_left(boundary as usize);
        }
        self.found(&cards, None, &route.members)
    }

    /// `MPI_Intercomm_create`. Only at `leader` do `bridge`, `remote_leader` and `tag` count.
    pub fn create_inter(
        &mut self,
        comm: CommId,
        leader: Rank,
        bridge: CommId,
        remote_leader: Rank,
        tag: Tag,
    ) -> Result<CommId> {
        let ends = self.leads(comm, leader)?.then(|| {
            let (route, tag) = (self.route(bridge)?, check_tag(tag)?);
            Ok((Rc::clone(route), route.target(remote_leader)?, tag))
        });
        let ends: Option<Result<(Rc<Route>, u32, Tag)>> = ends;
        let mut bridge = |access: &mut Self, bytes: &[u8]| match ends.clone().transpose()? {
            Some((route, member, tag)) => access.swap_bytes(&route, member, tag, bytes),
            None => Ok(Vec::new()),
        };
        // With no color a card takes no seat, which an intercommunicator has no use for.
        let (route, ours) = self.gather_cards(comm, NONE, 0)?;
        // A leader that fails announces no cards, so that its group fails with it.
        let swapped = bridge(self, ours.as_bytes());
        let theirs = self.broadcast_bytes(comm, leader, ends.is_some().then(|| swapped.as_deref().unwrap_or(&[])))?;
        swapped?;
        let theirs: Vec<Card> =
            theirs.chunks(size_of::<Card>()).filter_map(|it| Card::read_from_bytes(it).ok()).collect();

        let names: std::collections::HashSet<Name> = ours.iter().map(Card::name).collect();
        match theirs.first() {
            None => refuse!(Comm, "the local leader could not reach the remote leader"),
            Some(_) if theirs.iter().any(|card| names.contains(&card.name())) => {
                refuse!(Comm, "the two groups of an intercommunicator must have no process in common")
            }
            Some(_) if theirs.iter().chain(&ours).any(|card| card.job != self.job) => {
                self.tie(comm, leader, Side::First, &mut bridge)
            }
            Some(first) if first.name() < ours[0].name() => {
                self.found(&[&theirs[..], &ours].concat(), Some(theirs.len()), &route.members)
            }
            Some(_) => self.found(&[&ours[..], &theirs].concat(), Some(ours.len()), &route.members),
        }
    }

    /// Whether this process is `leader` of an intracommunicator.
    pub(crate) fn leads(&self, comm: CommId, leader: Rank) -> Result<bool> {
        self.intra_route(comm).and_then(|route| Ok(route.target(leader)? == route.me))
    }

    /// Gives all the bytes that only `root` has.
    pub(crate) fn broadcast_bytes(&mut self, comm: CommId, root: Rank, bytes: Option<&[u8]>) -> Result<Vec<u8>> {
        let mut broadcast = |bytes: Owned| {
            let broadcast = Collective::Broadcast { bytes: bytes.len(), root: Root::Rank(root.0) };
            let operands = Operands { receive: Blocks::One(bytes.buffer()), ..Operands::default() };
            self.collective(comm, &broadcast, operands).map(|()| bytes.buffer().to_vec())
        };
        let length = length_in(&broadcast(length_of(bytes.unwrap_or_default())?)?);
        broadcast(bytes.map_or_else(|| Owned::new(length), Owned::of_bytes)?)
    }

    /// The bytes of each member of an intracommunicator.
    pub(crate) fn gather_bytes(&mut self, comm: CommId, own: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (me, size) = (self.rank(comm)?.0 as usize, self.size(comm)? as usize);
        let mut gather = |own: &[u8], bytes: usize| {
            let all = Owned::new(bytes * size)?;
            all.buffer().write(bytes * me, own);
            let operands = Operands { receive: Blocks::One(all.buffer()), ..Operands::default() };
            let allgather = Collective::Allgather { send: bytes, receive: bytes, in_place: true };
            self.collective(comm, &allgather, operands).map(|()| all.buffer().to_vec())
        };
        let lengths = gather(&(own.len() as u64).to_le_bytes(), size_of::<u64>())?;
        let lengths: Vec<usize> = lengths.chunks(size_of::<u64>()).map(length_in).collect();
        let longest = lengths.iter().copied().fold(1, usize::max);
        Ok(gather(own, longest)?.chunks(longest).zip(lengths).map(|(bytes, length)| bytes[..length].into()).collect())
    }

    /// Sends `ours` to a member of the bridge, and returns its bytes.
    fn swap_bytes(&mut self, bridge: &Route, member: u32, tag: Tag, ours: &[u8]) -> Result<Vec<u8>> {
        let length = length_in(&self.swap(bridge, member, tag, &length_of(ours)?, size_of::<u64>())?);
        self.swap(bridge, member, tag, &Owned::of_bytes(ours)?, length)
    }

    fn swap(&mut self, bridge: &Route, member: u32, tag: Tag, ours: &Owned, length: usize) -> Result<Vec<u8>> {
        // Tags above the users' keep this apart from `create_among`.
        let tag = Tag(tag.0 | (crate::MAX_TAG.0 + 1));
        let (theirs, (pattern, peer)) = (Owned::new(length)?, bridge.from(member, Lane::Construction, tag));
        let receive = self.endpoint.receive(pattern, Some(peer), theirs.buffer());
        let send = self.endpoint.send(bridge.to(member, Lane::Construction, tag), ours.buffer());
        self.wait_for_both(send, receive.into())?.into_result().map(|_| theirs.buffer().to_vec())
    }
}
