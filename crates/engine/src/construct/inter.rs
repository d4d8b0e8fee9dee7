//! Makes and merges intercommunicators.

use std::collections::HashSet;
use std::rc::Rc;

use rankwire_transport::PeerId;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Constructs;
use super::entry::{Address, communicator_of};
use crate::base::{CommId, MAX_TAG, Owned, Rank, Result, Tag, check_tag, refuse};
use crate::collective::unpack;
use crate::comm::{Lane, Route};
use crate::peers::Name;
use crate::wait::Caller;

/// A member, for a group that does not know it yet.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Member {
    job: U64,
    rank: U32,
    address: Address,
}

impl Member {
    fn name(&self) -> Name {
        Name { job: self.job.get(), rank: self.rank.get() }
    }
}

/// At the leader of a group, the way to the other group's leader, or why there is none.
pub struct Bridge(Option<Result<(Rc<Route>, u32, Tag)>>);

impl<H: Constructs> Caller<H> {
    /// Whether this process is `leader` of an intracommunicator.
    pub(crate) fn leads(&self, comm: CommId, leader: Rank) -> Result<bool> {
        self.intra_route(comm).and_then(|route| Ok(route.target(leader)? == route.me()))
    }

    /// The last three arguments count only at `leader`, which finds their faults when it uses the bridge.
    pub fn bridge(&self, comm: CommId, leader: Rank, bridge: CommId, remote_leader: Rank, tag: Tag) -> Result<Bridge> {
        Ok(Bridge(self.leads(comm, leader)?.then(|| {
            // Tags above the users' keep this apart from `create_among`.
            let (route, tag) = (self.route(bridge)?, Tag(check_tag(tag)?.0 | (MAX_TAG.0 + 1)));
            Ok((Rc::clone(route), route.target(remote_leader)?, tag))
        })))
    }

    /// Sends `ours` to the other leader, and returns its bytes. A rank that is no leader gets none.
    pub(crate) fn swap_over(&mut self, bridge: &Bridge, ours: &[u8]) -> Result<Vec<u8>> {
        let Some((route, member, tag)) = bridge.0.clone().transpose()? else { return Ok(Vec::new()) };
        let mut swap = |ours: &[u8], length: usize| -> Result<Vec<u8>> {
            let (ours, theirs) = (Owned::of_bytes(ours)?, Owned::new(length)?);
            let (pattern, peer) = route.from(member, Lane::Construction, tag);
            let receive = self.endpoint.receive(pattern, Some(peer), theirs.buffer());
            let send = self.endpoint.send(route.to(member, Lane::Construction, tag), ours.buffer());
            self.wait_for_both(send, receive.into())?.into_result().map(|_| theirs.to_vec())
        };
        let length = unpack::<U64>(&swap(U64::new(ours.len() as u64).as_bytes(), size_of::<U64>())?)[0];
        swap(ours, length.get() as usize)
    }

    /// `MPI_Intercomm_create`. `None` means that the two groups are not all of one job, and must be connected instead.
    pub fn create_inter_within_job(&mut self, comm: CommId, leader: Rank, bridge: &Bridge) -> Result<Option<CommId>> {
        // A leader that fails announces no members, so that the other group, or its own, fails with it.
        let Name { job, rank } = self.peers.name();
        let own = Member { job: job.into(), rank: rank.into(), address: Address::new(self, false) };
        let gathered = self.allgather_value(comm, &own);
        let swapped = self.swap_over(bridge, gathered.as_ref().map_or(&[], |ours| ours.as_bytes()));
        let ours = gathered?;
        let theirs =
            self.broadcast_bytes(comm, leader, bridge.0.is_some().then(|| swapped.as_deref().unwrap_or(&[])))?;
        swapped?;
        let theirs: Vec<Member> = unpack(&theirs);

        let names: HashSet<Name> = ours.iter().map(Member::name).collect();
        let (low, high) = match theirs.first() {
            None => refuse!(Comm, "the local leader could not reach the remote leader"),
            Some(_) if theirs.iter().any(|member| names.contains(&member.name())) => {
                refuse!(Comm, "the two groups of an intercommunicator must have no process in common")
            }
            Some(_) if theirs.iter().chain(&ours).any(|member| member.name().job != job) => return Ok(None),
            Some(first) if first.name() < ours[0].name() => (theirs, ours),
            Some(_) => (ours, theirs),
        };
        let members = Vec::from_iter(low.iter().chain(&high).map(|member| (PeerId(member.rank.get()), member.address)));
        if members.iter().any(|&(peer, _)| self.peers.others.is_foreign(peer)) {
            refuse!(Comm, "the ranks did not all make the same communicator");
        }
        communicator_of(self, &members, Some(low.len())).map(Some)
    }

    /// `MPI_Intercomm_merge`. The group that gives `high` comes last.
    pub fn merge(&mut self, comm: CommId, high: bool) -> Result<CommId> {
        let Some(boundary) = self.route(comm)?.boundary() else {
            refuse!(Comm, "only an intercommunicator can be merged");
        };
        let (route, entries) = self.gather_entries(comm, 0, high.into())?;
        let mut members = Vec::from_iter(route.members().peers().zip(entries.iter().map(|it| it.address)));
        if entries[0].key.get() > entries[boundary as usize].key.get() {
            members.rotate_left(boundary as usize);
        }
        communicator_of(self, &members, None)
    }
}
