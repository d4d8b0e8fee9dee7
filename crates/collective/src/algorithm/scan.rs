//! Prefix reductions.

use crate::Span;
use crate::accumulator::Accumulator;
use crate::planner::Planner;
use crate::team::Group;

/// The inclusive scan over the members from `first` on.
pub(crate) fn scan(plan: &mut Planner, group: &Group, first: usize, element: usize, input: Span, output: Span) {
    let size = group.size - first;
    let segment = plan.tuning.segment_bytes(element, 1);
    let segments = input.len.div_ceil(segment);
    // The time of each, in segments sent one after another.
    if size > 2 && size - 2 + segments < segments * size.next_power_of_two().ilog2() as usize {
        pipeline(plan, group, first, segment, input, output);
    } else {
        doubling(plan, group, first, input, output);
    }
}

/// Each operand moves one member up, and all but member 0 scan what they got.
pub(crate) fn exscan(plan: &mut Planner, group: &Group, element: usize, input: Span, output: Span) {
    let next = (group.me + 1 < group.size).then(|| (group.peer(group.me + 1), input));
    if group.me == 0 {
        plan.exchange(next.into_iter(), |_| {});
        return plan.wait();
    }
    let shifted = if input == output && next.is_some() { plan.scratch(input.len) } else { output };
    plan.exchange(next.into_iter(), |plan| plan.receive(group.peer(group.me - 1), shifted));
    plan.wait();
    scan(plan, group, 1, element, shifted, output);
}

fn doubling(plan: &mut Planner, group: &Group, first: usize, input: Span, output: Span) {
    let below = group.me - first;
    let mut sum = Accumulator::new(input, output, (below + 1).next_power_of_two().ilog2());
    for level in 0..(group.size - first).next_power_of_two().ilog2() {
        let distance = 1 << level;
        let to = (group.me + distance < group.size).then(|| group.peer(group.me + distance));
        if distance <= below {
            sum.combine(plan, to, group.peer(group.me - distance), true);
        } else if let Some(to) = to {
            plan.send(to, sum.partial);
        }
    }
    plan.copy(sum.partial, output);
    plan.wait();
}

/// A chain in which a member passes one segment on while it receives the next, and so sends the vector once.
fn pipeline(plan: &mut Planner, group: &Group, first: usize, segment_bytes: usize, input: Span, output: Span) {
    let next = (group.me + 1 < group.size).then(|| group.peer(group.me + 1));
    for (segment, result) in input.segments(segment_bytes).zip(output.segments(segment_bytes)) {
        let mut prefix = segment;
        if group.me > first {
            plan.receive_reduce(group.peer(group.me - 1), segment, result, true);
            prefix = result;
        }
        plan.wait();
        if let Some(next) = next {
            plan.send(next, prefix);
        }
        plan.copy(prefix, result);
    }
    plan.wait();
}
