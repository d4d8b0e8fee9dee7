//! Memory whose pages are lent to the kernel, in place of being copied by it.
//!
//! For an ordinary write the kernel allocates pages, may zero them, and copies through the cache. Here a long payload is
//! copied once, in the way that is quickest for its reader, to pages that go to the socket through a pipe. They must
//! then stay as they are until the peer has [read them](crate::sending::loans).

use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::OwnedFd;

use rankwire_shared_memory::Mapping;
use rustix::io::Errno;
use rustix::mm::{self, Advice};
use rustix::pipe::{self, IoSliceRaw, PipeFlags, SpliceFlags};

use crate::socket::Ended;

/// The buffer is lent in runs of these. Together they are one huge page, which the kernel passes on in few fragments.
pub(crate) const GRANULE: usize = 32 << 10;
const BYTES: usize = GRANULE * Granules::BITS as usize;
const PIPE_BYTES: usize = 256 << 10;

/// A bit for each granule.
pub(crate) type Granules = u64;

pub(crate) struct StagingBuffer {
    memory: Mapping,
    free: Granules,
    /// Runs are lent in turn from here, so that what a reader has just left is not written at once.
    next: u32,
    /// Empty between calls.
    pipe: (OwnedFd, OwnedFd),
}

impl StagingBuffer {
    /// `None` where the kernel refuses any part of it, as some sandboxes do.
    pub(crate) fn new() -> Option<Self> {
        let pipe = pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
        let memory = Mapping::private(BYTES, BYTES).ok()?;
        // SAFETY: this changes no contents. If it or a longer pipe is refused, lending is only slower.
        let _ = unsafe { mm::madvise(memory.start().cast(), BYTES, Advice::LinuxHugepage) };
        let _ = pipe::fcntl_setpipe_size(&pipe.1, PIPE_BYTES);
        let staging = Self { memory, free: Granules::MAX, next: 0, pipe };
        (staging.put_in_pipe(0..1, &[]) == Ok(1) && rustix::io::read(&staging.pipe.0, &mut [0]) == Ok(1))
            .then_some(staging)
    }

    pub(crate) fn free_bytes(&self) -> usize {
        self.free.count_ones() as usize * GRANULE
    }

    /// A run with room for `bytes`, and its offset.
    pub(crate) fn lend(&mut self, bytes: usize) -> Option<(Granules, usize)> {
        let count = bytes.div_ceil(GRANULE) as u32;
        let starts = (1..count).fold(self.free, |starts, _| starts & starts >> 1);
        let first = [starts & Granules::MAX << self.next, starts].into_iter().find(|&some| some != 0)?.trailing_zeros();
        let run = Granules::MAX >> (Granules::BITS - count) << first;
        (self.free, self.next) = (self.free & !run, (first + count) % Granules::BITS);
        Some((run, first as usize * GRANULE))
    }

    pub(crate) fn take_back(&mut self, granules: Granules) {
        self.free |= granules;
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is this long, and the kernel only reads it.
        unsafe { std::slice::from_raw_parts_mut(self.memory.start(), BYTES) }
    }

    fn put_in_pipe(&self, range: Range<usize>, tail: &'static [u8]) -> Result<usize, Errno> {
        assert!(range.start <= range.end && range.end <= BYTES);
        // SAFETY: the range lies in the mapping, and this end of a pipe only reads what it is given.
        unsafe {
            let bytes = std::slice::from_raw_parts(self.memory.start().add(range.start), range.len());
            pipe::vmsplice(&self.pipe.1, &[bytes, tail].map(IoSliceRaw::from_slice), SpliceFlags::NONBLOCK)
        }
    }

    /// Writes as much of a range and the filler `tail` as fits, perhaps nothing, and says how much. With `more`, another
    /// write follows.
    ///
    /// The peer may give a frame's receipt before it has read the filler, so that is lent from memory that never changes.
    pub(crate) fn write(
        &mut self,
        socket: &OwnedFd,
        range: Range<usize>,
        tail: &'static [u8],
        more: bool,
    ) -> Result<usize, Ended> {
        let flags = if more { SpliceFlags::NONBLOCK | SpliceFlags::MORE } else { SpliceFlags::NONBLOCK };
        let mut written = 0;
        while written < range.len() {
            let Ok(in_pipe @ 1..) = self.put_in_pipe(range.start + written..range.end, tail) else { break };
            let spliced = without_sigpipe(in_pipe, || pipe::splice(&self.pipe.0, None, socket, None, in_pipe, flags));
            written += spliced.unwrap_or(0);
            if spliced != Ok(in_pipe) {
                self.empty_pipe();
                return match spliced {
                    Ok(_) | Err(Errno::AGAIN | Errno::INTR) => Ok(written),
                    Err(error) => Err(Ended::Failed(error)),
                };
            }
        }
        Ok(written)
    }

    #[cold]
    fn empty_pipe(&self) {
        let mut waste = vec![0; GRANULE];
        while rustix::io::read(&self.pipe.0, &mut waste[..]).is_ok() {}
    }
}

/// Unlike a send, a splice has no flag against the signal. One that moves less than `whole` may have raised it.
fn without_sigpipe(whole: usize, splice: impl FnOnce() -> Result<usize, Errno>) -> Result<usize, Errno> {
    let (mut sigpipe, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: both sets are writable, and each is filled before it is read.
    unsafe {
        libc::sigemptyset(sigpipe.as_mut_ptr());
        libc::sigaddset(sigpipe.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, sigpipe.as_ptr(), before.as_mut_ptr());
        let spliced = splice();
        if spliced != Ok(whole) {
            libc::sigtimedwait(sigpipe.as_ptr(), std::ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        spliced
    }
}
