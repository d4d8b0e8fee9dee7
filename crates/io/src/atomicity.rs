//! What keeps the accesses of atomic mode apart.
//!
//! The file system's locks do, if all ranks see them. But NFS's mount option `nolock` and Lustre's `localflock` grant
//! locks that other hosts do not see, and `noflock` grants none. There rank 0 lets one access run at a time.

use std::ops::Range;
use std::sync::Mutex;

use rankwire_engine::{Party, RequestId, Result};

use crate::driving::{self, finish, finish_all, lock};
use crate::storage::Storage;
use crate::team::{Channel, Team, Topic, readable, writable};
use crate::tiling::LIMIT;
use crate::{Direction, Mode};

/// Where locks are tried out. No file has this byte.
const LAST_BYTE: Range<u64> = LIMIT - 1..LIMIT;

/// A rank wants the lock.
const ACQUIRE: u8 = 0;
/// A rank has closed the file.
const FAREWELL: u8 = 1;
/// What the messages hold that mean something only by arriving.
const NOTHING: [u8; 0] = [];

pub(crate) enum Exclusion {
    RangeLocks,
    AtLeader {
        team: Team,
        /// At rank 0, the request that serves all ranks.
        service: Option<RequestId>,
        /// Keeps two threads' questions in the order of their receives.
        order: Mutex<()>,
    },
}

impl Exclusion {
    /// Collective: rank 0 takes a lock, and the others look for it.
    pub async fn choose(team: Team, storage: &Storage, mode: Mode) -> Result<Self> {
        let direction = if mode.contains(Mode::READ_ONLY) { Direction::Read } else { Direction::Write };
        let is_holder = team.is_leader() && storage.try_lock(&LAST_BYTE, direction).is_ok();
        let is_held = team.gather(Topic::Atomicity, Ok(is_holder.into())).await.map(|all| all[0] != 0);
        let sees_it = is_held.map(|is_held| is_holder || is_held && storage.is_locked(&LAST_BYTE).unwrap_or(false));
        let all_see_it = async { team.gather(Topic::Atomicity, Ok(sees_it?.into())).await }.await;
        let released = if is_holder { storage.unlock(&LAST_BYTE) } else { Ok(()) };
        let all_see_it = !all_see_it?.contains(&0);
        team.confirm(Topic::Atomicity, released).await?;
        if all_see_it {
            return Ok(Self::RangeLocks);
        }
        let service = team.is_leader().then(|| driving::start(team.comm, serve(team))).transpose()?;
        Ok(Self::AtLeader { team, service, order: ().into() })
    }

    /// Runs `work` while no other atomic access that conflicts with it touches `range`, which is not empty.
    pub async fn run_alone<T>(
        &self,
        storage: &Storage,
        range: Range<u64>,
        direction: Direction,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Self::AtLeader { team, order, .. } = self else { return storage.alone_in(range, direction, work) };
        let requests = {
            let _order = lock(order);
            [await_signal(*team, 0, Channel::LockGrant), ask(*team, &ACQUIRE)]
        };
        finish_all(requests).await?;
        let outcome = work();
        finish_all([signal(*team, 0, Channel::LockRelease)]).await.and(outcome)
    }

    /// Ends the service, once all ranks have said that they need it no more.
    pub async fn close(&self) -> Result<()> {
        let Self::AtLeader { team, service, .. } = self else { return Ok(()) };
        finish_all([ask(*team, &FAREWELL)].into_iter().chain(service.map(Ok))).await
    }
}

fn ask(team: Team, question: &'static u8) -> Result<RequestId> {
    // SAFETY: it lives for ever, and never changes.
    team.send(0, Channel::LockQuestion, unsafe { readable(question) })
}

fn signal(team: Team, to: usize, channel: Channel) -> Result<RequestId> {
    // SAFETY: it has no bytes.
    team.send(to, channel, unsafe { readable(&NOTHING) })
}

fn await_signal(team: Team, from: usize, channel: Channel) -> Result<RequestId> {
    // SAFETY: it has no bytes.
    team.receive(Some(from), channel, unsafe { readable(&NOTHING) })
}

async fn serve(team: Team) -> Result<usize> {
    let mut clients = team.size;
    while clients > 0 {
        let mut question = ACQUIRE;
        // SAFETY: the request is awaited at once.
        let request = team.receive(None, Channel::LockQuestion, unsafe { writable(&mut question) })?;
        match finish(request).await?.source {
            Party::Rank(client) if question == ACQUIRE => {
                let client = client.0 as usize;
                let turn = [await_signal(team, client, Channel::LockRelease), signal(team, client, Channel::LockGrant)];
                // It fails if the client is lost, whose lock is then free.
                let _ = finish_all(turn).await;
            }
            _ => clients -= 1,
        }
    }
    Ok(0)
}
