//! The anonymous file, and how other processes get it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};

use crate::offer::Offer;
use crate::socket::{self, Server};
use crate::{Address, Mapping};

/// A file that may be used in full, and so must fit the host's memory.
pub(crate) fn dense(bytes: usize) -> io::Result<Arc<File>> {
    // The kernel would agree to any size, and end the process once that is used.
    let host = rustix::system::sysinfo();
    let room = (host.totalram as u128 + host.totalswap as u128) * u128::from(host.mem_unit);
    if bytes as u128 > room {
        return Err(io::Error::other(format!("the host has {room}")));
    }
    sparse(bytes)
}

/// The most bytes that `ulimit -f` lets a file have.
pub fn largest_file() -> usize {
    getrlimit(Resource::Fsize).current.map_or(usize::MAX, |limit| limit as usize)
}

fn sparse(bytes: usize) -> io::Result<Arc<File>> {
    // The kernel would end the process with a signal.
    let limit = largest_file();
    if limit < bytes {
        return Err(io::Error::other(format!("`ulimit -f` allows only {limit}")));
    }
    let file = File::from(memfd_create("rankwire", MemfdFlags::CLOEXEC)?);
    file.set_len(bytes as u64)?;
    Ok(file.into())
}

/// Bytes that start as zeros, and take memory only once they are touched. A thread of the maker's gives them out.
#[derive(Debug)]
pub struct SharedFile {
    file: Arc<File>,
    address: Address,
    _offer: Option<Offer>,
}

impl SharedFile {
    /// A file that may be used in full, and so must fit the host's memory.
    pub fn create(bytes: usize) -> io::Result<Self> {
        Self::offer(dense(bytes)?)
    }

    /// A file of which most is never touched.
    pub fn create_sparse(bytes: usize) -> io::Result<Self> {
        Self::offer(sparse(bytes)?)
    }

    pub(crate) fn offer(file: Arc<File>) -> io::Result<Self> {
        let offer = Offer::new(Arc::clone(&file))?;
        Ok(Self { file, address: offer.address, _offer: Some(offer) })
    }

    /// The file that a process of this user has made, on this host and in this network namespace.
    ///
    /// It is opened anew through `/proc/self`, to have an offset and locks of its own. [`Address::map`] needs no `/proc`.
    pub fn open(address: Address) -> io::Result<Self> {
        let makers = socket::ask(address)?;
        let file = File::options().read(true).write(true).open(format!("/proc/self/fd/{}", makers.as_raw_fd()))?;
        Ok(Self { file: file.into(), address, _offer: None })
    }

    /// The same with the maker's own open file, whose offset and locks it then shares. It needs no `/proc`.
    pub fn receive(address: Address) -> io::Result<Self> {
        Ok(Self { file: socket::ask(address)?.into(), address, _offer: None })
    }

    /// The same open file, which others can get only for as long as `self` is kept.
    pub fn without_offer(&self) -> Self {
        Self { file: Arc::clone(&self.file), address: self.address, _offer: None }
    }

    /// Where its maker has it.
    pub fn address(&self) -> Address {
        self.address
    }

    /// For reading, writing and locking it as any file.
    pub fn as_file(&self) -> &File {
        &self.file
    }

    /// Maps some of its bytes. The page of the first starts at a multiple of `alignment`, which is a power of two.
    pub fn map(&self, bytes: Range<usize>, alignment: usize) -> io::Result<Mapping> {
        Mapping::shared(&self.file, bytes, alignment)
    }
}

impl Address {
    /// Maps some bytes of the file, as [`SharedFile::map`] does, and keeps no descriptor.
    pub fn map(self, bytes: Range<usize>, alignment: usize) -> io::Result<Mapping> {
        Mapping::shared(&socket::ask(self)?, bytes, alignment)
    }
}

/// A sparse file that its maker gives out itself, and so with no thread. Those who open it wait until it does.
#[derive(Debug)]
pub struct FileServer {
    server: Server,
    address: Address,
}

impl FileServer {
    /// Makes the file.
    pub fn create(bytes: usize) -> io::Result<(Self, SharedFile)> {
        let (file, server) = (sparse(bytes)?, Server::new()?);
        let address = server.add(Arc::clone(&file));
        Ok((Self { address, server }, SharedFile { file, address, _offer: None }))
    }

    /// Where its maker has it.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Waits until one more process has got it.
    pub fn give_one(&self) -> io::Result<()> {
        self.server.give_one()
    }
}
