//! Bytes that a queue pair uses where they lie, without owning them.

use core::slice;

/// Bytes of the caller's, for a region or for work, that are used with no copy in between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lent {
    start: *mut u8,
    length: usize,
}

// SAFETY: the promise made to `Lent::new` holds for every thread.
unsafe impl Send for Lent {}
// SAFETY: as above.
unsafe impl Sync for Lent {}

impl Lent {
    /// The `length` bytes at `start`, which may be null if there are none.
    ///
    /// # Safety
    /// From any thread, they must be valid for reads, and for writes if the work or the region's rights change them,
    /// until the work completes, the region is deregistered, or what holds it is dropped. Nothing else may change
    /// bytes while a request reaches them, or read bytes while a request changes them, but for atomics on one word.
    pub const unsafe fn new(start: *mut u8, length: usize) -> Self {
        Self { start: if start.is_null() { core::ptr::dangling_mut() } else { start }, length }
    }

    pub(super) fn length(&self) -> usize {
        self.length
    }

    /// No reference is ever made to more than a request reaches, since the owner may be using the rest.
    fn place(&self, offset: usize, length: usize) -> Option<*mut u8> {
        (offset.checked_add(length)? <= self.length).then(|| self.start.wrapping_add(offset))
    }

    pub(super) fn get(&self, offset: usize, length: usize) -> Option<&[u8]> {
        // SAFETY: the piece is within what was promised to `new`.
        self.place(offset, length).map(|start| unsafe { slice::from_raw_parts(start, length) })
    }

    pub(super) fn get_mut(&mut self, offset: usize, length: usize) -> Option<&mut [u8]> {
        // SAFETY: as in `get`; callers have checked that the work or the rights change the bytes.
        self.place(offset, length).map(|start| unsafe { slice::from_raw_parts_mut(start, length) })
    }

    /// Changes an aligned word, atomically even towards the owner's threads, and gives what it held.
    #[cfg(target_has_atomic = "64")]
    pub(super) fn update(&mut self, offset: usize, change: impl Fn(u64) -> u64) -> Option<u64> {
        use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
        let word = self.place(offset, 8).filter(|start| start.addr().is_multiple_of(8))?;
        // SAFETY: as in `get_mut`, and the word is aligned.
        Some(unsafe { AtomicU64::from_ptr(word.cast()) }.update(SeqCst, SeqCst, change))
    }

    /// This processor cannot keep the promise of atomicity, so the request is refused.
    #[cfg(not(target_has_atomic = "64"))]
    pub(super) fn update(&mut self, _offset: usize, _change: impl Fn(u64) -> u64) -> Option<u64> {
        None
    }
}
