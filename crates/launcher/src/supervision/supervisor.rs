//! The top of a running job: hears every host's reports, answers the ranks, and drives the monitor.

use crate::command_line::status::Desk;
use crate::placement::plan::Plan;
use crate::polling::Watch;
use crate::stdio::input::Input;
use crate::stdio::output::Output;
use crate::supervision::course::{Course, LAST_WORDS};
use crate::supervision::errands::Errands;
use crate::supervision::outsider::Outsider;
use crate::supervision::signals::{Notice, Sender, Signals};
use crate::supervision::spawning::Estate;
use crate::supervision::stopping::{GRACE_PERIOD, Stopping};
use crate::supervision::verdict::Verdict;
use crate::tree::frame::{News, Order, Report, Requests};
use crate::tree::node::Node;
use anyhow::{Context, Result};
use rankwire_bootstrap::wire::Message;
use rankwire_diagnose::{Action, Monitor};
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// How long the hosts have to confirm the end, once the user has asked for it. They would clean up by themselves.
const HURRIED_END: Duration = Duration::from_secs(2);

enum TimeLimit {
    None,
    At(Instant),
    /// It has passed, and the ranks are being asked what they are doing.
    Passed,
}

pub struct Supervisor<'a> {
    /// Of the job that the user started.
    pub plan: Rc<Plan>,
    pub estate: Estate<'a>,
    pub errands: Errands,
    pub course: Course,
    pub output: Output,
    input: Input,
    desk: Desk,
    pub monitor: Monitor,
    /// The monitor's zero of time.
    start: Instant,
    /// By job, until its ranks have ended.
    pub traces: BTreeMap<u32, rankwire_trace::Writer>,
    trace_error: Option<rankwire_trace::Error>,
    limit: TimeLimit,
    /// A signal has asked for the end, though perhaps after the job had failed.
    is_hurried: bool,
    /// When to leave, whether or not all hosts have confirmed the end.
    leave: Option<Instant>,
    pub orders: Vec<Order>,
}

impl<'a> Supervisor<'a> {
    /// Makes all that could fail, before any rank starts.
    pub fn new(estate: Estate<'a>, plan: Plan, deadline: Option<Instant>, outsider: Option<Outsider>) -> Result<Self> {
        let (options, plan, mut course) = (estate.options, Rc::new(plan), Course::default());
        let trace = options.trace.as_ref().map(|path| rankwire_trace::Writer::create(path, plan.size()));
        course.add(plan.clone());
        Ok(Self {
            estate,
            errands: Errands::new(outsider),
            course,
            monitor: Monitor::new(plan.size(), options.on_deadlock()?),
            output: Output::new(options, &plan)?,
            input: Input::new(),
            desk: Desk::open(plan.id).context("cannot open the socket for rankwire status")?,
            start: Instant::now(),
            traces: trace.transpose()?.map(|trace| (0, trace)).into_iter().collect(),
            trace_error: None,
            limit: deadline.map_or(TimeLimit::None, TimeLimit::At),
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
        let mut verdict = self.course.verdict(self.output.reader_left());
        let finished = self.traces.into_values().map(|trace| trace.finish().err());
        if let Some(error) = finished.fold(self.trace_error, Option::or) {
            verdict.messages.push(error.to_string());
            verdict.status = verdict.status.max(1);
        }
        drop(self.desk);
        Ok(self.output.finish(verdict, self.course.stopping(), signals)?.into())
    }

    /// Waits for something to happen or to fall due, and acts on it.
    fn step(&mut self, node: &mut Node, signals: &Signals) -> Result<()> {
        let mut watch = Watch::default();
        watch.input(signals);
        node.watch(&mut watch, true);
        self.output.watch(&mut watch);
        self.input.watch(&mut watch);
        self.desk.watch(&mut watch);
        self.errands.watch(&mut watch);
        watch.until(self.course.next_deadline());
        watch.until(self.monitor.next_deadline().map(|due| self.start + due));
        watch.until(if let TimeLimit::At(limit) = self.limit { Some(limit) } else { None });
        watch.until(self.leave);
        let ready = watch.wait()?;

        // Signals first: ranks that die of the user's Ctrl-C are not at fault.
        if ready.has(signals) {
            self.on_signal(signals.next()?, node);
        }
        node.serve(&ready, true);
        let now = Instant::now();
        node.reports().into_iter().for_each(|report| self.on_report(report, now));
        self.serve_errands(&ready, node, now);

        let expired = matches!(self.limit, TimeLimit::At(limit) if now >= limit);
        if expired {
            self.limit = TimeLimit::Passed;
        }
        if self.desk.serve(&ready) || expired {
            self.monitor.ask_status(now - self.start);
        }
        self.monitor.tick(now - self.start);
        self.heed_monitor(now);

        self.course.announce(now);
        if !self.course.is_closed()
            && let Some(note) = self.course.stopping().and_then(|stopping| stopping.note(now))
        {
            self.output.say(&note);
        }
        self.orders.extend(self.input.serve(&ready).into_iter().chain(self.output.serve(&ready)));
        self.orders.append(&mut self.course.orders);
        let awaits_job = self.errands.may_add_job() && self.course.is_running();
        self.orders.extend((!awaits_job && self.course.close(now)).then_some(Order::End));
        self.orders.drain(..).for_each(|order| node.obey(order));
        if self.is_hurried && self.course.is_closed() {
            self.leave.get_or_insert(now + HURRIED_END);
        }
        Ok(())
    }

    /// Begins the grace period, unless the job is ending already. Whether the ranks should now get the signal.
    fn stop(&mut self, signal: i32, host: Option<String>, now: Instant) -> bool {
        self.is_hurried = true;
        self.course.stop(Stopping::new(signal, host, self.estate.options.grace_period.unwrap_or(GRACE_PERIOD), now))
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
                self.course.stopping().into_iter().for_each(|stopping| stopping.hear(sender, now));
            }
            Notice::Forward(signal) => node.obey(Order::SignalRanks(signal.as_raw())),
            // The ranks here are in the terminal's process group, and have had their own.
            Notice::Suspend => node.pass_down(&Order::SignalAll(libc::SIGSTOP)),
            Notice::Continue => node.pass_down(&Order::SignalAll(libc::SIGCONT)),
        }
    }

    fn on_report(&mut self, report: Report, now: Instant) {
        match report {
            Report::Rank(rank, news) if rank < self.course.roster.size() => self.on_news(rank, news, now),
            Report::Requests(requests) => self.answer(requests, now),
            Report::Note(text) => self.output.say(&text),
            Report::Signalled { host, signal } => {
                let is_first = self.stop(signal, self.estate.hosts.names.get(host as usize).cloned(), now);
                self.orders.extend(is_first.then_some(Order::SignalAll(signal)));
            }
            Report::Dying { host, ranks } => self.course.dying(host, ranks),
            Report::Quiet { host, job } => self.course.quiet(host, job),
            Report::CannotStart { job, verdict } => {
                let is_dismissed =
                    self.course.roster.job(job).is_some_and(|it| job > 0 && self.course.is_dismissed(it.first));
                if !is_dismissed && !self.fail_birth(job, verdict.messages.join("; "), now) {
                    self.course.fail(verdict, Duration::ZERO, now);
                }
            }
            Report::Arrived { host, machine } => self.estate.arrived(host, machine),
            Report::Lost { hosts, cause } => {
                self.fail_spawns_on(&hosts, &cause);
                if self.course.roster.hosts().any(|host| hosts.contains(&host)) {
                    self.course.lost(&hosts, cause, now);
                }
            }
            _ => {}
        }
    }

    fn on_news(&mut self, rank: u32, news: News, now: Instant) {
        let Some((plan, own)) = self.course.roster.find(rank).map(|(plan, own)| (plan.clone(), own)) else { return };
        self.watch_birth(&plan, own, &news, now);
        match news {
            News::Output(outlet, bytes) => self.output.push(&plan, own, outlet, &bytes),
            _ if self.course.is_dismissed(rank) => {}
            News::Asked(ticket, errand) => self.run_errand(rank, ticket, errand),
            News::Joined { wrapped } => self.course.joined(rank, wrapped, now),
            News::Said(bytes) => self.monitor.hear(rank, &bytes, now - self.start),
            News::Aborted { status, message } => self.course.aborted(rank, status, message, now),
            News::Disconnected => self.course.disconnected(rank, now),
            News::Ended(ending) => {
                self.course.ended(rank, ending, now);
                self.monitor.ended(rank);
                self.errands.forget_names_of(rank);
                if plan.is_spawned() && !self.course.living().any(|rank| plan.numbers().contains(&rank)) {
                    let error = self.traces.remove(&plan.number).and_then(|trace| trace.finish().err());
                    self.trace_error = self.trace_error.take().or(error);
                }
            }
            News::WantsInput => self.input.wanted_by = Some(rank),
        }
        // At once, so that a fault which a rank has reported comes before its abort.
        self.heed_monitor(now);
    }

    /// Answers all ranks of a job together, now that all have asked.
    fn answer(&mut self, Requests { job, mut cards, finalizing }: Requests, now: Instant) {
        let answer = match finalizing.1.filter(|&rank| rank < self.course.roster.size()) {
            None => {
                cards.sort_unstable_by_key(|card| card.0);
                Message::Cards(cards.into_iter().map(|card| card.1).collect())
            }
            Some(rank) if cards.is_empty() => {
                self.course.all_finalizing(rank);
                Message::Finalized
            }
            Some(rank) => {
                let message = "called MPI_Finalize while others wait for its address".to_owned();
                return self.course.aborted(rank, 1, message, now);
            }
        };
        self.orders.push(Order::TellJob { job, frame: answer.encode().into() });
    }

    /// Says which ranks the numbers in a text of the monitor's stand for.
    fn with_legend(&self, text: String) -> String {
        text + &self.course.roster.legend(self.course.living())
    }

    fn heed_monitor(&mut self, now: Instant) {
        while let Some(action) = self.monitor.next_action() {
            match action {
                Action::Tell(rank, bytes) => {
                    self.orders.push(Order::Tell { rank, frame: Message::Diagnostic(bytes).encode().into() });
                }
                Action::Warn(text) => self.output.say(&self.with_legend(text)),
                Action::Fail(text) => self.course.fail(Verdict::new(1, self.with_legend(text)), LAST_WORDS, now),
                Action::Status(text) => {
                    let (text, first) = (self.with_legend(text), self.plan.programs.first());
                    let title = first.map(|it| format!("{}, size {}", it.1.command[0].display(), self.plan.size()));
                    self.desk.answer(&format!("{}\n{text}", title.as_deref().unwrap_or("a spawned job")));
                    if matches!(self.limit, TimeLimit::Passed) {
                        self.course.fail(Verdict::timed_out(&text), Duration::ZERO, now);
                    }
                }
                Action::Trace(rank, records) => {
                    let Some((plan, rank)) = self.course.roster.find(rank) else { continue };
                    let error = self.traces.get_mut(&plan.number).and_then(|trace| trace.feed(rank, &records).err());
                    self.trace_error = self.trace_error.take().or(error);
                }
            }
        }
    }
}
