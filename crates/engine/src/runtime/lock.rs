//! A lock that exists only under `MPI_THREAD_MULTIPLE`, or while the progress thread has work.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};

use super::thread_check;
use crate::base::mode::{self, Mode, mode};
use crate::tools::timing;

/// Tries before a thread that wants the lock starts to yield: about as long as a short call holds it.
const SPINS: u32 = 20;

/// Who holds the lock.
const NOBODY: u8 = 0;
const PROGRAM: u8 = 1;
const PROGRESS_THREAD: u8 = 2;

/// A value for one thread at a time. Nobody sleeps while holding it if others may wait, so waiting for it only yields.
pub struct Exclusive<T> {
    holder: AtomicU8,
    contenders: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a `Guard`, of which there is one at a time.
unsafe impl<T: Send> Sync for Exclusive<T> {}

/// Exclusive use of an [`Exclusive`]'s value.
pub struct Guard<'a, T> {
    cell: &'a Exclusive<T>,
    /// What its drop must undo.
    mode: Mode,
    _borrow: PhantomData<*mut T>,
}

impl<T> Exclusive<T> {
    /// Wraps `value`.
    pub const fn new(value: T) -> Self {
        Self { holder: AtomicU8::new(NOBODY), contenders: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    /// Takes the value until the guard is dropped.
    ///
    /// # Safety
    /// This thread must hold no other guard of it. Once MPI is initialized below `MPI_THREAD_MULTIPLE`,
    /// neither may any other.
    #[inline(always)]
    pub unsafe fn lock(&self) -> Guard<'_, T> {
        let mode = if mode().contains(Mode::THREADED) { self.acquire() } else { Mode::empty() };
        Guard { cell: self, mode, _borrow: PhantomData }
    }

    /// Like [`Exclusive::lock`], but only while MPI runs, and as a call in the trace and the profile.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub(crate) unsafe fn lock_for_call(&self) -> Option<Guard<'_, T>> {
        let mode = match mode() {
            mode if mode.is_empty() => mode,
            Mode::THREADED => self.acquire(),
            mode => self.enter_unusually(mode)?,
        };
        Some(Guard { cell: self, mode, _borrow: PhantomData })
    }

    #[cold]
    #[inline(never)]
    fn enter_unusually(&self, mode: Mode) -> Option<Mode> {
        if mode.contains(Mode::DOWN) {
            return None;
        }
        if mode.contains(Mode::CHECKED) {
            thread_check::enter();
        }
        if mode.intersects(Mode::TIMED) {
            timing::hold(mode);
        }
        Some(if mode.contains(Mode::THREADED) { mode.difference(Mode::THREADED) | self.acquire() } else { mode })
    }

    /// The value, whoever holds it.
    pub(crate) fn as_ptr(&self) -> *mut T {
        self.value.get()
    }

    /// Takes the lock for the progress thread, if it is free.
    ///
    /// # Safety
    /// The value may be reached through the guard only while locking is on.
    pub(crate) unsafe fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.holder.compare_exchange(NOBODY, PROGRESS_THREAD, Acquire, Relaxed).ok()?;
        Some(Guard { cell: self, mode: Mode::THREADED, _borrow: PhantomData })
    }

    /// Gives [`Mode::THREADED`] if the lock must be released afterwards.
    #[inline(always)]
    fn acquire(&self) -> Mode {
        match self.holder.compare_exchange(NOBODY, PROGRAM, Acquire, Relaxed) {
            Ok(_) => Mode::THREADED,
            Err(_) => self.contend(),
        }
    }

    #[cold]
    fn contend(&self) -> Mode {
        // A signal handler has interrupted a call, most likely to print its rank and abort. It goes on as it would if there
        // were no progress thread.
        if !mode::has_threads() && self.holder.load(Relaxed) == PROGRAM {
            return Mode::empty();
        }
        self.contenders.fetch_add(1, Relaxed);
        let mut tries = 0;
        while self.holder.load(Relaxed) != NOBODY
            || self.holder.compare_exchange(NOBODY, PROGRAM, Acquire, Relaxed).is_err()
        {
            if tries < SPINS {
                tries += 1;
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        }
        self.contenders.fetch_sub(1, Relaxed);
        Mode::THREADED
    }
}

impl<T> Guard<'_, T> {
    /// Whether other threads may wait for the value.
    #[inline(always)]
    pub(crate) fn is_shared(&self) -> bool {
        self.is_locked() && mode::has_threads()
    }

    #[inline(always)]
    fn is_locked(&self) -> bool {
        self.mode.contains(Mode::THREADED)
    }

    /// Turns locking on, if it is off, for the progress thread.
    pub(crate) fn admit_progress_thread(&mut self) {
        mode::admit_progress_thread();
        self.catch_up();
    }

    /// Locks if locking has been turned on since this guard was made.
    fn catch_up(&mut self) {
        if !self.is_locked() && mode().contains(Mode::THREADED) {
            self.mode |= self.cell.acquire();
        }
    }

    #[inline(always)]
    pub(crate) fn is_contended(&self) -> bool {
        self.is_locked() && self.cell.contenders.load(Relaxed) > 0
    }

    /// Runs `work` as if this guard did not exist.
    pub(crate) fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        struct Relock<'a, T>(&'a Exclusive<T>);
        impl<T> Drop for Relock<'_, T> {
            fn drop(&mut self) {
                self.0.acquire();
            }
        }
        let _even_on_panic = self.is_locked().then(|| {
            self.cell.holder.store(NOBODY, Release);
            Relock(self.cell)
        });
        let result = work();
        self.catch_up();
        result
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this guard is the only one.
        unsafe { &*self.cell.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard is the only one.
        unsafe { &mut *self.cell.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.mode.is_empty() {
            if self.is_locked() {
                self.cell.holder.store(NOBODY, Release);
            }
            if self.mode.intersects(Mode::TIMED.union(Mode::CHECKED)) {
                leave_unusually(self.mode.bits());
            }
        }
    }
}

/// It cannot unwind, which keeps the callers' short paths free of landing pads.
#[cold]
#[inline(never)]
extern "C" fn leave_unusually(mode: u8) {
    let mode = Mode::from_bits_retain(mode);
    if mode.intersects(Mode::TIMED) {
        timing::leave();
    }
    if mode.contains(Mode::CHECKED) {
        thread_check::leave();
    }
}
