//! Allgathers.

use super::lanes::{self, Lanes};
use super::positions::Blocks;
use super::{alltoall, broadcast, gather};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::rounds::doubling_rounds;
use crate::team::{Group, Order, Team};
use crate::{Buffer, Peer, Span};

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

/// Fills the blocks of the receive buffer. Only through scratch can several blocks share a message.
pub(crate) fn listed(plan: &mut Planner, team: &Team, lengths: &[usize], own: Span) {
    let (group, place) = (&team.everyone(), |member| Buffer::Receive.block(member, lengths[member]));
    if !team.is_flat() {
        in_portions(plan, team, &place, own);
    } else if fits_slots(plan, group, place) {
        through_slots(plan, group, own, place);
    } else if plan.is_small(group) || !gather::is_forwarded(plan, group, lengths.iter().sum()) {
        alltoall::direct(plan, group, |_| own, place);
    } else {
        let pieces = Pieces::listed(lengths.iter().copied());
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
        count => in_lanes(plan, team, &Lanes::of_blocks(team, Order::Any, pieces, count, 1), pieces, own, sorted),
    }
    blocks.unsort(plan, team.hosts(), pieces, sorted);
}

/// `pieces` and `whole` are by position.
fn through_leaders(plan: &mut Planner, team: &Team, pieces: &Pieces, own: Span, whole: Span) {
    let levels = team.levels(0, Order::OfRanks);
    let by_slots = |plan: &Planner, group: &Group| plan.has_slots(group) && whole.len <= group.slot_bytes;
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
    if !team.host_has_slots(Order::OfRanks) || whole.len > team.slot_bytes {
        return broadcast::on_host(plan, team, 0, whole);
    }
    for group in levels.iter().rev().map(|level| &level.group) {
        if by_slots(plan, group) { plan.note_down(group, whole) } else { broadcast::broadcast(plan, group, 0, whole) }
    }
}

fn in_lanes(plan: &mut Planner, team: &Team, lanes: &Lanes, pieces: &Pieces, own: Span, whole: Span) {
    lanes.carried_blocks().for_each(|(position, from)| plan.receive(from, pieces.one(whole, position)));
    match lanes.carrier_of_own_block() {
        carrier if carrier == team.rank() => plan.copy(own, pieces.one(whole, team.position())),
        carrier => plan.send(Peer::Local(carrier), own),
    }
    plan.wait();
    if let Some((lane, carriers)) = lanes.carried() {
        let (by_host, data) = (lanes.by_host(pieces, lane), lanes.pieces.one(whole, lane));
        allgather(plan, &carriers, &by_host, by_host.one(data, carriers.me), data);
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
    for round in doubling_rounds(group) {
        let is_first = round.have == 1;
        let outgoing = pieces.arc(whole, round.held, round.count).map(|held| if is_first { own } else { held });
        plan.exchange(outgoing.map(|from| (group.peer(round.to), from)), |plan| {
            for into in pieces.arc(whole, round.missing, round.count) {
                plan.receive(group.peer(round.from), into);
            }
        });
        if is_first {
            plan.copy(own, pieces.one(whole, group.me));
        }
        plan.wait();
    }
}
