//! The shared file pointer, which is never kept in the file system.
//!
//! On one host it is in shared memory, so that no rank needs another to be in MPI. Otherwise rank 0 keeps it,
//! and answers the others whenever it makes progress.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use rankwire_engine::{Error, ErrorClass, Party, RequestId, Result};
use rankwire_shared_memory::SharedFile;
use zerocopy::IntoBytes;

use crate::driving::{self, finish, finish_all, lock};
use crate::team::{Channel, Team, readable, writable};

/// In place of a number to add: the rank has closed the file.
const FAREWELL: u64 = u64::MAX;

/// The memory of a pointer.
pub(crate) struct Memory(SharedFile);

impl Memory {
    pub fn create(start: u64) -> io::Result<Self> {
        let file = SharedFile::create(size_of_val(&start))?;
        file.as_file().write_all_at(start.as_bytes(), 0)?;
        Ok(Self(file))
    }

    /// What the other ranks on the host need to find it.
    pub fn address(&self) -> [u64; 2] {
        zerocopy::transmute!(self.0.address())
    }

    pub fn find(address: [u64; 2]) -> Option<Self> {
        SharedFile::open(zerocopy::transmute!(address)).ok().map(Self)
    }

    fn change(&self, change: impl FnOnce(u64) -> u64) -> io::Result<u64> {
        let file = self.0.as_file();
        crate::storage::uninterrupted(|| file.lock())?;
        let mut old = 0u64;
        let read = file.read_exact_at(old.as_mut_bytes(), 0);
        let changed = read.and_then(|()| file.write_all_at(change(old).as_bytes(), 0));
        file.unlock().and(changed).map(|()| old)
    }
}

pub(crate) enum SharedPointer {
    InMemory(Mutex<Memory>),
    /// At rank 0, with the request that serves the others.
    Here(Arc<Mutex<u64>>, RequestId),
    /// The lock keeps two threads' questions in the order of their receives.
    AtLeader(Mutex<()>),
}

impl SharedPointer {
    /// All ranks have `memory`, or none.
    pub fn new(team: Team, memory: Option<Memory>, start: u64) -> Result<Self> {
        Ok(match memory {
            Some(memory) => Self::InMemory(memory.into()),
            None if team.is_leader() => {
                let value = Arc::new(Mutex::new(start));
                Self::Here(Arc::clone(&value), driving::start(team.comm, serve(team, value))?)
            }
            None => Self::AtLeader(().into()),
        })
    }

    /// Changes the pointer and gives its old value. Rank 0 always can.
    pub fn change(&self, change: impl FnOnce(u64) -> u64) -> Result<u64> {
        match self {
            Self::InMemory(memory) => lock(memory)
                .change(change)
                .map_err(|cause| Error::new(ErrorClass::Io, format_args!("cannot move the shared pointer: {cause}"))),
            Self::Here(value, _) => Ok(replace_with(value, change)),
            Self::AtLeader(_) => unreachable!("only rank 0 sets the shared pointer"),
        }
    }

    /// Moves the pointer on and gives its old value. A rank's calls take effect in the order of their first polls.
    pub async fn advance(&self, team: Team, etypes: u64) -> Result<u64> {
        let Self::AtLeader(order) = self else { return self.change(|old| old.saturating_add(etypes)) };
        let mut old = 0u64;
        let requests = {
            let _order = lock(order);
            // SAFETY: the requests are awaited below.
            let (question, answer) = unsafe { (readable(&etypes), writable(&mut old)) };
            [team.receive(Some(0), Channel::PointerValue, answer), team.send(0, Channel::PointerChange, question)]
        };
        finish_all(requests).await.map(|()| old)
    }

    /// Ends the service, once it has answered all that was asked before.
    pub async fn close(&self, team: Team) -> Result<()> {
        let request = match self {
            Self::InMemory(_) => return Ok(()),
            Self::Here(_, service) => *service,
            // SAFETY: a constant lives for ever.
            Self::AtLeader(_) => team.send(0, Channel::PointerChange, unsafe { readable(&FAREWELL) })?,
        };
        finish(request).await.map(drop)
    }
}

fn replace_with(value: &Mutex<u64>, change: impl FnOnce(u64) -> u64) -> u64 {
    let mut value = lock(value);
    let new = change(*value);
    std::mem::replace(&mut value, new)
}

async fn serve(team: Team, value: Arc<Mutex<u64>>) -> Result<usize> {
    let mut clients = team.size - 1;
    while clients > 0 {
        let mut etypes = 0u64;
        // SAFETY: the request is awaited at once.
        let question = team.receive(None, Channel::PointerChange, unsafe { writable(&mut etypes) })?;
        match finish(question).await?.source {
            Party::Rank(client) if etypes != FAREWELL => {
                let old = replace_with(&value, |old| old.saturating_add(etypes));
                // SAFETY: the request is awaited at once.
                let answer = team.send(client.0 as usize, Channel::PointerValue, unsafe { readable(&old) })?;
                finish(answer).await?;
            }
            _ => clients -= 1,
        }
    }
    Ok(0)
}
