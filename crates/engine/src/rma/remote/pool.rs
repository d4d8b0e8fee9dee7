//! The memory of RMA requests, kept for the next ones. New memory costs more to align, fault in and clear than to fill.

use std::collections::VecDeque;

use super::MOST_OUTSTANDING;
use crate::base::{Owned, Result};

/// A shorter one counts as this long, which keeps the search short.
const LEAST_COUNTED: usize = 32 << 10;
/// What two origins can have under way to one target.
const MOST_BYTES: usize = 2 * MOST_OUTSTANDING as usize;

#[derive(Default)]
pub struct BufferPool {
    /// The newest, and so the likeliest to be cached, is last.
    kept: VecDeque<Owned>,
    bytes: usize,
}

impl BufferPool {
    /// `length` bytes that may hold anything.
    pub fn take(&mut self, length: usize) -> Result<Owned> {
        let index = self.kept.iter().rposition(|spare| spare.len() == length);
        let Some(spare) = index.and_then(|index| self.kept.remove(index)) else { return Owned::new(length) };
        self.bytes -= length.max(LEAST_COUNTED);
        Ok(spare)
    }

    /// Keeps memory that no transfer uses any more, or drops it.
    pub fn give(&mut self, spare: Owned) {
        if (1..=MOST_BYTES).contains(&spare.len()) {
            self.bytes += spare.len().max(LEAST_COUNTED);
            self.kept.push_back(spare);
            while let Some(oldest) = self.kept.pop_front_if(|_| self.bytes > MOST_BYTES) {
                self.bytes -= oldest.len().max(LEAST_COUNTED);
            }
        }
    }
}
