//! Long data that several ranks of each host carry between the hosts.
//!
//! The data are cut into *lanes*. The `n`th rank of each host is the *carrier* of the `n`th lane, and talks only to the
//! other carriers of that lane. So each byte crosses to a host once, and no one rank has to handle them all.

use core::ops::Range;

use super::reduce::Operation;
use super::{allgather, gather, reduce_scatter, scatter};
use crate::pieces::Pieces;
use crate::planner::Planner;
use crate::team::{Group, Order, Team};
use crate::tree::Tree;
use crate::{Peer, Span};

/// How many lanes `bytes` are worth. In a crowd more would only take turns on the cores.
pub(crate) fn count(plan: &Planner, team: &Team, bytes: usize) -> usize {
    if plan.crowded || team.is_on_one_host() { 1 } else { (bytes / plan.tuning.lane).clamp(1, team.hosts().fewest()) }
}

/// The same for a block of each rank. On one host, each block
/// is a lane.
pub(crate) fn count_for_blocks(plan: &Planner, team: &Team, total: usize) -> usize {
    match team.hosts().size() {
        size if team.is_on_one_host() && total >= plan.tuning.long_vector && !plan.crowded => size,
        size if team.is_on_one_host() && total / size >= plan.tuning.long_block => size,
        // Blocks begin or end at all ranks anyway, so a lane half as long pays.
        size if total / size >= plan.tuning.lane_block => count(plan, team, 2 * total),
        _ => 1,
    }
}

/// Inside a host, each member works on a share of one lane.
pub(crate) struct Lanes<'a> {
    team: &'a Team,
    pub pieces: Pieces<'a>,
    element: usize,
    host: Group<'a>,
}

impl<'a> Lanes<'a> {
    /// No host may have fewer ranks than there are `pieces`.
    pub fn new(team: &'a Team, order: Order, pieces: Pieces<'a>, element: usize) -> Self {
        Lanes { team, pieces, element, host: team.sharers_of_lanes(order) }
    }

    /// Lanes of whole `blocks`, of which each position has one.
    pub fn of_blocks(team: &'a Team, order: Order, blocks: &'a Pieces, count: usize, element: usize) -> Self {
        let start = move |lane| blocks.start(even_run(lane, count, team.hosts().size()).start);
        Lanes::new(team, order, Pieces::computed(count, start), element)
    }

    /// The lane that this rank carries, and the carriers of that lane.
    pub fn carried(&self) -> Option<(usize, Group<'a>)> {
        let lane = self.team.hosts().locate(self.team.rank()).1;
        (lane < self.pieces.count()).then(|| (lane, self.team.one_of_each_host(lane)))
    }

    /// On this host.
    pub fn carrier(&self, lane: usize) -> u32 {
        self.team.hosts().rank(self.team.host(), lane)
    }

    /// With lanes of blocks, the positions on this host whose blocks are in `lane`.
    fn owners(&self, lane: usize) -> Range<usize> {
        let all = even_run(lane, self.pieces.count(), self.team.hosts().size());
        let here = self.team.hosts().positions(self.team.host());
        all.start.max(here.start)..all.end.min(here.end)
    }

    fn rank_at(&self, position: usize) -> u32 {
        let (hosts, host) = (self.team.hosts(), self.team.host());
        hosts.rank(host, position - hosts.start(host))
    }

    /// With lanes of blocks, a tree of positions for those that this host has of this rank's lane. They pass through it to
    /// or from their carrier, which is its root or else its root's parent.
    pub fn tree_of_own_block(&self, plan: &Planner) -> Tree {
        let lane = run_of(self.team.position(), self.pieces.count(), self.team.hosts().size());
        let (owners, carrier) = (self.owners(lane), self.carrier(lane));
        let mut tree = Tree::of_positions(plan, self.team, owners, carrier);
        tree.parent = tree.parent.or((carrier != self.team.rank()).then_some(Peer::Local(carrier)));
        tree
    }

    /// The root and the positions of such a tree whose parent this rank is, as their carrier.
    pub fn carried_blocks(&self) -> Option<(Peer, Range<usize>)> {
        let owners = self.owners(self.carried()?.0);
        (!owners.is_empty() && !owners.contains(&self.team.position()))
            .then(|| (Peer::Local(self.rank_at(owners.start)), owners))
    }

    /// With lanes of `blocks`, what each host has of `lane`. For most hosts that is nothing.
    pub fn by_host<'b>(&'b self, blocks: &'b Pieces, lane: usize) -> Pieces<'b> {
        let (hosts, first, end) = (self.team.hosts(), self.pieces.start(lane), self.pieces.start(lane + 1));
        Pieces::computed(hosts.count(), move |host| blocks.start(hosts.start(host)).clamp(first, end) - first)
    }

    /// Reduces the host's `input`s, and leaves each lane in its carrier's `work`, which may be the input.
    pub fn reduce_on_host(&self, plan: &mut Planner, operation: Operation, input: Span, work: Span) {
        let (shares, (lane, sharers)) = (self.shares(), self.own_lane());
        let own = shares.one(work, self.host.me);
        reduce_scatter::share_out(plan, &self.host, operation, &shares, input, Some(work), own);
        plan.phase(|plan| gather::gather(plan, &sharers, 0, &self.shares_of(lane), own, self.pieces.one(work, lane)));
        let [at_sharer, at_carrier] = self.handovers(work);
        plan.exchange(at_sharer.into_iter(), |plan| at_carrier.into_iter().for_each(|it| plan.receive(it.0, it.1)));
        plan.wait();
    }

    /// Gives the whole host the `data` of which each carrier has its lane.
    pub fn spread_on_host(&self, plan: &mut Planner, data: Span) {
        let (shares, (lane, sharers)) = (self.shares(), self.own_lane());
        let [at_sharer, at_carrier] = self.handovers(data);
        plan.exchange(at_carrier.into_iter(), |plan| at_sharer.into_iter().for_each(|it| plan.receive(it.0, it.1)));
        plan.wait();
        let own = shares.one(data, self.host.me);
        plan.phase(|plan| scatter::scatter(plan, &sharers, 0, &self.shares_of(lane), self.pieces.one(data, lane), own));
        // Doubling sends the most data to the nearest ranks, which repays its rounds even among a few.
        let spread = if plan.crowded || self.host.size <= 3 { allgather::allgather } else { allgather::doubling };
        spread(plan, &self.host, &shares, own, data);
    }

    fn sharers(&self, lane: usize) -> Range<usize> {
        even_run(lane, self.pieces.count(), self.host.size)
    }

    fn own_lane(&self) -> (usize, Group<'a>) {
        let lane = run_of(self.host.me, self.pieces.count(), self.host.size);
        (lane, self.host.part(self.sharers(lane)))
    }

    fn shares_of(&self, lane: usize) -> Pieces<'static> {
        Pieces::cut(self.pieces.bytes(lane..lane + 1), self.element, self.sharers(lane).len())
    }

    /// Of all the host's members.
    fn shares(&self) -> Pieces<'_> {
        Pieces::computed(self.host.size, |member| {
            if member == self.host.size {
                return self.pieces.total();
            }
            let lane = run_of(member, self.pieces.count(), self.host.size);
            self.pieces.start(lane) + self.shares_of(lane).start(member - self.sharers(lane).start)
        })
    }

    /// A lane passes between its first sharer and its carrier, because other hosts do not know who shares what here.
    /// These are this rank's partner and bytes in each of the two roles.
    fn handovers(&self, data: Span) -> [Option<(Peer, Span)>; 2] {
        let lane = run_of(self.host.me, self.pieces.count(), self.host.size);
        let as_sharer = (self.sharers(lane).start == self.host.me).then(|| (self.carrier(lane), lane));
        let as_carrier = self.carried().map(|(lane, _)| (self.host.rank(self.sharers(lane).start), lane));
        [as_sharer, as_carrier].map(|role| {
            let (partner, lane) = role.filter(|&(partner, _)| partner != self.team.rank())?;
            Some((Peer::Local(partner), self.pieces.one(data, lane)))
        })
    }
}

/// The `index`th of `runs` even runs of `items`.
pub(crate) fn even_run(index: usize, runs: usize, items: usize) -> Range<usize> {
    index * items / runs..(index + 1) * items / runs
}

/// The [`even_run`] that has `item`.
pub(crate) fn run_of(item: usize, runs: usize, items: usize) -> usize {
    ((item + 1) * runs - 1) / items
}
