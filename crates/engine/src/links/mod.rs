//! The transports that this build has, as one.

mod connecting;
#[cfg(any(feature = "tcp", feature = "verbs", feature = "roce"))]
#[cfg_attr(not(any(feature = "tcp", feature = "roce")), allow(dead_code, reason = "verbs has no use for addresses"))]
mod interfaces;
mod mixed;
mod opening;
mod single;

use std::time::Duration;

use rankwire_transport::{
    Capabilities, LinkError, PeerDown, PeerId, Progress, RemoteMemory, Sink, Slots, Source, Transport, Urgency,
};
#[cfg(feature = "shm")]
use rankwire_transport_shm::ShmTransport;

pub(crate) use connecting::{candidates, connect};
use mixed::Mixed;
use single::Single;
pub use single::TRANSPORTS;

/// What a job runs on.
#[allow(clippy::large_enum_variant, reason = "a process has one, and a box would be on the path of every message")]
pub enum Links {
    /// One host, and no other transport named.
    #[cfg(feature = "shm")]
    Shm(ShmTransport),
    /// One host, and a named transport.
    Single(Single),
    /// Several hosts.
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

    #[cfg(feature = "shm")]
    #[inline(always)]
    fn shm(&mut self) -> Option<&mut ShmTransport> {
        if let Self::Shm(link) = self { Some(link) } else { None }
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
        self.shm().is_some_and(
            #[inline(always)]
            |link| link.send_short(peer, header, payload),
        )
    }

    #[inline(always)]
    #[cfg(feature = "shm")]
    fn take_short<R>(
        &mut self,
        peer: Option<PeerId>,
        take: impl FnOnce(PeerId, &[u8], &[u8]) -> Option<R>,
    ) -> Option<R> {
        self.shm()?.take_short(peer, take)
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
