//! Scatters.

use super::gather::is_short;
use crate::Span;
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::Group;
use crate::tree::Tree;

/// Deals out `whole`, which only the root has, into each member's `own`.
pub(crate) fn scatter(plan: &mut Planner, group: &Group, root: usize, pieces: &Pieces, whole: Span, own: Span) {
    if !is_short(plan, group.size, pieces.total()) {
        return direct(plan, group, root, |member| pieces.one(whole, member), own);
    }
    let tree = Tree::new(plan, group, root);
    let subtree = match tree.parent {
        None => whole,
        Some(_) if tree.children.is_empty() => own,
        Some(_) => plan.scratch(pieces.bytes(tree.members.clone())),
    };
    if let Some(parent) = tree.parent {
        plan.receive(group.peer(parent), subtree);
        plan.wait();
    }
    let place = |start, end| subtree.part(pieces.bytes(tree.members.start..start), pieces.bytes(start..end));
    for (child, members) in tree.children.iter().rev() {
        plan.send(group.peer(*child), place(members.start, members.end));
    }
    plan.copy(place(group.me, group.me + 1), own);
    plan.wait();
}

/// The root, which alone needs to know each `place`, sends to every member.
pub(crate) fn direct(plan: &mut Planner, group: &Group, root: usize, place: impl Fn(usize) -> Span, own: Span) {
    if group.me == root {
        group.others().for_each(|member| plan.send(group.peer(member), place(member)));
        plan.copy(place(root), own);
    } else {
        plan.receive(group.peer(root), own);
    }
    plan.wait();
}
