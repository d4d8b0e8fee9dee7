//! The start and the end of MPI in a process.

use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_engine::{self as engine, Access, CommId, ThreadLevel};

use crate::error::refuse;
use crate::request::{abandoned, future};
use crate::runtime::owned;
use crate::{Comm, Error, Result, Session, Shared};

/// The status of a Rust program that panics.
pub(crate) const PANIC_STATUS: i32 = 101;

/// Whether an [`Mpi`] exists, or has ended MPI.
static CLAIMED: AtomicBool = AtomicBool::new(false);

const ONLY_ONCE: &str = "MPI can be initialized only once in a process; as all of a program's `#[test]`s share one, \
    mark those that use MPI with `#[rankwire::test(ranks = N)]`, of the feature `testing`";

fn take_claim() -> bool {
    !CLAIMED.swap(true, Ordering::AcqRel)
}

/// For before MPI starts.
pub(crate) fn set_defaults() {
    if cfg!(debug_assertions) {
        engine::compare_types_by_default();
    }
}

/// The right to call the engine: proof that an [`Mpi`] or a session lives for `'m`, and that this thread may use it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Permit<'m>(PhantomData<(&'m (), *const ())>);

/// Nothing implements it. It only gives the compiler the words for a handle that is used on another thread.
#[diagnostic::on_unimplemented(
    message = "after `rankwire::run` or `init`, a communicator or request cannot be used on another thread",
    label = "this would call MPI from several threads",
    note = "start MPI with `rankwire::init_threaded()`, and give the threads `mpi.share(comm)`",
    note = "or keep MPI's calls out of the closure, and let it capture only values such as `comm.rank()`"
)]
pub(crate) trait AnyThread {}

// SAFETY: the bound never holds.
unsafe impl Send for Permit<'_> where Self: AnyThread {}
// SAFETY: as above.
unsafe impl Sync for Permit<'_> where Self: AnyThread {}

impl<'m> Permit<'m> {
    /// The engine locks for as long as a session exists, so any thread may have this.
    pub fn of(_session: &'m Session) -> Self {
        Self(PhantomData)
    }

    /// The engine. No code of the user's, a destructor included, may run while the result is held.
    #[inline(always)]
    pub fn engine(self) -> Result<Access> {
        // SAFETY: a permit leaves its thread only in a `Shared`, which needs the level that locks. A thread has one
        // access at a time because the user's code runs under none, but for reducers, which the engine allows.
        Ok(unsafe { Access::acquire() }?)
    }
}

/// The owner of MPI in this process. Communicators and requests borrow it.
///
/// [`finalize`](Self::finalize) ends MPI at once. If it is dropped instead, MPI ends when the process exits with
/// success; a panic or a failing exit ends the whole job, so no rank is left waiting for this one.
#[derive(Debug)]
pub struct Mpi {
    world: Comm<'static>,
    alone: Comm<'static>,
    ending: Ending,
}

/// What an [`Mpi`] has to do when it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Finalize,
    Done,
    /// C code initialized MPI and will finalize it. Until then, `init` can be called again.
    GiveBack,
}

/// Runs `main` on the world, between initializing and finalizing MPI.
///
/// An error or a panic ends the whole job and names the rank and the cause.
///
/// # Panics
///
/// If this process has called it or [`init`] before, as the second of two plain `#[test]`s has.
#[track_caller]
pub fn run<T>(main: impl FnOnce(&Comm<'_>) -> Result<T, Box<dyn std::error::Error>>) -> T {
    // A test harness survives a panic, and reports the other tests.
    assert!(take_claim(), "{ONLY_ONCE}");
    let mpi = Mpi::start(ThreadLevel::Funneled).unwrap_or_else(|error| fail(&error));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| main(mpi.world())));
    let value = outcome.unwrap_or_else(|_| abort(PANIC_STATUS, "panicked")).unwrap_or_else(|error| fail(&*error));
    mpi.finalize().unwrap_or_else(|error| fail(&error));
    value
}

fn fail(error: &(dyn std::error::Error + 'static)) -> ! {
    let sentence = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref::<Error>() {
        Some(ours) => ours.site().with_path_below(format!("{}: {ours}", ours.site().without_path())),
        None => cause.to_string(),
    };
    abort(1, &std::iter::successors(Some(error), |cause| cause.source()).map(sentence).collect::<Vec<_>>().join(": "))
}

/// Joins the job, for calls from this thread only. With no launcher the process is a world of one.
///
/// If C code in this process has initialized MPI, this joins in and leaves the finalizing to that code.
pub fn init() -> Result<Mpi> {
    Mpi::claim(ThreadLevel::Funneled)
}

/// Like [`init`], but any thread may call at any time (`MPI_THREAD_MULTIPLE`), at the cost of a lock in each call.
pub fn init_threaded() -> Result<Shared<Mpi>> {
    let mpi = Mpi::claim(ThreadLevel::Multiple)?;
    if engine::thread_level() != Some(ThreadLevel::Multiple) {
        refuse!(Other, "MPI has been initialized already, and not with MPI_THREAD_MULTIPLE");
    }
    // SAFETY: the level has just been checked.
    Ok(unsafe { Shared::new(mpi) })
}

impl Mpi {
    fn claim(level: ThreadLevel) -> Result<Self> {
        if !take_claim() {
            refuse!(Other, "{ONLY_ONCE}");
        }
        Self::start(level)
    }

    /// For whoever has taken the claim.
    fn start(level: ThreadLevel) -> Result<Self> {
        set_defaults();
        let ending = if engine::is_initialized() { Ending::GiveBack } else { Ending::Finalize };
        if ending == Ending::Finalize {
            engine::initialize(level)?;
        }
        let permit = Permit(PhantomData);
        let (world, alone) = (Comm::borrowed(permit, CommId::WORLD)?, Comm::borrowed(permit, CommId::SELF)?);
        world.set_name("MPI_COMM_WORLD");
        alone.set_name("MPI_COMM_SELF");
        Ok(Self { world, alone, ending })
    }

    /// All ranks of the job.
    #[inline]
    pub fn world(&self) -> &Comm<'_> {
        &self.world
    }

    /// This rank alone: `MPI_COMM_SELF`.
    #[inline]
    pub fn alone(&self) -> &Comm<'_> {
        &self.alone
    }

    /// Waits until every rank has come this far, and ends the world for good. Only a [`Session`] works after it.
    ///
    /// Once an [`OwnedComm`](crate::OwnedComm) has been made, it leaves that until the process exits.
    pub fn finalize(mut self) -> Result<()> {
        if self.ending != Ending::Finalize || owned::exists() {
            return Ok(());
        }
        self.ending = Ending::Done;
        drop(self);
        end()
    }
}

/// Only for when the [`Mpi`] that initialized is gone.
fn end() -> Result<()> {
    // SAFETY: there is no `Mpi`, and the claim is never given up. So the only permits are those of sessions, and at
    // exit those of owned communicators, which are this thread's or are covered by a session.
    let ended = if engine::is_finalized() { Ok(()) } else { unsafe { engine::finalize() } };
    abandoned::release_all();
    Ok(ended?)
}

impl Drop for Mpi {
    fn drop(&mut self) {
        future::release_engine();
        match self.ending {
            Ending::Finalize if std::thread::panicking() => abort(PANIC_STATUS, "panicked"),
            Ending::Finalize => engine::at_exit(end_at_exit),
            Ending::Done => {}
            Ending::GiveBack => CLAIMED.store(owned::exists(), Ordering::Release),
        }
    }
}

/// A destructor cannot tell whether `main` is returning an error, but an exit handler is told the status. After a
/// failure, the launcher ends the job.
fn end_at_exit(status: i32) {
    // A thread that may not call MPI cannot finalize it under an owned communicator.
    if status == 0 && (!owned::exists() || owned::keep_engine().is_ok()) {
        future::release_engine();
        end().unwrap_or_else(|error| fail(&error));
    }
}

/// Ends the whole job with the status `code`, or 1 if that would read as success, and prints `message` once.
pub fn abort(code: i32, message: &str) -> ! {
    engine::abort(code, message)
}

/// Pauses or resumes this rank's part of a trace or a profile, as `MPI_Pcontrol` does. Without either it does nothing.
pub fn set_tracing(is_on: bool) {
    engine::set_tracing(is_on);
}

/// Whether the calling thread is bound within one part of its host at `level`, such as one socket. There is no answer if
/// the host has no such parts.
pub fn is_bound_within(level: crate::HardwareLevel) -> Result<Option<bool>> {
    Ok(rankwire_engine::affinity()?.is_within(level))
}
