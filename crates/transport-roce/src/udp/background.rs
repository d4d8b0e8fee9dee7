//! The thread that acknowledges, retransmits and serves remote memory while the program makes no calls.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, mem};

use rankwire_transport::BackgroundThread;
use rankwire_transport::liveness::Responder;

use super::driver::Driver;
use super::{lock, socket};

/// Each tick interrupts the program. The background thread takes over within two: a third of the peers' timeout.
const TICK: Duration = Duration::from_millis(4);

/// A third of the shortest time between two of a peer's checks.
const ANSWER_INTERVAL: Duration = Duration::from_millis(32);

/// Dropping the sender ends the thread.
pub(super) fn start(driver: Arc<Mutex<Driver>>, responder: Responder) -> io::Result<(Sender<()>, BackgroundThread)> {
    let (alive, stopped) = mpsc::channel();
    Ok((alive, BackgroundThread::spawn("rankwire-roce", move || run(&driver, &responder, &stopped))?))
}

/// Makes progress unless the program is doing that itself, and says how long that can now wait.
fn progress_if_idle(driver: &Mutex<Driver>, has_errors: bool) -> Option<Duration> {
    let mut driver = driver.try_lock().ok()?;
    if mem::take(&mut driver.was_read) {
        return None;
    }
    driver.batch.socket.has_errors |= has_errors;
    driver.progress();
    driver.was_read = false;
    Some(driver.time_until_due())
}

fn run(driver: &Mutex<Driver>, responder: &Responder, stopped: &Receiver<()>) {
    let udp = Arc::clone(&lock(driver).batch.socket.udp);
    let (mut answered, mut has_errors) = (Instant::now(), false);
    loop {
        // The socket is watched only while the program is away, or each of its messages would wake this thread.
        let goes_on = if let Some(time_until_due) = progress_if_idle(driver, has_errors) {
            has_errors = socket::wait(&udp, time_until_due.min(TICK));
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
