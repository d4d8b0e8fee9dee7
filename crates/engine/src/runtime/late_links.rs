//! Connects a process that has started with a session, which must not wait for the other ranks.
//!
//! A thread waits for them instead. It also takes this process's part in setting up the host's shared memory and in
//! meeting the parents of a spawned job, so that a program that is busy elsewhere holds up nobody.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rankwire_bootstrap::Job;
use rankwire_transport::spawn_background;

use super::process::Access;
use crate::base::{Error, Result};
use crate::peers::links::{Connecting, Links};
use crate::tools::deadlock::MonitorLink;
use crate::tools::observer::Observer;

/// What is left of the start.
pub(super) struct LateLinks {
    /// A clone of the process's.
    pub job: Job,
    /// Absent under another launcher, where the ranks must first tell each other where they run.
    pub connecting: Option<Connecting>,
    pub monitor: MonitorLink,
}

// SAFETY: the transports are moved whole, and share nothing with the thread that made them.
unsafe impl Send for LateLinks {}

/// How the start has ended, if it has.
pub(super) struct StartOutcome(pub Option<Result<()>>);

impl LateLinks {
    /// The process must have its engine, and lock it.
    pub fn start(self) -> Result<()> {
        let connect = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| self.connect()))
                .unwrap_or_else(|_| Err(Error::other("the thread that connects the ranks has failed")));
            take_engine().part::<StartOutcome>().0.0 = Some(outcome);
        };
        let thread = spawn_background("rankwire-start", connect);
        thread.map(drop).map_err(|cause| Error::other(format!("cannot start a thread: {cause}")))
    }

    fn connect(self) -> Result<()> {
        let Self { mut job, connecting, monitor } = self;
        job.introduce().map_err(Error::other)?;
        let connecting = connecting.map_or_else(|| Connecting::begin(&mut job, None), Ok)?;
        let Links { multiplexer, placement, limits } = connecting.finish()?;
        monitor.connect(&mut job)?;

        let mut access = take_engine();
        let (own_job, core) = access.part::<Job>();
        *own_job = job;
        core.connect(multiplexer, placement, limits);
        Observer::name_transports(core, |link, peer| link.transport_to(peer));
        access.meet_parents()
    }
}

/// The session may have been closed meanwhile.
fn take_engine() -> Access {
    // SAFETY: a session that starts MPI turns locking on for good, and this thread has no other access.
    unsafe { Access::even_at_rest() }.expect("the engine lasts until its start has ended")
}
