//! Reads another process's memory, where the kernel allows it.

use std::io;

use rustix::process::{PTracer, Pid, set_ptracer};

/// Lets the descendants of process `ancestor` read this one's memory on systems that otherwise allow only its own
/// ancestors to. Without it, [`read_remote`](rankwire_transport::Transport::read_remote) just fails there.
pub fn allow_reads_by_descendants_of(ancestor: u32) {
    if let Some(pid) = i32::try_from(ancestor).ok().and_then(Pid::from_raw) {
        // This fails on the systems that have no such restriction.
        let _ = set_ptracer(PTracer::ProcessID(pid));
    }
}

pub(crate) fn read(pid: u32, mut address: u64, mut into: &mut [u8]) -> io::Result<()> {
    while !into.is_empty() {
        let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: into.len() };
        // SAFETY: the kernel writes only `into`, and checks the other range itself.
        let copied = unsafe { libc::process_vm_readv(pid as libc::pid_t, &local, 1, &remote, 1, 0) };
        let Ok(copied @ 1..) = usize::try_from(copied) else { return Err(io::Error::last_os_error()) };
        (address, into) = (address + copied as u64, &mut into[copied..]);
    }
    Ok(())
}

pub(crate) fn is_alive(pid: u32) -> bool {
    read(pid, 0, &mut [0]).err().and_then(|cause| cause.raw_os_error()) != Some(libc::ESRCH)
}
