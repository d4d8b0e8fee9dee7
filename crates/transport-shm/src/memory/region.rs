//! Checked access to memory that other processes share.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::layout::LINE;

/// A part of a segment, which must not outlive it.
///
/// Plain bytes are read and written only by the process whose turn it is, and turns pass by a release store and an
/// acquire load of a word.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: the memory is shared by design, and belongs to no thread.
unsafe impl Send for Region {}

impl Region {
    /// # Safety
    /// The bytes must start at a line, and stay mapped for as long as the region or a part of it is used.
    pub unsafe fn new(start: NonNull<u8>, bytes: usize) -> Self {
        Self { start, bytes }
    }

    pub fn len(self) -> usize {
        self.bytes
    }

    #[inline(always)]
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset, "outside the shared memory");
        // SAFETY: just checked.
        Self { start: unsafe { self.start.add(offset) }, bytes }
    }

    /// With a length that the compiler knows, so that it can leave out further checks.
    #[inline(always)]
    pub fn first_line(self) -> Self {
        self.part(0, LINE)
    }

    #[inline(always)]
    pub fn start(self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[inline(always)]
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: in bounds, and aligned since regions that hold words start at a line.
        unsafe { AtomicU64::from_ptr(self.part(offset & !7, 8).start().cast()) }
    }

    #[inline(always)]
    pub fn half_word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: as for `word`.
        unsafe { AtomicU32::from_ptr(self.part(offset & !3, 4).start().cast()) }
    }

    /// Starts to take a line away from other processors, so that a store to it need not wait. It changes nothing.
    #[inline(always)]
    pub fn prefetch_for_write(self, offset: usize) {
        let _line = self.start().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a hint, which cannot fault.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, preserves_flags, readonly));
        }
    }

    /// Starts to bring a line here for reading. It changes nothing.
    #[inline(always)]
    pub fn prefetch(self, offset: usize) {
        let _line = self.start().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a hint, which cannot fault.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
        }
    }

    /// Takes a line whose contents no longer matter, by writing its last byte. Some processors treat a
    /// [prefetch for writing](Self::prefetch_for_write) as one for reading.
    #[inline(always)]
    pub fn touch(mut self) {
        self.bytes_mut(LINE - 1, 1)[0] = 0;
    }

    /// For the process whose turn it is to read.
    #[inline(always)]
    pub fn bytes(&self, offset: usize, length: usize) -> &[u8] {
        // SAFETY: in bounds, and nobody writes it during this turn.
        unsafe { std::slice::from_raw_parts(self.part(offset, length).start(), length) }
    }

    /// For the process whose turn it is to write.
    #[inline(always)]
    pub fn bytes_mut(&mut self, offset: usize, length: usize) -> &mut [u8] {
        // SAFETY: in bounds, and nobody else uses it during this turn.
        unsafe { std::slice::from_raw_parts_mut(self.part(offset, length).start(), length) }
    }
}

/// A region whose size is a power of two, in which positions wrap.
#[derive(Clone, Copy)]
pub(crate) struct RingMemory {
    whole: Region,
    /// The offset of the last line, which is also the mask of all lines' offsets.
    last_line: usize,
}

impl RingMemory {
    pub fn new(whole: Region) -> Self {
        assert!(whole.bytes.is_power_of_two() && whole.bytes >= LINE);
        Self { whole, last_line: whole.bytes - LINE }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.whole.bytes
    }

    #[inline(always)]
    pub fn offset(&self, position: u64) -> usize {
        position as usize & self.last_line
    }

    #[inline(always)]
    pub fn line(&self, position: u64) -> Region {
        // SAFETY: masking gives at most the offset of the last line.
        Region { start: unsafe { self.whole.start.add(self.offset(position)) }, bytes: LINE }
    }

    /// What follows the line at `position`, short of the end.
    #[inline(always)]
    pub fn after(&self, position: u64, bytes: usize) -> Region {
        self.whole.part(self.offset(position) + LINE, bytes)
    }
}
