//! What is known of one port of an adapter.

use std::net::{IpAddr, Ipv6Addr};

use derive_more::Display;
use ipnet::IpNet;

use crate::{Mtu, PartitionKey};

/// One port of an RDMA device. It is displayed as its name: `mlx5_0 port 1`.
#[derive(Clone, Debug, Default, Display, PartialEq, Eq)]
#[non_exhaustive]
#[display("{device} port {number}")]
pub struct Port {
    /// The device's name, such as `mlx5_0`.
    pub device: String,
    /// Its number on the device, from 1.
    pub number: u8,
    /// Whether it carries traffic.
    pub state: PortState,
    /// The state of the cable, in the kernel's words: `LinkUp`, `Polling`, `Disabled` and so on.
    pub physical_state: String,
    /// The kind of network.
    pub link_layer: LinkLayer,
    /// Its speed, in the kernel's words: `100 Gb/sec (4X EDR)`.
    pub rate: String,
    /// The MTU in force. Without the feature `device` it is known only on Ethernet.
    pub active_mtu: Option<Mtu>,
    /// The largest MTU that the hardware has. It is known only with the feature `device`.
    pub max_mtu: Option<Mtu>,
    /// Its address in an InfiniBand subnet, or 0.
    pub lid: u16,
    /// Its global addresses.
    pub gids: Vec<Gid>,
    /// The partitions that it belongs to.
    pub partitions: Vec<Partition>,
    /// The error counters that the device keeps, by name.
    pub counters: Vec<Counter>,
    /// Whether packets need a global route header even inside its subnet, as those of a virtual function do. It is
    /// known only with the feature `device`.
    pub needs_global_routes: bool,
    /// The LID of its subnet manager, which tells apart most subnets that have kept the default prefix.
    pub(crate) manager_lid: u16,
    /// The IP networks that its GIDs are in.
    pub(crate) ip_networks: Vec<IpNet>,
    /// How far it is from each NUMA node, in the kernel's units.
    pub(crate) distances: Vec<u8>,
    /// Why libibverbs cannot open it.
    pub(crate) open_error: Option<String>,
}

/// How far a port is from carrying traffic.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq)]
#[non_exhaustive]
pub enum PortState {
    /// There is no link.
    #[default]
    Down,
    /// There is a link, which no subnet manager has configured.
    Init,
    /// It is configured, but not yet activated.
    Armed,
    /// It carries traffic.
    Active,
}

/// The kind of network that a port is on.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkLayer {
    /// InfiniBand.
    InfiniBand,
    /// Ethernet, with RoCE.
    Ethernet,
    /// Something that lacks InfiniBand's queue pairs, such as iWARP.
    #[default]
    Other,
}

/// An entry of a port's table of global addresses.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[display("{index}: {} ({kind})", address.to_canonical())]
pub struct Gid {
    /// Its place in the table.
    pub index: u8,
    /// The address. RoCE maps an IPv4 address into it.
    pub address: Ipv6Addr,
    /// The protocol that it is for.
    pub kind: GidKind,
}

/// The protocol that a GID is for.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[non_exhaustive]
pub enum GidKind {
    /// InfiniBand.
    InfiniBand,
    /// RoCE directly on Ethernet, which no router forwards.
    #[display("RoCE v1")]
    RoceV1,
    /// RoCE on UDP.
    #[display("RoCE v2")]
    RoceV2,
}

/// An entry of a port's partition table.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[display("{key} ({} member)", if key.is_full_member() { "full" } else { "limited" })]
pub struct Partition {
    /// Its place in the table.
    pub index: u16,
    /// Its key.
    pub key: PartitionKey,
}

/// A count of errors since the device was reset.
#[derive(Clone, Debug, Display, PartialEq, Eq)]
#[display("{name} {value}")]
pub struct Counter {
    /// The kernel's name for it.
    pub name: String,
    /// The count.
    pub value: u64,
}

impl Gid {
    /// Whether it means something beyond its own link.
    pub fn is_routable(&self) -> bool {
        match self.address.to_canonical() {
            IpAddr::V4(address) => !address.is_link_local(),
            IpAddr::V6(address) => !address.is_unicast_link_local(),
        }
    }

    pub(crate) fn is_ipv4(&self) -> bool {
        self.address.to_ipv4_mapped().is_some()
    }
}
