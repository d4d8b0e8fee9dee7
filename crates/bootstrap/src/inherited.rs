//! A socket that the launcher left open for this process.

use crate::exchange::is_stream;
use rustix::io::{FdFlags, fcntl_setfd};
use std::os::fd::BorrowedFd;

/// The descriptor `number`, if it is a stream socket. Programs that this one starts will not inherit it.
pub(crate) fn socket(number: u32) -> Option<BorrowedFd<'static>> {
    // SAFETY: the number is not -1. The launcher has given the descriptor to MPI, so nothing else closes it; if it is
    // not open after all, the next call fails and it is not used.
    let socket = unsafe { BorrowedFd::borrow_raw(i32::try_from(number).ok()?) };
    (is_stream(socket) && fcntl_setfd(socket, FdFlags::CLOEXEC).is_ok()).then_some(socket)
}
