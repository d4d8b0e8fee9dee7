//! How a group's ranks nest in caches, sockets and hosts.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use super::Hosts;
use crate::tuning::Tuning;

/// Where on its host a rank runs. Ranks of which that is not known all give the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// Any number that identifies its socket.
    pub socket: u32,
    /// The same for its last-level cache, within the socket.
    pub cache: u32,
}

/// What one rank knows of where its group runs: the host of every rank, and the levels inside its own host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hierarchy {
    pub(super) rank: u32,
    pub(super) hosts: Hosts,
    /// By cache and socket.
    pub(super) nesting: Nesting,
    /// With only consecutive ranks in a unit, where `nesting` is not so.
    pub(super) in_rank_order: Option<Nesting>,
    /// The host's ranks, in an order in which those that lie half the list apart are the nearest. Halving and doubling
    /// send the most data that far.
    pub(super) interleaved: Vec<u32>,
}

/// A host's ranks, grouped into ever larger units. The first rank of a unit leads it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Nesting {
    pub ranks: Vec<u32>,
    /// For each level, where its units start in `ranks`, and the end. The last level's one unit is the host.
    pub levels: Vec<Vec<usize>>,
}

/// The heads of the units that make up one unit of the next level.
pub(super) struct Siblings {
    pub level: usize,
    /// Where their units start in [`Nesting::ranks`], and the end.
    pub starts: Vec<usize>,
    pub ranks: Vec<u32>,
}

impl Hierarchy {
    /// For `rank`, which must be one of those of `hosts`. `location_of` is asked only about the ranks of its host.
    pub fn new(rank: u32, hosts: Hosts, location_of: impl Fn(u32) -> Location) -> Hierarchy {
        Hierarchy::with_tuning(rank, hosts, location_of, &Tuning::DEFAULT)
    }

    pub(crate) fn with_tuning(rank: u32, hosts: Hosts, location_of: impl Fn(u32) -> Location, tuning: &Tuning) -> Self {
        let host = hosts.locate(rank).0;
        let is_few = hosts.positions(host).len() <= tuning.few_ranks;
        let located = |rank| (rank, if is_few { Location::default() } else { location_of(rank) });
        let in_order: Vec<(u32, Location)> = hosts.ranks_on(host).map(located).collect();
        let (mut sockets, mut caches, mut sorted) = (BTreeMap::new(), BTreeMap::new(), in_order.clone());
        for &(rank, location) in &in_order {
            sockets.entry(location.socket).or_insert(rank);
            caches.entry(location).or_insert(rank);
        }
        sorted.sort_by_cached_key(|(_, location)| (sockets[&location.socket], caches[location]));
        let nesting = Nesting::new(&sorted, tuning);
        let nesting = if nesting.levels.len() > 1 { nesting } else { Nesting::new(&in_order, tuning) };
        let in_rank_order = (!nesting.ranks.is_sorted()).then(|| Nesting::new(&in_order, tuning));
        Hierarchy { rank, hosts, interleaved: nesting.interleaved(), nesting, in_rank_order }
    }

    /// How many levels this host has.
    pub fn depth(&self) -> usize {
        self.nesting.levels.len()
    }

    /// Whether all ranks are one group on one host.
    pub fn is_one_group(&self) -> bool {
        self.hosts.count() == 1 && self.depth() <= 1
    }

    /// The ranks of this host.
    pub fn host(&self) -> &[u32] {
        &self.nesting.ranks
    }

    /// The ranks of the group that this rank is in at each level, as far up as it leads. These groups share slots.
    pub fn groups(&self) -> impl Iterator<Item = Vec<u32>> {
        self.nesting.siblings(self.rank, self.nesting.ranks[0]).map(|siblings| siblings.ranks)
    }
}

impl Nesting {
    fn new(ranks: &[(u32, Location)], tuning: &Tuning) -> Nesting {
        let (mut units, mut levels) = (Vec::from_iter(0..ranks.len()), Vec::new());
        let shares: [fn(Location, Location) -> bool; 3] = [|a, b| a == b, |a, b| a.socket == b.socket, |_, _| true];
        for share in shares {
            loop {
                let groups = || units.chunk_by(|&a, &b| share(ranks[a].1, ranks[b].1));
                let joined: Vec<usize> = groups().flat_map(|group| first_of_each_part(group, tuning)).collect();
                if joined.len() == units.len() {
                    break;
                }
                levels.push(joined.iter().copied().chain([ranks.len()]).collect());
                units = joined;
            }
        }
        Nesting { ranks: ranks.iter().map(|&(rank, _)| rank).collect(), levels }
    }

    fn unit(&self, level: usize, index: usize) -> Range<usize> {
        let starts = &self.levels[level];
        let next = starts.partition_point(|&start| start <= index);
        starts[next - 1]..starts[next]
    }

    /// The groups of `rank`, from the lowest up, when `root` heads all the units that it is in.
    pub fn siblings(&self, rank: u32, root: u32) -> impl Iterator<Item = Siblings> {
        let find = |rank| self.ranks.iter().position(|&other| other == rank);
        let (own, root) = (find(rank).unwrap_or(0), find(root));
        (0..self.levels.len()).map_while(move |level| {
            let unit = self.unit(level, own);
            let starts: Vec<usize> = match level {
                0 => (unit.start..=unit.end).collect(),
                _ => self.levels[level - 1].iter().copied().filter(|&it| unit.start <= it && it <= unit.end).collect(),
            };
            let head = |part: &[usize]| root.filter(|root| (part[0]..part[1]).contains(root)).unwrap_or(part[0]);
            let ranks: Vec<u32> = starts.windows(2).map(|part| self.ranks[head(part)]).collect();
            ranks.contains(&rank).then_some(Siblings { level, starts, ranks })
        })
    }

    fn interleaved(&self) -> Vec<u32> {
        let mut indices = Vec::from_iter(0..self.ranks.len());
        // A stable sort for each level, from the top, by how far into its unit a rank's part of it starts.
        for level in (0..self.levels.len()).rev() {
            let part = |index| if level == 0 { index } else { self.unit(level - 1, index).start };
            indices.sort_by_cached_key(|&index| part(index) - self.unit(level, index).start);
        }
        indices.into_iter().map(|index| self.ranks[index]).collect()
    }
}

/// A group that is too large to share slots is cut into even parts, which another level joins.
fn first_of_each_part(group: &[usize], tuning: &Tuning) -> impl Iterator<Item = usize> {
    let parts = if group.len() <= tuning.slot_ranks { 1 } else { group.len().div_ceil(tuning.slot_ranks / 2) };
    (0..parts).map(move |part| group[part * group.len() / parts])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(rank: u32, size: u32, location_of: impl Fn(u32) -> Location) -> Vec<Vec<u32>> {
        Hierarchy::new(rank, Hosts::one(size), location_of).groups().collect()
    }

    #[test]
    fn levels_follow_caches_and_sockets_and_vanish_where_they_divide_nothing() {
        let blocks = |rank| Location { socket: rank / 8, cache: rank / 4 };
        assert_eq!(groups(8, 16, blocks), [vec![8, 9, 10, 11], vec![8, 12], vec![0, 8]]);
        assert_eq!(groups(12, 16, blocks), [vec![12, 13, 14, 15], vec![8, 12]]);
        assert_eq!(groups(1, 10, |rank| Location { socket: rank % 2, cache: 0 }), [vec![1, 3, 5, 7, 9], vec![0, 1]]);
        assert_eq!(groups(1, 12, |rank| Location { socket: 0, cache: rank }), [Vec::from_iter(0..12)]);
        assert_eq!(groups(5, 8, blocks), [Vec::from_iter(0..8)]);
    }

    #[test]
    fn no_group_is_too_large_for_slots() {
        for (size, depth) in [(1, 0), (32, 1), (33, 2), (256, 2), (1024, 3)] {
            let groups = groups(0, size, |_| Location::default());
            assert!(groups.len() == depth && groups.iter().all(|group| group.len() <= 32), "{groups:?}");
        }
    }

    #[test]
    fn ranks_that_are_far_apart_when_interleaved_share_a_cache() {
        let hierarchy = Hierarchy::new(0, Hosts::one(16), |rank| Location { socket: rank / 8, cache: rank / 4 });
        assert_eq!(hierarchy.interleaved, [0, 8, 4, 12, 1, 9, 5, 13, 2, 10, 6, 14, 3, 11, 7, 15]);
    }
}
