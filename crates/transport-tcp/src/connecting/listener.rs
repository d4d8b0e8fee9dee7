//! Accepts connections, and lets through those that prove the job's secret.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use rankwire_transport::PeerId;
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};

use crate::connecting::greeting::{Credentials, PartialGreeting};
use crate::readiness::Readiness;
use crate::socket;

/// The most descriptors that strangers can occupy. A peer rarely waits here: its greeting comes with its connection.
const MAX_WAITING: usize = 32;

/// A genuine peer, and its connection or the reason why that could not be kept.
pub(crate) type Arrival = (PeerId, Result<OwnedFd>);

pub(crate) struct Listener {
    socket: OwnedFd,
    /// Connections whose greeting is not whole, oldest first.
    waiting: VecDeque<(OwnedFd, PartialGreeting)>,
    /// Given up when descriptors run out, to learn which peer has to be turned away.
    spare: Option<OwnedFd>,
}

impl Listener {
    pub(crate) fn new(socket: OwnedFd, readiness: &Readiness) -> Result<Self> {
        readiness.watch_listener(&socket)?;
        let spare = socket::with_descriptor(|| fcntl_dupfd_cloexec(&socket, 0))?;
        Ok(Self { socket, waiting: VecDeque::new(), spare: Some(spare) })
    }

    /// Reads the greetings of the waiting connections, and of at most `limit` new ones.
    pub(crate) fn admit(&mut self, limit: usize, credentials: &Credentials, readiness: &Readiness) -> Vec<Arrival> {
        let mut arrivals = Vec::new();
        for (socket, greeting) in std::mem::take(&mut self.waiting) {
            readiness.unregister(&socket);
            arrivals.extend(
                self.read_greeting(socket, greeting, credentials, readiness).map(|(peer, socket)| (peer, Ok(socket))),
            );
        }
        for _ in 0..limit {
            let mut accepted = socket::accept(&self.socket);
            if matches!(accepted, Err(Errno::MFILE | Errno::NFILE)) && self.spare.take().is_some() {
                accepted = socket::accept(&self.socket);
            }
            let admitted = match accepted {
                Ok(socket) => self.read_greeting(socket, PartialGreeting::new(), credentials, readiness),
                Err(Errno::CONNABORTED) => continue,
                Err(_) => break,
            };
            let reserved = self.reserve(readiness);
            arrivals.extend(admitted.map(|(peer, socket)| (peer, reserved.map(|()| socket))));
            _ = self.reserve(readiness);
        }
        _ = self.reserve(readiness);
        arrivals
    }

    fn read_greeting(
        &mut self,
        socket: OwnedFd,
        mut greeting: PartialGreeting,
        credentials: &Credentials,
        readiness: &Readiness,
    ) -> Option<(PeerId, OwnedFd)> {
        if let Some(greeting) = greeting.read(&socket).ok()? {
            return Some((credentials.identify(&greeting)?, socket));
        }
        if self.waiting.len() == MAX_WAITING {
            self.evict(readiness);
        }
        readiness.watch_listener(&socket).ok()?;
        self.waiting.push_back((socket, greeting));
        None
    }

    /// Closes a waiting connection, if there is one. A peer greets in one piece, so partial greetings go first.
    fn evict(&mut self, readiness: &Readiness) -> bool {
        let position = self.waiting.iter().position(|(_, greeting)| greeting.has_begun()).unwrap_or(0);
        self.waiting.remove(position).map(|(socket, _)| readiness.unregister(&socket)).is_some()
    }

    /// Gets the spare descriptor back, at a stranger's cost if need be.
    fn reserve(&mut self, readiness: &Readiness) -> Result<()> {
        while self.spare.is_none() {
            match fcntl_dupfd_cloexec(&self.socket, 0) {
                Ok(spare) => self.spare = Some(spare),
                Err(_) if self.evict(readiness) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
