//! Where one algorithm gives way to another. Those for pairs and for a crowded host are measured; the others are
//! reasoned from costs, and `rankwire-simulator` shows how they do together on a large cluster.

/// The thresholds, as a value so that tests can run the algorithms for long data on short data.
#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    /// Up to this many bytes a send starts before the receives: it is likely eager, and the peer is waiting for it.
    pub short_send: usize,
    /// From this many bytes a reduction is shared out among the ranks: reducing then outlasts the extra rounds.
    pub long_vector: usize,
    /// The same for an allreduce of two, where sharing out adds a round and saves no traffic.
    pub long_vector_of_pair: usize,
    /// The same for two without slots, whose rounds most likely go through the kernel.
    pub long_vector_of_distant_pair: usize,
    /// From this many bytes a broadcast is cut into pieces: copying then far outlasts a message to each rank.
    pub long_broadcast: usize,
    /// The same for more than twice `few_ranks`, where a tree copies the data five times or more in a row.
    pub long_broadcast_to_many: usize,
    /// The least that one more rank of each host carries between the hosts: sending it far outlasts a network's latency.
    pub lane: usize,
    /// From this many bytes a rank's block is worth a message of its own to or from the rank that carries it.
    pub lane_block: usize,
    /// The most that a rank holds in one piece to pass on or sort the blocks of others. It may hold two.
    pub longest_forwarded: usize,
    /// From this many bytes a block goes straight to its owner: forwarding it costs more than a message.
    pub long_block: usize,
    /// Beyond this many ranks on several hosts, a v form's root would need too many connections for that.
    pub most_direct: usize,
    /// Like `long_block`, for all-to-all, where a block would be packed and forwarded several times.
    pub long_alltoall_block: usize,
    /// A rank's share of one segment of a long reduction: operands and result fit a second-level cache together.
    pub segment: usize,
    /// One segment of an allreduce whose ranks share cores: those of all of a core's ranks fit its cache together.
    pub core_segment: usize,
    /// Up to this many cores, one of them can reduce the results of the others.
    pub few_cores: usize,
    /// Up to this many ranks, a message to each is as quick as forwarding, which would save only a few.
    pub few_ranks: usize,
    /// The radix of trees on a crowded host: a context switch costs about as much as this many short messages.
    pub crowded_radix: usize,
    /// Up to this many bytes, more than `few_ranks` hosts take two rounds of doubling in one, with three partners. From
    /// the simulator's costs: two more messages then take less than a network's latency.
    pub short_between_hosts: usize,
    /// One segment of a scan along a chain of more than `few_ranks`. From the simulator: it is short enough for the
    /// chain to fill soon, and still outlasts the cost of a message.
    pub chain_segment: usize,
    /// Peers served between two waits of a direct exchange, which bounds the requests and queues in use.
    pub window: usize,
    /// The most ranks that share a round of slots, in which each reads a cache line of every other.
    pub slot_ranks: usize,
    /// The longest note that beats messages when each rank has a core: longer ones gain from being pipelined.
    pub short_note: usize,
    /// The same for two ranks that only trade data. Their messages go in buffers that cross between cores only once.
    pub short_note_of_pair: usize,
}

impl Tuning {
    pub const DEFAULT: Tuning = Tuning {
        short_send: 4 << 10,
        long_vector: 16 << 10,
        long_vector_of_pair: 32 << 10,
        long_vector_of_distant_pair: 256 << 10,
        long_broadcast: 128 << 10,
        long_broadcast_to_many: 32 << 10,
        lane: 64 << 10,
        lane_block: 256,
        longest_forwarded: 32 << 20,
        long_block: 4 << 10,
        most_direct: 256,
        long_alltoall_block: 2 << 10,
        // A page more than a power of two, so that the commonest lengths need no further segment at their end.
        segment: 260 << 10,
        // Any more would not be eager in shared memory, which made 8 MiB take 1.8 times as long.
        core_segment: 64 << 10,
        few_cores: 4,
        few_ranks: 8,
        crowded_radix: 32,
        short_between_hosts: 8 << 10,
        chain_segment: 32 << 10,
        window: 32,
        slot_ranks: 32,
        short_note: 2 << 10,
        short_note_of_pair: 128,
    };

    /// A segment only bounds the scratch memory.
    pub const GPUS: Tuning = Tuning { segment: 32 << 20, chain_segment: 32 << 20, ..Self::DEFAULT };

    /// The bytes of a segment that `ranks` share, in whole elements.
    pub fn segment_bytes(&self, element: usize, ranks: usize) -> usize {
        whole_elements(self.segment, element).saturating_mul(ranks)
    }
}

/// The bytes of as many elements as fit in `bytes`, and of at least one.
pub(crate) fn whole_elements(bytes: usize, element: usize) -> usize {
    let element = element.max(1);
    (bytes / element).max(1) * element
}
