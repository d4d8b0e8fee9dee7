//! All-to-all exchanges.

use super::lanes::{even_run, run_of};
use super::positions::Blocks;
use crate::planner::Planner;
use crate::team::{Group, Order, Team};
use crate::{Peer, Round, Span, Step};

/// Blocks of `bytes`. In place, `source` is `destination`.
pub(crate) fn across_levels(plan: &mut Planner, team: &Team, source: Span, destination: Span, bytes: usize) {
    if suits_carriers(plan, team, bytes) {
        return through_carriers(plan, team, source, destination, bytes);
    }
    let group = &team.everyone();
    let outgoing = |member| source.part(member * bytes, bytes);
    let incoming = |member| destination.part(member * bytes, bytes);
    let (all, is_short) = (bytes * group.size, bytes < plan.tuning.long_alltoall_block);
    if plan.moves_by_slots(group, all) || (is_short && plan.shares_in_one_note(group, all)) {
        plan.signal(group, Round::All, source);
        for member in group.others() {
            let (from, into) = (member as u32, incoming(member));
            plan.push(Step::Await { from, length: Some(all), offset: bytes * group.me, into });
        }
        plan.copy(outgoing(group.me), incoming(group.me));
    } else if is_short && group.size > 2 * plan.tuning.few_ranks {
        // Each rank sends a message a round where it would send one a peer, but copies far more.
        bruck(plan, group, source, destination, bytes);
    } else if source == destination {
        in_place(plan, group, incoming);
    } else {
        direct(plan, group, outgoing, incoming);
    }
}

fn suits_carriers(plan: &Planner, team: &Team, bytes: usize) -> bool {
    let (hosts, tuning) = (team.hosts(), plan.tuning);
    if team.is_flat()
        || team.is_on_one_host()
        || hosts.size() <= tuning.few_ranks
        || bytes >= tuning.long_alltoall_block
    {
        return false;
    }
    // With few hosts, few of a host's ranks carry all its data.
    let is_balanced = 4 * hosts.count() >= hosts.most() || hosts.most().pow(2) * bytes <= tuning.segment;
    is_balanced && hosts.count() <= hosts.most() * tuning.window
}

/// One message for each pair of hosts. Each host deals the hosts out to its ranks, and a rank carries all that passes
/// between its own host and those that it has got.
fn through_carriers(plan: &mut Planner, team: &Team, source: Span, destination: Span, bytes: usize) {
    let (hosts, here, host) = (team.hosts(), team.host(), &team.whole_host(Order::OfRanks));
    let carriers_on = |host| hosts.positions(host).len().min(hosts.count());
    let carriers = carriers_on(here);
    let served_by = |carrier| if carrier < carriers { even_run(carrier, carriers, hosts.count()) } else { 0..0 };
    let positions_of = |carrier| hosts.start(served_by(carrier).start)..hosts.start(served_by(carrier).end);
    let (source, destination) = (Blocks::Equal(source, bytes), Blocks::Equal(destination, bytes));
    let (pieces, served) = (source.pieces(hosts), positions_of(host.me));
    // Both have a block for each rank here and each rank served, and take turns as source and destination.
    let row = served.len() * bytes;
    let [by_member, by_host] = [(); 2].map(|()| plan.scratch(host.size * row));
    let row_of = |buffer: Span, member| buffer.part(member * row, row);
    let (other_carriers, other_members) =
        (|| host.others().filter(|&member| member < carriers), || host.others().filter(|_| host.me < carriers));

    plan.phase(|plan| {
        let sorted = source.sort(plan, hosts, &pieces);
        other_members().for_each(|member| plan.receive(host.peer(member), row_of(by_member, member)));
        other_carriers().for_each(|carrier| plan.send(host.peer(carrier), pieces.run(sorted, positions_of(carrier))));
        plan.copy(pieces.run(sorted, served.clone()), row_of(by_member, host.me));
    });

    let columns = |there| ((hosts.start(there) - served.start) * bytes, hosts.positions(there).len() * bytes);
    let message = |buffer: Span, there| buffer.part(columns(there).0 * host.size, columns(there).1 * host.size);
    let partner = |there| Peer::Local(hosts.rank(there, run_of(here, carriers_on(there), hosts.count())));
    for (there, (offset, width)) in served_by(host.me).map(|there| (there, columns(there))) {
        let into = message(by_host, there).part(0, width);
        plan.copy_blocks(host.size, (by_member.part(offset, width), row), (into, width));
    }
    let (arrived, others) = (by_member, served_by(host.me).filter(|&there| there != here));
    plan.exchange(others.clone().map(|there| (partner(there), message(by_host, there))), |plan| {
        others.for_each(|there| plan.receive(partner(there), message(arrived, there)));
    });
    if served_by(host.me).contains(&here) {
        plan.copy(message(by_host, here), message(arrived, here));
    }
    plan.wait();

    let (by_member, sorted) = (by_host, destination.room(plan, hosts, &pieces));
    other_carriers().for_each(|carrier| plan.receive(host.peer(carrier), pieces.run(sorted, positions_of(carrier))));
    for member in other_members().chain((host.me < carriers).then_some(host.me)) {
        let (column, into) = (arrived.part(member * bytes, bytes), row_of(by_member, member));
        plan.copy_blocks(served.len(), (column, host.size * bytes), (into.part(0, bytes), bytes));
        if member != host.me {
            plan.send(host.peer(member), into);
        }
    }
    plan.copy(row_of(by_member, host.me), pieces.run(sorted, served.clone()));
    plan.wait();
    destination.unsort(plan, hosts, &pieces, sorted);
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

/// A block travels its distance one binary digit a round.
fn bruck(plan: &mut Planner, group: &Group, source: Span, destination: Span, bytes: usize) {
    let (me, size) = (group.me, group.size);
    let blocks = |all: Span, first: usize, end: usize| all.part(first * bytes, (end - first) * bytes);
    let by_distance = plan.scratch(source.len);
    plan.copy(blocks(source, me, size), by_distance);
    plan.copy(blocks(source, 0, me), blocks(by_distance, size - me, size));
    let [packed, arrived] = [(); 2].map(|()| plan.scratch(size / 2 * bytes));
    for hop in (0..size.next_power_of_two().ilog2()).map(|level| 1 << level) {
        // The distances with this digit are runs of `hop`, and perhaps a shorter one at the end.
        let (runs, run) = (size / (2 * hop), hop * bytes);
        let rest = blocks(by_distance, (2 * runs * hop + hop).min(size), size);
        let (moving, len) = ((Span { len: run, ..blocks(by_distance, hop, hop) }, 2 * run), runs * run + rest.len);
        plan.copy_blocks(runs, moving, (Span { len: run, ..packed }, run));
        plan.copy(rest, packed.part(runs * run, rest.len));
        let message = (group.peer(group.after(hop)), packed.part(0, len));
        plan.exchange([message].into_iter(), |plan| plan.receive(group.peer(group.before(hop)), arrived.part(0, len)));
        plan.wait();
        plan.copy_blocks(runs, (Span { len: run, ..arrived }, run), moving);
        plan.copy(arrived.part(runs * run, rest.len), rest);
    }
    for (first, end) in [(0, me + 1), (me + 1, size)] {
        plan.copy_reversed(blocks(by_distance, first, end), blocks(destination, first, end), bytes);
    }
}
