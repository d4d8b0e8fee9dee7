//! Chooses the transports of a job.

use std::time::Duration;

use rankwire_transport::{Adapter, LinkError, PeerId, active_adapters};

use crate::config::Config;
use crate::fallback;
use crate::lookup::{Directory, Lookups, title};
use crate::multiplexer::Multiplexer;
use crate::offers::{Candidates, find_address, refusal};
use crate::opening::{SHM, TCP, TRANSPORTS, VERBS, without_ofi, worth_trying};

/// The transports of this build that can reach every rank of a job, the best first.
pub fn reaching_all(is_spread: bool) -> Vec<&'static str> {
    TRANSPORTS.iter().copied().filter(|&name| name != SHM || !is_spread).collect()
}

/// The transports that a rank has tried to open for its job.
pub struct JobCandidates {
    config: Config,
    is_named: bool,
    /// Those of this host, if the job chooses a network by itself.
    adapters: Vec<Adapter>,
    /// Unless shared memory carries everything.
    network: Option<Candidates>,
    /// Shared memory, if it is of use, and the ranks that it joins.
    for_host: Option<(Candidates, Vec<u32>)>,
}

/// What a rank publishes.
#[derive(Default)]
pub struct JobOffers {
    /// Which network transports it has, and in a last byte whether it has an RDMA adapter. All ranks need this, and most have the same.
    pub summary: Vec<u8>,
    /// For the ranks of its host.
    pub for_host: Vec<u8>,
    /// For the ranks that turn to it over the network.
    pub address: Vec<u8>,
}

impl JobCandidates {
    /// Opens what the job might use, or else only the transport that is `named`. `neighbors` are the ranks of
    /// this host, in rising order.
    pub fn open(config: Config, neighbors: Vec<u32>, named: Option<&str>) -> Result<Self, LinkError> {
        let mut names = named.map_or_else(|| worth_trying(reaching_all(config.is_spread)), |name| vec![name]);
        let refuse = |why: &str| Err(LinkError(why.into()));
        match names.first() {
            None => return refuse("the job has several hosts, but this program was built with only the transport shm"),
            Some(&SHM) if config.is_spread => {
                return refuse("the transport shm cannot carry a job that has several hosts");
            }
            // A user who has said how to use verbs wants an error, not a slower transport.
            Some(_) if config.settings.mentions_rdma() => names = without_ofi(names)[..1].into(),
            Some(_) => {}
        }
        let network = (names != [SHM]).then(|| Candidates::open(&names, &config));
        let adds_shm = config.is_spread && named.is_none() && neighbors.len() > 1 && TRANSPORTS.contains(&SHM);
        let for_host = (adds_shm || network.is_none()).then(|| {
            let me = PeerId(neighbors.partition_point(|&rank| rank < config.me.0) as u32);
            (Candidates::open(&[SHM], &Config { me, size: neighbors.len() as u32, ..config.clone() }), neighbors)
        });
        let adapters = if config.is_spread && named.is_none() { active_adapters() } else { Vec::new() };
        Ok(Self { config, is_named: named.is_some(), adapters, network, for_host })
    }

    /// What this rank publishes.
    pub fn offers(&self) -> JobOffers {
        let (mut summary, address) = self.network.as_ref().map(|it| (it.summary(), it.offers())).unwrap_or_default();
        summary.push((!self.adapters.is_empty()).into());
        let for_host = self.for_host.as_ref().map(|(candidates, _)| candidates.offers()).unwrap_or_default();
        JobOffers { summary, for_host, address }
    }

    /// Chooses from the job's different `summaries`, each with the lowest rank that has it and in order of that, and from
    /// what each of the `neighbors` has published for this host.
    pub fn choose(
        self,
        summaries: &[(u32, &[u8])],
        neighbors: &[&[u8]],
        mut directory: Box<dyn Directory>,
    ) -> Result<Multiplexer, LinkError> {
        let first_with_adapter =
            summaries.iter().find(|(_, summary)| summary.last() == Some(&1)).map(|&(rank, _)| rank);
        let summaries = summaries.iter().map(|&(rank, summary)| (rank, &summary[..summary.len().saturating_sub(1)]));
        let mut explain = |name: &str, rank, in_summary| {
            let in_full = directory.address(rank, Duration::MAX).map(|offers| find_address(offers?, name).err());
            let cause = in_full.unwrap_or_else(Some).unwrap_or(in_summary);
            refusal(name, &title(&mut *directory, rank), cause)
        };
        let network = self.network.map(|it| it.first_in_all(summaries.clone(), &mut explain)).transpose()?;
        let is_tcp = network.as_ref().is_some_and(|it| it.capabilities().name == TCP);
        if is_tcp && first_with_adapter == Some(self.config.me.0) {
            let reason = fallback::reason(&self.adapters, TRANSPORTS, |name| {
                let lack = |(rank, summary)| Some((rank, find_address(summary, name).err()?));
                summaries.clone().find_map(lack).map(|(rank, cause)| explain(name, rank, cause))
            });
            eprintln!("rankwire: hosts talk over TCP, though {} has {reason}", directory.host_name(self.config.me.0));
        }

        let Config { me, size, .. } = self.config;
        let mut multiplexer = Multiplexer::default();
        if let Some((candidates, ranks)) = self.for_host {
            let transport = candidates.choose(neighbors, |peer| title(&mut *directory, ranks[peer as usize]))?;
            multiplexer.add_shared_memory(transport, size, ranks);
        }
        if let Some(mut transport) = network {
            let others = (0..size).map(PeerId).filter(|&peer| peer != me);
            let lookups = Lookups::new(directory, &mut transport, others)?;
            multiplexer.add_network(transport, size, lookups);
        }

        let name = multiplexer.job_capabilities().name;
        if self.config.settings.is_verbose && self.config.me == PeerId(0) {
            match (self.is_named, self.config.is_spread) {
                (true, _) => eprintln!("rankwire: all traffic uses {name}, as asked"),
                (false, false) => eprintln!("rankwire: all traffic uses {name}: the job has one host"),
                (false, true) if TRANSPORTS.contains(&VERBS) => eprintln!("rankwire: hosts talk over {name}"),
                (false, true) => eprintln!("rankwire: hosts talk over {name}: this build lacks the feature verbs"),
            }
        }
        Ok(multiplexer)
    }
}
