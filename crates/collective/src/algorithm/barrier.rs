//! Barriers.

use super::allreduce;
use crate::planner::Planner;
use crate::team::{Group, Order, Team};
use crate::tree::Tree;
use crate::{Peer, Round, Span, Step};

/// Gathers the team at rank 0, which plans `at_leader`, and releases it.
pub(crate) fn around(plan: &mut Planner, team: &Team, at_leader: impl FnOnce(&mut Planner)) {
    through_levels(plan, team, |plan, top| {
        arrive(plan, top);
        if top.me == 0 {
            at_leader(plan);
        }
        release(plan, top);
    });
}

pub(crate) fn across_levels(plan: &mut Planner, team: &Team) {
    through_levels(plan, team, barrier);
}

/// The highest level's members plan `at_top` after all ranks have arrived, and before any leaves.
fn through_levels(plan: &mut Planner, team: &Team, at_top: impl FnOnce(&mut Planner, &Group)) {
    if team.is_flat() {
        return at_top(plan, &team.everyone());
    }
    let (levels, top) = team.levels_and_top(Order::Any);
    levels.iter().for_each(|level| arrive(plan, &level.group));
    if let Some(top) = top {
        at_top(plan, &top);
    }
    levels.iter().rev().for_each(|level| release(plan, &level.group));
}

/// Tells `to` that this rank has come this far, and waits to hear the same from `from`.
pub(crate) fn handshake(plan: &mut Planner, to: Peer, from: Peer) {
    plan.send(to, Span::EMPTY);
    plan.receive(from, Span::EMPTY);
    plan.wait();
}

fn barrier(plan: &mut Planner, group: &Group) {
    if plan.fits_slots(group, 0) {
        plan.signal(group, Round::All, Span::EMPTY);
        for member in group.others() {
            plan.push(Step::Await { from: member as u32, length: None, offset: 0, into: Span::EMPTY });
        }
    } else if plan.crowded && group.size > 2 {
        arrive(plan, group);
        release(plan, group);
    } else if plan.has_radix_four(group, 0) {
        allreduce::recursive_doubling(plan, group, Span::EMPTY, Span::EMPTY);
    } else {
        // Dissemination: each round doubles the members that this one has heard of.
        for level in 0..group.size.next_power_of_two().ilog2() {
            handshake(plan, group.peer(group.after(1 << level)), group.peer(group.before(1 << level)));
        }
    }
}

/// Member 0 goes on once all have come. [`release`] must follow.
fn arrive(plan: &mut Planner, group: &Group) {
    if plan.fits_slots(group, 0) {
        return plan.notes_up(group, Span::EMPTY, |_| Span::EMPTY);
    }
    let tree = Tree::new(plan, group, 0);
    tree.children.iter().for_each(|&(child, _)| plan.receive(child, Span::EMPTY));
    plan.wait();
    if let Some(parent) = tree.parent {
        handshake(plan, parent, parent);
    }
}

fn release(plan: &mut Planner, group: &Group) {
    if plan.fits_slots(group, 0) {
        return plan.note_down(group, Span::EMPTY);
    }
    Tree::new(plan, group, 0).children.iter().rev().for_each(|&(child, _)| plan.send(child, Span::EMPTY));
    plan.wait();
}
