//! Barriers.

use crate::planner::Planner;
use crate::team::{Group, Team};
use crate::tree::Tree;
use crate::{Peer, Span, Step};

/// Gathers the team at rank 0, which plans `at_leader`, and releases it.
pub(crate) fn around(plan: &mut Planner, team: &Team, at_leader: impl FnOnce(&mut Planner)) {
    match team.hierarchy(0, false) {
        None => hold(plan, &team.everyone(), at_leader),
        Some(levels) => hold(plan, &levels.host, |plan| {
            if let Some(leaders) = &levels.leaders {
                hold(plan, leaders, at_leader);
            }
        }),
    }
}

pub(crate) fn across_hosts(plan: &mut Planner, team: &Team) {
    match team.hierarchy(0, false) {
        None => barrier(plan, &team.everyone()),
        Some(levels) => hold(plan, &levels.host, |plan| {
            if let Some(leaders) = &levels.leaders {
                barrier(plan, leaders);
            }
        }),
    }
}

/// Tells `to` that this rank has come this far, and waits to hear the same from `from`.
pub(crate) fn handshake(plan: &mut Planner, to: Peer, from: Peer) {
    plan.send(to, Span::EMPTY);
    plan.receive(from, Span::EMPTY);
    plan.wait();
}

fn barrier(plan: &mut Planner, group: &Group) {
    if plan.fits_slots(group, 0) {
        plan.push(Step::Signal { from: Span::EMPTY });
        for member in group.others() {
            plan.push(Step::Await { from: group.rank(member), length: None, offset: 0, into: Span::EMPTY });
        }
    } else if plan.crowded && group.size > 2 {
        hold(plan, group, |_| {});
    } else {
        // Dissemination: each round doubles the members that this one has heard of.
        for level in 0..group.size.next_power_of_two().ilog2() {
            handshake(plan, group.peer(group.after(1 << level)), group.peer(group.before(1 << level)));
        }
    }
}

/// Member 0 plans `meanwhile` after all have arrived, and before any leaves.
fn hold(plan: &mut Planner, group: &Group, meanwhile: impl FnOnce(&mut Planner)) {
    if plan.fits_slots(group, 0) {
        barrier(plan, group);
        if group.me == 0 {
            meanwhile(plan);
        }
        return barrier(plan, group);
    }
    let tree = Tree::new(plan, group, 0);
    for (child, _) in &tree.children {
        plan.receive(group.peer(*child), Span::EMPTY);
    }
    plan.wait();
    match tree.parent {
        Some(parent) => handshake(plan, group.peer(parent), group.peer(parent)),
        None => meanwhile(plan),
    }
    for (child, _) in tree.children.iter().rev() {
        plan.send(group.peer(*child), Span::EMPTY);
    }
    plan.wait();
}
