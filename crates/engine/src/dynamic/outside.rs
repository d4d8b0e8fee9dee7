//! Waits for what is no message: a socket, or the launcher.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rankwire_bootstrap::request::{LauncherRequest, Outcome};
use rankwire_diagnose::Need;
use rankwire_protocol::{greeting, read_greeting};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::{Access, Awaited, Error, Result};

/// The transports are left alone for this part of their silence so far, within the two bounds below.
const NAP_DIVISOR: u32 = 16;
const SHORTEST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(10);
/// The most that is read at a time, so that memory follows what arrives and not what is announced.
const CHUNK: usize = 64 << 10;

/// Sleeps until something happens on one of `interests`, for at most `wait`. The caller looks for itself what has.
pub(super) fn nap(interests: &mut [PollFd<'_>], wait: Duration) {
    let _ = poll(interests, Timespec::try_from(wait).ok().as_ref());
}

/// Reads what has come, but no more than fills `received` to `length`.
pub(super) fn fill(socket: BorrowedFd<'_>, received: &mut Vec<u8>, length: usize) -> io::Result<()> {
    while received.len() < length {
        let mut chunk = vec![0; CHUNK.min(length - received.len())];
        match recv(socket, &mut chunk[..], RecvFlags::DONTWAIT) {
            Ok((_, 0)) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the other end has closed it")),
            Ok((_, bytes)) => received.extend(&chunk[..bytes]),
            Err(Errno::AGAIN | Errno::INTR) => break,
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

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
    pub(super) fn converse(
        &mut self,
        socket: BorrowedFd<'_>,
        mut bytes: &[u8],
        length: usize,
        deadline: Option<Instant>,
    ) -> io::Result<Vec<u8>> {
        let mut received = Vec::new();
        let mut attempt = |wait| {
            let mut wanted = PollFlags::empty();
            wanted.set(PollFlags::IN, received.len() < length);
            wanted.set(PollFlags::OUT, !bytes.is_empty());
            nap(&mut [PollFd::new(&socket, wanted)], wait);
            match if bytes.is_empty() { Ok(0) } else { send(socket, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) }
            {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
            fill(socket, &mut received, length)?;
            match bytes.is_empty() && received.len() == length {
                true => Ok(Some(std::mem::take(&mut received))),
                false if deadline.is_some_and(|end| Instant::now() >= end) => Err(io::ErrorKind::TimedOut.into()),
                false => Ok(None),
            }
        };
        self.await_outside("word from the other side of a new connection", |wait| attempt(wait).transpose())
    }

    /// Gives `bytes` to the process at the other end of a socket, which makes the same call, and returns its bytes.
    pub(super) fn swap_on(&mut self, socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let header = greeting(&(bytes.len() as u64).to_le_bytes());
        let theirs = self.converse(socket, &header, header.len(), None)?;
        let length = read_greeting(&theirs).map_err(io::Error::other)?.try_into().map_err(io::Error::other)?;
        self.converse(socket, bytes, usize::try_from(u64::from_le_bytes(length)).map_err(io::Error::other)?, None)
    }

    /// What the launcher makes of an errand; `None` if it is not ours.
    pub(super) fn run_errand(&mut self, words: &str, errand: LauncherRequest) -> Result<Option<Outcome>> {
        let Some(channel) = self.job().side_channel() else { return Ok(None) };
        let ticket = channel.ask(errand).map_err(Error::other)?;
        self.await_outside(words, |wait| channel.outcome(ticket, wait).transpose()).map(Some).map_err(Error::other)
    }
}
