//! What the members of a new connection tell each other, and what follows from it: their transport and their hosts.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use rankwire_bootstrap::Job;
use rankwire_bootstrap::wire::{kernel_identity, random};
use rankwire_multiplexer::{Config, Member, Multiplexer, OpenTransport, TRANSPORTS, worth_trying_between_jobs};
use rankwire_transport::PeerId;
use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, refuse, settings};
use crate::peers::{ConnectionState, ForeignPeer, Hold, Name, links};
use crate::request::Core;

/// Which group comes first, if the two are merged with no other wish.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Side {
    First,
    Second,
}

/// Equal for processes that see the same network, and so the same abstract sockets.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Machine {
    kernel: [u8; 16],
    network: u64,
}

/// What each process says of itself.
#[derive(Serialize, Deserialize)]
pub(super) struct Introduction {
    pub name: Name,
    pub side: Side,
    pub context: u32,
    /// The first member's is the connection's.
    secret: [u8; 32],
    /// The same for all jobs of one launcher.
    family: u64,
    number: u32,
    program: String,
    pid: u32,
    pid_namespace: u64,
    user: u32,
    machine: Machine,
    /// As its own job numbers hosts.
    host: u32,
    pub host_name: String,
    named_transport: Option<String>,
    transports: Vec<String>,
    window: u64,
    is_crowded: bool,
    is_checked: bool,
}

impl Introduction {
    /// This process's, with a new context.
    pub fn new(job: &Job, core: &mut Core<Multiplexer>, side: Side) -> Result<Self> {
        let program = std::env::current_exe().ok().and_then(|it| Some(it.file_name()?.to_string_lossy().into_owned()));
        let network = std::fs::metadata("/proc/self/ns/net").map_or(0, |file| file.ino());
        Ok(Self {
            name: core.peers.name(),
            side,
            context: core.comms.new_context(),
            secret: random().map_err(Error::other)?,
            family: job.description().family,
            number: job.description().first + job.rank(),
            program: program.unwrap_or_else(|| "another job".into()),
            pid: std::process::id(),
            pid_namespace: rankwire_shared_memory::pid_namespace(),
            user: rustix::process::geteuid().as_raw(),
            machine: Machine { kernel: kernel_identity(), network },
            host: job.host(),
            host_name: job.description().host_name.clone(),
            named_transport: settings::chosen_transport(job),
            transports: TRANSPORTS.iter().map(|&name| name.into()).collect(),
            window: core.endpoint.limits().window as u64,
            is_crowded: core.peers.is_crowded(),
            is_checked: core.is_checked(),
        })
    }

    /// Shared memory gives no sign of a death, so the two need one launcher, or to see each other's processes.
    fn can_share_memory_with(&self, other: &Self) -> bool {
        (self.machine, self.user) == (other.machine, other.user)
            && (self.family == other.family || self.pid_namespace == other.pid_namespace)
    }

    pub fn title(&self) -> String {
        format!("rank {} of {} (process {})", self.name.rank, self.program, self.pid)
    }
}

/// For the transport among `members`, of which this process is `me`.
pub(super) fn config(job: &Job, members: &[Introduction], me: u32) -> Config {
    Config {
        me: PeerId(me),
        size: members.len() as u32,
        secret: members[0].secret,
        is_spread: members.iter().any(|member| member.machine != members[0].machine),
        is_start: false,
        ..links::config(job)
    }
}

/// The transports to try, the best first.
pub(super) fn transports(members: &[Introduction]) -> Result<Vec<&str>> {
    if let Some(named) = members.iter().find_map(|member| member.named_transport.as_deref()) {
        return Ok(vec![named]);
    }
    let share_memory = members.iter().all(|one| members.iter().all(|other| one.can_share_memory_with(other)));
    let is_common = |name: &&String| members.iter().all(|member| member.transports.contains(name));
    let names = members[0].transports.iter().filter(is_common).filter(|name| share_memory || *name != "shm");
    let names = worth_trying_between_jobs(names.map(String::as_str).collect());
    if names.is_empty() {
        refuse!(Other, "no transport that all the programs were built with reaches all their processes");
    }
    Ok(names)
}

/// The host of each member that is not of `job`, as `job` numbers hosts. What one job counts as two hosts stays two.
fn foreign_hosts(job: u64, members: &[Introduction], peers: &[PeerId]) -> Vec<u32> {
    let (mut of_job, mut counts, mut firsts) = (HashMap::new(), HashMap::new(), HashMap::new());
    let first_on_host = |(index, member): (usize, &Introduction)| {
        *of_job.entry((member.name.job, member.host)).or_insert_with(|| {
            let nth = counts.entry((member.name.job, member.machine)).and_modify(|count| *count += 1).or_insert(0);
            *firsts.entry((member.machine, *nth)).or_insert(index)
        })
    };
    let firsts = members.iter().enumerate().map(first_on_host);
    let (own, foreign): (Vec<_>, Vec<_>) = members.iter().zip(firsts).partition(|(member, _)| member.name.job == job);
    let known: HashMap<usize, u32> = own.into_iter().map(|(member, first)| (first, member.host)).collect();
    // A foreign peer's number is above those of this job's hosts.
    foreign.into_iter().map(|(_, first)| known.get(&first).copied().unwrap_or(peers[first].0)).collect()
}

/// Gives each member of another job a new peer on `transport`. Returns all members' peers, and the first holds.
pub(super) fn add_peers(
    core: &mut Core<Multiplexer>,
    members: &[Introduction],
    own: &Introduction,
    transport: OpenTransport,
) -> (Vec<PeerId>, Vec<Hold>) {
    let (mut peers, mut holds, mut foreign) = (Vec::new(), Vec::new(), Vec::new());
    for member in members {
        if member.name.job == own.name.job {
            peers.push(PeerId(member.name.rank));
            continue;
        }
        let (peer, hold) = (core.endpoint.add_known_peer(member.window as usize), Hold::default());
        let shares_launcher = member.family == own.family;
        foreign.push(ForeignPeer {
            name: member.name,
            title: member.title(),
            lasting: core.peers.others.lasting_number(member.name).unwrap_or(peer),
            number: shares_launcher.then_some(member.number),
            is_checked: shares_launcher && member.is_checked,
            is_crowded: member.is_crowded,
            pid: (member.can_share_memory_with(own) && !shares_launcher).then_some(member.pid),
            hold: Hold::downgrade(&hold),
            state: ConnectionState::Connected,
        });
        peers.push(peer);
        holds.push(hold);
    }
    core.peers.add_connection(foreign, foreign_hosts(own.name.job, members, &peers));
    let reached = peers.iter().zip(members).map(|(&peer, it)| Member { peer, host: it.host_name.as_str().into() });
    core.endpoint.link().add_connection(transport, reached.collect());
    (peers, holds)
}
