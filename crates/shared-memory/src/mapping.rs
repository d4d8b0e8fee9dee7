//! Memory in this process's address space.

use std::ffi::c_void;
use std::fs::File;
use std::ops::Range;
use std::{io, ptr};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::param::page_size;

use crate::fork::CopiedOnFork;

const USABLE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Memory that can be loaded and stored until this is dropped.
#[derive(Debug)]
pub struct Mapping {
    reserved: (*mut c_void, usize),
    start: *mut u8,
    end: usize,
    copied_on_fork: Option<CopiedOnFork>,
}

// SAFETY: the memory belongs to no thread.
unsafe impl Send for Mapping {}

impl Mapping {
    fn reserve(bytes: usize, alignment: usize, protection: ProtFlags) -> io::Result<Self> {
        let alignment = alignment.max(page_size());
        let length = bytes.checked_add(alignment).ok_or(io::ErrorKind::OutOfMemory)?;
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let reserved = unsafe { mm::mmap_anonymous(ptr::null_mut(), length, protection, MapFlags::PRIVATE) }?;
        let start = reserved.map_addr(|address| address.next_multiple_of(alignment)).cast::<u8>();
        Ok(Self { reserved: (reserved, length), start, end: start.addr() + bytes, copied_on_fork: None })
    }

    /// Zeros that no other process has, at a multiple of `alignment`, which is a power of two.
    pub fn private(bytes: usize, alignment: usize) -> io::Result<Self> {
        Self::reserve(bytes, alignment, USABLE)
    }

    /// Its first byte.
    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    /// Keeps a core dump from touching every page of a sparse file. If that is refused, a dump is only slow.
    pub fn leave_out_of_dumps(&self) {
        // SAFETY: this changes no contents.
        let _ = unsafe { mm::madvise(self.reserved.0, self.reserved.1, Advice::LinuxDontDump) };
    }

    /// Gives every forked child its own copy of the pages that hold `bytes`, which count from [`Mapping::start`].
    pub fn copy_on_fork(&mut self, bytes: Range<usize>) {
        let (start, end) = (self.start.addr() + bytes.start, self.start.addr() + bytes.end);
        assert!(end <= self.end, "the bytes are not all mapped");
        let first = self.start.with_addr(start - start % page_size());
        let length = end.next_multiple_of(page_size()) - first.addr();
        // SAFETY: the pages are this mapping's, which drops the result before it unmaps them.
        self.copied_on_fork = (!bytes.is_empty()).then(|| unsafe { CopiedOnFork::new(first, length) });
    }

    pub(crate) fn shared(file: &File, bytes: Range<usize>, alignment: usize) -> io::Result<Self> {
        let size = file.metadata()?.len();
        if bytes.is_empty() || bytes.end as u64 > size {
            return Err(io::Error::other(format!("bytes {bytes:?} are not a part of its {size}")));
        }
        let first = bytes.start - bytes.start % page_size();
        let mut mapping = Self::reserve(bytes.end - first, alignment, ProtFlags::empty())?;
        let flags = MapFlags::SHARED | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: this replaces only a part of what has just been reserved.
        unsafe { mm::mmap(mapping.start.cast(), bytes.end - first, USABLE, flags, file, first as u64) }?;
        mapping.start = mapping.start.wrapping_add(bytes.start - first);
        Ok(mapping)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.copied_on_fork = None;
        // SAFETY: only raw pointers into it have been given out, which their users may not keep for longer.
        let _ = unsafe { mm::munmap(self.reserved.0, self.reserved.1) };
    }
}
