//! Scatters.

use core::ops::Range;

use super::gather::{is_forwarded, room_of_subtree, tree_of};
use super::positions::Blocks;
use super::relay;
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::{Group, Team};
use crate::tree::Tree;
use crate::{Peer, Span};

/// Deals out `whole`, which only the root has, into each rank's `own` block of `bytes`.
pub(crate) fn across_levels(plan: &mut Planner, team: &Team, root: u32, bytes: usize, whole: Span, own: Span) {
    let pieces = Pieces::equal(bytes, team.size() as usize);
    let Some(tree) = tree_of(plan, team, root, bytes) else {
        return direct(plan, &team.everyone(), root as usize, |member| pieces.one(whole, member), own);
    };
    if team.rank() != root {
        return relay::pass_down(plan, team, &tree, &pieces, own);
    }
    let sorted = Blocks::Equal(whole, bytes).sort(plan, team.hosts(), &pieces);
    // In place, the root's own block is in the send buffer, which is never written.
    let own = if own.buffer == crate::Buffer::Send { pieces.one(sorted, tree.me) } else { own };
    down_tree(plan, &relay::by_message(plan, team, tree, &pieces), &pieces, sorted, own);
}

/// Deals out `whole`, which only the root has, into each member's `own`.
pub(crate) fn scatter(plan: &mut Planner, group: &Group, root: usize, pieces: &Pieces, whole: Span, own: Span) {
    if is_forwarded(plan, group, pieces.total()) {
        let tree = Tree::new(plan, group, root);
        down_tree(plan, &tree, pieces, whole, own);
    } else {
        direct(plan, group, root, |member| pieces.one(whole, member), own);
    }
}

/// A long message that its receiver must pass on goes alone. Beside the later ones it would arrive last.
pub(crate) fn send_to_subtree(plan: &mut Planner, child: Peer, members: &Range<usize>, blocks: Span) {
    plan.send(child, blocks);
    if members.len() > 1 && blocks.len >= plan.tuning.segment {
        plan.wait();
    }
}

/// Returns the pieces of this member's subtree.
pub(crate) fn down_tree(plan: &mut Planner, tree: &Tree, pieces: &Pieces, whole: Span, own: Span) -> Span {
    let subtree = room_of_subtree(plan, tree, pieces, own, whole);
    if let Some(parent) = tree.parent {
        plan.receive(parent, subtree);
        plan.wait();
    }
    let place = |start, end| subtree.part(pieces.bytes(tree.members.start..start), pieces.bytes(start..end));
    for (child, members) in tree.children.iter().rev() {
        send_to_subtree(plan, *child, members, place(members.start, members.end));
    }
    plan.copy(place(tree.me, tree.me + 1), own);
    plan.wait();
    subtree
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
