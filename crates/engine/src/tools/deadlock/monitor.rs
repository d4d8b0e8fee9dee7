//! The way to the job's monitor.

use std::io::Write;
use std::time::Instant;

use rankwire_bootstrap::{Job, SideChannel};
use rankwire_diagnose::{Action, Monitor, OnDeadlock};

use crate::base::abort;

pub(super) enum MonitorLink {
    Launcher(SideChannel),
    /// A world of one with no launcher is its own monitor, since this moment.
    Alone(Box<Monitor>, Instant),
    /// Another launcher started the job.
    Absent,
}

impl MonitorLink {
    pub fn new(job: &Job, on_deadlock: OnDeadlock) -> Self {
        match job.side_channel() {
            Some(channel) => Self::Launcher(channel),
            None if job.size() == 1 => Self::Alone(Box::new(Monitor::new(1, on_deadlock)), Instant::now()),
            None => Self::Absent,
        }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self, Self::Absent)
    }

    pub fn say(&mut self, remark: &[u8]) {
        match self {
            // A remark that is lost leaves the rank counted as running.
            Self::Launcher(channel) => drop(channel.send(remark)),
            Self::Alone(monitor, start) => monitor.hear(0, remark, start.elapsed()),
            Self::Absent => {}
        }
    }

    /// The next question of a monitor in this process. The launcher's come among its notices.
    pub fn own_question(&mut self) -> Option<Vec<u8>> {
        let Self::Alone(monitor, start) = self else { return None };
        loop {
            monitor.tick(start.elapsed());
            match monitor.next_action()? {
                Action::Tell(_, question) => return Some(question),
                Action::Fail(report) => abort(1, &report),
                Action::Warn(report) => drop(writeln!(std::io::stderr(), "rankwire: {report}")),
                Action::Status(_) | Action::Trace(..) => {}
            }
        }
    }
}
