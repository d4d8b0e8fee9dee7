//! Which host each rank is on, in a size that does not grow with a job that is placed regularly.

use serde::{Deserialize, Serialize};

/// Consecutive ranks that are dealt to consecutive hosts, so many at a time, round and round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Run {
    start: u32,
    end: u32,
    first_host: u32,
    hosts: u32,
    at_a_time: u32,
}

impl Run {
    /// The longest that begins at `start`.
    fn longest(hosts: &[u32], start: usize) -> Self {
        let (rest, first_host) = (&hosts[start..], hosts[start]);
        let at_a_time = rest.iter().take_while(|&&host| host == first_host).count();
        let turns = rest.chunks(at_a_time).zip(first_host..).take_while(|(turn, host)| turn[0] == *host).count();
        let start = start as u32;
        let run = Self { start, end: start, first_host, hosts: turns as u32, at_a_time: at_a_time as u32 };
        let length = (start..).zip(rest).take_while(|&(rank, &host)| run.host_of(rank) == host).count();
        Self { end: start + length as u32, ..run }
    }

    fn host_of(self, rank: u32) -> u32 {
        self.first_host + (rank - self.start) / self.at_a_time % self.hosts
    }

    fn ranks_on(self, host: u32) -> impl Iterator<Item = u32> {
        let turn = host.checked_sub(self.first_host).filter(|&turn| turn < self.hosts);
        let first = turn.map_or(self.end, |turn| self.start + turn * self.at_a_time);
        let starts = (first..self.end).step_by(self.hosts as usize * self.at_a_time as usize);
        starts.flat_map(move |start| start..self.end.min(start + self.at_a_time))
    }
}

/// The number of each rank's host. It is collected from those numbers, in order of rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostMap(Vec<Run>);

impl HostMap {
    /// So many ranks on host 0.
    pub fn one_host(ranks: u32) -> Self {
        Self(vec![Run { start: 0, end: ranks, first_host: 0, hosts: 1, at_a_time: ranks.max(1) }])
    }

    /// How many ranks there are.
    pub fn ranks(&self) -> u32 {
        self.0.last().map_or(0, |run| run.end)
    }

    /// The host of `rank`, which must be below [`ranks`](Self::ranks).
    pub fn host_of(&self, rank: u32) -> u32 {
        self.0[self.0.partition_point(|run| run.end <= rank)].host_of(rank)
    }

    /// The ranks of `host`, in rising order.
    pub fn ranks_on(&self, host: u32) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(move |run| run.ranks_on(host))
    }

    /// How many ranks a host gets at a time, and how many hosts there are, if all ranks are dealt out like that.
    pub fn dealing(&self) -> Option<(u32, u32)> {
        if let [run] = self.0[..] { Some((run.at_a_time, run.hosts)) } else { None }
    }

    /// Whether there are several hosts.
    pub fn is_spread(&self) -> bool {
        self.0.len() > 1 || self.0.iter().any(|run| run.hosts > 1)
    }

    /// Whether it gives a host for each of so many `ranks`.
    pub(crate) fn covers(&self, ranks: u32) -> bool {
        let follows = |end, run: &Run| (run.start == end && run.hosts > 0 && run.at_a_time > 0).then_some(run.end);
        self.0.iter().try_fold(0, follows) == Some(ranks)
    }
}

impl FromIterator<u32> for HostMap {
    fn from_iter<I: IntoIterator<Item = u32>>(hosts: I) -> Self {
        let (hosts, mut map) = (Vec::from_iter(hosts), Self::default());
        while (map.ranks() as usize) < hosts.len() {
            map.0.push(Run::longest(&hosts, map.ranks() as usize));
        }
        map
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_placement_of_up_to_seven_ranks_on_three_hosts_agrees_with_a_table() {
        for (size, number) in (1..=7).flat_map(|size| (0..3_u32.pow(size)).map(move |number| (size, number))) {
            let table: Vec<u32> = (0..size).map(|rank| number / 3_u32.pow(rank) % 3).collect();
            let map = HostMap::from_iter(table.iter().copied());
            assert!(map.covers(size) && (0..size).map(|rank| map.host_of(rank)).eq(table.iter().copied()), "{table:?}");
            if let Some((at_a_time, hosts)) = map.dealing() {
                assert!((0..size).all(|rank| table[rank as usize] == table[0] + rank / at_a_time % hosts), "{table:?}");
            }
            assert_eq!(map.is_spread(), table.iter().any(|&host| host != table[0]), "{table:?}");
            for host in 0..4 {
                assert!(map.ranks_on(host).eq((0..size).filter(|&rank| table[rank as usize] == host)), "{table:?}");
            }
        }
    }

    #[test]
    fn filling_hosts_or_dealing_to_them_takes_one_run() {
        for host_of in [|rank: u32| rank / 128, |rank: u32| rank % 782, |rank: u32| rank / 4 % 782] {
            assert_eq!(HostMap::from_iter((0..100_000).map(host_of)).0.len(), 1);
        }
    }
}
