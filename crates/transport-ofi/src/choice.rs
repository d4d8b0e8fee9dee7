//! Picks a provider and a device. It is a function of their descriptions alone.

use std::collections::BTreeSet;
use std::net::IpAddr;

use rankwire_transport::LinkError;

use crate::provider::{Medium, Provider};

/// What decides between the providers that libfabric offers. `FI_PROVIDER` has narrowed those down already.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Choice {
    /// Refuses all but the providers of EFA, Slingshot and Omni-Path.
    pub needs_fast_device: bool,
    /// Whether some peers are on other hosts.
    pub is_spread: bool,
    /// Where a provider that uses sockets may listen, the best first. None means loopback.
    pub addresses: Vec<IpAddr>,
    /// The NUMA node that this process keeps to.
    pub numa_node: Option<u16>,
    /// Its number among the processes of its host, by which they share out equally good devices.
    pub place: usize,
}

impl Choice {
    /// The index of the best of `offered`, which are in libfabric's order.
    pub fn select(&self, offered: &[Provider]) -> Result<usize, LinkError> {
        let usable = offered.iter().enumerate().filter_map(|(index, it)| Some((self.rank(it)?, index)));
        let (_, best) = usable.clone().min().ok_or_else(|| self.refusal(offered))?;
        if offered[best].medium() != Medium::FastDevice {
            // Two adapters of another kind may be on networks that do not meet.
            return Ok(best);
        }
        // A device is listed once for each way of using it, the provider's favourite first.
        let mut seen = BTreeSet::new();
        let mut devices: Vec<usize> = usable.map(|(_, index)| index).collect();
        devices.retain(|&index| offered[index].name == offered[best].name && seen.insert(&offered[index].domain));
        let is_near = |&index: &usize| self.numa_node.is_some() && offered[index].numa_node == self.numa_node;
        if devices.iter().any(is_near) {
            devices.retain(is_near);
        }
        Ok(devices[self.place % devices.len()])
    }

    /// Lower is better, and `None` cannot be used.
    fn rank(&self, provider: &Provider) -> Option<impl Ord + use<>> {
        let medium = provider.medium();
        let is_refused = provider.is_down
            || (self.needs_fast_device && medium != Medium::FastDevice)
            || (self.is_spread && medium == Medium::SharedMemory);
        let address = match provider.ip {
            _ if !provider.uses_sockets() => 0,
            Some(ip) if self.addresses.is_empty() && ip.is_loopback() => ip.is_ipv6().into(),
            ip => self.addresses.iter().position(|&allowed| Some(allowed) == ip)?,
        };
        // opx has succeeded psm2, and a provider that needs no layer above it is quicker without.
        (!is_refused).then_some((medium, provider.name == "psm2", address, provider.name.contains(';')))
    }

    fn refusal(&self, offered: &[Provider]) -> LinkError {
        let describe = |it: &Provider| format!("{it}{}", if it.is_down { ", which is down" } else { "" });
        let all: Vec<String> = offered.iter().map(describe).collect::<BTreeSet<_>>().into_iter().collect();
        let lack = match self.needs_fast_device {
            true => "libfabric has no working provider efa, cxi, opx or psm2",
            false => "no provider of libfabric reaches the other ranks",
        };
        let all = if all.is_empty() { "none".to_owned() } else { all.join("; ") };
        LinkError(format!(
            "{lack}. With reliable datagrams and remote memory it offers {all}. Check FI_PROVIDER, and that \
             LD_LIBRARY_PATH leads to the libfabric that came with the adapter"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn provider(name: &str, domain: &str) -> Provider {
        Provider { name: name.into(), domain: domain.into(), ..Provider::default() }
    }

    /// `devices`, and then what every host has.
    fn host(devices: &[Provider]) -> Vec<Provider> {
        let interfaces = [("eth0", "10.0.0.1"), ("ib0", "10.1.0.1"), ("lo", "::1"), ("lo", "127.0.0.1")];
        let on_each = |name| interfaces.map(|(domain, ip)| Provider { ip: ip.parse().ok(), ..provider(name, domain) });
        let sockets = ["udp;ofi_rxd", "tcp;ofi_rxm", "tcp", "sockets"].map(on_each);
        [devices, sockets.as_flattened(), &[provider("shm", "shm")]].concat()
    }

    fn spread() -> Choice {
        let addresses = ["10.1.0.1", "10.0.0.1"].map(|ip| ip.parse().unwrap()).into();
        Choice { is_spread: true, addresses, ..Choice::default() }
    }

    fn chosen(choice: &Choice, offered: &[Provider]) -> String {
        choice.select(offered).map_or_else(|why| why.0, |index| offered[index].to_string())
    }

    #[test]
    fn each_network_gets_its_own_provider() {
        let omni_path = [provider("verbs;ofi_rxm", "hfi1_0"), provider("psm2", "psm2"), provider("opx", "hfi1")];
        for (devices, expected) in [
            (&[provider("efa", "rdmap0s6-rdm"), provider("efa;ofi_rxd", "rdmap0s6-dgrm")][..], "efa on rdmap0s6-rdm"),
            (&[provider("verbs;ofi_rxm", "mlx5_0"), provider("cxi", "cxi0")], "cxi on cxi0"),
            (&omni_path, "opx on hfi1"),
            (&omni_path[..2], "psm2 on psm2"),
            (&[provider("psm3", "mlx5_0"), provider("verbs;ofi_rxm", "mlx5_0")], "verbs;ofi_rxm on mlx5_0"),
            (&[provider("verbs;ofi_rxd", "mlx5_0-dgram")], "tcp on ib0"),
        ] {
            assert_eq!(chosen(&spread(), &host(devices)), expected);
        }
    }

    #[test]
    fn one_host_uses_shared_memory_or_else_loopback() {
        let mut offered = host(&[]);
        assert_eq!(chosen(&Choice::default(), &offered), "shm on shm");
        offered.pop();
        let best = &offered[Choice::default().select(&offered).unwrap()];
        assert_eq!((&*best.name, best.ip), ("tcp", "127.0.0.1".parse().ok()));
        assert!(chosen(&spread(), &[provider("shm", "shm")]).contains("it offers shm on shm. Check FI_PROVIDER"));
    }

    #[test]
    fn ranks_share_out_the_working_devices_nearest_to_them() {
        let device = |number: u16| Provider { numa_node: Some(number / 2), ..provider("cxi", &format!("cxi{number}")) };
        let offered = host(&[device(0), device(0), device(1), device(2), Provider { is_down: true, ..device(3) }]);
        let of_four = |numa_node| {
            let choice = |place| Choice { numa_node, place, ..spread() };
            [0, 1, 2, 3].map(|place| offered[choice(place).select(&offered).unwrap()].domain.clone()).join(" ")
        };
        assert_eq!(of_four(Some(0)), "cxi0 cxi1 cxi0 cxi1");
        assert_eq!(of_four(Some(1)), "cxi2 cxi2 cxi2 cxi2");
        assert_eq!([of_four(Some(5)), of_four(None)], ["cxi0 cxi1 cxi2 cxi0"; 2]);
    }

    #[test]
    fn by_default_nothing_but_a_fast_device_will_do() {
        let offered =
            host(&[provider("verbs;ofi_rxm", "mlx5_0"), Provider { is_down: true, ..provider("cxi", "cxi0") }]);
        let refusal = chosen(&Choice { needs_fast_device: true, ..spread() }, &offered);
        assert!(refusal.contains("no working provider efa") && refusal.contains("cxi0, which is down"), "{refusal}");
    }
}
