//! The life of a job: start the ranks, wait for events, and end it.

use crate::control::{Control, Event};
use crate::options::Options;
use crate::output::Output;
use crate::signals::{self, Notice, Signals};
use crate::verdict::{Ending, Rank, Verdict, judge};
use crate::{binding, descendants, spawn};
use anyhow::{Context, Result};
use rankwire_bootstrap::abort_status;
use rankwire_bootstrap::wire::{Description, Message};
use rankwire_diagnose::{Action, Monitor, OnDeadlock};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Signal, WaitOptions};
use std::io::ErrorKind;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// After a failure, how long the other ranks may run on: programs often abort on every rank but explain on one.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// How long a dying rank's wrapper has to report its status, or a rank to act on SIGTERM. A job must end within 1 s.
const LAST_CHANCE: Duration = Duration::from_millis(600);
/// How long what the ranks leave behind, such as a `tee`, has to finish by itself once the job is over.
const LINGER: Duration = Duration::from_secs(1);

enum Phase {
    Running,
    /// `suspects` are the ranks that had failed at the instant when the first failure was noticed.
    Failing {
        since: Instant,
        suspects: Vec<usize>,
    },
    Stopping {
        since: Instant,
        signal: Signal,
    },
    /// Every rank has ended.
    Lingering {
        since: Instant,
    },
}

struct Supervisor<'a> {
    signals: &'a Signals,
    control: Control,
    ranks: Vec<Rank>,
    phase: Phase,
    finalized: bool,
    /// The first rank to end badly after `MPI_Finalize`. That does not stop the others.
    failed_late: Option<usize>,
    has_children: bool,
    monitor: Monitor,
    start: Instant,
    finding: Option<String>,
}

/// Runs the job to its end, and returns its status.
pub fn run(options: &Options, signals: &Signals) -> Result<ExitCode> {
    let cores = binding::usable_cores();
    let mut job = Description::new(1, options.transport.clone())?;
    job.size = options.ranks.unwrap_or(job.cores.min(cores.len() as u32).max(1));
    job.hosts = vec![0; job.size as usize];
    job.crowded = job.size > job.cores;
    let (size, quota) = (job.size, job.cores as usize);
    spawn::raise_descriptor_limit(size)?;
    let control = Control::listen(job)?;

    let mut output = Output::new();
    let mut ranks = Vec::new();
    for rank in 0..size {
        let cores = options.binding.cores_of(rank as usize, size as usize, &cores, quota);
        let pipes = output.add_rank().context("cannot make a pipe for a rank's output")?;
        match spawn::start(options, (rank, size), &control.invitation(rank), cores, pipes) {
            Ok(child) => ranks.push(Rank { child, member: None, ending: None, error: None }),
            Err(error) => {
                descendants::kill_all();
                crate::complain(&format!("cannot start '{}' as rank {rank}: {error}", options.program.display()));
                return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
            }
        }
    }
    let forwarding = output.forward().context("cannot forward the ranks' output")?;

    let chosen = options.variables.iter().rfind(|(name, _)| *name == "RANKWIRE_ON_DEADLOCK").map(|it| it.1.clone());
    let on_deadlock = match chosen.or_else(|| std::env::var("RANKWIRE_ON_DEADLOCK").ok()).as_deref() {
        Some("warn") => OnDeadlock::Warn,
        Some("off") => OnDeadlock::Off,
        _ => OnDeadlock::Abort,
    };
    let (monitor, start) = (Monitor::new(size, on_deadlock), Instant::now());
    let phase = Phase::Running;
    let mut supervisor = Supervisor {
        signals,
        control,
        ranks,
        phase,
        finalized: false,
        failed_late: None,
        has_children: true,
        monitor,
        start,
        finding: None,
    };
    while supervisor.has_children && supervisor.deadline().is_none_or(|deadline| Instant::now() < deadline) {
        supervisor.step()?;
    }
    descendants::kill_all();

    // The reader of our output may take as long as it likes, unless the user wants us gone.
    let patience = matches!(supervisor.phase, Phase::Stopping { .. }).then_some(LAST_WORDS);
    let verdict = supervisor.verdict(forwarding.reader_left());
    let status = forwarding.finish(verdict, patience, signals)?;
    Ok(status.into())
}

impl Supervisor<'_> {
    /// When to stop waiting and kill what is left.
    fn deadline(&self) -> Option<Instant> {
        let settled = |rank: &Rank| rank.ending.is_some() || rank.error.is_some();
        Some(match &self.phase {
            Phase::Running => return None,
            Phase::Failing { since, .. } if self.ranks.iter().all(settled) => *since,
            Phase::Failing { since, suspects } if suspects.iter().all(|&rank| settled(&self.ranks[rank])) => {
                *since + LAST_WORDS
            }
            Phase::Failing { since, .. } | Phase::Stopping { since, .. } => *since + LAST_CHANCE,
            Phase::Lingering { since } => *since + LINGER,
        })
    }

    /// Waits for something to happen, or for the deadline, and acts on it.
    fn step(&mut self) -> Result<()> {
        let due = self.monitor.next_deadline().map(|due| self.start + due);
        let wait = self
            .deadline()
            .into_iter()
            .chain(due)
            .min()
            .map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = wait.map(Timespec::try_from).transpose()?;
        let mut interests = vec![PollFd::new(self.signals, PollFlags::IN)];
        interests.extend(self.control.interests());
        retry_on_intr(|| poll(&mut interests, timeout.as_ref()))?;
        let ready: Vec<bool> = interests.iter().map(|interest| !interest.revents().is_empty()).collect();

        // Signals first: ranks that die of the user's Ctrl-C are not at fault.
        if ready[0] {
            self.on_signal(self.signals.next()?);
        }
        for event in self.control.serve(&ready[1..])? {
            self.on_event(event);
        }
        self.monitor.tick(self.start.elapsed());
        while let Some(action) = self.monitor.next_action() {
            match action {
                Action::Tell(rank, bytes) => self.control.tell(rank as usize, &Message::Diagnostic(bytes)),
                Action::Warn(text) => crate::complain(&text),
                Action::Fail(text) if matches!(self.phase, Phase::Running | Phase::Lingering { .. }) => {
                    self.finding = Some(text);
                    self.phase = Phase::Failing { since: Instant::now(), suspects: Vec::new() };
                }
                _ => {}
            }
        }
        let absent = self.ranks.iter().position(|rank| rank.member.is_none() && rank.ending.is_some());
        if let Some(rank) = absent.filter(|_| self.ranks.iter().any(|rank| rank.member.is_some())) {
            self.fail(rank);
        }
        if matches!(self.phase, Phase::Running) && self.ranks.iter().all(|rank| rank.ending.is_some()) {
            self.phase = Phase::Lingering { since: Instant::now() };
        }
        Ok(())
    }

    fn on_signal(&mut self, notice: Notice) {
        match notice {
            Notice::ChildEnded => self.reap(),
            Notice::Stop { .. } if matches!(self.phase, Phase::Stopping { .. } | Phase::Failing { .. }) => {}
            Notice::Stop { signal, from_terminal } => {
                self.phase = Phase::Stopping { since: Instant::now(), signal };
                if !from_terminal {
                    descendants::signal_all(signal);
                }
            }
            Notice::Forward(signal) => {
                for rank in self.ranks.iter().filter(|rank| rank.ending.is_none()) {
                    let _ = process::kill_process(rank.member.unwrap_or(rank.child), signal);
                }
            }
        }
    }

    fn reap(&mut self) {
        loop {
            let reaped = process::wait(WaitOptions::NOHANG);
            self.has_children = reaped.is_ok();
            let Ok(Some((pid, status))) = reaped else { return };
            let Some(rank) = self.ranks.iter().position(|rank| rank.child == pid && rank.ending.is_none()) else {
                continue;
            };
            let ending = Ending::from(status);
            self.ranks[rank].ending = Some(ending);
            self.monitor.ended(rank as u32);
            let failed = ending != Ending::Exited(0);
            if self.finalized {
                self.failed_late = self.failed_late.or(failed.then_some(rank));
            } else if failed || self.ranks[rank].member.is_some() {
                self.fail(rank);
                if self.ranks[rank].error.is_none() {
                    let cause = judge(&self.ranks, &[rank], false).messages.concat();
                    self.control.broadcast(&Message::Lost { rank: rank as u32, cause });
                }
            }
        }
    }

    fn on_event(&mut self, event: Event) {
        let (rank, error) = match event {
            Event::Joined { rank, pid } => return self.ranks[rank].member = Some(pid),
            Event::Said { rank, bytes } => return self.monitor.hear(rank as u32, &bytes, self.start.elapsed()),
            Event::AllFinalized => return self.finalized = matches!(self.phase, Phase::Running),
            Event::Disconnected { .. } if self.finalized => return,
            Event::Disconnected { rank } => return self.fail(rank),
            Event::Aborted { rank, code, message } => (rank, (abort_status(code), message)),
            Event::BrokeProtocol { rank, how } => (rank, (1, how.to_owned())),
        };
        self.ranks[rank].error.get_or_insert(error);
        self.fail(rank);
    }

    /// Begins to end the job. A peer can report a rank's death before the kernel does, so all dying ranks are suspects.
    fn fail(&mut self, noticed: usize) {
        if matches!(self.phase, Phase::Running) {
            let dying = |&rank: &usize| !self.finalized && self.ranks[rank].member.is_some_and(descendants::is_dying);
            let suspects = std::iter::once(noticed).chain((0..self.ranks.len()).filter(dying)).collect();
            self.phase = Phase::Failing { since: Instant::now(), suspects };
        }
    }

    fn verdict(&self, reader_left: bool) -> Verdict {
        if let Some(finding) = &self.finding {
            return Verdict::new(1, finding.clone());
        }
        let suspects = match &self.phase {
            Phase::Stopping { signal, .. } => {
                let message = format!("the job was stopped by {}", signals::describe(signal.as_raw()));
                return Verdict::new(128 + signal.as_raw() as u8, message);
            }
            Phase::Failing { suspects, .. } => suspects,
            Phase::Running | Phase::Lingering { .. } => self.failed_late.as_slice(),
        };
        let mut verdict = judge(&self.ranks, suspects, self.finalized);
        // As in any pipeline, dying because `head` has seen enough is not worth a message.
        if reader_left && suspects.iter().any(|&rank| self.ranks[rank].signal() == Some(libc::SIGPIPE)) {
            verdict.messages.clear();
        }
        verdict
    }
}
