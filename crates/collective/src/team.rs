//! Who takes part in a collective, and the subsets of them that an algorithm runs on.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use crate::Peer;
use crate::tuning::Tuning;

/// The ranks of a communicator. All ranks of a group give the same team, but for `rank`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Team {
    /// The rank to plan for.
    pub rank: u32,
    /// How many ranks its group has.
    pub size: u32,
    /// How many ranks the remote group has, on an intercommunicator.
    pub remote_size: Option<u32>,
    /// For each rank of the own group, any number that identifies its host; empty when all share one.
    pub hosts: Vec<u32>,
    /// Whether there are more ranks than cores, so that each dependent round costs a context switch.
    pub crowded: bool,
    /// The longest note of a [`Step::Signal`](crate::Step::Signal), or 0 for no slots. Intercommunicators use none.
    pub slot_bytes: usize,
}

impl Team {
    /// An intracommunicator on one host, with a core for each rank and no slots.
    pub fn new(rank: u32, size: u32) -> Team {
        Team { rank, size, remote_size: None, hosts: Vec::new(), crowded: false, slot_bytes: 0 }
    }

    pub(crate) fn everyone(&self) -> Group {
        let slot_bytes = if self.is_on_one_host() { self.usable_slot_bytes() } else { 0 };
        Group { me: self.rank as usize, size: self.size as usize, ranks: None, slot_bytes }
    }

    fn is_on_one_host(&self) -> bool {
        self.hosts.iter().all(|&host| host == self.hosts[0])
    }

    fn usable_slot_bytes(&self) -> usize {
        if self.remote_size.is_some() { 0 } else { self.slot_bytes }
    }

    /// The team with its `cores` in place of hosts, if that serves a reduction of `bytes`: the ranks of a core then reduce
    /// in its cache, and only one result crosses to the others.
    pub(crate) fn by_core(&self, cores: &[u32], tuning: &Tuning, bytes: usize) -> Option<Team> {
        let suits = self.crowded && self.is_on_one_host() && cores.len() == self.size as usize;
        let count = (suits && bytes >= tuning.long_vector).then(|| BTreeSet::from_iter(cores).len())?;
        let is_shared = (2..=tuning.few_cores.min(cores.len() / 2)).contains(&count);
        is_shared.then(|| Team { hosts: cores.to_vec(), slot_bytes: 0, ..*self })
    }

    /// Splits the team by host, with `root` leading its own. `None` if that leaves only one level, or if it would
    /// disturb the order of ranks and `keep_order` forbids that.
    pub(crate) fn hierarchy(&self, root: usize, keep_order: bool) -> Option<Hierarchy> {
        let mut seen = BTreeSet::new();
        let leaders: Vec<u32> = (0..)
            .zip(&self.hosts)
            .filter(|&(_, host)| seen.insert(host))
            .map(|(first, &host)| if host == self.hosts[root] { root as u32 } else { first })
            .collect();
        let runs = self.hosts.chunk_by(|a, b| a == b).count();
        if leaders.len() <= 1 || leaders.len() == self.hosts.len() || (keep_order && runs > leaders.len()) {
            return None;
        }
        let is_here = |rank: &u32| self.hosts[*rank as usize] == self.hosts[self.rank as usize];
        let here: Vec<u32> = (0..self.size).filter(is_here).collect();
        let leader = leaders.iter().find(|rank| is_here(rank))?;
        Some(Hierarchy {
            leader: here.iter().position(|rank| rank == leader)?,
            root: leaders.iter().position(|&rank| rank as usize == root)?,
            host: Group { slot_bytes: self.usable_slot_bytes(), ..Group::of(here, self.rank)? },
            leaders: Group::of(leaders, self.rank),
        })
    }
}

/// A team as two levels.
pub(crate) struct Hierarchy {
    /// The ranks of this host.
    pub host: Group,
    /// The member of `host` that leads it.
    pub leader: usize,
    /// One rank of each host, if this rank is among them.
    pub leaders: Option<Group>,
    /// The member of `leaders` that is the root.
    pub root: usize,
}

/// Some ranks of the own group, this one included, numbered from 0 as members.
pub(crate) struct Group {
    pub me: usize,
    pub size: usize,
    /// The rank of each member; `None` when they are equal.
    ranks: Option<Vec<u32>>,
    /// Zero unless the members are exactly the ranks of one host.
    pub slot_bytes: usize,
}

impl Group {
    fn of(ranks: Vec<u32>, own: u32) -> Option<Group> {
        let me = ranks.iter().position(|&rank| rank == own)?;
        Some(Group { me, size: ranks.len(), ranks: Some(ranks), slot_bytes: 0 })
    }

    pub fn rank(&self, member: usize) -> u32 {
        self.ranks.as_ref().map_or(member as u32, |ranks| ranks[member])
    }

    pub fn peer(&self, member: usize) -> Peer {
        Peer::Local(self.rank(member))
    }

    /// The member `distance` places further round the ring.
    pub fn after(&self, distance: usize) -> usize {
        (self.me + distance) % self.size
    }

    /// The member `distance` places back round the ring.
    pub fn before(&self, distance: usize) -> usize {
        (self.me + self.size - distance) % self.size
    }

    /// The other members, starting after this one so that they are not all served in one order.
    pub fn others(&self) -> impl Iterator<Item = usize> + Clone {
        (1..self.size).map(|distance| self.after(distance))
    }

    /// The group less one member; `None` on that member.
    pub fn without(&self, member: usize) -> Option<Group> {
        let rest = (0..self.size).filter(|&other| other != member);
        Group::of(rest.map(|other| self.rank(other)).collect(), self.rank(self.me))
    }
}
