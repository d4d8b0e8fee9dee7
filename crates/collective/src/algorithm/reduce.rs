//! Reductions to a root.

use super::{gather, reduce_scatter};
use crate::Span;
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::{Group, Team};
use crate::tree::Tree;

/// What the algorithms need to know of a reduction's operation and datatype.
#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub element: usize,
    pub commutative: bool,
}

impl Operation {
    /// Whether the members should each reduce one piece of a vector of `bytes`.
    pub fn is_shared_out(self, plan: &Planner, group: &Group, bytes: usize) -> bool {
        is_long(plan, group, bytes) && bytes > self.element && reduce_scatter::suits(plan, group, self, bytes)
    }
}

/// In a crowd the extra rounds of sharing out a vector pay only once each member's piece is long.
pub(crate) fn is_long(plan: &Planner, group: &Group, bytes: usize) -> bool {
    let sharers = if plan.crowded && group.size > 2 { group.size } else { 1 };
    bytes / sharers >= plan.tuning.long_vector
}

/// Like [`reduce`], with one leader a host.
pub(crate) fn across_hosts(
    plan: &mut Planner,
    team: &Team,
    root: usize,
    operation: Operation,
    input: Span,
    output: Option<Span>,
) -> Span {
    let Some(levels) = team.hierarchy(root, !operation.commutative) else {
        return reduce(plan, &team.everyone(), root, operation, input, output);
    };
    let partial = reduce(plan, &levels.host, levels.leader, operation, input, output);
    let Some(leaders) = &levels.leaders else { return partial };
    reduce(plan, leaders, levels.root, operation, partial, output.or((partial != input).then_some(partial)))
}

/// Returns where the result is on the root: in `output` if given (it may be `input`), or else in scratch.
/// A group of one leaves it in `input`. Other members may use their `output` for partial results.
pub(crate) fn reduce(
    plan: &mut Planner,
    group: &Group,
    root: usize,
    operation: Operation,
    input: Span,
    output: Option<Span>,
) -> Span {
    // Two ranks need one message, reduced as it arrives. A crowd is best served by the tree's fewer bytes.
    if group.size > 2 && !plan.crowded && operation.is_shared_out(plan, group, input.len) {
        let output = output.or_else(|| (group.me == root).then(|| plan.scratch(input.len)));
        reduce_scatter_then_gather(plan, group, root, operation, input, output);
        return output.unwrap_or(input);
    }
    let tree = Tree::new(plan, group, root);
    let mut partial = input;
    if !tree.children.is_empty() {
        let into = output.unwrap_or_else(|| plan.scratch(input.len));
        for &(child, _) in &tree.children {
            plan.receive_reduce(group.peer(child), partial, into, child < group.me);
            plan.wait();
            partial = into;
        }
    }
    if let Some(parent) = tree.parent {
        plan.send(group.peer(parent), partial);
        plan.wait();
    }
    partial
}

fn reduce_scatter_then_gather(
    plan: &mut Planner,
    group: &Group,
    root: usize,
    operation: Operation,
    input: Span,
    output: Option<Span>,
) {
    for segment in input.segments(plan.tuning.segment_bytes(operation.element, group.size)) {
        let pieces = Pieces::cut(segment.len, operation.element, group.size);
        let result = output.map(|output| output.part(segment.offset - input.offset, segment.len));
        plan.phase(|plan| {
            let own = match result {
                Some(result) => pieces.one(result, group.me),
                None => plan.scratch(pieces.one(segment, group.me).len),
            };
            reduce_scatter::share_out(plan, group, operation, &pieces, segment, result, own);
            gather::gather(plan, group, root, &pieces, own, result.unwrap_or(Span::EMPTY));
        });
    }
}
