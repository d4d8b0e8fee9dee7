//! Chooses how to write what another core will read: through the cache, or past it.
//!
//! Between cores that share a cache, ordinary stores are about twice as fast. Between cores that do not, going
//! through memory is over twice as fast as passing lines from cache to cache. A virtual machine hides which is the
//! case and changes it at any time, so the sender times both ways now and then, and keeps to the quicker.

use alloc::vec::Vec;

use crate::{Source, copy_slice, stream};

/// One piece in this many is timed; an odd number, so that it is not always the same piece of a message.
const TIMED: u32 = 7;
/// One piece in this many is written the way that has been slower, and timed.
const CONTRARY: u32 = 37 * TIMED;
/// A shorter piece shows only fixed costs.
const SHORTEST_TIMED: usize = 2048;
const CAN_STREAM: bool = cfg!(target_arch = "x86_64");

/// The last three timings of one way of writing, in ticks a KiB.
#[derive(Default)]
struct Timings([u32; 3]);

impl Timings {
    /// The least, since interruptions only ever add. It is 0 until there have been three.
    fn cost(&self) -> u32 {
        self.0.into_iter().fold(u32::MAX, u32::min)
    }

    fn record(&mut self, ticks: u64, bytes: usize) {
        self.0.rotate_left(1);
        self.0[2] = u32::try_from(ticks.saturating_mul(1024) / bytes as u64).unwrap_or(u32::MAX);
    }
}

/// What a sender has learnt about writing for one receiver: whether going past the caches is quicker.
#[derive(Default)]
pub struct Stores {
    cached: Timings,
    streamed: Timings,
    pieces: u32,
    streaming: bool,
}

impl Stores {
    /// Whether going past the caches has been quicker. That is best done in whole cache lines.
    #[inline]
    pub fn is_streaming(&self) -> bool {
        self.streaming
    }

    /// Fills `into`. Scattered data that is streamed or timed is packed in `staging` first.
    #[inline]
    pub fn fill(&mut self, into: &mut [u8], payload: &mut (impl Source + ?Sized), staging: &mut Vec<u8>) {
        let counts = CAN_STREAM && into.len() >= SHORTEST_TIMED;
        self.pieces = self.pieces.wrapping_add(counts.into());
        let timed = counts && self.pieces.is_multiple_of(TIMED);
        if !timed && !self.streaming {
            payload.fill(into);
        } else if let Some(from) = payload.contiguous() {
            self.copy(&from[..into.len()], into, timed);
            payload.advance(into.len());
        } else {
            staging.resize(staging.len().max(into.len()), 0);
            payload.fill(&mut staging[..into.len()]);
            self.copy(&staging[..into.len()], into, timed);
        }
    }

    fn copy(&mut self, from: &[u8], into: &mut [u8], timed: bool) {
        let contrary = if self.streamed.cost() == 0 { 2 * TIMED } else { CONTRARY };
        let streaming = self.streaming != (timed && self.pieces.is_multiple_of(contrary));
        let began = timed.then(ticks);
        if streaming {
            stream(from, into);
        } else {
            copy_slice(from, into);
        }
        if let Some(began) = began {
            let timings = if streaming { &mut self.streamed } else { &mut self.cached };
            timings.record(ticks().wrapping_sub(began), into.len());
            // What is streamed also costs the receiver more, so it has to win clearly.
            let streamed = self.streamed.cost();
            self.streaming = streamed > 0 && streamed.saturating_add(streamed / 2) < self.cached.cost();
        }
    }
}

/// The time once all earlier stores are done.
#[cfg(target_arch = "x86_64")]
fn ticks() -> u64 {
    use core::arch::x86_64::{_mm_lfence, _mm_mfence, _rdtsc};
    // SAFETY: every x86-64 processor has these, and they touch no memory.
    unsafe {
        _mm_mfence();
        _mm_lfence();
        _rdtsc()
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn ticks() -> u64 {
    0
}
