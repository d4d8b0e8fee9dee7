//! When MPI runs: while the world model is initialized or a session is open.
//!
//! Whichever comes first joins the job. The links then stay open, as a session may be opened at any
//! time, and by one rank alone. The launcher's last barrier is taken in `MPI_Finalize`, or else when the process exits.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use rankwire_bootstrap::Job;

use super::finalization::leave_job;
use super::process::{self, Access, Locked};
use crate::base::{
    Error, ErrorClass, Result, SessionId, abort, at_exit, at_main_thread_exit, locked, mode, refuse, settings,
};
use crate::p2p::BufferOwner;
use crate::wait::Holder;

/// Which threads call MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    /// There is one thread.
    Single,
    /// Only the thread that initialized.
    Funneled,
    /// Any thread, but one at a time.
    Serialized,
    /// Any thread at any time.
    Multiple,
}

enum Connection {
    NotYet,
    Open,
    /// For this reason.
    Gone(Error),
}

/// Whoever holds it waits for no access, unless there can be none yet.
struct Life {
    connection: Connection,
    /// What the engine is locked for, or will be.
    level: ThreadLevel,
}

static LIFE: Mutex<Life> = Mutex::new(Life { connection: Connection::NotYet, level: ThreadLevel::Single });

// These change only under `LIFE`, but are read while a thread holds it to wait for the other ranks.
static WORLD_LEVEL: OnceLock<ThreadLevel> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);
static OPEN_SESSIONS: AtomicUsize = AtomicUsize::new(0);
static ALL_SESSIONS: AtomicU64 = AtomicU64::new(0);

static ADMITS_THREADS: AtomicBool = AtomicBool::new(false);

static BEFORE_FINALIZE: OnceLock<fn()> = OnceLock::new();

thread_local! {
    /// Unlike a thread's id, this can still be read in an exit handler.
    static IS_MAIN: Cell<bool> = const { Cell::new(false) };
}

impl Life {
    /// Makes MPI run, if it does not.
    fn wake(&mut self, is_for_session: bool) -> Result<()> {
        match &self.connection {
            Connection::NotYet => {
                settings::freeze();
                let started = rankwire_diagnose::on_large_stack(|| {
                    process::start(self.level == ThreadLevel::Multiple, is_for_session)
                });
                self.connection = started.clone().map_or_else(Connection::Gone, |()| Connection::Open);
                started.inspect(|()| at_exit(close_links)).inspect_err(|_| mode::set_running(false))
            }
            Connection::Open => {
                mode::set_running(true);
                Ok(())
            }
            Connection::Gone(cause) => Err(cause.clone()),
        }
    }

    /// Turns locking on, unless another thread may be in a call that took no lock.
    fn lock_calls(&mut self) {
        if !is_running() || is_main_thread() && self.level <= ThreadLevel::Funneled {
            self.level = ThreadLevel::Multiple;
            ADMITS_THREADS.store(true, Ordering::Release);
            mode::admit_threads();
        }
    }
}

/// Starts the world model. A process can do so once.
pub fn initialize(level: ThreadLevel) -> Result<()> {
    let mut life = locked(&LIFE);
    if is_initialized() {
        refuse!(Other, "MPI can be initialized only once in a process");
    }
    life.level = life.level.max(level);
    life.wake(false)?;
    IS_MAIN.set(true);
    if mode::mode().contains(mode::Mode::CHECKED) {
        super::thread_check::note_initialization();
    }
    WORLD_LEVEL.get_or_init(|| level);
    drop(life);
    if has_had_sessions() {
        // SAFETY: a session that has started MPI has turned locking on, and no code of the program runs under an access.
        Locked::reach_job(&mut unsafe { Access::acquire() }?)?;
    }
    Ok(())
}

/// Has [`finalize`] call `hook` first, while MPI still works. A process has one hook: the first that is given.
pub fn before_finalize(hook: fn()) {
    BEFORE_FINALIZE.get_or_init(|| hook);
}

/// Serves the other ranks until all have come this far, and ends the world model. Unless a session is open, pending
/// requests are abandoned: none of their memory is touched again.
///
/// # Safety
/// No [`Access`] may exist until this returns, even one that is waiting, but for another thread's use of a session.
pub unsafe fn finalize() -> Result<()> {
    if !world_is_active() {
        refuse!(Other, "MPI has {}", if is_finalized() { "been finalized" } else { "not been initialized" });
    }
    if let Some(hook) = BEFORE_FINALIZE.get() {
        hook();
    }
    // SAFETY: passed on to the caller.
    let mut access = unsafe { Access::acquire() }?;
    let ended = leave_job(&mut access);
    let mut life = locked(&LIFE);
    FINALIZED.store(true, Ordering::Release);
    if open_sessions() == 0 {
        mode::set_running(false);
        if ended.is_err() || !access.is_at_rest() {
            access.disconnect();
            let cause = Error::other("MPI cannot start again: operations were still pending at MPI_Finalize");
            life.connection = Connection::Gone(ended.clone().err().unwrap_or(cause));
        } else if access.endpoint.link().has_threads() {
            at_main_thread_exit(end_link_threads);
        }
    }
    ended
}

/// Opens a session, and says which threads may use it. That is all of them unless the world model runs without locks,
/// and either `wanted` is lower or [`admit_threads`] fails.
///
/// It waits for no other rank. The first communicator with another process in it waits until all have
/// called this or [`initialize`].
pub fn open_session(wanted: ThreadLevel) -> Result<(SessionId, ThreadLevel)> {
    let mut life = locked(&LIFE);
    // A later session may come from any thread, when it is too late to start locking.
    if wanted > life.level || !is_running() {
        life.lock_calls();
    }
    life.wake(true)?;
    OPEN_SESSIONS.fetch_add(1, Ordering::AcqRel);
    let serial = ALL_SESSIONS.fetch_add(1, Ordering::AcqRel);
    if serial == 0 {
        at_exit(end_sessions);
    }
    Ok((SessionId(serial), life.level))
}

/// Closes a session without waiting for anything. What it has pending goes on whenever MPI makes progress.
///
/// # Safety
/// The session is open, and as for [`Access::acquire`].
pub unsafe fn drop_session(session: SessionId) -> Result<()> {
    // SAFETY: passed on to the caller.
    forget(&mut unsafe { Access::acquire() }?, session);
    Ok(())
}

/// Closes a session once its buffered messages have left; and all others too, if MPI then no longer runs.
///
/// # Safety
/// As for [`drop_session`].
pub unsafe fn close_session(session: SessionId) -> Result<()> {
    // SAFETY: passed on to the caller.
    let mut access = unsafe { Access::acquire() }?;
    let flushed = access.detach_buffer(BufferOwner::Session(session));
    forget(&mut access, session);
    access.finish_sending(is_running);
    flushed.map(drop)
}

fn forget(access: &mut Access, session: SessionId) {
    access.forget_session(session);
    let _life = locked(&LIFE);
    OPEN_SESSIONS.fetch_sub(1, Ordering::AcqRel);
    mode::set_running(is_running());
}

/// Closes the links that the system would not clean up after, unless a later exit handler has yet to end MPI.
fn close_links(_status: i32) {
    if is_running() {
        return;
    }
    // SAFETY: exiting counts as a call for the thread level, and no code of the program runs under an access.
    let Some(mut access) = (unsafe { Access::even_at_rest() }) else { return };
    if access.endpoint.link().needs_closing() {
        *access.endpoint.link() = Default::default();
        locked(&LIFE).connection = Connection::Gone(Error::other("MPI cannot start again: the process is exiting"));
    }
}

/// A process whose main thread has left by `pthread_exit` lives for as long as any other thread does.
fn end_link_threads() {
    let mut life = locked(&LIFE);
    if is_running() {
        return;
    }
    life.connection = Connection::Gone(Error::other("MPI cannot start again: the main thread has exited"));
    drop(life);
    // SAFETY: MPI does not run and cannot start again, so no other thread has an access.
    if let Some(mut access) = unsafe { Access::even_at_rest() } {
        *access.endpoint.link() = Default::default();
    }
}

/// No call says that a process's last session is its last, so its part in the job ends here.
fn end_sessions(status: i32) {
    // If the process fails before the job's last barrier, the launcher ends the job.
    if world_is_active() || status != 0 && !is_finalized() {
        return;
    }
    if status != 0 && open_sessions() > 0 {
        abort(status, &format!("exited with status {status} while a session was open"));
    }
    // SAFETY: exiting counts as a call for the thread level, and no code of the program runs under an access.
    let Some(mut access) = (unsafe { Access::even_at_rest() }) else { return };
    let left = leave_job(&mut access).and_then(|()| {
        access.take_leave_of_partners();
        access.part::<Job>().0.leave().map_err(Error::other)
    });
    if let Err(cause) = left {
        abort(ErrorClass::Other as i32, &format!("cannot leave the job: {cause}"));
    }
}

/// Lets any thread call at any time from now on, and says whether that holds. Once the world model runs without locks,
/// only its main thread can ask, and only below [`ThreadLevel::Serialized`].
pub fn admit_threads() -> bool {
    let mut life = locked(&LIFE);
    life.lock_calls();
    life.level == ThreadLevel::Multiple
}

/// Whether [`initialize`] has succeeded, even if [`finalize`] has followed.
#[inline]
pub fn is_initialized() -> bool {
    WORLD_LEVEL.get().is_some()
}

/// Whether [`finalize`] has returned.
#[inline]
pub fn is_finalized() -> bool {
    FINALIZED.load(Ordering::Acquire)
}

fn world_is_active() -> bool {
    is_initialized() && !is_finalized()
}

pub(super) fn open_sessions() -> usize {
    OPEN_SESSIONS.load(Ordering::Acquire)
}

/// Whether the world model is initialized and not finalized, or a session is open.
pub fn is_running() -> bool {
    world_is_active() || open_sessions() > 0
}

/// Whether a session has ever been opened.
pub fn has_had_sessions() -> bool {
    ALL_SESSIONS.load(Ordering::Acquire) > 0
}

/// The level given to [`initialize`].
pub fn thread_level() -> Option<ThreadLevel> {
    WORLD_LEVEL.get().copied()
}

/// The level that `--check` holds calls to. It cannot tell a session's calls from the world model's.
pub(super) fn enforced_level() -> ThreadLevel {
    let is_only_level = !has_had_sessions() && !ADMITS_THREADS.load(Ordering::Acquire);
    thread_level().filter(|_| is_only_level).unwrap_or(ThreadLevel::Multiple)
}

/// Whether this is the thread that called [`initialize`].
pub fn is_main_thread() -> bool {
    IS_MAIN.get()
}
