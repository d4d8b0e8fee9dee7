//! The process at the other end of a Unix socket.

use std::os::fd::{AsRawFd, BorrowedFd};

/// Its id in this process's PID namespace, if it has one there. rustix's call takes that for granted.
pub(crate) fn pid(socket: BorrowedFd<'_>) -> Option<u32> {
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes to `peer`.
    unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    Some(peer.pid as u32).filter(|&pid| pid != 0)
}
