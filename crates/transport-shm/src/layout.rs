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

/// Offsets into the segment. Each process has a *home*: its doorbell, the set of its senders, how far each receiver
/// has read its rings, its slots, its pool, and then its inbound rings.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub processes: usize,
    pub ring_bytes: usize,
    consumed: usize,
    slots: usize,
    home: usize,
}

impl Layout {
    pub fn new(processes: usize) -> Self {
        let ring_bytes = (ALL_RINGS / processes.next_power_of_two()).clamp(SMALLEST_RING, LARGEST_RING);
        let consumed = (2 * APART + processes.div_ceil(8)).next_multiple_of(APART);
        let slots = (consumed + processes * APART).next_multiple_of(PAGE);
        let home = slots + NOTES * SLOTS * NOTE + POOL + processes * ring_bytes;
        Self { processes, ring_bytes, consumed, slots, home }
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

    /// The 64-bit word of the owner's set that has the bit of `sender`.
    pub fn sender_set(&self, owner: usize, sender: usize) -> usize {
        owner * self.home + 2 * APART + sender / 64 * 8
    }

    pub fn consumed(&self, sender: usize, receiver: usize) -> usize {
        sender * self.home + self.consumed + receiver * APART
    }

    #[inline]
    pub fn note(&self, owner: usize, slot: usize, stamp: u64) -> usize {
        owner * self.home + self.slots + (NOTES * slot + stamp as usize % NOTES) * NOTE
    }

    pub fn pool(&self, owner: usize) -> usize {
        self.note(owner, SLOTS, 0)
    }

    pub fn ring(&self, sender: usize, receiver: usize) -> usize {
        self.pool(receiver) + POOL + sender * self.ring_bytes
    }
}
