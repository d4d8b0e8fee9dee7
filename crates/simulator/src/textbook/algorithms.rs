//! The time of each textbook algorithm, as a formula in the costs. Lengths are in bytes, and sizes are powers of two.

use crate::costs::{ADAPTER_GAP, CACHE, COPY, Cluster, EAGER_LIMIT, HOST, Level, NETWORK, SOCKET};

/// The radices that are tried for trees and exchanges.
const RADICES: [usize; 5] = [2, 4, 8, 16, 32];

/// The ranks that differ only at one level of the cluster.
#[derive(Clone, Copy)]
struct Stage {
    level: Level,
    size: usize,
    /// How many ranks of a host use its adapter at once.
    sharers: f64,
}

impl Stage {
    fn is_network(self) -> bool {
        self.level == NETWORK
    }

    fn adapter(self, bytes: f64) -> f64 {
        if self.is_network() { self.sharers * (ADAPTER_GAP + bytes * NETWORK.per_byte) } else { 0.0 }
    }

    /// The sender's time for a message.
    fn send(self, bytes: f64) -> f64 {
        self.level.gap + if self.is_network() { 0.0 } else { bytes * COPY }
    }

    /// The receiver's, with `extra` for each byte.
    fn receive(self, bytes: f64, extra: f64) -> f64 {
        self.level.gap + bytes * (extra + if self.is_network() { 0.0 } else { self.level.per_byte })
    }

    /// Until the receiver sees a message's data begin. A long one is announced and asked for first.
    fn delay(self, bytes: f64) -> f64 {
        let Level { latency, gap, .. } = self.level;
        gap + latency + if bytes > 4.0 * EAGER_LIMIT as f64 { 2.0 * (latency + 2.0 * gap) } else { 0.0 }
    }

    /// One rank sends to `count` others.
    fn spread(self, count: usize, bytes: f64) -> f64 {
        let before = (count - 1) as f64 * self.send(bytes).max(self.adapter(bytes));
        before + self.delay(bytes) + self.adapter(bytes) + self.receive(bytes, 0.0)
    }

    /// `count` ranks send to one.
    fn collect(self, count: usize, bytes: f64, extra: f64) -> f64 {
        let (adapter, receive) = (self.adapter(bytes), self.receive(bytes, extra));
        self.delay(bytes) + adapter + receive + (count - 1) as f64 * adapter.max(receive)
    }

    /// Each rank sends to `count` others and receives from as many.
    fn trade(self, count: usize, bytes: f64, extra: f64) -> f64 {
        self.collect(count, bytes, extra).max(count as f64 * (self.send(bytes) + self.receive(bytes, extra)))
    }

    /// Rounds of one radix, whichever is best. `round` is given its radix, and the ranks that earlier rounds have joined.
    fn rounds(self, radices: &[usize], round: impl Fn(usize, f64) -> f64) -> f64 {
        let time = |&radix: &usize| {
            let joined = std::iter::successors(Some(1), |joined| Some(joined * radix));
            let joined = joined.take_while(|&joined| joined < self.size);
            joined.map(|joined| round(radix.min(self.size / joined), joined as f64)).sum()
        };
        radices.iter().map(time).fold(f64::INFINITY, f64::min)
    }
}

/// The ranks that an algorithm runs on, by level from the nearest.
#[derive(Clone)]
pub struct Ranks {
    stages: Vec<Stage>,
    radices: &'static [usize],
}

impl Ranks {
    /// All of a job.
    pub fn all(cluster: Cluster) -> Self {
        let Cluster { hosts, sockets, caches, cores } = cluster;
        assert!(cluster.ranks().is_power_of_two(), "the formulas are for powers of two");
        let stages = [(CACHE, cores), (SOCKET, caches), (HOST, sockets), (NETWORK, hosts)].into_iter();
        let stages = stages.filter(|&(_, size)| size > 1).map(|(level, size)| Stage { level, size, sharers: 1.0 });
        Self { stages: stages.collect(), radices: &RADICES }
    }

    /// Those of one host.
    pub fn of_host(cluster: Cluster) -> Self {
        Self::all(Cluster { hosts: 1, ..cluster })
    }

    /// One of each host.
    pub fn leaders(cluster: Cluster) -> Self {
        Self::all(Cluster { hosts: cluster.hosts, sockets: 1, caches: 1, cores: 1 })
    }

    /// The same ranks, for algorithms that may choose only among these radices.
    #[must_use]
    pub fn with_radices(self, radices: &'static [usize]) -> Self {
        Self { radices, ..self }
    }

    /// How many they are.
    pub fn size(&self) -> f64 {
        self.stages.iter().map(|stage| stage.size as f64).product()
    }

    /// Each stage as it is when all ranks send at once, and how many ranks the stages before it join.
    fn busy_stages(&self) -> impl Iterator<Item = (Stage, f64)> {
        self.stages.iter().scan(1.0, |joined, &stage| {
            let before = std::mem::replace(joined, *joined * stage.size as f64);
            Some((Stage { sharers: before, ..stage }, before))
        })
    }

    /// Sums the rounds of all stages, from the nearest. `round` is also given how many ranks earlier rounds have joined.
    fn rounds(&self, round: impl Fn(Stage, usize, f64) -> f64) -> f64 {
        let of_stage = |(stage, before): (Stage, f64)| {
            stage.rounds(self.radices, |radix, joined| round(stage, radix, before * joined))
        };
        self.busy_stages().map(of_stage).sum()
    }

    /// The same for a tree, in which one rank of a host uses the adapter.
    fn tree_rounds(&self, round: impl Fn(Stage, usize, f64) -> f64) -> f64 {
        self.rounds(|stage, radix, joined| round(Stage { sharers: 1.0, ..stage }, radix - 1, joined))
    }

    /// A broadcast down a k-nomial tree.
    pub fn tree_down(&self, bytes: f64) -> f64 {
        self.tree_rounds(|stage, children, _| stage.spread(children, bytes))
    }

    /// A reduction up a k-nomial tree, which takes `reduce` for each byte.
    pub fn tree_up(&self, bytes: f64, reduce: f64) -> f64 {
        self.tree_rounds(|stage, children, _| stage.collect(children, bytes, reduce))
    }

    /// A scatter down a k-nomial tree.
    pub fn tree_scatter(&self, block: f64) -> f64 {
        self.tree_rounds(|stage, children, joined| stage.spread(children, block * joined))
    }

    /// A gather up a k-nomial tree.
    pub fn tree_gather(&self, block: f64) -> f64 {
        self.tree_rounds(|stage, children, joined| stage.collect(children, block * joined, 0.0))
    }

    /// Recursive doubling, or multiplying by a larger radix, of a whole vector.
    pub fn doubling(&self, bytes: f64, reduce: f64) -> f64 {
        self.rounds(|stage, radix, _| stage.trade(radix - 1, bytes, reduce))
    }

    /// A reduce-scatter by recursive halving, with the nearest partner first. Run backwards with nothing to `reduce`, it
    /// is an allgather. `bytes` is the length of all blocks together.
    pub fn halving(&self, bytes: f64, reduce: f64) -> f64 {
        self.rounds(|stage, radix, joined| stage.trade(radix - 1, bytes / joined / radix as f64, reduce))
    }

    /// Once round a ring in rank order: an allgather, or a reduce-scatter.
    pub fn ring(&self, block: f64, reduce: f64) -> f64 {
        let busy =
            |stage: &Stage| (self.stages[0].send(block) + stage.receive(block, reduce)).max(stage.adapter(block));
        let slowest = self.stages.iter().map(busy).fold(0.0, f64::max);
        ((self.size() - 1.0) * slowest).max(self.along_chain(block, reduce))
    }

    /// One message, passed from the first rank through all others to the last.
    fn along_chain(&self, bytes: f64, reduce: f64) -> f64 {
        let hops = |(stage, before): (Stage, f64)| {
            let count = self.size() / before * (1.0 - 1.0 / stage.size as f64);
            count * Stage { sharers: 1.0, ..stage }.collect(1, bytes, reduce)
        };
        self.busy_stages().map(hops).sum()
    }

    /// Segments that follow each other along the chain of all ranks.
    pub fn pipelined_chain(&self, bytes: f64, segment: f64, reduce: f64) -> f64 {
        self.along_chain(segment, reduce) + (bytes / segment - 1.0) * self.slowest(segment, 1.0, 1.0, reduce)
    }

    /// Segments that follow each other down a binary tree.
    pub fn pipelined_down(&self, bytes: f64, segment: f64) -> f64 {
        let first = self.binary_tree(|stage, children| stage.spread(children, segment));
        first + (bytes / segment - 1.0) * self.slowest(segment, 2.0, 1.0, 0.0)
    }

    /// Segments that follow each other up a binary tree.
    pub fn pipelined_up(&self, bytes: f64, segment: f64, reduce: f64) -> f64 {
        let first = self.binary_tree(|stage, children| stage.collect(children, segment, reduce));
        first + (bytes / segment - 1.0) * self.slowest(segment, 1.0, 2.0, reduce)
    }

    /// The last row of a binary tree of a power of two has only one rank.
    fn binary_tree(&self, row: impl Fn(Stage, usize) -> f64) -> f64 {
        let rows = |&stage: &Stage| f64::from(stage.size.ilog2() - 1) * row(stage, 2) + row(stage, 1);
        self.stages.iter().map(rows).sum()
    }

    /// The time that the busiest rank or adapter of a pipeline needs for each segment.
    fn slowest(&self, segment: f64, sends: f64, receives: f64, reduce: f64) -> f64 {
        let busy = |stage: &Stage| {
            // A stage of two has only one link.
            let links = (stage.size - 1) as f64;
            let (sends, receives) = (sends.min(links), receives.min(links));
            let processor = sends * stage.send(segment) + receives * stage.receive(segment, reduce);
            processor.max(sends.max(receives) * stage.adapter(segment))
        };
        self.stages.iter().map(busy).fold(0.0, f64::max)
    }

    /// A message between one rank and each other. `busy` is that rank's time for one, and `all_at_once` says that every
    /// rank does the same.
    fn direct(&self, block: f64, all_at_once: bool, busy: impl Fn(Stage) -> f64) -> f64 {
        let (mut processor, mut adapter, mut delay) = (0.0, 0.0, 0.0);
        for (stage, before) in self.busy_stages() {
            let (stage, peers) =
                (if all_at_once { stage } else { Stage { sharers: 1.0, ..stage } }, before * (stage.size - 1) as f64);
            processor += peers * busy(stage);
            adapter += peers * stage.adapter(block);
            delay = stage.delay(block);
        }
        f64::max(processor + if all_at_once { 0.0 } else { delay }, delay + adapter)
    }

    /// The root sends each block straight to its owner.
    pub fn linear_scatter(&self, block: f64) -> f64 {
        self.direct(block, false, |stage| stage.send(block))
    }

    /// Each rank sends its block straight to the root.
    pub fn linear_gather(&self, block: f64) -> f64 {
        self.direct(block, false, |stage| stage.receive(block, 0.0))
    }

    /// An all-to-all of one message for each pair.
    pub fn pairwise(&self, block: f64) -> f64 {
        self.direct(block, true, |stage| stage.send(block) + stage.receive(block, 0.0))
    }

    /// Bruck's all-to-all, which packs and unpacks the blocks that move in a round.
    pub fn bruck(&self, block: f64) -> f64 {
        self.rounds(|stage, radix, _| {
            let bytes = block * self.size() / radix as f64;
            stage.trade(radix - 1, bytes, 0.0) + 2.0 * (radix - 1) as f64 * bytes * COPY
        })
    }
}
