//! Copies to and from a peer's private memory, which that peer makes if it is polling.
//!
//! The kernel can make such a copy alone, but takes microseconds for each call, and pins every page anew. So a process first
//! leaves a request in the peer's line for that. If the peer does not take it up soon, the process takes it back.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use rankwire_transport::{Direction, MOST_HELPED_BYTES, copy, move_string};
use zerocopy::{FromBytes, IntoBytes};

use crate::link::Mapped;
use crate::memory::heap::Block;
use crate::memory::layout::{LINE, Layout};
use crate::memory::region::Region;
use crate::ring::WORD;

/// The first word of the line is one of these states, and a posted request's [`Request::word`].
const FREE: u64 = 0;
/// The asking process writes the request.
const RESERVED: u64 = 1;
const POSTED: u64 = 2;
const TAKEN_UP: u64 = 3;
const DONE: u64 = 4;
const STATE: u64 = 7;

/// A run's address and length.
const RUN: usize = 2 * WORD;
/// A request is its runs and then the packed bytes. One that does not fit the line is in the asking process's block.
const BLOCK: usize = 2 * MOST_HELPED_BYTES + 4096;

/// How long a request waits, which is about what the kernel's copy takes: a call, and each KiB.
const PATIENCE: (Duration, Duration) = (Duration::from_micros(2), Duration::from_nanos(60));
/// The clock is read once in so many pauses.
const PAUSES_PER_CLOCK_READ: u32 = 32;
/// After each request in a row that a peer has left, twice as many copies go without asking, up to this many.
const MOST_SKIPPED: u32 = 64;
/// From this length, a copy to the lines that another core has just read is best made by [`move_string`].
const LONG_RUN: usize = 2048;

#[derive(Clone, Copy)]
struct Request {
    direction: Direction,
    runs: usize,
    bytes: usize,
}

impl Request {
    fn word(self) -> u64 {
        POSTED | u64::from(self.direction == Direction::Put) << 3 | (self.runs as u64) << 8 | (self.bytes as u64) << 32
    }

    fn from_word(word: u64) -> Self {
        let direction = if word & 8 == 0 { Direction::Get } else { Direction::Put };
        Self { direction, runs: word as u32 as usize >> 8, bytes: (word >> 32) as usize }
    }

    fn size(self) -> usize {
        self.runs * RUN + self.bytes
    }

    fn fits_line(self) -> bool {
        self.size() <= LINE - WORD
    }
}

/// How a peer has answered lately.
#[derive(Default)]
struct Absence {
    skipped: u32,
    to_skip: u32,
}

pub(crate) struct Help {
    /// Where this process is asked.
    line: Region,
    block: Option<Block>,
    /// Of the peers that have left the last request.
    absences: BTreeMap<usize, Absence>,
}

impl Help {
    pub fn new(tables: Region, me: usize) -> Self {
        Self { line: tables.part(Layout::help(me), LINE), block: None, absences: BTreeMap::new() }
    }

    #[inline(always)]
    pub fn is_asked(&self) -> bool {
        self.line.word(0).load(Relaxed) & STATE == POSTED
    }

    /// Whether to ask `peer` this time.
    fn is_worth_asking(&mut self, peer: usize) -> bool {
        self.absences.get_mut(&peer).is_none_or(|absence| {
            absence.skipped += 1;
            absence.skipped > absence.to_skip
        })
    }

    fn note_absence(&mut self, peer: usize) {
        let absence = self.absences.entry(peer).or_default();
        *absence = Absence { skipped: 0, to_skip: MOST_SKIPPED.min(2 * absence.to_skip + absence.skipped.min(1)) };
    }
}

/// # Safety
/// As for [`copy`].
unsafe fn copy_to_shared(from: *const u8, to: &mut [u8]) {
    // SAFETY: the caller's promise.
    unsafe {
        match to.len() {
            length @ LONG_RUN.. => move_string(std::slice::from_raw_parts(from, length), to),
            length => copy(from, to.as_mut_ptr(), length),
        }
    }
}

impl Mapped {
    /// Makes the copy that a peer asks for, and says whether there was one.
    #[inline(always)]
    pub fn help(&mut self) -> bool {
        let word = self.help.line.first_line().word(0).load(Relaxed);
        word & STATE == POSTED && self.take_up(word)
    }

    #[inline(never)]
    fn take_up(&mut self, word: u64) -> bool {
        let (line, request) = (self.help.line, Request::from_word(word));
        if line.word(0).compare_exchange(word, TAKEN_UP, Acquire, Relaxed).is_err() {
            return false;
        }
        let mut memory = match request.fits_line() {
            true => line,
            false => self.buffers.heap.find(line.word(WORD).load(Relaxed) as usize, WORD + request.size()),
        };
        let (runs, mut packed) = memory.bytes_mut(WORD, request.size()).split_at_mut(request.runs * RUN);
        for run in runs.as_chunks::<RUN>().0 {
            let [address, length] = <[u64; 2]>::read_from_bytes(run).expect("a run is two words");
            let there = std::ptr::with_exposed_provenance_mut(address as usize);
            let bytes = packed.split_off_mut(..length as usize).expect("the runs add up to the packed bytes");
            // SAFETY: the peer has promised that the run is valid for the copy.
            unsafe {
                match request.direction {
                    Direction::Get => copy_to_shared(there, bytes),
                    Direction::Put => copy(bytes.as_ptr(), there, bytes.len()),
                }
            }
        }
        line.word(0).store(DONE, Release);
        true
    }

    /// # Safety
    /// As for [`Transport::copy_with_help`](rankwire_transport::Transport::copy_with_help).
    pub unsafe fn copy_with_help(
        &mut self,
        peer: usize,
        direction: Direction,
        runs: &[[u64; 2]],
        packed: *mut u8,
    ) -> bool {
        let request = Request { direction, runs: runs.len(), bytes: runs.iter().map(|run| run[1] as usize).sum() };
        if WORD + request.size() > BLOCK || !self.help.is_worth_asking(peer) {
            return false;
        }
        if !request.fits_line() && self.help.block.is_none() {
            self.help.block = self.buffers.heap.try_allocate(BLOCK);
        }
        let line = self.tables.part(Layout::help(peer), LINE);
        let block = if request.fits_line() { Some(Block { offset: 0, memory: line }) } else { self.help.block };
        let Some(Block { offset, mut memory }) = block else { return false };
        if line.word(0).compare_exchange(FREE, RESERVED, Acquire, Relaxed).is_err() {
            return false;
        }
        line.word(WORD).store(offset as u64, Relaxed);
        let (list, bytes) = memory.bytes_mut(WORD, request.size()).split_at_mut(request.runs * RUN);
        rankwire_transport::copy_slice(runs.as_bytes(), list);
        if direction == Direction::Put {
            // SAFETY: the caller's promise.
            unsafe { copy_to_shared(packed, bytes) };
        }
        line.word(0).store(request.word(), Release);
        let is_done = self.await_help(peer, line.word(0), request);
        if is_done && direction == Direction::Get {
            // SAFETY: as above.
            unsafe { copy(memory.bytes(WORD + request.runs * RUN, request.bytes).as_ptr(), packed, request.bytes) };
        }
        line.word(0).store(FREE, Release);
        if is_done {
            self.help.absences.remove(&peer);
        } else {
            self.help.note_absence(peer);
        }
        is_done
    }

    /// After `false` the request has been taken back, or the peer has died.
    fn await_help(&mut self, peer: usize, state: &AtomicU64, request: Request) -> bool {
        let (patience, mut since) = (PATIENCE.0 + PATIENCE.1 * (request.size() >> 10) as u32, None);
        loop {
            for _ in 0..PAUSES_PER_CLOCK_READ {
                std::hint::spin_loop();
                if state.load(Acquire) == DONE {
                    return true;
                }
                // The peer may be waiting for this process likewise.
                self.help();
            }
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if waited >= patience && state.compare_exchange(request.word(), RESERVED, Acquire, Relaxed).is_ok() {
                return false;
            }
            if waited >= 4 * patience {
                // It has lost its core in the middle of the copy, perhaps to this process.
                std::thread::yield_now();
                if self.pid(peer).is_some_and(|pid| !crate::remote::is_alive(pid)) {
                    return false;
                }
            }
        }
    }
}
