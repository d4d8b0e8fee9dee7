//! What a waiting rank needs of the machine. A simulator supplies its own, to run blocking calls from a seed.

use std::time::{Duration, Instant};

/// The clock and the scheduler.
pub trait Platform {
    /// The time.
    fn now() -> Instant;

    /// Comes between two polls that found nothing.
    fn spin();

    /// Offers the core to another thread.
    fn yield_now();

    /// Gives the core up for at least `time`.
    fn sleep(time: Duration);

    /// How often this thread has left its core so far, if that is known.
    fn context_switches() -> Option<u64> {
        None
    }

    /// Moves a rank to its preferred core. It is the rank at `place` among `ranks` that share fewer `cores`.
    fn return_to_preferred_core(_place: usize, _ranks: usize, _cores: u32) {}
}

/// The operating system.
pub struct System;

impl Platform for System {
    #[inline]
    fn now() -> Instant {
        Instant::now()
    }

    #[inline(always)]
    fn spin() {
        std::hint::spin_loop();
    }

    #[inline]
    fn yield_now() {
        std::thread::yield_now();
    }

    fn sleep(time: Duration) {
        std::thread::sleep(time);
    }

    fn context_switches() -> Option<u64> {
        super::switches::of_this_thread()
    }

    fn return_to_preferred_core(place: usize, ranks: usize, cores: u32) {
        rankwire_bootstrap::return_to_preferred_core(place, ranks, cores);
    }
}
