//! A copy of the unsent chunk that is whole at every instant.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::MAX_CHUNK;

const WORD: usize = size_of::<u64>();

/// Holds the chunk that a [`Recorder`](crate::Recorder) is filling, for whoever outlives it.
///
/// It is [`MAX_CHUNK`] bytes, aligned to 8, and all zeros is an empty one. So it can be a `static`, or lie in a fresh
/// shared mapping. A record is counted only once it is complete, wherever the rank is interrupted.
#[repr(transparent)]
pub struct Mirror([AtomicU64; MAX_CHUNK / WORD]);

impl Mirror {
    /// An empty one.
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; MAX_CHUNK / WORD])
    }

    /// The chunk, to pass to `write` in a signal handler: this takes no lock and allocates nothing. If another
    /// thread records while it is being sent, the writer may refuse it; a shared mapping has no such race.
    pub fn chunk(&self) -> *const [u8] {
        let length = u64::from_le(self.0[0].load(Ordering::Acquire)) as u32 as usize;
        std::ptr::slice_from_raw_parts(self.0.as_ptr().cast(), length.min(MAX_CHUNK))
    }

    /// Copies `chunk`, which is new from byte `from` on. Its header is one word, and goes last.
    pub(crate) fn update(&self, chunk: &[u8], from: usize) {
        for index in (from / WORD..chunk.len().div_ceil(WORD)).chain([0]) {
            let rest = &chunk[index * WORD..];
            let word = rest.first_chunk().copied().unwrap_or_else(|| {
                let mut padded = [0; WORD];
                padded[..rest.len()].copy_from_slice(rest);
                padded
            });
            self.0[index].store(u64::from_ne_bytes(word), Ordering::Release);
        }
    }
}

impl Default for Mirror {
    fn default() -> Self {
        Self::new()
    }
}
