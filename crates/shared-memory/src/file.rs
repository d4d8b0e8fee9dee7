//! The anonymous file, and how other processes find it.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::os::fd::AsRawFd;
use std::{fmt, io};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What another process needs to open a [`SharedFile`] while its maker keeps it. The default names none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Address {
    /// Random, and a part of the file's name.
    token: u64,
    pid: u32,
    descriptor: u32,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "/proc/{}/fd/{}", self.pid, self.descriptor)
    }
}

fn name(token: u64) -> String {
    format!("rankwire-{token:016x}")
}

/// Bytes that start as zeros, and take memory only once they are touched.
#[derive(Debug)]
pub struct SharedFile {
    file: File,
    address: Address,
}

impl SharedFile {
    /// A file that may be used in full, and so must fit the host's memory.
    pub fn create(bytes: usize) -> io::Result<Self> {
        // The kernel would agree to any size, and end the process once that is used.
        let host = rustix::system::sysinfo();
        let room = (host.totalram as u128 + host.totalswap as u128) * u128::from(host.mem_unit);
        if bytes as u128 > room {
            return Err(io::Error::other(format!("the host has {room}")));
        }
        Self::create_sparse(bytes)
    }

    /// A file of which most is never touched.
    pub fn create_sparse(bytes: usize) -> io::Result<Self> {
        // The kernel would end the process with a signal.
        if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|&limit| limit < bytes as u64) {
            return Err(io::Error::other(format!("`ulimit -f` allows only {limit}")));
        }
        let token = RandomState::new().hash_one(());
        let file = File::from(memfd_create(name(token), MemfdFlags::CLOEXEC)?);
        file.set_len(bytes as u64)?;
        Ok(Self { address: Address { token, pid: std::process::id(), descriptor: file.as_raw_fd() as u32 }, file })
    }

    /// The file that a process on this host has made.
    pub fn open(address: Address) -> io::Result<Self> {
        let link = address.to_string();
        // On another host the link is some stranger's, and must not even be opened.
        if !fs::read_link(&link)?.to_string_lossy().contains(&name(address.token)) {
            return Err(io::Error::other("another file is in its place"));
        }
        Ok(Self { file: File::options().read(true).write(true).open(link)?, address })
    }

    /// Where its maker has it.
    pub fn address(&self) -> Address {
        self.address
    }

    /// For reading, writing and locking it as any file.
    pub fn as_file(&self) -> &File {
        &self.file
    }
}
