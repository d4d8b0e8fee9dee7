//! One rank's descriptor of a file, and the system calls on it.

use std::fs;
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_engine::{Buffer, Error, Result};

use crate::driving::lock;
use crate::error::refused;
use crate::{Direction, Mode};

pub(crate) struct Storage {
    file: fs::File,
    pub path: PathBuf,
    /// It is no device, so its size says where reads end.
    pub is_regular: bool,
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
    pub fn open(path: &Path, mode: Mode, permissions: u32) -> Result<Self> {
        let mut options = fs::OpenOptions::new();
        options.read(!mode.contains(Mode::WRITE_ONLY)).write(!mode.contains(Mode::READ_ONLY)).mode(permissions);
        options.create(mode.contains(Mode::CREATE)).create_new(mode.contains(Mode::CREATE | Mode::EXCLUSIVE));
        // Opening a pipe would otherwise wait for its other end. Files and disks ignore the flag.
        options.custom_flags(libc::O_NONBLOCK);
        let opened = options.open(path).and_then(|file| match file.metadata()? {
            kind if kind.is_dir() => Err(io::Error::from_raw_os_error(libc::EISDIR)),
            kind => Ok((file, kind.is_file())),
        });
        let (file, is_regular) = opened.map_err(|cause| refused("open", path, cause))?;
        Ok(Self { file, path: path.into(), is_regular, has_unsynced_changes: false.into(), range_holder: ().into() })
    }

    fn cannot(&self, action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |cause| refused(action, &self.path, cause)
    }

    pub fn size(&self) -> Result<u64> {
        (&self.file).seek(SeekFrom::End(0)).map_err(self.cannot("find the size of"))
    }

    /// Fills `into`, or as much as the file holds, and says how much that was.
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < into.len() {
            let read = uninterrupted(|| self.file.read_at(&mut into[done..], offset + done as u64));
            match read.map_err(self.cannot("read"))? {
                0 => break,
                bytes => done += bytes,
            }
        }
        Ok(done)
    }

    /// Writes all of `bytes`, however many calls that takes.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_all_at(bytes, offset);
        self.has_unsynced_changes.store(true, Ordering::Relaxed);
        written.map_err(self.cannot("write to"))
    }

    /// Reads or writes without a copy, if `memory` is in one piece, and says how many bytes moved.
    pub fn move_in_place(&self, direction: Direction, offset: u64, memory: &Buffer) -> Option<Result<usize>> {
        let (start, length) = (memory.start()?, memory.len());
        // SAFETY: these are the bytes promised to the buffer's constructor, for the use that its transfer names.
        Some(unsafe {
            match direction {
                Direction::Read => self.read(offset, std::slice::from_raw_parts_mut(start, length)),
                Direction::Write => self.write(offset, std::slice::from_raw_parts(start, length)).map(|()| length),
            }
        })
    }

    pub fn resize(&self, size: u64) -> Result<()> {
        self.has_unsynced_changes.store(true, Ordering::Relaxed);
        self.file.set_len(size).map_err(self.cannot("resize"))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.has_unsynced_changes.store(true, Ordering::Relaxed);
        // SAFETY: the call takes no memory.
        let allocate = || match unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as libc::off_t) } {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        };
        if size == 0 { Ok(()) } else { uninterrupted(allocate).map_err(self.cannot("reserve space for")) }
    }

    pub fn sync(&self) -> Result<()> {
        if !self.has_unsynced_changes.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        match self.file.sync_data() {
            // A device that stores nothing has nothing to flush.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            Err(cause) => {
                self.has_unsynced_changes.store(true, Ordering::Relaxed);
                Err(self.cannot("flush")(cause))
            }
            Ok(()) => Ok(()),
        }
    }

    /// Closes a copy of the descriptor, which makes a network file system send its writes and report on them.
    pub fn hand_over(&self) -> Result<()> {
        let Ok(copy) = self.file.try_clone() else { return self.sync() };
        // SAFETY: the descriptor is owned, and not used again.
        outcome_of(unsafe { libc::close(copy.into_raw_fd()) }).map_err(self.cannot("close"))
    }

    /// Runs `work` while no other atomic access that conflicts with it touches `range`, which is not empty.
    pub fn alone_in<T>(&self, range: Range<u64>, direction: Direction, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let set_lock = |kind: libc::c_int| {
            // SAFETY: zero is valid for every field.
            let mut request: libc::flock = unsafe { std::mem::zeroed() };
            (request.l_type, request.l_whence) = (kind as _, libc::SEEK_SET as _);
            (request.l_start, request.l_len) = (range.start as _, (range.end - range.start) as _);
            // SAFETY: the command takes a pointer to this structure.
            uninterrupted(|| outcome_of(unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_SETLKW, &request) }))
                .map_err(self.cannot("lock, as atomic mode must,"))
        };
        let _holder = lock(&self.range_holder);
        set_lock(if direction == Direction::Read { libc::F_RDLCK } else { libc::F_WRLCK })?;
        let outcome = work();
        set_lock(libc::F_UNLCK).and(outcome)
    }
}
