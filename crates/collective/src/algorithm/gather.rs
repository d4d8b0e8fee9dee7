//! Gathers.

use super::positions::Blocks;
use super::relay;
use crate::Span;
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::{Group, Team};
use crate::tree::Tree;

/// Whether forwarding the blocks of `size` ranks, `total` bytes in all, costs less than a message for each.
pub(crate) fn is_short(plan: &Planner, size: usize, total: usize) -> bool {
    size > plan.tuning.few_ranks && total / size < plan.tuning.long_block
}

/// Whether the blocks of a gather or scatter go through a tree. Long ones do to spare the root a connection to each of
/// very many members.
pub(crate) fn is_forwarded(plan: &Planner, group: &Group, total: usize) -> bool {
    let are_many = !group.is_local && group.size > plan.tuning.few_ranks && total <= plan.tuning.longest_forwarded;
    is_short(plan, group.size, total) || are_many
}

/// The tree for a team's gather or scatter of blocks of `bytes`, unless they should go directly.
pub(crate) fn tree_of(plan: &Planner, team: &Team, root: u32, bytes: usize) -> Option<Tree> {
    let (hosts, tuning) = (team.hosts(), plan.tuning);
    let fits = |blocks: usize| blocks * bytes <= tuning.longest_forwarded;
    let are_many = hosts.count() > 1 && hosts.size() > tuning.window;
    // Blocks that must be sorted need room for all of them at the root.
    let has_room = fits(hosts.size()) || (hosts.are_consecutive() && fits(hosts.most()));
    (is_short(plan, hosts.size(), hosts.size() * bytes) || (are_many && has_room))
        .then(|| Tree::of_team(plan, team, root, fits(hosts.size()) || hosts.count() > tuning.few_ranks))
}

/// Collects each rank's `own` block of `bytes` in `whole`, which only the root has.
pub(crate) fn across_levels(plan: &mut Planner, team: &Team, root: u32, bytes: usize, own: Span, whole: Span) {
    let (blocks, pieces) = (Blocks::Equal(whole, bytes), Pieces::equal(bytes, team.size() as usize));
    match tree_of(plan, team, root, bytes) {
        None => direct(plan, &team.everyone(), root as usize, own, |member| pieces.one(whole, member)),
        Some(tree) if team.rank() != root => relay::pass_up(plan, team, &tree, &pieces, own),
        Some(tree) => {
            let sorted = blocks.room(plan, team.hosts(), &pieces);
            up_tree(plan, &relay::by_message(plan, team, tree, &pieces), &pieces, own, sorted);
            blocks.unsort(plan, team.hosts(), &pieces, sorted);
        }
    }
}

/// Collects each member's `own` piece in `whole`, which only the root has.
pub(crate) fn gather(plan: &mut Planner, group: &Group, root: usize, pieces: &Pieces, own: Span, whole: Span) {
    if is_forwarded(plan, group, pieces.total()) {
        let tree = Tree::new(plan, group, root);
        up_tree(plan, &tree, pieces, own, whole);
    } else {
        direct(plan, group, root, own, |member| pieces.one(whole, member));
    }
}

/// Where a member keeps the pieces of its subtree.
pub(crate) fn room_of_subtree(plan: &mut Planner, tree: &Tree, pieces: &Pieces, own: Span, whole: Span) -> Span {
    match tree.parent {
        None => whole,
        Some(_) if tree.children.is_empty() => own,
        Some(_) => plan.scratch(pieces.bytes(tree.members.clone())),
    }
}

/// Returns the pieces of this member's subtree.
pub(crate) fn up_tree(plan: &mut Planner, tree: &Tree, pieces: &Pieces, own: Span, whole: Span) -> Span {
    let subtree = room_of_subtree(plan, tree, pieces, own, whole);
    let place = |start, end| subtree.part(pieces.bytes(tree.members.start..start), pieces.bytes(start..end));
    for (child, members) in &tree.children {
        plan.receive(*child, place(members.start, members.end));
    }
    plan.copy(own, place(tree.me, tree.me + 1));
    plan.wait();
    if let Some(parent) = tree.parent {
        plan.send(parent, subtree);
        plan.wait();
    }
    subtree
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
