//! Tells the job's monitor of long waits, and answers its questions.
//!
//! A short wait pays nothing. One that lasts until a check-in is listed here, and from then on is asked what it waits
//! for. The deep parts of that run on a large stack, as the program's may be a small one.

mod idleness;
mod monitor;
mod state;

use std::time::{Duration, Instant};

use rankwire_diagnose::{
    Activity, OnDeadlock, Reporter, Resolver, Site, Snapshot, Stack, Stall, on_large_stack, threads,
};

use idleness::{Idleness, Observation};
pub(crate) use monitor::{MonitorLink, is_profiled, is_traced, warn};
pub(crate) use state::stall;

use super::observer::Observer;
use super::survival::programs_handler;
use crate::base::{Awaited, device};
use crate::request::{Core, Link};
use crate::rma::Windows;
use crate::wait::{CHECK_IN_EVERY, Caller, Holds, LongWait};

/// A rank with very long queues checks in less often, to spend a tenth of its time on it, but at least this often.
const CHECK_IN_AT_LEAST_EVERY: Duration = Duration::from_millis(500);
/// A wait is explained unasked from this age on, so that another thread can answer for it.
const EXPLAIN_AFTER: Duration = Duration::from_millis(200);
/// With the check-ins and the monitor's second round, a report then comes in under two seconds.
const STALL_AFTER: Duration = Duration::from_millis(800);

/// A thread in a long wait.
struct Waiter {
    serial: u64,
    thread: u32,
    since: Instant,
    stack: Option<Stack>,
    /// As of the thread's last check-in, with the time of that and the engine's count of moves.
    awaited: Option<(Awaited, Instant, u64)>,
}

/// This rank's side of the search for deadlocks.
pub struct LongWaits {
    monitor: MonitorLink,
    reporter: Reporter,
    on_deadlock: OnDeadlock,
    waiters: Vec<Waiter>,
    /// How many there have been.
    begun: u64,
    idleness: Idleness,
}

impl LongWaits {
    pub(crate) fn new(monitor: MonitorLink, on_deadlock: OnDeadlock) -> Self {
        let idleness = Idleness::new(Instant::now());
        Self { monitor, reporter: Reporter::default(), on_deadlock, waiters: Vec::new(), begun: 0, idleness }
    }

    /// Whether a deadlock would be reported.
    pub(crate) fn finds_deadlocks(&self) -> bool {
        self.on_deadlock != OnDeadlock::Off
    }

    /// For a rank that has passed the job's last barrier.
    pub(crate) fn close(&self) {
        self.monitor.close();
    }

    pub(crate) fn tell_leaks(&mut self, leaks: String) {
        self.monitor.say(&Reporter::leaks(leaks));
    }

    /// Lists this thread's wait, unless it is listed.
    pub(crate) fn add(&mut self, serial: u64, since: Instant) {
        if self.waiters.iter().all(|waiter| waiter.serial != serial) {
            self.begun += 1;
            self.waiters.push(Waiter { serial, thread: threads::current(), since, stack: None, awaited: None });
        }
    }

    pub(crate) fn remove(&mut self, serial: u64) {
        self.waiters.retain(|waiter| waiter.serial != serial);
        self.tell(None);
        self.idleness.reset();
        self.tell_idleness();
    }

    fn tell_idleness(&mut self) {
        if let Some(remark) = self.reporter.update_idle(self.idleness.state()) {
            self.monitor.say(&remark);
        }
    }

    fn threads(&self) -> Vec<u32> {
        self.waiters.iter().map(|waiter| waiter.thread).collect()
    }

    fn tell(&mut self, stall: Option<Stall>) {
        if let Some(remark) = self.reporter.update(stall) {
            self.monitor.say(&remark);
        }
    }

    /// `None` unless every thread of the program has long been unable to go on.
    fn current_stall<T: Link>(&self, core: &mut Core<T>, now: Instant, is_shared: bool) -> Option<Stall> {
        let is_old = |waiter: &Waiter| now.saturating_duration_since(waiter.since) >= STALL_AFTER;
        if !self.finds_deadlocks() || !self.waiters.iter().all(is_old) || Observer::holds_receives(core) {
            return None;
        }
        let moves = core.moves();
        // A thread that has missed its check-ins is stopped, or has yet to see what has happened.
        let explanations = self.waiters.iter().map(|waiter| {
            let (awaited, at, then) = waiter.awaited.as_ref()?;
            (*then == moves && now.saturating_duration_since(*at) <= 2 * CHECK_IN_AT_LEAST_EVERY).then_some(awaited)
        });
        let mut stall = stall(core, &explanations.collect::<Option<Vec<_>>>()?);
        if !stall.finalizing && (is_shared || core.generalized_requests() > 0) {
            stall.moves = stall.moves.wrapping_add(threads::all_asleep_but(&self.threads(), programs_handler)?);
        }
        Some(Stall { moves: stall.moves.wrapping_add(self.begun), ..stall })
    }

    fn explained(&self) -> impl Iterator<Item = (&Waiter, &Stack, &Awaited)> {
        self.waiters.iter().filter_map(|waiter| Some((waiter, waiter.stack.as_ref()?, &waiter.awaited.as_ref()?.0)))
    }

    /// `own` is what this thread does, unless it is in a long wait.
    fn snapshot<T: Link>(
        &self,
        core: &Core<T>,
        own: Option<Activity>,
        mut site: impl FnMut(&Stack) -> &'static Site,
    ) -> Snapshot {
        let activities = self.explained().map(|(_, stack, awaited)| awaited.activity(site(stack))).chain(own).collect();
        let hints = state::hints(core, &Vec::from_iter(self.explained().map(|(.., awaited)| awaited)));
        Snapshot { activities, hints, queues: state::queues(core) }
    }

    /// For a thread that a signal has interrupted with this `stack`, in MPI or not.
    pub(super) fn snapshot_when_interrupted<T: Link>(&self, core: &Core<T>, thread: u32, stack: &Stack) -> Snapshot {
        let mut resolver = Resolver::default();
        let own = self.explained().all(|(waiter, ..)| waiter.thread != thread).then(|| match resolver.site(stack) {
            site @ Site { call: None, .. } => {
                Activity { site: format!("the program at {}", site.place), ..site.activity(String::new()) }
            }
            site => site.activity(String::new()),
        });
        self.snapshot(core, own, |stack| resolver.site(stack))
    }

    fn answer<T: Link>(&mut self, core: &Core<T>, questions: &[Vec<u8>], stall: Option<Stall>, own: Option<Activity>) {
        let snapshot = self.snapshot(core, own, Stack::site);
        for question in questions {
            if let Some(answer) = self.reporter.answer(question, stall.clone(), snapshot.clone()) {
                self.monitor.say(&answer);
            }
        }
    }
}

/// Tells the monitor when the rank has become idle, or no longer is.
fn watch_idleness<H: Holds<LongWaits> + Holds<Windows>>(caller: &mut Caller<H>, now: Instant, is_asked: bool) {
    let (poll_count, is_in_callback) = (caller.waiting().fruitless_polls(), caller.waiting().is_in_callback());
    let may_work_unseen = caller.has_windows() || device::is_in_use();
    let (waits, core) = caller.part::<LongWaits>();
    if !waits.finds_deadlocks() {
        return;
    }
    let (threads, LongWaits { waiters, idleness, begun, .. }) = (waits.threads(), &mut *waits);
    let ends_by_itself = |waiter: &Waiter| {
        waiter.awaited.as_ref().is_none_or(|(awaited, ..)| !awaited.is_final && awaited.need.ends_by_itself())
    };
    let expects_news = |core: &mut Core<H::Link>| match () {
        () if is_in_callback || core.peers.others.has_unwatched() || Observer::holds_receives(core) => true,
        () if waiters.is_empty() => core.explain_pending().need.ends_by_itself(),
        () => waiters.iter().any(ends_by_itself),
    };
    idleness.check_in(
        core,
        Observation { now, poll_count, waiting: (&threads, *begun), may_work_unseen, is_asked },
        expects_news,
    );
    waits.tell_idleness();
}

/// The check-in of a `wait` that is listed and not over, or else of a call that polls. `questions` are the launcher's.
pub(crate) fn check_in<H: Holds<LongWaits> + Holds<Windows>>(
    caller: &mut Caller<H>,
    wait: Option<&mut LongWait<'_, H>>,
    mut questions: Vec<Vec<u8>>,
    now: Instant,
) {
    let waits = caller.part::<LongWaits>().0;
    on_large_stack(|| questions.extend(waits.monitor.questions()));
    on_large_stack(|| watch_idleness(caller, now, !questions.is_empty()));
    let (waits, core) = caller.part::<LongWaits>();
    let Some(wait) = wait else {
        if !questions.is_empty() {
            on_large_stack(|| {
                let pending = core.explain_pending().words();
                let awaits =
                    if pending.is_empty() { "polling".into() } else { format!("polling; pending is {pending}") };
                waits.answer(core, &questions, None, Some(Site::here().activity(awaits)));
            });
        }
        return;
    };
    let Some(index) = waits.waiters.iter().position(|waiter| waiter.serial == wait.serial) else { return };
    if !questions.is_empty() || now - waits.waiters[index].since >= EXPLAIN_AFTER {
        let awaited = on_large_stack(|| ((wait.explain)(caller), now, caller.moves()));
        let waiter = &mut caller.part::<LongWaits>().0.waiters[index];
        waiter.stack.get_or_insert_with(Stack::here);
        waiter.awaited = Some(awaited);
    }
    let (is_shared, is_in_callback) = (caller.0.is_shared(), caller.waiting().is_in_callback());
    let (waits, core) = caller.part::<LongWaits>();
    let stall = if is_in_callback { None } else { on_large_stack(|| waits.current_stall(core, now, is_shared)) };
    wait.next_check_in = now + (now.elapsed() * 10).clamp(CHECK_IN_EVERY, CHECK_IN_AT_LEAST_EVERY);
    match questions.is_empty() {
        true => waits.tell(stall),
        false => on_large_stack(|| waits.answer(core, &questions, stall, None)),
    }
}
