//! Choosing the port, GID, MTU, service level and partition, from a description of the ports.

use std::cmp::Reverse;
use std::fmt;

use rankwire_transport::LinkError;

use crate::hints::NO_DEVICE;
use crate::{Gid, GidKind, LinkLayer, Mtu, Partition, PartitionKey, Path, Port};

const SERVICE_LEVELS: u8 = 16;

/// What the user has set. The rest is chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The device's name. By default the fastest usable port wins, and InfiniBand wins a tie.
    pub device: Option<String>,
    /// The port's number, from 1.
    pub port: Option<u8>,
    /// The place in the table of GIDs. By default RoCE v2 comes before v1, then routable before link-local.
    pub gid_index: Option<u8>,
    /// The path MTU. By default it is the smaller of the two ports'.
    pub mtu: Option<Mtu>,
    /// The service level, from 0, the default, to 15.
    pub service_level: Option<u8>,
    /// The partition. By default it is one of which the port is a full member, the default partition first.
    pub partition_key: Option<PartitionKey>,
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
}

fn list<T: fmt::Display>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}

impl Choice {
    /// Chooses among `ports`. The error says for each why it cannot be used.
    pub fn select(&self, ports: &[Port]) -> Result<Selection, LinkError> {
        if let Some(level @ SERVICE_LEVELS..) = self.service_level {
            return Err(LinkError(format!("there is no service level {level}; set RANKWIRE_RDMA_SL from 0 to 15")));
        }
        if ports.is_empty() {
            return Err(LinkError(NO_DEVICE.into()));
        }
        let is_named = |port: &&Port| {
            self.device.as_ref().is_none_or(|name| *name == port.device)
                && self.port.is_none_or(|number| number == port.number)
        };
        let mut named: Vec<&Port> = ports.iter().filter(is_named).collect();
        if named.is_empty() {
            let device = self.device.iter().map(|name| format!("device '{name}'"));
            let wanted: Vec<String> = device.chain(self.port.map(|number| format!("port {number}"))).collect();
            return Err(LinkError(format!(
                "this host has no RDMA {}; set RANKWIRE_RDMA_DEVICE and RANKWIRE_RDMA_PORT to one of: {}",
                wanted.join(" with "),
                list(ports)
            )));
        }
        named.sort_by_key(|port| (Reverse(megabits(&port.rate)), port.link_layer != LinkLayer::InfiniBand));
        let mut refusals = Vec::new();
        for port in named {
            match self.on(port) {
                Ok(selection) => return Ok(selection),
                Err(why) => refusals.push(format!("{port} cannot be used: {why}")),
            }
        }
        Err(LinkError(refusals.join(". ")))
    }

    fn on(&self, port: &Port) -> Result<Selection, String> {
        if let Some(obstacle) = port.obstacle() {
            return Err(obstacle.into());
        }
        let active = port.active_mtu.ok_or(
            "libibverbs cannot open it; install the adapter's provider (ibverbs-providers), load ib_uverbs, and \
             allow access to /dev/infiniband",
        )?;
        let mtu = self.mtu.unwrap_or(active);
        if mtu > active {
            return Err(format!(
                "MTU mismatch: {mtu} is asked for, but it carries {active}; lower RANKWIRE_RDMA_MTU, or raise the \
                 port's MTU"
            ));
        }
        let (gid, partition) = (self.gid(port)?, self.partition(port)?);
        Ok(Selection { port: port.clone(), gid, partition, mtu, service_level: self.service_level.unwrap_or(0) })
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
        let gid = (self.gid.kind != GidKind::InfiniBand).then_some(self.gid.address);
        Path { lid: self.port.lid, gid, mtu: self.mtu }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { port, gid, partition, mtu, service_level } = self;
        match gid.kind {
            GidKind::InfiniBand => write!(formatter, "{port}, LID {}", port.lid)?,
            _ => write!(formatter, "{port}, GID {gid}")?,
        }
        write!(formatter, ", MTU {mtu}, service level {service_level}, P_Key {partition}")
    }
}
