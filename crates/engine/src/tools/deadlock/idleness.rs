//! Finds out whether a rank has long done nothing but wait or poll, while nothing has moved.
//!
//! Polling is told from computing by the processor time that the program's threads use outside the kernel.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use rankwire_diagnose::IDLE_AFTER;
use rankwire_diagnose::threads::Usage;

use crate::request::{Core, Link};

/// How often a rank looks whether anything has moved.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// And once nothing has, how often it compares its use of the processor, which the kernel counts in steps of 10 ms.
const MEASURE_EVERY: Duration = Duration::from_secs(2);
const COUNTING_ERROR: Duration = Duration::from_millis(20);
/// A rank that stays out of MPI for longer is doing something else, even if it takes no processor time.
const LONGEST_ABSENCE: Duration = Duration::from_secs(3);
/// What a loop may spend on a poll besides the engine's work. One in Python takes 0.2 to 0.5 microseconds.
const LOOP_PER_POLL: Duration = Duration::from_micros(1);
/// The whole of a call that polls takes up to this many times as long as the engine's work.
const CALL_PER_ADVANCE: u32 = 3;
/// What a thread may spend each time that it wakes, with cold caches.
const PER_SLEEP: Duration = Duration::from_micros(50);

struct Quiet {
    since: Instant,
    /// As of the last look, and the polls since.
    usage: Usage,
    polls: u32,
}

pub(super) struct Idleness {
    next_look: Instant,
    last_check_in: Instant,
    /// The policy's count of fruitless polls then.
    poll_count: u32,
    /// The engine's state at the last look.
    mark: u64,
    quiet: Option<Quiet>,
    is_idle: bool,
}

/// What a check-in knows of the rank.
pub(super) struct Observation<'a> {
    pub now: Instant,
    pub poll_count: u32,
    /// The threads in long waits, and how many such waits there have been.
    pub waiting: (&'a [u32], u64),
    /// It has a window, in whose shared memory an access leaves no trace, or a GPU, which may be busy.
    pub may_work_unseen: bool,
    /// Look now, however recent the last look is.
    pub is_asked: bool,
}

/// Changes whenever a message or a collective begins, ends or takes a step. `None` while data are on their way.
fn mark<T: Link>(core: &Core<T>, waiting: (&[u32], u64)) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (core.moves(), waiting).hash(&mut hasher);
    core.routes().for_each(|(_, collectives)| collectives.hash(&mut hasher));
    for (peer, traffic) in core.endpoint.traffic() {
        if traffic.busy {
            return None;
        }
        // The other frames include those by which `--check` says that a rank polls.
        if (traffic.sent[0], traffic.received[0]) != (0, 0) {
            (peer.0, traffic.sent[0], traffic.received[0]).hash(&mut hasher);
        }
    }
    Some(hasher.finish())
}

/// How long a round of progress takes that finds nothing. The least of a few trials leaves out interruptions.
fn time_to_advance<T: Link>(core: &mut Core<T>) -> Duration {
    const ROUNDS: u32 = 8;
    let trial = |_| {
        let start = Instant::now();
        (0..ROUNDS).for_each(|_| _ = core.advance(None));
        start.elapsed() / ROUNDS
    };
    (0..4).map(trial).min().unwrap_or_default()
}

impl Quiet {
    fn goes_on<T: Link>(&self, core: &mut Core<T>, usage: &Usage, may_work_unseen: bool) -> bool {
        let polling = match self.polls {
            0 => Duration::ZERO,
            _ if may_work_unseen => return false,
            polls => (LOOP_PER_POLL + time_to_advance(core) * CALL_PER_ADVANCE) * polls,
        };
        let sleeps = u32::try_from(usage.sleeps.saturating_sub(self.usage.sleeps)).unwrap_or(u32::MAX);
        (&usage.threads, usage.disk_blocks) == (&self.usage.threads, self.usage.disk_blocks)
            && usage.user_time.saturating_sub(self.usage.user_time) <= polling + PER_SLEEP * sleeps + COUNTING_ERROR
    }
}

impl Idleness {
    pub fn new(now: Instant) -> Self {
        Self { next_look: now + LOOK_EVERY, last_check_in: now, poll_count: 0, mark: 0, quiet: None, is_idle: false }
    }

    /// If the rank is idle, a number that stays the same until something moves.
    pub fn state(&self) -> Option<u64> {
        self.is_idle.then_some(self.mark)
    }

    pub fn reset(&mut self) {
        (self.quiet, self.is_idle) = (None, false);
    }

    /// `expects_news` says whether something that the rank waits for may happen with no rank's help.
    pub fn check_in<T: Link>(
        &mut self,
        core: &mut Core<T>,
        seen: Observation<'_>,
        expects_news: impl FnOnce(&mut Core<T>) -> bool,
    ) {
        let Observation { now, poll_count, waiting, may_work_unseen, is_asked } = seen;
        if now.saturating_duration_since(std::mem::replace(&mut self.last_check_in, now)) > LONGEST_ABSENCE {
            self.reset();
        }
        // The count starts again when anything arrives.
        let polls = poll_count.checked_sub(std::mem::replace(&mut self.poll_count, poll_count)).unwrap_or(poll_count);
        self.quiet.iter_mut().for_each(|quiet| quiet.polls = quiet.polls.saturating_add(polls));
        if now < self.next_look && !(is_asked && self.is_idle) {
            return;
        }
        let (earlier, quiet) = (self.mark, self.quiet.take());
        (self.next_look, self.is_idle) = (now + LOOK_EVERY, false);
        let Some(mark) = mark(core, waiting) else { return };
        self.mark = mark;
        let Some(mut usage) = (mark == earlier).then(|| Usage::of_all_but(waiting.0)).flatten() else { return };
        let since = quiet.filter(|quiet| quiet.goes_on(core, &usage, may_work_unseen)).map_or(now, |quiet| quiet.since);
        if now.saturating_duration_since(since) >= IDLE_AFTER {
            self.is_idle = !expects_news(core);
            // That was none of the program's work.
            usage = Usage::of_all_but(waiting.0).unwrap_or(usage);
        }
        (self.next_look, self.quiet) = (now + MEASURE_EVERY, Some(Quiet { since, usage, polls: 0 }));
    }
}
