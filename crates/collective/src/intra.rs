//! Maps each collective of an intracommunicator onto its algorithm and buffers.

use crate::Buffer::{Receive, Send};
use crate::algorithm::positions::Listed;
use crate::algorithm::reduce::Operation;
use crate::algorithm::uneven::{self, Exchange, Rooted};
use crate::algorithm::{
    allgather, allreduce, alltoall, barrier, broadcast, gather, neighbor, reduce, reduce_scatter, scan, scatter,
};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::{Collective, Layout, Mismatch, Root, ShapeError, Span, Team, check};

pub(crate) fn plan(plan: &mut Planner, team: &Team, cores: &[u32], collective: &Collective) -> Result<(), ShapeError> {
    let group = &team.everyone();
    let (me, size) = (group.me, group.size);
    let source = |in_place| if in_place { Receive } else { Send };
    let member = |root| match root {
        Root::Rank(rank) => check::rank(rank, team.size()).map(|()| rank),
        _ => Err(ShapeError::Undefined { what: "a root that is not a rank", communicator: "intracommunicator" }),
    };
    match *collective {
        Collective::Barrier => barrier::across_levels(plan, team),
        Collective::Broadcast { bytes, root } => {
            broadcast::across_levels(plan, team, member(root)?, Receive.stream(bytes));
        }
        Collective::Reduce { bytes, element, commutative, in_place, root } => {
            let root = member(root)?;
            let input = source(in_place && team.rank() == root).stream(bytes);
            let output = (team.rank() == root).then_some(Receive.stream(bytes));
            let by_core = team.by_core(cores, plan.tuning, bytes);
            let result = reduce::across_levels(
                plan,
                by_core.as_ref().unwrap_or(team),
                root,
                Operation { element, commutative },
                input,
                output,
            );
            if let Some(output) = output {
                plan.copy(result, output);
            }
        }
        Collective::Allreduce { bytes, element, commutative, in_place } => {
            let (operation, input) = (Operation { element, commutative }, source(in_place).stream(bytes));
            match team.by_core(cores, plan.tuning, bytes) {
                Some(team) => allreduce::across_cores(plan, &team, operation, input, Receive.stream(bytes)),
                None => allreduce::across_levels(plan, team, operation, input, Receive.stream(bytes)),
            }
        }
        Collective::Gather { bytes, in_place, root } => {
            let root = member(root)?;
            let own = if in_place && team.rank() == root { Receive.nth(me, bytes) } else { Send.stream(bytes) };
            gather::across_levels(plan, team, root, bytes, own, Receive.stream(bytes * size));
        }
        Collective::Gatherv { send, ref receive, may_be_short, in_place, root } => {
            match rooted(
                team,
                member(root)?,
                Listed::new(Receive, receive, Layout::Apart),
                Send.stream(send),
                in_place,
                may_be_short,
            ) {
                call if uneven::has_two_stages(plan, team) => call.gather_lengths(plan),
                call => gather::direct(plan, group, call.root as usize, call.own, |it| Receive.block(it, receive[it])),
            }
        }
        Collective::Scatter { bytes, in_place, root } => {
            let root = member(root)?;
            let own = if in_place && team.rank() == root { Send.nth(me, bytes) } else { Receive.stream(bytes) };
            scatter::across_levels(plan, team, root, bytes, Send.stream(bytes * size), own);
        }
        Collective::Scatterv { ref send, receive, may_be_short, in_place, root } => {
            match rooted(
                team,
                member(root)?,
                Listed::new(Send, send, Layout::Apart),
                Receive.stream(receive),
                in_place,
                may_be_short,
            ) {
                call if uneven::has_two_stages(plan, team) => call.scatter_lengths(plan),
                call => scatter::direct(plan, group, call.root as usize, |it| Send.block(it, send[it]), call.own),
            }
        }
        Collective::Allgather { send, receive, in_place } => {
            allgather::equal(plan, team, receive, if in_place { Receive.nth(me, receive) } else { Send.stream(send) });
        }
        Collective::Allgatherv { send, ref receive, in_place } => {
            allgatherv(plan, team, send, &Listed::new(Receive, receive, Layout::Apart), in_place);
        }
        Collective::Alltoall { receive, in_place, .. } => {
            let [source, destination] = [source(in_place), Receive].map(|buffer| buffer.stream(receive * size));
            alltoall::across_levels(plan, team, source, destination, receive);
        }
        Collective::Alltoallv { ref send, ref receive, in_place } => {
            let call = Exchange { team, send: if in_place { receive } else { send }, receive, in_place };
            if uneven::has_two_stages(plan, team) { call.survey(plan) } else { call.directly(plan) }
        }
        Collective::ReduceScatter { ref blocks, element, commutative, in_place } => {
            let (operation, pieces) = (Operation { element, commutative }, Pieces::listed(blocks.iter().copied()));
            reduce_scatter::across_levels(plan, team, operation, &pieces, source(in_place));
        }
        Collective::ReduceScatterBlock { bytes, element, commutative, in_place } => {
            let operation = Operation { element, commutative };
            reduce_scatter::across_levels(plan, team, operation, &Pieces::equal(bytes, size), source(in_place));
        }
        Collective::Scan { bytes, element, in_place } | Collective::Exscan { bytes, element, in_place } => {
            let buffers = (source(in_place).stream(bytes), Receive.stream(bytes));
            scan::across_levels(plan, team, element, matches!(collective, Collective::Scan { .. }), buffers);
        }
        Collective::NeighborAllgather { ref neighbors, send, receive } => {
            neighbor::exchange(plan, neighbors, |_| Send.stream(send), |_| receive);
        }
        Collective::NeighborAllgatherv { ref neighbors, send, ref receive } => {
            neighbor::exchange(plan, neighbors, |_| Send.stream(send), |index| receive[index]);
        }
        Collective::NeighborAlltoall { ref neighbors, send, receive } => {
            neighbor::exchange(plan, neighbors, |index| Send.block(index, send), |_| receive);
        }
        Collective::NeighborAlltoallv { ref neighbors, ref send, ref receive } => {
            neighbor::exchange(plan, neighbors, |index| Send.block(index, send[index]), |index| receive[index]);
        }
    }
    Ok(())
}

fn allgatherv(plan: &mut Planner, team: &Team, send: usize, blocks: &Listed, in_place: bool) {
    let own = if in_place { blocks.block(team.rank() as usize) } else { Send.stream(send) };
    allgather::listed(plan, team, blocks, own);
}

pub(crate) fn plan_joined(plan: &mut Planner, team: &Team, collective: &Collective) -> Option<()> {
    let &Collective::Allgatherv { send, ref receive, in_place } = collective else { return None };
    (team.remote_size.is_none() && uneven::has_two_stages(plan, team) && team.hosts().are_consecutive())
        .then(|| allgatherv(plan, team, send, &Listed::new(Receive, receive, Layout::Joined), in_place))
}

pub(crate) fn plan_rest(
    plan: &mut Planner,
    team: &Team,
    collective: &Collective,
    findings: Option<&[u8]>,
    layout: Layout,
) -> Option<Mismatch> {
    match *collective {
        Collective::Gatherv { send, ref receive, may_be_short, in_place, root: Root::Rank(root) } => {
            rooted(team, root, Listed::new(Receive, receive, layout), Send.stream(send), in_place, may_be_short)
                .gather_blocks(plan, findings)
        }
        Collective::Scatterv { ref send, receive, may_be_short, in_place, root: Root::Rank(root) } => {
            rooted(team, root, Listed::new(Send, send, layout), Receive.stream(receive), in_place, may_be_short)
                .scatter_blocks(plan, findings)
        }
        Collective::Alltoallv { ref send, ref receive, in_place } => {
            Exchange { team, send: if in_place { receive } else { send }, receive, in_place }.exchange(plan, findings)
        }
        _ => None,
    }
}

/// In place, the root's own block is one of `blocks`.
fn rooted<'a>(
    team: &'a Team,
    root: u32,
    blocks: Listed<'a>,
    own: Span,
    in_place: bool,
    may_be_short: bool,
) -> Rooted<'a> {
    let own = if in_place && team.rank() == root { blocks.block(root as usize) } else { own };
    Rooted { team, root, blocks, own, may_be_short }
}
