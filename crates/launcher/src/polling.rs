//! Waiting on many descriptors, and reading and writing them without ever blocking.

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio, retry_on_intr};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::time::Instant;

/// What a pipe holds by default.
pub const CHUNK: usize = 1 << 16;
/// The most that a pipe or a local socket holds, with room to spare. Draining stops here, though someone still writes.
const MOST_BUFFERED: usize = 16 << 20;

/// What to wait for.
#[derive(Default)]
pub struct Watch<'a> {
    interests: Vec<PollFd<'a>>,
    deadline: Option<Instant>,
}

/// The descriptors on which something has happened, in order.
pub struct Ready(Vec<RawFd>);

impl<'a> Watch<'a> {
    pub fn input(&mut self, descriptor: &'a impl AsFd) {
        self.interests.push(PollFd::new(descriptor, PollFlags::IN));
    }

    pub fn room(&mut self, descriptor: &'a impl AsFd) {
        self.interests.push(PollFd::new(descriptor, PollFlags::OUT));
    }

    pub fn until(&mut self, deadline: Option<Instant>) {
        self.deadline = self.deadline.into_iter().chain(deadline).min();
    }

    pub fn wait(mut self) -> io::Result<Ready> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        retry_on_intr(|| poll(&mut self.interests, timeout.as_ref()))?;
        let happened = self.interests.iter().filter(|interest| !interest.revents().is_empty());
        let mut ready: Vec<RawFd> = happened.map(|interest| interest.as_fd().as_raw_fd()).collect();
        ready.sort_unstable();
        Ok(Ready(ready))
    }
}

impl Ready {
    pub fn has(&self, descriptor: impl AsFd) -> bool {
        self.0.binary_search(&descriptor.as_fd().as_raw_fd()).is_ok()
    }
}

/// A descriptor to read, and the bytes from it that have not been used.
pub struct Inflow<F = OwnedFd> {
    pub source: F,
    pub received: Vec<u8>,
    pub ended: bool,
}

impl<F: AsFd> Inflow<F> {
    pub fn new(source: F) -> io::Result<Self> {
        ioctl_fionbio(&source, true)?;
        Ok(Self { source, received: Vec::new(), ended: false })
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        if !self.ended {
            watch.input(&self.source);
        }
    }

    /// Reads once. Whether that gave any bytes.
    pub fn read(&mut self) -> bool {
        self.received.reserve(CHUNK);
        let outcome = rustix::io::read(&self.source, spare_capacity(&mut self.received));
        self.ended |= !matches!(outcome, Ok(1..) | Err(Errno::AGAIN | Errno::INTR));
        matches!(outcome, Ok(1..))
    }

    /// Reads all that has been written so far.
    pub fn drain(&mut self) {
        let limit = self.received.len() + MOST_BUFFERED;
        while self.received.len() < limit && self.read() {}
    }
}

/// A descriptor to write, and the bytes that wait for room in it.
pub struct Outflow<F = OwnedFd> {
    pub sink: F,
    unsent: VecDeque<Rc<[u8]>>,
    /// How much of the first has gone.
    sent: usize,
    backlog: usize,
    /// The reader has gone, and what is sent is dropped.
    pub broken: bool,
}

impl<F: AsFd> Outflow<F> {
    pub fn new(sink: F) -> io::Result<Self> {
        ioctl_fionbio(&sink, true)?;
        Ok(Self { sink, unsent: VecDeque::new(), sent: 0, backlog: 0, broken: false })
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        if self.backlog > 0 {
            watch.room(&self.sink);
        }
    }

    /// How many bytes wait.
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    pub fn send(&mut self, bytes: Rc<[u8]>) {
        let idle = self.backlog == 0;
        self.backlog += bytes.len();
        self.unsent.push_back(bytes);
        if idle {
            self.flush();
        }
    }

    /// Writes what there is room for.
    pub fn flush(&mut self) {
        while let Some(first) = self.unsent.front() {
            let written = match rustix::io::write(&self.sink, &first[self.sent..]) {
                Ok(written) => written,
                Err(Errno::AGAIN | Errno::INTR) => return,
                Err(_) => {
                    self.broken = true;
                    first.len() - self.sent
                }
            };
            (self.sent, self.backlog) = (self.sent + written, self.backlog - written);
            if self.sent == first.len() {
                self.unsent.pop_front();
                self.sent = 0;
            }
        }
    }
}
