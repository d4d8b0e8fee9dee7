//! Owning an object of libibverbs, and explaining its errors.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::{io, process};

use rankwire_transport::LinkError;

use crate::hints::LOCKED_MEMORY_CURE;
use crate::locked_memory_limit;

/// A struct that holds one must declare it before what it was made from, so that it is dropped first.
pub(super) struct Handle<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
    owner: u32,
}

// SAFETY: libibverbs locks its objects, so any thread may use or destroy them.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Takes what a call that was to `action` has just returned.
    ///
    /// # Safety
    /// `made` must be null, or an object that nothing else owns and that `destroy` ends.
    pub(super) unsafe fn new(
        action: &str,
        made: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> c_int,
    ) -> Result<Self, LinkError> {
        let pointer = NonNull::new(made).ok_or_else(|| explain(action, io::Error::last_os_error()))?;
        Ok(Self { pointer, destroy, owner: process::id() })
    }

    pub(super) fn raw(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // A forked child shares the kernel's objects with its parent, which still uses them.
        if self.owner == process::id() {
            // SAFETY: it is owned, and whatever was made from it has gone, as that keeps it alive.
            unsafe { (self.destroy)(self.raw()) };
        }
    }
}

/// Judges the status of a call that was to `action`.
#[inline]
pub(super) fn check(action: &str, status: c_int) -> Result<(), LinkError> {
    match status {
        0 => Ok(()),
        -1 => Err(explain(action, io::Error::last_os_error())),
        _ => Err(explain(action, io::Error::from_raw_os_error(status.abs()))),
    }
}

#[cold]
fn explain(action: &str, error: io::Error) -> LinkError {
    let cure = match (error.raw_os_error(), locked_memory_limit()) {
        (Some(libc::ENOMEM | libc::EPERM | libc::EAGAIN), Some(limit)) if !action.starts_with("post") => {
            format!("; the locked-memory limit of {} KiB is too low; {LOCKED_MEMORY_CURE}", limit >> 10)
        }
        (Some(libc::ETIMEDOUT | libc::ENETUNREACH | libc::EHOSTUNREACH), _) => {
            "; check that the host is up, and that RANKWIRE_RDMA_GID_INDEX names an address that reaches it".into()
        }
        _ => String::new(),
    };
    LinkError(format!("cannot {action}: {error}{cure}"))
}
