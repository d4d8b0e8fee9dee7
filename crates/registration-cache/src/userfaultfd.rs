//! The kernel's reports of changes to this process's mappings.

use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem};

use linux_raw_sys::general::{self as linux, uffd_msg, uffdio_api, uffdio_continue, uffdio_range, uffdio_register};
use linux_raw_sys::ioctl::{UFFDIO_API, UFFDIO_CONTINUE, UFFDIO_REGISTER, UFFDIO_UNREGISTER};

const REPORTS: u32 =
    linux::UFFD_FEATURE_EVENT_UNMAP | linux::UFFD_FEATURE_EVENT_REMOVE | linux::UFFD_FEATURE_EVENT_REMAP;
/// Not used, but it came with Linux 5.19. Before that, a write after `mprotect` could replace a pinned page with a
/// copy, unreported. Since then `fork` also leaves pinned pages with the parent.
const RECENT_KERNEL: u32 = linux::UFFD_FEATURE_WP_HUGETLBFS_SHMEM;

/// What the kernel says of some pages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    /// They are in one anonymous mapping that is watched, and every change so far has been read.
    Watched,
    /// Some watched mapping is being changed. An unmapping is reported only after its addresses can be used again.
    Changing,
    Unwatched,
}

pub(crate) struct Userfaultfd(OwnedFd);

fn kernel_range(pages: &Range<usize>) -> uffdio_range {
    uffdio_range { start: pages.start as u64, len: pages.len() as u64 }
}

impl Userfaultfd {
    pub(crate) fn open() -> io::Result<Self> {
        // With the last flag it takes no privilege.
        let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | linux::UFFD_USER_MODE_ONLY as i32;
        // SAFETY: the call takes no memory, and returns a new descriptor or -1.
        let opened = unsafe {
            match libc::syscall(libc::SYS_userfaultfd, flags) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => Self(OwnedFd::from_raw_fd(descriptor as i32)),
            }
        };
        let mut api = uffdio_api { api: linux::UFFD_API.into(), features: (REPORTS | RECENT_KERNEL).into(), ioctls: 0 };
        // SAFETY: the argument is the request's.
        unsafe { opened.request(UFFDIO_API, &mut api) }?;
        // It answers with the features that it has, and some kernels accept one that they lack.
        if api.features & u64::from(RECENT_KERNEL) == 0 { Err(io::ErrorKind::Unsupported.into()) } else { Ok(opened) }
    }

    /// # Safety
    /// `argument` must be of the type that `request` takes.
    unsafe fn request<T>(&self, request: u32, argument: &mut T) -> io::Result<()> {
        // SAFETY: passed on to the caller.
        let status = unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, &raw mut *argument) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Asks for reports on `pages`. It fails if another library has.
    pub(crate) fn watch(&self, pages: &Range<usize>) -> io::Result<()> {
        // In this mode only faults on write-protected pages come here, and none is ever protected.
        let mode = linux::UFFDIO_REGISTER_MODE_WP.into();
        // SAFETY: the argument is the request's.
        unsafe { self.request(UFFDIO_REGISTER, &mut uffdio_register { range: kernel_range(pages), mode, ioctls: 0 }) }
    }

    /// Ends the reports on `pages`. Many kernels would also end another library's.
    pub(crate) fn unwatch(&self, pages: &Range<usize>) -> io::Result<()> {
        // SAFETY: the argument is the request's.
        unsafe { self.request(UFFDIO_UNREGISTER, &mut kernel_range(pages)) }
    }

    /// No request asks this. But this one, which anonymous memory does not support, looks at all that we want to know
    /// before it fails, and touches no page.
    pub(crate) fn status(&self, pages: &Range<usize>) -> Status {
        let mut argument = uffdio_continue { range: kernel_range(pages), mode: 0, mapped: 0 };
        // SAFETY: the argument is the request's.
        match unsafe { self.request(UFFDIO_CONTINUE, &mut argument) }.map_err(|error| error.raw_os_error()) {
            // Only an answer that came from the mapping itself is also written back.
            Err(Some(libc::EINVAL)) if argument.mapped == -i64::from(libc::EINVAL) => Status::Watched,
            Err(Some(libc::EAGAIN)) => Status::Changing,
            _ => Status::Unwatched,
        }
    }

    /// The addresses of the next change, whose thread waits until this call.
    pub(crate) fn read(&self) -> io::Result<Range<usize>> {
        // SAFETY: the message is plain data, has room for what is read, and its event says which field is filled.
        let (start, end) = unsafe {
            let mut message: uffd_msg = mem::zeroed();
            if libc::read(self.0.as_raw_fd(), (&raw mut message).cast(), size_of::<uffd_msg>()) < 0 {
                return Err(io::Error::last_os_error());
            }
            match message.event.into() {
                linux::UFFD_EVENT_UNMAP | linux::UFFD_EVENT_REMOVE => {
                    (message.arg.remove.start, message.arg.remove.end)
                }
                linux::UFFD_EVENT_REMAP => (message.arg.remap.from, message.arg.remap.from + message.arg.remap.len),
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
        };
        Ok(start as usize..end as usize)
    }
}

impl AsFd for Userfaultfd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
