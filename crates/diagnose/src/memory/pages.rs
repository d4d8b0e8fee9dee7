//! Whether pages can be read, and keeping the program out of them.

use core::ffi::c_int;
use core::ops::Range;
use core::ptr::without_provenance_mut;
use std::collections::BTreeMap;
use std::string::String;
use std::sync::{Mutex, PoisonError};

/// By their starts, the ends of the protected ranges and what each is.
static PROTECTED: Mutex<BTreeMap<usize, (usize, String)>> = Mutex::new(BTreeMap::new());

fn page_bytes() -> usize {
    // SAFETY: the call touches no memory.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Whether loads from these addresses are known to succeed. A program may give a count that is larger than its memory,
/// or free a buffer too early. Linux can tell since 5.14.
pub fn is_readable(range: &Range<usize>) -> bool {
    let start = range.start - range.start % page_bytes();
    // SAFETY: this only maps the pages, as loads would.
    let populate =
        || unsafe { libc::madvise(without_provenance_mut(start), range.end - start, libc::MADV_POPULATE_READ) };
    !*super::IS_UNDER_VALGRIND && !range.is_empty() && populate() == 0
}

/// While it lives, any access to some pages is a crash, whose report says what they are.
pub struct Protection(Range<usize>);

impl Protection {
    /// Protects the whole pages in `range`, if there are any. Other data on a page would be refused to system calls.
    ///
    /// # Safety
    /// The memory can be read and written, and no correct program touches it until this is dropped.
    pub unsafe fn new(range: &Range<usize>, what: impl FnOnce() -> String) -> Option<Self> {
        let pages = range.start.next_multiple_of(page_bytes())..range.end - range.end % page_bytes();
        let protection = (!pages.is_empty()).then(|| Self(pages))?;
        PROTECTED.lock().unwrap_or_else(PoisonError::into_inner).insert(protection.0.start, (protection.0.end, what()));
        protection.set(libc::PROT_NONE).then_some(protection)
    }

    fn set(&self, access: c_int) -> bool {
        // SAFETY: the promise to `new`.
        unsafe { libc::mprotect(without_provenance_mut(self.0.start), self.0.len(), access) == 0 }
    }
}

impl Drop for Protection {
    fn drop(&mut self) {
        self.set(libc::PROT_READ | libc::PROT_WRITE);
        PROTECTED.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.0.start);
    }
}

/// What the protected memory at `address` is. It never waits for a lock.
pub(crate) fn protected_at(address: usize) -> Option<String> {
    let protected = PROTECTED.try_lock().ok()?;
    let (_, (end, what)) = protected.range(..=address).next_back()?;
    (address < *end).then(|| what.clone())
}
