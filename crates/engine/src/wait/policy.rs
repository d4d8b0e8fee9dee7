//! How a rank waits: it spins, then yields, then sleeps.

use std::time::{Duration, Instant};

use rankwire_protocol::TransferId;
use rankwire_transport::Transport;

use super::core_use::CoreUse;
use super::{CHECK_IN_EVERY, Caller, Explain, Holder, LongWait};
use crate::base::hooks::Event;
use crate::base::{Awaited, Platform};

/// While spinning, the clock is read once in this many polls, as it costs several of them.
const POLLS_PER_CLOCK_READ: u32 = 128;
/// After this much silence a sender counts as away, and its long messages are fetched without it. An attentive one
/// answers in a microsecond or two.
const PULL_AFTER: Duration = Duration::from_micros(40);
/// Past this, the microsecond that a yield adds to the wait is under 1% of it.
const YIELD_AFTER: Duration = Duration::from_micros(200);
/// The same with more ranks than cores, while the core is free. It is what a rank that wakes may lose, once.
const CROWDED_YIELD_AFTER: Duration = Duration::from_micros(10);
/// Waking a sleeper takes tens of microseconds, again under 1% of a wait this long.
const SLEEP_AFTER: Duration = Duration::from_millis(10);
/// With more ranks than cores, each yielding rank takes time from the working ones.
const CROWDED_SLEEP_AFTER: Duration = Duration::from_millis(2);
/// A yield this long went to something that kept its whole time slice. A sleeper would have been let back in when its
/// message came, so the next waits sleep instead.
const SLOW_YIELD: Duration = Duration::from_millis(2);
const SLEEPS_PER_SLOW_YIELD: u32 = 64;
/// The launcher's questions do not wake a sleeper, so this is how long they may wait.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// A thread that shares the engine cannot sleep in the transport, so it naps for this part of its wait so far.
const NAP_DIVISOR: u32 = 32;
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(5);
/// A program that polls may have work of its own, so on a shared core it yields only once in this many polls.
const POLLS_PER_YIELD: u32 = 8;
/// On a crowded host's free core it still yields once in this many, to find out whether the core is wanted.
const POLLS_PER_TRIAL_YIELD: u32 = 2048;
/// On a shared core one yield in this many is timed. After a context switch every instruction runs cold, so not reading
/// the clock took a fifth off a short allreduce of 8 ranks on 2 cores.
const YIELDS_PER_TIMED: u32 = 16;
/// Most waits on a shared core are over after so many yields.
const UNTIMED_YIELDS: u32 = 3;
/// Moving to the preferred core takes tens of microseconds, and this many yields take milliseconds.
const YIELDS_PER_MOVE: u32 = 256;
/// How often a shared slot is read before the links are polled: for about a microsecond, longer than it takes to cross
/// between cores.
const SLOT_SPINS: u32 = 64;
/// The same on a shared core, where one turn of every rank is usually enough.
const SLOT_YIELDS: u32 = 4;
/// So many unexpected messages in one poll come from a sender that runs ahead.
const FLOOD: u64 = 16;
/// With nothing of its own pending, a rank still empties its rings once in this many such calls.
const CALLS_PER_POLL: u32 = 16;

/// How long nothing has moved.
#[derive(Default)]
struct Idleness {
    polls: u32,
    /// Their count at the last check-in.
    polls_at_check_in: u32,
    since: Option<Instant>,
    /// As of the last reading of the clock.
    waited: Duration,
}

impl Idleness {
    fn update(&mut self, now: Instant) {
        self.waited = now - *self.since.get_or_insert(now);
    }
}

/// What the policy remembers from one wait to the next.
pub struct Waiting {
    /// Of calls that poll and return.
    idleness: Idleness,
    /// The yields since this rank last moved to its preferred core.
    yields: u32,
    /// Only a job with more ranks than cores asks.
    core_use: CoreUse,
    /// How many waiting threads have yielded, and may need the core of the one that polls.
    threads_aside: u32,
    unpolled_calls: u32,
    /// The endpoint's count of them, at the last look for a flood.
    early_arrivals: u64,
    /// How many times to sleep in place of a yield.
    sleeps_owed: u32,
    next_check_in: Instant,
    /// How many long waits there are now, and how many there have been.
    long_waits: (u32, u64),
    /// How many threads are in the program's callbacks.
    in_callbacks: u32,
}

impl Waiting {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            idleness: Idleness::default(),
            yields: 0,
            core_use: CoreUse::default(),
            threads_aside: 0,
            unpolled_calls: 0,
            early_arrivals: 0,
            sleeps_owed: 0,
            next_check_in: now + CHECK_IN_EVERY,
            long_waits: (0, 0),
            in_callbacks: 0,
        }
    }

    /// Notes a check-in, and says when the next is due.
    pub(crate) fn checked_in(&mut self, now: Instant) -> Instant {
        self.next_check_in = now + CHECK_IN_EVERY;
        self.next_check_in
    }

    /// Whether some thread is running the program's code from inside a call.
    pub(crate) fn is_in_callback(&self) -> bool {
        self.in_callbacks > 0
    }

    /// How many calls have polled in vain since one did not.
    pub(crate) fn fruitless_polls(&self) -> u32 {
        self.idleness.polls
    }

    /// The current call has polled, or soon must.
    #[inline(always)]
    pub(crate) fn count_as_polled(&mut self) {
        self.unpolled_calls = 0;
    }
}

/// How long a rank may watch shared memory without making progress. It is [returned](Caller::return_patience) after use.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    reads: u32,
    /// Between two reads it gives up its core, and has done that so often.
    yields: Option<u32>,
}

impl Patience {
    /// Whether the rank has its core to itself.
    #[inline(always)]
    pub fn spins(&self) -> bool {
        self.reads == SLOT_SPINS
    }

    /// Calls `read` until it gives something, or patience runs out.
    #[inline(always)]
    pub fn watch<P: Platform, R>(&mut self, mut read: impl FnMut() -> Option<R>) -> Option<R> {
        for _ in 0..self.reads {
            if let Some(found) = read() {
                return Some(found);
            }
            if let Some(yields) = &mut self.yields {
                *yields += 1;
                P::yield_now();
            } else {
                P::spin();
            }
        }
        None
    }

    /// The same for a `read` that spins by itself if it is told to.
    #[inline(always)]
    pub fn watch_by<P: Platform, R>(&mut self, mut read: impl FnMut(bool) -> Option<R>) -> Option<R> {
        for _ in 0..SLOT_YIELDS {
            let found = read(self.spins());
            let (None, Some(yields)) = (&found, &mut self.yields) else { return found };
            *yields += 1;
            P::yield_now();
        }
        None
    }
}

impl<H: Holder> Caller<H> {
    /// Whether other ranks may be waiting for this one's core.
    #[inline(always)]
    pub(crate) fn shares_core(&mut self) -> bool {
        self.peers.is_crowded() && !self.waiting().core_use.is_free()
    }

    /// Whether watching shared memory for a moment would hold up no task, thread or rank.
    #[inline(always)]
    pub(crate) fn may_spin(&mut self) -> bool {
        !self.shares_core() && !self.requests.has_running_tasks() && !self.0.is_contended()
    }

    /// On a shared core a rank does not watch longer every time, or it would never find that yielding has become slow.
    #[inline(always)]
    pub(crate) fn patience(&mut self) -> Patience {
        let is_free = !self.requests.has_running_tasks() && !self.0.is_contended();
        match self.shares_core() {
            false if is_free => Patience { reads: SLOT_SPINS, yields: None },
            true if is_free && self.is_next_yield_untimed() && !self.endpoint.is_busy() => {
                Patience { reads: SLOT_YIELDS, yields: Some(0) }
            }
            _ => Patience { reads: 1, yields: None },
        }
    }

    /// Counts its yields.
    #[inline(always)]
    pub(crate) fn return_patience(&mut self, patience: Patience) {
        if let Some(yields @ 1..) = patience.yields {
            let waiting = self.waiting();
            waiting.yields = waiting.yields.wrapping_add(1);
            (0..yields).for_each(|_| waiting.core_use.count_yield(H::Platform::context_switches));
        }
    }

    #[inline(always)]
    fn is_next_yield_untimed(&mut self) -> bool {
        let (is_shared, waiting) = (self.0.is_shared(), self.waiting());
        !is_shared && waiting.sleeps_owed == 0 && !waiting.yields.wrapping_add(1).is_multiple_of(YIELDS_PER_TIMED)
    }

    /// For a shared core.
    #[inline(always)]
    fn may_yield_untimed(&mut self) -> bool {
        let (is_untimed, waiting) = (self.is_next_yield_untimed(), self.waiting());
        waiting.yields = waiting.yields.wrapping_add(1);
        waiting.core_use.count_yield(H::Platform::context_switches);
        is_untimed
    }

    /// For a call that may find its work done without polling. A loop of those must still move what else is pending.
    #[inline(always)]
    pub(crate) fn keep_progress(&mut self) {
        let (core, waiting) = self.0.core_and_waiting();
        waiting.unpolled_calls = waiting.unpolled_calls.wrapping_add(1);
        let is_due = waiting.unpolled_calls.is_multiple_of(CALLS_PER_POLL);
        if is_due || core.endpoint.is_busy() || core.requests.has_running_tasks() {
            self.progress();
        }
    }

    /// The same for a call whose latency matters more than that of other transfers.
    #[inline(always)]
    pub(crate) fn keep_progress_now_and_then(&mut self) {
        let (core, waiting) = self.0.core_and_waiting();
        waiting.unpolled_calls = waiting.unpolled_calls.wrapping_add(core.endpoint.is_busy().into());
        if core.requests.has_running_tasks() || waiting.unpolled_calls >= CALLS_PER_POLL {
            waiting.unpolled_calls = 0;
            self.progress();
        }
    }

    /// Moves everything that can move, and says whether anything did.
    #[inline(never)]
    pub fn progress(&mut self) -> bool {
        self.step(None)
    }

    #[inline(always)]
    fn step(&mut self, awaited: Option<TransferId>) -> bool {
        self.step_as(awaited, true)
    }

    #[inline(always)]
    fn step_as(&mut self, awaited: Option<TransferId>, may_be_observed: bool) -> bool {
        let moved = self.advance_as(awaited, may_be_observed);
        if self.requests.has_callbacks() {
            self.run_callbacks();
            return true;
        }
        moved
    }

    #[inline(never)]
    fn run_callbacks(&mut self) {
        while let Some(callback) = self.requests.next_callback() {
            self.waiting().in_callbacks += 1;
            let conclude = self.0.unlocked(callback);
            self.waiting().in_callbacks -= 1;
            conclude(self);
        }
    }

    /// Makes progress once and returns, as the test calls and nonblocking probes must. Says whether anything moved.
    #[inline]
    pub fn poll(&mut self) -> bool {
        self.poll_as(true)
    }

    /// The same, for a caller that has found that there is no tool.
    #[inline]
    pub(crate) fn poll_unobserved(&mut self) -> bool {
        self.poll_as(false)
    }

    #[inline(always)]
    fn poll_as(&mut self, may_be_observed: bool) -> bool {
        let (moved, idleness) = (self.step_as(None, may_be_observed), &mut self.waiting().idleness);
        if moved {
            *idleness = Idleness::default();
            return true;
        }
        idleness.polls = idleness.polls.wrapping_add(1);
        let (polls, recent_polls) = (idleness.polls, idleness.polls.wrapping_sub(idleness.polls_at_check_in));
        if polls.is_multiple_of(POLLS_PER_YIELD)
            && (polls.is_multiple_of(POLLS_PER_CLOCK_READ)
                || recent_polls <= POLLS_PER_CLOCK_READ
                || self.shares_core()
                || self.0.is_shared())
        {
            self.rest_between_polls();
        }
        false
    }

    #[inline(never)]
    fn rest_between_polls(&mut self) {
        let (now, idleness) = (H::Platform::now(), &mut self.waiting().idleness);
        idleness.update(now);
        if idleness.waited >= PULL_AFTER {
            self.endpoint.pull();
        }
        if now >= self.waiting().next_check_in {
            H::check_in(self, None);
            self.report(Event::Polling(now));
            // The next poll comes here too, so a program that sleeps between its polls checks in at each.
            let idleness = &mut self.waiting().idleness;
            idleness.polls = idleness.polls.wrapping_add(POLLS_PER_YIELD - 1);
            idleness.polls_at_check_in = idleness.polls;
        }
        let is_trial = self.peers.is_crowded() && self.waiting().idleness.polls.is_multiple_of(POLLS_PER_TRIAL_YIELD);
        if is_trial || self.shares_core() || self.0.is_shared() {
            self.give_way();
        }
    }

    /// Makes progress until `ready` gives something. If that takes long, `explain` is asked now and then what it is
    /// that must happen, which is all that a blocking call needs to do to appear in reports.
    pub fn wait_until<R>(
        &mut self,
        explain: impl Fn(&mut Self) -> Awaited,
        ready: impl FnMut(&mut Self) -> Option<R>,
    ) -> R {
        self.endpoint.link().flush();
        self.wait_on(|_| None, explain, ready)
    }

    /// Like [`Self::wait_until`], but polls the peer of the `awaited` transfer first.
    pub(crate) fn wait_on<R>(
        &mut self,
        awaited: impl Fn(&Self) -> Option<TransferId>,
        explain: impl Fn(&mut Self) -> Awaited,
        mut ready: impl FnMut(&mut Self) -> Option<R>,
    ) -> R {
        let mut result = self.wait_briefly(awaited, &mut ready);
        if result.is_none() {
            self.wait_long(&explain, &mut |caller| {
                result = ready(caller);
                result.is_some()
            });
        }
        result.expect("a long wait ends only when it is over")
    }

    /// Makes progress until `ready` gives something, or until the wait must go on as a [long one](Self::wait_long).
    #[inline(always)]
    pub(crate) fn wait_briefly<R>(
        &mut self,
        awaited: impl Fn(&Self) -> Option<TransferId>,
        ready: impl FnMut(&mut Self) -> Option<R>,
    ) -> Option<R> {
        self.wait_with(&mut Idleness::default(), None, awaited, ready)
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn wait_long(&mut self, explain: Explain<'_, H>, is_over: &mut dyn FnMut(&mut Self) -> bool) {
        self.as_long_wait(explain, |caller, wait| {
            let mut idleness = Idleness::default();
            loop {
                H::check_in(caller, Some(wait));
                let until = Some(wait.next_check_in);
                if caller.wait_with(&mut idleness, until, |_| None, |it| is_over(it).then_some(())).is_some() {
                    return;
                }
            }
        });
    }

    /// Runs `wait`, which must check in now and then.
    pub(crate) fn as_long_wait<R>(
        &mut self,
        explain: Explain<'_, H>,
        wait: impl FnOnce(&mut Self, &mut LongWait<'_, H>) -> R,
    ) -> R {
        let Waiting { long_waits: (now, ever), next_check_in, .. } = self.waiting();
        (*now, *ever) = (*now + 1, *ever + 1);
        let mut long = LongWait { serial: *ever, next_check_in: *next_check_in, explain };
        let result = wait(self, &mut long);
        self.waiting().long_waits.0 -= 1;
        self.0.long_wait_ended(long.serial);
        result
    }

    /// Gives up at `until`, or with none when the next check-in is due.
    #[inline(always)]
    fn wait_with<R>(
        &mut self,
        idleness: &mut Idleness,
        until: Option<Instant>,
        awaited: impl Fn(&Self) -> Option<TransferId>,
        mut ready: impl FnMut(&mut Self) -> Option<R>,
    ) -> Option<R> {
        loop {
            if let Some(result) = ready(self) {
                return Some(result);
            }
            if self.0.is_contended() {
                self.give_way();
            }
            if self.step(awaited(self)) {
                *idleness = Idleness::default();
                if self.peers.is_crowded() {
                    self.give_way_if_flooded();
                }
                continue;
            }
            H::Platform::spin();
            idleness.polls = idleness.polls.wrapping_add(1);
            let shares_core = self.shares_core();
            if shares_core && idleness.polls <= UNTIMED_YIELDS && idleness.since.is_none() && self.may_yield_untimed() {
                H::Platform::yield_now();
                continue;
            }
            let core_is_wanted = shares_core || self.waiting().threads_aside > 0;
            if (core_is_wanted || idleness.waited >= YIELD_AFTER || idleness.polls.is_multiple_of(POLLS_PER_CLOCK_READ))
                && !self.rest(idleness, until)
            {
                return None;
            }
        }
    }

    /// Senders that run ahead would keep a rank busy storing their messages, while the one that it awaits gets no turn.
    #[inline(never)]
    fn give_way_if_flooded(&mut self) {
        let arrivals = self.endpoint.early_arrivals();
        let before = std::mem::replace(&mut self.waiting().early_arrivals, arrivals);
        if arrivals - before >= FLOOD && self.shares_core() {
            self.give_way();
        }
    }

    /// Offers the engine to other threads, and the core to other processes.
    #[cold]
    pub(crate) fn give_way(&mut self) {
        self.waiting().threads_aside += 1;
        self.0.unlocked(H::Platform::yield_now);
        self.waiting().threads_aside -= 1;
        if self.peers.is_crowded() {
            self.waiting().core_use.count_yield(H::Platform::context_switches);
        }
    }

    /// Says `false`, and does not rest, if it is time to check in.
    #[inline(never)]
    fn rest(&mut self, idleness: &mut Idleness, until: Option<Instant>) -> bool {
        let (now, is_shared, is_crowded) = (H::Platform::now(), self.0.is_shared(), self.peers.is_crowded());
        idleness.update(now);
        let (waited, waiting) = (idleness.waited, self.waiting());
        // While one thread's long wait makes the check-ins, the others' waits must be known to them too.
        if until.map_or(now >= waiting.next_check_in || waiting.long_waits.0 > 0, |until| now >= until) {
            return false;
        }
        let gives_way = is_shared
            || match is_crowded {
                true => !waiting.core_use.is_free() || waited >= CROWDED_YIELD_AFTER,
                false => waited >= YIELD_AFTER,
            };
        let sleeps = waited >= if is_crowded { CROWDED_SLEEP_AFTER } else { SLEEP_AFTER }
            || (gives_way && waiting.sleeps_owed > 0);
        if waited >= PULL_AFTER && self.endpoint.pull() {
            *idleness = Idleness::default();
        } else if sleeps && !self.endpoint.awaits_device() {
            self.waiting().sleeps_owed = self.waiting().sleeps_owed.saturating_sub(1);
            match is_shared {
                true => self.0.unlocked(|| H::Platform::sleep((waited / NAP_DIVISOR).clamp(SHORTEST_NAP, LONGEST_NAP))),
                false if self.with_chooser(|it, _| it.explores()) == Some(true) => {
                    self.endpoint.link().sleep(LONGEST_NAP)
                }
                false => self.endpoint.link().sleep(LONGEST_SLEEP),
            }
        } else if gives_way {
            self.give_way();
            self.learn_from_yield(H::Platform::now() - now);
        }
        true
    }

    fn learn_from_yield(&mut self, took: Duration) {
        let (core, waiting) = self.0.core_and_waiting();
        if took >= SLOW_YIELD {
            waiting.sleeps_owed = SLEEPS_PER_SLOW_YIELD;
            return;
        }
        waiting.yields = waiting.yields.wrapping_add(1);
        if core.peers.is_crowded() && !waiting.core_use.is_free() && waiting.yields >= YIELDS_PER_MOVE {
            waiting.yields = 0;
            let (place, ranks) = core.peers.place_on_host();
            H::Platform::return_to_preferred_core(place, ranks, core.peers.cores());
        }
    }
}
