//! How a rank waits: it spins, then yields, then sleeps.

use std::thread;
use std::time::{Duration, Instant};

use rankwire_protocol::TransferId;
use rankwire_transport::Transport;

use crate::{Access, Engine};

/// While spinning, the clock is read once in this many polls, as it costs several of them.
const POLLS_A_GLANCE: u32 = 128;
/// After this much silence a sender counts as away, and its long messages are fetched without it. An attentive one
/// answers in a microsecond or two.
const PULL_AFTER: Duration = Duration::from_micros(40);
/// Past this, the microsecond that a yield adds to the wait is under 1% of it.
const YIELD_AFTER: Duration = Duration::from_micros(200);
/// Waking a sleeper takes tens of microseconds, again under 1% of a wait this long.
const SLEEP_AFTER: Duration = Duration::from_millis(10);
/// With more ranks than cores, each yielding rank takes time from the working ones.
const CROWDED_SLEEP_AFTER: Duration = Duration::from_millis(2);
/// A yield this long went to something that kept its whole time slice. A sleeper would have been let back in when its
/// message came, so the next waits sleep instead.
const DEAR_YIELD: Duration = Duration::from_millis(2);
const SLEEPS_A_DEAR_YIELD: u32 = 64;
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// A thread that shares the engine cannot sleep in the transport, so it naps for this part of its wait so far.
const NAP_DIVISOR: u32 = 32;
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(5);
/// A program that polls may have work of its own, so on a crowded host it yields only once in this many polls.
const POLLS_A_YIELD: u32 = 8;

/// With nothing of its own pending, a rank still empties its rings once in this many such calls.
const CALLS_A_POLL: u32 = 16;

/// How long nothing has moved.
#[derive(Default)]
pub(crate) struct Idleness {
    polls: u32,
    since: Option<Instant>,
    /// As of the last glance at the clock.
    waited: Duration,
}

impl Idleness {
    fn glance(&mut self) -> Instant {
        let now = Instant::now();
        self.waited = now - *self.since.get_or_insert(now);
        now
    }
}

impl Access {
    /// Whether this rank can watch one place for a few microseconds without holding anything up.
    #[inline(always)]
    pub(crate) fn may_spin(&self) -> bool {
        !self.crowded && self.running.is_empty() && !self.guard.is_contended()
    }

    /// For a call that may find its work done without polling. A loop of those must still move what else is pending.
    #[inline(always)]
    pub(crate) fn keep_progress(&mut self) {
        self.unpolled_calls = self.unpolled_calls.wrapping_add(1);
        if self.endpoint.is_busy() || !self.running.is_empty() || self.unpolled_calls.is_multiple_of(CALLS_A_POLL) {
            self.step_aside();
        }
    }

    #[inline(never)]
    fn step_aside(&mut self) {
        self.step(None);
    }

    /// One round of progress; says whether anything moved.
    #[inline(always)]
    pub(crate) fn step(&mut self, awaited: Option<TransferId>) -> bool {
        let moved = self.advance(awaited);
        if !self.jobs.is_empty() {
            self.run_jobs();
            return true;
        }
        moved
    }

    #[inline(never)]
    fn run_jobs(&mut self) {
        while let Some((key, job)) = self.jobs.pop_front() {
            let result = self.guard.unlocked(move || job.run());
            self.job_done(key, result);
        }
    }

    /// Makes progress once and returns, as the test calls and nonblocking probes must.
    #[inline(never)]
    pub fn poll(&mut self) {
        if self.step(None) {
            self.idleness = Idleness::default();
            return;
        }
        self.idleness.polls = self.idleness.polls.wrapping_add(1);
        if self.idleness.polls.is_multiple_of(POLLS_A_YIELD) {
            if self.endpoint.may_pull() {
                self.idleness.glance();
                if self.idleness.waited >= PULL_AFTER {
                    self.endpoint.pull();
                }
            }
            if self.crowded || self.guard.is_shared() {
                self.give_way();
            }
        }
    }

    /// Makes progress until `ready` gives something.
    pub fn wait_until<R>(&mut self, ready: impl FnMut(&mut Engine) -> Option<R>) -> R {
        self.endpoint.link().flush();
        self.wait_with(|_| None, ready)
    }

    #[inline(always)]
    pub(crate) fn wait_with<R>(
        &mut self,
        awaited: impl Fn(&Engine) -> Option<TransferId>,
        mut ready: impl FnMut(&mut Engine) -> Option<R>,
    ) -> R {
        let mut idleness = Idleness::default();
        loop {
            if let Some(result) = ready(self) {
                return result;
            }
            if self.guard.is_contended() {
                self.give_way();
            }
            if self.step(awaited(self)) {
                idleness = Idleness::default();
            } else {
                std::hint::spin_loop();
                idleness.polls = idleness.polls.wrapping_add(1);
                if self.crowded || idleness.waited >= YIELD_AFTER || idleness.polls.is_multiple_of(POLLS_A_GLANCE) {
                    self.rest(&mut idleness);
                }
            }
        }
    }

    #[cold]
    fn give_way(&mut self) {
        self.guard.unlocked(thread::yield_now);
    }

    #[inline(never)]
    fn rest(&mut self, idleness: &mut Idleness) {
        let now = idleness.glance();
        let waited = idleness.waited;
        let gives_way = self.crowded || self.guard.is_shared() || waited >= YIELD_AFTER;
        let sleep_after = if self.crowded { CROWDED_SLEEP_AFTER } else { SLEEP_AFTER };
        if waited >= PULL_AFTER && self.endpoint.pull() {
            *idleness = Idleness::default();
        } else if waited >= sleep_after || (gives_way && self.sleeps_owed > 0) {
            self.sleeps_owed = self.sleeps_owed.saturating_sub(1);
            if self.guard.is_shared() {
                self.guard.unlocked(|| thread::sleep((waited / NAP_DIVISOR).clamp(SHORTEST_NAP, LONGEST_NAP)));
            } else {
                self.endpoint.link().sleep(LONGEST_SLEEP);
            }
        } else if gives_way {
            self.give_way();
            if now.elapsed() >= DEAR_YIELD {
                self.sleeps_owed = SLEEPS_A_DEAR_YIELD;
            }
        }
    }
}
