//! Finds an address and a port to listen on.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use core::ops::RangeInclusive;
use std::vec::Vec;
use std::{format, io, vec};

use crate::PeerId;

/// Where one socket can listen so that it is reached at all of `offered`, in the order to try. None means loopback.
pub fn ips_to_bind(offered: &[IpAddr]) -> Vec<IpAddr> {
    match *offered {
        [] => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        [only] => vec![only],
        _ if offered.iter().all(IpAddr::is_ipv4) => vec![Ipv4Addr::UNSPECIFIED.into()],
        _ => vec![Ipv6Addr::UNSPECIFIED.into()],
    }
}

/// Calls `bind` with the first of `ips` that works, and the first of `ports` that is free there. With no `ports`, the
/// system chooses one.
pub fn bind_in_range<T>(
    me: PeerId,
    ips: &[IpAddr],
    ports: Option<RangeInclusive<u16>>,
    mut bind: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let is_taken = |tried: &io::Result<T>| tried.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse);
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for &ip in ips {
        outcome = match &ports {
            None => bind(SocketAddr::new(ip, 0)),
            Some(ports) => {
                let mut tries = ports_to_try(me, ports.clone()).map(|port| bind(SocketAddr::new(ip, port)));
                tries.find(|tried| !is_taken(tried)).ok_or_else(|| {
                    let why = format!("ports {} to {} are all in use; each rank needs one", ports.start(), ports.end());
                    io::Error::new(io::ErrorKind::AddrInUse, why)
                })?
            }
        };
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Each of `ports` once, from a place that depends on the rank, so that a host's ranks seldom try the same.
pub fn ports_to_try(me: PeerId, ports: RangeInclusive<u16>) -> impl Iterator<Item = u16> {
    let count = ports.len();
    ports.cycle().skip(me.index() % count.max(1)).take(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_port_is_tried_once() {
        assert!(ports_to_try(PeerId(4), 65_533..=65_535).eq([65_534, 65_535, 65_533]));
        assert_eq!(ports_to_try(PeerId(4), RangeInclusive::new(2, 1)).count(), 0);
    }
}
