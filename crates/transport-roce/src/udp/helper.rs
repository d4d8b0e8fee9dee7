//! The thread that acknowledges, retransmits and serves remote memory while the program makes no calls.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{io, mem};

use rankwire_transport::liveness::Responder;

use super::port::Port;
use super::{lock, socket};

/// Each tick interrupts the program. The helper takes over within two: a third of the peers' timeout.
const TICK: Duration = Duration::from_millis(4);

/// A third of the shortest time between two of a peer's checks.
const ANSWER_INTERVAL: Duration = Duration::from_millis(32);

/// Dropping it ends the thread.
pub(super) struct Helper(Option<(Sender<()>, JoinHandle<()>)>);

impl Helper {
    pub(super) fn start(port: &Arc<Mutex<Port>>, responder: Responder) -> io::Result<Self> {
        let ((alive, stopped), port) = (mpsc::channel(), Arc::clone(port));
        let thread = rankwire_transport::spawn_background("rankwire-roce", move || run(&port, &responder, &stopped))?;
        Ok(Self(Some((alive, thread))))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.0.take() {
            drop(alive);
            _ = thread.join();
        }
    }
}

/// Takes a turn unless the program is doing that itself, and says how long the next can wait.
fn stand_in(port: &Mutex<Port>, has_errors: bool) -> Option<Duration> {
    let mut port = port.try_lock().ok()?;
    if mem::take(&mut port.is_attended) {
        return None;
    }
    port.batch.socket.has_errors |= has_errors;
    port.turn();
    port.is_attended = false;
    Some(port.leisure())
}

fn run(port: &Mutex<Port>, responder: &Responder, stopped: &Receiver<()>) {
    let udp = Arc::clone(&lock(port).batch.socket.udp);
    let (mut answered, mut has_errors) = (Instant::now(), false);
    loop {
        // The socket is watched only while the program is away, or each of its messages would wake this thread.
        let goes_on = if let Some(leisure) = stand_in(port, has_errors) {
            has_errors = socket::wait(&udp, leisure.min(TICK));
            stopped.try_recv() == Err(TryRecvError::Empty)
        } else {
            stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout)
        };
        if !goes_on {
            return;
        }
        if answered.elapsed() >= ANSWER_INTERVAL {
            _ = responder.answer();
            answered = Instant::now();
        }
    }
}
