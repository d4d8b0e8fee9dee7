//! The transports that this build has, as one.

mod connecting;
pub(crate) mod interfaces;
mod mixed;
mod opening;
mod single;

use std::sync::Arc;
use std::time::Duration;

use rankwire_transport::{
    Capabilities, LinkError, PeerDown, PeerId, Progress, RemoteMemory, Sink, Slots, Source, Transport, Urgency,
};
#[cfg(feature = "shm")]
use rankwire_transport_shm::ShmTransport;

pub(crate) use connecting::{Offered, candidates, connect};
use mixed::Mixed;
pub(crate) use opening::Place;
pub(crate) use single::Single;
pub use single::TRANSPORTS;

/// What a job runs on.
#[allow(clippy::large_enum_variant, reason = "a process has one, and a box would be on the path of every message")]
#[repr(u8)]
pub enum Links {
    /// One host, and no other transport named.
    #[cfg(feature = "shm")]
    Shm(ShmTransport),
    /// One host, and a named transport.
    Single(Single),
    /// Several hosts, or other jobs.
    Mixed(Box<Mixed>),
}

/// The code of a transport that makes system calls is kept out of line, off the shared-memory path.
macro_rules! each {
    ($links:expr, $link:ident => $call:expr) => {
        match $links {
            #[cfg(feature = "shm")]
            Links::Shm($link) => $call,
            Links::Single($link) => out_of_line(|| $call),
            Links::Mixed($link) => out_of_line(|| $call),
        }
    };
}

#[inline(never)]
fn out_of_line<R>(call: impl FnOnce() -> R) -> R {
    call()
}

impl From<Single> for Links {
    fn from(link: Single) -> Self {
        match link {
            #[cfg(feature = "shm")]
            Single::Shm(link) => Self::Shm(*link),
            #[allow(unreachable_patterns, reason = "shared memory may be the only transport")]
            other => Self::Single(other),
        }
    }
}

impl Links {
    /// The name of the transport that carries the frames for `peer`.
    pub fn transport_to(&self, peer: PeerId) -> &'static str {
        let mixed = if let Self::Mixed(mixed) = self { mixed.transport_to(peer) } else { None };
        mixed.unwrap_or_else(|| self.capabilities().name)
    }

    /// Adds the link of a tie, whose peer `i` is `peers[i]`. The job's `size` ranks, if on one host, are on `here`.
    pub(crate) fn attach(&mut self, link: Single, peers: Vec<(PeerId, Arc<str>)>, size: u32, here: Arc<str>) {
        let around = |own| Box::new(Mixed::around(own, (0..size).map(|rank| (PeerId(rank), here.clone())).collect()));
        let mut mixed = match std::mem::replace(self, Self::Mixed(Box::default())) {
            #[cfg(feature = "shm")]
            Self::Shm(own) => around(Single::Shm(Box::new(own))),
            Self::Single(own) => around(own),
            Self::Mixed(mixed) => mixed,
        };
        mixed.add_tie(link, peers);
        *self = Self::Mixed(mixed);
    }

    /// Closes the link of the tie that `peer` is on.
    pub(crate) fn detach(&mut self, peer: PeerId) {
        if let Self::Mixed(mixed) = self
            && let Some(own) = mixed.remove(peer)
        {
            *self = own.into();
        }
    }
}

impl Transport for Links {
    fn capabilities(&self) -> Capabilities {
        each!(self, link => link.capabilities())
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        each!(self, link => link.add_peer(peer, address))
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        payload: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown> {
        each!(self, link => link.send(peer, header, payload, urgency))
    }

    #[inline(always)]
    #[cfg(feature = "shm")]
    fn send_short(&mut self, peer: PeerId, header: &[u8], payload: &[u8]) -> bool {
        match self {
            Self::Shm(link) => link.send_short(peer, header, payload),
            Self::Single(_) => false,
            Self::Mixed(link) => out_of_line(move || link.send_short(peer, header, payload)),
        }
    }

    #[inline(always)]
    #[cfg(feature = "shm")]
    fn watch(&mut self, peer: PeerId) {
        each!(self, link => link.watch(peer))
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        each!(self, link => link.resume(peer, payload))
    }

    #[inline(always)]
    fn flush(&mut self) -> bool {
        each!(self, link => link.flush())
    }

    #[inline(always)]
    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        each!(self, link => link.poll(awaited, sink))
    }

    fn sleep(&mut self, limit: Duration) {
        each!(self, link => link.sleep(limit))
    }

    fn read_remote(&mut self, peer: PeerId, address: u64, into: &mut [u8]) -> bool {
        each!(self, link => link.read_remote(peer, address, into))
    }

    fn remote_memory(&mut self, peer: PeerId) -> Option<&mut dyn RemoteMemory> {
        each!(self, link => link.remote_memory(peer))
    }

    #[inline(always)]
    fn slots(&mut self) -> Option<&mut dyn Slots> {
        each!(self, link => link.slots())
    }
}
