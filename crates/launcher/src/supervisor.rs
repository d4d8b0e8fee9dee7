//! The top of a running job: hears every host's reports, answers the ranks, and drives the monitor.

use crate::course::{Course, LAST_WORDS};
use crate::frame::{News, Order, Report, Requests};
use crate::input::Input;
use crate::node::Node;
use crate::options::Options;
use crate::output::Output;
use crate::plan::Plan;
use crate::signals::{Notice, Signals};
use crate::status::Desk;
use crate::stream::Watch;
use crate::verdict::Verdict;
use anyhow::{Context, Result};
use rankwire_bootstrap::wire::Message;
use rankwire_diagnose::{Action, Monitor};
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

pub struct Supervisor {
    plan: Rc<Plan>,
    course: Course,
    output: Output,
    input: Input,
    desk: Desk,
    monitor: Monitor,
    /// The monitor's zero of time.
    start: Instant,
    trace: Option<rankwire_trace::Writer>,
    trace_error: Option<rankwire_trace::Error>,
    limit: TimeLimit,
    /// When to leave, whether or not all hosts have confirmed the end.
    leave: Option<Instant>,
    orders: Vec<Order>,
}

impl Supervisor {
    /// Makes all that could fail, before any rank starts.
    pub fn new(options: &Options, plan: Plan, deadline: Option<Instant>) -> Result<Self> {
        let plan = Rc::new(plan);
        Ok(Self {
            course: Course::new(plan.clone()),
            monitor: Monitor::new(plan.size(), options.on_deadlock()?),
            output: Output::new(options, &plan)?,
            input: Input::new(),
            desk: Desk::open(plan.id).context("cannot open the socket for rankwire status")?,
            start: Instant::now(),
            trace: options.trace.as_ref().map(|path| rankwire_trace::Writer::create(path, plan.size())).transpose()?,
            trace_error: None,
            limit: deadline.map_or(TimeLimit::None, TimeLimit::At),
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
        let finished = self.trace.map(rankwire_trace::Writer::finish);
        if let Some(error) = self.trace_error.or(finished.and_then(Result::err)) {
            verdict.messages.push(error.to_string());
            verdict.status = verdict.status.max(1);
        }
        drop(self.desk);
        // The reader of our output may take as long as it likes, unless the user wants us gone.
        let patience = self.course.was_stopped().then_some(LAST_WORDS);
        Ok(self.output.finish(verdict, patience, signals)?.into())
    }

    /// Waits for something to happen or to fall due, and acts on it.
    fn step(&mut self, node: &mut Node, signals: &Signals) -> Result<()> {
        let mut watch = Watch::default();
        watch.input(signals);
        node.watch(&mut watch, true);
        self.output.watch(&mut watch);
        self.input.watch(&mut watch);
        self.desk.watch(&mut watch);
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
        self.orders.extend(self.input.serve(&ready).into_iter().chain(self.output.serve(&ready)));
        self.orders.append(&mut self.course.orders);
        self.orders.extend(self.course.close(now).then_some(Order::End));
        self.orders.drain(..).for_each(|order| node.obey(order));
        Ok(())
    }

    fn on_signal(&mut self, notice: Notice, node: &mut Node) {
        match notice {
            Notice::ChildEnded => node.reap(),
            Notice::Stop { signal, from_terminal } => {
                let (now, order) = (Instant::now(), Order::SignalAll(signal.as_raw()));
                self.leave.get_or_insert(now + HURRIED_END);
                match self.course.stop(signal.as_raw(), now) {
                    true if from_terminal => node.pass_down(&order),
                    true => node.obey(order),
                    false => {}
                }
            }
            Notice::Forward(signal) => node.obey(Order::SignalRanks(signal.as_raw())),
            // The ranks here are in the terminal's process group, and have had their own.
            Notice::Suspend => node.pass_down(&Order::SignalAll(libc::SIGSTOP)),
            Notice::Continue => node.pass_down(&Order::SignalAll(libc::SIGCONT)),
        }
    }

    fn on_report(&mut self, report: Report, now: Instant) {
        match report {
            Report::Rank(rank, news) if rank < self.plan.size() => self.on_news(rank, news, now),
            Report::Requests(requests) => self.answer(requests, now),
            Report::Note(text) => self.output.say(&text),
            Report::Dying { host, ranks } => self.course.dying(host, ranks),
            Report::Quiet(host) => self.course.quiet(host),
            Report::CannotStart(verdict) => self.course.fail(verdict, Duration::ZERO, now),
            Report::Lost { hosts, cause } => self.course.lost(&hosts, cause, now),
            _ => {}
        }
    }

    fn on_news(&mut self, rank: u32, news: News, now: Instant) {
        match news {
            News::Joined { wrapped } => self.course.joined(rank, wrapped, now),
            News::Said(bytes) => self.monitor.hear(rank, &bytes, now - self.start),
            News::Aborted { status, message } => self.course.aborted(rank, status, message, now),
            News::Disconnected => self.course.disconnected(rank, now),
            News::Ended(ending) => {
                self.course.ended(rank, ending, now);
                self.monitor.ended(rank);
            }
            News::Output(outlet, bytes) => self.output.push(rank, outlet, &bytes),
            News::WantsInput => self.input.wanted_by = Some(rank),
        }
        // At once, so that a fault which a rank has reported comes before its abort.
        self.heed_monitor(now);
    }

    /// Answers all ranks together, now that all have asked.
    fn answer(&mut self, Requests { mut cards, finalizing }: Requests, now: Instant) {
        let answer = match finalizing.1.filter(|&rank| rank < self.plan.size()) {
            None => {
                cards.sort_unstable_by_key(|card| card.0);
                Message::Cards(cards.into_iter().map(|card| card.1.into_vec()).collect())
            }
            Some(_) if cards.is_empty() => {
                self.course.all_finalizing();
                Message::Finalized
            }
            Some(rank) => {
                let message = "called MPI_Finalize while others wait for its address".to_owned();
                return self.course.aborted(rank, 1, message, now);
            }
        };
        self.orders.push(Order::TellAll(answer.encode().into()));
    }

    fn heed_monitor(&mut self, now: Instant) {
        while let Some(action) = self.monitor.next_action() {
            match action {
                Action::Tell(rank, bytes) => {
                    self.orders.push(Order::Tell { rank, frame: Message::Diagnostic(bytes).encode().into() });
                }
                Action::Warn(text) => self.output.say(&text),
                Action::Fail(text) => self.course.fail(Verdict::new(1, text), LAST_WORDS, now),
                Action::Status(text) => {
                    let program = self.plan.programs[0].1.command[0].display();
                    self.desk.answer(&format!("{program}, size {}\n{text}", self.plan.size()));
                    if matches!(self.limit, TimeLimit::Passed) {
                        self.course.fail(Verdict::timed_out(&text), Duration::ZERO, now);
                    }
                }
                Action::Trace(rank, records) => {
                    let error = self.trace.as_mut().and_then(|trace| trace.feed(rank, &records).err());
                    self.trace_error = self.trace_error.take().or(error);
                }
            }
        }
    }
}
