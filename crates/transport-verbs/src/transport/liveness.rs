//! Tells a stopped process from a dead one when it answers no datagram. Verbs cannot, so this uses TCP.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::Duration;

use rankwire_transport::liveness::Responder;
use rankwire_transport::{LinkError, bind_in_range};

use crate::GidKind;
use crate::address::Address;
use crate::datagram::Verdict;

/// Time for a lost SYN to be sent again, and far more than a running process takes to answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// A name often has an IPv6 and an IPv4 address; trying more would delay the verdict.
const ADDRESSES_TRIED: usize = 2;

/// The address of the adapter's own interface, if it has one that a socket can use.
fn adapter_ip(address: &Address) -> Option<IpAddr> {
    address.gid().filter(|gid| gid.kind == GidKind::RoceV2 && gid.is_routable()).map(|gid| gid.address.to_canonical())
}

/// Gives the listener and its port.
pub(super) fn listen(own: &Address, ports: Option<RangeInclusive<u16>>) -> Result<(Responder, u16), LinkError> {
    let ips: Vec<IpAddr> =
        adapter_ip(own).into_iter().chain([Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()]).collect();
    bind_in_range(own.rank(), &ips, ports, Responder::bind)
        .and_then(|responder| responder.local_addr().map(|place| (responder, place.port())))
        .map_err(|error| LinkError(format!("cannot open a TCP socket for signs of life: {error}")))
}

/// Blocks for a few seconds.
pub(super) fn probe(peer: &Address) -> Verdict {
    let port = peer.liveness_port.get();
    let places: Vec<SocketAddr> = match adapter_ip(peer) {
        Some(ip) => vec![SocketAddr::new(ip, port)],
        None => (peer.host(), port).to_socket_addrs().into_iter().flatten().take(ADDRESSES_TRIED).collect(),
    };
    let mut verdict = Verdict::NoAnswer;
    for place in places {
        match TcpStream::connect_timeout(&place, ANSWER_TIMEOUT) {
            // A process that runs closes the connection.
            Ok(stream) => {
                let closed = stream.set_read_timeout(Some(ANSWER_TIMEOUT)).and_then(|()| stream.peek(&mut [0]));
                return if closed.is_ok() { Verdict::Running } else { Verdict::Stopped };
            }
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => verdict = Verdict::Gone,
            Err(_) => {}
        }
    }
    verdict
}
