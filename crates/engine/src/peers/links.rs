//! Sets up the job's transports from the settings.

use std::time::Duration;

use rankwire_bootstrap::wire::Description;
use rankwire_bootstrap::{Job, Publication, Published, Publishing};
use rankwire_diagnose::on_large_stack;
use rankwire_hardware::{Affinity, Level, Location};
use rankwire_multiplexer::{
    Config, Directory, JobCandidates, JobOffers, Multiplexer, Settings, TRANSPORTS, reaching_all,
};
use rankwire_protocol::{Limits, VERSION, greeting, read_greeting};
use rankwire_transport::{LinkError, PeerId, Transport};

use super::Placement;
use crate::base::settings::{self, chosen_eager_limit, chosen_transport};
use crate::base::{Error, Result, device};

/// How long a message waits for the name of a host. A job that has lost a rank is about to be ended.
const NAME_PATIENCE: Duration = Duration::from_millis(200);
/// That of shared memory.
const UNCONNECTED_EAGER_LIMIT: usize = 64 << 10;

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
        rdma_traffic_class: settings::RDMA_TRAFFIC_CLASS.value(),
        rdma_partition_key: settings::RDMA_PKEY.value(),
        rdma_connections: settings::RDMA_CONNECTIONS.value(),
        rdma_cache: settings::RDMA_CACHE.value(),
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
        is_spread: job.description().hosts.is_spread(),
        is_start: true,
        launcher_pid: job.launcher_pid(),
        numa_node: Affinity::of_this_thread(job.rank()).ok().and_then(|affinity| affinity.within(Level::Numa)),
        place_on_host: job.description().hosts.ranks_on(job.host()).take_while(|&rank| rank < job.rank()).count()
            as u32,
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

/// What the launcher alone tells of where the ranks run.
pub(crate) fn placement(job: &Job) -> Placement {
    let &Description { id, ref hosts, crowded: is_crowded, cores, first: first_number, .. } = job.description();
    Placement {
        job: id,
        rank: job.rank(),
        hosts: hosts.clone(),
        is_crowded,
        cores,
        first_number,
        ..Placement::default()
    }
}

/// The job's directory, as the multiplexer uses it. PMIx's library needs more than a small stack.
struct Addresses(rankwire_bootstrap::Directory);

impl Directory for Addresses {
    fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    fn address(&mut self, rank: u32, wait: Duration) -> Result<Option<&[u8]>, LinkError> {
        let entry = on_large_stack(|| self.0.get(rank, wait).map_err(|cause| LinkError(cause.to_string())))?;
        Ok(entry.map(|entry| &entry.address[..]))
    }

    fn host_name(&mut self, rank: u32) -> String {
        let entry = on_large_stack(|| self.0.get(rank, NAME_PATIENCE).ok().flatten());
        entry.map_or("an unnamed host", |entry| &entry.host_name).into()
    }
}

/// This rank has opened its transports and published its offers.
pub(crate) struct Connecting {
    candidates: JobCandidates,
    publishing: Publishing,
    placement: Placement,
    eager_limit: Option<usize>,
}

/// What an engine needs to reach the other ranks.
pub(crate) struct Links {
    pub multiplexer: Multiplexer,
    pub placement: Placement,
    pub limits: Limits,
}

impl Links {
    /// What a rank has until it is connected: it can send only to itself.
    pub fn unconnected(job: &Job) -> Result<Self> {
        let limits = Limits::new(chosen_eager_limit()?.unwrap_or(UNCONNECTED_EAGER_LIMIT), job.size());
        Ok(Self { multiplexer: Multiplexer::default(), placement: placement(job), limits })
    }
}

impl Connecting {
    /// Opens the job's transports, or else the one that is `named`. Under `mpiexec` this waits for no other rank.
    pub fn begin(job: &mut Job, named: Option<&str>) -> Result<Self> {
        let eager_limit = chosen_eager_limit()?;
        let named = named.map(str::to_owned).or_else(|| chosen_transport(job));
        let neighbors = job.description().hosts.ranks_on(job.host()).collect();
        let candidates = JobCandidates::open(config(job), neighbors, named.as_deref()).map_err(Error::other)?;

        let JobOffers { summary, for_host, address } = candidates.offers();
        let location = Affinity::of_this_thread(job.rank()).map_err(Error::other)?.location();
        let summary = greeting(&postcard::to_allocvec(&(device::is_supported(), summary)).map_err(Error::other)?);
        let for_host = postcard::to_allocvec(&(location, for_host)).map_err(Error::other)?;
        let publishing = job.publish(Publication { summary, for_host, address }).map_err(Error::other)?;
        Ok(Self { candidates, publishing, placement: placement(job), eager_limit })
    }

    /// Waits until all ranks have begun, and chooses the transports.
    pub fn finish(self) -> Result<Links> {
        let Self { candidates, publishing, mut placement, eager_limit } = self;
        let Published { summaries, neighbors, directory } = publishing.finish().map_err(Error::other)?;
        let mut addresses = Addresses(directory);
        let mut refusal = |rank, cause: &dyn std::fmt::Display| {
            Error::other(format!("cannot talk to rank {rank} on {}: {cause}", addresses.host_name(rank)))
        };

        let (mut has_gpus, mut offered) = (true, Vec::new());
        for (rank, theirs) in summaries.list() {
            let summary = read_greeting(theirs).map_err(|cause| refusal(rank, &cause))?;
            let (has_gpu, summary): (bool, &[u8]) =
                postcard::from_bytes(summary).map_err(|cause| refusal(rank, &cause))?;
            has_gpus &= has_gpu;
            offered.push((rank, summary));
        }
        placement.has_gpus = has_gpus;
        let mut offered_here = Vec::new();
        for (rank, theirs) in placement.hosts.ranks_on(placement.hosts.host_of(placement.rank)).zip(neighbors.iter()) {
            let (location, offers): (Location, &[u8]) =
                postcard::from_bytes(theirs).map_err(|cause| refusal(rank, &cause))?;
            placement.locations.extend((location != Location::default()).then_some((rank, location)));
            offered_here.push(offers);
        }
        let multiplexer = candidates.choose(&offered, &offered_here, Box::new(addresses)).map_err(Error::other)?;

        // The window must be the same on all ranks, though only some have shared memory beside the network.
        let mut limits =
            Limits::new(eager_limit.unwrap_or(multiplexer.job_capabilities().eager_limit), placement.hosts.ranks());
        limits.eager = eager_limit.unwrap_or(multiplexer.capabilities().eager_limit);
        limits.device_eager = eager_limit.unwrap_or(limits.device_eager);
        Ok(Links { multiplexer, placement, limits })
    }
}
