//! The process's one engine: its start, the way to it, and its end.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rankwire_bootstrap::Job;
use rankwire_transport::Transport;

use crate::error::refuse;
use crate::exclusive::{self, Exclusive, Guard, Mode};
use crate::observer::Duties;
use crate::settings::{self, CHECK, TRACE};
use crate::watch::Watch;
use crate::{Awaited, Engine, Error, ErrorClass, Result, links, tracing};

/// How long a finalizing rank may leave a peer that still needs it unanswered.
const LONGEST_FINAL_WAIT: Duration = Duration::from_millis(20);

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

pub(crate) struct Process {
    engine: Engine,
    job: Job,
    watch: Watch,
}

// SAFETY: the engine's reference counts are not atomic, but none is ever handed out, so all move together.
unsafe impl Send for Process {}

static PROCESS: Exclusive<Option<Process>> = Exclusive::new(None);
static BEGUN: AtomicBool = AtomicBool::new(false);
static LEVEL: OnceLock<ThreadLevel> = OnceLock::new();
static RANK: OnceLock<u32> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);
static BEFORE_FINALIZE: OnceLock<fn()> = OnceLock::new();

thread_local! {
    /// Unlike a thread's id, this can still be read in an exit handler.
    static IS_MAIN: Cell<bool> = const { Cell::new(false) };
}

/// Joins the job and connects to its ranks. A process can do so once.
pub fn initialize(level: ThreadLevel) -> Result<()> {
    if BEGUN.swap(true, Ordering::AcqRel) {
        refuse!(Other, "MPI can be initialized only once in a process");
    }
    let (began, on_deadlock) = (tracing::now(), settings::on_deadlock()?);
    let mut job = Job::join().map_err(Error::other)?;
    RANK.get_or_init(|| job.rank());
    let (mut engine, watch) = (links::connect(&mut job, None)?, Watch::new(&job, on_deadlock));
    let (checks, trace) = (CHECK.is_on(), job.side_channel().filter(|_| TRACE.is_on()));
    let (holds_sends, counts_leaks) = (checks && watch.finds_deadlocks(), CHECK.value().as_deref() == Some("leaks"));
    engine.start_observing(Duties { checks, holds_sends, counts_leaks, traces: trace.is_some() });
    trace.map_or(Ok(()), |channel| tracing::start(channel, began))?;
    // SAFETY: locking is still on, and this thread cannot have got an `Access` yet.
    *unsafe { PROCESS.lock() } = Some(Process { engine, job, watch });
    let mut mode = Mode::empty();
    mode.set(Mode::THREADED, level == ThreadLevel::Multiple);
    mode.set(Mode::TRACED, trace.is_some());
    exclusive::set_mode(mode);
    IS_MAIN.set(true);
    LEVEL.get_or_init(|| level);
    // SAFETY: no other thread can know yet that MPI is running.
    unsafe { Access::acquire() }?.meet_parents()
}

/// Has [`finalize`] call `hook` first, while MPI still works. A process has one hook: the first that is given.
pub fn before_finalize(hook: fn()) {
    BEFORE_FINALIZE.get_or_init(|| hook);
}

/// Serves the other ranks until all have come this far, then closes the links. Pending requests are abandoned.
///
/// # Safety
/// No [`Access`] may exist in any thread, even one that is waiting, until this returns.
pub unsafe fn finalize() -> Result<()> {
    if let Some(hook) = BEFORE_FINALIZE.get().filter(|_| !is_finalized()) {
        hook();
    }
    // SAFETY: passed on to the caller.
    let mut access = unsafe { Access::acquire() }?;
    let ended = access.leave_other_jobs().and_then(|()| access.serve_until_all_finalize());
    tracing::stop();
    exclusive::set_mode(Mode::THREADED | Mode::DOWN);
    *access.guard = None;
    FINALIZED.store(true, Ordering::Release);
    ended
}

/// Whether [`initialize`] has succeeded, even if [`finalize`] has followed.
#[inline]
pub fn is_initialized() -> bool {
    LEVEL.get().is_some()
}

/// Whether [`finalize`] has returned.
#[inline]
pub fn is_finalized() -> bool {
    FINALIZED.load(Ordering::Acquire)
}

/// The level given to [`initialize`].
pub fn thread_level() -> Option<ThreadLevel> {
    LEVEL.get().copied()
}

/// This process's rank in its job, once it has joined one.
pub fn world_rank() -> Option<u32> {
    RANK.get().copied()
}

/// Whether this is the thread that called [`initialize`].
pub fn is_main_thread() -> bool {
    IS_MAIN.get()
}

/// Ends the whole job with `code`, saying `message` once.
pub fn abort(code: i32, message: &str) -> ! {
    tracing::linger();
    rankwire_bootstrap::abort(code, message)
}

/// The process's engine, held by one thread. Calls that wait let other threads in meanwhile.
pub struct Access {
    pub(crate) guard: Guard<'static, Option<Process>>,
}

#[cold]
fn not_running() -> Error {
    let cause = if is_finalized() { "MPI has been finalized" } else { "MPI has not been initialized" };
    Error::new(ErrorClass::Other, cause)
}

impl Access {
    /// Takes the engine, if MPI is running.
    ///
    /// # Safety
    /// This thread must hold no other `Access`, unless inside a reduction's function or a procedure. Below
    /// [`ThreadLevel::Multiple`], neither may any other thread.
    #[inline(always)]
    pub unsafe fn acquire() -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { PROCESS.lock_for_call() }.map(|guard| Self { guard }).ok_or_else(not_running)
    }

    /// Takes the engine if it is free, for the helper, whose existence keeps locking on.
    pub(crate) fn for_helper() -> Option<Self> {
        PROCESS.try_lock().filter(|guard| guard.is_some()).map(|guard| Self { guard })
    }

    /// The transports that could carry all of this job's traffic, as far as this build and the command line tell.
    pub fn transports(&mut self) -> Vec<&'static str> {
        links::candidates(self.job())
    }

    /// Starts afresh on another transport, to compare them in one run. All ranks call it, with nothing pending, and
    /// every id but those of the predefined communicators is void afterwards. After an error nothing has changed.
    pub fn reconnect(&mut self, transport: &str) -> Result<()> {
        while !self.endpoint.flush() {
            self.step(None);
        }
        let duties = self.observer.as_ref().map(|observer| observer.duties).unwrap_or_default();
        **self = links::connect(self.job(), Some(transport))?;
        self.start_observing(duties);
        Ok(())
    }

    fn process(&mut self) -> &mut Process {
        self.guard.as_mut().expect("an access exists only while MPI runs")
    }

    pub(crate) fn job(&mut self) -> &mut Job {
        &mut self.process().job
    }

    pub(crate) fn watch(&mut self) -> &mut Watch {
        &mut self.process().watch
    }

    pub(crate) fn engine_and_watch(&mut self) -> (&mut Engine, &mut Watch) {
        let Process { engine, watch, .. } = self.process();
        (engine, watch)
    }

    fn serve_until_all_finalize(&mut self) -> Result<()> {
        if self.is_checked() {
            self.check_ending()?;
            // A rank that is its own monitor prints its count of leaks here.
            self.look_in_passing(Instant::now());
        }
        self.job().begin_finalize().map_err(Error::other)?;
        let (mut quiet_since, mut vigil) = (Instant::now(), self.begin_vigil());
        loop {
            while self.step(None) {
                quiet_since = Instant::now();
            }
            self.keep_vigil(&mut vigil, &|_| Awaited::finalization());
            let mut wait = (quiet_since.elapsed() / 2).min(LONGEST_FINAL_WAIT) + Duration::from_micros(200);
            if !self.endpoint.flush() {
                self.endpoint.link().sleep(std::mem::take(&mut wait));
            }
            if self.job().all_finalizing(wait).map_err(Error::other)? {
                return Ok(());
            }
        }
    }
}

impl Deref for Access {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        // SAFETY: `acquire` found MPI running, and `finalize` removes it only when there is no other access.
        unsafe { &self.guard.as_ref().unwrap_unchecked().engine }
    }
}

impl DerefMut for Access {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        // SAFETY: as for `deref`.
        unsafe { &mut self.guard.as_mut().unwrap_unchecked().engine }
    }
}
