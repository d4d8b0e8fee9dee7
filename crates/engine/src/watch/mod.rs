//! Watches over long waits: tells the job's monitor of them, answers its questions, and hears of lost ranks.
//!
//! A wait starts out unwatched, and pays nothing. One that lasts until the next *look* is due goes on as a *vigil*, and
//! from then on can say what it waits for.
//!
//! The deep parts of a look run on a large stack. They are given the engine and not the `Access`: if its address
//! escaped, the compiler would reload it after each call on a message's path.

mod awaited;
mod line;
mod portrait;

use std::time::{Duration, Instant};

use rankwire_bootstrap::{Job, Notice};
use rankwire_diagnose::{Activity, OnDeadlock, Reporter, Site, Snapshot, Stack, Stall, on_large_stack, threads};
use rankwire_transport::LinkError;

pub use awaited::Awaited;
pub(crate) use awaited::{need_of, signature};
use line::Line;

use crate::{Access, Engine};

/// A look costs two system calls, so at this rate it is lost in the noise.
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// A rank with very long queues looks less often, to spend a tenth of its time on it, but at least this often.
const LOOK_AT_LEAST_EVERY: Duration = Duration::from_millis(500);
/// A wait is explained unasked from this age on, so that another thread can answer for it.
const EXPLAIN_AFTER: Duration = Duration::from_millis(200);
/// With the looks and the monitor's second round, a report then comes in under two seconds.
const STALL_AFTER: Duration = Duration::from_millis(800);

/// Says what a wait is for.
pub(crate) type Explain<'a> = &'a dyn Fn(&mut Engine) -> Awaited;

/// One thread's watched wait.
pub(crate) struct Vigil {
    serial: u64,
    pub next_look: Instant,
}

struct Waiter {
    serial: u64,
    thread: u32,
    since: Instant,
    stack: Option<Stack>,
    /// As of the thread's last look, with that look's time and the engine's count of moves.
    awaited: Option<(Awaited, Instant, u64)>,
}

pub(crate) struct Watch {
    line: Line,
    witness: Reporter,
    on_deadlock: OnDeadlock,
    waiters: Vec<Waiter>,
    vigils: u64,
    next_look: Instant,
    /// How many threads are in a user's reduction.
    pub callbacks: u32,
}

impl Watch {
    pub fn new(job: &Job, on_deadlock: OnDeadlock) -> Self {
        let (line, witness, next_look) =
            (Line::new(job, on_deadlock), Reporter::default(), Instant::now() + LOOK_EVERY);
        Self { line, witness, on_deadlock, waiters: Vec::new(), vigils: 0, next_look, callbacks: 0 }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        now >= self.next_look
    }

    /// While one thread keeps the looks, the others' waits must be watched too.
    pub fn wants_vigil(&self, now: Instant) -> bool {
        self.is_due(now) || !self.waiters.is_empty()
    }

    /// Whether a deadlock would be reported.
    pub fn finds_deadlocks(&self) -> bool {
        self.on_deadlock != OnDeadlock::Off && self.line.is_open()
    }

    pub fn say(&mut self, remark: &[u8]) {
        self.line.say(remark);
    }

    fn listen(&mut self) -> Option<Notice> {
        on_large_stack(|| self.line.listen())
    }

    fn tell(&mut self, stall: Option<Stall>) {
        if let Some(remark) = self.witness.update(stall) {
            self.line.say(&remark);
        }
    }
}

impl Access {
    pub(crate) fn begin_vigil(&mut self) -> Vigil {
        let (watch, since) = (self.watch(), Instant::now());
        watch.vigils += 1;
        let serial = watch.vigils;
        watch.waiters.push(Waiter { serial, thread: threads::current(), since, stack: None, awaited: None });
        Vigil { serial, next_look: watch.next_look }
    }

    pub(crate) fn end_vigil(&mut self, vigil: Vigil) {
        let watch = self.watch();
        watch.waiters.retain(|waiter| waiter.serial != vigil.serial);
        watch.tell(None);
    }

    /// Looks, if it is time to. The wait must not be over, as of the last progress.
    pub(crate) fn keep_vigil(&mut self, vigil: &mut Vigil, explain: Explain<'_>) {
        let now = Instant::now();
        if now < vigil.next_look {
            return;
        }
        let questions = self.listen(now);
        let waiters = &self.watch().waiters;
        let Some(index) = waiters.iter().position(|waiter| waiter.serial == vigil.serial) else { return };
        if !questions.is_empty() || now - waiters[index].since >= EXPLAIN_AFTER {
            let engine: &mut Engine = self;
            let awaited = on_large_stack(|| (explain(engine), now, engine.moves()));
            let waiter = &mut self.watch().waiters[index];
            waiter.stack.get_or_insert_with(Stack::here);
            waiter.awaited = Some(awaited);
        }
        let stall = self.current_stall(now);
        vigil.next_look = now + (now.elapsed() * 10).clamp(LOOK_EVERY, LOOK_AT_LEAST_EVERY);
        match questions.is_empty() {
            true => self.watch().tell(stall),
            false => self.answer(&questions, stall, None),
        }
    }

    /// The look of a call that polls and returns.
    #[cold]
    pub(crate) fn look_in_passing(&mut self, now: Instant) {
        let questions = self.listen(now);
        if !questions.is_empty() {
            self.answer(&questions, None, Some(Activity { site: Site::here().to_string(), awaits: "polling".into() }));
        }
    }

    /// Acts on the launcher's notices, and returns the monitor's questions.
    fn listen(&mut self, now: Instant) -> Vec<Vec<u8>> {
        self.watch().next_look = now + LOOK_EVERY;
        let mut questions = Vec::new();
        while let Some(notice) = self.watch().listen() {
            match notice {
                Notice::Diagnostic(question) => questions.push(question),
                Notice::Lost { rank, cause } => {
                    for peer in self.others.numbered(rank) {
                        self.endpoint.lose(peer, LinkError(cause.clone()));
                    }
                }
                _ => {}
            }
        }
        self.look_after_ties();
        self.fail_wildcards();
        questions
    }

    /// `None` unless every thread of the program has long been unable to go on.
    fn current_stall(&mut self, now: Instant) -> Option<Stall> {
        let is_shared = self.guard.is_shared();
        let (engine, watch) = self.engine_and_watch();
        let is_old = |waiter: &Waiter| now.saturating_duration_since(waiter.since) >= STALL_AFTER;
        if !watch.finds_deadlocks() || watch.callbacks > 0 || !watch.waiters.iter().all(is_old) {
            return None;
        }
        let moves = engine.moves();
        // A thread that has missed its looks is stopped, or has yet to see what has happened.
        let explanations = watch.waiters.iter().map(|waiter| {
            let (awaited, at, then) = waiter.awaited.as_ref()?;
            (*then == moves && now.saturating_duration_since(*at) <= 2 * LOOK_AT_LEAST_EVERY).then_some(awaited)
        });
        let explanations: Vec<&Awaited> = explanations.collect::<Option<_>>()?;
        let mut stall = on_large_stack(|| engine.stall(&explanations));
        if !stall.finalizing && (is_shared || engine.generalized_requests() > 0) {
            let waiting: Vec<u32> = watch.waiters.iter().map(|waiter| waiter.thread).collect();
            let switches = on_large_stack(|| threads::all_asleep_but(&waiting, crate::tracing::programs_handler))?;
            stall.moves = stall.moves.wrapping_add(switches);
        }
        Some(Stall { moves: stall.moves.wrapping_add(watch.vigils), ..stall })
    }

    fn answer(&mut self, questions: &[Vec<u8>], stall: Option<Stall>, own: Option<Activity>) {
        let (engine, watch) = self.engine_and_watch();
        on_large_stack(|| {
            let explained =
                || watch.waiters.iter().filter_map(|it| Some((it.stack.as_ref()?, &it.awaited.as_ref()?.0)));
            let activities = explained().map(|(stack, awaited)| awaited.activity(stack.site())).chain(own).collect();
            let hints = engine.hints(&explained().map(|(_, awaited)| awaited).collect::<Vec<_>>());
            let portrait = Snapshot { activities, hints, queues: engine.queues() };
            for question in questions {
                if let Some(answer) = watch.witness.answer(question, stall.clone(), portrait.clone()) {
                    watch.line.say(&answer);
                }
            }
        });
    }
}
