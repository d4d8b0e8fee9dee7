//! Reductions whose result every member gets.
//!
//! An element is either computed once and copied, or computed everywhere from the same operands in the same order.

use super::reduce::{self, Operation};
use super::{allgather, alltoall, broadcast, reduce_scatter};
use crate::accumulator::Accumulator;
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::{Group, Team};
use crate::tuning::whole_elements;
use crate::{Round, Span, Step};

pub(crate) fn across_levels(plan: &mut Planner, team: &Team, operation: Operation, input: Span, output: Span) {
    if team.is_flat_in(operation.order()) {
        allreduce(plan, &team.everyone(), operation, input, output);
    } else if input.len <= plan.tuning.short_note {
        up_and_down(plan, team, operation, input, output);
    } else if team.is_on_one_host() && reduce::is_long(plan, &team.everyone(), input.len) {
        allreduce(plan, &team.whole_host(operation.order()), operation, input, output);
    } else if operation.lanes(plan, team, input.len).is_none() {
        through_leaders(plan, team, operation, input, output);
    } else {
        let segment_bytes = operation.segment_bytes(plan, team);
        for (segment, result) in input.segments(segment_bytes).zip(output.segments(segment_bytes)) {
            plan.phase(|plan| in_lanes(plan, team, operation, segment, result));
        }
    }
}

/// For a short vector. Below the highest level, each group's leader adds up the others' in order.
fn up_and_down(plan: &mut Planner, team: &Team, operation: Operation, input: Span, output: Span) {
    let (levels, top) = team.levels_and_top(operation.order());
    let partial = levels.iter().fold(input, |partial, level| {
        fold_at_leader(plan, &level.group, partial, output);
        output
    });
    if let Some(top) = top {
        allreduce(plan, &top, operation, partial, output);
    }
    levels.iter().rev().for_each(|level| release(plan, &level.group, output));
}

/// [`release`] must follow.
fn fold_at_leader(plan: &mut Planner, group: &Group, input: Span, output: Span) {
    let by_slots = plan.fits_slots(group, input.len);
    if group.me > 0 && by_slots {
        return plan.signal(group, Round::Up, input);
    } else if group.me > 0 {
        plan.send(group.peer(0), input);
        return plan.wait();
    }
    let incoming = plan.scratch(if by_slots { input.len } else { 0 });
    if by_slots {
        plan.signal(group, Round::Up, Span::EMPTY);
    }
    for member in group.others() {
        let partial = if member == 1 { input } else { output };
        if by_slots {
            plan.read_note(member, incoming);
            plan.reduce(partial, incoming, output);
        } else {
            plan.receive_reduce(group.peer(member), partial, output, false);
            plan.wait();
        }
    }
}

fn release(plan: &mut Planner, group: &Group, data: Span) {
    if plan.fits_slots(group, data.len) {
        plan.note_down(group, data)
    } else {
        broadcast::broadcast(plan, group, 0, data)
    }
}

fn through_leaders(plan: &mut Planner, team: &Team, operation: Operation, input: Span, output: Span) {
    let partial = reduce::on_host(plan, team, 0, operation, input, Some(output));
    if let Some((leaders, _)) = team.heads(0) {
        allreduce(plan, &leaders, operation, partial, output);
    }
    broadcast::on_host(plan, team, 0, output);
}

fn in_lanes(plan: &mut Planner, team: &Team, operation: Operation, input: Span, output: Span) {
    let Some(lanes) = operation.lanes(plan, team, input.len) else {
        return through_leaders(plan, team, operation, input, output);
    };
    lanes.reduce_on_host(plan, operation, input, output);
    if let Some((lane, carriers)) = lanes.carried() {
        let data = lanes.pieces.one(output, lane);
        allreduce(plan, &carriers, operation, data, data);
    }
    lanes.spread_on_host(plan, output);
}

/// For a team [by core](Team::by_core): a segment at a time, which then stays in each core's cache for all its ranks.
pub(crate) fn across_cores(plan: &mut Planner, team: &Team, operation: Operation, input: Span, output: Span) {
    // A segment that more follow is a cache line short of the longest, so a vector as long as that needs no second one.
    let (longest, line) = (plan.tuning.core_segment, 64);
    let full = whole_elements(longest.saturating_sub(line), operation.element);
    let bytes = if (full + 1..=longest).contains(&input.len) { longest + 1 } else { full };
    for (segment, result) in input.segments(bytes).zip(output.segments(bytes)) {
        plan.phase(|plan| across_levels(plan, team, operation, segment, result));
    }
}

fn allreduce(plan: &mut Planner, group: &Group, operation: Operation, input: Span, output: Span) {
    let has_long_pieces = input.len / group.size >= plan.tuning.long_block;
    // Such a group adds up in rank order, as slots do, even without them. So they make no difference to the result.
    let could_share_slots = group.is_local && group.size <= plan.tuning.slot_ranks;
    if group.size == 1 {
        plan.copy(input, output);
    } else if could_share_slots && input.len <= plan.tuning.short_note.min(plan.tuning.long_vector / group.size) {
        fold_everywhere(plan, group, input, output);
    } else if could_share_slots && has_long_pieces && plan.crowded && group.size > 2 {
        fold_in_pieces(plan, group, operation, input, output);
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

/// Each member reduces all the vectors, which together are short.
fn fold_everywhere(plan: &mut Planner, group: &Group, input: Span, output: Span) {
    if plan.fits_slots(group, input.len) {
        through_slots(plan, group, input, input, output);
    } else if plan.crowded && group.size > 2 {
        fold_at_leader(plan, group, input, output);
        release(plan, group, output);
    } else if group.size <= 3 {
        recursive_doubling(plan, group, input, output);
    } else {
        let (pieces, all) = (Pieces::equal(input.len, group.size), plan.scratch(input.len * group.size));
        allgather::doubling(plan, group, &pieces, input, all);
        fold(plan, all, output);
    }
}

/// Each member reduces one piece of everyone's vector, and then the pieces are spread.
fn fold_in_pieces(plan: &mut Planner, group: &Group, operation: Operation, input: Span, output: Span) {
    let by_slots = plan.has_slots(group) && operation.element <= group.slot_bytes;
    let longest = if by_slots { group.slot_bytes } else { plan.tuning.segment * group.size };
    let segment_bytes = whole_elements(longest, operation.element);
    for (segment, result) in input.segments(segment_bytes).zip(output.segments(segment_bytes)) {
        let pieces = Pieces::cut(segment.len, operation.element, group.size);
        let own = pieces.one(result, group.me);
        if by_slots {
            plan.phase(|plan| through_slots(plan, group, segment, pieces.one(segment, group.me), own));
            plan.slot_round(group, own, |member| pieces.one(result, member));
            continue;
        }
        plan.phase(|plan| {
            let all = plan.scratch(own.len * group.size);
            alltoall::direct(plan, group, |to| pieces.one(segment, to), |from| all.part(from * own.len, own.len));
            fold(plan, all, own);
        });
        allgather::allgather(plan, group, &pieces, own, result);
    }
}

/// Reduces two or more operands, which lie one after another in `all`, from the left.
fn fold(plan: &mut Planner, all: Span, output: Span) {
    for offset in (output.len..all.len).step_by(output.len.max(1)) {
        let partial = if offset == output.len { all.part(0, output.len) } else { output };
        plan.reduce(partial, all.part(offset, output.len), output);
    }
}

/// Publishes `note`, and reduces the part `input` of everyone's in rank order.
fn through_slots(plan: &mut Planner, group: &Group, note: Span, input: Span, output: Span) {
    plan.signal(group, Round::All, note);
    let incoming = plan.scratch(input.len);
    // In place, the output is not free until this member's own operand has been used.
    let early = if input == output && group.me > 0 { plan.scratch(input.len) } else { output };
    let mut partial = input;
    for member in 0..group.size {
        let mut operand = input;
        if member != group.me {
            operand = if member == 0 { early } else { incoming };
            let (from, offset) = (member as u32, input.offset - note.offset);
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
pub(crate) fn recursive_doubling(plan: &mut Planner, group: &Group, input: Span, output: Span) {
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
    let single_levels = if plan.has_radix_four(group, input.len) { levels % 2 } else { levels };
    let mut sum = Accumulator::new(input, output, single_levels + u32::from(is_paired));
    if is_paired {
        sum.combine(plan, None, group.peer(group.me + 1), false);
    }
    let place = if is_paired { group.me / 2 } else { group.me - pairs };
    let peer_at = |place: usize| group.peer(place + place.min(pairs));
    for level in 0..single_levels {
        let other = place ^ (1 << level);
        sum.combine(plan, Some(peer_at(other)), peer_at(other), other < place);
    }
    let mut partial = sum.partial;
    for level in (single_levels..levels).step_by(2) {
        plan.phase(|plan| {
            let all = plan.scratch(4 * input.len);
            let operand_of = |place: usize| all.part((place >> level) % 4 * input.len, input.len);
            let others = (1..4).map(|digit| place ^ (digit << level));
            plan.exchange(others.clone().map(|other| (peer_at(other), partial)), |plan| {
                others.for_each(|other| plan.receive(peer_at(other), operand_of(other)));
            });
            plan.copy(partial, operand_of(place));
            plan.wait();
            fold(plan, all, output);
        });
        partial = output;
    }
    if is_paired {
        plan.send(group.peer(group.me + 1), output);
        plan.wait();
    }
}
