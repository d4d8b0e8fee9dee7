//! Which ranks share a host.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::ops::Range;

/// The hosts of a group's ranks, numbered in the order of their first ranks.
///
/// A rank's *position* is its place when the ranks are sorted by host. For ranks in blocks of one size, or dealt to the
/// hosts in turn, this takes no memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts {
    size: usize,
    count: usize,
    fewest: usize,
    most: usize,
    order: Order,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Order {
    /// The hosts get `run` ranks each, in turn, until none is left.
    Dealt { run: usize },
    /// Each host's first position, and the end. The other two are empty if each rank is its own position.
    Listed { starts: Vec<u32>, ranks: Vec<u32>, positions: Vec<u32> },
}

impl Hosts {
    /// `size` ranks on one host.
    pub fn one(size: u32) -> Hosts {
        Hosts::dealt(size, size, 1)
    }

    /// `size` ranks of which up to `count` hosts get `run` at a time, in turn.
    pub fn dealt(size: u32, run: u32, count: u32) -> Hosts {
        let (size, run) = (size as usize, run.max(1) as usize);
        let count = size.div_ceil(run).min(count as usize).max(1);
        let mut hosts = Hosts { size, count, fewest: 0, most: 0, order: Order::Dealt { run } };
        (hosts.fewest, hosts.most) = (hosts.positions(count - 1).len(), hosts.positions(0).len());
        hosts
    }

    /// `host_of` gives any number that identifies a rank's host.
    pub fn of(size: u32, host_of: impl Fn(u32) -> u32) -> Hosts {
        let run = (1..size).find(|&rank| host_of(rank) != host_of(0)).unwrap_or(size).max(1);
        let mut seen = BTreeSet::new();
        let count = (0..size).step_by(run as usize).take_while(|&rank| seen.insert(host_of(rank))).count() as u32;
        if (0..size).all(|rank| host_of(rank) == host_of(rank / run % count * run)) {
            return Hosts::dealt(size, run, count);
        }
        let mut firsts = BTreeMap::new();
        let first_of: Vec<u32> = (0..size).map(|rank| *firsts.entry(host_of(rank)).or_insert(rank)).collect();
        let mut ranks: Vec<u32> = (0..size).collect();
        ranks.sort_by_key(|&rank| first_of[rank as usize]);
        let mut positions = alloc::vec![0; ranks.len()];
        (0..).zip(&ranks).for_each(|(position, &rank)| positions[rank as usize] = position);
        let is_first = |&position: &u32| ranks.get(position as usize).is_none_or(|&it| first_of[it as usize] == it);
        let starts: Vec<u32> = (0..=size).filter(is_first).collect();
        if ranks.is_sorted() {
            (ranks, positions) = (Vec::new(), Vec::new());
        }
        let sizes = || starts.windows(2).map(|host| (host[1] - host[0]) as usize);
        let (fewest, most) = (sizes().min().unwrap_or(0), sizes().max().unwrap_or(0));
        let (size, count) = (size as usize, firsts.len());
        Hosts { size, count, fewest, most, order: Order::Listed { starts, ranks, positions } }
    }

    /// How many ranks there are.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// The ranks on the emptiest host.
    pub(crate) fn fewest(&self) -> usize {
        self.fewest
    }

    /// The ranks on the fullest host.
    pub(crate) fn most(&self) -> usize {
        self.most
    }

    /// Whether each rank is its own position.
    pub(crate) fn are_consecutive(&self) -> bool {
        match &self.order {
            Order::Dealt { run } => self.count == 1 || run * self.count >= self.size,
            Order::Listed { ranks, .. } => ranks.is_empty(),
        }
    }

    /// The first position of `host`, which may be one past the last.
    pub(crate) fn start(&self, host: usize) -> usize {
        match &self.order {
            Order::Dealt { run } => {
                let turn = run * self.count;
                self.size / turn * run * host + (self.size % turn).min(run * host)
            }
            Order::Listed { starts, .. } => starts[host] as usize,
        }
    }

    pub(crate) fn positions(&self, host: usize) -> Range<usize> {
        self.start(host)..self.start(host + 1)
    }

    /// The host that has `position`.
    pub(crate) fn at(&self, position: usize) -> usize {
        let bits = (0..=self.count.ilog2()).rev().map(|bit| 1 << bit);
        bits.fold(
            0,
            |host, bit| if host + bit < self.count && self.start(host + bit) <= position { host + bit } else { host },
        )
    }

    /// The `index`th rank of `host`.
    pub(crate) fn rank(&self, host: usize, index: usize) -> u32 {
        match &self.order {
            Order::Dealt { run } => ((index / run * self.count + host) * run + index % run) as u32,
            Order::Listed { starts, ranks, .. } => {
                let position = starts[host] + index as u32;
                ranks.get(position as usize).copied().unwrap_or(position)
            }
        }
    }

    /// The inverse of [`Hosts::rank`].
    pub(crate) fn locate(&self, rank: u32) -> (usize, usize) {
        match &self.order {
            Order::Dealt { run } => {
                let rank = rank as usize;
                (rank / run % self.count, rank / (run * self.count) * run + rank % run)
            }
            Order::Listed { starts, positions, .. } => {
                let position = positions.get(rank as usize).copied().unwrap_or(rank);
                let host = starts.partition_point(|&start| start <= position) - 1;
                (host, (position - starts[host]) as usize)
            }
        }
    }

    pub(crate) fn ranks_on(&self, host: usize) -> impl Iterator<Item = u32> {
        (0..self.positions(host).len()).map(move |index| self.rank(host, index))
    }

    /// The rank at each position.
    pub(crate) fn ranks(&self) -> impl Iterator<Item = usize> {
        (0..self.count).flat_map(|host| self.ranks_on(host)).map(|rank| rank as usize)
    }

    /// How many consecutive ranks a host gets at a time, if they are dealt in turn.
    pub(crate) fn run(&self) -> Option<usize> {
        if let Order::Dealt { run } = self.order { Some(run) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_those_of_a_stable_sort_by_host() {
        let mut rng = fastrand::Rng::with_seed(1);
        for trial in 0..2000 {
            let (size, run, count) = (rng.u32(1..40), rng.u32(1..6), rng.u32(1..6));
            let is_dealt = trial % 3 == 0;
            let number = |rank| if is_dealt { 9 - rank / run % count } else { rng.u32(..count) };
            let mut numbers: Vec<u32> = (0..size).map(number).collect();
            if trial % 3 == 1 {
                numbers.sort_unstable();
            }
            let hosts = Hosts::of(size, |rank| numbers[rank as usize]);
            assert!(!is_dealt || hosts.run().is_some(), "{numbers:?}");
            let mut sorted = Vec::from_iter(0..size as usize);
            sorted.sort_by_key(|&rank| numbers.iter().position(|&number| number == numbers[rank]));
            assert_eq!(Vec::from_iter(hosts.ranks()), sorted, "{numbers:?}");
            assert_eq!(hosts.are_consecutive(), sorted.is_sorted());
            let each = Vec::from_iter(sorted.chunk_by(|&a, &b| numbers[a] == numbers[b]));
            let sizes = || each.iter().map(|ranks| ranks.len());
            assert_eq!((hosts.count, Some(hosts.fewest), Some(hosts.most)), (each.len(), sizes().min(), sizes().max()));
            for (host, ranks) in each.iter().enumerate() {
                assert!(ranks.iter().enumerate().all(|(index, &rank)| hosts.locate(rank as u32) == (host, index)));
                assert!(hosts.positions(host).all(|position| hosts.at(position) == host));
            }
        }
    }
}
