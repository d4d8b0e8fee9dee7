//! The memory that a host's processes share: an anonymous file of the first, which the others open through `/proc`.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::fs::{self, MemfdFlags, Mode, OFlags};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

pub(crate) struct Segment {
    whole: Region,
    file: OwnedFd,
    pub inode: u64,
}

impl Segment {
    pub fn create(bytes: usize) -> io::Result<Self> {
        let file = fs::memfd_create("rankwire", MemfdFlags::CLOEXEC)?;
        fs::ftruncate(&file, bytes as u64)?;
        Self::map(file, bytes)
    }

    pub fn open(pid: u32, descriptor: u32, inode: u64, bytes: usize) -> io::Result<Self> {
        let file = fs::open(format!("/proc/{pid}/fd/{descriptor}"), OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
        let segment = Self::map(file, bytes)?;
        if segment.inode == inode { Ok(segment) } else { Err(io::Error::other("it is another file")) }
    }

    fn map(file: OwnedFd, bytes: usize) -> io::Result<Self> {
        let status = fs::fstat(&file)?;
        if status.st_size as u64 != bytes as u64 {
            return Err(io::Error::other("it was made for another number of processes"));
        }
        let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::NORESERVE);
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let start = unsafe { mm::mmap(ptr::null_mut(), bytes, protection, flags, &file, 0) }?;
        // SAFETY: this changes no contents. A core dump would touch every page; if this is refused, it is only slow.
        let _ = unsafe { mm::madvise(start, bytes, Advice::LinuxDontDump) };
        let start = NonNull::new(start.cast()).ok_or_else(|| io::Error::other("it was mapped at address 0"))?;
        Ok(Self { whole: Region { start, bytes }, file, inode: status.st_ino })
    }

    pub fn descriptor(&self) -> u32 {
        self.file.as_raw_fd() as u32
    }

    #[inline]
    pub fn whole(&self) -> Region {
        self.whole
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: regions are kept only beside their segment, in a transport that is being dropped.
        let _ = unsafe { mm::munmap(self.whole.start.as_ptr().cast(), self.whole.bytes) };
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
