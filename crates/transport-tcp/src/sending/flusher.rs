//! The thread that writes held bytes when the program makes no more calls.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use rankwire_transport::BackgroundThread;

use crate::sending::outbox::{Outbox, SharedOutbox};

/// How long a gathered frame may wait. Each tick interrupts the program, so it is no shorter.
const TICK: Duration = Duration::from_millis(1);

/// The tick slows to this while every socket is full, as when a peer computes for minutes.
const SLOWEST_TICK: Duration = Duration::from_millis(16);

/// For how many ticks an empty outbox stays watched, so that a series of bursts wakes the thread only once.
const IDLE_TICKS: u32 = 8;

#[derive(Default)]
pub(crate) struct Flusher {
    /// Dropping the sender ends the thread.
    running: Option<(Sender<SharedOutbox>, BackgroundThread)>,
}

impl Flusher {
    /// Sees to it that what `outbox`, the locked form of `shared`, holds will be written.
    #[inline]
    pub(crate) fn watch(&mut self, shared: &SharedOutbox, outbox: &mut Outbox) {
        if outbox.idle_ticks.is_some() || self.hand_over(shared) {
            outbox.idle_ticks = Some(0);
        } else {
            // With no thread to be had, nothing is gathered. The outbox remembers a failure.
            _ = outbox.push();
        }
    }

    #[cold]
    fn hand_over(&mut self, outbox: &SharedOutbox) -> bool {
        if self.running.is_none() {
            let (sender, receiver) = mpsc::channel();
            let spawned = BackgroundThread::spawn("rankwire-tcp", move || run(&receiver));
            self.running = spawned.ok().map(|thread| (sender, thread));
        }
        self.running.as_ref().is_some_and(|(sender, _)| sender.send(outbox.clone()).is_ok())
    }
}

fn run(arrivals: &Receiver<SharedOutbox>) {
    let mut watched = Vec::new();
    let mut tick = TICK;
    loop {
        // New outboxes wake the thread only when it is idle or slowed, and then get a whole tick to fill.
        if watched.is_empty() || tick > TICK {
            match arrivals.recv_timeout(if watched.is_empty() { Duration::MAX } else { tick - TICK }) {
                Ok(outbox) => watched.push(outbox),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
        thread::sleep(TICK);
        loop {
            match arrivals.try_recv() {
                Ok(outbox) => watched.push(outbox),
                Err(mpsc::TryRecvError::Empty) => break,
                Err(mpsc::TryRecvError::Disconnected) => return,
            }
        }
        let mut all_full = true;
        watched.retain(|shared| {
            let Some(mut outbox) = shared.try_lock() else {
                all_full = false;
                return true;
            };
            if outbox.push() != Ok(false) {
                all_full = false;
                outbox.idle_ticks = outbox.idle_ticks.map(|ticks| ticks + 1).filter(|&ticks| ticks <= IDLE_TICKS);
            }
            if outbox.idle_ticks.is_none() {
                outbox.shrink();
            }
            outbox.idle_ticks.is_some()
        });
        tick = if all_full { SLOWEST_TICK.min(tick * 2) } else { TICK };
    }
}
