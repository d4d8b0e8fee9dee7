//! The memory that a host's processes share, which the first of them makes.

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rankwire_shared_memory::{Address, Mapping, SharedFile};

pub(crate) struct Segment {
    whole: Region,
    file: SharedFile,
    _mapping: Mapping,
}

impl Segment {
    pub fn create(bytes: usize) -> io::Result<Self> {
        Self::map(SharedFile::create_sparse(bytes)?, bytes)
    }

    pub fn open(address: Address, bytes: usize) -> io::Result<Self> {
        Self::map(SharedFile::open(address)?, bytes)
    }

    fn map(file: SharedFile, bytes: usize) -> io::Result<Self> {
        if file.as_file().metadata()?.len() != bytes as u64 {
            return Err(io::Error::other("it was made for another number of processes"));
        }
        let mapping = file.map(0..bytes, 1)?;
        mapping.leave_out_of_dumps();
        let start = NonNull::new(mapping.start()).ok_or_else(|| io::Error::other("it was mapped at address 0"))?;
        Ok(Self { whole: Region { start, bytes }, file, _mapping: mapping })
    }

    pub fn address(&self) -> Address {
        self.file.address()
    }

    #[inline]
    pub fn whole(&self) -> Region {
        self.whole
    }
}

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
    #[inline(always)]
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(offset + bytes <= self.bytes, "outside the shared memory");
        // SAFETY: just checked.
        Self { start: unsafe { self.start.add(offset) }, bytes }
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
    pub fn claim(self, offset: usize) {
        let _line = self.start().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a hint, which cannot fault.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, preserves_flags, readonly));
        }
    }

    /// Starts to bring a line here for reading. It changes nothing.
    #[inline(always)]
    pub fn fetch(self, offset: usize) {
        let _line = self.start().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a hint, which cannot fault.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
        }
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
