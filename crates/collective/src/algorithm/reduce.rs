//! Reductions to a root.

use super::lanes::{self, Lanes};
use super::{gather, reduce_scatter};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::{Group, Order, Team};
use crate::tree::Tree;
use crate::{Peer, Span};

/// What the algorithms need to know of a reduction's operation and datatype.
#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub element: usize,
    pub commutative: bool,
}

impl Operation {
    pub fn order(self) -> Order {
        if self.commutative { Order::Any } else { Order::OfRanks }
    }

    /// Whether every host can share out a vector of `bytes` among its ranks.
    pub fn suits_lanes(self, plan: &Planner, team: &Team, bytes: usize) -> bool {
        self.commutative || bytes / team.hosts().most() >= plan.tuning.long_block
    }

    /// The lanes for a vector of `bytes`, unless the heads of the hosts should carry it.
    pub fn lanes<'a>(self, plan: &Planner, team: &'a Team, bytes: usize) -> Option<Lanes<'a>> {
        let count = lanes::count(plan, team, bytes).min(bytes / self.element.max(1));
        (count > 1 && self.suits_lanes(plan, team, bytes))
            .then(|| Lanes::new(team, self.order(), Pieces::cut(bytes, self.element, count), self.element))
    }

    /// The bytes of a vector that go through the levels of several hosts together.
    pub fn segment_bytes(self, plan: &Planner, team: &Team) -> usize {
        plan.tuning.segment_bytes(self.element, team.hosts().most().max(team.hosts().count()))
    }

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

/// Like [`reduce`], for a team.
pub(crate) fn across_levels(
    plan: &mut Planner,
    team: &Team,
    root: u32,
    operation: Operation,
    input: Span,
    output: Option<Span>,
) -> Span {
    if team.is_flat_in(operation.order()) {
        return reduce(plan, &team.everyone(), root as usize, operation, input, output);
    }
    if operation.lanes(plan, team, input.len).is_none() {
        return through_heads(plan, team, root, operation, input, output);
    }
    let output = output.or_else(|| (team.rank() == root).then(|| plan.scratch(input.len)));
    for segment in input.segments(operation.segment_bytes(plan, team)) {
        let result = output.map(|output| output.part(segment.offset - input.offset, segment.len));
        plan.phase(|plan| match operation.lanes(plan, team, segment.len) {
            Some(lanes) => {
                let work = result.unwrap_or_else(|| plan.scratch(segment.len));
                in_lanes(plan, team, root, &lanes, operation, segment, work);
            }
            None => _ = through_heads(plan, team, root, operation, segment, result),
        });
    }
    output.unwrap_or(input)
}

fn through_heads(
    plan: &mut Planner,
    team: &Team,
    root: u32,
    operation: Operation,
    input: Span,
    output: Option<Span>,
) -> Span {
    let partial = on_host(plan, team, root, operation, input, output);
    let Some((heads, root)) = team.heads(root) else { return partial };
    reduce(plan, &heads, root, operation, partial, output.or((partial != input).then_some(partial)))
}

/// Like [`reduce`], to `root` if it is on this host, and otherwise to the host's first rank.
pub(crate) fn on_host(
    plan: &mut Planner,
    team: &Team,
    root: u32,
    operation: Operation,
    input: Span,
    output: Option<Span>,
) -> Span {
    let host = team.whole_host(operation.order());
    if is_scattered(plan, &host, operation, input.len) {
        return reduce(plan, &host, host.head(root), operation, input, output);
    }
    team.levels(root, operation.order()).iter().fold(input, |partial, level| {
        reduce(plan, &level.group, level.head, operation, partial, output.or((partial != input).then_some(partial)))
    })
}

/// Leaves the result in the root's `work`.
fn in_lanes(plan: &mut Planner, team: &Team, root: u32, lanes: &Lanes, operation: Operation, input: Span, work: Span) {
    let destination = team.hosts().locate(root).0;
    lanes.reduce_on_host(plan, operation, input, work);
    if let Some((lane, carriers)) = lanes.carried() {
        let data = lanes.pieces.one(work, lane);
        reduce(plan, &carriers, destination, operation, data, Some(data));
        if team.host() == destination && team.rank() != root {
            plan.send(Peer::Local(root), data);
        }
    }
    if team.rank() == root {
        for lane in (0..lanes.pieces.count()).filter(|&lane| lanes.carrier(lane) != root) {
            plan.receive(Peer::Local(lanes.carrier(lane)), lanes.pieces.one(work, lane));
        }
    }
    plan.wait();
}

/// Two ranks need one message, reduced as it arrives. A crowd is best served by the tree's fewer bytes.
fn is_scattered(plan: &Planner, group: &Group, operation: Operation, bytes: usize) -> bool {
    group.size > 2 && !plan.crowded && operation.is_shared_out(plan, group, bytes)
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
    if is_scattered(plan, group, operation, input.len) {
        let output = output.or_else(|| (group.me == root).then(|| plan.scratch(input.len)));
        reduce_scatter_then_gather(plan, group, root, operation, input, output);
        return output.unwrap_or(input);
    }
    let tree = Tree::for_vector(plan, group, root, input.len);
    let mut partial = input;
    if !tree.children.is_empty() {
        let into = output.unwrap_or_else(|| plan.scratch(input.len));
        for (child, members) in &tree.children {
            plan.receive_reduce(*child, partial, into, members.start < group.me);
            plan.wait();
            partial = into;
        }
    }
    if let Some(parent) = tree.parent {
        plan.send(parent, partial);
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
