//! Who takes part in a collective, and the subsets of them that an algorithm runs on.

mod group;
mod hierarchy;
mod hosts;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

pub(crate) use group::Group;
use group::Ranks;
use hierarchy::Siblings;
pub use hierarchy::{Hierarchy, Location};
pub use hosts::Hosts;

use crate::tuning::Tuning;

/// How many of a host's levels can have slots. Any above them use messages.
pub const SLOT_LEVELS: usize = 4;

/// The ranks of a communicator, as one of them plans for it. All give the same, but for the rank and `slot_bytes`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Team {
    /// The rank to plan for, and where the ranks of its group run.
    pub hierarchy: Arc<Hierarchy>,
    /// How many ranks the remote group has, on an intercommunicator.
    pub remote_size: Option<u32>,
    /// Whether there are more ranks than cores, so that each dependent round costs a context switch.
    pub crowded: bool,
    /// The longest note of a [`Step::Signal`](crate::Step::Signal), or 0 for no slots. The ranks of a host give the
    /// same. It has no effect on a result. Intercommunicators use none.
    pub slot_bytes: usize,
}

/// A group inside this host.
pub(crate) struct Level<'a> {
    pub group: Group<'a>,
    /// The member that goes on to the next level.
    pub head: usize,
    /// In rank order, the first position of the ranks that each member stands for, and the end.
    pub starts: Vec<usize>,
}

impl Level<'_> {
    pub fn positions(&self, member: usize) -> Range<usize> {
        self.starts[member]..self.starts[member + 1]
    }
}

/// Whether a group's members must stand for consecutive ranks of their host, in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Any,
    OfRanks,
}

impl Team {
    /// An intracommunicator on one host, with a core for each rank and no slots. `rank` must be below `size`.
    pub fn new(rank: u32, size: u32) -> Team {
        Team::of(Arc::new(Hierarchy::new(rank, Hosts::one(size), |_| Location::default())))
    }

    /// The same for ranks that run anywhere.
    pub fn of(hierarchy: Arc<Hierarchy>) -> Team {
        Team { hierarchy, remote_size: None, crowded: false, slot_bytes: 0 }
    }

    /// The rank to plan for.
    pub fn rank(&self) -> u32 {
        self.hierarchy.rank
    }

    /// How many ranks its group has.
    pub fn size(&self) -> u32 {
        self.hosts().size() as u32
    }

    pub(crate) fn hosts(&self) -> &Hosts {
        &self.hierarchy.hosts
    }

    /// This rank's host.
    pub(crate) fn host(&self) -> usize {
        self.hosts().locate(self.rank()).0
    }

    pub(crate) fn position(&self) -> usize {
        let (host, index) = self.hosts().locate(self.rank());
        self.hosts().start(host) + index
    }

    pub(crate) fn is_on_one_host(&self) -> bool {
        self.hosts().count() == 1
    }

    /// Whether the team has only one level, so that [`Team::everyone`] serves.
    pub(crate) fn is_flat(&self) -> bool {
        self.hierarchy.is_one_group() || self.hosts().most() == 1
    }

    /// The same for a reduction, which cannot begin inside the hosts if that would disturb its `order`.
    pub(crate) fn is_flat_in(&self, order: Order) -> bool {
        self.is_flat() || (order == Order::OfRanks && !self.hosts().are_consecutive())
    }

    fn slot_bytes_if(&self, has_slots: bool) -> usize {
        if has_slots && self.remote_size.is_none() { self.slot_bytes } else { 0 }
    }

    /// Whether the [levels](Team::levels) of this host that its first rank heads have slots.
    pub(crate) fn host_has_slots(&self, order: Order) -> bool {
        self.slot_bytes_if(order == Order::Any || self.hierarchy.in_rank_order.is_none()) > 0
    }

    pub(crate) fn everyone(&self) -> Group<'_> {
        let mut group = Group::new(self.rank() as usize, self.size() as usize, Ranks::All);
        (group.is_local, group.slot_bytes) = (self.is_on_one_host(), self.slot_bytes_if(self.hierarchy.is_one_group()));
        group
    }

    /// All ranks of this host as one group, for long data. Its first rank is member 0.
    pub(crate) fn whole_host(&self, order: Order) -> Group<'_> {
        let Hierarchy { nesting, in_rank_order, interleaved, .. } = &*self.hierarchy;
        let ranks = if order == Order::Any { interleaved } else { &in_rank_order.as_ref().unwrap_or(nesting).ranks };
        let mut group = Group::local(ranks.into(), self.rank());
        group.slot_bytes = self.slot_bytes_if(self.hierarchy.depth() == 1);
        group
    }

    /// The same for lanes. Where no levels say who is near, consecutive ranks likely are, and are put half the list apart.
    pub(crate) fn sharers_of_lanes(&self, order: Order) -> Group<'_> {
        let host = self.whole_host(order);
        if order == Order::OfRanks || self.crowded || self.hierarchy.depth() > 1 {
            return host;
        }
        let mut members = Vec::from_iter(0..host.size);
        members.sort_unstable_by_key(|member| member.reverse_bits());
        Group::local(members.into_iter().map(|member| host.rank(member)).collect(), self.rank())
    }

    /// The ranks at some positions of this host, this one among them.
    pub(crate) fn at_positions(&self, positions: Range<usize>) -> Group<'_> {
        let (hosts, host) = (self.hosts(), self.host());
        Group::local(positions.map(|position| hosts.rank(host, position - hosts.start(host))).collect(), self.rank())
    }

    /// This rank's groups inside its host, from the lowest up, but for those that it is alone in. `root` heads the host
    /// if it is on it, and otherwise the first rank does.
    pub(crate) fn levels(&self, root: u32, order: Order) -> Vec<Level<'_>> {
        let reordered = self.hierarchy.in_rank_order.as_ref().filter(|_| order == Order::OfRanks);
        let (nesting, first) = (reordered.unwrap_or(&self.hierarchy.nesting), self.hosts().start(self.host()));
        let level = |Siblings { level, mut starts, ranks }| {
            let are_leaders = ranks.iter().zip(&starts).all(|(&rank, &start)| rank == nesting.ranks[start]);
            let mut group = Group::local(ranks.into(), self.rank());
            group.slot_bytes = self.slot_bytes_if(reordered.is_none() && are_leaders && level < SLOT_LEVELS);
            group.level = level as u8;
            starts.iter_mut().for_each(|start| *start += first);
            Level { head: group.head(root), group, starts }
        };
        nesting.siblings(self.rank(), root).filter(|siblings| siblings.ranks.len() > 1).map(level).collect()
    }

    /// The head of each host, if this rank is one, and which of them is `root`.
    pub(crate) fn heads(&self, root: u32) -> Option<(Group<'_>, usize)> {
        let (hosts, host) = (self.hosts(), self.hosts().locate(root).0);
        let ranks = Ranks::OneOfEachHost { hosts, index: 0, root: Some((host, root)) };
        let group = Group::new(self.host(), hosts.count(), ranks);
        (group.rank(group.me) == self.rank()).then_some((group, host))
    }

    /// The `index`th rank of each host, or its last if it has fewer. This rank must be one of them.
    pub(crate) fn one_of_each_host(&self, index: usize) -> Group<'_> {
        let hosts = self.hosts();
        Group::new(self.host(), hosts.count(), Ranks::OneOfEachHost { hosts, index, root: None })
    }

    /// For a team that is not flat: this rank's groups below the highest level, and that one if this rank is in it.
    pub(crate) fn levels_and_top(&self, order: Order) -> (Vec<Level<'_>>, Option<Group<'_>>) {
        let mut levels = self.levels(0, order);
        let top = match self.is_on_one_host() {
            true => levels.pop_if(|level| level.starts[level.group.size] - level.starts[0] == self.hosts().size()),
            false => return (levels, self.heads(0).map(|(heads, _)| heads)),
        };
        (levels, top.map(|level| level.group))
    }

    /// The team with its `cores` in place of hosts, if that serves a reduction of `bytes`: the ranks of a core then reduce
    /// in its cache, and only one result crosses to the others.
    pub(crate) fn by_core(&self, cores: &[u32], tuning: &Tuning, bytes: usize) -> Option<Team> {
        let suits = self.crowded && self.is_on_one_host() && cores.len() == self.size() as usize;
        let hosts = (suits && bytes >= tuning.long_vector).then(|| Hosts::of(self.size(), |it| cores[it as usize]))?;
        (2..=tuning.few_cores.min(cores.len() / 2)).contains(&hosts.count()).then(|| {
            let hierarchy = Hierarchy::with_tuning(self.rank(), hosts, |_| Location::default(), tuning);
            Team { hierarchy: Arc::new(hierarchy), slot_bytes: 0, ..*self }
        })
    }
}
