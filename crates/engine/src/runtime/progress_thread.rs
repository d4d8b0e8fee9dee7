//! The thread that makes progress while the program makes no calls, so that other hosts can use its windows.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use rankwire_transport::BackgroundThread;

use super::process::Access;
use crate::base::{Error, Result, mode};
use crate::wait::Holder;

/// The longest that an access waits for a rank that computes. Each tick interrupts the program, so it is no shorter.
const TICK: Duration = Duration::from_millis(1);
/// One access is usually followed by another, so after it the thread naps only for this part of the silence.
const NAP_DIVISOR: u32 = 4;
const SHORTEST_NAP: Duration = Duration::from_micros(10);

/// While it exists the engine is locked at every thread level. Dropping it ends the thread.
pub(super) struct ProgressThread(Option<(Sender<()>, BackgroundThread)>);

impl ProgressThread {
    /// Locking must have been turned on for it.
    pub fn start() -> Result<Self> {
        // If there is no thread to be had, dropping this ends the locking again.
        let mut started = Self(None);
        let (alive, stopped) = mpsc::channel();
        let thread = BackgroundThread::spawn("rankwire-window", move || run(&stopped))
            .map_err(|cause| Error::other(format_args!("cannot start the thread that serves windows: {cause}")))?;
        started.0 = Some((alive, thread));
        Ok(started)
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        // The thread never waits for the engine, so it can be joined by one that holds it.
        self.0 = None;
        mode::dismiss_progress_thread();
    }
}

/// Makes progress unless the program has since the last time, and says whether anything moved.
fn stand_in(turns: &mut u64) -> Option<bool> {
    // SAFETY: the `ProgressThread` keeps locking on until this thread has ended.
    let mut access = unsafe { Access::if_free() }?;
    if std::mem::replace(turns, access.requests.turns) != *turns {
        return None;
    }
    let mut moved = false;
    while !access.0.is_contended() && access.advance(None) {
        moved = true;
    }
    // A long answer leaves piece by piece, and no piece counts as movement.
    moved |= !access.endpoint.flush();
    *turns = access.requests.turns;
    Some(moved)
}

fn run(stopped: &Receiver<()>) {
    let (mut turns, mut last_moved, mut nap) = (0, None, TICK);
    while stopped.recv_timeout(nap) == Err(RecvTimeoutError::Timeout) {
        last_moved = stand_in(&mut turns).and_then(|moved| if moved { Some(Instant::now()) } else { last_moved });
        nap = last_moved.map_or(TICK, |then| (then.elapsed() / NAP_DIVISOR).clamp(SHORTEST_NAP, TICK));
    }
}
