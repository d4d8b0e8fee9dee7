//! Reductions that leave each member one piece of the result.

use core::iter::once;

use super::lanes::{self, Lanes};
use super::positions::Blocks;
use super::reduce::{self, Operation};
use super::scatter;
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::rounds::doubling_rounds;
use crate::team::{Group, Team};
use crate::tree::Tree;
use crate::{Buffer, Span};

/// Reduces the vectors in `source`, and leaves this rank's piece at the start of the receive buffer.
pub(crate) fn across_levels(plan: &mut Planner, team: &Team, operation: Operation, pieces: &Pieces, source: Buffer) {
    let input = source.stream(pieces.total());
    let output = Buffer::Receive.stream(pieces.one(input, team.rank() as usize).len);
    if team.is_flat_in(operation.order()) {
        return reduce_scatter(plan, &team.everyone(), operation, pieces, input, output);
    }
    let blocks = pieces.equal_bytes().map_or(Blocks::Cut(input, pieces), |bytes| Blocks::Equal(input, bytes));
    let pieces = &blocks.pieces(team.hosts());
    let input = blocks.sort(plan, team.hosts(), pieces);
    let count = lanes::count_for_blocks(plan, team, input.len);
    if count > 1 && operation.suits_lanes(plan, team, input.len) {
        let lanes = Lanes::of_blocks(team, operation.order(), pieces, count, operation.element);
        return in_lanes(plan, &lanes, operation, pieces, (input, output));
    }
    let mut of_host =
        reduce::on_host(plan, team, 0, operation, input, (input.buffer == Buffer::Scratch).then_some(input));
    if let Some((leaders, _)) = team.heads(0).filter(|(leaders, _)| leaders.size > 1) {
        let by_host = Pieces::computed(leaders.size, |host| pieces.start(team.hosts().start(host)));
        let partial = of_host;
        of_host = plan.scratch(by_host.bytes(leaders.me..leaders.me + 1));
        reduce_scatter(plan, &leaders, operation, &by_host, partial, of_host);
    }
    let tree = Tree::of_host(plan, team, 0);
    scatter::down_tree(plan, &tree, pieces, of_host, output);
}

/// `pieces` and `input` are by position.
fn in_lanes(plan: &mut Planner, lanes: &Lanes, operation: Operation, pieces: &Pieces, (input, output): (Span, Span)) {
    let work = if input.buffer == Buffer::Scratch { input } else { plan.scratch(input.len) };
    lanes.reduce_on_host(plan, operation, input, work);
    if let Some((lane, carriers)) = lanes.carried() {
        let (by_host, data) = (lanes.by_host(pieces, lane), lanes.pieces.one(work, lane));
        share_out(plan, &carriers, operation, &by_host, data, Some(data), by_host.one(data, carriers.me));
    }
    let tree = lanes.tree_of_own_block(plan);
    let subtree = if tree.children.is_empty() { output } else { pieces.run(work, tree.members.clone()) };
    tree.parent.into_iter().for_each(|parent| plan.receive(parent, subtree));
    lanes.carried_blocks().into_iter().for_each(|(to, positions)| plan.send(to, pieces.run(work, positions)));
    plan.wait();
    tree.children.iter().rev().for_each(|(child, positions)| plan.send(*child, pieces.run(work, positions.clone())));
    if tree.parent.is_none() || !tree.children.is_empty() {
        plan.copy(pieces.one(work, tree.me), output);
    }
    plan.wait();
}

/// `output` lies outside `input`, unless both start the receive buffer.
fn reduce_scatter(plan: &mut Planner, group: &Group, operation: Operation, pieces: &Pieces, input: Span, output: Span) {
    let own = pieces.one(input, group.me);
    let is_short_in_crowd = plan.crowded && group.size > 2 && !reduce::is_long(plan, group, input.len);
    if is_short_in_crowd || !suits(plan, group, operation, input.len) {
        let whole = reduce::reduce(plan, group, 0, operation, input, None);
        scatter::scatter(plan, group, 0, pieces, whole, output);
    } else if (input.buffer, output.buffer) != (Buffer::Receive, Buffer::Receive) {
        share_out(plan, group, operation, pieces, input, None, output);
    } else {
        // The start of the buffer is still input, so the piece moves there last. Programs expect the rest to stay.
        let result = if own.offset == 0 { own } else { plan.scratch(own.len) };
        share_out(plan, group, operation, pieces, input, None, result);
        plan.copy(result, output);
    }
}

/// Whether [`share_out`] is efficient: it keeps rank order only at the price of a round a member.
pub(crate) fn suits(plan: &Planner, group: &Group, operation: Operation, bytes: usize) -> bool {
    operation.commutative || group.size <= 2 || bytes / group.size >= plan.tuning.long_block
}

/// Reduces this member's piece of every `input` into `own`, sending each other piece once.
///
/// `work` is a vector that may be overwritten, perhaps `input`. `own` is its piece or lies outside both.
pub(crate) fn share_out(
    plan: &mut Planner,
    group: &Group,
    operation: Operation,
    pieces: &Pieces,
    input: Span,
    work: Option<Span>,
    own: Span,
) {
    // Halving needs room for partial results, which long pieces and tiny groups can do without.
    // Pairwise, though, a member talks to every other.
    let has_long_pieces = !plan.crowded && input.len / group.size >= plan.tuning.segment / 2;
    let is_pairwise_cheap = group.size <= 3 || (has_long_pieces && group.size <= plan.most_peers(group));
    plan.phase(|plan| {
        if operation.commutative && !is_pairwise_cheap {
            let work = work.unwrap_or_else(|| plan.scratch(input.len));
            halving(plan, group, pieces, input, work, own);
        } else {
            pairwise(plan, group, operation, pieces, input, own);
        }
    });
}

/// The rounds of a doubling allgather, backwards.
fn halving(plan: &mut Planner, group: &Group, pieces: &Pieces, input: Span, work: Span, own: Span) {
    let mut partial = input;
    for round in doubling_rounds(group).rev() {
        let outgoing = pieces.arc(partial, round.missing, round.count);
        plan.exchange(outgoing.map(|from| (group.peer(round.from), from)), |plan| {
            let results = (round.have > 1).then(|| pieces.arc(work, round.held, round.count));
            let results = results.into_iter().flatten().chain([own]);
            for (operand, into) in pieces.arc(partial, round.held, round.count).zip(results) {
                plan.receive_reduce(group.peer(round.to), operand, into, true);
            }
        });
        if round.have > round.count {
            let idle = (round.held + round.count) % group.size;
            plan.copy(pieces.one(partial, idle), pieces.one(work, idle));
        }
        plan.wait();
        partial = work;
    }
}

/// Operands come from ever lower members and then, round the ring, from the highest down to the next one up.
/// To keep rank order, those from above are combined apart and joined on at the end.
fn pairwise(plan: &mut Planner, group: &Group, operation: Operation, pieces: &Pieces, input: Span, own: Span) {
    let mut partial = pieces.one(input, group.me);
    let above = (!operation.commutative && group.me + 2 < group.size).then(|| plan.scratch(own.len));
    for distance in 1..group.size {
        let (to, from) = (group.after(distance), group.before(distance));
        plan.exchange(once((group.peer(to), pieces.one(input, to))), |plan| match above {
            Some(above) if from == group.size - 1 => plan.receive(group.peer(from), above),
            Some(above) if from > group.me => plan.receive_reduce(group.peer(from), above, above, true),
            _ => {
                plan.receive_reduce(group.peer(from), partial, own, from < group.me);
                partial = own;
            }
        });
        plan.wait();
    }
    match above {
        Some(above) => plan.reduce(partial, above, own),
        None => plan.copy(partial, own),
    }
}
