//! The rank's side of `--trace`: the calls that its threads are in, and the way of their records to the monitor.

use std::cell::Cell;
use std::sync::{LazyLock, Mutex};
use std::time::{Instant, SystemTime};

use rankwire_diagnose::{Reporter, Site};
use rankwire_trace::{Call, Entered, Recorder};

use super::deadlock::MonitorLink;
use crate::base::locked;
use crate::base::settings::CHECK;

/// A call that a thread is in. Its beginning is recorded only when it must be, as its arguments become known late.
struct Span {
    began: u64,
    call: Call,
    site: Option<&'static Site>,
    entered: Option<Entered>,
    /// How many times it must be left.
    depth: u32,
}

struct Tracer {
    recorder: Recorder,
    /// By thread, the outermost first.
    spans: Vec<Vec<Span>>,
    is_paused: bool,
    /// A trace has no use for a site's callers, but `--check` has.
    find_site: fn() -> &'static Site,
}

static TRACER: Mutex<Option<Tracer>> = Mutex::new(None);

thread_local! {
    static THREAD: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Nanoseconds since 1970, on a clock that never steps.
pub(crate) fn now() -> u64 {
    static START: LazyLock<(SystemTime, Instant)> = LazyLock::new(|| (SystemTime::now(), Instant::now()));
    (START.0.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default() + START.1.elapsed()).as_nanos() as u64
}

fn with_tracer<R>(work: impl FnOnce(&mut Tracer) -> R) -> Option<R> {
    locked(&TRACER).as_mut().map(work)
}

impl Tracer {
    fn thread(&mut self) -> usize {
        let thread = THREAD.get().unwrap_or(self.spans.len());
        THREAD.set(Some(thread));
        self.spans.resize_with(self.spans.len().max(thread + 1), Vec::new);
        thread
    }

    /// Records the beginnings of a thread's calls, of those that began before `time`.
    fn begin(&mut self, thread: usize, time: u64) {
        for span in self.spans[thread].iter_mut().filter(|span| span.began < time) {
            span.entered.get_or_insert_with(|| self.recorder.begin(span.began, thread as u32, span.call));
        }
    }

    fn open(&mut self, name: Option<&str>, began: Option<u64>) {
        let (site, thread) = ((!self.is_paused).then(self.find_site), self.thread());
        let mut call = Call::new(self.recorder.name(name.or(site.and_then(|site| site.call)).unwrap_or("a call")));
        call.site = site.map(|site| self.recorder.name(site.place));
        self.spans[thread].push(Span { began: began.unwrap_or_else(now), call, site, entered: None, depth: 1 });
    }

    fn close(&mut self, thread: usize) {
        self.begin(thread, u64::MAX);
        if let Some(entered) = self.spans[thread].pop().and_then(|span| span.entered) {
            self.recorder.end(now(), entered);
        }
    }
}

/// Starts to trace, with the call that initializes MPI, which `began` then and must still be left.
pub(super) fn start(monitor: MonitorLink, began: u64, ranks_per_core: u32) {
    let mut recorder = Recorder::new(move |chunk| monitor.say(&Reporter::trace(chunk)));
    recorder.shares_core(ranks_per_core);
    let find_site = if CHECK.is_on() { Site::here } else { Site::innermost };
    let mut tracer = Tracer { recorder, spans: Vec::new(), is_paused: false, find_site };
    tracer.open(None, Some(began));
    *locked(&TRACER) = Some(tracer);
}

/// Ends this thread's calls, and the trace.
pub(super) fn stop() {
    if let Some(mut tracer) = locked(&TRACER).take() {
        let thread = tracer.thread();
        (0..tracer.spans[thread].len()).for_each(|_| tracer.close(thread));
        tracer.recorder.flush();
    }
}

/// Sends all records, and those of calls that began before `time`. Says whether the trace goes on.
pub(super) fn flush(time: u64) -> bool {
    let flush = |tracer: &mut Tracer| {
        (0..tracer.spans.len()).for_each(|thread| tracer.begin(thread, time));
        tracer.recorder.flush();
    };
    with_tracer(flush).is_some()
}

/// Begins a call of the C library.
pub(super) fn enter(name: &str) {
    with_tracer(|tracer| tracer.open(Some(name), None));
}

/// Begins a call unless the thread is in one. [`leave`] must follow.
pub(super) fn hold() {
    with_tracer(|tracer| {
        let thread = tracer.thread();
        match tracer.spans[thread].last_mut() {
            Some(span) => span.depth += 1,
            None => tracer.open(None, None),
        }
    });
}

pub(super) fn leave() {
    with_tracer(|tracer| {
        let thread = tracer.thread();
        match tracer.spans[thread].last_mut() {
            Some(Span { depth: depth @ 2.., .. }) => *depth -= 1,
            _ => tracer.close(thread),
        }
    });
}

/// Resumes or pauses it.
pub(super) fn set_on(is_on: bool) {
    with_tracer(|tracer| {
        (0..tracer.spans.len()).for_each(|thread| tracer.begin(thread, u64::MAX));
        tracer.is_paused = !is_on;
        if is_on { tracer.recorder.resume(now()) } else { tracer.recorder.pause(now()) }
    });
}

/// The site of the call that this thread is in, if the trace has found it already.
pub(crate) fn site() -> Option<&'static Site> {
    let thread = THREAD.get()?;
    with_tracer(|tracer| tracer.spans[thread].last()?.site)?
}

/// Gives this thread's call its arguments, unless it has some.
pub(crate) fn describe(communicator: &str, peer: Option<i32>, tag: Option<i32>, bytes: Option<usize>) {
    with_tracer(|tracer| {
        let thread = tracer.thread();
        if let Some(Span { call, entered: None, .. }) = tracer.spans[thread].last_mut() {
            (call.peer, call.tag, call.bytes) = (peer, tag, bytes.map(|bytes| bytes as u64));
            call.communicator = Some(tracer.recorder.name(communicator));
            tracer.begin(thread, u64::MAX);
        }
    });
}

/// Has `write` record something inside this thread's call, given the thread's number.
pub(crate) fn record(write: impl FnOnce(&mut Recorder, u32)) {
    with_tracer(|tracer| {
        let thread = tracer.thread();
        tracer.begin(thread, u64::MAX);
        write(&mut tracer.recorder, thread as u32);
    });
}
