//! Collectives under `--check`. Each member describes its call to the first, the *judge*, and no member takes a step
//! until the judge has found that all agree. So a collective synchronizes, as the standard allows. One
//! with no data does not: no MPI makes it wait, and programs such as HPC Challenge rely on that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use rankwire_diagnose::Need;
use rankwire_diagnose::check::{self, CollectiveId, Memo, Participant, Shares, disagreement};
use rankwire_transport::{PeerId, Transport};

use super::fault;
use crate::collective::{Form, Started};
use crate::request::{TaskKey, Work};
use crate::run::Setup;
use crate::watch::signature;
use crate::{Blocks, Buffer, Collective, Engine, Neighbors, Operands, Root, tracing};

#[derive(Default)]
pub(crate) struct Meetings {
    /// Those that this rank judges, with the members that have come. One that did not wait may have come again.
    open: BTreeMap<CollectiveId, Vec<Participant>>,
    /// Those that this rank may go on from, each with its judge.
    agreed: BTreeSet<(PeerId, CollectiveId)>,
    /// How many verdicts are still to come for those that this rank went on from without one.
    waived: BTreeMap<(PeerId, CollectiveId), usize>,
    has_waived: bool,
}

fn meeting_of(Setup { route, tag, .. }: &Setup) -> (PeerId, CollectiveId) {
    (route.members.peer(0), CollectiveId { context: route.addresses.get(0), tag: tag.0 })
}

impl Meetings {
    pub(super) fn agreed(&mut self, judge: PeerId, meeting: CollectiveId) {
        match self.waived.remove(&(judge, meeting)) {
            None => _ = self.agreed.insert((judge, meeting)),
            Some(1) => {}
            Some(count) => _ = self.waived.insert((judge, meeting), count - 1),
        }
    }

    /// Notes that a collective will not wait for its verdict.
    pub(super) fn waive(&mut self, setup: &Setup) {
        if !self.clears(setup) {
            *self.waived.entry(meeting_of(setup)).or_default() += 1;
            self.has_waived = true;
        }
    }

    /// Says, once, that a meeting has ended in agreement.
    pub(super) fn leave(&mut self, judge: PeerId, meeting: CollectiveId) -> bool {
        self.agreed.remove(&(judge, meeting))
    }

    /// Says, once, that a collective may take its first step.
    pub fn clears(&mut self, setup: &Setup) -> bool {
        self.agreed.remove(&meeting_of(setup))
    }

    /// What that waits for.
    pub fn need(&self, setup: &Setup, me: PeerId) -> Need {
        let (judge, meeting) = meeting_of(setup);
        match self.open.get(&meeting) {
            _ if self.agreed.contains(&(judge, meeting)) => Need::Nothing,
            _ if judge != me => Need::Progress(judge.0),
            None => Need::Nothing,
            Some(present) => {
                let present: BTreeSet<u32> = present.iter().map(|member| member.rank).collect();
                let absent = setup.route.members.peers().filter(|peer| !present.contains(&peer.0));
                Need::all(absent.map(|peer| Need::Program(peer.0)))
            }
        }
    }
}

/// The first `bytes` of a side, for each partner.
fn same(side: &Blocks, bytes: usize) -> Shares {
    Shares::Same(signature(side.iter().next().unwrap_or(&Buffer::default()), bytes))
}

fn each(side: &Blocks) -> Shares {
    Shares::Each(side.iter().map(|block| signature(block, block.len())).collect())
}

/// A side that is one block for all neighbours, or a block for each. With `swaps`, each two blocks change places.
fn neighborly(side: &Blocks, neighbors: &[Option<u32>], swaps: bool) -> Shares {
    let block = |index: usize| side.get(if let Blocks::One(_) = side { 0 } else { index as u32 });
    let order = (0..neighbors.len()).map(|index| index ^ usize::from(swaps));
    let blocks = order.filter_map(|index| neighbors.get(index)?.zip(block(index)));
    Shares::Neighbors(blocks.map(|(neighbor, block)| (neighbor, signature(block, block.len()))).collect())
}

fn neighbors_of(shape: &Collective) -> Option<&Neighbors> {
    use Collective::*;
    match shape {
        NeighborAllgather { neighbors, .. }
        | NeighborAllgatherv { neighbors, .. }
        | NeighborAlltoall { neighbors, .. }
        | NeighborAlltoallv { neighbors, .. } => Some(neighbors),
        _ => None,
    }
}

/// What a member gives and takes. In a rooted collective it may be the root, one of the rest, both or neither.
fn shares(
    shape: &Collective,
    operands: &Operands,
    setup: &Setup,
    (is_root, is_member): (bool, bool),
) -> (Shares, Shares) {
    use Collective::*;
    let (Operands { send, receive, .. }, route) = (operands, &setup.route);
    let only = |plays: bool, shares: Shares| if plays { shares } else { Shares::None };
    let whole = |side: &Blocks| same(side, side.iter().map(Buffer::len).sum());
    let source = |in_place: bool| if in_place { receive } else { send };
    let rank = route.rank().0;
    match *shape {
        Barrier => (Shares::None, Shares::None),
        Broadcast { bytes, .. } => (only(is_root, same(receive, bytes)), only(is_member, same(receive, bytes))),
        Reduce { bytes, in_place, .. } => {
            (only(is_member, same(source(in_place && is_root), bytes)), only(is_root, same(receive, bytes)))
        }
        Allreduce { bytes, in_place, .. } | Scan { bytes, in_place, .. } | Exscan { bytes, in_place, .. } => {
            (same(source(in_place), bytes), same(source(in_place), bytes))
        }
        ReduceScatter { ref blocks, in_place, .. } if route.boundary().is_none() => {
            let typed = |&bytes: &usize| signature(source(in_place).get(0).unwrap_or(&Buffer::default()), bytes);
            (Shares::Each(blocks.iter().map(typed).collect()), Shares::Same(typed(&blocks[rank as usize])))
        }
        ReduceScatterBlock { bytes, in_place, .. } if route.boundary().is_none() => {
            (same(source(in_place), bytes), same(source(in_place), bytes))
        }
        ReduceScatter { .. } | ReduceScatterBlock { .. } => (whole(send), whole(send)),
        Gather { bytes, in_place, .. } => {
            (only(is_member && !(in_place && is_root), whole(send)), only(is_root, same(receive, bytes)))
        }
        Gatherv { in_place, .. } => {
            (only(is_member && !(in_place && is_root), whole(send)), only(is_root, each(receive)))
        }
        Scatter { bytes, in_place, .. } => {
            (only(is_root, same(send, bytes)), only(is_member && !(in_place && is_root), whole(receive)))
        }
        Scatterv { in_place, .. } => {
            (only(is_root, each(send)), only(is_member && !(in_place && is_root), whole(receive)))
        }
        Allgather { receive: bytes, in_place: true, .. } | Alltoall { receive: bytes, in_place: true, .. } => {
            (same(receive, bytes), same(receive, bytes))
        }
        Allgather { send: given, receive: taken, .. } | Alltoall { send: given, receive: taken, .. } => {
            (same(send, given), same(receive, taken))
        }
        Allgatherv { in_place: true, .. } => {
            (whole(&Blocks::One(receive.get(rank).cloned().unwrap_or_default())), each(receive))
        }
        Allgatherv { .. } => (whole(send), each(receive)),
        Alltoallv { in_place, .. } => (each(source(in_place)), each(receive)),
        NeighborAllgather { ref neighbors, .. }
        | NeighborAllgatherv { ref neighbors, .. }
        | NeighborAlltoall { ref neighbors, .. }
        | NeighborAlltoallv { ref neighbors, .. } => {
            // In a grid, the block that is sent downwards arrives as the one from above.
            let takes = neighborly(receive, &neighbors.sources, neighbors.cartesian);
            (neighborly(send, &neighbors.destinations, false), takes)
        }
    }
}

impl<T: Transport> Engine<T> {
    /// Gives the trace the arguments of a collective.
    pub(crate) fn trace_collective(&mut self, Setup { route, plan, .. }: &Setup) {
        if self.observer().duties.traces {
            let root = if let Some(Root::Rank(root)) = plan.summary.root { Some(root.cast_signed()) } else { None };
            tracing::describe(&route.name(), root, None, plan.summary.bytes);
        }
    }

    /// For a collective that is a task, before its first step.
    #[cold]
    pub(crate) fn observe_collective(&mut self, key: TaskKey) {
        let Work::Collective(started) = &self.tasks[key].work else { return };
        let Started { setup, operands, form, duplication, awaits_agreement, .. } = &**started;
        let is_ahead = !awaits_agreement;
        let (setup, operands, form, duplicates) = (setup.clone(), operands.clone(), *form, duplication.is_some());
        self.trace_collective(&setup);
        let (Some(shape), route, summary) = (&setup.plan.shape, &setup.route, &setup.plan.summary) else { return };
        let origin = self.origin();
        let (is_root, is_member) = match summary.root {
            Some(Root::Rank(root)) => (route.boundary().is_none() && root == route.rank().0, true),
            root => (root == Some(Root::Here), root.is_none()),
        };
        let mut member = Participant {
            rank: self.me.0,
            member: route.me,
            partners: route.targets.clone(),
            origin: origin.to_string(),
            is_ahead,
            kind: if duplicates { "the duplication of a communicator".into() } else { summary.name(form) },
            root: summary.root.map(|root| match root {
                Root::Rank(rank) => check::Root::Rank(rank),
                Root::Here => check::Root::Here,
                Root::Bystander => check::Root::Bystander,
            }),
            operation: operands.reduction.as_ref().filter(|_| is_root || is_member).map(|it| it.identity(shape)),
            ..Participant::default()
        };
        self.with_origin(origin, |engine| {
            engine.audit(key, if form == Form::Blocking { form } else { Form::Nonblocking });
            // A construction works on the engine's own memory.
            if !summary.constructs {
                (member.gives, member.takes) = shares(shape, &operands, &setup, (is_root, is_member));
                engine.audit_operands(key, shape, &operands, is_root);
            }
        });
        if !route.holds.is_empty() && !route.members.peers().all(|peer| self.others.is_checked(peer)) {
            if let Work::Collective(started) = &mut self.tasks[key].work {
                started.awaits_agreement = false;
            }
            return;
        }
        let (judge, meeting) = meeting_of(&setup);
        self.observer().addressees.extend(is_ahead.then_some(judge));
        self.attend(judge, meeting, route.members.size(), member);
        if summary.needed.len() < route.members.size() as usize {
            self.tasks[key].audit.iter_mut().for_each(|audit| audit.held_since = Some(Instant::now()));
            if self.observer().meetings.has_waived {
                self.stop_awaiting_agreement(key);
            }
        }
    }

    fn audit_operands(&mut self, key: TaskKey, shape: &Collective, operands: &Operands, is_root: bool) {
        operands.send.iter().for_each(|block| self.audit_read(key, block));
        for (index, block) in operands.receive.iter().enumerate() {
            if is_root && matches!(shape, Collective::Broadcast { .. }) {
                self.audit_read(key, block);
            } else if neighbors_of(shape).is_none_or(|neighbors| neighbors.sources.get(index) != Some(&None)) {
                self.audit_write(key, block);
            }
        }
    }

    pub(super) fn attend(&mut self, judge: PeerId, meeting: CollectiveId, size: u32, member: Participant) {
        self.endpoint.send_memo(judge, Memo::Arrived(meeting, size, member).encode());
        self.observe();
    }

    pub(super) fn arrived(&mut self, peer: PeerId, meeting: CollectiveId, size: u32, mut member: Participant) {
        if self.others.is_foreign(peer) {
            (member.rank, member.origin) = (peer.0, format!("{} in {}", member.origin, self.others.title(peer)));
        }
        let open = &mut self.observer().meetings.open;
        let present = open.entry(meeting).or_default();
        present.push(member);
        if present.len() < size as usize {
            return;
        }
        let mut unseated: BTreeSet<u32> = present.iter().map(|it| it.member).collect();
        if unseated.len() < size as usize {
            return;
        }
        let mut members: Vec<_> = present.extract_if(.., |it| unseated.remove(&it.member)).collect();
        if present.is_empty() {
            open.remove(&meeting);
        }
        members.sort_by_key(|member| member.member);
        if let Some(report) = disagreement(&members) {
            fault(format_args!("{report}"));
        }
        for member in members.iter().filter(|member| !member.is_ahead) {
            self.endpoint.send_memo(PeerId(member.rank), Memo::Agreed(meeting).encode());
        }
    }
}
