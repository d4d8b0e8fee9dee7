//! MPI for a library, which need not know whether the program uses it too.

use std::mem::ManuallyDrop;

use rankwire_engine::{self as engine, SessionId, ThreadLevel};

use crate::error::refuse;
use crate::message::address;
use crate::request::future;
use crate::runtime::lifecycle::{Permit, set_defaults};
use crate::{Comm, Group, Result};

/// A use of MPI that is apart from all others. A process may open any number, from any thread, before, beside, after
/// or without [`init`](crate::init). Its communicators borrow it.
///
/// Dropping it waits for nothing. What it has yet to send leaves when the process next calls MPI, or exits.
#[derive(Debug)]
pub struct Session {
    pub(crate) id: SessionId,
}

impl Session {
    /// The process set of all the job's ranks.
    pub const WORLD: &str = engine::PROCESS_SETS[0];
    /// The process set of the caller alone.
    pub const SELF: &str = engine::PROCESS_SETS[1];
    /// The process set of the job's ranks on the caller's host.
    pub const HOST: &str = engine::PROCESS_SETS[2];

    /// Opens a session. The process's first use of MPI waits until every rank has begun one; no other does.
    ///
    /// Every call takes a lock from then on. While an [`init`](crate::init) that took none is in force, the first
    /// session must be opened on its thread.
    pub fn open() -> Result<Self> {
        set_defaults();
        // Before the session exists: closing it again would be a call without the lock.
        if !engine::admit_threads() {
            refuse!(Other, "MPI runs without locks: open the first session on the thread that initialized it");
        }
        Ok(Self { id: engine::open_session(ThreadLevel::Multiple)?.0 })
    }

    /// The names that [`group`](Self::group) takes.
    pub fn process_sets(&self) -> Vec<String> {
        engine::PROCESS_SETS.map(String::from).into()
    }

    /// The members of a process set.
    pub fn group(&self, process_set: &str) -> Result<Group> {
        let mut engine = Permit::of(self).engine()?;
        Group::new(engine.process_set(process_set)?, &engine)
    }

    /// A communicator of the members of `group`, who all call this with one `label`, and nobody else. The label tells
    /// concurrent calls apart.
    pub fn create(&self, group: &Group, label: &str) -> Result<Comm<'_>> {
        let made = Permit::of(self).engine()?.create_from_group(Some(self.id), &group.members, label.as_bytes())?;
        self.adopt(made)
    }

    /// An intercommunicator between two disjoint groups, each given with the rank in it of its leader. The members of
    /// both call this with one `label`, and their own group first.
    pub fn connect(&self, local: (&Group, usize), remote: (&Group, usize), label: &str) -> Result<Comm<'_>> {
        let (local, remote) =
            ((&local.0.members, address::rank(local.1)?), (&remote.0.members, address::rank(remote.1)?));
        let made = Permit::of(self).engine()?.create_from_groups(Some(self.id), local, remote, label.as_bytes())?;
        self.adopt(made)
    }

    fn adopt(&self, made: Option<engine::CommId>) -> Result<Comm<'_>> {
        let Some(id) = made else { refuse!(Group, "the caller is not a member of the group, or a group is empty") };
        Comm::new(Permit::of(self), id)
    }

    /// Closes it once its buffered messages have left; and all others too, if nothing else keeps MPI running.
    pub fn finalize(self) -> Result<()> {
        future::release_engine();
        // SAFETY: it is open until now, the engine locks, and no code of the user's runs under an access.
        Ok(unsafe { engine::close_session(ManuallyDrop::new(self).id) }?)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        future::release_engine();
        // SAFETY: as in `finalize`. It cannot fail, as MPI runs while a session is open.
        let _ = unsafe { engine::drop_session(self.id) };
    }
}
