//! Reductions that leave each member one piece of the result.

use core::iter::once;

use super::reduce::{self, Operation};
use super::scatter;
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::rounds::doubling_rounds;
use crate::team::Group;
use crate::{Buffer, Span};

/// Reduces the vectors in `source`, and leaves this member's piece at the start of the receive buffer.
pub(crate) fn reduce_scatter(plan: &mut Planner, group: &Group, operation: Operation, pieces: &Pieces, source: Buffer) {
    let input = source.stream(pieces.total());
    let own = pieces.one(input, group.me);
    let output = Buffer::Receive.stream(own.len);
    let is_short_in_crowd = plan.crowded && group.size > 2 && !reduce::is_long(plan, group, input.len);
    if is_short_in_crowd || !suits(plan, group, operation, input.len) {
        let whole = reduce::reduce(plan, group, 0, operation, input, None);
        scatter::scatter(plan, group, 0, pieces, whole, output);
    } else if source == Buffer::Send {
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
    let is_pairwise_cheap = group.size <= 3 || (!plan.crowded && input.len / group.size >= plan.tuning.segment / 2);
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
