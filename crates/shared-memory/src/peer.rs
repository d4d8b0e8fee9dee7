//! What tells another process's user and id from this one's, whatever namespaces they are in.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

/// The kernel gives the peer's user as this process's namespace numbers it. rustix's call cannot be used, since it
/// takes the peer's process id never to be 0, as it is from another PID namespace.
pub(crate) fn is_same_user(socket: &UnixStream) -> bool {
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes to `peer`.
    let failure = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    failure == 0 && peer.uid == rustix::process::geteuid().as_raw()
}

/// Identifies the namespace in which this process's id means this process; 0 if that is unknown.
pub fn pid_namespace() -> u64 {
    rustix::fs::stat("/proc/self/ns/pid").map_or(0, |status| status.st_ino)
}
