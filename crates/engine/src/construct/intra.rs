//! Splits and frees communicators.

use std::ops::Range;
use std::rc::Rc;

use rankwire_transport::Transport;

use super::Constructs;
use super::entry::{Address, Entry, NONE, communicator_of};
use crate::base::{CommId, Rank, Result, Tag, check_tag, refuse};
use crate::collective::Collectives;
use crate::comm::{Contexts, Group, Route};
use crate::p2p::{BufferOwner, SendBuffers};
use crate::wait::Caller;

/// The place in `route` of each member of `group`.
fn places(group: &Group, route: &Route) -> Result<Vec<u32>> {
    let place = |peer| route.members().rank_of(peer).map(|rank| rank.0).filter(|place| route.local().contains(place));
    match group.peers().map(place).collect() {
        Some(places) => Ok(places),
        None => refuse!(Group, "the group has a member that is not in the communicator"),
    }
}

impl<H: Constructs> Caller<H> {
    /// The entries of all members of `comm`, in their order.
    pub(super) fn gather_entries(&mut self, comm: CommId, color: u32, key: i32) -> Result<(Rc<Route>, Vec<Entry>)> {
        let route = Rc::clone(self.route(comm)?);
        let own = Entry { address: Address::new(self, color != NONE), color: color.into(), key: key.into() };
        Ok((route, self.allgather_value(comm, &own)?))
    }

    pub(super) fn intra_route(&self, comm: CommId) -> Result<Rc<Route>> {
        let route = self.route(comm)?;
        if route.boundary().is_some() {
            refuse!(Comm, "this call needs an intracommunicator, and was given an intercommunicator");
        }
        Ok(Rc::clone(route))
    }

    /// `MPI_Comm_split`: a communicator of those who give the same `color`, ordered by `key` and then by rank.
    pub fn split(&mut self, comm: CommId, color: Option<u32>, key: i32) -> Result<Option<CommId>> {
        if color == Some(NONE) {
            refuse!(Arg, "the color must be below {NONE}");
        }
        let (route, entries) = self.gather_entries(comm, color.unwrap_or(NONE), key)?;
        let Some(color) = color else { return Ok(None) };
        self.communicator_of_chosen(&route, &entries, |place| entries[place].color == color)
    }

    /// Ends a split, given which members of `route` belong with this one. There is no communicator unless some
    /// member of each group does.
    pub(super) fn communicator_of_chosen(
        &mut self,
        route: &Route,
        entries: &[Entry],
        is_chosen: impl Fn(usize) -> bool,
    ) -> Result<Option<CommId>> {
        let chosen = |places: Range<usize>| {
            let mut chosen: Vec<usize> = places.filter(|&place| is_chosen(place)).collect();
            chosen.sort_by_key(|&place| entries[place].key.get());
            Vec::from_iter(chosen.into_iter().map(|place| (route.peer(place as u32), entries[place].address)))
        };
        let boundary = route.boundary().map(|boundary| boundary as usize);
        let end_of_low = boundary.unwrap_or(entries.len());
        let (mut members, high) = (chosen(0..end_of_low), chosen(end_of_low..entries.len()));
        if members.is_empty() || boundary.is_some() && high.is_empty() {
            self.comms.give_slot_back(entries[route.me() as usize].address.slot());
            return Ok(None);
        }
        let boundary = boundary.map(|_| members.len());
        members.extend(high);
        communicator_of(self, &members, boundary).map(Some)
    }

    /// `MPI_Comm_split_type` with `MPI_COMM_TYPE_SHARED`: a communicator of those on this host that `join`.
    pub fn split_by_host(&mut self, comm: CommId, join: bool, key: i32) -> Result<Option<CommId>> {
        // Jobs number hosts differently, but agree on which member is the first on each.
        let first = self.route(comm)?.members().peers().position(|peer| self.peers.is_on_this_host(peer));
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
        let Some(Rank(me)) = self.rank_in(group) else { return Ok(None) };
        let contexts = Contexts::of(places.iter().map(|&place| parent.contexts.get(place)));
        let members = Group::of(places.iter().map(|&place| parent.peer(place)));
        let own = Address::new(self, true);
        let addresses = self.allgather_value_among(Route::new(members.clone(), contexts, me, None), tag, &own)?;
        communicator_of(self, &Vec::from_iter(members.peers().zip(addresses)), None).map(Some)
    }

    /// Frees a communicator, without waiting for anyone. What is pending on it still completes.
    pub fn free_communicator(&mut self, comm: CommId) -> Result<()> {
        let spans_jobs = self.find_route(comm).is_some_and(Route::spans_jobs);
        let (collectives, core) = self.part::<Collectives>();
        core.comms.remove(comm, core.endpoint.link().slots())?;
        collectives.forget(comm);
        self.part::<SendBuffers>().0.remove(BufferOwner::Comm(comm));
        // It may have been the last with some other job, which then need not wait for this one at its end.
        if spans_jobs {
            H::check_in(self, None);
        }
        Ok(())
    }
}
