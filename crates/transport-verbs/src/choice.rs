//! Choosing the port, GID, MTU, service level, traffic class and partition, from a description of the ports.

use std::cmp::Reverse;
use std::fmt;

use rankwire_transport::LinkError;

use crate::hints::NO_DEVICE;
use crate::{Gid, GidKind, LinkLayer, Mtu, Partition, PartitionKey, Path, Port, PortState, sysfs};

const SERVICE_LEVELS: u8 = 16;
/// DSCP 26, which switches and adapters are usually set to keep lossless, and the bits that allow ECN marks. UCX sends
/// the same.
const ROCE_TRAFFIC_CLASS: u8 = 26 << 2 | 0b10;

/// What the user has set, and where the process runs. The rest is chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The device's name, or several with commas between them, which must then all reach each other. By default the
    /// fastest usable port decides the network, and InfiniBand wins a tie.
    pub device: Option<String>,
    /// The port's number, from 1.
    pub port: Option<u8>,
    /// The place in the table of GIDs. By default RoCE v2 comes before v1, then routable before link-local.
    pub gid_index: Option<u8>,
    /// The path MTU. By default it is the smaller of the two ports'.
    pub mtu: Option<Mtu>,
    /// The service level, from 0, the default, to 15.
    pub service_level: Option<u8>,
    /// The traffic class, which on RoCE v2 is IP's type of service. By default it is 106 there, and 0 elsewhere.
    pub traffic_class: Option<u8>,
    /// The partition. By default it is one of which the port is a full member, the default partition first.
    pub partition_key: Option<PartitionKey>,
    /// The NUMA node that the process keeps to. Of the network's ports it takes the nearest.
    pub numa_node: Option<u16>,
    /// Processes that follow each other in this number take turns among equally near ports.
    pub rank: u32,
}

/// Where and how a process joins the fabric.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// The port.
    pub port: Port,
    /// Its global address.
    pub gid: Gid,
    /// Its partition.
    pub partition: Partition,
    /// The largest path MTU that will be used.
    pub mtu: Mtu,
    /// The service level of what it sends.
    pub service_level: u8,
    /// The traffic class of what it sends with a global route header.
    pub traffic_class: u8,
    /// Another port of the same network that is as near, which carries half of each long transfer.
    pub second: Option<Box<Selection>>,
}

fn list<T: fmt::Display>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}

impl Choice {
    /// Chooses among `ports`. The error says for each why it cannot be used.
    pub fn select(&self, ports: &[Port]) -> Result<Selection, LinkError> {
        self.select_lazily(ports, Port::clone)
    }

    /// Chooses among this host's ports, and asks the adapters only what that takes.
    pub fn select_here(&self) -> Result<Selection, LinkError> {
        self.select_lazily(&sysfs::outlines()?, |port| sysfs::complete(port.clone(), self.partition_key))
    }

    /// `complete` adds a port's partitions and MTUs.
    pub(crate) fn select_lazily(
        &self,
        ports: &[Port],
        mut complete: impl FnMut(&Port) -> Port,
    ) -> Result<Selection, LinkError> {
        let mut named = self.named(ports)?;
        named.sort_by_key(|port| (Reverse(megabits(&port.rate)), port.link_layer != LinkLayer::InfiniBand));
        let mut try_port =
            |port: &Port| if port.state == PortState::Active { self.on(&complete(port)) } else { self.on(port) };
        let mut refusals = Vec::new();
        let mut usable = named.iter().filter_map(|&port| {
            let refuse = |why| refusals.push(format!("{port} cannot be used: {why}"));
            Some((port, try_port(port).map_err(refuse).ok()?))
        });
        let Some((fastest, best)) = usable.next() else { return Err(LinkError(refusals.join(". "))) };

        named.retain(|&port| port == fastest || self.shares_network(port, &best));
        named.sort_by_key(|port| self.distance(port));
        let nearest = named.iter().take_while(|port| self.distance(port) == self.distance(named[0])).count();
        named[..nearest].rotate_left(self.rank as usize % nearest);
        let mut usable = named.into_iter().filter_map(|port| {
            let selection = if port == fastest { best.clone() } else { try_port(port).ok()? };
            (selection.partition.key == best.partition.key).then_some(selection)
        });
        let first = usable.next().unwrap_or_else(|| best.clone());
        let second = usable.next().filter(|second| self.distance(&second.port) == self.distance(&first.port));
        Ok(Selection { second: second.map(Box::new), ..first })
    }

    fn device_names(&self) -> impl Iterator<Item = &str> {
        self.device.iter().flat_map(|names| names.split(',')).map(str::trim).filter(|name| !name.is_empty())
    }

    fn named<'a>(&self, ports: &'a [Port]) -> Result<Vec<&'a Port>, LinkError> {
        if let Some(level @ SERVICE_LEVELS..) = self.service_level {
            return Err(LinkError(format!("there is no service level {level}; set RANKWIRE_RDMA_SL from 0 to 15")));
        }
        if ports.is_empty() {
            return Err(LinkError(NO_DEVICE.into()));
        }
        let is_named = |port: &&Port| {
            (self.device.is_none() || self.device_names().any(|name| name == port.device))
                && self.port.is_none_or(|number| number == port.number)
        };
        let named: Vec<&Port> = ports.iter().filter(is_named).collect();
        if named.is_empty() {
            let device = self.device.iter().map(|name| format!("device '{name}'"));
            let wanted: Vec<String> = device.chain(self.port.map(|number| format!("port {number}"))).collect();
            return Err(LinkError(format!(
                "this host has no RDMA {}; set RANKWIRE_RDMA_DEVICE and RANKWIRE_RDMA_PORT to one of: {}",
                wanted.join(" with "),
                list(ports)
            )));
        }
        Ok(named)
    }

    /// Whether `port` is as fast as `best`, and known to reach the same peers. A host's adapters are often on networks
    /// that are not joined.
    fn shares_network(&self, port: &Port, best: &Selection) -> bool {
        let Ok(gid) = self.gid(port) else { return false };
        let is_alike = (gid.kind, gid.is_ipv4(), megabits(&port.rate))
            == (best.gid.kind, best.gid.is_ipv4(), megabits(&best.port.rate));
        let is_in_one_subnet = match gid.kind {
            GidKind::InfiniBand => {
                gid.address.segments()[..4] == best.gid.address.segments()[..4]
                    && port.manager_lid == best.port.manager_lid
            }
            _ => {
                let both = [gid, best.gid].map(|gid| gid.address.to_canonical());
                gid.is_routable() && port.ip_networks.iter().any(|network| both.iter().all(|ip| network.contains(ip)))
            }
        };
        port.state == PortState::Active && is_alike && (is_in_one_subnet || self.device_names().count() > 1)
    }

    fn distance(&self, port: &Port) -> u8 {
        self.numa_node.and_then(|node| port.distances.get(usize::from(node))).copied().unwrap_or(u8::MAX)
    }

    fn on(&self, port: &Port) -> Result<Selection, String> {
        if let Some(obstacle) = port.obstacle() {
            return Err(obstacle.into());
        }
        let active = port.active_mtu.ok_or("this build lacks the feature verbs")?;
        let mtu = self.mtu.unwrap_or(active);
        if mtu > active {
            return Err(format!(
                "MTU mismatch: {mtu} is asked for, but it carries {active}; lower RANKWIRE_RDMA_MTU, or raise the \
                 port's MTU"
            ));
        }
        let (gid, partition) = (self.gid(port)?, self.partition(port)?);
        let service_level = self.service_level.unwrap_or(0);
        let traffic_class =
            self.traffic_class.unwrap_or(if gid.kind == GidKind::RoceV2 { ROCE_TRAFFIC_CLASS } else { 0 });
        Ok(Selection { port: port.clone(), gid, partition, mtu, service_level, traffic_class, second: None })
    }

    fn gid(&self, port: &Port) -> Result<Gid, String> {
        let allowed = port.gids.iter().filter(|gid| self.gid_index.is_none_or(|index| index == gid.index));
        let best = allowed.min_by_key(|gid| (gid.kind != GidKind::RoceV2, !gid.is_routable(), !gid.is_ipv4()));
        best.copied().ok_or_else(|| {
            let index = self.gid_index.unwrap_or(0);
            format!("it has no GID {index}; set RANKWIRE_RDMA_GID_INDEX to one of {}", list(&port.gids))
        })
    }

    /// Membership is the subnet manager's to give, so a key also finds its partition under the other membership.
    fn partition(&self, port: &Port) -> Result<Partition, String> {
        let wanted = self.partition_key.unwrap_or(PartitionKey::DEFAULT);
        let is_allowed =
            |entry: &&Partition| self.partition_key.is_none() || entry.key.partition() == wanted.partition();
        let allowed = port.partitions.iter().filter(is_allowed);
        allowed.min_by_key(|entry| (entry.key != wanted, !entry.key.is_full_member())).copied().ok_or_else(|| {
            format!(
                "P_Key mismatch: it is not in partition {wanted}; add it in the subnet manager, or set \
                 RANKWIRE_RDMA_PKEY to one of {}",
                list(&port.partitions)
            )
        })
    }
}

fn megabits(rate: &str) -> u64 {
    rate.split(' ').next().and_then(|gigabits| gigabits.parse::<f64>().ok()).map_or(0, |rate| (rate * 1e3) as u64)
}

impl Selection {
    /// The path between two queue pairs that are both on this port.
    pub fn path_to_itself(&self) -> Path {
        let gid = (self.gid.kind != GidKind::InfiniBand || self.port.needs_global_routes).then_some(self.gid.address);
        Path { lid: self.port.lid, gid, mtu: self.mtu }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { port, gid, partition, mtu, service_level, traffic_class, second } = self;
        match gid.kind {
            GidKind::InfiniBand => write!(formatter, "{port}, LID {}", port.lid)?,
            _ => write!(formatter, "{port}, GID {gid}, traffic class {traffic_class}")?,
        }
        write!(formatter, ", MTU {mtu}, service level {service_level}, P_Key {partition}")?;
        second.iter().try_for_each(|second| write!(formatter, "; for long messages also {}", second.port))
    }
}
