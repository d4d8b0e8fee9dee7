//! The simulated cluster: its shape, and what each step is assumed to cost. Times are in nanoseconds.
//!
//! The hosts have two EPYC sockets of the third generation and one InfiniBand HDR adapter. `docs/performance.md` says
//! where the figures come from.

/// What a message costs between two ranks whose smallest common part of the cluster is this one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    /// From when a message leaves until it can be seen.
    pub latency: f64,
    /// The processor's time for a message, at each end.
    pub gap: f64,
    /// For each byte: the receiver's time inside a host, and the adapters' time between hosts.
    pub per_byte: f64,
}

/// Cores that share an L3 cache.
pub const CACHE: Level = Level { latency: 25.0, gap: 30.0, per_byte: 1.0 / 16.0 };
/// Caches of one socket.
pub const SOCKET: Level = Level { latency: 110.0, gap: 50.0, per_byte: 1.0 / 10.0 };
/// Sockets of one host.
pub const HOST: Level = Level { latency: 200.0, gap: 80.0, per_byte: 1.0 / 6.0 };
/// Hosts, whose switches are never the limit.
pub const NETWORK: Level = Level { latency: 1100.0, gap: 150.0, per_byte: 1.0 / 24.0 };

/// An adapter's time for a message. It serves all ranks of its host in turn, in each direction.
pub const ADAPTER_GAP: f64 = 10.0;
/// For each byte that a core copies, which includes those that it writes to shared memory.
pub const COPY: f64 = 1.0 / 16.0;
/// For each byte of a reduction's result.
pub const REDUCE: f64 = 1.0 / 10.0;
/// That of the transports `shm` and `verbs`.
pub const EAGER_LIMIT: usize = 64 << 10;

/// How many of each part the next larger one has. Ranks fill the cores in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cluster {
    /// In the job.
    pub hosts: usize,
    /// In a host.
    pub sockets: usize,
    /// In a socket.
    pub caches: usize,
    /// In a cache.
    pub cores: usize,
}

impl Cluster {
    /// Hosts of 128 ranks.
    pub const fn of(hosts: usize) -> Self {
        Self { hosts, sockets: 2, caches: 8, cores: 8 }
    }

    /// How many ranks a host has.
    pub const fn ranks_per_host(self) -> usize {
        self.sockets * self.caches * self.cores
    }

    /// How many ranks the job has.
    pub const fn ranks(self) -> usize {
        self.hosts * self.ranks_per_host()
    }

    pub(crate) fn host(self, rank: usize) -> usize {
        rank / self.ranks_per_host()
    }

    pub(crate) fn between(self, first: usize, second: usize) -> &'static Level {
        let share = |ranks| first / ranks == second / ranks;
        match () {
            () if share(self.cores) => &CACHE,
            () if share(self.cores * self.caches) => &SOCKET,
            () if share(self.ranks_per_host()) => &HOST,
            () => &NETWORK,
        }
    }
}
