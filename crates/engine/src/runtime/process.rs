//! The process's one engine: its connection to the job, and the way to it.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::time::Instant;

use rankwire_bootstrap::{Job, Notice};
use rankwire_diagnose::{Need, OnDeadlock};
use rankwire_multiplexer::Multiplexer;
use rankwire_transport::LinkError;

use super::engine::{Engine, HoldsEngine};
use super::late_links::{LateLinks, StartOutcome};
use super::lifecycle::is_finalized;
use super::lock::{Exclusive, Guard};
use super::progress_thread::ProgressThread;
use super::session::SessionPartners;
use crate::base::mode::{self, Mode};
use crate::base::settings::{self, CHECK, OVERLAP};
use crate::base::{Awaited, Error, Result, System, abort, at_exit, device};
use crate::peers::links::{self, Connecting, Links};
use crate::request::Core;
use crate::tools::deadlock::{self, LongWaits, MonitorLink};
use crate::tools::last_words::{self, Remains};
use crate::tools::observer::{Duties, Observer};
use crate::tools::replay::{self, Choices};
use crate::tools::{profile, timing, trace};
use crate::wait::{Caller, Holder, Holds, LongWait, Waiting};

struct Process {
    /// Before the engine, so that it has ended when that goes.
    progress_thread: ProgressThread,
    engine: Engine<Multiplexer>,
    job: Job,
    start: StartOutcome,
    long_waits: LongWaits,
    partners: SessionPartners,
}

// SAFETY: the engine's reference counts are not atomic, but none is ever handed out, so all move together.
unsafe impl Send for Process {}

static PROCESS: Exclusive<Option<Process>> = Exclusive::new(None);
static RANK: OnceLock<u32> = OnceLock::new();

fn new_engine(
    Links { multiplexer, placement, limits }: Links,
    duties: Duties,
    choices: Option<Choices>,
) -> Engine<Multiplexer> {
    let mut engine = Engine::new::<System>(multiplexer, placement, limits);
    Observer::attach(&mut engine.core, duties, choices);
    Observer::name_transports(&mut engine.core, |link, peer| link.transport_to(peer));
    engine
}

/// Joins the job, once. Calls take a lock from then on if `is_threaded`. Unless it `is_for_session`, it waits for all ranks.
pub(super) fn start(is_threaded: bool, is_for_session: bool) -> Result<()> {
    let (began, on_deadlock) = (trace::now(), settings::on_deadlock()?);
    rankwire_cuda::watch_for_driver();
    let job = Job::greet().map_err(Error::other)?;
    let has_other_launcher = job.side_channel().is_none() && job.size() > 1;
    start_in(job, began, on_deadlock, is_threaded, is_for_session).inspect_err(|_| {
        // The other ranks wait for this one, and `srun` does not end a job because a rank has exited.
        if has_other_launcher {
            at_exit(|status| abort(status, "exited after MPI had failed to start"));
        }
    })
}

fn start_in(mut job: Job, began: u64, on_deadlock: OnDeadlock, is_threaded: bool, is_for_session: bool) -> Result<()> {
    RANK.get_or_init(|| job.rank());
    last_words::prepare(&job, inspect_remains);
    let monitor = MonitorLink::new(&job, on_deadlock)?;
    let long_waits = LongWaits::new(monitor, on_deadlock);
    let (checks, traces) = (CHECK.is_on(), deadlock::is_traced(&job));
    let (holds_sends, counts_leaks) =
        (checks && long_waits.finds_deadlocks(), CHECK.value().as_deref() == Some("leaks"));
    let compares_types = !checks && settings::compares_types();
    let duties = Duties { checks, compares_types, holds_sends, counts_leaks, traces };
    let choices = replay::join(&job, monitor)?;
    let (mut engine, late_links) = if is_for_session && job.size() > 1 {
        let connecting = job.is_introduced().then(|| Connecting::begin(&mut job, None)).transpose()?;
        let mut engine = new_engine(Links::unconnected(&job)?, duties, choices);
        engine.core.comms.withhold_world();
        (engine, Some(LateLinks { job: job.clone(), connecting, monitor }))
    } else {
        job.introduce().map_err(Error::other)?;
        let links = Connecting::begin(&mut job, None)?.finish()?;
        monitor.connect(&mut job)?;
        (new_engine(links, duties, choices), None)
    };
    let start = StartOutcome(late_links.is_none().then_some(Ok(())));
    let timed = timing::start(&job, monitor, began, &mut engine.core)?;
    let progress_thread = ProgressThread::new(OVERLAP.value().is_none() || OVERLAP.is_on());
    // SAFETY: locking is still on, and this thread cannot have got an `Access` yet.
    *unsafe { PROCESS.lock() } =
        Some(Process { progress_thread, engine, job, start, long_waits, partners: SessionPartners::default() });
    let mut mode = timed;
    mode.set(Mode::THREADED, is_threaded);
    mode.set(Mode::CHECKED, checks);
    mode::set_mode(mode);
    let outcome = match late_links {
        Some(late_links) => late_links.start(),
        // SAFETY: no other thread can know yet that MPI is running.
        None => unsafe { Access::acquire() }?.meet_parents(),
    };
    timing::leave_call();
    outcome
}

fn inspect_remains(inspect: &mut dyn FnMut(&mut dyn Remains)) {
    // SAFETY: this runs in a copy of the process, in which no other thread exists and the interrupted code never goes
    // on. If that was changing the engine, the copy may crash, which is allowed for.
    if let Some(process) = unsafe { &mut *PROCESS.as_ptr() } {
        inspect(&mut (&mut process.long_waits, &mut process.engine.core));
    }
}

/// The processors that the calling thread may run on now.
pub fn affinity() -> Result<rankwire_hardware::Affinity> {
    rankwire_hardware::Affinity::of_this_thread(world_rank().unwrap_or(0)).map_err(Error::other)
}

/// This process's rank in its job, once it has joined one.
pub fn world_rank() -> Option<u32> {
    RANK.get().copied()
}

/// Holds the process's engine for one thread.
pub struct Locked(Guard<'static, Option<Process>>);

/// The process's engine, held by one thread. Calls that wait let other threads in meanwhile.
pub type Access = Caller<Locked>;

#[cold]
fn not_running() -> Error {
    Error::other(if is_finalized() { "MPI has been finalized" } else { "MPI has not been initialized" })
}

impl Access {
    /// Takes the engine, if MPI is running.
    ///
    /// # Safety
    /// This thread must hold no other `Access`, unless inside a reduction's function or a procedure. Below
    /// `MPI_THREAD_MULTIPLE`, neither may any other thread.
    #[inline(always)]
    pub unsafe fn acquire() -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { PROCESS.lock_for_call() }.map(|guard| Self(Locked(guard))).ok_or_else(not_running)
    }

    /// Takes the engine if there is one, even while MPI does not run.
    ///
    /// # Safety
    /// As for [`Access::acquire`].
    pub(super) unsafe fn even_at_rest() -> Option<Self> {
        // SAFETY: passed on to the caller.
        Some(unsafe { PROCESS.lock() }).filter(|guard| guard.is_some()).map(|guard| Self(Locked(guard)))
    }

    /// Gives `work` the engine if that is free, and if `is_admitted` then says so.
    ///
    /// # Safety
    /// It may say so only if locking is on and stays on until this returns.
    pub(super) unsafe fn if_free<R>(
        is_admitted: impl FnOnce() -> bool,
        work: impl FnOnce(&mut Self) -> R,
    ) -> Option<R> {
        // SAFETY: passed on to the caller.
        let guard = unsafe { PROCESS.try_lock() }.filter(|guard| is_admitted() && guard.is_some())?;
        let mut access = ManuallyDrop::new(Self(Locked(guard)));
        let result = work(&mut access);
        // SAFETY: the guard is dropped only here. This is no call of the program's, so the rest of a drop is left out.
        unsafe { std::ptr::drop_in_place(&raw mut access.0.0) };
        Some(result)
    }

    /// The transports that could carry all of this job's traffic, as far as this build and the command line tell.
    pub fn transports(&mut self) -> Vec<&'static str> {
        links::candidates(&self.0.process().job)
    }

    /// The transport that reaches every rank of the job, and the adapter or interface that it has chosen here.
    pub fn describe_network(&mut self) -> String {
        self.endpoint.link().describe_network()
    }

    /// Starts afresh on another transport, to compare them in one run. All ranks call it, with nothing pending, and
    /// every id but those of the predefined communicators is void afterwards. After an error nothing has changed.
    pub fn reconnect(&mut self, transport: &str) -> Result<()> {
        if self.has_chooser() {
            return Err(Error::other("a job that changes its transport cannot be recorded or replayed"));
        }
        while !self.endpoint.flush() {
            self.progress();
        }
        let (duties, process) = (Observer::of(self).map(|it| it.duties).unwrap_or_default(), self.0.process());
        process.engine = new_engine(Connecting::begin(&mut process.job, Some(transport))?.finish()?, duties, None);
        profile::attach(&mut process.engine.core);
        Ok(())
    }

    /// Closes the links for good. MPI must no longer run.
    pub(super) fn disconnect(mut self) {
        // With no links, no address will be needed. A launcher that is not told will say so itself.
        let _ = self.0.process().job.leave();
        *self.0.0 = None;
    }
}

impl Drop for Locked {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.as_ref().is_some_and(|process| process.engine.core.requests.may_need_progress) {
            self.review_duty();
        }
    }
}

impl Locked {
    /// Puts the progress thread on duty, or takes it off, as the work that a call leaves demands.
    #[inline(never)]
    fn review_duty(&mut self) {
        let Process { engine: Engine { core, .. }, progress_thread: thread, .. } = self.process();
        // A trace puts all that happens inside some call, and a GPU's context belongs to the program's thread.
        let may_overlap = !mode::mode().contains(Mode::TRACED) && !device::is_in_use();
        let has_work = core.needs_progress();
        let wants_duty = thread.wants_duty(has_work, may_overlap, || core.peers.ranks_per_core());
        core.requests.may_need_progress = wants_duty;
        thread.count_call();
        match (wants_duty, thread.is_on_duty()) {
            (true, false) => {
                self.0.admit_progress_thread();
                self.process().progress_thread.begin_duty();
            }
            (false, true) => thread.end_duty(),
            _ => {}
        }
    }

    #[inline(always)]
    fn process(&mut self) -> &mut Process {
        // SAFETY: `acquire` found MPI running, and `disconnect` removes it only when there is no other access.
        unsafe { self.0.as_mut().unwrap_unchecked() }
    }

    /// Loses the ranks that the launcher says are dead, and returns its monitor's questions.
    fn read_notices(&mut self) -> Vec<Vec<u8>> {
        let (Process { engine: Engine { core, .. }, job, .. }, mut questions) = (self.process(), Vec::new());
        while let Some(notice) = job.side_channel().and_then(|channel| channel.try_receive()) {
            match notice {
                Notice::Diagnostic(question) => questions.push(question),
                Notice::Lost { rank, cause } => {
                    let lost = core.peers.others.numbered(rank);
                    lost.into_iter().for_each(|peer| core.endpoint.lose(peer, LinkError(cause.clone())));
                }
                _ => {}
            }
        }
        questions
    }
}

impl Holder for Locked {
    type Link = Multiplexer;
    type Platform = System;

    #[inline(always)]
    fn core(&self) -> &Core<Multiplexer> {
        // SAFETY: as for `process`.
        unsafe { &self.0.as_ref().unwrap_unchecked().engine.core }
    }

    #[inline(always)]
    fn core_and_waiting(&mut self) -> (&mut Core<Multiplexer>, &mut Waiting) {
        let engine = self.engine();
        (&mut engine.core, &mut engine.waiting)
    }

    #[inline(always)]
    fn is_shared(&self) -> bool {
        self.0.is_shared()
    }

    #[inline(always)]
    fn is_contended(&self) -> bool {
        self.0.is_contended()
    }

    fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.0.unlocked(work)
    }

    fn start_progress_thread(&mut self) -> Result<Box<dyn Any>> {
        let Process { engine: Engine { core, .. }, progress_thread, .. } = self.process();
        core.requests.may_need_progress = true;
        progress_thread.serve_windows(core.peers.ranks_per_core())
    }

    fn reach_job(access: &mut Access) -> Result<()> {
        let explain =
            |_: &mut Access| Awaited::new(Need::Nothing, "every rank, to call MPI_Init or MPI_Session_init".into());
        access.wait_until(explain, |access| access.0.process().start.0.clone())
    }

    #[cold]
    #[inline(never)]
    fn check_in(access: &mut Access, wait: Option<&mut LongWait<'_, Self>>) {
        let now = Instant::now();
        if let Some(wait) = &wait {
            access.0.process().long_waits.add(wait.serial, now);
            if now < wait.next_check_in {
                return;
            }
        }
        access.waiting().checked_in(now);
        let questions = rankwire_diagnose::on_large_stack(|| access.0.read_notices());
        access.look_after_connections();
        access.react_to_losses();
        deadlock::check_in(access, wait, questions, now);
    }

    fn long_wait_ended(&mut self, serial: u64) {
        self.process().long_waits.remove(serial);
    }
}

impl HoldsEngine for Locked {
    #[inline(always)]
    fn engine(&mut self) -> &mut Engine<Multiplexer> {
        &mut self.process().engine
    }
}

macro_rules! parts {
    ($($field:ident: $part:ty),*) => {$(
        impl Holds<$part> for Locked {
            fn part(&mut self) -> (&mut $part, &mut Core<Multiplexer>) {
                let process = self.process();
                (&mut process.$field, &mut process.engine.core)
            }
        }
    )*};
}

parts!(job: Job, start: StartOutcome, long_waits: LongWaits, partners: SessionPartners);
