//! What a session gives: process sets, and communicators that have no parent.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use rankwire_protocol::{Stage, TransferId};
use xxhash_rust::xxh3::xxh3_64;

use super::process::{Access, Locked};
use crate::base::{Awaited, Buffer, CommId, MAX_TAG, Rank, RequestId, Result, SessionId, Tag, refuse};
use crate::comm::{Group, Lane};
use crate::p2p::{BufferOwner, SendBuffers};
use crate::wait::Holder;

/// The process sets that every session has: the job, the caller, and the job's ranks on the caller's host.
pub const PROCESS_SETS: [&str; 3] = ["mpi://WORLD", "mpi://SELF", "rankwire://HOST"];

/// On the world's lane for constructions, where nothing else is under way when a process exits.
const FAREWELL: Tag = Tag(MAX_TAG.0 + 1);

/// The other processes in a session's communicators. The lowest of each communicator leads it, and hears from the rest.
#[derive(Default)]
struct Partners {
    leaders: BTreeSet<u32>,
    followers: BTreeSet<u32>,
}

/// Whom sessions talk to. Once the job's last barrier is behind, a process must outstay its partners by itself: a
/// link that closes early loses frames, and fails receives from any source.
#[derive(Default)]
pub struct SessionPartners {
    of_open_sessions: HashMap<SessionId, Partners>,
    /// The job's last barrier is behind.
    pub(super) has_left_job: bool,
    /// Of the sessions that were closed after it.
    late: Vec<Partners>,
}

/// The members of a communicator with no parent meet on the world, under a hash of their label.
fn tag_of(label: &[u8]) -> Tag {
    Tag(xxh3_64(label) as u32 & MAX_TAG.0)
}

impl Access {
    /// The members of one of [`PROCESS_SETS`], whose names are matched in any case.
    pub fn process_set(&mut self, name: &str) -> Result<Group> {
        match PROCESS_SETS.iter().position(|set| set.eq_ignore_ascii_case(name)) {
            Some(0) => Ok(Group::run(0, self.peers.of_job().len() as u32)),
            Some(1) => self.group(CommId::SELF),
            Some(_) => self.learn_hosts().map(|()| Group::of(self.peers.neighbors())),
            None => refuse!(Arg, "there is no process set {name:?}: there are {}", PROCESS_SETS.join(", ")),
        }
    }

    /// The transfers that need this process to make progress, but for receives that nothing has matched.
    fn unsent(&self) -> impl Iterator<Item = TransferId> {
        self.endpoint.pending().filter(|&id| !matches!(self.endpoint.inspect(id), Some((Stage::Posted(..), ..))))
    }

    /// `MPI_Comm_create_from_group`: the members of `group` call it with one `label`.
    pub fn create_from_group(
        &mut self,
        session: Option<SessionId>,
        group: &Group,
        label: &[u8],
    ) -> Result<Option<CommId>> {
        let needs_others = group.peers().any(|peer| peer != self.peers.me);
        if needs_others {
            Locked::reach_job(self)?;
        }
        let made = self.create_among(if needs_others { CommId::WORLD } else { CommId::SELF }, group, tag_of(label))?;
        made.map(|comm| self.enrol(comm, session)).transpose()
    }

    /// `MPI_Intercomm_create_from_groups`. Each side is a group and the rank in it of its leader.
    pub fn create_from_groups(
        &mut self,
        session: Option<SessionId>,
        (local, leader): (&Group, Rank),
        (remote, remote_leader): (&Group, Rank),
        label: &[u8],
    ) -> Result<Option<CommId>> {
        if local.size() == 0 || remote.size() == 0 {
            return Ok(None);
        }
        Locked::reach_job(self)?;
        let tag = tag_of(label);
        let Some(side) = self.create_among(CommId::WORLD, local, tag)? else { return Ok(None) };
        // Only the leader's view of the remote leader counts. If that is no member, it is refused as no rank.
        let remote_leader = remote.translate(remote_leader, &self.group(CommId::WORLD)?);
        let contact = remote_leader.clone().ok().flatten().unwrap_or(Rank(u32::MAX));
        let inter = self.create_inter(side, leader, CommId::WORLD, contact, tag);
        self.free_communicator(side)?;
        self.enrol(inter.map_err(|error| remote_leader.err().unwrap_or(error))?, session).map(Some)
    }

    /// `MPI_Comm_split_type` by a process set's name: a communicator of those who mean the same set by it. There is
    /// none for a name that is no set, or outside a session.
    pub fn split_by_process_set(&mut self, comm: CommId, name: &str, key: i32) -> Result<Option<CommId>> {
        let set = self.session_of(comm).and_then(|_| self.process_set(name).ok());
        self.split(comm, set.map(|set| set.peer(0).0), key)
    }

    fn enrol(&mut self, comm: CommId, session: Option<SessionId>) -> Result<CommId> {
        let Some(session) = session else { return Ok(comm) };
        self.comms.set_session(comm, session);
        let (members, me) = (self.route(comm)?.members().clone(), self.peers.me.0);
        let partners = self.part::<SessionPartners>().0.of_open_sessions.entry(session).or_default();
        let others = members.peers().map(|peer| peer.0).filter(|&peer| peer != me);
        match others.clone().min() {
            Some(lowest) if lowest < me => partners.leaders.extend([lowest]),
            _ => partners.followers.extend(others),
        }
        Ok(comm)
    }

    pub(super) fn forget_session(&mut self, session: SessionId) {
        self.part::<SendBuffers>().0.remove(BufferOwner::Session(session));
        let all = self.part::<SessionPartners>().0;
        let partners = all.of_open_sessions.remove(&session);
        all.late.extend(partners.filter(|_| all.has_left_job));
    }

    /// Waits until no other process needs this one to make progress, or `goes_on` says that it will make more anyway.
    pub(super) fn finish_sending(&mut self, goes_on: impl Fn() -> bool) {
        let explain = |engine: &mut Self| {
            let unsent: Vec<_> = engine.unsent().collect();
            Awaited::all(unsent.into_iter().map(|transfer| engine.explain(transfer.into())))
        };
        self.wait_until(explain, |engine| (goes_on() || engine.unsent().next().is_none()).then_some(()));
        self.push_out(goes_on);
    }

    fn push_out(&mut self, goes_on: impl Fn() -> bool) {
        while !goes_on() && !self.endpoint.flush() {
            self.poll();
        }
    }

    /// Returns once every partner of a session that outlived the job's last barrier is exiting too, or is lost.
    pub(super) fn take_leave_of_partners(&mut self) {
        let SessionPartners { of_open_sessions, late, .. } = self.part::<SessionPartners>().0;
        let mut all = Partners::default();
        for partners in late.drain(..).chain(std::mem::take(of_open_sessions).into_values()) {
            all.leaders.extend(partners.leaders);
            all.followers.extend(partners.followers);
        }
        self.exchange_farewells(&all.leaders, &all.followers);
        self.exchange_farewells(&all.followers, &all.leaders);
        if !all.leaders.is_empty() || !all.followers.is_empty() {
            self.push_out(|| false);
        }
    }

    /// Returns once every rank of the job has called this, or is lost. Word goes up a binary tree, and then down.
    pub(super) fn await_all_ranks(&mut self, size: u32) {
        let (me, nobody) = (self.peers.me.0, BTreeSet::new());
        let parent = me.checked_sub(1).map(|before| before / 2).into_iter().collect();
        let children = (2 * me + 1..size).take(2).collect();
        self.exchange_farewells(&nobody, &children);
        self.exchange_farewells(&parent, &parent);
        self.exchange_farewells(&children, &nobody);
    }

    fn exchange_farewells(&mut self, told: &BTreeSet<u32>, heard: &BTreeSet<u32>) {
        let Ok(world) = self.route(CommId::WORLD).map(Rc::clone) else { return };
        let mut transfers = Vec::new();
        for &rank in told {
            transfers.extend(self.endpoint.send(world.to(rank, Lane::Construction, FAREWELL), Buffer::default()));
        }
        for &rank in heard {
            let (pattern, peer) = world.from(rank, Lane::Construction, FAREWELL);
            transfers.push(self.endpoint.receive(pattern, Some(peer), Buffer::default()));
        }
        // A partner that is lost needs this process no more.
        transfers.into_iter().for_each(|transfer| drop(self.wait(RequestId::from(transfer))));
    }
}
