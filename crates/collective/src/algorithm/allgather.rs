//! Allgathers.

use super::lanes::{self, Lanes};
use super::positions::{Blocks, Listed};
use super::{alltoall, broadcast, gather};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::rounds::{DoublingRound, doubling_rounds, quadrupling_rounds};
use crate::team::{Group, Order, Team};
use crate::{Buffer, Span};

/// Fills the receive buffer with every rank's `own` block of `bytes`.
pub(crate) fn equal(plan: &mut Planner, team: &Team, bytes: usize, own: Span) {
    let (size, whole) = (team.size() as usize, Buffer::Receive.stream(bytes * team.size() as usize));
    if team.is_flat() {
        allgather(plan, &team.everyone(), &Pieces::equal(bytes, size), own, whole);
    } else if team.hosts().are_consecutive() || whole.len <= plan.tuning.longest_forwarded {
        across_levels(plan, team, Blocks::Equal(whole, bytes), own);
    } else {
        in_portions(plan, team, &|rank| Buffer::Receive.nth(rank, bytes), own);
    }
}

/// The same in place, among the ranks of this host alone.
pub(crate) fn on_host(plan: &mut Planner, team: &Team, bytes: usize) {
    let group = team.whole_host(Order::OfRanks);
    let (own, whole) = (Buffer::Receive.nth(group.me, bytes), Buffer::Receive.stream(bytes * group.size));
    allgather(plan, &group, &Pieces::equal(bytes, group.size), own, whole);
}

/// Fills the `blocks` of the receive buffer. Unless they are joined, only through scratch can several share a message.
pub(crate) fn listed(plan: &mut Planner, team: &Team, blocks: &Listed, own: Span) {
    let (group, place) = (&team.everyone(), |member| blocks.block(member));
    if !team.is_flat() {
        match blocks.stream().filter(|(whole, _)| whole.len <= plan.tuning.longest_forwarded) {
            Some((whole, pieces)) => across_levels(plan, team, Blocks::Cut(whole, pieces), own),
            None => in_portions(plan, team, &place, own),
        }
    } else if fits_slots(plan, group, place) {
        through_slots(plan, group, own, place);
    } else if plan.is_small(group) || !gather::is_forwarded(plan, group, blocks.lengths.iter().sum()) {
        alltoall::direct(plan, group, |_| own, place);
    } else if let Some((whole, pieces)) = blocks.stream() {
        allgather(plan, group, pieces, own, whole);
    } else {
        let pieces = Pieces::listed(blocks.lengths.iter().copied());
        let packed = plan.scratch(pieces.total());
        allgather(plan, group, &pieces, own, packed);
        (0..group.size).for_each(|member| plan.copy(pieces.one(packed, member), place(member)));
    }
}

/// A like portion of every block at a time, so that scratch stays bounded.
fn in_portions(plan: &mut Planner, team: &Team, place: &dyn Fn(usize) -> Span, own: Span) {
    let total: usize = (0..team.size() as usize).map(|rank| place(rank).len).sum();
    let portions = total.div_ceil(plan.tuning.longest_forwarded).max(1);
    for portion in 0..portions {
        let part = |block: Span| Pieces::cut(block.len, 1, portions).one(block, portion);
        plan.phase(|plan| across_levels(plan, team, Blocks::Apart(&|rank| part(place(rank))), part(own)));
    }
}

fn across_levels(plan: &mut Planner, team: &Team, blocks: Blocks, own: Span) {
    let pieces = &blocks.pieces(team.hosts());
    let sorted = blocks.room(plan, team.hosts(), pieces);
    match lanes::count_for_blocks(plan, team, sorted.len) {
        1 => through_leaders(plan, team, pieces, own, sorted),
        count => in_lanes(plan, &Lanes::of_blocks(team, Order::Any, pieces, count, 1), pieces, own, sorted),
    }
    blocks.unsort(plan, team.hosts(), pieces, sorted);
}

/// `pieces` and `whole` are by position.
fn through_leaders(plan: &mut Planner, team: &Team, pieces: &Pieces, own: Span, whole: Span) {
    let levels = team.levels(0, Order::OfRanks);
    // A note is copied whole at each level in turn, which takes longer than cutting a long one up.
    let is_note =
        whole.len <= team.slot_bytes && !broadcast::is_scattered(plan, &team.whole_host(Order::Any), whole.len);
    let by_slots = |plan: &Planner, group: &Group| is_note && plan.has_slots(group);
    let mut held = own;
    for level in &levels {
        let (group, place) = (&level.group, |member| pieces.run(whole, level.positions(member)));
        if by_slots(plan, group) {
            plan.notes_up(group, held, place);
        } else {
            gather::direct(plan, group, 0, held, place);
        }
        if group.me == 0 {
            if by_slots(plan, group) {
                plan.copy(held, place(0));
            }
            held = pieces.run(whole, level.starts[0]..level.starts[group.size]);
        }
    }
    if let Some((heads, _)) = team.heads(0) {
        let by_host = Pieces::computed(heads.size, |host| pieces.start(team.hosts().start(host)));
        allgather(plan, &heads, &by_host, held, whole);
    }
    if !team.host_has_slots(Order::OfRanks) || !is_note {
        return broadcast::on_host(plan, team, 0, whole);
    }
    for group in levels.iter().rev().map(|level| &level.group) {
        if by_slots(plan, group) { plan.note_down(group, whole) } else { broadcast::broadcast(plan, group, 0, whole) }
    }
}

fn in_lanes(plan: &mut Planner, lanes: &Lanes, pieces: &Pieces, own: Span, whole: Span) {
    let tree = lanes.tree_of_own_block(plan);
    tree.children.iter().for_each(|(child, positions)| plan.receive(*child, pieces.run(whole, positions.clone())));
    if tree.parent.is_none() || !tree.children.is_empty() {
        plan.copy(own, pieces.one(whole, tree.me));
    }
    plan.wait();
    let subtree = if tree.children.is_empty() { own } else { pieces.run(whole, tree.members) };
    lanes.carried_blocks().into_iter().for_each(|(from, positions)| plan.receive(from, pieces.run(whole, positions)));
    tree.parent.into_iter().for_each(|parent| plan.send(parent, subtree));
    plan.wait();
    if let Some((lane, carriers)) = lanes.carried() {
        let (by_host, data) = (lanes.by_host(pieces, lane), lanes.pieces.one(whole, lane));
        // Most pieces are empty, so with more partners in a round a few hosts would send all the data more often.
        let spread = if plan.is_small(&carriers) { allgather } else { doubling };
        spread(plan, &carriers, &by_host, by_host.one(data, carriers.me), data);
    }
    lanes.spread_on_host(plan, whole);
}

/// Fills `whole` with every member's `own` piece, which may already be in its place.
pub(crate) fn allgather(plan: &mut Planner, group: &Group, pieces: &Pieces, own: Span, whole: Span) {
    let place = |member| pieces.one(whole, member);
    if fits_slots(plan, group, place) {
        through_slots(plan, group, own, place);
    } else if plan.is_small(group) {
        alltoall::direct(plan, group, |_| own, place);
    } else if plan.crowded && gather::is_short(plan, group.size, whole.len) {
        gather::gather(plan, group, 0, pieces, own, whole);
        broadcast::broadcast(plan, group, 0, whole);
    } else if plan.has_radix_four(group, whole.len / group.size) {
        quadrupling_rounds(group).for_each(|partners| trade(plan, group, &partners, pieces, own, whole));
    } else {
        doubling(plan, group, pieces, own, whole);
    }
}

fn fits_slots(plan: &Planner, group: &Group, place: impl Fn(usize) -> Span) -> bool {
    plan.has_slots(group) && {
        let longest = (0..group.size).map(|member| place(member).len).max().unwrap_or(0);
        plan.moves_by_slots(group, longest) || plan.shares_in_one_note(group, longest)
    }
}

fn through_slots(plan: &mut Planner, group: &Group, own: Span, place: impl Fn(usize) -> Span) {
    plan.slot_round(group, own, &place);
    plan.copy(own, place(group.me));
}

/// Logarithmic in rounds, and each piece is received once.
pub(crate) fn doubling(plan: &mut Planner, group: &Group, pieces: &Pieces, own: Span, whole: Span) {
    doubling_rounds(group).for_each(|round| trade(plan, group, &[round], pieces, own, whole));
}

/// One round, with one partner or several.
fn trade(plan: &mut Planner, group: &Group, partners: &[DoublingRound], pieces: &Pieces, own: Span, whole: Span) {
    let is_first = partners[0].have == 1;
    let outgoing = partners.iter().flat_map(|round| {
        pieces.arc(whole, round.held, round.count).map(|held| (group.peer(round.to), if is_first { own } else { held }))
    });
    plan.exchange(outgoing, |plan| {
        for round in partners {
            pieces.arc(whole, round.missing, round.count).for_each(|into| plan.receive(group.peer(round.from), into));
        }
    });
    if is_first {
        plan.copy(own, pieces.one(whole, group.me));
    }
    plan.wait();
}
