//! Communicators that borrow nothing. Once there is one, MPI ends only when the process does.

use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_engine::{self as engine, ThreadLevel};

use crate::{Comm, Result, Session};

/// A communicator with no lifetime, for a struct to own. [`Comm::into_owned`] makes one.
pub type OwnedComm = Comm<'static>;

static EXISTS: AtomicBool = AtomicBool::new(false);
static HAS_SESSION: AtomicBool = AtomicBool::new(false);

/// Whether one has been made. Its requests and windows may outlive it, so this stays true.
pub(crate) fn exists() -> bool {
    EXISTS.load(Ordering::Acquire)
}

/// Where other threads may be in calls, or a session's end could stop MPI, a session that is never closed keeps the
/// engine. It fails on a thread that may not call MPI.
pub(crate) fn keep_engine() -> Result<()> {
    let is_only_thread = engine::is_main_thread() && engine::thread_level() != Some(ThreadLevel::Multiple);
    if (!is_only_thread || engine::has_had_sessions()) && !HAS_SESSION.load(Ordering::Acquire) {
        std::mem::forget(Session::open()?);
        HAS_SESSION.store(true, Ordering::Release);
    }
    Ok(())
}

impl Comm<'_> {
    /// Frees it from its borrow of MPI. In return, MPI is finalized only when the process exits with success:
    /// [`run`](crate::run) and [`Mpi::finalize`](crate::Mpi::finalize) leave that until then.
    ///
    /// ```
    /// struct Solver {
    ///     comm: rankwire::OwnedComm,
    /// }
    ///
    /// let solver = rankwire::run(|world| Ok(Solver { comm: world.duplicate()?.into_owned()? }));
    /// solver.comm.barrier()?;
    /// # Ok::<(), rankwire::Error>(())
    /// ```
    pub fn into_owned(self) -> Result<OwnedComm> {
        keep_engine()?;
        EXISTS.store(true, Ordering::Release);
        // SAFETY: the lifetime says only that MPI runs, which it now does until the process exits.
        Ok(unsafe { std::mem::transmute::<Self, OwnedComm>(self) })
    }
}
