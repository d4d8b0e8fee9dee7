//! Leaving without losing what was sent.
//!
//! A socket that is closed with bytes still queued loses them as soon as the peer writes to it. So the transport
//! stays until the peers' hosts have acknowledged everything.

use std::time::Duration;

use rankwire_transport::{Discard, Transport};

use crate::link::Link;
use crate::receipts::OwedReceipts;
use crate::{TcpTransport, socket};

/// The first and the longest wait between two looks. No event tells of an acknowledgement.
const FIRST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

impl Drop for TcpTransport {
    fn drop(&mut self) {
        // A process that is failing must not wait for a peer that may be waiting for it.
        if std::thread::panicking() {
            self.flush();
            return;
        }
        let mut pause = FIRST_PAUSE;
        while self.peers.links().fold(false, |waits, link| !finish(link) | waits) {
            self.sleep(pause);
            // Reading on lets a peer finish that is leaving at the same time.
            self.poll(None, &mut Discard);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

/// Ends the stream once all of it is written, and says whether the peer's host has it.
fn finish(link: &mut Link) -> bool {
    // A receipt written after the end would fail, and close the socket early. The peer learns enough from the end.
    link.decoder.owed = OwedReceipts::default();
    let mut outbox = link.outbox.lock();
    match outbox.push() {
        Ok(true) => !socket::finish_writing(&outbox.socket) || socket::unacknowledged(&outbox.socket) <= 1,
        Ok(false) => false,
        Err(_) => true,
    }
}
