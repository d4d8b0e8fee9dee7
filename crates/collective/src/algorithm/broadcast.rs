//! Broadcasts.

use super::allgather;
use crate::Span;
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::{Group, Team};
use crate::tree::Tree;

pub(crate) fn across_hosts(plan: &mut Planner, team: &Team, root: usize, data: Span) {
    let Some(levels) = team.hierarchy(root, false) else {
        return broadcast(plan, &team.everyone(), root, data);
    };
    if let Some(leaders) = &levels.leaders {
        broadcast(plan, leaders, levels.root, data);
    }
    broadcast(plan, &levels.host, levels.leader, data);
}

pub(crate) fn broadcast(plan: &mut Planner, group: &Group, root: usize, data: Span) {
    if data.len >= plan.tuning.long_broadcast && group.size > 2 && !plan.crowded {
        return scatter_then_allgather(plan, group, root, data);
    }
    if data.len >= plan.tuning.long_broadcast && plan.shares_long_data(group) {
        for segment in data.segments(group.slot_bytes) {
            let of = |member| if member == root { segment } else { Span::EMPTY };
            plan.slot_round(group, of(group.me), of);
        }
        return;
    }
    let tree = Tree::new(plan, group, root);
    if let Some(parent) = tree.parent {
        plan.receive(group.peer(parent), data);
        plan.wait();
    }
    for (child, _) in tree.children.iter().rev() {
        plan.send(group.peer(*child), data);
    }
    plan.wait();
}

/// The root deals the data out and the others trade their pieces, so nobody sends or receives it more than once.
fn scatter_then_allgather(plan: &mut Planner, group: &Group, root: usize, data: Span) {
    let pieces = Pieces::cut(data.len, 1, group.size - 1);
    let Some(rest) = group.without(root) else {
        for member in group.others() {
            plan.send(group.peer(member), pieces.one(data, member - usize::from(member > root)));
        }
        return plan.wait();
    };
    let own = pieces.one(data, rest.me);
    plan.receive(group.peer(root), own);
    plan.wait();
    allgather::allgather(plan, &rest, &pieces, own, data);
}
