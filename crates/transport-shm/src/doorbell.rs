//! Lets a process sleep until another has something for it.
//!
//! A sender stores its record and then loads the doorbell, with no fence between them, so it can miss a process
//! that is just falling asleep. Its record is visible a moment later all the same; so the first sleep is short.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{compiler_fence, fence};
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec};

use crate::memory::region::Region;

const AWAKE: u32 = 0;
const ASLEEP: u32 = 1;
/// Far longer than a store takes to become visible.
const FIRST_SLEEP: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
pub(crate) struct Doorbell(pub Region);

impl Doorbell {
    #[inline(always)]
    pub fn ring(&self) {
        compiler_fence(SeqCst);
        if self.0.half_word(0).load(Relaxed) != AWAKE {
            self.wake();
        }
    }

    #[cold]
    #[inline(never)]
    fn wake(&self) {
        if self.0.half_word(0).swap(AWAKE, SeqCst) == ASLEEP {
            let _ = futex::wake(self.0.half_word(0), Flags::empty(), 1);
        }
    }
}

/// A process's own doorbell.
pub(crate) struct Sleeper {
    bell: Doorbell,
    just_armed: bool,
}

impl Sleeper {
    pub fn new(bell: Doorbell) -> Self {
        Self { bell, just_armed: false }
    }

    /// The first call only arms the doorbell, so that the caller looks once more at all that it waits for. Whoever
    /// rings disarms it, so nothing can come between that look and the next call unnoticed.
    pub fn sleep(&mut self, limit: Duration) {
        let word = self.bell.0.half_word(0);
        if word.swap(ASLEEP, SeqCst) == AWAKE {
            fence(SeqCst);
            self.just_armed = true;
            return;
        }
        let limit = if std::mem::take(&mut self.just_armed) { limit.min(FIRST_SLEEP) } else { limit };
        // A timeout, a signal and a ring that came first all mean the same: look again.
        let _ = futex::wait(word, Flags::empty(), ASLEEP, Timespec::try_from(limit).ok().as_ref());
    }
}
