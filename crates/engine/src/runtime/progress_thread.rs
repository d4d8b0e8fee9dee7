//! The thread that makes progress while the program makes no calls: for long transfers, nonblocking collectives, and
//! other hosts' accesses to windows.
//!
//! The thread is *on duty* from the end of a call that leaves such work until the end of one that leaves none. Only then
//! do calls lock the engine. Going on duty does not wake a thread that has lately had any, since it looks by itself now and
//! then. So a program that waits at once pays for a few atomic operations, and no system call.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rankwire_transport::BackgroundThread;

use super::float_mode;
use super::process::Access;
use crate::base::mode::{self, Mode};
use crate::base::{Error, Result};
use crate::wait::Holder;

/// The longest that an access to a window waits for a rank that computes, and the shortest nap beside a program that makes
/// calls. Each tick interrupts the program for some 10 microseconds.
const TICK: Duration = Duration::from_millis(1);
/// Without windows, a thread that moves nothing slows to this many ticks for each rank that shares its core.
const SLOWEST_TICKS: u32 = 8;
/// One step is usually followed by another, so after it the thread naps only for this part of the silence.
const NAP_DIVISOR: u32 = 4;
const SHORTEST_NAP: Duration = Duration::from_micros(10);
/// After so many naps in a row with no duty, the thread sleeps until it has some.
const NAPS_BEFORE_SLEEP: u32 = 128;

#[derive(Default)]
struct Shared {
    /// It changes only under the engine's lock.
    is_on_duty: AtomicBool,
    serves_windows: AtomicBool,
    /// How many calls have ended that found or left work for it.
    calls: AtomicU32,
    /// The program's at the last of those. A reduction's bits must not depend on which thread computes them.
    float_mode: AtomicU64,
    is_asleep: AtomicBool,
    must_end: AtomicBool,
}

/// The thread is started for the first duty, and ends when this is dropped.
pub(super) struct ProgressThread {
    shared: Arc<Shared>,
    running: Option<(Thread, BackgroundThread)>,
    /// Each other reference stands for windows that must be served.
    windows: Rc<()>,
    /// Whether it takes duties other than those.
    overlaps: bool,
}

impl ProgressThread {
    pub fn new(overlaps: bool) -> Self {
        let (shared, running, windows) = Default::default();
        Self { shared, running, windows, overlaps }
    }

    fn start(&mut self, ranks_per_core: u32) -> Result<()> {
        if self.running.is_none() {
            let shared = Arc::clone(&self.shared);
            let thread = BackgroundThread::spawn("rankwire-progress", move || run(&shared, ranks_per_core))
                .map_err(|cause| Error::other(format_args!("cannot start the progress thread: {cause}")))?;
            self.running = thread.thread().cloned().zip(Some(thread));
        }
        Ok(())
    }

    /// Has the thread serve windows, until the result is dropped.
    pub fn serve_windows(&mut self, ranks_per_core: u32) -> Result<Box<dyn Any>> {
        self.start(ranks_per_core)?;
        self.shared.serves_windows.store(true, Relaxed);
        self.running.iter().for_each(|(thread, _)| thread.unpark());
        Ok(Box::new(Rc::clone(&self.windows)))
    }

    /// For the end of a call. `has_work` is what the engine says, and `may_overlap` whether it can be left to a thread. If
    /// this says `true`, locking must be on before the caller lets go of the engine, and then [`Self::begin_duty`] follows.
    pub fn wants_duty(&mut self, has_work: bool, may_overlap: bool, ranks_per_core: impl FnOnce() -> u32) -> bool {
        let serves_windows = Rc::strong_count(&self.windows) > 1;
        self.shared.serves_windows.store(serves_windows, Relaxed);
        if has_work && may_overlap && self.overlaps && self.running.is_none() {
            // Without it messages still move, in the program's calls.
            self.overlaps = self.start(ranks_per_core()).is_ok();
        }
        serves_windows || has_work && may_overlap && self.overlaps
    }

    pub fn is_on_duty(&self) -> bool {
        self.shared.is_on_duty.load(Relaxed)
    }

    pub fn count_call(&self) {
        self.shared.float_mode.store(float_mode::get(), Relaxed);
        self.shared.calls.store(self.shared.calls.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// The caller holds the lock.
    pub fn begin_duty(&self) {
        self.shared.is_on_duty.store(true, SeqCst);
        if self.shared.is_asleep.load(SeqCst) {
            self.running.iter().for_each(|(thread, _)| thread.unpark());
        }
    }

    /// Turns locking off too. The caller holds the lock.
    pub fn end_duty(&self) {
        self.shared.is_on_duty.store(false, Relaxed);
        mode::dismiss_progress_thread();
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        // The thread never waits for the engine, so it can be joined by one that holds it.
        self.shared.must_end.store(true, SeqCst);
        self.running.iter().for_each(|(thread, _)| thread.unpark());
    }
}

/// Makes progress unless the program is in a call, and says whether anything moved. If it `may_pull`, it fetches a long
/// message whose sender does not send.
fn stand_in(shared: &Shared, may_pull: bool) -> Option<bool> {
    let work = |access: &mut Access| {
        float_mode::set(shared.float_mode.load(Relaxed));
        let mut moved = false;
        while !access.0.is_contended() && access.advance(None) {
            moved = true;
        }
        // A long answer leaves piece by piece, and no piece counts as movement.
        let is_answering = !access.endpoint.flush() && shared.serves_windows.load(Relaxed);
        moved || is_answering || may_pull && access.endpoint.pull()
    };
    // SAFETY: locking is on while the thread is on duty, and that ends only under the lock.
    unsafe { Access::if_free(|| shared.is_on_duty.load(Relaxed) && !mode::mode().contains(Mode::DOWN), work) }
}

fn run(shared: &Shared, ranks_per_core: u32) {
    let (mut last_moved, mut nap, mut calls, mut naps_off_duty) = (Instant::now(), TICK, 0, 0);
    loop {
        thread::park_timeout(nap);
        if shared.must_end.load(SeqCst) {
            return;
        }
        let is_away = std::mem::replace(&mut calls, shared.calls.load(Relaxed)) == calls;
        naps_off_duty = if is_away && !shared.is_on_duty.load(Relaxed) { naps_off_duty + 1 } else { 0 };
        if naps_off_duty == NAPS_BEFORE_SLEEP {
            shared.is_asleep.store(true, SeqCst);
            while !shared.is_on_duty.load(SeqCst)
                && !shared.must_end.load(SeqCst)
                && shared.calls.load(Relaxed) == calls
            {
                thread::park();
            }
            shared.is_asleep.store(false, SeqCst);
            (last_moved, nap, naps_off_duty) = (Instant::now(), TICK, 0);
            continue;
        }
        let moved = shared.is_on_duty.load(Relaxed).then(|| stand_in(shared, is_away)).flatten();
        if moved == Some(true) {
            last_moved = Instant::now();
        }
        let longest = if shared.serves_windows.load(Relaxed) { TICK } else { TICK * SLOWEST_TICKS * ranks_per_core };
        // A program that makes calls moves its messages itself.
        let shortest = if is_away && moved.is_some() { SHORTEST_NAP } else { TICK };
        nap = (last_moved.elapsed() / NAP_DIVISOR).clamp(shortest, longest);
    }
}
