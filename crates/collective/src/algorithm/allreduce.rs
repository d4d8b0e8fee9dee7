//! Reductions whose result every member gets.
//!
//! An element is either computed once and copied, or computed everywhere from the same operands in the same order.

use super::reduce::{self, Operation};
use super::{allgather, broadcast, reduce_scatter};
use crate::accumulator::Accumulator;
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::{Group, Team};
use crate::tuning::whole_elements;
use crate::{Span, Step};

pub(crate) fn across_hosts(plan: &mut Planner, team: &Team, operation: Operation, input: Span, output: Span) {
    let Some(levels) = team.hierarchy(0, !operation.commutative) else {
        return allreduce(plan, &team.everyone(), operation, input, output);
    };
    let (host, leader) = (&levels.host, levels.leader);
    let has_slots = fits_slots(plan, host, input.len);
    let partial = if has_slots {
        through_slots(plan, host, input, input, output);
        output
    } else {
        reduce::reduce(plan, host, leader, operation, input, Some(output))
    };
    if let Some(leaders) = &levels.leaders {
        allreduce(plan, leaders, operation, partial, output);
    }
    if has_slots {
        let of = |member| if member == leader { output } else { Span::EMPTY };
        plan.slot_round(host, of(host.me), of);
    } else {
        broadcast::broadcast(plan, host, leader, output);
    }
}

/// For a team [by core](Team::by_core): a segment at a time, which then stays in each core's cache for all its ranks.
pub(crate) fn across_cores(plan: &mut Planner, team: &Team, operation: Operation, input: Span, output: Span) {
    // A segment that more follow is a cache line short of the longest, so a vector as long as that needs no second one.
    let (longest, line) = (plan.tuning.core_segment, 64);
    let full = whole_elements(longest.saturating_sub(line), operation.element);
    let bytes = if (full + 1..=longest).contains(&input.len) { longest + 1 } else { full };
    for (segment, result) in input.segments(bytes).zip(output.segments(bytes)) {
        plan.phase(|plan| across_hosts(plan, team, operation, segment, result));
    }
}

fn allreduce(plan: &mut Planner, group: &Group, operation: Operation, input: Span, output: Span) {
    let has_long_pieces = input.len / group.size >= plan.tuning.long_block;
    if group.size == 1 {
        plan.copy(input, output);
    } else if fits_slots(plan, group, input.len) {
        through_slots(plan, group, input, input, output);
    } else if has_long_pieces && plan.shares_long_data(group) && operation.element <= group.slot_bytes {
        shared_out_through_slots(plan, group, operation, input, output);
    } else if !is_short_for_pair(plan, group, input.len) && operation.is_shared_out(plan, group, input.len) {
        reduce_scatter_then_allgather(plan, group, operation, input, output);
    } else if plan.crowded && group.size > 2 {
        reduce::reduce(plan, group, 0, operation, input, Some(output));
        broadcast::broadcast(plan, group, 0, output);
    } else {
        recursive_doubling(plan, group, input, output);
    }
}

fn is_short_for_pair(Planner { tuning, .. }: &Planner, group: &Group, bytes: usize) -> bool {
    let long = if group.slot_bytes > 0 { tuning.long_vector_of_pair } else { tuning.long_vector_of_distant_pair };
    group.size == 2 && bytes < long
}

/// Through slots each member reduces all the vectors, so together they must be short.
fn fits_slots(plan: &Planner, group: &Group, bytes: usize) -> bool {
    plan.fits_slots(group, bytes) && bytes <= plan.tuning.long_vector / group.size
}

/// Each member reduces one piece of everyone's note, and a second round spreads the pieces.
fn shared_out_through_slots(plan: &mut Planner, group: &Group, operation: Operation, input: Span, output: Span) {
    let segment_bytes = whole_elements(group.slot_bytes, operation.element);
    for (segment, result) in input.segments(segment_bytes).zip(output.segments(segment_bytes)) {
        let pieces = Pieces::cut(segment.len, operation.element, group.size);
        let own = pieces.one(result, group.me);
        plan.phase(|plan| through_slots(plan, group, segment, pieces.one(segment, group.me), own));
        plan.slot_round(group, own, |member| pieces.one(result, member));
    }
}

/// Publishes `note`, and reduces the part `input` of everyone's in rank order.
fn through_slots(plan: &mut Planner, group: &Group, note: Span, input: Span, output: Span) {
    plan.push(Step::Signal { from: note });
    let incoming = plan.scratch(input.len);
    // In place, the output is not free until this member's own operand has been used.
    let early = if input == output && group.me > 0 { plan.scratch(input.len) } else { output };
    let mut partial = input;
    for member in 0..group.size {
        let mut operand = input;
        if member != group.me {
            operand = if member == 0 { early } else { incoming };
            let (from, offset) = (group.rank(member), input.offset - note.offset);
            plan.push(Step::Await { from, length: Some(note.len), offset, into: operand });
        }
        if member == 0 {
            partial = operand;
        } else {
            let into = if member < group.me { early } else { output };
            plan.reduce(partial, operand, into);
            partial = into;
        }
    }
}

/// A segment at a time, so that a reduced piece is sent on while it is still in cache.
fn reduce_scatter_then_allgather(plan: &mut Planner, group: &Group, operation: Operation, input: Span, output: Span) {
    let segment_bytes = plan.tuning.segment_bytes(operation.element, group.size);
    for (index, (segment, result)) in input.segments(segment_bytes).zip(output.segments(segment_bytes)).enumerate() {
        if index > 0 {
            // The last segment's allgather uses no scratch and none of this segment's bytes.
            plan.drop_last_wait();
        }
        let pieces = Pieces::cut(segment.len, operation.element, group.size);
        let own = pieces.one(result, group.me);
        reduce_scatter::share_out(plan, group, operation, &pieces, segment, Some(result), own);
        allgather::allgather(plan, group, &pieces, own, result);
    }
}

/// The first members pair up so that a power of two remains, which keeps rank order.
fn recursive_doubling(plan: &mut Planner, group: &Group, input: Span, output: Span) {
    let levels = group.size.ilog2();
    let pairs = group.size - (1 << levels);
    let is_paired = group.me < 2 * pairs;
    if is_paired && group.me % 2 == 1 {
        let partner = group.peer(group.me - 1);
        plan.send(partner, input);
        if input == output {
            plan.wait();
        }
        plan.receive(partner, output);
        return plan.wait();
    }
    let mut sum = Accumulator::new(input, output, levels + u32::from(is_paired));
    if is_paired {
        sum.combine(plan, None, group.peer(group.me + 1), false);
    }
    let place = if is_paired { group.me / 2 } else { group.me - pairs };
    for level in 0..levels {
        let other = place ^ (1 << level);
        let partner = group.peer(other + other.min(pairs));
        sum.combine(plan, Some(partner), partner, other < place);
    }
    if is_paired {
        plan.send(group.peer(group.me + 1), output);
        plan.wait();
    }
}
