//! What it takes to open a transport.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use rankwire_transport::{LinkError, PeerId, interfaces};

/// A process's place among those that a transport joins.
#[derive(Clone)]
pub struct Config {
    /// This process's number among them.
    pub me: PeerId,
    /// How many they are.
    pub size: u32,
    /// Known to all of them, and to nobody else.
    pub secret: [u8; 32],
    /// The version of the protocol that the frames belong to.
    pub version: u32,
    /// Whether some of them are on other hosts.
    pub is_spread: bool,
    /// Whether MPI is starting in all of them, so that one may wait for another without making progress.
    pub is_start: bool,
    /// The launcher's process on this host. Its descendants are allowed to read this process's memory.
    pub launcher_pid: Option<u32>,
    /// The NUMA node that this process keeps to, if there is one.
    pub numa_node: Option<u16>,
    /// How many ranks of its job on its host come before it.
    pub place_on_host: u32,
    /// What the user has chosen.
    pub settings: Settings,
}

/// The user's choices, as typed. Each is parsed only by a transport that uses it, and a mistake is reported in that
/// transport's offer, so that all processes learn of it.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `RANKWIRE_INTERFACE`: names, addresses or networks, with commas between them.
    pub interface: Option<String>,
    /// An address of this host that other hosts are known to reach. It is offered first.
    pub address_hint: Option<IpAddr>,
    /// `RANKWIRE_PORT_RANGE`.
    pub port_range: Option<String>,
    /// `RANKWIRE_RDMA_DEVICE`.
    pub rdma_device: Option<String>,
    /// `RANKWIRE_RDMA_PORT`.
    pub rdma_port: Option<String>,
    /// `RANKWIRE_RDMA_GID_INDEX`.
    pub rdma_gid_index: Option<String>,
    /// `RANKWIRE_RDMA_MTU`.
    pub rdma_mtu: Option<String>,
    /// `RANKWIRE_RDMA_SL`.
    pub rdma_service_level: Option<String>,
    /// `RANKWIRE_RDMA_TRAFFIC_CLASS`.
    pub rdma_traffic_class: Option<String>,
    /// `RANKWIRE_RDMA_PKEY`.
    pub rdma_partition_key: Option<String>,
    /// `RANKWIRE_RDMA_CONNECTIONS`.
    pub rdma_connections: Option<String>,
    /// `RANKWIRE_RDMA_CACHE`.
    pub rdma_cache: Option<String>,
    /// Whether rank 0 says which transports its job uses, and why.
    pub is_verbose: bool,
}

impl Settings {
    /// The addresses to offer the peers, the best first. None means loopback, which is enough unless the peers are
    /// spread over several hosts.
    pub fn addresses(&self, is_spread: bool) -> Result<Vec<IpAddr>, LinkError> {
        if !is_spread && self.interface.is_none() {
            return Ok(Vec::new());
        }
        interfaces::addresses(self.interface.as_deref(), self.address_hint)
    }

    /// The ports to choose from; `None` leaves it to the system.
    pub fn ports(&self) -> Result<Option<RangeInclusive<u16>>, LinkError> {
        self.port_range.as_deref().map(interfaces::port_range).transpose()
    }

    pub(crate) fn mentions_rdma(&self) -> bool {
        let adapter = [&self.rdma_device, &self.rdma_port, &self.rdma_gid_index];
        let path = [&self.rdma_mtu, &self.rdma_service_level, &self.rdma_traffic_class, &self.rdma_partition_key];
        adapter.into_iter().chain(path).chain([&self.rdma_connections]).any(Option::is_some)
    }
}
