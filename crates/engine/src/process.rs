//! The process's one engine: its connection to the job, and the way to it.

use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rankwire_bootstrap::Job;
use rankwire_transport::Transport;

use crate::exclusive::{Exclusive, Guard};
use crate::lifecycle::{is_finalized, open_sessions};
use crate::mode::{self, Mode};
use crate::observer::Duties;
use crate::request::Work;
use crate::session::Company;
use crate::settings::{self, CHECK, TRACE};
use crate::watch::Watch;
use crate::{Awaited, Engine, Error, ErrorClass, Result, links, tracing};

/// How long a finalizing rank may leave a peer that still needs it unanswered.
const LONGEST_FINAL_WAIT: Duration = Duration::from_millis(20);

/// The same for a rank whose other threads use sessions meanwhile, and so cannot sleep in the launcher's barrier.
const SHARED_FINAL_NAP: Duration = Duration::from_millis(1);

pub(crate) struct Process {
    engine: Engine,
    job: Job,
    watch: Watch,
    company: Company,
    /// The job's last barrier is behind.
    has_left: bool,
}

// SAFETY: the engine's reference counts are not atomic, but none is ever handed out, so all move together.
unsafe impl Send for Process {}

static PROCESS: Exclusive<Option<Process>> = Exclusive::new(None);
static RANK: OnceLock<u32> = OnceLock::new();

/// Joins the job and connects to its ranks, once. Calls take a lock from then on if `is_threaded`.
pub(crate) fn start(is_threaded: bool) -> Result<()> {
    let (began, on_deadlock) = (tracing::now(), settings::on_deadlock()?);
    rankwire_cuda::watch_for_driver();
    let mut job = Job::join().map_err(Error::other)?;
    RANK.get_or_init(|| job.rank());
    let (mut engine, watch) = (links::connect(&mut job, None)?, Watch::new(&job, on_deadlock));
    let (checks, trace) = (CHECK.is_on(), job.side_channel().filter(|_| TRACE.is_on()));
    let (holds_sends, counts_leaks) = (checks && watch.finds_deadlocks(), CHECK.value().as_deref() == Some("leaks"));
    engine.start_observing(Duties { checks, holds_sends, counts_leaks, traces: trace.is_some() });
    trace.map_or(Ok(()), |channel| tracing::start(channel, began))?;
    // SAFETY: locking is still on, and this thread cannot have got an `Access` yet.
    *unsafe { PROCESS.lock() } = Some(Process { engine, job, watch, company: Company::default(), has_left: false });
    let mut mode = Mode::empty();
    mode.set(Mode::THREADED, is_threaded);
    mode.set(Mode::TRACED, trace.is_some());
    mode::set_mode(mode);
    // SAFETY: no other thread can know yet that MPI is running.
    unsafe { Access::acquire() }?.meet_parents()
}

/// This process's rank in its job, once it has joined one.
pub fn world_rank() -> Option<u32> {
    RANK.get().copied()
}

/// Ends the whole job with `code`, saying `message` once.
pub fn abort(code: i32, message: &str) -> ! {
    tracing::linger();
    rankwire_diagnose::on_large_stack(|| rankwire_bootstrap::abort(code, message))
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
    /// [`crate::ThreadLevel::Multiple`], neither may any other thread.
    #[inline(always)]
    pub unsafe fn acquire() -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { PROCESS.lock_for_call() }.map(|guard| Self { guard }).ok_or_else(not_running)
    }

    /// Takes the engine if there is one, even while MPI does not run.
    ///
    /// # Safety
    /// As for [`Access::acquire`].
    pub(crate) unsafe fn even_at_rest() -> Option<Self> {
        // SAFETY: passed on to the caller.
        Some(unsafe { PROCESS.lock() }).filter(|guard| guard.is_some()).map(|guard| Self { guard })
    }

    /// Takes the engine if it is free, for the helper.
    ///
    /// # Safety
    /// Locking must stay on while the access lives.
    pub(crate) unsafe fn for_helper() -> Option<Self> {
        // SAFETY: passed on to the caller.
        unsafe { PROCESS.try_lock() }.filter(|guard| guard.is_some()).map(|guard| Self { guard })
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

    pub(crate) fn company(&mut self) -> &mut Company {
        &mut self.process().company
    }

    pub(crate) fn has_left_job(&mut self) -> bool {
        self.process().has_left
    }

    /// Parts from other jobs, and takes this one's last barrier unless it is behind. The job's own links stay open.
    pub(crate) fn leave_job(&mut self) -> Result<()> {
        // A session may have made new connections since the barrier.
        self.leave_other_jobs();
        if self.has_left_job() {
            return Ok(());
        }
        let ended = self.serve_until_all_finalize();
        tracing::stop();
        mode::end_tracing();
        self.process().has_left = true;
        ended
    }

    /// Whether progress would touch none of the program's memory.
    pub(crate) fn is_at_rest(&self) -> bool {
        let is_idle = |&key| self.tasks.get(key).is_none_or(|task| matches!(task.work, Work::Observing));
        self.endpoint.pending().next().is_none() && self.running.iter().all(is_idle)
    }

    /// Closes the links for good. MPI must no longer run.
    pub(crate) fn disconnect(mut self) {
        *self.guard = None;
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
            let mut wait = Duration::ZERO;
            if self.guard.is_shared() && open_sessions() > 0 {
                self.endpoint.flush();
                self.look_in_passing(Instant::now());
                self.guard.unlocked(|| std::thread::sleep(SHARED_FINAL_NAP));
            } else {
                self.keep_vigil(&mut vigil, &|_| Awaited::finalization());
                wait = (quiet_since.elapsed() / 2).min(LONGEST_FINAL_WAIT) + Duration::from_micros(200);
                if !self.endpoint.flush() {
                    self.endpoint.link().sleep(std::mem::take(&mut wait));
                }
            }
            if self.job().all_finalizing(wait).map_err(Error::other)? {
                self.end_vigil(vigil);
                return Ok(());
            }
        }
    }
}

impl Deref for Access {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        // SAFETY: `acquire` found MPI running, and `disconnect` removes it only when there is no other access.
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
