//! The file system's locks on ranges of a file.

use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_RDLCK, F_UNLCK, F_WRLCK, c_int};
use rankwire_engine::Result;

use super::{Storage, outcome_of, uninterrupted};
use crate::Direction;
use crate::driving::lock;

impl Storage {
    /// Runs `work` while no other lock that conflicts with it touches `range`, which is not empty.
    pub fn alone_in<T>(&self, range: Range<u64>, direction: Direction, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _holder = lock(&self.range_holder);
        self.control_lock(F_OFD_SETLKW, kind_for(direction), &range)?;
        let outcome = work();
        self.unlock(&range).and(outcome)
    }

    /// Fails if it would have to wait.
    pub fn try_lock(&self, range: &Range<u64>, direction: Direction) -> Result<()> {
        self.control_lock(F_OFD_SETLK, kind_for(direction), range).map(drop)
    }

    pub fn unlock(&self, range: &Range<u64>) -> Result<()> {
        self.control_lock(F_OFD_SETLK, F_UNLCK, range).map(drop)
    }

    /// Whether this descriptor sees another's lock in `range`.
    pub fn is_locked(&self, range: &Range<u64>) -> Result<bool> {
        Ok(self.control_lock(F_OFD_GETLK, F_WRLCK, range)? != F_UNLCK)
    }

    /// Gives the kind of lock that the command leaves in its request.
    fn control_lock(&self, command: c_int, kind: c_int, range: &Range<u64>) -> Result<c_int> {
        // SAFETY: zero is valid for every field.
        let mut request: libc::flock = unsafe { std::mem::zeroed() };
        (request.l_type, request.l_whence) = (kind as _, libc::SEEK_SET as _);
        (request.l_start, request.l_len) = (range.start as _, (range.end - range.start) as _);
        self.call("lock, as atomic mode must,", |file| {
            // SAFETY: the commands take a pointer to this structure.
            uninterrupted(|| outcome_of(unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut request) }))
        })?;
        Ok(request.l_type.into())
    }
}

fn kind_for(direction: Direction) -> c_int {
    if direction == Direction::Read { F_RDLCK } else { F_WRLCK }
}
