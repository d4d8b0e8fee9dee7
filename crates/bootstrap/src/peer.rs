//! The process at the other end of a Unix socket.

use std::os::fd::{AsRawFd, BorrowedFd};

/// Its ids, with a pid of 0 if it has none in this process's PID namespace. rustix's call takes that for granted.
pub(crate) fn credentials(socket: BorrowedFd<'_>) -> Option<libc::ucred> {
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes to `peer`.
    let status = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    (status == 0).then_some(peer)
}

/// Its id in this process's PID namespace, if it has one there.
pub(crate) fn pid(socket: BorrowedFd<'_>) -> Option<u32> {
    Some(credentials(socket)?.pid as u32).filter(|&pid| pid != 0)
}
