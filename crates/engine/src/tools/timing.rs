//! Tells `--trace` and `--profile` where each call begins and ends.
//!
//! A call of the C library lasts from [`enter_call`] to [`leave_call`]. Any other lasts for as long as it holds the
//! engine, and has the name that the stack gives, so a new one has nothing to do.

use std::time::Duration;

use rankwire_bootstrap::Job;

use super::deadlock::{MonitorLink, is_profiled, is_traced};
use super::survival::{self, SEND_EVERY};
use super::{profile, trace};
use crate::base::mode::{self, Mode, mode};
use crate::base::{Error, Result, before_abort};
use crate::request::{Core, Link};

/// Starts whichever of the two the job has asked for, and says which. The call that initializes MPI `began` then,
/// and lasts until [`leave_call`].
pub(crate) fn start<T: Link>(job: &Job, monitor: MonitorLink, began: u64, core: &mut Core<T>) -> Result<Mode> {
    let (mut started, ranks_per_core) = (Mode::empty(), core.peers.ranks_per_core());
    if is_traced(job) {
        trace::start(monitor, began, ranks_per_core);
        started |= Mode::TRACED;
    }
    if is_profiled(job) {
        profile::start(monitor, job.size(), ranks_per_core);
        profile::attach(core);
        started |= Mode::PROFILED;
    }
    if !started.is_empty() {
        before_abort(|| survival::linger());
        survival::ensure(send).map_err(|cause| {
            Error::other(format_args!("cannot start the thread that sends the trace or the profile: {cause}"))
        })?;
    }
    Ok(started)
}

fn send(is_ending: bool) -> Option<Duration> {
    let trace = trace::flush(trace::now().saturating_sub(SEND_EVERY.as_nanos() as u64)).then_some(SEND_EVERY);
    trace.into_iter().chain(profile::send(is_ending)).min()
}

/// Ends this thread's calls, the trace and the profile.
pub(crate) fn stop() {
    mode::end_timing();
    trace::stop();
    profile::stop();
    survival::wake();
}

/// Whether MPI is running and no call is traced or profiled, so that [`enter_call`] would do nothing.
#[inline(always)]
pub fn is_running_untraced() -> bool {
    !mode().intersects(Mode::DOWN.union(Mode::TIMED))
}

/// Begins a call in the trace and the profile, if there are any.
#[inline(always)]
pub fn enter_call(name: &'static str) {
    let mode = mode();
    if mode.contains(Mode::TRACED) {
        trace::enter(name);
    }
    if mode.contains(Mode::PROFILED) {
        profile::enter(Some(name));
    }
}

/// Ends this thread's innermost call in them.
#[inline(always)]
pub fn leave_call() {
    if mode().intersects(Mode::TIMED) {
        leave();
    }
}

/// Begins a call unless the thread is in one. [`leave`] must follow.
#[inline(always)]
pub(crate) fn hold(mode: Mode) {
    if mode.contains(Mode::TRACED) {
        trace::hold();
    }
    if mode.contains(Mode::PROFILED) {
        profile::enter(None);
    }
}

/// It cannot unwind, which keeps the callers' short paths free of landing pads.
#[cold]
#[inline(never)]
pub(crate) extern "C" fn leave() {
    let mode = mode();
    if mode.contains(Mode::PROFILED) {
        profile::leave();
    }
    if mode.contains(Mode::TRACED) {
        trace::leave();
    }
}

/// Pauses or resumes this rank's trace and profile, if there are any: `MPI_Pcontrol`.
pub fn set_tracing(is_on: bool) {
    trace::set_on(is_on);
    profile::set_on(is_on);
}
