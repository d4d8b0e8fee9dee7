//! Whether MPI is running in this process, and whether its calls lock and are traced.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};

bitflags::bitflags! {
    /// All that keeps a call from its shortest path, so that one test serves.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Mode: u8 {
        /// Threads may call at once.
        const THREADED = 1;
        const TRACED = 2;
        /// Neither the world model nor a session is active.
        const DOWN = 4;
    }
}

/// Locking is on until initialization finds that only one thread at a time will call.
static MODE: AtomicU8 = AtomicU8::new(Mode::THREADED.union(Mode::DOWN).bits());

/// Locking is on only for the progress thread, which never waits for the lock.
static ONLY_FOR_PROGRESS_THREAD: AtomicBool = AtomicBool::new(false);

/// Turns locking on, if it is off, for a progress thread that is about to start.
pub(crate) fn admit_progress_thread() {
    if MODE.fetch_or(Mode::THREADED.bits(), Release) & Mode::THREADED.bits() == 0 {
        ONLY_FOR_PROGRESS_THREAD.store(true, Relaxed);
    }
}

#[inline(always)]
pub(crate) fn is_only_for_progress_thread() -> bool {
    ONLY_FOR_PROGRESS_THREAD.load(Relaxed)
}

/// Undoes [`admit_progress_thread`], once that thread has ended.
pub(crate) fn dismiss_progress_thread() {
    if ONLY_FOR_PROGRESS_THREAD.swap(false, Relaxed) && !mode().contains(Mode::DOWN) {
        MODE.fetch_and(!Mode::THREADED.bits(), Release);
    }
}

/// Turns locking on for good. No other thread may be in a call.
pub(crate) fn admit_threads() {
    ONLY_FOR_PROGRESS_THREAD.store(false, Relaxed);
    MODE.fetch_or(Mode::THREADED.bits(), Release);
}

/// Admits or refuses calls. While they are refused, those that work at any time must lock.
pub(crate) fn set_running(is_running: bool) {
    if is_running {
        MODE.fetch_and(!Mode::DOWN.bits(), Release);
    } else {
        MODE.fetch_or(Mode::DOWN.union(Mode::THREADED).bits(), Release);
    }
}

pub(crate) fn end_tracing() {
    MODE.fetch_and(!Mode::TRACED.bits(), Release);
}

pub(crate) fn set_mode(mode: Mode) {
    MODE.store(mode.bits(), Release);
}

#[inline(always)]
pub(crate) fn mode() -> Mode {
    Mode::from_bits_retain(MODE.load(Acquire))
}
