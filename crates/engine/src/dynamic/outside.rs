//! Waits for what is no message: a socket, or the launcher.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rankwire_bootstrap::exchange::Exchange;
use rankwire_bootstrap::request::{LauncherRequest, Outcome};
use rankwire_diagnose::Need;
use rankwire_protocol::{greeting, read_greeting};

use crate::{Access, Awaited, Error, Result};

/// What a process waits for while it connects.
pub(super) const OTHER_SIDE: &str = "word from the other side of a new connection";
/// The transports are left alone for this part of their silence so far, within the two bounds below.
const NAP_DIVISOR: u32 = 16;
const SHORTEST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(10);

impl Access {
    /// Makes progress until `attempt` gives something. It may sleep for as long as it is told, and other threads
    /// have the engine meanwhile. To the monitor, this rank needs nobody.
    pub(super) fn await_outside<R>(&mut self, words: &str, mut attempt: impl FnMut(Duration) -> Option<R>) -> R {
        let (mut vigil, mut quiet_since, mut wait) = (self.begin_vigil(), Instant::now(), Duration::ZERO);
        loop {
            if let Some(result) = self.guard.unlocked(|| attempt(wait)) {
                self.end_vigil(vigil);
                return result;
            }
            wait = (quiet_since.elapsed() / NAP_DIVISOR).clamp(SHORTEST_NAP, LONGEST_NAP);
            if self.step(None) {
                (quiet_since, wait) = (Instant::now(), Duration::ZERO);
            }
            self.keep_vigil(&mut vigil, &|_| Awaited::new(Need::Nothing, words.into()));
        }
    }

    /// Writes `bytes` to a socket while it reads exactly `length` from it.
    pub(super) fn converse(&mut self, socket: BorrowedFd<'_>, bytes: &[u8], length: usize) -> io::Result<Vec<u8>> {
        let mut exchange = Exchange::new(bytes.into(), length, None);
        self.await_outside(OTHER_SIDE, |wait| exchange.advance(socket, wait).transpose())
    }

    /// Gives `bytes` to the process at the other end of a socket, which makes the same call, and returns its bytes.
    pub(super) fn swap_on(&mut self, socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let header = greeting(&(bytes.len() as u64).to_le_bytes());
        let theirs = self.converse(socket, &header, header.len())?;
        let length = read_greeting(&theirs).map_err(io::Error::other)?.try_into().map_err(io::Error::other)?;
        self.converse(socket, bytes, usize::try_from(u64::from_le_bytes(length)).map_err(io::Error::other)?)
    }

    /// What the launcher makes of an errand; `None` if it is not ours.
    pub(super) fn run_errand(&mut self, words: &str, errand: LauncherRequest) -> Result<Option<Outcome>> {
        let Some(channel) = self.job().side_channel() else { return Ok(None) };
        let ticket = channel.ask(errand).map_err(Error::other)?;
        self.await_outside(words, |wait| channel.outcome(ticket, wait).transpose()).map(Some).map_err(Error::other)
    }
}
