//! The collectives of an intercommunicator: mostly a phase inside each group, joined through their ranks 0.

use crate::Buffer::{Receive, Send};
use crate::algorithm::reduce::Operation;
use crate::algorithm::{barrier, broadcast, gather, reduce, scatter};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::{Collective, Peer, Root, ShapeError, Span, Team, check};

const REMOTE_LEADER: Peer = Peer::Remote(0);

pub(crate) fn plan(plan: &mut Planner, team: &Team, remote: usize, collective: &Collective) -> Result<(), ShapeError> {
    use Collective::*;
    let undefined = |what| Err(ShapeError::Undefined { what, communicator: "intercommunicator" });
    match *collective {
        Scan { .. } | Exscan { .. } => return undefined("a scan"),
        NeighborAllgather { .. } | NeighborAllgatherv { .. } | NeighborAlltoall { .. } | NeighborAlltoallv { .. } => {
            return undefined("a neighbourhood collective");
        }
        Broadcast { root: Root::Bystander, .. }
        | Reduce { root: Root::Bystander, .. }
        | Gather { root: Root::Bystander, .. }
        | Gatherv { root: Root::Bystander, .. }
        | Scatter { root: Root::Bystander, .. }
        | Scatterv { root: Root::Bystander, .. } => {}
        Reduce { in_place: true, .. }
        | Allreduce { in_place: true, .. }
        | Gather { in_place: true, .. }
        | Gatherv { in_place: true, .. }
        | Scatter { in_place: true, .. }
        | Scatterv { in_place: true, .. }
        | Allgather { in_place: true, .. }
        | Allgatherv { in_place: true, .. }
        | Alltoall { in_place: true, .. }
        | Alltoallv { in_place: true, .. }
        | ReduceScatter { in_place: true, .. }
        | ReduceScatterBlock { in_place: true, .. } => return undefined("MPI_IN_PLACE"),

        Broadcast { bytes, root: Root::Here } => plan.send(REMOTE_LEADER, Receive.stream(bytes)),
        Broadcast { bytes, root: Root::Rank(root) } => {
            let root = remote_root(root, remote)?;
            if team.rank() == 0 {
                plan.receive(root, Receive.stream(bytes));
            }
            spread(plan, team, Receive.stream(bytes));
        }
        Reduce { bytes, root: Root::Here, .. } => plan.receive(REMOTE_LEADER, Receive.stream(bytes)),
        Reduce { bytes, element, commutative, root: Root::Rank(root), .. } => {
            let root = remote_root(root, remote)?;
            if let Some(sum) = reduce_at_leader(plan, team, Operation { element, commutative }, bytes) {
                plan.send(root, sum);
            }
        }
        Gather { bytes, root: Root::Here, .. } if gather::is_short(plan, remote, bytes * remote) => {
            plan.receive(REMOTE_LEADER, Receive.stream(bytes * remote));
        }
        Gather { bytes, root: Root::Here, .. } => receive_all(plan, remote, |rank| Receive.nth(rank, bytes)),
        Gather { bytes, root: Root::Rank(root), .. } => {
            let root = remote_root(root, remote)?;
            if !gather::is_short(plan, team.size() as usize, bytes * team.size() as usize) {
                plan.send(root, Send.stream(bytes));
            } else if let Some(blocks) = gather_at_leader(plan, team, bytes) {
                plan.send(root, blocks);
            }
        }
        Gatherv { ref receive, root: Root::Here, .. } => {
            receive_all(plan, remote, |rank| Receive.block(rank, receive[rank]));
        }
        Gatherv { send, root: Root::Rank(root), .. } => plan.send(remote_root(root, remote)?, Send.stream(send)),
        Scatter { bytes, root: Root::Here, .. } if gather::is_short(plan, remote, bytes * remote) => {
            plan.send(REMOTE_LEADER, Send.stream(bytes * remote));
        }
        Scatter { bytes, root: Root::Here, .. } => {
            (0..remote).for_each(|rank| plan.send(Peer::Remote(rank as u32), Send.nth(rank, bytes)));
        }
        Scatter { bytes, root: Root::Rank(root), .. } => {
            let root = remote_root(root, remote)?;
            let pieces = Pieces::equal(bytes, team.size() as usize);
            if gather::is_short(plan, team.size() as usize, pieces.total()) {
                deal_out(plan, team, &pieces, |plan, whole| plan.receive(root, whole));
            } else {
                plan.receive(root, Receive.stream(bytes));
            }
        }
        Scatterv { ref send, root: Root::Here, .. } => {
            (0..remote).for_each(|rank| plan.send(Peer::Remote(rank as u32), Send.block(rank, send[rank])));
        }
        Scatterv { receive, root: Root::Rank(root), .. } => {
            plan.receive(remote_root(root, remote)?, Receive.stream(receive));
        }

        Barrier => barrier::around(plan, team, |plan| barrier::handshake(plan, REMOTE_LEADER, REMOTE_LEADER)),
        Allreduce { bytes, element, commutative, .. } => {
            if let Some(sum) = reduce_at_leader(plan, team, Operation { element, commutative }, bytes) {
                plan.swap(REMOTE_LEADER, sum, Receive.stream(bytes));
            }
            spread(plan, team, Receive.stream(bytes));
        }
        Allgather { send, receive, .. } => {
            if let Some(blocks) = gather_at_leader(plan, team, send) {
                plan.swap(REMOTE_LEADER, blocks, Receive.stream(receive * remote));
            }
            spread(plan, team, Receive.stream(receive * remote));
        }
        Allgatherv { send, ref receive, .. } => allgatherv(plan, team, send, receive),
        Alltoall { send, receive, .. } if is_short_alltoall(plan, team.size() as usize, remote, send.max(receive)) => {
            alltoall_through_leaders(plan, team, remote, send, receive);
        }
        Alltoall { send, receive, .. } => {
            alltoall(plan, team, remote, |rank| Send.nth(rank, send), |rank| Receive.nth(rank, receive));
        }
        Alltoallv { ref send, ref receive, .. } => {
            let outgoing = |rank| Send.block(rank, send[rank]);
            alltoall(plan, team, remote, outgoing, |rank| Receive.block(rank, receive[rank]));
        }
        ReduceScatter { ref blocks, element, commutative, .. } => {
            reduce_scatter(plan, team, Operation { element, commutative }, &Pieces::listed(blocks.iter().copied()));
        }
        ReduceScatterBlock { bytes, element, commutative, .. } => {
            reduce_scatter(plan, team, Operation { element, commutative }, &Pieces::equal(bytes, team.size() as usize));
        }
    }
    Ok(())
}

fn remote_root(root: u32, remote: usize) -> Result<Peer, ShapeError> {
    check::rank(root, remote as u32).map(|()| Peer::Remote(root))
}

fn receive_all(plan: &mut Planner, remote: usize, place: impl Fn(usize) -> Span) {
    (0..remote).for_each(|rank| plan.receive(Peer::Remote(rank as u32), place(rank)));
}

/// Broadcasts what rank 0 is receiving.
fn spread(plan: &mut Planner, team: &Team, data: Span) {
    plan.wait();
    broadcast::across_levels(plan, team, 0, data);
}

/// Scatters a vector that rank 0 gets by `fetch`.
fn deal_out(plan: &mut Planner, team: &Team, pieces: &Pieces, fetch: impl FnOnce(&mut Planner, Span)) {
    let group = team.everyone();
    let mut whole = Span::EMPTY;
    if group.me == 0 {
        whole = plan.scratch(pieces.total());
        fetch(plan, whole);
        plan.wait();
    }
    let own = Receive.stream(pieces.bytes(group.me..group.me + 1));
    match pieces.equal_bytes() {
        Some(bytes) => scatter::across_levels(plan, team, 0, bytes, whole, own),
        None => scatter::scatter(plan, &group, 0, pieces, whole, own),
    }
}

/// On rank 0, returns the reduction of the group's send buffers.
fn reduce_at_leader(plan: &mut Planner, team: &Team, operation: Operation, bytes: usize) -> Option<Span> {
    let sum = reduce::across_levels(plan, team, 0, operation, Send.stream(bytes), None);
    (team.rank() == 0).then_some(sum)
}

/// On rank 0, returns the group's send buffers, one after another.
fn gather_at_leader(plan: &mut Planner, team: &Team, bytes: usize) -> Option<Span> {
    let whole = (team.rank() == 0).then(|| plan.scratch(bytes * team.size() as usize));
    gather::across_levels(plan, team, 0, bytes, Send.stream(bytes), whole.unwrap_or(Span::EMPTY));
    whole
}

/// A group does not know the lengths of its own blocks, so the other group's rank 0 collects them.
fn allgatherv(plan: &mut Planner, team: &Team, send: usize, receive: &[usize]) {
    let pieces = Pieces::listed(receive.iter().copied());
    let packed = plan.scratch(pieces.total());
    if team.rank() == 0 {
        receive_all(plan, receive.len(), |rank| pieces.one(packed, rank));
    }
    plan.send(REMOTE_LEADER, Send.stream(send));
    spread(plan, team, packed);
    for (rank, &len) in receive.iter().enumerate() {
        plan.copy(pieces.one(packed, rank), Receive.block(rank, len));
    }
}

/// Symmetric in the two groups, which must choose alike.
fn is_short_alltoall(plan: &Planner, size: usize, remote: usize, longest_block: usize) -> bool {
    size.min(remote) > plan.tuning.few_ranks && longest_block < plan.tuning.long_block / size.max(remote)
}

/// Rank 0 gathers its group's blocks and sorts them by receiver, for the other rank 0 to scatter.
fn alltoall_through_leaders(plan: &mut Planner, team: &Team, remote: usize, send: usize, receive: usize) {
    let size = team.size() as usize;
    let by_sender = gather_at_leader(plan, team, send * remote).unwrap_or(Span::EMPTY);
    deal_out(plan, team, &Pieces::equal(receive * remote, size), |plan, whole| {
        let by_receiver = plan.scratch(by_sender.len);
        for block in 0..size * remote {
            let sorted = block % remote * size + block / remote;
            plan.copy(by_sender.part(block * send, send), by_receiver.part(sorted * send, send));
        }
        plan.swap(REMOTE_LEADER, by_receiver, whole);
    });
}

fn alltoall(
    plan: &mut Planner,
    team: &Team,
    remote: usize,
    outgoing: impl Fn(usize) -> Span,
    incoming: impl Fn(usize) -> Span,
) {
    let ranks = (0..remote).map(|turn| (team.rank() as usize + turn) % remote);
    let sends = ranks.map(|rank| (Peer::Remote(rank as u32), outgoing(rank)));
    plan.exchange(sends, |plan| receive_all(plan, remote, incoming));
}

fn reduce_scatter(plan: &mut Planner, team: &Team, operation: Operation, pieces: &Pieces) {
    let sum = reduce_at_leader(plan, team, operation, pieces.total()).unwrap_or(Span::EMPTY);
    deal_out(plan, team, pieces, |plan, whole| plan.swap(REMOTE_LEADER, sum, whole));
}
