//! The addresses and ports that this process listens on.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::Path;
use std::string::{String, ToString};
use std::{format, fs, vec::Vec};

use ipnet::IpNet;

use crate::LinkError;

const INTERFACES: &str = "/sys/class/net";
/// In Mb/s, what an interface counts as that does not tell. Those of virtual machines and containers do not.
const UNKNOWN_SPEED: u32 = 1000;

/// This host's addresses, the surest first. `wanted` has names, addresses or networks with commas between them, and
/// `hint` is an address that other hosts are known to reach.
pub fn addresses(wanted: Option<&str>, hint: Option<IpAddr>) -> Result<Vec<IpAddr>, LinkError> {
    choose(&list()?, wanted, hint)
}

fn list() -> Result<Vec<(String, IpAddr)>, LinkError> {
    let all = if_addrs::get_if_addrs().map_err(|cause| LinkError(format!("cannot list interfaces: {cause}")))?;
    Ok(all.iter().map(|interface| (interface.name.clone(), interface.ip())).collect())
}

/// Puts the addresses of faster interfaces first, for a transport that can fall back on the others.
pub fn fastest_first(mut addresses: Vec<IpAddr>) -> Result<Vec<IpAddr>, LinkError> {
    if addresses.len() > 1 {
        sort_by_speed(&mut addresses, &list()?, Path::new(INTERFACES));
    }
    Ok(addresses)
}

fn sort_by_speed(addresses: &mut [IpAddr], all: &[(String, IpAddr)], interfaces: &Path) {
    // Asking may be a request to the firmware.
    let mut known = BTreeMap::new();
    addresses.sort_by_cached_key(|ip| {
        let name = all.iter().find(|(_, its)| its == ip).map(|(name, _)| name);
        let speed = name.and_then(|name| *known.entry(name).or_insert_with(|| speed(name, interfaces)));
        Reverse(speed.unwrap_or(UNKNOWN_SPEED))
    });
}

/// In Mb/s. A container's bridge claims 10 Gb/s, so it counts only if the interface leads to a device.
fn speed(name: &str, interfaces: &Path) -> Option<u32> {
    // An address may have a label, as `eth0:1`.
    let folder = interfaces.join(name.split(':').next()?);
    let own = || fs::read_to_string(folder.join("speed")).ok()?.trim().parse().ok();
    if folder.join("device").exists() {
        return own();
    }
    let parts = fs::read_dir(&folder).ok()?.flatten();
    let lower = parts.filter_map(|part| speed(part.file_name().to_str()?.strip_prefix("lower_")?, interfaces));
    if folder.join("bonding").exists() { lower.max().map(|one| own().unwrap_or(one)) } else { lower.max() }
}

/// The name and the speed of the interface that has `ip`, for the user.
pub fn describe(ip: IpAddr) -> String {
    let Some((name, _)) = list().unwrap_or_default().into_iter().find(|&(_, its)| its == ip) else {
        return ip.to_string();
    };
    match speed(&name, Path::new(INTERFACES)) {
        Some(speed) => format!("{name} ({} Gb/s)", f64::from(speed) / 1000.0),
        None => name,
    }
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
    fn faster_interfaces_come_first_but_only_if_they_lead_to_a_device() {
        let interfaces = tempfile::tempdir().unwrap();
        let described = [
            ("usb0", "425", &["device"][..]),
            ("eth0", "1000", &["device"]),
            ("virtio0", "-1", &["device"]),
            ("docker0", "10000", &["lower_veth0"]),
            ("veth0", "10000", &[]),
            ("eth1", "25000", &["device"]),
            ("vlan7", "-1", &["lower_bond0"]),
            ("bond0", "50000", &["bonding", "lower_eth1"]),
            ("ib0", "100000", &["device"]),
        ];
        for (name, speed, parts) in described {
            let folder = interfaces.path().join(name);
            parts.iter().chain([&"."]).for_each(|part| fs::create_dir_all(folder.join(part).join("x")).unwrap());
            fs::write(folder.join("speed"), format!("{speed}\n")).unwrap();
        }
        let names = ["usb0", "eth0", "virtio0", "docker0", "eth1", "vlan7", "ib0:1"];
        let all: Vec<(String, IpAddr)> =
            (0..).zip(names).map(|(n, name)| (name.into(), [10, 0, n, 1].into())).collect();
        let mut addresses: Vec<IpAddr> = all.iter().map(|&(_, ip)| ip).collect();
        sort_by_speed(&mut addresses, &all, interfaces.path());
        let order = addresses.iter().map(|ip| &all.iter().find(|(_, its)| its == ip).unwrap().0);
        assert!(order.eq(["ib0:1", "vlan7", "eth1", "eth0", "virtio0", "docker0", "usb0"]));
    }

    #[test]
    fn a_port_range_is_read_as_users_type_it() {
        assert_eq!(["5-9", "5:9", "5 - 9", "7"].map(|text| port_range(text).unwrap()), [5..=9, 5..=9, 5..=9, 7..=7]);
        for text in ["9-5", "0-5", "5-70000", "any"] {
            assert!(port_range(text).unwrap_err().to_string().contains(text));
        }
    }
}
