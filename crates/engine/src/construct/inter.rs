//! Makes and merges intercommunicators.

use std::collections::HashSet;
use std::rc::Rc;

use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::Constructs;
use super::entry::{Entry, NONE, communicator_of};
use crate::base::{CommId, MAX_TAG, Owned, Rank, Result, Tag, check_tag, refuse};
use crate::collective::unpack;
use crate::comm::{Lane, Route};
use crate::peers::Name;
use crate::wait::Caller;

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
        // A leader that fails announces no entries, so that the other group, or its own, fails with it.
        let gathered = self.gather_entries(comm, NONE, 0);
        let swapped = self.swap_over(bridge, gathered.as_ref().map_or(&[], |(_, ours)| ours.as_bytes()));
        let (route, ours) = gathered?;
        let theirs =
            self.broadcast_bytes(comm, leader, bridge.0.is_some().then(|| swapped.as_deref().unwrap_or(&[])))?;
        swapped?;
        let theirs: Vec<Entry> = unpack(&theirs);

        let (names, job) = (ours.iter().map(Entry::name).collect::<HashSet<Name>>(), self.peers.name().job);
        let (low, high) = match theirs.first() {
            None => refuse!(Comm, "the local leader could not reach the remote leader"),
            Some(_) if theirs.iter().any(|entry| names.contains(&entry.name())) => {
                refuse!(Comm, "the two groups of an intercommunicator must have no process in common")
            }
            Some(_) if theirs.iter().chain(&ours).any(|entry| entry.name().job != job) => return Ok(None),
            Some(first) if first.name() < ours[0].name() => (theirs, ours),
            Some(_) => (ours, theirs),
        };
        communicator_of(self, &[&low[..], &high].concat(), Some(low.len()), route.members()).map(Some)
    }

    /// `MPI_Intercomm_merge`. The group that gives `high` comes last.
    pub fn merge(&mut self, comm: CommId, high: bool) -> Result<CommId> {
        let Some(boundary) = self.route(comm)?.boundary() else {
            refuse!(Comm, "only an intercommunicator can be merged");
        };
        let (route, mut entries) = self.gather_entries(comm, 0, high.into())?;
        if entries[0].key.get() > entries[boundary as usize].key.get() {
            entries.rotate_left(boundary as usize);
        }
        communicator_of(self, &entries, None, route.members())
    }
}
