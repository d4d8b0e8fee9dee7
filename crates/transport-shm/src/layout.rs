//! Where everything lies in the segment. It is sparse: only what is touched takes memory.

pub(crate) const LINE: usize = 64;
/// Words with different writers lie this far apart, since processors fetch lines in pairs.
pub(crate) const APART: usize = 128;
const PAGE: usize = 4096;

/// Pieces of 32 KiB moved long messages a little faster than those of 16, and a pool of 8 was too small to keep both
/// sides busy.
pub(crate) const LONGEST_PIECE: usize = 32 << 10;
pub(crate) const CHUNKS: usize = 36;
/// A piece may start anywhere in a line.
pub(crate) const CHUNK: usize = LONGEST_PIECE + LINE;
const POOL: usize = (CHUNKS * CHUNK).next_multiple_of(PAGE);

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

pub(crate) const SLOTS: usize = 128;
/// A slot's notes take turns. Two may be in use; with more, the next is free to be prefetched.
const NOTES: usize = 4;
/// One note, with its stamp: long enough that copying it outlasts a round of context switches.
pub(crate) const NOTE: usize = (128 << 10) + PAGE;

/// What a process's inbound rings may take together, while each lies between the two bounds below.
const ALL_RINGS: usize = 1 << 20;
const SMALLEST_RING: usize = PAGE;
const LARGEST_RING: usize = 64 << 10;

/// Past this the segment would not fit the address space that a process can count on.
pub(crate) const MAX_PROCESSES: u32 = 16_384;

/// Offsets into the segment. Each process has an *area*: its doorbell, which of its migrating buffers have been returned, the set
/// of its senders, how far each receiver has read its rings, its reply lines, its slots, its pool, its migrating buffers, and then its
/// inbound rings.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub processes: usize,
    pub ring_bytes: usize,
    consumed: usize,
    reply_lines: usize,
    slots: usize,
    area: usize,
}

impl Layout {
    pub fn new(processes: usize) -> Self {
        let ring_bytes = (ALL_RINGS / processes.next_power_of_two()).clamp(SMALLEST_RING, LARGEST_RING);
        let consumed = (3 * APART + processes.div_ceil(8)).next_multiple_of(APART);
        let reply_lines = (consumed + processes * APART).next_multiple_of(PAGE);
        let slots = (reply_lines + processes * APART).next_multiple_of(PAGE);
        let area = slots + NOTES * SLOTS * NOTE + POOL + MIGRATING_STARTS[MIGRATING_SIZES] + processes * ring_bytes;
        Self { processes, ring_bytes, consumed, reply_lines, slots, area }
    }

    pub fn bytes(&self) -> usize {
        self.processes * self.area
    }

    #[inline]
    pub fn doorbell(&self, owner: usize) -> usize {
        owner * self.area
    }

    /// How many senders are in the owner's set.
    pub fn sender_count(&self, owner: usize) -> usize {
        owner * self.area + APART
    }

    /// A bit for each of the owner's migrating buffers of one size that has been returned.
    pub fn returned(&self, owner: usize, size: usize) -> usize {
        const { assert!(MIGRATING_SIZES * 8 <= APART) };
        owner * self.area + 2 * APART + size * 8
    }

    /// The 64-bit word of the owner's set that has the bit of `sender`.
    pub fn sender_set(&self, owner: usize, sender: usize) -> usize {
        owner * self.area + 3 * APART + sender / 64 * 8
    }

    pub fn consumed(&self, sender: usize, receiver: usize) -> usize {
        sender * self.area + self.consumed + receiver * APART
    }

    pub fn reply_line(&self, one: usize, other: usize) -> usize {
        one.min(other) * self.area + self.reply_lines + one.max(other) * APART
    }

    #[inline]
    pub fn note(&self, owner: usize, slot: usize, stamp: u64) -> usize {
        owner * self.area + self.slots + (NOTES * slot + stamp as usize % NOTES) * NOTE
    }

    #[inline]
    pub fn pool(&self, owner: usize) -> usize {
        self.note(owner, SLOTS, 0)
    }

    #[inline(always)]
    pub fn migrating_buffer(&self, owner: usize, size: usize, number: usize) -> usize {
        self.pool(owner) + POOL + MIGRATING_STARTS[size] + number * migrating_bytes(size)
    }

    pub fn ring(&self, sender: usize, receiver: usize) -> usize {
        self.pool(receiver) + POOL + MIGRATING_STARTS[MIGRATING_SIZES] + sender * self.ring_bytes
    }
}
