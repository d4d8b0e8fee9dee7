//! Where everything lies in the segment. It is sparse: only what is touched takes memory.

pub(crate) const LINE: usize = 64;
/// Words with different writers lie this far apart, since processors fetch lines in pairs.
pub(crate) const APART: usize = 128;
pub(crate) const PAGE: usize = 4096;

/// Pieces of 32 KiB moved long messages a little faster than those of 16, and a pool of 8 was too small to keep both
/// sides busy.
pub(crate) const LONGEST_PIECE: usize = 32 << 10;
pub(crate) const CHUNKS: usize = 36;
/// A piece may start anywhere in a line.
pub(crate) const CHUNK: usize = LONGEST_PIECE + LINE;
pub(crate) const POOL: usize = CHUNKS * CHUNK;

/// Migrating buffers come in every power of two from the smallest.
pub(crate) const SMALLEST_MIGRATING: usize = 256;
pub(crate) const MIGRATING_SIZES: usize = 12;

/// Enough short ones for the messages to all neighbours in a grid.
pub(crate) const fn migrating_of_size(size: usize) -> usize {
    match SMALLEST_MIGRATING << size {
        ..=0x2000 => 16,
        0x2001..=0x10000 => 8,
        _ => 2,
    }
}

/// Each has pages of its own, or the processor that reads one would fetch ahead into the next, and take its lines away.
#[inline(always)]
const fn migrating_bytes(size: usize) -> usize {
    ((SMALLEST_MIGRATING << size) + LINE).next_multiple_of(PAGE)
}

/// Where the migrating buffers of each size start, and where the last end.
const MIGRATING_STARTS: [usize; MIGRATING_SIZES + 1] = {
    let (mut starts, mut size) = ([0; MIGRATING_SIZES + 1], 0);
    while size < MIGRATING_SIZES {
        starts[size + 1] = starts[size] + migrating_of_size(size) * migrating_bytes(size);
        size += 1;
    }
    starts
};

/// All of one process's migrating buffers.
pub(crate) const MIGRATING: usize = MIGRATING_STARTS[MIGRATING_SIZES];

/// Where a migrating buffer lies among its owner's.
#[inline(always)]
pub(crate) fn migrating_buffer(size: usize, number: usize) -> usize {
    MIGRATING_STARTS[size] + number * migrating_bytes(size)
}

pub(crate) const SLOTS: usize = 2048;
/// A slot's notes take turns. Two may be in use; with more, the next is free to be prefetched.
pub(crate) const NOTES: usize = 4;
/// Long enough that copying it outlasts a round of context switches.
pub(crate) const LONGEST_NOTE: usize = (128 << 10) + PAGE - LINE;
const SLOTS_A_PAGE: usize = PAGE / APART;

/// The size of a process's next ring, when it has so many: 64 KiB for the first 16, and a page from the 129th.
pub(crate) fn ring_bytes(rings: usize) -> usize {
    ((1 << 20) / (rings + 1).next_power_of_two()).clamp(PAGE, 64 << 10)
}

/// How much of the heap is mapped at a time. No block crosses from one part to the next.
pub(crate) const HEAP_PART: usize = 4 << 20;
const _: () = assert!(MIGRATING + PAGE <= HEAP_PART && MIGRATING_SIZES * 8 <= APART);
/// What the heap may grow to: more than the longest notes in all slots take.
const HEAP_A_PROCESS: usize = 4 << 30;

/// Past this the tables would not fit the address space that a process can count on.
pub(crate) const MAX_PROCESSES: u32 = 16_384;

/// Offsets into the segment. It starts with two tables: an *entry* of a few lines for each process, and the first lines of
/// the slots' notes. All else is in the heap.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub processes: usize,
    notes: usize,
}

impl Layout {
    pub const HEAP_DEALT: usize = 0;

    pub fn new(processes: usize) -> Self {
        Self { processes, notes: Self::entry(processes).next_multiple_of(PAGE) }
    }

    #[inline(always)]
    fn entry(owner: usize) -> usize {
        APART + owner * 6 * APART
    }

    #[inline(always)]
    pub fn doorbell(owner: usize) -> usize {
        Self::entry(owner)
    }

    #[inline]
    pub fn inbox(owner: usize) -> usize {
        Self::entry(owner) + APART
    }

    /// A bit for each of the owner's migrating buffers of one size that has been returned.
    pub fn returned(owner: usize, size: usize) -> usize {
        Self::entry(owner) + 2 * APART + size * 8
    }

    /// A line that nobody writes, and only its owner reads.
    pub fn zeros(owner: usize) -> usize {
        Self::entry(owner) + 3 * APART
    }

    pub fn fact(owner: usize, fact: Fact) -> usize {
        Self::entry(owner) + 4 * APART + fact as usize * 8
    }

    /// The line in which peers ask the owner for [help](crate::help).
    pub fn help(owner: usize) -> usize {
        Self::entry(owner) + 5 * APART
    }

    /// Each process's page has one note of several slots. Two notes of a slot never share a page, or the processor that
    /// reads one would fetch ahead into the next.
    #[inline(always)]
    pub fn note(&self, owner: usize, slot: usize, stamp: u64) -> usize {
        let page = (slot / SLOTS_A_PAGE * self.processes + owner) * NOTES + stamp as usize % NOTES;
        self.notes + page * PAGE + slot % SLOTS_A_PAGE * APART
    }

    /// Where the tables end.
    pub fn tables(&self) -> usize {
        self.note(0, SLOTS, 0)
    }

    pub fn heap(&self) -> usize {
        self.tables().next_multiple_of(HEAP_PART)
    }

    /// The segment's size where that of files is limited.
    pub fn least_bytes(&self) -> usize {
        self.heap() + HEAP_PART
    }

    pub fn most_bytes(&self) -> usize {
        self.heap() + self.processes * HEAP_A_PROCESS
    }
}

/// A word that a process writes once, for its peers.
#[derive(Clone, Copy)]
pub(crate) enum Fact {
    Pid,
    /// The namespace of that id, or 0 if it is unknown.
    PidNamespace,
    /// One more than the NUMA node that it keeps to, or 0.
    NumaNode,
    /// The offset of its migrating buffers in the heap.
    MigratingBuffers,
}
