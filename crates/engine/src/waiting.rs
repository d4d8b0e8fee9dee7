//! How a rank waits: it spins, then yields, then sleeps.

use std::thread;
use std::time::{Duration, Instant};

use rankwire_protocol::TransferId;
use rankwire_transport::Transport;

use crate::watch::Explain;
use crate::{Access, Awaited, Engine};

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
/// The launcher's questions do not wake a sleeper, so this is how long they may wait.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// A thread that shares the engine cannot sleep in the transport, so it naps for this part of its wait so far.
const NAP_DIVISOR: u32 = 32;
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(5);
/// A program that polls may have work of its own, so on a crowded host it yields only once in this many polls.
const POLLS_A_YIELD: u32 = 8;
/// One wait in this many is not blind. After a context switch every instruction runs cold, so a blind wait took a
/// fifth off a short allreduce of 8 ranks on 2 cores.
const WAITS_A_LOOK: u32 = 16;
/// Most waits on a crowded host are over after so many yields.
const UNTIMED_YIELDS: u32 = 3;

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

    /// Whether this rank can give up its core for a while with no look at its links or the clock. It cannot every time,
    /// or it would never find that yielding has become dear.
    #[inline(always)]
    pub(crate) fn may_yield_blindly(&mut self) -> bool {
        self.may_yield_untimed() && self.running.is_empty() && !self.endpoint.is_busy()
    }

    /// The same, for one that still polls its links.
    #[inline(always)]
    fn may_yield_untimed(&mut self) -> bool {
        self.turns = self.turns.wrapping_add(1);
        self.crowded && !self.guard.is_shared() && self.sleeps_owed == 0 && !self.turns.is_multiple_of(WAITS_A_LOOK)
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
            self.watch().callbacks += 1;
            let result = self.guard.unlocked(move || job.run());
            self.watch().callbacks -= 1;
            self.chore_done(key, result);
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
            let now = self.idleness.glance();
            if self.idleness.waited >= PULL_AFTER {
                self.endpoint.pull();
            }
            if self.watch().is_due(now) {
                self.look_in_passing(now);
                self.tell_of_polling(now);
            }
            if self.crowded || self.guard.is_shared() {
                self.give_way();
            }
        }
    }

    /// Makes progress until `ready` gives something. If that takes long, `explain` is asked now and then what it is
    /// that must happen, which is all that a blocking call needs to do to appear in reports.
    pub fn wait_until<R>(
        &mut self,
        explain: impl Fn(&mut Engine) -> Awaited,
        mut ready: impl FnMut(&mut Engine) -> Option<R>,
    ) -> R {
        self.endpoint.link().flush();
        let mut result = self.wait_briefly(|_| None, &mut ready);
        if result.is_none() {
            self.wait_watched(&explain, &mut |engine| {
                result = ready(engine);
                result.is_some()
            });
        }
        result.expect("a watched wait ends only when it is over")
    }

    /// Makes progress until `ready` gives something, or until the wait should be [watched](Self::wait_watched).
    #[inline(always)]
    pub(crate) fn wait_briefly<R>(
        &mut self,
        awaited: impl Fn(&Engine) -> Option<TransferId>,
        ready: impl FnMut(&mut Engine) -> Option<R>,
    ) -> Option<R> {
        self.wait_with(&mut Idleness::default(), None, awaited, ready)
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn wait_watched(&mut self, explain: Explain<'_>, is_over: &mut dyn FnMut(&mut Engine) -> bool) {
        let (mut vigil, mut idleness) = (self.begin_vigil(), Idleness::default());
        while self.wait_with(&mut idleness, Some(vigil.next_look), |_| None, |it| is_over(it).then_some(())).is_none() {
            self.keep_vigil(&mut vigil, explain);
        }
        self.end_vigil(vigil);
    }

    /// Gives up at `next_look`, or with none when the process's next look is due.
    #[inline(always)]
    fn wait_with<R>(
        &mut self,
        idleness: &mut Idleness,
        next_look: Option<Instant>,
        awaited: impl Fn(&Engine) -> Option<TransferId>,
        mut ready: impl FnMut(&mut Engine) -> Option<R>,
    ) -> Option<R> {
        loop {
            if let Some(result) = ready(self) {
                return Some(result);
            }
            if self.guard.is_contended() {
                self.give_way();
            }
            if self.step(awaited(self)) {
                *idleness = Idleness::default();
            } else {
                std::hint::spin_loop();
                idleness.polls = idleness.polls.wrapping_add(1);
                let is_early = self.crowded && idleness.polls <= UNTIMED_YIELDS && idleness.since.is_none();
                if is_early && self.may_yield_untimed() {
                    thread::yield_now();
                    continue;
                }
                let core_is_wanted = self.crowded || self.threads_aside > 0;
                if (core_is_wanted || idleness.waited >= YIELD_AFTER || idleness.polls.is_multiple_of(POLLS_A_GLANCE))
                    && !self.rest(idleness, next_look)
                {
                    return None;
                }
            }
        }
    }

    #[cold]
    fn give_way(&mut self) {
        self.threads_aside += 1;
        self.guard.unlocked(thread::yield_now);
        self.threads_aside -= 1;
    }

    /// Says `false`, and does not rest, if it is time for a look.
    #[inline(never)]
    fn rest(&mut self, idleness: &mut Idleness, next_look: Option<Instant>) -> bool {
        let now = idleness.glance();
        if next_look.map_or_else(|| self.watch().wants_vigil(now), |next_look| now >= next_look) {
            return false;
        }
        let waited = idleness.waited;
        let gives_way = self.crowded || self.guard.is_shared() || waited >= YIELD_AFTER;
        let sleep_after = if self.crowded { CROWDED_SLEEP_AFTER } else { SLEEP_AFTER };
        if waited >= PULL_AFTER && self.endpoint.pull() {
            *idleness = Idleness::default();
        } else if (waited >= sleep_after || (gives_way && self.sleeps_owed > 0)) && !self.endpoint.awaits_device() {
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
            } else {
                self.turns = self.turns.wrapping_add(1);
                self.stay_near_home();
            }
        }
        true
    }
}
