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

/// Shuttles come in every power of two from the smallest.
pub(crate) const SMALLEST_SHUTTLE: usize = 256;
pub(crate) const SHUTTLE_SIZES: usize = 12;

/// Enough short ones for the messages to all neighbours in a grid.
pub(crate) const fn shuttles_of_size(size: usize) -> usize {
    match SMALLEST_SHUTTLE << size {
        ..=0x2000 => 16,
        0x2001..=0x10000 => 8,
        _ => 2,
    }
}

/// Each has pages of its own, or the processor that reads one would fetch ahead into the next, and take its lines away.
#[inline(always)]
const fn shuttle_bytes(size: usize) -> usize {
    ((SMALLEST_SHUTTLE << size) + LINE).next_multiple_of(PAGE)
}

/// Where the shuttles of each size start, and where the last end.
const FLEETS: [usize; SHUTTLE_SIZES + 1] = {
    let (mut starts, mut size) = ([0; SHUTTLE_SIZES + 1], 0);
    while size < SHUTTLE_SIZES {
        starts[size + 1] = starts[size] + shuttles_of_size(size) * shuttle_bytes(size);
        size += 1;
    }
    starts
};

pub(crate) const SLOTS: usize = 128;
/// A slot's notes take turns. Two may be in use; with more, the next is free to be claimed ahead of time.
const NOTES: usize = 4;
/// One note, with its stamp: long enough that copying it outlasts a round of context switches.
pub(crate) const NOTE: usize = (128 << 10) + PAGE;

/// What a process's inbound rings may take together, while each lies between the two bounds below.
const ALL_RINGS: usize = 1 << 20;
const SMALLEST_RING: usize = PAGE;
const LARGEST_RING: usize = 64 << 10;

/// Past this the segment would not fit the address space that a process can count on.
pub(crate) const MAX_PROCESSES: u32 = 16_384;

/// Offsets into the segment. Each process has a *home*: its doorbell, which of its shuttles have been returned, the set
/// of its senders, how far each receiver has read its rings, its batons, its slots, its pool, its shuttles, and then its
/// inbound rings.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub processes: usize,
    pub ring_bytes: usize,
    consumed: usize,
    batons: usize,
    slots: usize,
    home: usize,
}

impl Layout {
    pub fn new(processes: usize) -> Self {
        let ring_bytes = (ALL_RINGS / processes.next_power_of_two()).clamp(SMALLEST_RING, LARGEST_RING);
        let consumed = (3 * APART + processes.div_ceil(8)).next_multiple_of(APART);
        let batons = (consumed + processes * APART).next_multiple_of(PAGE);
        let slots = (batons + processes * APART).next_multiple_of(PAGE);
        let home = slots + NOTES * SLOTS * NOTE + POOL + FLEETS[SHUTTLE_SIZES] + processes * ring_bytes;
        Self { processes, ring_bytes, consumed, batons, slots, home }
    }

    pub fn bytes(&self) -> usize {
        self.processes * self.home
    }

    #[inline]
    pub fn doorbell(&self, owner: usize) -> usize {
        owner * self.home
    }

    /// How many senders are in the owner's set.
    pub fn sender_count(&self, owner: usize) -> usize {
        owner * self.home + APART
    }

    /// A bit for each of the owner's shuttles of one size that has been sent home.
    pub fn returned(&self, owner: usize, size: usize) -> usize {
        const { assert!(SHUTTLE_SIZES * 8 <= APART) };
        owner * self.home + 2 * APART + size * 8
    }

    /// The 64-bit word of the owner's set that has the bit of `sender`.
    pub fn sender_set(&self, owner: usize, sender: usize) -> usize {
        owner * self.home + 3 * APART + sender / 64 * 8
    }

    pub fn consumed(&self, sender: usize, receiver: usize) -> usize {
        sender * self.home + self.consumed + receiver * APART
    }

    pub fn baton(&self, one: usize, other: usize) -> usize {
        one.min(other) * self.home + self.batons + one.max(other) * APART
    }

    #[inline]
    pub fn note(&self, owner: usize, slot: usize, stamp: u64) -> usize {
        owner * self.home + self.slots + (NOTES * slot + stamp as usize % NOTES) * NOTE
    }

    #[inline]
    pub fn pool(&self, owner: usize) -> usize {
        self.note(owner, SLOTS, 0)
    }

    #[inline(always)]
    pub fn shuttle(&self, home: usize, size: usize, number: usize) -> usize {
        self.pool(home) + POOL + FLEETS[size] + number * shuttle_bytes(size)
    }

    pub fn ring(&self, sender: usize, receiver: usize) -> usize {
        self.pool(receiver) + POOL + FLEETS[SHUTTLE_SIZES] + sender * self.ring_bytes
    }
}
