//! The thread that acknowledges, retransmits and sends gathered frames while the program makes no calls.

use std::io;
use std::mem::MaybeUninit;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::port::Port;

/// While the helper is the one that hears the peers. Each tick interrupts the program, so it is no shorter.
const FASTEST_TICK: Duration = Duration::from_millis(1);

/// Otherwise: a third of the time after which a peer sends its packets again.
const SLOWEST_TICK: Duration = Duration::from_millis(8);

#[derive(Default)]
pub(super) struct Helper {
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Helper {
    /// Does nothing if it runs already.
    pub(super) fn start(&mut self, port: &Arc<Mutex<Port>>) -> io::Result<()> {
        if self.running.is_none() {
            let ((alive, stopped), port) = (mpsc::channel(), Arc::clone(port));
            let builder = thread::Builder::new().name("rankwire-roce".into());
            self.running = Some((alive, with_signals_blocked(|| builder.spawn(move || run(&port, &stopped)))?));
        }
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        if let Some((alive, thread)) = self.running.take() {
            drop(alive);
            _ = thread.join();
        }
    }
}

fn run(port: &Mutex<Port>, stopped: &Receiver<()>) {
    let mut tick = SLOWEST_TICK;
    while stopped.recv_timeout(tick) == Err(RecvTimeoutError::Timeout) {
        // If the port is taken, the program is doing this work itself.
        let heard = port.try_lock().is_ok_and(|mut port| port.turn());
        tick = if heard { FASTEST_TICK } else { SLOWEST_TICK.min(tick * 2) };
    }
}

/// A thread spawned inside inherits the mask, so the program's signals are never delivered to it.
#[allow(unsafe_code)]
fn with_signals_blocked<T>(action: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: both sets are writable, and `all` is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let outcome = action();
    // SAFETY: the call above, which cannot fail with these arguments, filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    outcome
}
