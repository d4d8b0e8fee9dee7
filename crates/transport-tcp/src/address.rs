//! What a process publishes so that its peers can dial it.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use rankwire_transport::{LinkError, PeerId};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Random, so that a greeting made for one listener is worthless at any other.
pub(crate) type Nonce = [u8; 16];

#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Address {
    /// First in every version, so that any two can name each other.
    version: U32,
    rank: U32,
    pub(crate) nonce: Nonce,
    /// IPv4 is mapped into IPv6.
    ip: [u8; 16],
    port: U16,
}

impl Address {
    pub(crate) fn new(version: u32, rank: PeerId, nonce: Nonce, socket: SocketAddr) -> Self {
        let ip = match socket.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Self { version: version.into(), rank: rank.0.into(), nonce, ip: ip.octets(), port: socket.port().into() }
    }

    /// Reads the address of `peer`, which must speak the same version as `own`.
    pub(crate) fn parse(bytes: &[u8], peer: PeerId, own: &Self) -> Result<Self, LinkError> {
        let refuse = |why: String| Err(LinkError(format!("the TCP address of rank {} is refused: {why}", peer.0)));
        if let Ok((version, _)) = U32::read_from_prefix(bytes)
            && version != own.version
        {
            return refuse(format!(
                "it speaks protocol version {version} and this process version {}; use one build of Rankwire",
                own.version
            ));
        }
        match Self::read_from_bytes(bytes) {
            Err(_) => refuse(format!("it has {} bytes instead of {}", bytes.len(), size_of::<Self>())),
            Ok(address) if address.rank() != peer => refuse(format!("it belongs to rank {}", address.rank)),
            Ok(_) if peer == own.rank() => refuse("a process is not its own peer".into()),
            Ok(address) => Ok(address),
        }
    }

    pub(crate) fn rank(&self) -> PeerId {
        PeerId(self.rank.get())
    }

    pub(crate) fn socket(&self) -> SocketAddr {
        SocketAddr::new(Ipv6Addr::from(self.ip).to_canonical(), self.port.get())
    }
}
