//! The allocator, which counts what each rank holds, and backs long scratch memory with pages only where it is used.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// The engine aligns its buffers for data to a cache line, and nothing else of this length.
const SCRATCH_ALIGNMENT: usize = 64;
const SHORTEST_MAPPED: usize = 16 << 10;

/// The bytes that one rank has allocated, but for buffers of data.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub held: isize,
    pub most_held: isize,
}

thread_local! {
    /// That of the rank whose turn it is.
    static ACCOUNT: Cell<Account> = const { Cell::new(Account { held: 0, most_held: 0 }) };
}

/// Charges `account` with what `work` allocates.
pub fn charged_to<R>(account: &mut Account, work: impl FnOnce() -> R) -> R {
    let outer = ACCOUNT.replace(*account);
    let result = work();
    *account = ACCOUNT.replace(outer);
    result
}

/// For the simulator's own memory.
pub fn uncharged<R>(work: impl FnOnce() -> R) -> R {
    charged_to(&mut Account::default(), work)
}

/// Zeroed memory that takes no pages until it is written, or null.
pub fn map(bytes: usize) -> *mut u8 {
    let (rights, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: the kernel chooses an address that is not in use.
    unsafe { mmap_anonymous(null_mut(), bytes, rights, flags) }.map_or(null_mut(), <*mut _>::cast)
}

fn is_mapped(layout: Layout) -> bool {
    layout.align() == SCRATCH_ALIGNMENT && layout.size() >= SHORTEST_MAPPED
}

fn count(layout: Layout, sign: isize) {
    if layout.align() != SCRATCH_ALIGNMENT {
        let Account { held, most_held } = ACCOUNT.get();
        let held = held + sign * layout.size() as isize;
        ACCOUNT.set(Account { held, most_held: most_held.max(held) });
    }
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: memory comes from the system's allocator or from the kernel, and its layout says to which it goes back.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout, 1);
        // SAFETY: the caller's promise is passed on.
        if is_mapped(layout) { map(layout.size()) } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout, 1);
        // SAFETY: the caller's promise is passed on.
        if is_mapped(layout) { map(layout.size()) } else { unsafe { System.alloc_zeroed(layout) } }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        count(layout, -1);
        // SAFETY: the memory was allocated with this layout, and so in this way.
        unsafe {
            if is_mapped(layout) { _ = munmap(start.cast(), layout.size()) } else { System.dealloc(start, layout) }
        }
    }
}
