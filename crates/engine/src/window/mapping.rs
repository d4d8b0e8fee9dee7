//! A window's memory on one host: an anonymous file of one rank's, which the others open through `/proc`.

use std::ffi::c_void;
use std::io;
use std::os::fd::OwnedFd;
use std::ptr;

use rustix::fs::{self, MemfdFlags, Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

/// Zeroed memory, until this is dropped.
pub(super) struct Mapping {
    reserved: (*mut c_void, usize),
    pub start: *mut u8,
}

/// A file of `bytes` that has no name, and its inode.
pub(super) fn create_file(bytes: usize) -> io::Result<(OwnedFd, u64)> {
    // The kernel would agree to any size, and end the process once that is used.
    let host = rustix::system::sysinfo();
    let room = (host.totalram as u128 + host.totalswap as u128) * u128::from(host.mem_unit);
    if bytes as u128 > room {
        return Err(io::Error::other(format!("the host has {room}")));
    }
    let file = fs::memfd_create("rankwire-window", MemfdFlags::CLOEXEC)?;
    fs::ftruncate(&file, bytes as u64)?;
    let inode = fs::fstat(&file)?.st_ino;
    Ok((file, inode))
}

pub(super) fn open_file(pid: u32, descriptor: u32, inode: u64) -> io::Result<OwnedFd> {
    let file = fs::open(format!("/proc/{pid}/fd/{descriptor}"), OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    if fs::fstat(&file)?.st_ino == inode { Ok(file) } else { Err(io::Error::other("another file is in its place")) }
}

impl Mapping {
    /// The first `bytes` of `file`, or with none memory of this process's own, at a multiple of `alignment`.
    pub fn new(file: Option<&OwnedFd>, bytes: usize, alignment: usize) -> io::Result<Self> {
        let length = bytes.checked_add(alignment).ok_or(io::ErrorKind::OutOfMemory)?;
        let usable = ProtFlags::READ | ProtFlags::WRITE;
        let protection = if file.is_some() { ProtFlags::empty() } else { usable };
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let reserved = unsafe { mm::mmap_anonymous(ptr::null_mut(), length, protection, MapFlags::PRIVATE) }?;
        let start = reserved.map_addr(|address| address.next_multiple_of(alignment));
        let mapping = Self { reserved: (reserved, length), start: start.cast() };
        if let Some(file) = file {
            // SAFETY: this replaces only a part of what has just been reserved.
            unsafe { mm::mmap(start, bytes, usable, MapFlags::SHARED | MapFlags::FIXED, file, 0) }?;
        }
        Ok(mapping)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: pointers into it are kept only by its window, which is being dropped.
        let _ = unsafe { mm::munmap(self.reserved.0, self.reserved.1) };
    }
}
