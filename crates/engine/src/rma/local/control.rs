//! The words that decide who may use a rank's part of a window. They lie in memory that its host shares.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crate::base::Platform;

/// The lock's word has this bit and the holder's rank, or else the number of those who share it.
const EXCLUSIVE: u64 = 1 << 31;
/// Its high half counts those who wait.
const WAITER: u64 = 1 << 32;
/// One announcement, in the word of the whole window.
const ANNOUNCEMENT: u64 = 1 << 32;
/// How long a newcomer lets those who already wait go first: time for a sleeper to wake, or for a few round trips.
/// It is bounded, since a program may need a shared lock granted while an exclusive one waits.
const LONGEST_DEFERRAL: Duration = Duration::from_millis(1);
/// Tries for the guard before yielding: about as long as a short update holds it.
const SPINS: u32 = 64;

/// The two ways to hold a window's lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Beside other shared holders.
    Shared,
    /// Alone.
    Exclusive,
}

impl Lock {
    #[inline(always)]
    fn share(self, rank: u32) -> u64 {
        if self == Self::Shared { 1 } else { EXCLUSIVE | u64::from(rank) }
    }

    #[inline(always)]
    fn obstacles(self) -> u64 {
        if self == Self::Shared { EXCLUSIVE } else { WAITER - 1 }
    }
}

/// It starts as zeros. The lock has a cache line to itself, and the pair of lines is fetched apart from any other.
#[repr(C, align(128))]
pub struct Control {
    lock: AtomicU64,
    /// Only the first rank's is used. The low half counts those who hold the lock on the whole window, and the high half
    /// the announcements of exclusive locks.
    whole: AtomicU64,
    _rest_of_line: [AtomicU64; 6],
    /// Held for every update but an atomic one in the range below, and to change or read what follows.
    guard: AtomicBool,
    /// The offsets at which single elements are updated with no guard. They only widen; the start is inverted.
    atomic_start: AtomicUsize,
    atomic_end: AtomicUsize,
    /// Where the owner keeps its journal of attached memory, and which entries that has.
    pub journal: AtomicU64,
    pub journal_first: AtomicU64,
    pub journal_length: AtomicUsize,
    pub detachments: AtomicU64,
    /// The last fence whose notes had puts for the owner, once it has stored them.
    pub stored_fence: AtomicU64,
}

/// The guard, until this is dropped.
pub struct Guarded<'a>(&'a Control);

impl Drop for Guarded<'_> {
    fn drop(&mut self) {
        self.0.guard.store(false, Release);
    }
}

impl Control {
    #[inline(always)]
    fn take(&self, lock: Lock, rank: u32, obstacles: u64) -> bool {
        self.lock.fetch_update(SeqCst, SeqCst, |word| (word & obstacles == 0).then(|| word + lock.share(rank))).is_ok()
    }

    /// Takes the lock if it is to be had and nobody waits.
    #[inline(always)]
    pub fn lock_at_once(&self, lock: Lock, rank: u32) -> bool {
        self.take(lock, rank, lock.obstacles() | !(WAITER - 1))
    }

    /// Says whether anyone waits, and must be woken.
    #[inline(always)]
    pub fn unlock(&self, lock: Lock, rank: u32) -> bool {
        self.lock.fetch_sub(lock.share(rank), SeqCst) >= WAITER
    }

    /// `None` if `lock` is to be had; else the rank in the way, if that is one alone.
    pub fn obstacle(&self, lock: Lock) -> Option<Option<u32>> {
        let word = self.lock.load(SeqCst);
        (word & lock.obstacles() != 0).then_some((word & EXCLUSIVE != 0).then_some((word % EXCLUSIVE) as u32))
    }

    /// Takes the lock on the whole window, unless exclusive locks are announced.
    pub fn lock_whole(&self) -> bool {
        self.whole.fetch_update(SeqCst, SeqCst, |word| (word < ANNOUNCEMENT).then_some(word + 1)).is_ok()
    }

    /// Says whether anyone waits, and must be woken.
    pub fn unlock_whole(&self) -> bool {
        self.whole.fetch_sub(1, SeqCst) >= ANNOUNCEMENT
    }

    pub fn is_whole_locked(&self) -> bool {
        !self.whole.load(SeqCst).is_multiple_of(ANNOUNCEMENT)
    }

    pub fn announce_exclusive_locks(&self) {
        self.whole.fetch_add(ANNOUNCEMENT, SeqCst);
    }

    pub fn withdraw_announcement(&self) {
        self.whole.fetch_sub(ANNOUNCEMENT, SeqCst);
    }

    pub fn guard<P: Platform>(&self) -> Guarded<'_> {
        let mut tries = 0;
        while self.guard.swap(true, Acquire) {
            while self.guard.load(Relaxed) {
                if tries < SPINS {
                    tries += 1;
                    P::spin();
                } else {
                    P::yield_now();
                }
            }
        }
        Guarded(self)
    }

    #[inline(always)]
    pub fn atomic_range(&self) -> Range<usize> {
        !self.atomic_start.load(Acquire)..self.atomic_end.load(Acquire)
    }
}

impl Guarded<'_> {
    pub fn atomic_range(&self) -> Range<usize> {
        self.0.atomic_range()
    }

    pub fn widen_atomic_range(&self, span: &Range<usize>) {
        let range = self.atomic_range();
        self.0.atomic_start.store(!range.start.min(span.start), Release);
        self.0.atomic_end.store(range.end.max(span.end), Release);
    }
}

/// A rank that waits for a lock that it did not get at once.
pub struct LockWaiter {
    pub lock: Lock,
    rank: u32,
    /// While set, it lets earlier waiters go first, and the lock's word does not count it.
    defers_until: Option<Instant>,
}

impl LockWaiter {
    pub fn new(lock: Lock, rank: u32, now: Instant) -> Self {
        Self { lock, rank, defers_until: Some(now + LONGEST_DEFERRAL) }
    }

    /// While it is, nobody will wake its rank.
    pub fn is_deferring(&self) -> bool {
        self.defers_until.is_some()
    }

    /// Says whether the lock has been taken, which ends the wait.
    pub fn attempt<P: Platform>(&mut self, control: &Control) -> bool {
        if let Some(deadline) = self.defers_until {
            if control.lock.load(Relaxed) >= WAITER && P::now() < deadline {
                return false;
            }
            control.lock.fetch_add(WAITER, SeqCst);
            self.defers_until = None;
        }
        let taken = control.take(self.lock, self.rank, self.lock.obstacles());
        if taken {
            control.lock.fetch_sub(WAITER, SeqCst);
        }
        taken
    }
}
