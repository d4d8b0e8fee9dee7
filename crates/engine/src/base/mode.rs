//! Whether MPI is running in this process, and whether its calls lock and are traced.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};

bitflags::bitflags! {
    /// All that keeps a call from its shortest path, so that one test serves.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Mode: u8 {
        /// Calls lock: threads may call at once, or the progress thread is on duty.
        const THREADED = 1;
        const TRACED = 2;
        /// Neither the world model nor a session is active.
        const DOWN = 4;
        /// Each call's thread is checked.
        const CHECKED = 8;
        const PROFILED = 128;
        /// The beginning and the end of each call are noted.
        const TIMED = Self::TRACED.bits() | Self::PROFILED.bits();
    }
}

/// Locking is on until initialization finds that only one thread at a time will call.
static MODE: AtomicU8 = AtomicU8::new(Mode::THREADED.union(Mode::DOWN).bits());

/// Several of the program's threads may call at once, so locking is not on for the progress thread alone.
static HAS_THREADS: AtomicBool = AtomicBool::new(true);

/// Turns locking on for the progress thread.
pub(crate) fn admit_progress_thread() {
    MODE.fetch_or(Mode::THREADED.bits(), Release);
}

#[inline(always)]
pub(crate) fn has_threads() -> bool {
    HAS_THREADS.load(Relaxed)
}

/// Undoes [`admit_progress_thread`], once that thread will leave the engine alone.
pub(crate) fn dismiss_progress_thread() {
    if !has_threads() && !mode().contains(Mode::DOWN) {
        MODE.fetch_and(!Mode::THREADED.bits(), Release);
    }
}

/// Turns locking on for good. No other thread may be in a call.
pub(crate) fn admit_threads() {
    HAS_THREADS.store(true, Relaxed);
    MODE.fetch_or(Mode::THREADED.bits(), Release);
}

/// Admits or refuses calls. While they are refused, those that work at any time must lock.
pub(crate) fn set_running(is_running: bool) {
    if is_running {
        MODE.fetch_and(!Mode::DOWN.bits(), Release);
    } else {
        HAS_THREADS.store(true, Relaxed);
        MODE.fetch_or(Mode::DOWN.union(Mode::THREADED).bits(), Release);
    }
}

pub(crate) fn end_timing() {
    MODE.fetch_and(!Mode::TIMED.bits(), Release);
}

pub(crate) fn set_mode(mode: Mode) {
    HAS_THREADS.store(mode.contains(Mode::THREADED), Relaxed);
    MODE.store(mode.bits(), Release);
}

#[inline(always)]
pub(crate) fn mode() -> Mode {
    Mode::from_bits_retain(MODE.load(Acquire))
}
