//! Which sockets are worth reading.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rankwire_transport::PeerId;
use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::io::Result;

use crate::socket;

/// Up to this many connections are simply read in turn: epoll would add a system call to every message.
const FEW: usize = 3;

/// How many events one call collects. The kernel reports the others first in the next.
const BATCH: usize = 64;

/// The token of the listener and of connections that have not greeted yet. Other tokens are peers.
const LISTENER: u64 = u64::MAX;

pub(crate) struct Readiness {
    epoll: OwnedFd,
    /// The connections that epoll does not watch.
    direct: Vec<(PeerId, Arc<OwnedFd>)>,
    /// How many it does watch.
    registered: usize,
    /// Peers yet to be read. A poll that stops early leaves them to the next, so none starves.
    pub(crate) candidates: VecDeque<PeerId>,
}

impl Readiness {
    pub(crate) fn new() -> Result<Self> {
        let epoll = socket::with_descriptor(|| epoll::create(epoll::CreateFlags::CLOEXEC))?;
        Ok(Self { epoll, direct: Vec::new(), registered: 0, candidates: VecDeque::new() })
    }

    pub(crate) fn watch_listener(&self, socket: &OwnedFd) -> Result<()> {
        register(&self.epoll, socket, LISTENER)
    }

    /// Closing is not enough: a forked child may hold the socket open. Says whether epoll was watching it.
    pub(crate) fn unregister(&self, socket: &OwnedFd) -> bool {
        epoll::delete(&self.epoll, socket).is_ok()
    }

    pub(crate) fn watch(&mut self, peer: PeerId, socket: &Arc<OwnedFd>) {
        self.direct.push((peer, Arc::clone(socket)));
        self.candidates.push_back(peer);
        let count = self.direct.len();
        if count + self.registered > FEW {
            // What epoll has no room for is still read in turn.
            self.direct.retain(|(peer, socket)| register(&self.epoll, socket, peer.0.into()).is_err());
            self.registered += count - self.direct.len();
        }
    }

    pub(crate) fn forget(&mut self, socket: &Arc<OwnedFd>) {
        self.direct.retain(|(_, other)| !Arc::ptr_eq(other, socket));
        self.registered -= usize::from(self.unregister(socket));
    }

    /// Finds new candidates if none are left, and says whether the listener has work. That is asked only if
    /// `is_accept_due` is set or it costs nothing more.
    #[inline]
    pub(crate) fn find_candidates(&mut self, is_accept_due: bool) -> bool {
        let refill = self.candidates.is_empty();
        if refill {
            self.candidates.extend(self.direct.iter().map(|&(peer, _)| peer));
        }
        (is_accept_due || (refill && self.registered > 0)) && self.collect(refill)
    }

    fn collect(&mut self, refill: bool) -> bool {
        let mut events = [MaybeUninit::uninit(); BATCH];
        let Ok((events, _)) = epoll::wait(&self.epoll, &mut events, Some(&Timespec::default())) else { return false };
        let tokens = events.iter().map(|event| event.data.u64());
        if refill {
            self.candidates.extend(tokens.clone().filter_map(|token| token.try_into().ok().map(PeerId)));
        }
        events.len() == BATCH || tokens.clone().any(|token| token == LISTENER)
    }

    /// Waits for input, or for room in one of `full`, and says which of those have it.
    pub(crate) fn sleep(&self, full: &[Arc<OwnedFd>], limit: Duration) -> Vec<bool> {
        let inputs = self.direct.iter().map(|(_, socket)| &**socket).chain([&self.epoll]);
        let mut sockets: Vec<_> = full.iter().map(|socket| PollFd::new(socket, PollFlags::OUT)).collect();
        sockets.extend(inputs.map(|socket| PollFd::new(socket, PollFlags::IN)));
        // An interruption is an early return, which callers expect.
        _ = poll(&mut sockets, Timespec::try_from(limit).ok().as_ref());
        sockets[..full.len()].iter().map(|socket| !socket.revents().is_empty()).collect()
    }
}

fn register(epoll: &OwnedFd, socket: &OwnedFd, token: u64) -> Result<()> {
    epoll::add(epoll, socket, epoll::EventData::new_u64(token), epoll::EventFlags::IN)
}
