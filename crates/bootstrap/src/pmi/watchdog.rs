//! Ends the job when a rank dies. `srun` by default does not, and shared memory gives no sign of it.

use super::pidfd::Mailbox;
use crate::link::await_input;
use rankwire_transport::spawn_background;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// How long the launcher has to end the job itself, or the answer to finalizing has to follow the neighbour's.
const ABORT_DELAY: Duration = Duration::from_millis(500);
/// How many such delays pass once this rank has begun to finalize. The neighbour has most likely just finished first.
const DELAYS_WHILE_FINALIZING: u32 = 40;

pub(crate) static FINALIZING: AtomicBool = AtomicBool::new(false);
pub(crate) static FINALIZED: AtomicBool = AtomicBool::new(false);

/// Starts a thread that sleeps until the process that writes to `mailbox` ends, and aborts with `message` if that was too early.
pub(super) fn start(mailbox: Mailbox, message: String) {
    let watch = move || {
        let Some(process) = mailbox.take() else { return };
        while !await_input(&process, Duration::MAX) {}
        judge_ending(&message);
    };
    let _ = spawn_background("rankwire-watch", watch);
}

/// For a rank on another host, whose connection has closed. It returns at once.
pub(crate) fn abort_unless_finalized(message: String) {
    static IS_JUDGING: AtomicBool = AtomicBool::new(false);
    if !FINALIZED.load(Ordering::SeqCst) && !IS_JUDGING.swap(true, Ordering::SeqCst) {
        let _ = spawn_background("rankwire-watch", move || judge_ending(&message));
    }
}

fn judge_ending(message: &str) {
    for _ in 0..DELAYS_WHILE_FINALIZING {
        std::thread::sleep(ABORT_DELAY);
        if !FINALIZING.load(Ordering::SeqCst) {
            break;
        }
    }
    if !FINALIZED.load(Ordering::SeqCst) {
        crate::abort(1, message);
    }
}
