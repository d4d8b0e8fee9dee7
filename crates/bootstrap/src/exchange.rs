//! Writes to a stream socket and reads from it in short steps, so that the caller can do other work in between.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, SocketType, recv, send, sockopt};

/// The most that is read at a time, so that memory follows what arrives and not what is announced.
const CHUNK: usize = 64 << 10;

/// Whether the descriptor is a stream socket.
pub fn is_stream(socket: BorrowedFd<'_>) -> bool {
    sockopt::socket_type(socket) == Ok(SocketType::STREAM)
}

/// Sleeps until something happens on one of `interests`, for at most `wait`.
pub(crate) fn sleep_on(interests: &mut [PollFd<'_>], wait: Duration) {
    // The caller tries its sockets whatever the outcome.
    let _ = poll(interests, Timespec::try_from(wait).ok().as_ref());
}

/// Reads what has come, but no more than fills `received` to `length`.
pub(crate) fn fill(socket: BorrowedFd<'_>, received: &mut Vec<u8>, length: usize) -> io::Result<()> {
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

/// Some bytes to write, while a known number are read. It leaves the socket's own flags alone.
pub struct Exchange {
    outgoing: Vec<u8>,
    sent: usize,
    received: Vec<u8>,
    length: usize,
    deadline: Option<Instant>,
}

impl Exchange {
    /// Writes `outgoing` and reads exactly `length` bytes, within `timeout` from now.
    pub fn new(outgoing: Vec<u8>, length: usize, timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Self { outgoing, sent: 0, received: Vec::new(), length, deadline }
    }

    /// Does what it can, sleeping for at most `wait`. Gives the bytes that were read once both directions are done.
    pub fn advance(&mut self, socket: BorrowedFd<'_>, wait: Duration) -> io::Result<Option<Vec<u8>>> {
        let unsent = &self.outgoing[self.sent..];
        let mut wanted = PollFlags::empty();
        wanted.set(PollFlags::IN, self.received.len() < self.length);
        wanted.set(PollFlags::OUT, !unsent.is_empty());
        sleep_on(&mut [PollFd::new(&socket, wanted)], wait);
        if !unsent.is_empty() {
            match send(socket, unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(bytes) => self.sent += bytes,
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        fill(socket, &mut self.received, self.length)?;
        match self.sent == self.outgoing.len() && self.received.len() == self.length {
            true => Ok(Some(std::mem::take(&mut self.received))),
            false if self.deadline.is_some_and(|end| Instant::now() >= end) => Err(io::ErrorKind::TimedOut.into()),
            false => Ok(None),
        }
    }
}
