//! The addresses and ports that this process listens on.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::string::String;
use std::{format, vec::Vec};

use ipnet::IpNet;

use crate::LinkError;

/// This host's addresses, the best first. `wanted` has names, addresses or networks with commas between them, and
/// `hint` is an address that other hosts are known to reach.
pub fn addresses(wanted: Option<&str>, hint: Option<IpAddr>) -> Result<Vec<IpAddr>, LinkError> {
    let all = if_addrs::get_if_addrs().map_err(|cause| LinkError(format!("cannot list interfaces: {cause}")))?;
    let all: Vec<(String, IpAddr)> = all.iter().map(|interface| (interface.name.clone(), interface.ip())).collect();
    choose(&all, wanted, hint)
}

fn choose(all: &[(String, IpAddr)], wanted: Option<&str>, hint: Option<IpAddr>) -> Result<Vec<IpAddr>, LinkError> {
    let is_wanted = |name: &str, ip: IpAddr| match wanted {
        None => !ip.is_loopback(),
        Some(list) => list.split(',').map(str::trim).any(|item| {
            item == name || item.parse() == Ok(ip) || item.parse().is_ok_and(|network: IpNet| network.contains(&ip))
        }),
    };
    // A link-local IPv6 address means nothing without its host's own number for the interface.
    let is_dialable = |ip: IpAddr| !matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
    let mut chosen: Vec<IpAddr> =
        all.iter().filter(|(name, ip)| is_dialable(*ip) && is_wanted(name, *ip)).map(|&(_, ip)| ip).collect();
    if let Some(wanted) = wanted.filter(|_| chosen.is_empty()) {
        let has = all.iter().map(|(name, ip)| format!("{name} ({ip})")).collect::<Vec<_>>().join(", ");
        return Err(LinkError(format!(
            "no interface of this host fits {wanted:?} (--interface, RANKWIRE_INTERFACE); it has {has}"
        )));
    }
    chosen.sort_by_key(|&ip| (Some(ip) != hint, ip.is_ipv6()));
    Ok(chosen)
}

/// Reads `RANKWIRE_PORT_RANGE`.
pub fn port_range(text: &str) -> Result<RangeInclusive<u16>, LinkError> {
    let (low, high) = text.split_once(['-', ':']).unwrap_or((text, text));
    match (low.trim().parse::<u16>(), high.trim().parse::<u16>()) {
        (Ok(low @ 1..), Ok(high)) if low <= high => Ok(low..=high),
        _ => Err(LinkError(format!(
            "RANKWIRE_PORT_RANGE is {text:?}, but must be LOW-HIGH between 1 and 65535, as 50000-50100"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::string::ToString;

    fn chosen(wanted: Option<&str>, hint: Option<&str>) -> Result<String, LinkError> {
        let all = [("lo", "127.0.0.1"), ("eth0", "fd00::1"), ("eth0", "fe80::1"), ("eth0", "10.0.0.1")];
        let all =
            all.into_iter().chain([("docker0", "172.17.0.1")]).map(|(name, ip)| (name.into(), ip.parse().unwrap()));
        Ok(format!("{:?}", choose(&all.collect::<Vec<_>>(), wanted, hint.map(|hint| hint.parse().unwrap()))?))
    }

    #[test]
    fn every_dialable_address_is_offered_with_the_known_good_one_first() {
        assert_eq!(chosen(None, None).unwrap(), "[10.0.0.1, 172.17.0.1, fd00::1]");
        assert_eq!(chosen(None, Some("172.17.0.1")).unwrap(), "[172.17.0.1, 10.0.0.1, fd00::1]");
    }

    #[test]
    fn an_interface_is_chosen_by_name_address_or_network() {
        assert_eq!(chosen(Some("ib0, eth0"), None).unwrap(), "[10.0.0.1, fd00::1]");
        assert_eq!(chosen(Some("10.0.0.0/24"), Some("172.17.0.1")).unwrap(), "[10.0.0.1]");
        assert_eq!(chosen(Some("127.0.0.1"), None).unwrap(), "[127.0.0.1]");
        assert!(chosen(Some("ib0"), None).unwrap_err().to_string().contains("docker0 (172.17.0.1)"));
    }

    #[test]
    fn a_port_range_is_read_as_users_type_it() {
        assert_eq!(["5-9", "5:9", "5 - 9", "7"].map(|text| port_range(text).unwrap()), [5..=9, 5..=9, 5..=9, 7..=7]);
        for text in ["9-5", "0-5", "5-70000", "any"] {
            assert!(port_range(text).unwrap_err().to_string().contains(text));
        }
    }
}
