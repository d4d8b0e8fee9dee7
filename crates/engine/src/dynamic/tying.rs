//! Ties two groups whose leaders can talk. All learn who all are, then their addresses, then that all are ready.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use rankwire_bootstrap::wire::random;
use rankwire_multiplexer::{Candidates, Config, Member, OpenTransport, worth_trying};
use rankwire_transport::PeerId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::host::Machine;
use super::others::{Foreigner, Standing};
use super::{Hold, Name};
use crate::communicator::{Addresses, Route};
use crate::error::refuse;
use crate::{Access, CommId, Error, ErrorClass, Rank, Result, TRANSPORTS, links};

/// Gives bytes to the other group's leader, and returns its bytes. Only a leader calls it.
pub(crate) type Bridge<'a> = &'a mut dyn FnMut(&mut Access, &[u8]) -> Result<Vec<u8>>;

/// Which group comes first, if the two are merged with no other wish.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Side {
    First,
    Second,
}

/// What each process says of itself.
#[derive(Serialize, Deserialize)]
struct Introduction {
    name: Name,
    side: Side,
    context: u32,
    /// The first member's is the tie's.
    secret: [u8; 32],
    family: u64,
    number: u32,
    program: String,
    pid: u32,
    pid_namespace: u64,
    user: u32,
    machine: Machine,
    /// As its own job numbers hosts.
    host: u32,
    host_name: String,
    named_transport: Option<String>,
    transports: Vec<String>,
    window: u64,
    is_crowded: bool,
    is_checked: bool,
}

impl Introduction {
    /// Shared memory gives no sign of a death, so the two need one launcher, or to see each other's processes.
    fn can_share_memory_with(&self, other: &Self) -> bool {
        (self.machine, self.user) == (other.machine, other.user)
            && (self.family == other.family || self.pid_namespace == other.pid_namespace)
    }

    fn title(&self) -> String {
        format!("rank {} of {} (process {})", self.name.rank, self.program, self.pid)
    }
}

/// An error as it travels. These are the classes that keep theirs.
const CLASSES: [ErrorClass; 9] = {
    use ErrorClass::*;
    [Port, Spawn, Arg, Info, InfoValue, Comm, Rank, Tag, ProcAborted]
};

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_allocvec(value).map_err(Error::other)
}

fn decode<V: DeserializeOwned>(bytes: &[u8]) -> Result<V> {
    postcard::from_bytes(bytes).map_err(|_| Error::other("the other side speaks another version of Rankwire"))
}

/// The transports to try, the best first.
fn preferences(members: &[Introduction]) -> Result<Vec<&str>> {
    let first = &members[0];
    if let Some(named) = members.iter().find_map(|member| member.named_transport.as_deref()) {
        return Ok(vec![named]);
    }
    let share_memory = members.iter().all(|one| members.iter().all(|other| one.can_share_memory_with(other)));
    let is_common = |name: &&String| members.iter().all(|member| member.transports.contains(name));
    let names = first.transports.iter().filter(is_common).filter(|name| share_memory || *name != "shm");
    let names = worth_trying(names.map(String::as_str).collect());
    if names.is_empty() {
        refuse!(Other, "no transport that all the programs were built with reaches all their processes");
    }
    Ok(names)
}

/// For each member, the first that shares its host. What one job counts as two hosts stays two.
fn hosts(members: &[Introduction]) -> Vec<usize> {
    let (mut of_job, mut counts, mut firsts) = (HashMap::new(), HashMap::new(), HashMap::new());
    let first = |(index, member): (usize, &Introduction)| {
        *of_job.entry((member.name.job, member.host)).or_insert_with(|| {
            let nth = counts.entry((member.name.job, member.machine)).and_modify(|count| *count += 1).or_insert(0);
            *firsts.entry((member.machine, *nth)).or_insert(index)
        })
    };
    members.iter().enumerate().map(first).collect()
}

impl Access {
    /// Gives all of `comm` what `leader` has found, or its error.
    pub(super) fn announce<V: Serialize + DeserializeOwned>(
        &mut self,
        comm: CommId,
        leader: Rank,
        found: Option<Result<V>>,
    ) -> Result<V> {
        let found = found.map(|found| encode(&found.map_err(|error| (error.class() as i32, error.to_string()))));
        let bytes = self.broadcast_bytes(comm, leader, found.transpose()?.as_deref())?;
        decode::<Result<V, (i32, String)>>(&bytes)?.map_err(|(class, message)| {
            Error::new(CLASSES.into_iter().find(|&it| it as i32 == class).unwrap_or(ErrorClass::Other), message)
        })
    }

    /// What each member of this group has said, and each of the other.
    fn confer<V: Serialize + DeserializeOwned>(
        &mut self,
        (comm, leader): (CommId, Rank),
        bridge: Bridge<'_>,
        own: &V,
    ) -> Result<[Vec<V>; 2]> {
        let ours = self.gather_bytes(comm, &encode(own)?)?;
        let theirs = self.leads(comm, leader)?.then(|| decode(&bridge(self, &encode(&ours)?)?));
        let theirs: Vec<Vec<u8>> = self.announce(comm, leader, theirs)?;
        let [ours, theirs] = [ours, theirs].map(|said| said.iter().map(|it| decode(it)).collect::<Result<Vec<V>>>());
        Ok([ours?, theirs?])
    }

    fn introduce(&mut self, side: Side) -> Result<Introduction> {
        let (context, window, is_crowded) = (self.new_context(), self.endpoint.limits().window as u64, self.crowded);
        let (is_checked, job) = (self.is_checked(), self.job());
        let program = std::env::current_exe().ok().and_then(|it| Some(it.file_name()?.to_string_lossy().into_owned()));
        Ok(Introduction {
            name: Name { job: job.id(), rank: job.rank() },
            side,
            context,
            secret: random().map_err(Error::other)?,
            family: job.family(),
            number: job.first() + job.rank(),
            program: program.unwrap_or_else(|| "another job".into()),
            pid: std::process::id(),
            pid_namespace: rankwire_shared_memory::pid_namespace(),
            user: rustix::process::geteuid().as_raw(),
            machine: Machine::here(),
            host: job.hosts()[job.rank() as usize],
            host_name: job.host_name(job.rank()).into(),
            named_transport: crate::settings::chosen_transport(job),
            transports: TRANSPORTS.iter().map(|&name| name.into()).collect(),
            window,
            is_crowded,
            is_checked,
        })
    }

    /// Makes an intercommunicator of `comm` and the group beyond `bridge`. If it fails, it does on all.
    pub(crate) fn tie(&mut self, comm: CommId, leader: Rank, side: Side, bridge: Bridge<'_>) -> Result<CommId> {
        self.close_ties();
        let own = self.introduce(side)?;
        let mut groups = self.confer((comm, leader), bridge, &own)?;
        let names: HashSet<Name> = groups.iter().flatten().map(|member| member.name).collect();
        if groups[1].is_empty() || names.len() < groups[0].len() + groups[1].len() {
            refuse!(Comm, "the two groups of an intercommunicator must have no process in common");
        }
        let turn = usize::from((groups[1][0].side, groups[1][0].name) < (groups[0][0].side, groups[0][0].name));
        groups.rotate_left(turn);
        let (boundary, members) = (groups[0].len() as u32, groups.into_iter().flatten().collect::<Vec<_>>());
        let me = self.rank(comm)?.0 + if turn == 1 { boundary } else { 0 };

        let (peers, _holds) = if members.iter().all(|member| member.name.job == own.name.job) {
            (members.iter().map(|member| PeerId(member.name.rank)).collect(), Vec::new())
        } else {
            let mut round = |access: &mut Self, own: Vec<u8>| {
                let mut groups = access.confer((comm, leader), bridge, &own)?;
                groups.rotate_left(turn);
                match groups.concat() {
                    said if said.len() == members.len() => Ok(said),
                    _ => refuse!(Other, "the other group has changed its size"),
                }
            };
            let link = self.open_link(&members, me, &mut round)?;
            self.admit_members(&members, &own, link)
        };
        let (group, holds) = self.others.gather(peers);
        let mut route =
            Route::new(group, Addresses::of(members.iter().map(|it| it.context).collect()), me, Some(boundary));
        route.holds = holds;
        Ok(self.add_communicator(route))
    }

    /// `round` gives all members each other's bytes.
    fn open_link(
        &mut self,
        members: &[Introduction],
        me: u32,
        round: &mut impl FnMut(&mut Self, Vec<u8>) -> Result<Vec<Vec<u8>>>,
    ) -> Result<OpenTransport> {
        let config = Config {
            me: PeerId(me),
            size: members.len() as u32,
            secret: members[0].secret,
            is_spread: members.iter().any(|member| member.machine != members[0].machine),
            is_start: false,
            ..links::config(self.job())
        };
        let candidates = Candidates::open(&preferences(members)?, &config);
        let offers = round(self, candidates.offers())?;
        let link = candidates.choose(&offers, |member| {
            let member = &members[member as usize];
            format!("{} on {}", member.title(), member.host_name)
        });
        let complaints = round(self, link.as_ref().err().map(|it| it.to_string().into()).unwrap_or_default())?;
        match complaints.iter().find(|complaint| !complaint.is_empty()) {
            Some(complaint) => Err(Error::other(String::from_utf8_lossy(complaint))),
            None => link.map_err(Error::other),
        }
    }

    /// Gives each member of another job a new peer on `link`. Returns all members' peers, and the first holds.
    fn admit_members(
        &mut self,
        members: &[Introduction],
        own: &Introduction,
        link: OpenTransport,
    ) -> (Vec<PeerId>, Vec<Hold>) {
        let (mut peers, mut holds) = (Vec::new(), Vec::new());
        let start = self.others.size + self.others.foreigners.len() as u32;
        for member in members {
            if member.name.job == own.name.job {
                peers.push(PeerId(member.name.rank));
                continue;
            }
            let (peer, hold) = (self.endpoint.add_known_peer(member.window as usize), Hold::default());
            let (is_kin, is_near) = (member.family == own.family, member.can_share_memory_with(own));
            let foreigner = Foreigner {
                name: member.name,
                title: member.title(),
                lasting: *self.others.lasting.entry(member.name).or_insert(peer),
                number: is_kin.then_some(member.number),
                is_checked: is_kin && member.is_checked,
                is_crowded: member.is_crowded,
                pid: (is_near && !is_kin).then_some(member.pid),
                hold: Rc::downgrade(&hold),
                standing: Standing::Connected,
            };
            self.others.foreigners.push(foreigner);
            peers.push(peer);
            holds.push(hold);
        }
        self.others.ties.push(start..start + holds.len() as u32);
        self.note_hosts(members, &peers);
        let reached = peers.iter().zip(members).map(|(&peer, it)| Member { peer, host: it.host_name.as_str().into() });
        self.endpoint.link().add_connection(link, reached.collect());
        (peers, holds)
    }

    fn note_hosts(&mut self, members: &[Introduction], peers: &[PeerId]) {
        let firsts = hosts(members);
        let own = members.iter().zip(&firsts).filter(|(member, _)| member.name.job == self.job);
        let known: HashMap<usize, u32> = own.map(|(member, &first)| (first, member.host)).collect();
        // A foreign peer's number is above those of this job's hosts.
        let host = |first: &usize| known.get(first).copied().unwrap_or(peers[*first].0);
        let foreign = peers.iter().zip(&firsts).filter(|(peer, _)| self.others.is_foreign(**peer));
        let added: Vec<u32> = foreign.map(|(_, first)| host(first)).collect();
        if !self.hosts.is_empty() || added.iter().any(|&host| host != 0) {
            let before = self.others.size as usize + self.others.foreigners.len() - added.len();
            self.hosts.resize(before, 0);
            self.hosts.extend(added);
        }
    }
}
