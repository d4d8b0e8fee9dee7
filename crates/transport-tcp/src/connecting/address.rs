//! What a process publishes so that its peers can dial it.

use std::net::{IpAddr, Ipv6Addr};

use rankwire_transport::{AddressHeader, LinkError, PeerId};
use zerocopy::little_endian::U16;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::connecting::dialing::IpList;

/// Followed by the host's addresses, of 16 bytes each: IPv4 is mapped into IPv6.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Address {
    pub(crate) header: AddressHeader,
    port: U16,
}

impl Address {
    pub(crate) fn new(header: AddressHeader, port: u16) -> Self {
        Self { header, port: port.into() }
    }

    pub(crate) fn encode(&self, ips: &[IpAddr]) -> Vec<u8> {
        let octets = |ip: &IpAddr| match ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
            IpAddr::V6(ip) => ip.octets(),
        };
        self.as_bytes().iter().copied().chain(ips.iter().flat_map(octets)).collect()
    }

    /// Reads the address of `peer`, which must speak the same version as `own`.
    pub(crate) fn parse(bytes: &[u8], peer: PeerId, own: &Self) -> Result<(Self, IpList), LinkError> {
        let refuse = |why: String| LinkError(format!("the TCP address of rank {} is refused: {why}", peer.0));
        own.header.check_peer(bytes, peer).map_err(refuse)?;
        match Self::read_from_prefix(bytes).map(|(address, rest)| (address, rest.as_chunks::<16>())) {
            Ok((address, (ips @ [_, ..], []))) => {
                Ok((address, ips.iter().map(|&ip| Ipv6Addr::from(ip).to_canonical()).collect()))
            }
            _ => Err(refuse(format!("no address has {} bytes", bytes.len()))),
        }
    }

    pub(crate) fn rank(&self) -> PeerId {
        self.header.rank()
    }

    pub(crate) fn port(&self) -> u16 {
        self.port.get()
    }
}
