//! The way to the job's monitor, and the monitor itself where no `mpiexec` of ours runs it.

use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rankwire_bootstrap::relay::{Listening, Relay, Root};
use rankwire_bootstrap::{Job, SideChannel};
use rankwire_diagnose::{Action, Monitor, OnDeadlock};
use rankwire_trace::Writer;
use rankwire_trace::profile::Collector;

use crate::base::settings::{CHECK, PROFILE, PROFILE_FILE, RECORD_FILE, TRACE, TRACE_FILE};
use crate::base::{Error, Result, abort, locked};
use crate::peers::links;
use crate::tools::replay::write_note;

/// How long a rank that has finalized waits for the last of a trace, or of the counts of leaks, to pass through it.
const LAST_MESSAGES_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(crate) enum MonitorLink {
    Launcher(SideChannel),
    /// Rank 0 runs it in a thread.
    Relay(&'static Relay),
    /// A world of one with no launcher, trace or profile runs it in its own check-ins.
    Alone(&'static Mutex<OwnMonitor>),
}

/// Whether the ranks record a trace.
pub(crate) fn is_traced(job: &Job) -> bool {
    if job.side_channel().is_some() { TRACE.is_on() } else { TRACE_FILE.value().is_some() }
}

/// Whether they keep a profile.
pub(crate) fn is_profiled(job: &Job) -> bool {
    if job.side_channel().is_some() { PROFILE.is_on() } else { PROFILE_FILE.value().is_some() }
}

fn has_asked_for_tools() -> bool {
    CHECK.is_on() || [PROFILE_FILE, RECORD_FILE, TRACE_FILE].iter().any(|file| file.value().is_some())
}

impl MonitorLink {
    pub fn new(job: &Job, on_deadlock: OnDeadlock) -> Result<Self> {
        if let Some(channel) = job.side_channel() {
            return Ok(Self::Launcher(channel));
        }
        let own = || {
            let trace = TRACE_FILE.value().map(|path| Writer::create(path, job.size())).transpose();
            let profile = PROFILE_FILE.value().map(|path| Collector::create(path, job.size())).transpose();
            let (monitor, start) = (Monitor::new(job.size(), on_deadlock), Instant::now());
            trace.and_then(|trace| Ok(OwnMonitor { monitor, start, trace, profile: profile? })).map_err(Error::other)
        };
        if job.size() == 1 && !is_traced(job) && !is_profiled(job) {
            return Ok(Self::Alone(Box::leak(Box::new(Mutex::new(own()?)))));
        }
        let root = (job.rank() == 0).then(own).transpose()?.map(|own| Box::new(own) as _);
        Relay::new(job.rank(), root).map(Self::Relay).map_err(Error::other)
    }

    /// All ranks call it, once their transports have chosen their ports. What has been said so far then goes on its way.
    pub fn connect(self, job: &mut Job) -> Result<()> {
        let Self::Relay(relay) = self else { return Ok(()) };
        let (settings, is_spread) = (links::settings(job), job.description().hosts.is_spread());
        let ips = if is_spread { settings.addresses(true) } else { Ok(Vec::new()) };
        let listening =
            ips.and_then(|ips| Ok(Listening { ips, ports: settings.ports()? })).map_err(|it| it.to_string());
        relay.join(job, listening, has_asked_for_tools()).map_err(Error::other)
    }

    /// A remark that is lost leaves the rank counted as running.
    pub fn say(self, remark: &[u8]) {
        match self {
            Self::Launcher(channel) => drop(channel.send(remark)),
            Self::Relay(relay) => relay.send(remark),
            Self::Alone(own) => locked(own).hear(0, remark),
        }
    }

    /// The questions that have come, but for the launcher's, which are among its notices.
    pub fn questions(self) -> Vec<Vec<u8>> {
        let mut questions = Vec::new();
        match self {
            Self::Launcher(_) => {}
            Self::Relay(relay) => questions.extend(std::iter::from_fn(|| relay.try_receive())),
            Self::Alone(own) => _ = locked(own).act(&mut |_, question| questions.push(question.into())),
        }
        questions
    }

    /// For a rank that has passed the job's last barrier.
    pub fn close(self) {
        if let Self::Relay(relay) = self {
            relay.close(if has_asked_for_tools() { LAST_MESSAGES_WITHIN } else { Duration::ZERO });
        }
    }
}

/// The monitor in a rank, and the files of the trace and the profile.
pub(crate) struct OwnMonitor {
    monitor: Monitor,
    start: Instant,
    trace: Option<Writer>,
    profile: Option<Collector>,
}

pub(crate) fn warn(text: &str) {
    _ = std::io::stderr().write_all(format!("rankwire: {text}\n").as_bytes());
}

impl Root for OwnMonitor {
    fn hear(&mut self, rank: u32, message: &[u8]) {
        self.monitor.hear(rank, message, self.start.elapsed());
    }

    fn act(&mut self, tell: &mut dyn FnMut(u32, &[u8])) -> Option<Duration> {
        self.monitor.tick(self.start.elapsed());
        while let Some(action) = self.monitor.next_action() {
            match action {
                Action::Tell(rank, question) => tell(rank, &question),
                Action::Warn(report) => warn(&report),
                Action::Fail(report) => {
                    self.finish();
                    abort(1, &report)
                }
                Action::Trace(rank, records) => {
                    if let Some(Err(cause)) = self.trace.as_mut().map(|trace| trace.feed(rank, &records)) {
                        warn(&cause.to_string());
                        self.trace = None;
                    }
                }
                Action::Choice(rank, note) => write_note(rank, &note),
                Action::Profile(rank, totals) => {
                    if let Some(Err(cause)) = self.profile.as_mut().map(|profile| profile.feed(rank, &totals)) {
                        warn(&cause.to_string());
                    }
                }
                Action::Status(_) | Action::Crash(..) => {}
            }
        }
        self.monitor.next_deadline().map(|due| due.saturating_sub(self.start.elapsed()))
    }

    fn finish(&mut self) {
        let outcomes = [self.trace.take().map(Writer::finish), self.profile.take().map(Collector::finish)];
        outcomes.into_iter().flatten().filter_map(|outcome| outcome.err()).for_each(|cause| warn(&cause.to_string()));
    }
}
