//! Gives a forked child its own copy of shared pages that the program takes for ordinary memory.
//!
//! The kernel does not copy shared pages on write. So the parent copies them just before it forks, as it may write them
//! right after, and the child moves the copy into their place. `posix_spawn` and `vfork` run none of this.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use rustix::mm::{self, MapFlags, MprotectFlags, MremapFlags, ProtFlags};
use rustix::param::page_size;

/// Lengths by address.
type Ranges = BTreeMap<usize, usize>;

static RANGES: Mutex<Ranges> = Mutex::new(BTreeMap::new());

fn ranges() -> MutexGuard<'static, Ranges> {
    RANGES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The ranges, locked so that none is unmapped, and the copy of each for which there was memory.
type Forking = (MutexGuard<'static, Ranges>, Vec<Option<*mut c_void>>);

thread_local! {
    /// With no destructor, so that a thread can still fork while it exits.
    static FORKING: Cell<Option<ManuallyDrop<Forking>>> = const { Cell::new(None) };
}

/// Pages that are copied at each `fork` until this is dropped.
#[derive(Debug)]
pub(crate) struct CopiedOnFork(usize);

impl CopiedOnFork {
    /// # Safety
    /// These are whole pages, which stay mapped until the result is dropped.
    pub unsafe fn new(start: *mut u8, length: usize) -> Self {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers have the declared type.
        HANDLERS.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) });
        ranges().insert(start.expose_provenance(), length);
        Self(start.addr())
    }
}

impl Drop for CopiedOnFork {
    fn drop(&mut self) {
        ranges().remove(&self.0);
    }
}

/// An odd number for each page that may hold more than zeros. Reading one of the others would give it memory.
fn touched_pages(start: *mut c_void, length: usize) -> Vec<u8> {
    let mut pages = vec![0; length / page_size()];
    // SAFETY: the kernel writes one byte for each page.
    let is_known = unsafe { libc::mincore(start, length, pages.as_mut_ptr()) } == 0;
    // A page that is swapped out looks like one that was never touched.
    let host = rustix::system::sysinfo();
    if !is_known || host.freeswap != host.totalswap {
        pages.fill(1);
    }
    pages
}

fn copy_of((&address, &length): (&usize, &usize)) -> Option<*mut c_void> {
    let (start, protection) = (ptr::with_exposed_provenance_mut(address), ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: a new mapping, at an address of the kernel's choice.
    let copy = unsafe { mm::mmap_anonymous(ptr::null_mut(), length, protection, MapFlags::PRIVATE) }.ok()?;
    for (page, _) in touched_pages(start, length).into_iter().enumerate().filter(|(_, state)| state % 2 == 1) {
        let offset = page * page_size();
        // SAFETY: the page lies in both mappings. What another thread writes meanwhile is old or new, as with any fork.
        unsafe { libc::memcpy(copy.byte_add(offset), start.byte_add(offset), page_size()) };
    }
    Some(copy)
}

extern "C" fn before_fork() {
    let ranges = ranges();
    let copies = ranges.iter().map(copy_of).collect();
    FORKING.set(Some(ManuallyDrop::new((ranges, copies))));
}

extern "C" fn in_parent() {
    let Some((ranges, copies)) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
    for (copy, &length) in copies.into_iter().zip(ranges.values()) {
        // SAFETY: nothing else knows of the copy.
        copy.map(|copy| unsafe { mm::munmap(copy, length) });
    }
}

extern "C" fn in_child() {
    let Some((mut ranges, copies)) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
    // From now on the pages are private, and the kernel sees to this process's children.
    for (copy, (address, length)) in copies.into_iter().zip(std::mem::take(&mut *ranges)) {
        let start = ptr::with_exposed_provenance_mut(address);
        // SAFETY: the pages are replaced by ones with the same contents, and no other thread runs.
        let replace = |copy| unsafe { mm::mremap_fixed(copy, length, length, MremapFlags::MAYMOVE, start) }.ok();
        if copy.and_then(replace).is_none() {
            const WARNING: &[u8] =
                b"rankwire: there was no room to copy MPI's memory for a forked child, which cannot use it\n";
            // SAFETY: the warning has that length. A fault is better than a child that changes its parent's data, and
            // one that only calls `exec` is not harmed.
            unsafe {
                libc::write(libc::STDERR_FILENO, WARNING.as_ptr().cast(), WARNING.len());
                let _ = mm::mprotect(start, length, MprotectFlags::empty());
            }
        }
    }
}
