//! Broadcasts.

use core::ops::Range;

use super::allgather;
use super::lanes::{self, Lanes};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::rounds::doubling_rounds;
use crate::team::{Group, Order, Team};
use crate::tree::Tree;
use crate::{Peer, Span};

pub(crate) fn across_levels(plan: &mut Planner, team: &Team, root: u32, data: Span) {
    if team.is_flat() {
        return broadcast(plan, &team.everyone(), root as usize, data);
    }
    let count = lanes::count(plan, team, data.len);
    if count > 1 {
        return in_lanes(plan, team, root, &Lanes::new(team, Order::Any, Pieces::cut(data.len, 1, count), 1), data);
    }
    if let Some((heads, root)) = team.heads(root) {
        broadcast(plan, &heads, root, data);
    }
    on_host(plan, team, root, data);
}

/// From `root` if it is on this host, and otherwise from the host's first rank.
pub(crate) fn on_host(plan: &mut Planner, team: &Team, root: u32, data: Span) {
    let host = team.whole_host(Order::Any);
    if is_scattered(plan, &host, data.len) {
        return scatter_then_allgather(plan, &host, host.head(root), data);
    }
    for level in team.levels(root, Order::Any).iter().rev() {
        broadcast(plan, &level.group, level.head, data);
    }
}

fn in_lanes(plan: &mut Planner, team: &Team, root: u32, lanes: &Lanes, data: Span) {
    let source = team.hosts().locate(root).0;
    if team.rank() == root {
        for lane in (0..lanes.pieces.count()).filter(|&lane| lanes.carrier(lane) != root) {
            plan.send(Peer::Local(lanes.carrier(lane)), lanes.pieces.one(data, lane));
        }
    }
    if let Some((lane, carriers)) = lanes.carried() {
        if team.host() == source && team.rank() != root {
            plan.receive(Peer::Local(root), lanes.pieces.one(data, lane));
            plan.wait();
        }
        scatter_then_allgather(plan, &carriers, source, lanes.pieces.one(data, lane));
    }
    plan.wait();
    // The root's buffer must not be written.
    if team.host() == source { on_host(plan, team, root, data) } else { lanes.spread_on_host(plan, data) }
}

/// Whether a tree would copy `bytes` so many times in a row that more messages are quicker.
pub(crate) fn is_scattered(plan: &Planner, group: &Group, bytes: usize) -> bool {
    let tuning = plan.tuning;
    let long = if group.size > 2 * tuning.few_ranks { tuning.long_broadcast_to_many } else { tuning.long_broadcast };
    bytes >= long && group.size > 2 && !plan.crowded
}

pub(crate) fn broadcast(plan: &mut Planner, group: &Group, root: usize, data: Span) {
    if is_scattered(plan, group, data.len) {
        return scatter_then_allgather(plan, group, root, data);
    }
    if data.len >= plan.tuning.long_broadcast && plan.shares_long_data(group) {
        for segment in data.segments(group.slot_bytes) {
            let of = |member| if member == root { segment } else { Span::EMPTY };
            plan.slot_round(group, of(group.me), of);
        }
        return;
    }
    let tree = Tree::for_vector(plan, group, root, data.len);
    down_tree(plan, &tree, |_| data);
}

/// Each member gets `part` for its subtree.
fn down_tree(plan: &mut Planner, tree: &Tree, part: impl Fn(&Range<usize>) -> Span) {
    if let Some(parent) = tree.parent {
        plan.receive(parent, part(&tree.members));
        plan.wait();
    }
    for (child, members) in tree.children.iter().rev() {
        plan.send(*child, part(members));
    }
    plan.wait();
}

/// The root deals the data out and the others trade their pieces, so that it sends the data only once.
fn scatter_then_allgather(plan: &mut Planner, group: &Group, root: usize, data: Span) {
    if group.size > plan.most_peers(group) {
        return through_tree_and_rounds(plan, group, root, data);
    }
    let pieces = Pieces::cut(data.len, 1, group.size - 1);
    let piece = |member: usize| member - usize::from(member > root);
    if group.me == root {
        group.others().for_each(|member| plan.send(group.peer(member), pieces.one(data, piece(member))));
    } else {
        plan.receive(group.peer(root), pieces.one(data, piece(group.me)));
    }
    plan.wait();
    if let Some(rest) = group.without(root) {
        allgather::allgather(plan, &rest, &pieces, pieces.one(data, rest.me), data);
    }
}

/// The same for too many members to talk to. The root stays in the rounds, though it only sends, because without it the
/// partners who trade the most would no longer be the nearest.
fn through_tree_and_rounds(plan: &mut Planner, group: &Group, root: usize, data: Span) {
    let (tree, pieces) = (Tree::new(plan, group, root), Pieces::cut(data.len, 1, group.size));
    down_tree(plan, &tree, |members| pieces.run(data, members.clone()));
    for round in doubling_rounds(group) {
        let outgoing = pieces.arc(data, round.held, round.count).filter(|_| round.to != root);
        plan.exchange(outgoing.map(|from| (group.peer(round.to), from)), |plan| {
            let incoming = pieces.arc(data, round.missing, round.count).filter(|_| group.me != root);
            incoming.for_each(|into| plan.receive(group.peer(round.from), into));
        });
        plan.wait();
    }
}
