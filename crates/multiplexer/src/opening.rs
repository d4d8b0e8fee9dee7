//! Opens a transport by its name, with the settings that concern it.

use rankwire_transport::LinkError;

use crate::config::Config;
use crate::multiplexer::{Kind, OpenTransport};

pub(crate) const SHM: &str = "shm";
pub(crate) const VERBS: &str = "verbs";

/// The names of the transports that this build has, the one to prefer first.
pub const TRANSPORTS: &[&str] = &[
    #[cfg(feature = "shm")]
    SHM,
    #[cfg(feature = "verbs")]
    VERBS,
    #[cfg(feature = "tcp")]
    "tcp",
    #[cfg(feature = "roce")]
    "roce",
];

/// Those of `usable`, which has the best first, that are worth opening. Only verbs depends on hardware, so only verbs
/// needs another to fall back on.
pub fn worth_trying(mut usable: Vec<&str>) -> Vec<&str> {
    usable.truncate(if usable.first() == Some(&VERBS) { 2 } else { 1 });
    usable
}

pub(crate) fn open(name: &str, config: &Config) -> Result<OpenTransport, LinkError> {
    let kind = match name {
        #[cfg(feature = "shm")]
        SHM => shm(config),
        #[cfg(feature = "tcp")]
        "tcp" => tcp(config),
        #[cfg(feature = "verbs")]
        VERBS => verbs(config),
        #[cfg(feature = "roce")]
        "roce" => roce(config),
        _ if ![SHM, "tcp", VERBS, "roce"].contains(&name) => {
            Err(LinkError(format!("RANKWIRE_TRANSPORT is {name:?}, but must be {}", TRANSPORTS.join(" or "))))
        }
        _ => Err(LinkError(format!(
            "this program was built without the transport {name}; it has {}. Add the Cargo feature of that name",
            TRANSPORTS.join(" and ")
        ))),
    };
    kind.map(OpenTransport)
}

#[cfg(feature = "shm")]
fn shm(config: &Config) -> Result<Kind, LinkError> {
    use rankwire_transport_shm::{ShmTransport, allow_reads_by_descendants_of};

    config.launcher_pid.into_iter().for_each(allow_reads_by_descendants_of);
    let open = if config.is_start { ShmTransport::starting_together } else { ShmTransport::new };
    Ok(Kind::Shm(Box::new(open(config.me, config.size)?.on_numa_node(config.numa_node))))
}

#[cfg(feature = "tcp")]
fn tcp(config: &Config) -> Result<Kind, LinkError> {
    let mut tcp = rankwire_transport_tcp::Config::new(config.me, config.secret, config.version);
    tcp.addresses = config.settings.addresses(config.is_spread)?;
    tcp.ports = config.settings.ports()?;
    Ok(Kind::Tcp(Box::new(rankwire_transport_tcp::TcpTransport::listen(tcp)?)))
}

#[cfg(feature = "verbs")]
fn verbs(config: &Config) -> Result<Kind, LinkError> {
    let settings = &config.settings;
    let mut verbs = rankwire_transport_verbs::Config::new(config.me, config.secret, config.version);
    verbs.ports = settings.ports()?;
    verbs.choice.device = settings.rdma_device.clone();
    verbs.choice.port = parse("RANKWIRE_RDMA_PORT", &settings.rdma_port)?;
    verbs.choice.gid_index = parse("RANKWIRE_RDMA_GID_INDEX", &settings.rdma_gid_index)?;
    verbs.choice.mtu = parse("RANKWIRE_RDMA_MTU", &settings.rdma_mtu)?;
    verbs.choice.service_level = parse("RANKWIRE_RDMA_SL", &settings.rdma_service_level)?;
    verbs.choice.traffic_class = parse("RANKWIRE_RDMA_TRAFFIC_CLASS", &settings.rdma_traffic_class)?;
    verbs.choice.numa_node = config.numa_node;
    verbs.choice.partition_key = parse("RANKWIRE_RDMA_PKEY", &settings.rdma_partition_key)?;
    verbs.connections = parse("RANKWIRE_RDMA_CONNECTIONS", &settings.rdma_connections)?.unwrap_or(verbs.connections);
    let mebibytes: Option<usize> = parse("RANKWIRE_RDMA_CACHE", &settings.rdma_cache)?;
    verbs.cache_bytes = mebibytes.map_or(verbs.cache_bytes, |count| count.saturating_mul(1 << 20));
    Ok(Kind::Verbs(Box::new(rankwire_transport_verbs::VerbsTransport::listen(verbs)?)))
}

#[cfg(feature = "roce")]
fn roce(config: &Config) -> Result<Kind, LinkError> {
    let mut roce = rankwire_transport_roce::Config::new(config.me, config.secret, config.version);
    let addresses = config.settings.addresses(config.is_spread)?;
    roce.bind = addresses.iter().find(|address| address.is_ipv4()).or(addresses.first()).copied();
    roce.ports = config.settings.ports()?;
    if let Some(bytes) = parse("RANKWIRE_RDMA_MTU", &config.settings.rdma_mtu)? {
        let refusal = || LinkError(format!("RANKWIRE_RDMA_MTU is {bytes}, but must be 256, 512, 1024, 2048 or 4096"));
        roce.mtu = Some(rankwire_transport_roce::queue::Mtu::new(bytes).ok_or_else(refusal)?);
    }
    Ok(Kind::Roce(Box::new(rankwire_transport_roce::RoceTransport::listen(roce)?)))
}

#[cfg(any(feature = "verbs", feature = "roce"))]
fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(
    name: &str,
    text: &Option<String>,
) -> Result<Option<T>, LinkError> {
    let parse = |text: &String| text.parse().map_err(|cause| LinkError(format!("{name} is {text:?}: {cause}")));
    text.as_ref().map(parse).transpose()
}
