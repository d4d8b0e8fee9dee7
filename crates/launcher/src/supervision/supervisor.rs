//! The top of a running job: hears every host's reports, answers the ranks, and drives the monitor.

use crate::command_line::status::StatusServer;
use crate::placement::plan::Plan;
use crate::polling::Watch;
use crate::processes::signals::{Notice, Sender, Signals};
use crate::stdio::input::Input;
use crate::stdio::output::Output;
use crate::supervision::addresses::Addresses;
use crate::supervision::external_parent::ExternalParent;
use crate::supervision::lifecycle::{ABORT_GRACE, Lifecycle};
use crate::supervision::requests::RankRequests;
use crate::supervision::spawning::Cluster;
use crate::supervision::stopping::{GRACE_PERIOD, Stopping};
use crate::supervision::tools::replay::Choices;
use crate::supervision::tools::traces::Traces;
use crate::supervision::verdict::Verdict;
use crate::tree::frame::{Order, RankEvent, Report, Requests};
use crate::tree::node::Node;
use anyhow::{Context, Result};
use rankwire_bootstrap::wire::Message;
use rankwire_diagnose::{Action, Monitor};
use rankwire_replay::Process;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// How long the hosts have to confirm the end, once the user has asked for it. They would clean up by themselves.
const HURRIED_END: Duration = Duration::from_secs(2);

pub struct Supervisor<'a> {
    /// Of the job that the user started.
    pub plan: Rc<Plan>,
    pub cluster: Cluster<'a>,
    pub requests: RankRequests,
    addresses: Addresses,
    pub external_parent: Option<ExternalParent>,
    pub lifecycle: Lifecycle,
    pub output: Output,
    input: Input,
    status: StatusServer,
    pub monitor: Monitor,
    /// The monitor's zero of time.
    start: Instant,
    pub traces: Traces,
    pub choices: &'a mut Choices,
    /// The time limit, until it has passed.
    deadline: Option<Instant>,
    /// It has, and the ranks are being asked what they are doing.
    is_overdue: bool,
    /// A signal has asked for the end, though perhaps after the job had failed.
    is_hurried: bool,
    /// When to leave, whether or not all hosts have confirmed the end.
    leave: Option<Instant>,
    pub orders: Vec<Order>,
}

impl<'a> Supervisor<'a> {
    /// Makes all that could fail, before any rank starts.
    pub fn new(
        cluster: Cluster<'a>,
        plan: Plan,
        deadline: Option<Instant>,
        external_parent: Option<ExternalParent>,
        choices: &'a mut Choices,
    ) -> Result<Self> {
        let (options, plan, mut lifecycle) = (cluster.options, Rc::new(plan), Lifecycle::default());
        choices.begin(options, plan.size())?;
        let mut traces = Traces::new(options.trace.clone(), options.profile.clone());
        traces.begin(&plan, 1)?;
        lifecycle.add(plan.clone());
        Ok(Self {
            cluster,
            requests: RankRequests::default(),
            addresses: Addresses::default(),
            external_parent,
            lifecycle,
            monitor: Monitor::new(plan.size(), options.on_deadlock()?),
            output: Output::new(options, &plan)?,
            input: Input::new(&plan),
            status: StatusServer::open(plan.id).context("cannot open the socket for rankwire status")?,
            start: Instant::now(),
            traces,
            choices,
            deadline,
            is_overdue: false,
            is_hurried: false,
            leave: None,
            orders: Vec::new(),
            plan,
        })
    }

    /// Runs the job to its end, and returns its status.
    pub fn run(mut self, node: &mut Node, signals: &Signals) -> Result<ExitCode> {
        node.obey(Order::Start(Box::new(Plan::clone(&self.plan))));
        while !node.is_over() && self.leave.is_none_or(|leave| Instant::now() < leave) {
            self.step(node, signals)?;
        }
        self.monitor.finish();
        self.heed_monitor(Instant::now());
        let mut verdict = self.lifecycle.verdict(self.output.reader_left());
        if let Some(error) = self.traces.finish_all() {
            verdict.messages.push(error.to_string());
            verdict.status = verdict.status.max(1);
        }
        self.choices.is_stopped = self.lifecycle.stopping().is_some();
        if let Some(error) = self.choices.error() {
            verdict.messages.push(error.to_string());
            verdict.status = verdict.status.max(1);
        }
        verdict.messages.extend(self.cluster.options.shown.exit_codes.then(|| self.lifecycle.exit_codes(&self.plan)));
        drop(self.status);
        Ok(self.output.finish(verdict, self.lifecycle.stopping(), signals)?.into())
    }

    /// Waits for something to happen or to fall due, and acts on it.
    fn step(&mut self, node: &mut Node, signals: &Signals) -> Result<()> {
        let mut watch = Watch::default();
        watch.input(signals);
        node.watch(&mut watch, true);
        self.output.watch(&mut watch);
        self.input.watch(&mut watch);
        self.status.watch(&mut watch);
        self.external_parent.iter().for_each(|parent| parent.watch(&mut watch));
        watch.until(self.lifecycle.next_deadline());
        watch.until(self.monitor.next_deadline().map(|due| self.start + due));
        watch.until(self.deadline);
        watch.until(self.leave);
        let ready = watch.wait()?;

        // Signals first: ranks that die of the user's Ctrl-C are not at fault.
        if ready.has(signals) {
            self.on_signal(signals.next()?, node);
        }
        node.serve(&ready, true);
        let now = Instant::now();
        node.reports().into_iter().for_each(|report| self.on_report(report, now));
        self.serve_requests(&ready, node, now);

        let expired = self.deadline.take_if(|deadline| now >= *deadline).is_some();
        self.is_overdue |= expired;
        if self.status.serve(&ready) || expired {
            self.monitor.ask_status(now - self.start);
        }
        self.monitor.tick(now - self.start);
        self.heed_monitor(now);

        self.lifecycle.announce(now);
        if !self.lifecycle.is_closed()
            && let Some(note) = self.lifecycle.stopping().and_then(|stopping| stopping.note(now))
        {
            self.output.say(&note);
        }
        self.orders.extend(self.input.serve(&ready).into_iter().chain(self.output.serve(&ready)));
        self.orders.append(&mut self.lifecycle.orders);
        let awaits_job = self.may_add_job() && self.lifecycle.is_running();
        self.orders.extend((!awaits_job && self.lifecycle.close(now)).then_some(Order::End));
        self.orders.drain(..).for_each(|order| node.obey(order));
        if self.is_hurried && self.lifecycle.is_closed() {
            self.leave.get_or_insert(now + HURRIED_END);
        }
        Ok(())
    }

    /// Begins the grace period, unless the job is ending already. Whether the ranks should now get the signal.
    fn stop(&mut self, signal: i32, host: Option<String>, now: Instant) -> bool {
        self.is_hurried = true;
        let grace = self.cluster.options.grace_period.unwrap_or(GRACE_PERIOD);
        let is_first = self.lifecycle.stop(Stopping::new(signal, host, grace, now));
        if is_first && signal == libc::SIGTERM {
            self.monitor.terminate(now - self.start);
        }
        is_first
    }

    fn on_signal(&mut self, notice: Notice, node: &mut Node) {
        match notice {
            Notice::ChildEnded => node.reap(),
            Notice::Stop { signal, sender } => {
                let (now, order) = (Instant::now(), Order::SignalAll(signal.as_raw()));
                match self.stop(signal.as_raw(), None, now) {
                    true if sender == Sender::Terminal => node.pass_down(&order),
                    true => node.obey(order),
                    false => {}
                }
                self.lifecycle.stopping().into_iter().for_each(|stopping| stopping.hear(sender, now));
            }
            Notice::Forward(signal) => node.obey(Order::SignalRanks(signal.as_raw())),
            // The ranks here are in the terminal's process group, and have had their own.
            Notice::Suspend => node.pass_down(&Order::SignalAll(libc::SIGSTOP)),
            Notice::Continue => node.pass_down(&Order::SignalAll(libc::SIGCONT)),
        }
    }

    fn on_report(&mut self, report: Report, now: Instant) {
        match report {
            Report::Rank(rank, event) => self.on_event(rank, event, now),
            Report::Requests(requests) => self.answer(requests, now),
            Report::Note(text) => self.output.say(&text),
            Report::Signalled { host, signal } => {
                let is_first = self.stop(signal, self.cluster.hosts.names.get(host as usize).cloned(), now);
                self.orders.extend(is_first.then_some(Order::SignalAll(signal)));
            }
            Report::Dying { host, ranks } => self.lifecycle.dying(host, ranks),
            Report::Quiet { host, job } => self.lifecycle.quiet(host, job),
            Report::CannotStart { job, verdict } => {
                let spawned = self.lifecycle.job_table.job(job).filter(|plan| plan.is_spawned());
                let is_dismissed = spawned.is_some_and(|plan| self.lifecycle.is_dismissed(plan.first));
                if !is_dismissed && !self.fail_start(job, verdict.messages.join("; "), now) {
                    self.lifecycle.fail(verdict, Duration::ZERO, now);
                }
            }
            Report::Arrived { host, machine } => self.cluster.arrived(host, machine),
            Report::Lost { hosts, cause } => {
                self.fail_spawns_on(&hosts, &cause);
                if self.lifecycle.job_table.hosts().any(|host| hosts.contains(&host)) {
                    self.lifecycle.lost(&hosts, cause, now);
                }
            }
            _ => {}
        }
    }

    fn on_event(&mut self, rank: u32, event: RankEvent, now: Instant) {
        let Some((plan, own)) = self.lifecycle.job_table.find(rank).map(|(plan, own)| (plan.clone(), own)) else {
            return;
        };
        self.watch_start(&plan, own, &event, now);
        match event {
            RankEvent::Output(stream, bytes) => self.output.push(&plan, own, stream, &bytes),
            _ if self.lifecycle.is_dismissed(rank) => {}
            RankEvent::Request(ticket, request) => self.run_request(rank, ticket, request),
            RankEvent::WantsPage(page) => {
                let frame = Message::Page(page, self.addresses.page(&plan, page)).encode().into();
                self.orders.push(Order::Page { rank, page, frame });
            }
            RankEvent::Joined { wrapped } => self.on_joined(&plan, rank, wrapped, now),
            RankEvent::Diagnostic(bytes) => self.monitor.hear(rank, &bytes, now - self.start),
            RankEvent::Aborted { status, message } => self.lifecycle.aborted(rank, status, message, now),
            RankEvent::Disconnected => self.lifecycle.disconnected(rank, now),
            RankEvent::Ended(ending) => {
                self.lifecycle.ended(rank, ending, now);
                self.monitor.ended(rank);
                self.forget_names_of(rank);
                if plan.is_spawned() && !self.lifecycle.living().any(|rank| plan.numbers().contains(&rank)) {
                    self.traces.finish(plan.number, 1..u32::MAX);
                    self.addresses.forget_job(plan.number);
                }
            }
            RankEvent::WantsInput => self.input.wanted_by(rank),
        }
        // At once, so that a fault which a rank has reported comes before its abort.
        self.heed_monitor(now);
    }

    fn on_joined(&mut self, plan: &Plan, rank: u32, wrapped: bool, now: Instant) {
        let is_first = self.lifecycle.joined(rank, wrapped, now);
        let program = self.lifecycle.programs(rank);
        if is_first && program > 1 {
            plan.numbers().for_each(|rank| self.monitor.restart(rank));
            if let Err(error) = self.traces.begin(plan, program) {
                self.lifecycle.fail(error.into(), Duration::ZERO, now);
            }
        }
        self.forget_names_of(rank);
    }

    /// Answers all ranks of a job together, now that all have asked.
    fn answer(&mut self, Requests { job, addresses, summaries, finalizing }: Requests, now: Instant) {
        match finalizing.1.filter(|&rank| rank < self.lifecycle.job_table.size()) {
            None => {
                let Some(plan) = self.lifecycle.job_table.job(job) else { return };
                let answer = self.addresses.add(plan, self.lifecycle.programs(plan.first), summaries, addresses);
                self.orders.push(Order::Published { job, answer });
            }
            Some(rank) if addresses.is_empty() => {
                self.lifecycle.all_finalizing(rank);
                // This program's last records may still come, but no more of those before it.
                self.traces.finish(job, 0..self.lifecycle.programs(rank));
                self.orders.push(Order::Finalize(job));
            }
            Some(rank) => {
                let message = "called MPI_Finalize while others wait for its address".to_owned();
                self.lifecycle.aborted(rank, 1, message, now);
            }
        }
    }

    /// Says which ranks the numbers in a text of the monitor's stand for.
    fn with_legend(&self, text: String) -> String {
        text + &self.lifecycle.job_table.legend(self.lifecycle.living())
    }

    fn heed_monitor(&mut self, now: Instant) {
        while let Some(action) = self.monitor.next_action() {
            match action {
                Action::Tell(rank, bytes) => {
                    self.orders.push(Order::Tell { rank, frame: Message::Diagnostic(bytes).encode().into() });
                }
                Action::Warn(text) => self.output.say(&self.with_legend(text)),
                Action::Fail(text) => self.lifecycle.fail(Verdict::new(1, self.with_legend(text)), ABORT_GRACE, now),
                Action::Status(text) => {
                    let (text, first) = (self.with_legend(text), self.plan.programs.first());
                    let title = first.map(|it| format!("{}, size {}", it.1.command[0].display(), self.plan.size()));
                    self.status.answer(&format!("{}\n{text}", title.as_deref().unwrap_or("a spawned job")));
                    if self.is_overdue {
                        self.lifecycle.fail(Verdict::timed_out(&text), Duration::ZERO, now);
                    }
                }
                Action::Choice(rank, note) => {
                    let process = Process { rank, program: self.lifecycle.programs(rank) };
                    self.choices.hear(process, &note).inspect(|warning| self.output.say(warning));
                }
                Action::Crash(rank, lines) => self.lifecycle.crashing(rank, lines),
                Action::Trace(rank, records) => {
                    let Some((plan, own)) = self.lifecycle.job_table.find(rank) else { continue };
                    self.traces.feed(plan.number, self.lifecycle.programs(rank), own, &records);
                }
                Action::Profile(rank, totals) => {
                    let Some((plan, own)) = self.lifecycle.job_table.find(rank) else { continue };
                    self.traces.feed_profile(plan.number, self.lifecycle.programs(rank), own, &totals);
                }
            }
        }
    }
}
