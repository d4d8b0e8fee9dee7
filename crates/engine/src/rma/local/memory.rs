//! Copies between packed bytes and a place in memory on this host, this process's or another's.

use std::{io, ptr};

use libc::iovec;
pub use rankwire_transport::Direction;
use rankwire_transport::{MOST_HELPED_BYTES, copy};
use tinyvec::TinyVec;

use crate::base::{Buffer, Error, Owned, Result, device};
use crate::rma::place::Place;

/// The kernel's limit on the runs of one call.
const RUNS_A_CALL: usize = 1024;
/// Below the kernel's limit on its bytes.
const BYTES_A_CALL: usize = 1 << 30;
/// The kernel pins each run's page anew, which takes about as long as copying this many bytes.
const BYTES_WORTH_A_RUN: usize = 1024;
/// Short runs go through a copy of their whole span, if that is no longer than this.
const LONGEST_COPIED_SPAN: usize = 16 << 20;

/// Where a part of a window starts on this host, and so how it is reached.
#[derive(Clone, Copy)]
pub enum LocalMemory {
    /// By loads and stores.
    Mapped(*mut u8),
    /// By the kernel's copies.
    OtherProcess { pid: u32, base: u64 },
    /// By a GPU's copies, where it lies on one. To all but its owner such a part is remote.
    Gpu(*mut u8),
}

/// Copies between an origin's buffer and its target.
#[inline]
pub fn copy_between(direction: Direction, origin: &Buffer, target: &Buffer) {
    if direction == Direction::Put { target.copy_from(origin) } else { origin.copy_from(target) }
}

/// Asks the owner of a part to copy between runs of its memory and packed bytes, and says whether it did.
pub type Helper<'a> = &'a mut dyn FnMut(Direction, &[[u64; 2]], *mut u8) -> bool;

/// A buffer's bytes in one piece: its own, or else a copy.
pub struct Packed {
    pub start: *mut u8,
    pub temporary: Owned,
}

impl Packed {
    /// For a buffer that is read.
    pub fn of(buffer: &Buffer) -> Result<Self> {
        Self::with(buffer, || Owned::copy_of(buffer))
    }

    /// For a buffer that is written, by [`Packed::unpack`].
    pub fn room_for(buffer: &Buffer) -> Result<Self> {
        Self::with(buffer, || Owned::new(buffer.len()))
    }

    fn with(buffer: &Buffer, make: impl FnOnce() -> Result<Owned>) -> Result<Self> {
        match buffer.start() {
            Some(start) => Ok(Self { start, temporary: Owned::default() }),
            None => make().map(|temporary| Self { start: temporary.start(), temporary }),
        }
    }

    pub fn unpack(self, buffer: &Buffer) {
        buffer.copy_from(&self.temporary.buffer());
    }
}

/// Copies between `local` and runs in process `pid` that have `bytes` together.
///
/// # Safety
/// `local` is valid for `bytes`, and for writing if they are got.
unsafe fn kernel_copy_runs(
    direction: Direction,
    pid: u32,
    local: *mut u8,
    bytes: usize,
    runs: &[iovec],
) -> io::Result<()> {
    let call = if direction == Direction::Get { libc::process_vm_readv } else { libc::process_vm_writev };
    let local = iovec { iov_base: local.cast(), iov_len: bytes };
    // SAFETY: the caller vouches for this side, and the kernel checks the other.
    match unsafe { call(pid as libc::pid_t, &local, 1, runs.as_ptr(), runs.len() as _, 0) } {
        ..0 => Err(io::Error::last_os_error()),
        copied if copied as usize == bytes => Ok(()),
        _ => Err(io::Error::from_raw_os_error(libc::EFAULT)),
    }
}

fn run(address: u64, length: usize) -> iovec {
    iovec { iov_base: ptr::without_provenance_mut(address as usize), iov_len: length }
}

/// Copies between `local` and `address` in process `pid`.
pub fn kernel_copy(direction: Direction, pid: u32, address: u64, local: &mut [u8]) -> io::Result<()> {
    // SAFETY: a slice is valid for its length.
    unsafe { kernel_copy_runs(direction, pid, local.as_mut_ptr(), local.len(), &[run(address, local.len())]) }
}

#[cold]
pub fn unreachable_memory(pid: u32, cause: io::Error) -> Error {
    Error::other(format_args!("cannot reach the window's memory in process {pid}: {cause}"))
}

/// The bytes of `place` in the part at `base`, on the host or on a GPU.
///
/// # Safety
/// As for [`Buffer::bytes`].
pub unsafe fn locate(place: &Place, base: *mut u8) -> Result<Buffer> {
    // SAFETY: the caller's promise.
    device::locate(unsafe {
        match place.only_run() {
            Some(offset) => Buffer::bytes(base.wrapping_add(offset), place.bytes),
            None => Buffer::typed(base, 1, &place.datatype()?).part(0, place.bytes),
        }
    })
}

impl LocalMemory {
    /// Like [`Self::copy`], but another process is first asked to make the copy. With no `helper` it is not.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn copy_with(
        self,
        helper: &mut Option<Helper>,
        direction: Direction,
        place: &Place,
        packed: *mut u8,
    ) -> Result<()> {
        if let (Self::OtherProcess { base, .. }, Some(helper)) = (self, helper) {
            let (mut batch, mut done, mut bytes) = (TinyVec::<[[u64; 2]; 1]>::new(), 0, 0);
            let mut pieces = place
                .runs()
                .flat_map(|(offset, length)| {
                    (0..length)
                        .step_by(MOST_HELPED_BYTES)
                        .map(move |start| (offset + start, MOST_HELPED_BYTES.min(length - start)))
                })
                .peekable();
            while let Some((offset, length)) = pieces.next() {
                batch.push([base + offset as u64, length as u64]);
                bytes += length;
                let has_room = |&(_, next): &(usize, usize)| {
                    bytes + next <= MOST_HELPED_BYTES && size_of_val(&*batch) < MOST_HELPED_BYTES
                };
                if !pieces.peek().is_some_and(has_room) {
                    if !helper(direction, &batch, packed.wrapping_add(done)) {
                        break;
                    }
                    done += std::mem::take(&mut bytes);
                    batch.clear();
                }
            }
            if let (Some(offset), 1..) = (place.only_run(), place.bytes - done) {
                // SAFETY: the caller's promise, for the rest.
                return unsafe {
                    self.copy(direction, &Place::run(offset + done, place.bytes - done), packed.add(done))
                };
            } else if done == place.bytes {
                return Ok(());
            }
        }
        // SAFETY: the caller's promise. What has been copied already is copied again.
        unsafe { self.copy(direction, place, packed) }
    }

    /// Copies between `place` and `packed`.
    ///
    /// # Safety
    /// `place` lies in the window's part, and `packed` is valid for its bytes.
    pub unsafe fn copy(self, direction: Direction, place: &Place, mut packed: *mut u8) -> Result<()> {
        let (pid, base) = match self {
            Self::OtherProcess { pid, base } => (pid, base),
            Self::Gpu(base) => {
                // SAFETY: the caller's promise.
                let (there, packed) = unsafe { (locate(place, base)?, Buffer::bytes(packed, place.bytes)) };
                copy_between(direction, &packed, &there);
                return Ok(());
            }
            Self::Mapped(base) => {
                place.runs().for_each(|(offset, length)| {
                    let there = base.wrapping_add(offset);
                    let (from, to) = if direction == Direction::Get { (there, packed) } else { (packed, there) };
                    // SAFETY: the caller's promise.
                    unsafe { copy(from, to, length) };
                    packed = packed.wrapping_add(length);
                });
                return Ok(());
            }
        };
        let (runs, span) = (place.run_count(), &place.span);
        // Gaps may be read but not written, so a put goes through a copy only if its runs fill the span, in any order.
        let is_safe = direction == Direction::Get || place.bytes == span.len();
        if is_safe && runs > 2 && span.len() <= runs.saturating_mul(BYTES_WORTH_A_RUN).min(LONGEST_COPIED_SPAN) {
            let (all, whole) = (Owned::new(span.len())?, [run(base + span.start as u64, span.len())]);
            let in_copy = Self::Mapped(all.start().wrapping_sub(span.start));
            // SAFETY: `all` has the span's length, and the place lies in it.
            unsafe {
                if direction == Direction::Put {
                    in_copy.copy(direction, place, packed)?;
                }
                // In a dynamic window a gap may be unmapped, and then this fails.
                if kernel_copy_runs(direction, pid, all.start(), span.len(), &whole).is_ok() {
                    return if direction == Direction::Get { in_copy.copy(direction, place, packed) } else { Ok(()) };
                }
            }
        }
        let (mut batch, mut bytes) = (Vec::with_capacity(runs.min(RUNS_A_CALL)), 0);
        let mut left = place.bytes;
        for (offset, length) in place.runs() {
            for done in (0..length).step_by(BYTES_A_CALL / 2) {
                let piece = (length - done).min(BYTES_A_CALL / 2);
                batch.push(run(base + (offset + done) as u64, piece));
                (bytes, left) = (bytes + piece, left - piece);
                if left == 0 || batch.len() == RUNS_A_CALL || bytes >= BYTES_A_CALL / 2 {
                    // SAFETY: these are the next of the packed bytes.
                    unsafe { kernel_copy_runs(direction, pid, packed, bytes, &batch) }
                        .map_err(|cause| unreachable_memory(pid, cause))?;
                    packed = packed.wrapping_add(std::mem::take(&mut bytes));
                    batch.clear();
                }
            }
        }
        Ok(())
    }
}
