//! Telling a stopped process from a dead one before there is a connection to it.
//!
//! Verbs has nothing that a kernel answers for a process that does not. TCP has: a listening socket takes connections
//! while its process is stopped, and refuses them once that has ended. It carries one byte, and no message.

use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use rankwire_transport::{LinkError, ports_to_try};
use rustix::net::sockopt;

use crate::GidKind;
use crate::address::Address;

/// Time for a lost SYN to be sent again, and far more than a running process takes to answer.
const PROMPT: Duration = Duration::from_secs(3);
/// With these, a host that dies under a stopped process is noticed in 16 s.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(4);
const KEEPALIVE_PROBES: u32 = 3;
/// A name often has an IPv6 and an IPv4 address; trying more would delay the verdict.
const ADDRESSES_TRIED: usize = 2;

/// What has become of a process.
pub(super) enum Verdict {
    Running,
    /// It was stopped, and now runs.
    Resumed,
    Gone,
}

/// The address of the adapter's own interface, if it has one that a socket can use.
fn adapter_ip(address: &Address) -> Option<IpAddr> {
    address.gid().filter(|gid| gid.kind == GidKind::RoceV2 && gid.is_routable()).map(|gid| gid.address.to_canonical())
}

/// Gives the socket and its port.
pub(super) fn listen(own: &Address, ports: RangeInclusive<u16>) -> Result<(TcpListener, u16), LinkError> {
    let places = adapter_ip(own).into_iter().chain([Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()]);
    let places: Vec<SocketAddr> = places
        .flat_map(|ip| ports_to_try(own.rank(), ports.clone()).map(move |port| SocketAddr::new(ip, port)))
        .collect();
    let listening = TcpListener::bind(&*places).and_then(|listener| {
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        Ok((listener, port))
    });
    listening.map_err(|error| LinkError(format!("cannot open a TCP socket for signs of life: {error}")))
}

/// So that a flood of callers cannot keep the thread from making connections.
const ANSWERS_A_TURN: usize = 64;

/// Tells those who are asking that this process runs. `false` means that it could not, for want of descriptors.
pub(super) fn answer(listener: &TcpListener) -> bool {
    for _ in 0..ANSWERS_A_TURN {
        match listener.accept() {
            Ok((mut stream, _)) => drop(stream.write(&[1])),
            Err(error) => return error.kind() == ErrorKind::WouldBlock,
        }
    }
    true
}

/// Blocks for as long as the process is stopped.
pub(super) fn ask(peer: &Address) -> Verdict {
    let port = peer.lifeline_port.get();
    let places: Vec<SocketAddr> = match adapter_ip(peer) {
        Some(ip) => vec![SocketAddr::new(ip, port)],
        None => (peer.host(), port).to_socket_addrs().into_iter().flatten().take(ADDRESSES_TRIED).collect(),
    };
    let Some(mut stream) = places.iter().find_map(|place| TcpStream::connect_timeout(place, PROMPT).ok()) else {
        return Verdict::Gone;
    };
    let asked = Instant::now();
    let watched = sockopt::set_socket_keepalive(&stream, true)
        .and(sockopt::set_tcp_keepidle(&stream, KEEPALIVE_INTERVAL))
        .and(sockopt::set_tcp_keepintvl(&stream, KEEPALIVE_INTERVAL))
        .and(sockopt::set_tcp_keepcnt(&stream, KEEPALIVE_PROBES));
    if watched.is_err() || stream.read_exact(&mut [0]).is_err() {
        Verdict::Gone
    } else if asked.elapsed() < PROMPT {
        Verdict::Running
    } else {
        Verdict::Resumed
    }
}
