//! A sender's chunks, shared by all its receivers.

use std::collections::VecDeque;

use crate::layout::{CHUNK, CHUNKS};
use crate::segment::Region;

/// What one receiver may hold, so that one that is away leaves some for the others.
const CHUNKS_A_RECEIVER: usize = CHUNKS * 2 / 3;

/// The chunks with one receiver, oldest first, each with the ring position past which it is free again.
pub(crate) type Loans = VecDeque<(u64, usize)>;

pub(crate) struct Pool {
    memory: Region,
    /// The longest free first: reusing a chunk that its reader has only just left was a third slower.
    free: VecDeque<usize>,
}

impl Pool {
    pub fn new(memory: Region) -> Self {
        Self { memory, free: (0..CHUNKS).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.free.is_empty()
    }

    pub fn can_lend(&self, loans: &Loans) -> bool {
        loans.len() < CHUNKS_A_RECEIVER && !self.free.is_empty()
    }

    /// A chunk for the record that ends at ring position `until`.
    pub fn lend(&mut self, loans: &mut Loans, until: u64) -> Option<(usize, Region)> {
        let chunk = self.can_lend(loans).then(|| self.free.pop_front())??;
        loans.push_back((until, chunk));
        Some((chunk, self.memory.part(chunk * CHUNK, CHUNK)))
    }

    pub fn reclaim(&mut self, loans: &mut Loans, consumed: u64) {
        while let Some((_, chunk)) = loans.pop_front_if(|(until, _)| *until <= consumed) {
            self.free.push_back(chunk);
        }
    }
}
