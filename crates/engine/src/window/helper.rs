//! The thread that serves far origins while the program makes no calls.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::{Access, Error, Result, mode};

/// The longest that a petition waits for a rank that computes. Each tick interrupts the program, so it is no shorter.
const TICK: Duration = Duration::from_millis(1);
/// One petition is usually followed by another, so after it the thread naps only for this part of the silence.
const NAP_DIVISOR: u32 = 4;
const SHORTEST_NAP: Duration = Duration::from_micros(10);

/// While it exists the engine is locked at every thread level. Dropping it ends the thread.
pub(super) struct Helper(Option<(Sender<()>, JoinHandle<()>)>);

impl Helper {
    pub fn start(access: &mut Access) -> Result<Self> {
        access.guard.admit_helper();
        // If there is no thread to be had, dropping this ends the locking again.
        let mut helper = Self(None);
        let (alive, stopped) = mpsc::channel();
        let thread = rankwire_transport::spawn_background("rankwire-window", move || run(&stopped))
            .map_err(|cause| Error::other(format_args!("cannot start the thread that serves windows: {cause}")))?;
        helper.0 = Some((alive, thread));
        Ok(helper)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // The thread never waits for the engine, so it can be joined by one that holds it.
        if let Some((alive, thread)) = self.0.take() {
            drop(alive);
            _ = thread.join();
        }
        mode::dismiss_helper();
    }
}

/// Makes progress unless the program has since the last time, and says whether anything moved.
fn stand_in(rounds: &mut u64) -> Option<bool> {
    // SAFETY: the `Helper` keeps locking on until this thread has ended.
    let mut access = unsafe { Access::for_helper() }?;
    if std::mem::replace(rounds, access.windows.service.rounds) != *rounds {
        return None;
    }
    let mut moved = false;
    while !access.guard.is_contended() && access.advance(None) {
        moved = true;
    }
    // A long answer leaves piece by piece, and no piece counts as movement.
    moved |= !access.endpoint.flush();
    *rounds = access.windows.service.rounds;
    Some(moved)
}

fn run(stopped: &Receiver<()>) {
    let (mut rounds, mut last_moved, mut nap) = (0, None, TICK);
    while stopped.recv_timeout(nap) == Err(RecvTimeoutError::Timeout) {
        last_moved = stand_in(&mut rounds).and_then(|moved| if moved { Some(Instant::now()) } else { last_moved });
        nap = last_moved.map_or(TICK, |then| (then.elapsed() / NAP_DIVISOR).clamp(SHORTEST_NAP, TICK));
    }
}
