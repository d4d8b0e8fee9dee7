//! One rank's descriptor of a file, and the system calls on it.
//!
//! Invariant: a write changes only its own bytes, and a read or a size shows every write that has ended, on any host.
//! Local file systems, Lustre and GPFS promise that. NFS does only with `O_DIRECT`, which there needs no alignment.

mod file_system;
mod locks;
mod lustre;
mod naming;

use std::fs;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};

use rankwire_engine::{Buffer, Result};
use rustix::fs::FallocateFlags;

use crate::Direction;
use crate::error::refused;
use crate::options::Striping;
use file_system::FileSystem;
pub(crate) use naming::remove;

/// The size of this module's own buffers: several of NFS's largest messages, which then travel side by side.
const NFS_BATCH_BYTES: usize = 4 << 20;

pub(crate) struct Storage {
    /// `None` once it is closed.
    file: RwLock<Option<fs::File>>,
    pub path: PathBuf,
    /// It is no device, so its size says where reads end.
    pub is_regular: bool,
    file_system: FileSystem,
    has_unsynced_changes: AtomicBool,
    /// A lock on a range belongs to the descriptor, and so does not keep this process's threads apart.
    range_holder: Mutex<()>,
}

fn outcome_of(result: libc::c_int) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(crate) fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

impl Storage {
    /// Makes system calls on the descriptor. An error says that `action` failed.
    fn call<T>(&self, action: &str, calls: impl FnOnce(&fs::File) -> io::Result<T>) -> Result<T> {
        let file = self.file.read().unwrap_or_else(PoisonError::into_inner);
        let outcome = file.as_ref().ok_or_else(|| io::Error::other("it is closed")).and_then(calls);
        outcome.map_err(|cause| refused(action, &self.path, cause))
    }

    /// How the file is really striped, if its file system says.
    pub fn striping(&self) -> Result<Option<Striping>> {
        self.call("find the striping of", |file| match self.file_system {
            FileSystem::Lustre => Ok(lustre::striping_of(file)),
            // Every file is striped over all disks, in blocks of one size.
            FileSystem::Gpfs => Ok(Some(Striping { unit: Some(file.metadata()?.blksize()), factor: None })),
            FileSystem::Nfs | FileSystem::Other => Ok(None),
        })
    }

    pub fn size(&self) -> Result<u64> {
        // Unlike `fstat`, this asks the server of an NFS file that has `O_DIRECT`.
        self.call("find the size of", |mut file| file.seek(SeekFrom::End(0)))
    }

    /// Fills `into`, or as much as the file holds, and says how much that was.
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < into.len() {
            match self.call("read", |file| uninterrupted(|| file.read_at(&mut into[done..], offset + done as u64)))? {
                0 => break,
                bytes => done += bytes,
            }
        }
        Ok(done)
    }

    /// Like [`Storage::read`], and leaves the rest of `into` as it is.
    fn read_sparing_the_rest(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        if self.file_system != FileSystem::Nfs {
            return self.read(offset, into);
        }
        // A reply lands right in the memory that is given, and a short one brings its padding along.
        let (mut done, mut bounce) = (0, vec![0; into.len().min(NFS_BATCH_BYTES)]);
        for part in into.chunks_mut(NFS_BATCH_BYTES) {
            let read = self.read(offset + done as u64, &mut bounce[..part.len()])?;
            part[..read].copy_from_slice(&bounce[..read]);
            done += read;
            if read < part.len() {
                break;
            }
        }
        Ok(done)
    }

    /// Writes all of `bytes`, however many calls that takes.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let written = self.call("write to", |file| file.write_all_at(bytes, offset));
        self.has_unsynced_changes.store(true, Ordering::Relaxed);
        written
    }

    /// Reads or writes without a copy, if `memory` is in one piece, and says how many bytes moved.
    pub fn move_in_place(&self, direction: Direction, offset: u64, memory: &Buffer) -> Option<Result<usize>> {
        let (start, length) = (memory.start()?, memory.len());
        // SAFETY: these are the bytes promised to the buffer's constructor, for the use that its transfer names.
        Some(unsafe {
            match direction {
                Direction::Read => self.read_sparing_the_rest(offset, std::slice::from_raw_parts_mut(start, length)),
                Direction::Write => self.write(offset, std::slice::from_raw_parts(start, length)).map(|()| length),
            }
        })
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        // The client would skip the change if the size that it remembers is this one.
        if self.file_system == FileSystem::Nfs {
            self.size()?;
        }
        self.has_unsynced_changes.store(true, Ordering::Relaxed);
        self.call("resize", |file| file.set_len(size))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.has_unsynced_changes.store(true, Ordering::Relaxed);
        let allocate = |file: &fs::File| match rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size) {
            Err(rustix::io::Errno::OPNOTSUPP) => Ok(false),
            allocated => Ok(allocated.map(|()| true)?),
        };
        if size == 0 || self.call("reserve space for", |file| uninterrupted(|| allocate(file)))? {
            return Ok(());
        }
        // `posix_fallocate` would write one byte to each block, also where it wrongly remembers the file as ended.
        let zeros = vec![0; NFS_BATCH_BYTES];
        let mut offsets = (self.size()?..size).step_by(zeros.len());
        offsets.try_for_each(|offset| self.write(offset, &zeros[..zeros.len().min((size - offset) as usize)]))
    }

    pub fn sync(&self) -> Result<()> {
        if !self.has_unsynced_changes.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let flushed = self.call("flush", |file| match file.sync_data() {
            // A device that stores nothing has nothing to flush.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            flushed => flushed,
        });
        flushed.inspect_err(|_| self.has_unsynced_changes.store(true, Ordering::Relaxed))
    }

    /// Unlike dropping it, this reports the writes that a network file system could not make.
    pub fn close(&self) -> Result<()> {
        let Some(file) = self.file.write().unwrap_or_else(PoisonError::into_inner).take() else { return Ok(()) };
        // SAFETY: the descriptor is owned, and not used again.
        outcome_of(unsafe { libc::close(file.into_raw_fd()) }).map_err(|cause| refused("close", &self.path, cause))
    }
}
