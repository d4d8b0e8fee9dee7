//! The cheapest clock that there is, and the length of its tick.

use std::time::Instant;

/// The processor's counter takes half as long to read as the system's clock.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has it, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn ticks() -> u64 {
    static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

/// One moment on both clocks.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub time: Instant,
    pub ticks: u64,
}

impl Reading {
    /// The quickest of a few trials leaves out interruptions.
    pub fn now() -> Self {
        let trials = [(); 3].map(|()| (ticks(), Instant::now(), ticks()));
        let (ticks, time, _) = trials.into_iter().min_by_key(|it| it.2.wrapping_sub(it.0)).expect("there are three");
        Self { time, ticks }
    }

    pub fn nanoseconds_per_tick(self, earlier: Self) -> f64 {
        (self.time - earlier.time).as_nanos() as f64 / self.ticks.saturating_sub(earlier.ticks).max(1) as f64
    }
}

/// The nanoseconds for which the main thread has been ready to run but had no core, if the kernel counts them.
pub(super) fn core_wait() -> Option<u64> {
    std::fs::read_to_string("/proc/self/schedstat").ok()?.split(' ').nth(1)?.parse().ok()
}
