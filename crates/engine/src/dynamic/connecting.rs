//! Connects two groups whose leaders can talk. All learn who all are, then their addresses, then that all are ready.

use std::collections::HashSet;

use rankwire_bootstrap::Job;
use rankwire_multiplexer::{Candidates, Multiplexer, OpenTransport};
use rankwire_transport::PeerId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::disconnecting::release_unused;
use super::introduction::{self, Introduction, Side};
use crate::base::{CommId, Error, ErrorClass, Rank, Result, Tag, refuse};
use crate::comm::{Contexts, Route};
use crate::construct::Constructs;
use crate::peers::Name;
use crate::wait::{Caller, Holder, Holds};

/// A holder whose engine can reach other jobs.
pub trait Connects: Holds<Job> + Constructs + Holder<Link = Multiplexer> {}

impl<H: Holds<Job> + Constructs + Holder<Link = Multiplexer>> Connects for H {}

/// Gives bytes to the other group's leader, and returns its bytes. Only a leader calls it.
type Swap<'a, H> = &'a mut dyn FnMut(&mut Caller<H>, &[u8]) -> Result<Vec<u8>>;

/// The classes that an error keeps when a leader passes it on.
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

/// Gives all of `comm` what `leader` has found, or its error.
pub(super) fn broadcast_result<V: Serialize + DeserializeOwned>(
    caller: &mut Caller<impl Connects>,
    comm: CommId,
    leader: Rank,
    found: Option<Result<V>>,
) -> Result<V> {
    let found = found.map(|found| encode(&found.map_err(|error| (error.class() as i32, error.to_string()))));
    let bytes = caller.broadcast_bytes(comm, leader, found.transpose()?.as_deref())?;
    decode::<Result<V, (i32, String)>>(&bytes)?.map_err(|(class, message)| {
        Error::new(CLASSES.into_iter().find(|&it| it as i32 == class).unwrap_or(ErrorClass::Other), message)
    })
}

/// Two groups that so far reach each other only through their leaders.
struct Groups<'a, H> {
    caller: &'a mut Caller<H>,
    comm: CommId,
    leader: Rank,
    swap: Swap<'a, H>,
    /// Which of the two is this process's, in the order that both agree on. It is 0 until that is known.
    local: usize,
}

impl<H: Connects> Groups<'_, H> {
    /// What each member of each group has said.
    fn allgather<V: Serialize + DeserializeOwned>(&mut self, own: &V) -> Result<[Vec<V>; 2]> {
        let ours = self.caller.gather_bytes(self.comm, &encode(own)?)?;
        let leads = self.caller.leads(self.comm, self.leader)?;
        let theirs = leads.then(|| decode(&(self.swap)(self.caller, &encode(&ours)?)?));
        let mut both: [Vec<Vec<u8>>; 2] = [ours, broadcast_result(self.caller, self.comm, self.leader, theirs)?];
        both.rotate_left(self.local);
        let [first, second] = both.map(|said| said.iter().map(|it| decode(it)).collect::<Result<Vec<V>>>());
        Ok([first?, second?])
    }

    /// The bytes of all `size` members.
    fn allgather_bytes(&mut self, own: Vec<u8>, size: usize) -> Result<Vec<Vec<u8>>> {
        match self.allgather(&own)?.concat() {
            said if said.len() == size => Ok(said),
            _ => refuse!(Other, "the other group has changed its size"),
        }
    }

    fn open_transport(&mut self, members: &[Introduction], me: u32) -> Result<OpenTransport> {
        let config = introduction::config(self.caller.part::<Job>().0, members, me);
        let candidates = Candidates::open(&introduction::transports(members)?, &config);
        let offers = self.allgather_bytes(candidates.offers(), members.len())?;
        let transport = candidates.choose(&offers, |member| {
            let member = &members[member as usize];
            format!("{} on {}", member.title(), member.host_name)
        });
        let failure = transport.as_ref().err().map(|it| it.to_string().into()).unwrap_or_default();
        match self.allgather_bytes(failure, members.len())?.iter().find(|failure| !failure.is_empty()) {
            Some(failure) => Err(Error::other(String::from_utf8_lossy(failure))),
            None => transport.map_err(Error::other),
        }
    }
}

/// Makes an intercommunicator of `comm` and the group that `swap` reaches. If it fails, it does on all.
pub(super) fn connect_groups<H: Connects>(
    caller: &mut Caller<H>,
    (comm, leader, side): (CommId, Rank, Side),
    swap: Swap<'_, H>,
) -> Result<CommId> {
    let (job, core) = caller.part::<Job>();
    release_unused(core);
    let own = Introduction::new(job, core, side)?;
    let mut groups = Groups { caller, comm, leader, swap, local: 0 };
    let mut both = groups.allgather(&own)?;
    let names: HashSet<Name> = both.iter().flatten().map(|member| member.name).collect();
    if both[1].is_empty() || names.len() < both[0].len() + both[1].len() {
        refuse!(Comm, "the two groups of an intercommunicator must have no process in common");
    }
    groups.local = usize::from((both[1][0].side, both[1][0].name) < (both[0][0].side, both[0][0].name));
    both.rotate_left(groups.local);
    let (boundary, members) = (both[0].len() as u32, both.into_iter().flatten().collect::<Vec<_>>());
    let me = groups.caller.rank(comm)?.0 + if groups.local == 1 { boundary } else { 0 };

    let (peers, _holds) = if members.iter().all(|member| member.name.job == own.name.job) {
        (members.iter().map(|member| PeerId(member.name.rank)).collect(), Vec::new())
    } else {
        let transport = groups.open_transport(&members, me)?;
        introduction::add_peers(caller, &members, &own, transport)
    };
    let contexts = Contexts::of(members.iter().map(|member| member.context));
    match Route::across_jobs(peers, contexts, (caller.peers.me, &caller.peers.others), Some(boundary)) {
        Some(route) => Ok(caller.comms.add(route)),
        None => refuse!(Comm, "the ranks did not all make the same communicator"),
    }
}

impl<H: Connects> Caller<H> {
    /// `MPI_Intercomm_create`. Only at `leader` do `bridge`, `remote_leader` and `tag` count.
    pub fn create_inter(
        &mut self,
        comm: CommId,
        leader: Rank,
        bridge: CommId,
        remote_leader: Rank,
        tag: Tag,
    ) -> Result<CommId> {
        let bridge = self.bridge(comm, leader, bridge, remote_leader, tag)?;
        match self.create_inter_within_job(comm, leader, &bridge)? {
            Some(made) => Ok(made),
            None => connect_groups(self, (comm, leader, Side::First), &mut |it, bytes| it.swap_over(&bridge, bytes)),
        }
    }
}
