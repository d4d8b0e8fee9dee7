//! Any one transport of this build.

use std::time::Duration;

use rankwire_transport::{
    Capabilities, LinkError, PeerDown, PeerId, Progress, RemoteMemory, Sink, Slots, Source, Transport, Urgency,
};

/// The names of the transports that this build has, the one to prefer first.
pub const TRANSPORTS: &[&str] = &[
    #[cfg(feature = "shm")]
    "shm",
    #[cfg(feature = "verbs")]
    "verbs",
    #[cfg(feature = "tcp")]
    "tcp",
    #[cfg(feature = "roce")]
    "roce",
];

/// One transport.
pub enum Single {
    #[cfg(feature = "shm")]
    Shm(Box<rankwire_transport_shm::ShmTransport>),
    #[cfg(feature = "tcp")]
    Tcp(Box<rankwire_transport_tcp::TcpTransport>),
    #[cfg(feature = "verbs")]
    Verbs(Box<rankwire_transport_verbs::VerbsTransport>),
    #[cfg(feature = "roce")]
    Roce(Box<rankwire_transport_roce::RoceTransport>),
}

macro_rules! each {
    ($single:expr, $link:ident => $call:expr) => {
        match $single {
            #[cfg(feature = "shm")]
            Single::Shm($link) => $call,
            #[cfg(feature = "tcp")]
            Single::Tcp($link) => $call,
            #[cfg(feature = "verbs")]
            Single::Verbs($link) => $call,
            #[cfg(feature = "roce")]
            Single::Roce($link) => $call,
        }
    };
}

impl Single {
    pub(super) fn address(&self) -> Vec<u8> {
        each!(self, link => link.address())
    }

    pub(super) fn shared_slots(&self) -> Option<&dyn Slots> {
        match self {
            #[cfg(feature = "shm")]
            Self::Shm(link) => link.shared_slots(),
            #[allow(unreachable_patterns, reason = "shared memory may be the only transport")]
            _ => None,
        }
    }
}

impl Transport for Single {
    fn capabilities(&self) -> Capabilities {
        each!(self, link => link.capabilities())
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        each!(self, link => link.add_peer(peer, address))
    }

    #[inline]
    fn send(
        &mut self,
        to: PeerId,
        head: &[u8],
        body: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown> {
        each!(self, link => link.send(to, head, body, urgency))
    }

    #[inline]
    fn send_short(&mut self, peer: PeerId, header: &[u8], payload: &[u8]) -> bool {
        each!(self, link => link.send_short(peer, header, payload))
    }

    #[inline]
    fn watch(&mut self, peer: PeerId) {
        each!(self, link => link.watch(peer))
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        each!(self, link => link.resume(peer, payload))
    }

    #[inline]
    fn flush(&mut self) -> bool {
        each!(self, link => link.flush())
    }

    #[inline]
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

    #[inline]
    fn slots(&mut self) -> Option<&mut dyn Slots> {
        each!(self, link => link.slots())
    }
}
