//! Prefix reductions.

use super::broadcast;
use crate::Span;
use crate::accumulator::Accumulator;
use crate::planner::Planner;
use crate::team::{Group, Order, Team};
use crate::tuning::whole_elements;

/// Each host scans its own ranks, and then adds the total of the hosts before it.
pub(crate) fn across_levels(
    plan: &mut Planner,
    team: &Team,
    element: usize,
    is_inclusive: bool,
    (input, output): (Span, Span),
) {
    let scan_group = if is_inclusive { scan } else { exscan };
    if team.is_flat_in(Order::OfRanks) || team.is_on_one_host() {
        return scan_group(plan, &team.everyone(), element, input, output);
    }
    let (host, segment_bytes) =
        (&team.whole_host(Order::OfRanks), whole_elements(plan.tuning.longest_forwarded / 3, element));
    let last = host.size - 1;
    for (input, output) in input.segments(segment_bytes).zip(output.segments(segment_bytes)) {
        plan.phase(|plan| {
            let on_host = if is_inclusive { output } else { plan.scratch(input.len) };
            scan_group(plan, host, element, input, on_host);
            let (on_host, before) = ((is_inclusive || host.me > 0).then_some(on_host), plan.scratch(input.len));
            if host.me == last {
                let mut total = on_host.unwrap_or(input);
                if let Some(others) = on_host.filter(|_| !is_inclusive) {
                    total = plan.scratch(input.len);
                    plan.reduce(others, input, total);
                }
                exscan(plan, &team.one_of_each_host(usize::MAX), element, total, before);
            }
            if team.host() == 0 {
                return on_host.into_iter().for_each(|on_host| plan.copy(on_host, output));
            }
            broadcast::on_host(plan, team, host.rank(last), before);
            match on_host {
                Some(on_host) => plan.reduce(before, on_host, output),
                None => plan.copy(before, output),
            }
        });
    }
}

fn scan(plan: &mut Planner, group: &Group, element: usize, input: Span, output: Span) {
    match pipeline_segment(plan, group, element, input.len) {
        Some(segment_bytes) => pipeline(plan, group, segment_bytes, input, output),
        None => doubling(plan, group, 0, input, output),
    }
}

fn exscan(plan: &mut Planner, group: &Group, element: usize, input: Span, output: Span) {
    if let Some(segment_bytes) = pipeline_segment(plan, group, element, input.len) {
        return exclusive_pipeline(plan, group, segment_bytes, input, output);
    }
    // Each operand moves one member up, and all but member 0 scan what they got.
    let next = (group.me + 1 < group.size).then(|| (group.peer(group.me + 1), input));
    if group.me == 0 {
        plan.exchange(next.into_iter(), |_| {});
        return plan.wait();
    }
    let shifted = if input == output && next.is_some() { plan.scratch(input.len) } else { output };
    plan.exchange(next.into_iter(), |plan| plan.receive(group.peer(group.me - 1), shifted));
    plan.wait();
    doubling(plan, group, 1, shifted, output);
}

/// The segment size, if a chain would send fewer segments one after another than doubling.
fn pipeline_segment(plan: &Planner, group: &Group, element: usize, bytes: usize) -> Option<usize> {
    let is_long_chain = group.size > plan.tuning.few_ranks && !plan.crowded;
    let segment_bytes =
        whole_elements(if is_long_chain { plan.tuning.chain_segment } else { plan.tuning.segment }, element);
    let segments = bytes.div_ceil(segment_bytes);
    let levels = group.size.next_power_of_two().ilog2() as usize;
    (group.size > 2 && group.size - 2 + segments < segments * levels).then_some(segment_bytes)
}

/// The inclusive scan over the members from `first` on.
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
fn pipeline(plan: &mut Planner, group: &Group, segment_bytes: usize, input: Span, output: Span) {
    let next = (group.me + 1 < group.size).then(|| group.peer(group.me + 1));
    for (segment, result) in input.segments(segment_bytes).zip(output.segments(segment_bytes)) {
        let mut prefix = segment;
        if group.me > 0 {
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

fn exclusive_pipeline(plan: &mut Planner, group: &Group, segment_bytes: usize, input: Span, output: Span) {
    let segments = input.segments(segment_bytes).zip(output.segments(segment_bytes));
    if group.me == 0 || group.me + 1 == group.size {
        for (segment, result) in segments {
            match group.me {
                0 => plan.send(group.peer(1), segment),
                last => plan.receive(group.peer(last - 1), result),
            }
            plan.wait();
        }
        return;
    }
    let outgoing = plan.scratch(segment_bytes);
    let incoming = (input == output).then(|| plan.scratch(segment_bytes));
    for (segment, result) in segments {
        let prefix = incoming.map_or(result, |incoming| incoming.part(0, segment.len));
        plan.receive(group.peer(group.me - 1), prefix);
        plan.wait();
        plan.reduce(prefix, segment, outgoing.part(0, segment.len));
        plan.send(group.peer(group.me + 1), outgoing.part(0, segment.len));
        plan.copy(prefix, result);
    }
    plan.wait();
}
