//! The processes that this one can talk to: where each runs, and which are lost.

pub(crate) mod links;
mod loss;
mod other_jobs;

use rankwire_bootstrap::HostMap;
use rankwire_hardware::Location;
use rankwire_transport::PeerId;

pub(crate) use loss::{completion, lost};
pub(crate) use other_jobs::{ConnectionState, ForeignPeer, Hold, Name, OtherJobs};

/// Where the ranks of a job run. All ranks must be given the same, but for `rank`, `cores` and `locations`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Placement {
    /// With a rank in it, this names a process anywhere.
    pub job: u64,
    /// This process's rank.
    pub rank: u32,
    /// The number of each rank's host.
    pub hosts: HostMap,
    /// Ranks of this host in rising order, and where in it each runs. One that is left out may run anywhere in it.
    pub locations: Vec<(u32, Location)>,
    /// There are more ranks than cores.
    pub is_crowded: bool,
    /// How many cores the job has on this host; 0 if that is not known.
    pub cores: u32,
    /// Every rank's host has a GPU's driver.
    pub has_gpus: bool,
    /// The launcher's number for rank 0, which is above 0 in a spawned job.
    pub first_number: u32,
}

impl Placement {
    /// `rank` of `size` on one host that has cores enough.
    pub fn new(job: u64, rank: u32, size: u32) -> Self {
        Self { job, rank, hosts: HostMap::one_host(size), ..Self::default() }
    }
}

/// The ranks of this process's job, which are the first peers, and the processes of other jobs after them.
pub(crate) struct Peers {
    job: u64,
    pub me: PeerId,
    size: u32,
    hosts: HostMap,
    /// Those of the peers after the job's.
    foreign_hosts: Vec<u32>,
    /// This process's.
    host: u32,
    span_hosts: bool,
    place_on_host: (usize, usize),
    locations: Vec<(u32, Location)>,
    is_crowded: bool,
    cores: u32,
    has_gpus: bool,
    pub others: OtherJobs,
}

impl Peers {
    pub fn new(placement: Placement) -> Self {
        let Placement { job, rank, hosts, locations, is_crowded, cores, has_gpus, first_number } = placement;
        let (size, host, span_hosts) = (hosts.ranks(), hosts.host_of(rank), hosts.is_spread());
        let place_on_host =
            (hosts.ranks_on(host).take_while(|&other| other < rank).count(), hosts.ranks_on(host).count());
        let (others, foreign_hosts) = (OtherJobs::new(size, first_number), Vec::new());
        Self {
            job,
            me: PeerId(rank),
            size,
            hosts,
            foreign_hosts,
            host,
            span_hosts,
            place_on_host,
            locations,
            is_crowded,
            cores,
            has_gpus,
            others,
        }
    }

    pub fn name(&self) -> Name {
        Name { job: self.job, rank: self.me.0 }
    }

    /// The ranks of this process's job.
    pub fn of_job(&self) -> impl ExactSizeIterator<Item = PeerId> + use<> {
        (0..self.size).map(PeerId)
    }

    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.is_crowded
    }

    pub fn cores(&self) -> u32 {
        self.cores
    }

    #[inline(always)]
    pub fn has_gpus(&self) -> bool {
        self.has_gpus
    }

    /// Adds the processes of a new job connection, which run on `hosts`.
    pub fn add_connection(&mut self, peers: Vec<ForeignPeer>, hosts: Vec<u32>) {
        self.others.add_connection(peers);
        self.span_hosts |= hosts.iter().any(|&host| host != self.host);
        self.foreign_hosts.extend(hosts);
    }

    /// Whether the known processes are on more than one host.
    pub fn span_hosts(&self) -> bool {
        self.span_hosts
    }

    /// The number of the host of `peer`.
    pub fn host_of(&self, peer: PeerId) -> u32 {
        peer.0
            .checked_sub(self.size)
            .map_or_else(|| self.hosts.host_of(peer.0), |index| self.foreign_hosts[index as usize])
    }

    /// The ranks of this job on this host, in rising order.
    pub fn neighbors(&self) -> impl Iterator<Item = PeerId> {
        self.hosts.ranks_on(self.host).map(PeerId)
    }

    /// Where the ranks of this job are.
    pub fn host_map(&self) -> &HostMap {
        &self.hosts
    }

    /// The host of each of `peers`, or nothing if all known processes share one.
    pub fn hosts_of(&self, peers: impl Iterator<Item = PeerId>) -> Vec<u32> {
        peers.map_while(|peer| self.span_hosts.then(|| self.host_of(peer))).collect()
    }

    pub fn is_on_this_host(&self, peer: PeerId) -> bool {
        !self.span_hosts || self.host_of(peer) == self.host
    }

    /// Whether `peer` is a rank of this job on this host.
    pub fn is_neighbor(&self, peer: PeerId) -> bool {
        peer.0 < self.size && self.is_on_this_host(peer)
    }

    /// Where in this host `peer` ran when MPI started. All ranks of this job on this host give the same answer, which
    /// names no part for a process of another host or job.
    pub fn location(&self, peer: PeerId) -> Location {
        let found = self.locations.binary_search_by_key(&peer.0, |&(rank, _)| rank);
        found.map_or_else(|_| Location::default(), |index| self.locations[index].1)
    }

    /// This rank's place among its job's on this host, and how many those are.
    pub fn place_on_host(&self) -> (usize, usize) {
        self.place_on_host
    }

    /// How many of this host's ranks share a core, or 1.
    pub fn ranks_per_core(&self) -> u32 {
        if self.is_crowded { (self.place_on_host.1 as u32).div_ceil(self.cores().max(1)).max(1) } else { 1 }
    }

    /// The preferred core of each of `peers`, or nothing unless all of them work out the same: in one job on one crowded
    /// host.
    pub fn preferred_cores(&self, peers: impl Iterator<Item = PeerId>) -> Vec<u32> {
        if !self.is_crowded || self.hosts.is_spread() {
            return Vec::new();
        }
        let core =
            |peer: PeerId| rankwire_bootstrap::preferred_core(peer.index(), self.size as usize, self.cores as usize);
        peers.map(|peer| (peer.0 < self.size).then(|| core(peer) as u32)).collect::<Option<_>>().unwrap_or_default()
    }
}
