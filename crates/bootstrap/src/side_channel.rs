//! Messages between a rank and `mpiexec` that are about the job, not part of it.

use crate::Error;
use crate::link::Link;
use crate::request::{LauncherRequest, Outcome};
use crate::wire::{MAX_PAYLOAD, Message};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// What `mpiexec` tells a rank unasked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// A message from the monitor of the job.
    Diagnostic(Vec<u8>),
    /// A rank has died. The job is ended about half a second later.
    Lost {
        /// The launcher's number for the rank that died: see [`first`](crate::wire::Description::first).
        rank: u32,
        /// A clause that says how, such as `rank 1 on n2 was killed by SIGSEGV (segmentation fault)`.
        cause: String,
    },
}

/// This rank's line to the `mpiexec` that the user started, on whichever host. Any thread may use it.
#[derive(Clone, Copy)]
pub struct SideChannel(pub(crate) &'static Link);

impl SideChannel {
    /// The longest message, in bytes.
    pub const MAX_MESSAGE: usize = MAX_PAYLOAD;

    /// Sends `message`, waiting while the launcher is behind. It arrives even if this process dies at once, and before
    /// any later abort or finalize.
    pub fn send(self, message: &[u8]) -> Result<(), Error> {
        if message.len() > Self::MAX_MESSAGE {
            return Err(Error::MessageTooLong(message.len()));
        }
        self.0.send(&Message::Diagnostic(message.to_vec()))
    }

    /// Prepares `message` for [`send_from_handler`](Self::send_from_handler).
    pub fn encode(message: &[u8]) -> Vec<u8> {
        Message::Diagnostic(message.to_vec()).encode()
    }

    /// Sends what [`encode`](Self::encode) has made, if it can. A signal's handler may call it.
    pub fn send_from_handler(self, frame: &[u8]) {
        self.0.send_from_handler(frame);
    }

    /// Sends a request, and returns the ticket for its [outcome](Self::outcome).
    pub fn ask(self, request: LauncherRequest) -> Result<u64, Error> {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        let ticket = TICKETS.fetch_add(1, Ordering::Relaxed);
        let message = Message::Request(ticket, request);
        match message.encode().len() {
            length if length > Self::MAX_MESSAGE => Err(Error::MessageTooLong(length)),
            _ => self.0.send(&message).map(|()| ticket),
        }
    }

    /// What has come of a request, waiting at most `wait` for that.
    pub fn outcome(self, ticket: u64, wait: Duration) -> Result<Option<Outcome>, Error> {
        self.0.outcome(ticket, wait)
    }

    /// The next notice, if one has arrived. It costs two system calls and never sleeps.
    pub fn try_receive(self) -> Option<Notice> {
        self.receive(Duration::ZERO)
    }

    /// The next notice, waiting at most `wait` for one. Each notice goes to one caller.
    pub fn receive(self, wait: Duration) -> Option<Notice> {
        self.0.notice(wait).unwrap_or_else(|_| {
            // With the launcher gone nothing will come, but a caller's loop must not spin.
            std::thread::sleep(wait);
            None
        })
    }
}
