//! Leaving without losing what was sent, which dies with its queue pair if it has not been acknowledged.

use std::time::{Duration, Instant};

use rankwire_transport::{Flow, Transport};

use super::VerbsTransport;
use crate::wire::Kind;

/// A goodbye only spares the peer some seconds of retries, so it is not waited for long.
const GOODBYE_PATIENCE: Duration = Duration::from_millis(100);

impl VerbsTransport {
    /// Reading on lets a peer finish that is leaving at the same time.
    fn linger(&mut self) {
        self.sleep(GOODBYE_PATIENCE);
        self.receive(|_, _, _, _| Flow::Continue);
        self.peers.take_lost().for_each(drop);
        self.peers.resources.finished.clear();
    }
}

impl Drop for VerbsTransport {
    fn drop(&mut self) {
        // A process that is failing must not wait for a peer that may be waiting for it. A forked child has no right
        // to the connections.
        if std::thread::panicking() || self.setup.thread.is_inherited() {
            return;
        }
        self.peers.abandon_backlog();
        while !self.flush() {
            self.linger();
        }
        for peer in self.peers.connected() {
            self.peers.with_link(peer, |link, resources| link.send_control(resources, Kind::Goodbye)).ok();
        }
        let start = Instant::now();
        while self.peers.resources.signalled > 0 && start.elapsed() < GOODBYE_PATIENCE {
            self.linger();
        }
    }
}
