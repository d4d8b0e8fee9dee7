//! A sender's chunks, shared by all its receivers.

use std::collections::VecDeque;

use crate::layout::{CHUNK, CHUNKS, LINE, LONGEST_PIECE};
use crate::region::Region;

/// What one receiver may hold, so that one that is away leaves some for the others.
const CHUNKS_A_RECEIVER: usize = CHUNKS * 2 / 3;

/// The chunks with one receiver, oldest first, each with the ring position past which it is free again.
pub(crate) type Loans = VecDeque<(u64, usize)>;

pub(crate) struct Pool {
    memory: Region,
    /// The longest free first: reusing a chunk that its reader has only just left was a third slower.
    free: VecDeque<usize>,
    /// Where in each chunk its last piece ended. Short pieces take turns, so that they too use all of the pool, which is
    /// more than a reader's own caches hold.
    ends: [usize; CHUNKS],
}

impl Pool {
    pub fn new(memory: Region) -> Self {
        Self { memory, free: (0..CHUNKS).collect(), ends: [0; CHUNKS] }
    }

    pub fn is_empty(&self) -> bool {
        self.free.is_empty()
    }

    pub fn can_lend(&self, loans: &Loans) -> bool {
        loans.len() < CHUNKS_A_RECEIVER && !self.free.is_empty()
    }

    /// The offset and memory of a piece of `bytes` that starts `skew` into a line, for the record that ends at ring
    /// position `until`.
    #[inline]
    pub fn lend(&mut self, loans: &mut Loans, skew: usize, bytes: usize, until: u64) -> Option<(usize, Region)> {
        let chunk = self.can_lend(loans).then(|| self.free.pop_front())??;
        loans.push_back((until, chunk));
        let start = skew + if self.ends[chunk] + bytes <= LONGEST_PIECE { self.ends[chunk] } else { 0 };
        self.ends[chunk] = (start + bytes).next_multiple_of(LINE);
        let offset = chunk * CHUNK + start;
        Some((offset, self.memory.part(offset, bytes)))
    }

    pub fn reclaim(&mut self, loans: &mut Loans, consumed: u64) {
        while let Some((_, chunk)) = loans.pop_front_if(|(until, _)| *until <= consumed) {
            self.free.push_back(chunk);
        }
    }
}
