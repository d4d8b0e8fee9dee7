//! What a process publishes so that its peers can dial it.

use std::net::{IpAddr, Ipv6Addr};

use rankwire_transport::{LinkError, PeerId};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::dialing::Routes;

/// Random, so that a greeting made for one listener is worthless at any other.
pub(crate) type Nonce = [u8; 16];

/// Followed by the host's addresses, of 16 bytes each: IPv4 is mapped into IPv6.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Address {
    /// First in every version, so that any two can name each other.
    version: U32,
    rank: U32,
    pub(crate) nonce: Nonce,
    port: U16,
}

impl Address {
    pub(crate) fn new(version: u32, rank: PeerId, nonce: Nonce, port: u16) -> Self {
        Self { version: version.into(), rank: rank.0.into(), nonce, port: port.into() }
    }

    pub(crate) fn encode(&self, routes: &[IpAddr]) -> Vec<u8> {
        let octets = |ip: &IpAddr| match ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
            IpAddr::V6(ip) => ip.octets(),
        };
        self.as_bytes().iter().copied().chain(routes.iter().flat_map(octets)).collect()
    }

    /// Reads the address of `peer`, which must speak the same version as `own`.
    pub(crate) fn parse(bytes: &[u8], peer: PeerId, own: &Self) -> Result<(Self, Routes), LinkError> {
        let refuse = |why: String| Err(LinkError(format!("the TCP address of rank {} is refused: {why}", peer.0)));
        if let Ok((version, _)) = U32::read_from_prefix(bytes)
            && version != own.version
        {
            return refuse(format!(
                "it speaks protocol version {version} and this process version {}; use one build of Rankwire",
                own.version
            ));
        }
        match Self::read_from_prefix(bytes).map(|(address, rest)| (address, rest.as_chunks::<16>())) {
            Err(_) | Ok((_, ([], _) | (_, [_, ..]))) => refuse(format!("no address has {} bytes", bytes.len())),
            Ok((address, _)) if address.rank() != peer => refuse(format!("it belongs to rank {}", address.rank)),
            Ok(_) if peer == own.rank() => refuse("a process is not its own peer".into()),
            Ok((address, (ips, _))) => Ok((address, ips.iter().map(|&ip| Ipv6Addr::from(ip).to_canonical()).collect())),
        }
    }

    pub(crate) fn rank(&self) -> PeerId {
        PeerId(self.rank.get())
    }

    pub(crate) fn port(&self) -> u16 {
        self.port.get()
    }
}
