//! Makes communicators. In every form the members gather each other's *cards*, and build the route from those.

use std::rc::Rc;

use rankwire_transport::{PeerId, Transport};
use zerocopy::little_endian::{I32, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::board::{Board, Seat};
use crate::collective::{Form, Scope};
use crate::communicator::{Addresses, Lane, Route};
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
    fn route_of(&mut self, cards: &[Card], boundary: Option<u32>) -> Result<Route> {
        if cards.iter().any(|card| card.job != self.job) {
            refuse!(UnsupportedOperation, "communicators with processes of another job are not implemented");
        }
        let members = Group::of(cards.iter().map(|card| PeerId(card.rank.get())));
        let Some(Rank(me)) = members.rank_of(self.me) else {
            refuse!(Comm, "the ranks did not all make the same communicator");
        };
        let addresses = Addresses::of(cards.iter().map(|card| card.context.get()).collect());
        let mut route = Route::new(members, addresses, me, boundary);
        let slots = self.endpoint.link().slots().filter(|_| boundary.is_none());
        route.board = slots.and_then(|slots| Board::new(&route.members, cards.iter().map(Card::seat), slots));
        if route.board.is_none() {
            self.discard(cards[me as usize]);
        }
        Ok(route)
    }

    fn found(&mut self, cards: &[Card], boundary: Option<usize>) -> Result<CommId> {
        let route = self.route_of(cards, boundary.map(|boundary| boundary as u32))?;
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
        let boundary = self.communicators[comm.key()].route.boundary();
        match gathered.then(|| self.route_of(&deck.cards(), boundary)) {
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
        let Some(boundary) = route.boundary() else { return self.found(&chosen(&cards), None).map(Some) };
        let (low, high) = cards.split_at(boundary as usize);
        let (low, high) = (chosen(low), chosen(high));
        if low.is_empty() || high.is_empty() {
            self.discard(cards[route.me as usize]);
            return Ok(None);
        }
        self.found(&[&low[..], &high].concat(), Some(low.len())).map(Some)
    }

    /// `MPI_Comm_split_type` with `MPI_COMM_TYPE_SHARED`: a communicator of those on this host that `join`.
    pub fn split_by_host(&mut self, comm: CommId, join: bool, key: i32) -> Result<Option<CommId>> {
        let host = self.hosts.get(self.me.index()).copied().unwrap_or(0);
        self.split(comm, join.then_some(host), key)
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
        let contexts = places(group, &parent)?.into_iter().map(|place| parent.addresses.get(place)).collect();
        let Some(Rank(me)) = self.rank_in(group) else { return Ok(None) };
        let route = Rc::new(Route::new(group.clone(), Addresses::of(contexts), me, None));
        let (deck, allgather, operands) = Deck::new(self.new_card(0, 0), &route)?;
        let plan = self.plan(&route, Scope::Everyone, &allgather, false)?;
        self.run(&Setup { route, plan, first: 0, lane: Lane::Construction, tag }, &operands)?;
        self.found(&deck.cards(), None).map(Some)
    }

    /// `MPI_Intercomm_merge`. The group that gives `high` comes last.
    pub fn merge(&mut self, comm: CommId, high: bool) -> Result<CommId> {
        let Some(boundary) = self.route(comm)?.boundary() else {
            refuse!(Comm, "only an intercommunicator can be merged");
        };
        let (_, mut cards) = self.gather_cards(comm, 0, high.into())?;
        if cards[0].key.get() > cards[boundary as usize].key.get() {
            cards.rotate_left(boundary as usize);
        }
        self.found(&cards, None)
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
        let leads = self.intra_route(comm).and_then(|route| Ok(route.target(leader)? == route.me))?;
        let ends = leads.then(|| {
            let (route, tag) = (self.route(bridge)?, check_tag(tag)?);
            Ok((Rc::clone(route), route.target(remote_leader)?, tag))
        });
        let ends: Option<Result<(Rc<Route>, u32, Tag)>> = ends;
        let (_, ours) = self.gather_cards(comm, 0, 0)?;
        // A leader that fails announces no cards, so that its group fails with it.
        let swapped =
            ends.map(|ends| ends.and_then(|(route, member, tag)| self.swap_cards(&route, member, tag, &ours)));
        let (theirs, failure) = match swapped {
            Some(Ok(theirs)) => (theirs, None),
            failed => (Owned::default(), failed.and_then(Result::err)),
        };
        let length = self.broadcast(comm, leader, Owned::of_bytes(&(theirs.len() as u64).to_le_bytes())?)?;
        let length = U64::read_from_bytes(&length.buffer().to_vec()).map_or(0, U64::get) as usize;
        let theirs = Deck(self.broadcast(comm, leader, if leads { theirs } else { Owned::new(length)? })?).cards();
        failure.map_or(Ok(()), Err)?;

        let name = |card: &Card| (card.job.get(), card.rank.get());
        let names: std::collections::HashSet<(u64, u32)> = ours.iter().map(name).collect();
        match theirs.first() {
            None => refuse!(Comm, "the local leader could not reach the remote leader"),
            Some(_) if theirs.iter().any(|card| names.contains(&name(card))) => {
                refuse!(Comm, "the two groups of an intercommunicator must have no process in common")
            }
            Some(first) if name(first) < name(&ours[0]) => {
                self.found(&[&theirs[..], &ours].concat(), Some(theirs.len()))
            }
            Some(_) => self.found(&[&ours[..], &theirs].concat(), Some(ours.len())),
        }
    }

    fn broadcast(&mut self, comm: CommId, root: Rank, bytes: Owned) -> Result<Owned> {
        let broadcast = Collective::Broadcast { bytes: bytes.len(), root: Root::Rank(root.0) };
        self.collective(comm, &broadcast, Operands { receive: Blocks::One(bytes.buffer()), ..Operands::default() })?;
        Ok(bytes)
    }

    /// Sends `ours` to a member of the bridge, and returns the bytes of its cards.
    fn swap_cards(&mut self, bridge: &Route, member: u32, tag: Tag, ours: &[Card]) -> Result<Owned> {
        let count = Owned::of_bytes(&(ours.len() as u64).to_le_bytes())?;
        let count = self.swap(bridge, member, tag, &count, count.len())?;
        let count = U64::read_from_bytes(&count.buffer().to_vec()).map_or(0, U64::get) as usize;
        self.swap(bridge, member, tag, &Owned::of_bytes(ours.as_bytes())?, count.saturating_mul(size_of::<Card>()))
    }

    fn swap(&mut self, bridge: &Route, member: u32, tag: Tag, ours: &Owned, length: usize) -> Result<Owned> {
        // Tags above the users' keep this apart from `create_among`.
        let tag = Tag(tag.0 | (crate::MAX_TAG.0 + 1));
        let (theirs, (pattern, peer)) = (Owned::new(length)?, bridge.from(member, Lane::Construction, tag));
        let receive = self.endpoint.receive(pattern, Some(peer), theirs.buffer());
        let send = self.endpoint.send(bridge.to(member, Lane::Construction, tag), ours.buffer());
        self.wait_for_both(send, receive.into())?.into_result().map(|_| theirs)
    }
}
