//! Chooses the transports of a job.

use std::collections::HashMap;
use std::sync::Arc;

use rankwire_transport::{LinkError, PeerId};

use crate::config::Config;
use crate::multiplexer::Multiplexer;
use crate::offers::Candidates;
use crate::opening::{SHM, TRANSPORTS, VERBS, worth_trying};
use crate::routes::Member;

/// The transports of this build that can reach every rank of a job, the best first.
pub fn reaching_all(is_spread: bool) -> Vec<&'static str> {
    TRANSPORTS.iter().copied().filter(|&name| name != SHM || !is_spread).collect()
}

/// The transports that a rank has tried to open for its job.
pub struct JobCandidates {
    config: Config,
    is_named: bool,
    for_all: Candidates,
    /// In a job of several hosts, shared memory and the ranks that it joins.
    for_host: Option<(Candidates, Vec<u32>)>,
}

impl JobCandidates {
    /// Opens what the job might use, or else only the transport that is `named`. `hosts` numbers each rank's host.
    pub fn open(config: Config, hosts: &[u32], named: Option<&str>) -> Result<Self, LinkError> {
        let mut names = named.map_or_else(|| worth_trying(reaching_all(config.is_spread)), |name| vec![name]);
        let refuse = |why: &str| Err(LinkError(why.into()));
        match names.first() {
            None => return refuse("the job has several hosts, but this program was built with only the transport shm"),
            Some(&SHM) if config.is_spread => {
                return refuse("the transport shm cannot carry a job that has several hosts");
            }
            // A user who has said how to use verbs wants an error, not a slower transport.
            Some(_) if config.settings.mentions_rdma() => names.truncate(1),
            Some(_) => {}
        }
        let for_all = Candidates::open(&names, &config);

        let here: Vec<u32> =
            (0..config.size).filter(|&rank| hosts[rank as usize] == hosts[config.me.index()]).collect();
        let adds_shm = config.is_spread && named.is_none() && here.len() > 1 && TRANSPORTS.contains(&SHM);
        let for_host = adds_shm.then(|| {
            let me = PeerId(here.partition_point(|&rank| rank < config.me.0) as u32);
            (Candidates::open(&[SHM], &Config { me, size: here.len() as u32, ..config.clone() }), here)
        });
        Ok(Self { config, is_named: named.is_some(), for_all, for_host })
    }

    /// What this rank publishes.
    pub fn offers(&self) -> Vec<u8> {
        let for_host = self.for_host.iter().flat_map(|(candidates, _)| candidates.offers());
        self.for_all.offers().into_iter().chain(for_host).collect()
    }

    /// Chooses from what each rank has published.
    pub fn choose<'a>(self, offers: &[&[u8]], host_name: impl Fn(u32) -> &'a str) -> Result<Multiplexer, LinkError> {
        let title = |rank| format!("rank {rank} on {}", host_name(rank));
        let mut names: HashMap<&str, Arc<str>> = HashMap::new();
        let mut member = |rank| {
            let host = names.entry(host_name(rank)).or_insert_with_key(|&name| name.into());
            Member { peer: PeerId(rank), host: host.clone() }
        };
        let for_all = self.for_all.choose(offers, title)?;
        let name = for_all.capabilities().name;

        let mut multiplexer = Multiplexer::default();
        if let Some((candidates, ranks)) = self.for_host {
            let offers: Vec<&[u8]> = ranks.iter().map(|&rank| offers[rank as usize]).collect();
            let for_host = candidates.choose(&offers, |peer| title(ranks[peer as usize]))?;
            multiplexer.add_job_transport(for_host, ranks.into_iter().map(&mut member).collect());
        }
        multiplexer.add_job_transport(for_all, (0..self.config.size).map(member).collect());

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
