//! Leaving without losing what was sent, which dies with its queue pair if it has not been acknowledged.

use std::time::{Duration, Instant};

use rankwire_transport::{Flow, Transport};

use super::VerbsTransport;
use super::rail::Rail;
use crate::wire::{Head, Kind};

/// A goodbye only spares the peer some seconds of retries, so it is not waited for long.
const GOODBYE_PATIENCE: Duration = Duration::from_millis(100);

impl VerbsTransport {
    /// Reading on lets a peer finish that is leaving at the same time.
    fn linger(&mut self) {
        self.sleep(GOODBYE_PATIENCE);
        self.receive(|_, _, _, _| Flow::Continue);
        self.lost.clear();
        self.rails.iter_mut().for_each(|rail| rail.resources.finished.clear());
    }
}

impl Drop for VerbsTransport {
    fn drop(&mut self) {
        // A process that is failing must not wait for a peer that may be waiting for it. A forked child has no right
        // to the connections.
        if std::thread::panicking() || self.background.thread.is_inherited() {
            return;
        }
        self.rails.iter_mut().for_each(Rail::abandon_backlog);
        while !self.flush() {
            self.linger();
        }
        self.background.with(|exchange| {
            for peer in exchange.streams.heard() {
                exchange.streams.push(exchange.now(), peer, Head::control(Kind::Goodbye, 0, &[]), true);
            }
        });
        let start = Instant::now();
        while !self.flush() && start.elapsed() < GOODBYE_PATIENCE {
            self.linger();
        }
    }
}
