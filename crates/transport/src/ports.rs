//! Finds an address and a port to listen on.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use core::ops::RangeInclusive;
use std::vec::Vec;
use std::{format, io, vec};

use crate::PeerId;

/// How many ports of the system's choice are tried, for a caller that needs the same number for TCP and UDP.
const SYSTEM_CHOICES: usize = 64;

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
    let (count, ports) = ports.map_or((SYSTEM_CHOICES, 0..=0), |ports| (ports.len(), ports));
    let is_taken = |tried: &io::Result<T>| tried.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse);
    let mut first_error = None;
    for &ip in ips {
        // Each rank starts at a place of its own, so that those of a host seldom try the same.
        let numbers = ports.clone().cycle().skip(me.index() % count.max(1)).take(count);
        match numbers.map(|port| bind(SocketAddr::new(ip, port))).find(|tried| !is_taken(tried)) {
            Some(Ok(bound)) => return Ok(bound),
            Some(Err(error)) => first_error = first_error.or(Some(error)),
            None if ports == (0..=0) => return Err(io::ErrorKind::AddrInUse.into()),
            None => {
                let why = format!("ports {} to {} are all in use; each rank needs one", ports.start(), ports.end());
                return Err(io::Error::new(io::ErrorKind::AddrInUse, why));
            }
        }
    }
    Err(first_error.unwrap_or(io::ErrorKind::AddrNotAvailable.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_port_is_tried_once_at_the_first_address_that_exists() {
        let mut tried = Vec::new();
        let outcome = bind_in_range(PeerId(4), &ips_to_bind(&[]), Some(65_533..=65_535), |place| {
            tried.push(format!("{place}"));
            Err::<(), _>(
                if place.is_ipv4() { io::ErrorKind::AddrNotAvailable } else { io::ErrorKind::AddrInUse }.into(),
            )
        });
        assert_eq!(tried, ["127.0.0.1:65534", "[::1]:65534", "[::1]:65535", "[::1]:65533"]);
        assert!(format!("{}", outcome.unwrap_err()).contains("65533 to 65535 are all in use"));
    }
}
