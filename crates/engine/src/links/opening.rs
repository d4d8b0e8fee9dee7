//! Opens a transport by its name, with the settings that concern it.

use rankwire_bootstrap::Job;
use rankwire_transport::PeerId;

use super::{Single, TRANSPORTS};
use crate::error::refuse;
use crate::{Error, Result};

/// A process's place among those that a transport joins.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "each transport reads only some of it")]
pub(crate) struct Place {
    pub me: PeerId,
    pub size: u32,
    pub secret: [u8; 32],
    /// Whether some of them are on other hosts.
    pub spread: bool,
    /// Whether MPI is starting in all of them, so that one may wait for another without making progress.
    pub is_start: bool,
}

#[allow(unused_variables, reason = "verbs alone needs nothing of the job")]
pub(super) fn open(name: &str, place: Place, job: &Job) -> Result<Single> {
    match name {
        #[cfg(feature = "shm")]
        "shm" => shm(place, job),
        #[cfg(feature = "tcp")]
        "tcp" => tcp(place, job),
        #[cfg(feature = "verbs")]
        "verbs" => verbs(place),
        #[cfg(feature = "roce")]
        "roce" => roce(place, job),
        _ if !["shm", "tcp", "verbs", "roce"].contains(&name) => {
            refuse!(Arg, "{} is {name:?}, but must be {}", crate::settings::TRANSPORT.name, TRANSPORTS.join(" or "))
        }
        _ => refuse!(
            Other,
            "this program was built without the transport {name}; it has {}. Add the Cargo feature of that name",
            TRANSPORTS.join(" and ")
        ),
    }
}

#[cfg(feature = "shm")]
fn shm(place: Place, job: &Job) -> Result<Single> {
    use rankwire_transport_shm::{ShmTransport, allow_reads_by_descendants_of};

    job.launcher_pid().into_iter().for_each(allow_reads_by_descendants_of);
    let open = if place.is_start { ShmTransport::starting_together } else { ShmTransport::new };
    Ok(Single::Shm(Box::new(open(place.me, place.size).map_err(Error::other)?)))
}

#[cfg(feature = "tcp")]
fn tcp(place: Place, job: &Job) -> Result<Single> {
    use rankwire_transport_tcp::{Config, TcpTransport};

    let mut config = Config::new(place.me, place.secret, rankwire_protocol::VERSION);
    config.addresses = super::interfaces::addresses(place.spread, job.address_hint())?;
    config.ports = super::interfaces::ports()?;
    Ok(Single::Tcp(Box::new(TcpTransport::listen(config).map_err(Error::other)?)))
}

#[cfg(feature = "verbs")]
fn verbs(place: Place) -> Result<Single> {
    use rankwire_transport_verbs::{Config, VerbsTransport};

    use crate::settings::{RDMA_DEVICE, RDMA_GID_INDEX, RDMA_MTU, RDMA_PKEY, RDMA_PORT, RDMA_SL};

    let mut config = Config::new(place.me, place.secret, rankwire_protocol::VERSION);
    config.ports = super::interfaces::ports()?;
    config.choice.device = RDMA_DEVICE.value();
    config.choice.port = RDMA_PORT.parse()?;
    config.choice.gid_index = RDMA_GID_INDEX.parse()?;
    config.choice.mtu = RDMA_MTU.parse()?;
    config.choice.service_level = RDMA_SL.parse()?;
    config.choice.partition_key = RDMA_PKEY.parse()?;
    Ok(Single::Verbs(Box::new(VerbsTransport::listen(config).map_err(Error::other)?)))
}

#[cfg(feature = "roce")]
fn roce(place: Place, job: &Job) -> Result<Single> {
    use rankwire_transport_roce::queue::Mtu;
    use rankwire_transport_roce::{Config, RoceTransport};

    use crate::settings::RDMA_MTU;

    let mut config = Config::new(place.me, place.secret, rankwire_protocol::VERSION);
    let addresses = super::interfaces::addresses(place.spread, job.address_hint())?;
    config.bind = addresses.iter().find(|address| address.is_ipv4()).or(addresses.first()).copied();
    config.ports = super::interfaces::ports()?;
    if let Some(bytes) = RDMA_MTU.parse()? {
        let Some(mtu) = Mtu::new(bytes) else {
            refuse!(Arg, "{} is {bytes}, but must be 256, 512, 1024, 2048 or 4096", RDMA_MTU.name);
        };
        config.mtu = Some(mtu);
    }
    Ok(Single::Roce(Box::new(RoceTransport::listen(config).map_err(Error::other)?)))
}
