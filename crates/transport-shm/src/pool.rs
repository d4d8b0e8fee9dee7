//! A sender's chunks, shared by all its receivers.

use std::collections::VecDeque;

use crate::memory::heap::{Block, Heap};
use crate::memory::layout::{CHUNK, CHUNKS, LINE, LONGEST_PIECE, POOL};

/// What one receiver may hold, so that one that is away leaves some for the others.
const CHUNKS_A_RECEIVER: usize = CHUNKS * 2 / 3;

/// The chunks with one receiver, oldest first, each with the ring position past which it is free again.
pub(crate) type Loans = VecDeque<(u64, usize)>;

pub(crate) struct Pool {
    /// Allocated for the first long payload. Until then no chunk is free.
    block: Option<Block>,
    /// The longest free first: reusing a chunk that its reader has only just left was a third slower.
    free: VecDeque<usize>,
    /// Where in each chunk its last piece ended. Short pieces take turns, so that they too use all of the pool, which is
    /// more than a reader's own caches hold.
    ends: [usize; CHUNKS],
    /// Who had each chunk last.
    borrowers: [u16; CHUNKS],
}

impl Pool {
    pub fn new() -> Self {
        Self { block: None, free: VecDeque::new(), ends: [0; CHUNKS], borrowers: [0; CHUNKS] }
    }

    /// Says whether it has its memory.
    pub fn allocate(&mut self, heap: &Heap) -> bool {
        if self.block.is_none() {
            self.block = heap.try_allocate(POOL).inspect(|_| self.free.extend(0..CHUNKS));
        }
        self.block.is_some()
    }

    pub fn borrowers(&self) -> [u16; CHUNKS] {
        self.borrowers
    }

    pub fn is_empty(&self) -> bool {
        self.free.is_empty()
    }

    pub fn can_lend(&self, loans: &Loans) -> bool {
        loans.len() < CHUNKS_A_RECEIVER && !self.free.is_empty()
    }

    /// A piece of `bytes` that starts `skew` into a line, for the record to peer `to` that ends at ring position `until`.
    #[inline]
    pub fn lend(&mut self, (to, loans): (usize, &mut Loans), skew: usize, bytes: usize, until: u64) -> Option<Block> {
        let (pool, chunk) = (self.block?, self.can_lend(loans).then(|| self.free.pop_front())??);
        self.borrowers[chunk] = to as u16;
        loans.push_back((until, chunk));
        let start = skew + if self.ends[chunk] + bytes <= LONGEST_PIECE { self.ends[chunk] } else { 0 };
        self.ends[chunk] = (start + bytes).next_multiple_of(LINE);
        let offset = chunk * CHUNK + start;
        Some(Block { offset: pool.offset + offset, memory: pool.memory.part(offset, bytes) })
    }

    pub fn reclaim(&mut self, loans: &mut Loans, consumed: u64) {
        while let Some((_, chunk)) = loans.pop_front_if(|(until, _)| *until <= consumed) {
            self.free.push_back(chunk);
        }
    }
}
