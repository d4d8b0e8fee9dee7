//! Opens a transport by its name, with the settings that concern it.

use rankwire_transport::LinkError;

use crate::config::Config;
use crate::multiplexer::{Kind, OpenTransport};

pub(crate) const SHM: &str = "shm";
pub(crate) const TCP: &str = "tcp";
pub(crate) const OFI: &str = "ofi";
pub(crate) const VERBS: &str = "verbs";

/// The names of the transports that this build has, the one to prefer first.
pub const TRANSPORTS: &[&str] = &[
    #[cfg(feature = "shm")]
    SHM,
    #[cfg(feature = "ofi")]
    OFI,
    #[cfg(feature = "verbs")]
    VERBS,
    #[cfg(feature = "tcp")]
    TCP,
    #[cfg(feature = "roce")]
    "roce",
];

/// Those of `usable`, which has the best first, that are worth opening. Only ofi and verbs depend on hardware, so only
/// they need another to fall back on.
pub(crate) fn worth_trying(mut usable: Vec<&str>) -> Vec<&str> {
    usable.truncate(1 + usable.iter().take_while(|name| [OFI, VERBS].contains(name)).count());
    usable
}

/// The same for a connection between jobs. It has ofi only as a last resort: Slingshot keeps jobs apart, and libfabric
/// may never tell of the other job's death.
pub fn worth_trying_between_jobs(usable: Vec<&str>) -> Vec<&str> {
    worth_trying(without_ofi(usable))
}

/// Unless there is no other.
pub(crate) fn without_ofi(mut names: Vec<&str>) -> Vec<&str> {
    if names.len() > 1 {
        names.retain(|&name| name != OFI);
    }
    names
}

#[cfg_attr(not(feature = "ofi"), allow(unused_variables))]
pub(crate) fn open(name: &str, config: &Config, has_fallback: bool) -> Result<OpenTransport, LinkError> {
    let kind = match name {
        #[cfg(feature = "shm")]
        SHM => shm(config),
        #[cfg(feature = "tcp")]
        TCP => tcp(config),
        #[cfg(feature = "ofi")]
        OFI => ofi(config, has_fallback),
        #[cfg(feature = "verbs")]
        VERBS => verbs(config),
        #[cfg(feature = "roce")]
        "roce" => roce(config),
        _ if ![SHM, TCP, OFI, VERBS, "roce"].contains(&name) => {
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
    tcp.addresses = rankwire_transport::interfaces::fastest_first(config.settings.addresses(config.is_spread)?)?;
    tcp.ports = config.settings.ports()?;
    Ok(Kind::Tcp(Box::new(rankwire_transport_tcp::TcpTransport::listen(tcp)?)))
}

/// If another transport can be used instead, libfabric is loaded only for an adapter that needs it.
#[cfg(feature = "ofi")]
fn ofi(config: &Config, has_fallback: bool) -> Result<Kind, LinkError> {
    if has_fallback && !rankwire_transport::active_adapters().iter().any(|it| it.needs_libfabric.is_some()) {
        return Err(LinkError("the host has no active adapter for EFA, Slingshot or Omni-Path".into()));
    }
    let mut ofi = rankwire_transport_ofi::Config::new(config.me, config.secret, config.version);
    // Only the job's own network is told when a peer is abandoned.
    ofi.uses_lasting_memory = config.is_start;
    ofi.cache_bytes = cache_bytes(config)?.unwrap_or(ofi.cache_bytes);
    ofi.choice.needs_fast_device = has_fallback;
    ofi.choice.is_spread = config.is_spread;
    ofi.choice.addresses = config.settings.addresses(config.is_spread)?;
    ofi.choice.numa_node = config.numa_node;
    ofi.choice.place = config.place_on_host as usize;
    Ok(Kind::Ofi(Box::new(rankwire_transport_ofi::OfiTransport::listen(ofi)?)))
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
    verbs.cache_bytes = cache_bytes(config)?.unwrap_or(verbs.cache_bytes);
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

#[cfg(any(feature = "ofi", feature = "verbs"))]
fn cache_bytes(config: &Config) -> Result<Option<usize>, LinkError> {
    let mebibytes: Option<usize> = parse("RANKWIRE_RDMA_CACHE", &config.settings.rdma_cache)?;
    Ok(mebibytes.map(|count| count.saturating_mul(1 << 20)))
}

#[cfg(any(feature = "ofi", feature = "verbs", feature = "roce"))]
fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(
    name: &str,
    text: &Option<String>,
) -> Result<Option<T>, LinkError> {
    let parse = |text: &String| text.parse().map_err(|cause| LinkError(format!("{name} is {text:?}: {cause}")));
    text.as_ref().map(parse).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transports_are_tried_up_to_the_first_that_needs_no_adapter() {
        assert_eq!(worth_trying(vec![SHM, OFI, VERBS, TCP]), [SHM]);
        assert_eq!(worth_trying(vec![OFI, VERBS, TCP, "roce"]), [OFI, VERBS, TCP]);
        assert_eq!(worth_trying_between_jobs(vec![OFI, VERBS, TCP, "roce"]), [VERBS, TCP]);
        assert_eq!(worth_trying_between_jobs(vec![OFI]), [OFI]);
    }
}
