//! All-to-all exchanges.

use alloc::vec::Vec;

use xxhash_rust::xxh3::xxh3_64;

use super::allreduce;
use super::reduce::Operation;
use crate::planner::Planner;
use crate::team::{Group, Team};
use crate::{Buffer, Span, Step};

/// Blocks of `bytes` from `source`, which is the receive buffer when in place.
pub(crate) fn alltoall(plan: &mut Planner, group: &Group, source: Buffer, bytes: usize) {
    let outgoing = |member| source.nth(member, bytes);
    let incoming = |member| Buffer::Receive.nth(member, bytes);
    let (all, is_short) = (bytes * group.size, bytes < plan.tuning.long_alltoall_block);
    if plan.moves_by_slots(group, all) || (is_short && plan.shares_in_one_note(group, all)) {
        plan.push(Step::Signal { from: source.stream(all) });
        for member in group.others() {
            let (from, into) = (group.rank(member), incoming(member));
            plan.push(Step::Await { from, length: Some(all), offset: bytes * group.me, into });
        }
        plan.copy(outgoing(group.me), incoming(group.me));
    } else if is_short && group.size > 2 * plan.tuning.few_ranks {
        // Each rank sends a message a round where it would send one a peer, but copies far more.
        bruck(plan, group, source, bytes);
    } else if source == Buffer::Receive {
        in_place(plan, group, incoming);
    } else {
        direct(plan, group, outgoing, incoming);
    }
}

/// Plans an `exchange` of blocks without its empty messages, which in a large team would cost far more than the data.
///
/// No message then shows that a rank takes a block for empty which is not. So a checksum goes first, to which each block
/// adds the same at both its ends.
pub(crate) fn sparse(
    plan: &mut Planner,
    team: &Team,
    send: &[usize],
    receive: &[usize],
    exchange: impl FnOnce(&mut Planner),
) {
    let of_block = |from: usize, to: usize, bytes: usize| {
        xxh3_64([from, to, bytes].map(|it| (it as u64).to_le_bytes()).as_flattened())
    };
    let me = team.rank as usize;
    let others = (0..team.size as usize).filter(|&other| other != me);
    let share =
        others.fold(0, |share, other| share ^ of_block(me, other, send[other]) ^ of_block(other, me, receive[other]));
    plan.phase(|plan| {
        let sum = plan.scratch(size_of::<u64>());
        plan.push(Step::Checksum { share, into: sum });
        allreduce::across_hosts(plan, team, Operation { element: sum.len, commutative: true }, sum, sum);
        plan.wait();
        plan.push(Step::Verify { sum });
    });
    plan.without_empty_messages(exchange);
}

/// One message for each pair, a window of peers at a time.
pub(crate) fn direct(
    plan: &mut Planner,
    group: &Group,
    outgoing: impl Fn(usize) -> Span,
    incoming: impl Fn(usize) -> Span,
) {
    for nearest in (1..=group.size).step_by(plan.tuning.window) {
        let distances = nearest..(nearest + plan.tuning.window).min(group.size);
        let receivers = distances.clone().map(|distance| group.after(distance));
        plan.exchange(receivers.map(|member| (group.peer(member), outgoing(member))), |plan| {
            for member in distances.map(|distance| group.before(distance)) {
                plan.receive(group.peer(member), incoming(member));
            }
        });
        if nearest == 1 {
            plan.copy(outgoing(group.me), incoming(group.me));
        }
        plan.wait();
    }
}

/// Pairs swap their blocks, with about a segment of scratch.
///
/// Both ranks of a pair meet in the same turn, so they need not agree on where to wait.
pub(crate) fn in_place(plan: &mut Planner, group: &Group, block: impl Fn(usize) -> Span) {
    let mut partners = (0..group.size).map(|turn| (turn + group.size - group.me) % group.size).peekable();
    while partners.peek().is_some() {
        plan.phase(|plan| {
            let mut saved_bytes = 0;
            for partner in partners.by_ref().take(plan.tuning.window).filter(|&partner| partner != group.me) {
                let saved = plan.scratch(block(partner).len);
                plan.copy(block(partner), saved);
                plan.swap(group.peer(partner), saved, block(partner));
                saved_bytes += saved.len;
                if saved_bytes >= plan.tuning.segment {
                    break;
                }
            }
        });
    }
}

/// A block travels its distance one binary digit a round. It is packed from wherever it last arrived.
fn bruck(plan: &mut Planner, group: &Group, source: Buffer, bytes: usize) {
    let mut places: Vec<Span> = (0..group.size).map(|distance| source.nth(group.after(distance), bytes)).collect();
    let packed = plan.scratch(group.size / 2 * bytes);
    for level in 0..group.size.next_power_of_two().ilog2() {
        let hop = 1 << level;
        let moving = (0..group.size).filter(|distance| distance & hop != 0);
        let arrived = plan.scratch(moving.clone().count() * bytes);
        for (index, distance) in moving.enumerate() {
            plan.copy(places[distance], packed.part(index * bytes, bytes));
            places[distance] = arrived.part(index * bytes, bytes);
        }
        let message = (group.peer(group.after(hop)), packed.part(0, arrived.len));
        plan.exchange([message].into_iter(), |plan| plan.receive(group.peer(group.before(hop)), arrived));
        plan.wait();
    }
    for (distance, place) in places.into_iter().enumerate() {
        plan.copy(place, Buffer::Receive.nth(group.before(distance), bytes));
    }
}
