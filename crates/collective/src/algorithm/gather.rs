//! Gathers.

use crate::Span;
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::Group;
use crate::tree::Tree;

/// Whether the blocks of a gather or scatter should go through a tree. `size` ranks hold `total` bytes.
pub(crate) fn is_short(plan: &Planner, size: usize, total: usize) -> bool {
    size > plan.tuning.few_ranks && total / size < plan.tuning.long_block
}

/// Collects each member's `own` piece in `whole`, which only the root has.
pub(crate) fn gather(plan: &mut Planner, group: &Group, root: usize, pieces: &Pieces, own: Span, whole: Span) {
    if !is_short(plan, group.size, pieces.total()) {
        return direct(plan, group, root, own, |member| pieces.one(whole, member));
    }
    let tree = Tree::new(plan, group, root);
    let subtree = match tree.parent {
        None => whole,
        Some(_) if tree.children.is_empty() => own,
        Some(_) => plan.scratch(pieces.bytes(tree.members.clone())),
    };
    let place = |start, end| subtree.part(pieces.bytes(tree.members.start..start), pieces.bytes(start..end));
    for (child, members) in &tree.children {
        plan.receive(group.peer(*child), place(members.start, members.end));
    }
    plan.copy(own, place(group.me, group.me + 1));
    plan.wait();
    if let Some(parent) = tree.parent {
        plan.send(group.peer(parent), subtree);
        plan.wait();
    }
}

/// Every member sends to the root, which alone needs to know each `place`.
pub(crate) fn direct(plan: &mut Planner, group: &Group, root: usize, own: Span, place: impl Fn(usize) -> Span) {
    if group.me == root {
        group.others().for_each(|member| plan.receive(group.peer(member), place(member)));
        plan.copy(own, place(root));
    } else {
        plan.send(group.peer(root), own);
    }
    plan.wait();
}
