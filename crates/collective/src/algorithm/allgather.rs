//! Allgathers.

use super::{alltoall, broadcast, gather};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::rounds::doubling_rounds;
use crate::team::Group;
use crate::{Buffer, Span};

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

/// Fills the blocks of the receive buffer. Only through scratch can several short blocks share a message.
pub(crate) fn blocks(plan: &mut Planner, group: &Group, lengths: &[usize], own: Span) {
    let place = |member| Buffer::Receive.block(member, lengths[member]);
    if fits_slots(plan, group, place) {
        through_slots(plan, group, own, place);
    } else if plan.is_small(group) || !gather::is_short(plan, group.size, lengths.iter().sum()) {
        alltoall::direct(plan, group, |_| own, place);
    } else {
        let pieces = Pieces::listed(lengths);
        let packed = plan.scratch(pieces.total());
        allgather(plan, group, &pieces, own, packed);
        (0..group.size).for_each(|member| plan.copy(pieces.one(packed, member), place(member)));
    }
}

fn fits_slots(plan: &Planner, group: &Group, place: impl Fn(usize) -> Span) -> bool {
    let longest = (0..group.size).map(|member| place(member).len).max().unwrap_or(0);
    plan.moves_by_slots(group, longest) || plan.shares_in_one_note(group, longest)
}

fn through_slots(plan: &mut Planner, group: &Group, own: Span, place: impl Fn(usize) -> Span) {
    plan.slot_round(group, own, &place);
    plan.copy(own, place(group.me));
}

/// Logarithmic in rounds, and each piece is received once.
fn doubling(plan: &mut Planner, group: &Group, pieces: &Pieces, own: Span, whole: Span) {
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
