//! Ends the job when a rank dies. `srun` by default does not, and shared memory gives no sign of it.

use super::pidfd::Mailbox;
use crate::link::await_input;
use rankwire_transport::spawn_background;
use rustix::event::{EventfdFlags, eventfd};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// How long the launcher has to end the job itself, or the answer to finalizing has to follow the neighbour's.
const ABORT_DELAY: Duration = Duration::from_millis(500);
/// How many such delays pass once this rank has begun to finalize, if the neighbour may just have finished first.
const DELAYS_WHILE_FINALIZING: u32 = 40;

pub(crate) static FINALIZING: AtomicBool = AtomicBool::new(false);
pub(crate) static FINALIZED: AtomicBool = AtomicBool::new(false);
/// The rank that watches this one has it too. It is readable once this one has begun to finalize.
static FINALIZING_EVENT: OnceLock<OwnedFd> = OnceLock::new();

/// Lets the rank that has `key` watch this one.
pub(super) fn be_watched(mailbox: &Mailbox, key: &[u8; 32]) -> io::Result<()> {
    let event = eventfd(0, EventfdFlags::CLOEXEC)?;
    mailbox.send_own(key, FINALIZING_EVENT.get_or_init(|| event))
}

pub(super) fn begin_finalize() {
    FINALIZING.store(true, Ordering::SeqCst);
    FINALIZING_EVENT.get().inspect(|event| _ = rustix::io::write(event, &1_u64.to_ne_bytes()));
}

/// Starts a thread that sleeps until the process that writes to `mailbox` ends, and aborts with `message` if that was too early.
pub(super) fn start(mailbox: Mailbox, message: String) {
    let watch = move || {
        let Some((process, finalizing)) = mailbox.take() else { return };
        while !await_input(&process, Duration::MAX) {}
        judge_ending(&message, await_input(&finalizing, Duration::ZERO));
    };
    let _ = spawn_background("rankwire-watch", watch);
}

/// For a rank on another host, whose connection has closed. It returns at once.
pub(crate) fn abort_unless_finalized(message: String) {
    static IS_JUDGING: AtomicBool = AtomicBool::new(false);
    if !FINALIZED.load(Ordering::SeqCst) && !IS_JUDGING.swap(true, Ordering::SeqCst) {
        let _ = spawn_background("rankwire-watch", move || judge_ending(&message, true));
    }
}

fn judge_ending(message: &str, may_have_finished: bool) {
    for _ in 0..DELAYS_WHILE_FINALIZING {
        std::thread::sleep(ABORT_DELAY);
        if !may_have_finished || !FINALIZING.load(Ordering::SeqCst) {
            break;
        }
    }
    if !FINALIZED.load(Ordering::SeqCst) {
        crate::abort(1, message);
    }
}
