//! Sets up the job's transports from the settings.

use rankwire_bootstrap::Job;
use rankwire_bootstrap::wire::Description;
use rankwire_hardware::{Affinity, Level, Location};
use rankwire_multiplexer::{Config, JobCandidates, Multiplexer, Settings, TRANSPORTS, reaching_all};
use rankwire_protocol::{Limits, VERSION, greeting, read_greeting};
use rankwire_transport::{PeerId, Transport};

use super::Placement;
use crate::base::settings::{self, chosen_eager_limit, chosen_transport};
use crate::base::{Error, Result, device};

pub(crate) fn settings(job: &Job) -> Settings {
    Settings {
        interface: settings::INTERFACE.value(),
        address_hint: job.description().address_hint,
        port_range: settings::PORT_RANGE.value(),
        rdma_device: settings::RDMA_DEVICE.value(),
        rdma_port: settings::RDMA_PORT.value(),
        rdma_gid_index: settings::RDMA_GID_INDEX.value(),
        rdma_mtu: settings::RDMA_MTU.value(),
        rdma_service_level: settings::RDMA_SL.value(),
        rdma_partition_key: settings::RDMA_PKEY.value(),
        is_verbose: settings::VERBOSE.is_on(),
    }
}

/// This rank's place in its job.
pub(crate) fn config(job: &Job) -> Config {
    Config {
        me: PeerId(job.rank()),
        size: job.size(),
        secret: job.description().secret,
        version: VERSION,
        is_spread: job.description().hosts.iter().any(|&host| host > 0),
        is_start: true,
        launcher_pid: job.launcher_pid(),
        numa_node: Affinity::of_this_thread(job.rank()).ok().and_then(|affinity| affinity.within(Level::Numa)),
        settings: settings(job),
    }
}

/// The transports that could carry all of the job's traffic.
pub(crate) fn candidates(job: &Job) -> Vec<&'static str> {
    match chosen_transport(job) {
        Some(named) => TRANSPORTS.iter().copied().filter(|&name| name == named).collect(),
        None => reaching_all(config(job).is_spread),
    }
}

/// Opens the job's transports, or else the one that is `named`, and tells them of every other rank.
pub(crate) fn connect(job: &mut Job, named: Option<&str>) -> Result<(Multiplexer, Placement, Limits)> {
    let eager_limit = chosen_eager_limit()?;
    let named = named.map(str::to_owned).or_else(|| chosen_transport(job));
    let candidates =
        JobCandidates::open(config(job), &job.description().hosts, named.as_deref()).map_err(Error::other)?;

    let location = Affinity::of_this_thread(job.rank()).map_err(Error::other)?.location();
    let own = postcard::to_allocvec(&(device::is_supported(), location, candidates.offers())).map_err(Error::other)?;
    let greetings = job.exchange(&greeting(&own)).map_err(Error::other)?;
    let (mut has_gpus, mut locations, mut offers) = (true, Vec::new(), Vec::new());
    let host_of = |rank: u32| job.description().hosts[rank as usize];
    for (rank, theirs) in (0..).zip(&greetings) {
        let refusal = |cause| Error::other(format!("cannot talk to rank {rank} on {}: {cause}", job.host_name(rank)));
        let published = read_greeting(theirs).map_err(|cause| refusal(cause.to_string()))?;
        let (has_gpu, location, offered): (bool, Location, &[u8]) =
            postcard::from_bytes(published).map_err(|cause| refusal(cause.to_string()))?;
        has_gpus &= has_gpu;
        if host_of(rank) == host_of(job.rank()) && location != Location::default() {
            locations.push((rank, location));
        }
        offers.push(offered);
    }
    let multiplexer = candidates.choose(&offers, |rank| job.host_name(rank)).map_err(Error::other)?;

    // The window must be the same on all ranks, though only some have shared memory beside the network.
    let mut limits = Limits::new(eager_limit.unwrap_or(multiplexer.job_capabilities().eager_limit), job.size());
    limits.eager = eager_limit.unwrap_or(multiplexer.capabilities().eager_limit);
    limits.device_eager = eager_limit.unwrap_or(limits.device_eager);
    let &Description { id, ref hosts, crowded: is_crowded, cores, first: first_number, .. } = job.description();
    let (rank, hosts) = (job.rank(), hosts.clone());
    let placement = Placement { job: id, rank, hosts, locations, is_crowded, cores, has_gpus, first_number };
    Ok((multiplexer, placement, limits))
}
