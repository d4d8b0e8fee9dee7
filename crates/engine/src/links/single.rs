//! Any one transport of this build, and how it is opened.

use std::time::Duration;

use rankwire_bootstrap::Job;
use rankwire_transport::{
    Capabilities, LinkError, PeerDown, PeerId, Progress, RemoteMemory, Sink, Slots, Source, Transport, Urgency,
};

use crate::error::refuse;
use crate::{Error, Result};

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
            #[cfg(feature = "roce")]
            Single::Roce($link) => $call,
        }
    };
}

/// A process's place among those that a transport joins.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "each transport reads only some of it")]
pub struct Place {
    pub me: PeerId,
    pub size: u32,
    pub secret: [u8; 32],
    /// Whether some of them are on other hosts.
    pub spread: bool,
}

impl Single {
    pub(super) fn open(name: &str, place: Place, job: &Job) -> Result<Self> {
        match name {
            #[cfg(feature = "shm")]
            "shm" => {
                let link = rankwire_transport_shm::ShmTransport::new(place.me, place.size).map_err(Error::other)?;
                job.launcher_pid().into_iter().for_each(rankwire_transport_shm::allow_reads_by_descendants_of);
                Ok(Self::Shm(Box::new(link)))
            }
            #[cfg(feature = "tcp")]
            "tcp" => {
                let mut config =
                    rankwire_transport_tcp::Config::new(place.me, place.secret, rankwire_protocol::VERSION);
                config.addresses = super::interfaces::addresses(place.spread, job.address_hint())?;
                config.ports = super::interfaces::ports()?;
                Ok(Self::Tcp(Box::new(rankwire_transport_tcp::TcpTransport::listen(config).map_err(Error::other)?)))
            }
            #[cfg(feature = "roce")]
            "roce" => {
                let mut config =
                    rankwire_transport_roce::Config::new(place.me, place.secret, rankwire_protocol::VERSION);
                let addresses = super::interfaces::addresses(place.spread, job.address_hint())?;
                config.bind = addresses.iter().find(|address| address.is_ipv4()).or(addresses.first()).copied();
                Ok(Self::Roce(Box::new(rankwire_transport_roce::RoceTransport::listen(config).map_err(Error::other)?)))
            }
            _ => refuse!(
                Other,
                "this program was built without the transport {name}; it has {}. Add the Cargo feature of that name",
                TRANSPORTS.join(" and ")
            ),
        }
    }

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
