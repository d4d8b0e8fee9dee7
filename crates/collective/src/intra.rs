//! Maps each collective of an intracommunicator onto its algorithm and buffers.

use crate::Buffer::{Receive, Send};
use crate::algorithm::reduce::Operation;
use crate::algorithm::{
    allgather, allreduce, alltoall, barrier, broadcast, gather, neighbor, reduce, reduce_scatter, scan, scatter,
};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::{Collective, Root, ShapeError, Team, check};

pub(crate) fn plan(plan: &mut Planner, team: &Team, cores: &[u32], collective: &Collective) -> Result<(), ShapeError> {
    let group = &team.everyone();
    let (me, size) = (group.me, group.size);
    let source = |in_place| if in_place { Receive } else { Send };
    let member = |root| match root {
        Root::Rank(rank) => check::rank(rank, team.size).map(|()| rank as usize),
        _ => Err(ShapeError::Undefined { what: "a root that is not a rank", communicator: "intracommunicator" }),
    };
    match *collective {
        Collective::Barrier => barrier::across_hosts(plan, team),
        Collective::Broadcast { bytes, root } => {
            broadcast::across_hosts(plan, team, member(root)?, Receive.stream(bytes));
        }
        Collective::Reduce { bytes, element, commutative, in_place, root } => {
            let root = member(root)?;
            let input = source(in_place && me == root).stream(bytes);
            let output = (me == root).then_some(Receive.stream(bytes));
            let by_core = team.by_core(cores, plan.tuning, bytes);
            let result = reduce::across_hosts(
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
                None => allreduce::across_hosts(plan, team, operation, input, Receive.stream(bytes)),
            }
        }
        Collective::Gather { bytes, in_place, root } => {
            let root = member(root)?;
            let own = if in_place && me == root { Receive.nth(me, bytes) } else { Send.stream(bytes) };
            gather::gather(plan, group, root, &Pieces::equal(bytes, size), own, Receive.stream(bytes * size));
        }
        Collective::Gatherv { send, ref receive, in_place, root, .. } => {
            let root = member(root)?;
            let place = |member| Receive.block(member, receive[member]);
            let own = if in_place && me == root { place(me) } else { Send.stream(send) };
            gather::direct(plan, group, root, own, place);
        }
        Collective::Scatter { bytes, in_place, root } => {
            let root = member(root)?;
            let own = if in_place && me == root { Send.nth(me, bytes) } else { Receive.stream(bytes) };
            scatter::scatter(plan, group, root, &Pieces::equal(bytes, size), Send.stream(bytes * size), own);
        }
        Collective::Scatterv { ref send, receive, in_place, root, .. } => {
            let root = member(root)?;
            let place = |member| Send.block(member, send[member]);
            let own = if in_place && me == root { place(me) } else { Receive.stream(receive) };
            scatter::direct(plan, group, root, place, own);
        }
        Collective::Allgather { send, receive, in_place } => {
            let own = if in_place { Receive.nth(me, receive) } else { Send.stream(send) };
            allgather::allgather(plan, group, &Pieces::equal(receive, size), own, Receive.stream(receive * size));
        }
        Collective::Allgatherv { send, ref receive, in_place } => {
            let own = if in_place { Receive.block(me, receive[me]) } else { Send.stream(send) };
            allgather::blocks(plan, group, receive, own);
        }
        Collective::Alltoall { receive, in_place, .. } => alltoall::alltoall(plan, group, source(in_place), receive),
        Collective::Alltoallv { ref send, ref receive, in_place } => {
            let incoming = |member| Receive.block(member, receive[member]);
            let exchange = |plan: &mut Planner| match in_place {
                true => alltoall::in_place(plan, group, incoming),
                false => alltoall::direct(plan, group, |member| Send.block(member, send[member]), incoming),
            };
            if size > plan.tuning.window {
                alltoall::sparse(plan, team, if in_place { receive } else { send }, receive, exchange);
            } else {
                exchange(plan);
            }
        }
        Collective::ReduceScatter { ref blocks, element, commutative, in_place } => {
            let operation = Operation { element, commutative };
            reduce_scatter::reduce_scatter(plan, group, operation, &Pieces::listed(blocks), source(in_place));
        }
        Collective::ReduceScatterBlock { bytes, element, commutative, in_place } => {
            let operation = Operation { element, commutative };
            reduce_scatter::reduce_scatter(plan, group, operation, &Pieces::equal(bytes, size), source(in_place));
        }
        Collective::Scan { bytes, element, in_place } => {
            scan::scan(plan, group, element, source(in_place).stream(bytes), Receive.stream(bytes));
        }
        Collective::Exscan { bytes, element, in_place } => {
            scan::exscan(plan, group, element, source(in_place).stream(bytes), Receive.stream(bytes));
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
