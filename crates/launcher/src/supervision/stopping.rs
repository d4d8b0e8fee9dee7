//! A job that a signal has told to stop: how long its ranks have left, with no I/O and no clock of its own.

use crate::processes::signals::{self, Sender};
use crate::supervision::verdict::Verdict;
use std::time::{Duration, Instant};

/// What Slurm and Kubernetes leave between SIGTERM and SIGKILL.
pub const GRACE_PERIOD: Duration = Duration::from_secs(30);
/// What is left of it once `mpiexec` has been killed. The job must not outlive that by more than 1 s.
const WITHOUT_MPIEXEC: Duration = Duration::from_millis(600);
/// Signals closer together than this are one request: `timeout` sends its own to a process and then to its group.
const SAME_REQUEST: Duration = Duration::from_millis(300);
/// How long a job may take to stop before the user is told what it waits for.
const SILENT_WAIT: Duration = Duration::from_secs(1);

pub struct Stopping {
    signal: i32,
    /// The host whose agent got the signal, if `mpiexec` did not.
    host: Option<String>,
    /// When the ranks are killed.
    deadline: Instant,
    /// When to say so, until that is done.
    note_due: Option<Instant>,
    /// When each sender was first heard from. One Ctrl-C comes from the terminal, and again from the guard.
    heard: Vec<(Sender, Instant)>,
}

impl Stopping {
    pub fn new(signal: i32, host: Option<String>, grace: Duration, now: Instant) -> Self {
        Self { signal, host, deadline: now + grace, note_due: Some(now + SILENT_WAIT), heard: Vec::new() }
    }

    /// Takes each signal to `mpiexec`, the first included. A second request ends the wait.
    pub fn hear(&mut self, sender: Sender, now: Instant) {
        match self.heard.iter().find(|(known, _)| *known == sender) {
            _ if sender == Sender::DeadGuard => self.deadline = self.deadline.min(now + WITHOUT_MPIEXEC),
            Some((_, first)) if now >= *first + SAME_REQUEST => self.deadline = self.deadline.min(now),
            Some(_) => {}
            None => self.heard.push((sender, now)),
        }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn note_due(&self) -> Option<Instant> {
        self.note_due
    }

    /// What to tell a user who is kept waiting. Given only once.
    pub fn note(&mut self, now: Instant) -> Option<String> {
        let due = self.note_due.take_if(|due| now >= *due).filter(|_| now < self.deadline)?;
        let (left, signal) = ((self.deadline - due).as_secs_f64().ceil(), signals::describe(self.signal));
        Some(format!("the ranks have {left} s more to act on {signal}; a second signal kills them now"))
    }

    pub fn verdict(&self) -> Verdict {
        let mut verdict = Verdict::stopped_by(self.signal);
        verdict.messages[0].extend(self.host.as_ref().map(|host| format!(", sent to its agent on {host}")));
        verdict
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When the ranks are killed, given when each signal came. All in milliseconds.
    fn killed_at(signals: &[(u64, Sender)]) -> u128 {
        let start = Instant::now();
        let mut stopping = Stopping::new(libc::SIGTERM, None, GRACE_PERIOD, start);
        signals.iter().for_each(|&(time, sender)| stopping.hear(sender, start + Duration::from_millis(time)));
        (stopping.deadline() - start).as_millis()
    }

    #[test]
    fn one_request_that_arrives_several_times_leaves_the_whole_grace_period() {
        assert_eq!(killed_at(&[(0, Sender::Terminal), (900, Sender::Guard)]), 30_000);
        assert_eq!(killed_at(&[(0, Sender::Guard), (1, Sender::Other), (2, Sender::Guard)]), 30_000);
    }

    #[test]
    fn a_second_request_or_the_death_of_mpiexec_cuts_it_short() {
        assert_eq!(killed_at(&[(0, Sender::Terminal), (1, Sender::Guard), (500, Sender::Terminal)]), 500);
        assert_eq!(killed_at(&[(0, Sender::Guard), (2000, Sender::DeadGuard)]), 2600);
    }
}
