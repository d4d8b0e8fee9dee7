//! The connection to one child in the tree: an agent, behind the standard input and output of `ssh`, `srun` or a relay.

use crate::polling::{Inflow, Outflow, Ready, Watch};
use crate::processes::signals;
use crate::supervision::verdict::Ending;
use crate::tree::child;
use crate::tree::frame::{self, Assignment, GREETING, Order, RELEASE, Remote, Report};
use crate::tree::heartbeat::Heartbeat;
use crate::tree::remote_shell::Route;
use crate::tree::slurm::announcement::Announcement;
use crate::tree::slurm::step;
use anyhow::{Context, Result, bail, ensure};
use rankwire_bootstrap::sealing::Sealer;
use rustix::process::{self, Pid, Signal};
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// How much is kept of what the remote shell prints. Its last lines say why it failed.
const KEPT: usize = 2048;
/// How long a shell whose agent has died has to exit and say why. A job must end within 1 s.
const SHELL_EXIT: Duration = Duration::from_millis(300);
/// How long a shell has to exit after its agent has finished. `srun` closes its step meanwhile.
const CLEAN_SHELL_EXIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The tasks of a Slurm step are announcing themselves. Which of them is the child is not known yet.
    Gathering,
    /// The agent has not spoken, so what arrives is from start-up files.
    Calling,
    Greeted,
    Assigned,
    /// It has sent its last frame.
    Finished,
    /// It has been reported lost.
    Lost,
}

/// What a host hands on to its children.
pub struct BranchSettings {
    pub route: Route,
    pub sealer: Sealer,
    pub secret: [u8; 32],
    /// It is an agent's, not that of `mpiexec`.
    pub is_relayed: bool,
}

/// What is known of the tasks of a Slurm step.
struct Tasks {
    /// The hosts whose tasks have not announced themselves.
    unheard: Vec<Remote>,
    /// How many are not in the tree, having not yet arrived or been lost. `srun` would wait for them.
    outside: usize,
}

pub struct Branch {
    child: Remote,
    /// The child's host, and those below it that have not been lost, in order of number.
    hosts: Vec<u32>,
    /// The hosts that the child is yet to be told to reach.
    below: Vec<Remote>,
    /// If the shell is `srun`, the tasks of its step.
    step: Option<Tasks>,
    settings: Rc<BranchSettings>,
    /// Until it has ended, or has been killed.
    pub shell: Option<Pid>,
    state: State,
    down: Outflow<PipeWriter>,
    up: Inflow<PipeReader>,
    stderr: Inflow<PipeReader>,
    heartbeat: Heartbeat,
    /// When to stop waiting for the shell to exit.
    give_up: Option<Instant>,
}

impl Branch {
    pub fn start(hosts: &[Remote], settings: &Rc<BranchSettings>) -> Result<Self> {
        let ((input, down), (up, output), (stderr, errors)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let mut command = settings.route.command(hosts, settings.secret)?;
        // In a group of its own it does not get the terminal's Ctrl-C, which it must live to pass on.
        command.stdin(input).stdout(output).stderr(errors).process_group(0);
        let mut down = Outflow::new(down)?;
        if let Some(port) = &hosts[0].port {
            down.send(format!("{}\n", port.open(settings.secret)?).as_bytes().into());
        }
        let is_step = settings.route.needs_step(hosts);
        Ok(Self {
            child: hosts[0].clone(),
            hosts: hosts.iter().map(|host| host.number).collect(),
            below: if is_step { Vec::new() } else { hosts[1..].to_vec() },
            step: is_step.then(|| Tasks { unheard: hosts.to_vec(), outside: hosts.len() }),
            settings: settings.clone(),
            state: if is_step { State::Gathering } else { State::Calling },
            down,
            up: Inflow::new(up)?,
            stderr: Inflow::new(stderr)?,
            heartbeat: Heartbeat::new(settings.route.patience, Instant::now()),
            give_up: None,
            shell: Some(child::start_shell(command)?),
        })
    }

    /// It no longer leads to a host that was lost, which a later spawn may reach by another branch.
    pub fn leads_to(&self, host: u32) -> bool {
        self.state != State::Lost && self.hosts.binary_search(&host).is_ok()
    }

    pub fn send(&mut self, frame: Rc<[u8]>) {
        if self.state == State::Assigned {
            self.down.send(frame);
        }
    }

    /// Called after [`Order::End`] has been sent. An agent that could not be sent it has started nothing.
    pub fn end(&mut self) {
        if matches!(self.state, State::Gathering | State::Calling | State::Greeted) {
            self.state = State::Finished;
            self.give_up = Some(Instant::now() + SHELL_EXIT);
            self.hang_up();
        }
    }

    fn hang_up(&self) {
        self.shell.map(|shell| process::kill_process_group(shell, child::HANG_UP));
    }

    fn has_greeted(&self) -> bool {
        !matches!(self.state, State::Gathering | State::Calling)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>, listening: bool) {
        if self.shell.is_some() {
            self.down.watch(watch);
            self.stderr.watch(watch);
            if listening {
                self.up.watch(watch);
            }
            watch.until(self.give_up.or(Some(self.heartbeat.next_beat)));
        }
    }

    /// While not `listening`, nothing is read, and so silence means nothing.
    pub fn serve(&mut self, ready: &Ready, listening: bool, reports: &mut Vec<Report>) {
        if self.shell.is_none() {
            return;
        }
        self.down.flush();
        if ready.has(&self.stderr.source) {
            self.stderr.read();
            keep_the_end(&mut self.stderr.received);
        }
        let heard = ready.has(&self.up.source) && self.up.read();
        if heard {
            self.digest(reports);
        }
        if !listening || (heard && self.has_greeted()) {
            self.heartbeat.hear();
        }
        let now = Instant::now();
        if self.heartbeat.is_due(now) {
            self.send(frame::encode(&Order::Beat));
        }
        let has_failed_task = self.state == State::Gathering && step::has_failed_task(&self.stderr.received);
        if self.up.ended || has_failed_task {
            self.give_up.get_or_insert(now + SHELL_EXIT);
        }
        if self.give_up.map_or(self.heartbeat.has_stopped(), |time| now >= time) {
            let silence =
                format!("no answer for {} s; it or its network is down", self.heartbeat.patience.as_secs_f64());
            let why = match () {
                () if has_failed_task => "its agent has failed",
                () if self.up.ended => "the connection to its agent was closed",
                () => &silence,
            };
            let is_first = !matches!(self.state, State::Finished | State::Lost);
            self.lose(why, reports);
            if is_first && self.step.is_some() {
                // Killed, `srun` would leave its other tasks running.
                self.hang_up();
                self.give_up = Some(now + CLEAN_SHELL_EXIT);
            } else {
                self.shell.take().map(|shell| process::kill_process_group(shell, Signal::KILL));
            }
        }
    }

    pub fn shell_ended(&mut self, ending: Ending, reports: &mut Vec<Report>) {
        self.shell = None;
        self.up.drain();
        self.stderr.drain();
        self.digest(reports);
        let how = format!("{} {ending}", self.settings.route.program(&self.child));
        let why = match (self.has_greeted(), self.child.port.is_some()) {
            (false, false) => how,
            (true, false) => format!("its agent has gone, and {how}"),
            (false, true) => "its agent could not be reached".into(),
            (true, true) => "its agent has gone".into(),
        };
        self.lose(&why, reports);
    }

    fn digest(&mut self, reports: &mut Vec<Report>) {
        if let Err(error) = self.take_frames(reports) {
            self.lose(&error.to_string(), reports);
            // The agent cleans up when its input closes.
            self.shell.take().map(|shell| process::kill_process_group(shell, child::HANG_UP));
        }
    }

    fn take_frames(&mut self, reports: &mut Vec<Report>) -> Result<()> {
        if self.state == State::Gathering && !self.take_announcements()? {
            return Ok(());
        }
        if self.state == State::Calling && !self.take_greeting()? {
            return Ok(());
        }
        if matches!(self.state, State::Finished | State::Lost) {
            self.up.received.clear();
        }
        for report in frame::take_all(&mut self.up.received)? {
            match (self.state, report) {
                (State::Greeted, Report::Key(key)) => self.assign(key)?,
                (State::Assigned, Report::Beat) => {}
                (State::Assigned, Report::Done) => {
                    (self.state, self.give_up) = (State::Finished, Some(Instant::now() + CLEAN_SHELL_EXIT));
                    if self.step.as_ref().is_some_and(|tasks| tasks.outside > 0) {
                        self.hang_up();
                    }
                }
                (_, Report::Failed(cause)) => self.stderr.received.extend(cause.bytes()),
                (_, Report::Stopped(signal)) => {
                    self.lose(&format!("its agent was killed, or stopped by {}", signals::describe(signal)), reports);
                    self.give_up = Some(Instant::now() + SHELL_EXIT);
                }
                (State::Assigned, Report::Lost { hosts, cause }) => {
                    self.hosts.retain(|host| *host == self.child.number || hosts.binary_search(host).is_err());
                    self.step.iter_mut().for_each(|tasks| tasks.outside += hosts.len());
                    reports.push(Report::Lost { hosts, cause });
                }
                (State::Assigned, report @ Report::Arrived { .. }) => {
                    self.step.iter_mut().for_each(|tasks| tasks.outside = tasks.outside.saturating_sub(1));
                    reports.push(report);
                }
                (State::Assigned, report) => reports.push(report),
                (State::Greeted, _) => bail!("its agent spoke out of turn"),
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether all tasks of the step have announced themselves. The one with no port is then told to speak.
    fn take_announcements(&mut self) -> Result<bool> {
        let Some(Tasks { unheard, .. }) = &mut self.step else { return Ok(true) };
        for announcement in Announcement::take_all(&mut self.up.received)? {
            self.below.push(announcement.claim(unheard)?);
        }
        keep_the_end(&mut self.up.received);
        if !unheard.is_empty() {
            return Ok(false);
        }
        self.below.sort_by_key(|host| host.number);
        let child = self.below.iter().position(|host| host.port.is_none()).context("srun has started no task 0")?;
        (self.child, self.state) = (self.below.remove(child), State::Calling);
        self.down.send(b"\n"[..].into());
        Ok(true)
    }

    /// Skips to the end of the agent's greeting. Whether that has come.
    fn take_greeting(&mut self) -> Result<bool> {
        let received = &mut self.up.received;
        let start = received.windows(GREETING.len()).position(|window| window == GREETING.as_bytes());
        let start = start.map_or(received.len(), |start| start + GREETING.len());
        let Some(length) = received[start..].iter().position(|&byte| byte == b'\n') else {
            keep_the_end(received);
            return Ok(false);
        };
        let release = received[start..start + length].escape_ascii().to_string();
        ensure!(release == RELEASE, "it has release {release} of Rankwire, and mpiexec has {RELEASE}");
        received.drain(..=start + length);
        self.stderr.received.clear();
        self.state = State::Greeted;
        Ok(true)
    }

    fn assign(&mut self, key: [u8; 32]) -> Result<()> {
        let BranchSettings { route, sealer, secret, .. } = &*self.settings;
        let assignment = Assignment {
            host: self.child.number,
            below: std::mem::take(&mut self.below),
            route: route.clone(),
            key: sealer.public(),
            sealed_secret: sealer.seal_or_open(key, *secret)?,
        };
        self.state = State::Assigned;
        self.send(frame::encode(&Order::Assign(Box::new(assignment))));
        Ok(())
    }

    fn lose(&mut self, why: &str, reports: &mut Vec<Report>) {
        let relayed = self.state == State::Calling && self.settings.is_relayed;
        let verb = match std::mem::replace(&mut self.state, State::Lost) {
            State::Gathering | State::Calling | State::Greeted => "cannot start on",
            State::Assigned => "lost",
            State::Finished | State::Lost => return,
        };
        keep_the_end(&mut self.stderr.received);
        let said = String::from_utf8_lossy(&self.stderr.received);
        let lines = said.lines().map(|line| line.trim().trim_start_matches("rankwire: ")).filter(|it| !it.is_empty());
        let unheard = self.step.as_ref().map_or(&[][..], |tasks| &tasks.unheard);
        let named = match unheard {
            [first, _, ..] => format!("{} and {} more", first.name, unheard.len() - 1),
            _ => unheard.first().unwrap_or(&self.child).name.clone(),
        };
        let mut cause = lines.fold(format!("{verb} host {named}: {why}"), |text, line| text + "\n  " + line);
        if relayed {
            cause += &format!("\n  It was tried from {}.", rankwire_bootstrap::wire::host_name());
            if self.child.port.is_none() {
                cause += " With a --fanout of all the hosts, mpiexec tries each itself.";
            }
        }
        reports.push(Report::Lost { hosts: self.hosts.clone(), cause });
    }
}

fn keep_the_end(bytes: &mut Vec<u8>) {
    bytes.drain(..bytes.len().saturating_sub(KEPT));
}
