//! The tool that `--check`, `--trace` and `--record` attach to an engine. It labels every message, and keeps an [`Audit`] of
//! every request.

mod arrivals;
mod audit;
mod collectives;
mod ending;
mod holds;
mod messages;
mod sampling;
mod shares;
mod types;
mod windows;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::time::Instant;

use rankwire_diagnose::check::{Claims, Memo};
use rankwire_diagnose::{Need, Site};
use rankwire_protocol::{self as protocol, Outgoing, TransferId};
use rankwire_transport::PeerId;

use arrivals::{Arrival, Unstarted};
use audit::Audit;
use collectives::Verdicts;
pub(crate) use ending::{leaks, refuse_pending_requests, refuse_unmatched_messages};
pub(super) use messages::describe_message;
use messages::{Posted, Unexpected};
use sampling::CallCounts;
use types::CollectiveTypes;
use windows::Windows;

use super::replay::Choices;
use super::trace;
use crate::base::chooser::Chooser;
use crate::base::hooks::{CollectiveCall, Event, Hooks, Label};
use crate::base::{Awaited, Buffer, CommId, Form, Kind, MessageId, RequestId, SendMode, Tag, abort};
use crate::comm::Route;
use crate::request::{Core, Link};

/// What an observer is for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Duties {
    pub checks: bool,
    /// Of all the checks, it makes only that of types.
    pub compares_types: bool,
    /// Standard sends wait for their receives, so that a deadlock which buffering would hide happens.
    pub holds_sends: bool,
    pub counts_leaks: bool,
    pub traces: bool,
}

/// The call that began an operation.
#[derive(Clone, Copy)]
struct Origin {
    site: &'static Site,
    /// The call that set it up, if it is persistent.
    prepared: Option<&'static Site>,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.prepared {
            Some(prepared) => write!(formatter, "{prepared}, started by {}", self.site),
            None => self.site.fmt(formatter),
        }
    }
}

#[derive(Default)]
pub(crate) struct Observer {
    pub duties: Duties,
    /// Under `--record`, `--replay` and `--explore`.
    choices: Option<Choices>,
    /// The name of each peer's transport.
    transports: Vec<&'static str>,
    audits: HashMap<RequestId, Audit>,
    /// The call that set up the persistent request that is being started.
    restarting: Option<&'static Site>,
    posted: HashMap<TransferId, Posted>,
    unexpected: HashMap<MessageId, Unexpected>,
    /// A time in the trace from before any message that is still to be recorded left.
    before_departures: u64,
    /// Some unexpected message has had a clock that is not empty.
    has_clocks: bool,
    claims: Claims,
    arrivals: Vec<Arrival>,
    unstarted: BTreeMap<collectives::Judged, Unstarted>,
    calls: CallCounts,
    windows: Windows,
    verdicts: Verdicts,
    collective_types: CollectiveTypes,
    /// The peers that messages have been sent to, and at the end those that have yet to echo.
    addressees: BTreeSet<PeerId>,
    /// When a rank that polls next tells the others so.
    tell_polling_at: Option<Instant>,
    /// The origins of the receives that the program has let go of.
    dropped: BTreeSet<String>,
    /// Kinds of object that the caller keeps, and how many of each are left.
    leaks: Vec<(&'static str, usize)>,
}

/// Ends the job for a mistake that a check has found.
fn fault(report: fmt::Arguments<'_>) -> ! {
    abort(1, &report.to_string())
}

impl Observer {
    /// Gives a new engine an observer, if it has any duties.
    pub fn attach<T: Link>(core: &mut Core<T>, duties: Duties, choices: Option<Choices>) {
        if duties.checks || duties.compares_types {
            Buffer::keep_datatypes();
        }
        if duties.checks || duties.compares_types || duties.traces || choices.is_some() {
            core.endpoint.observe();
            core.attach_tool(Box::new(Self { duties, choices, ..Self::default() }));
        }
    }

    /// Tells the engine's observer, if it has one, the `transport` of each rank.
    pub fn name_transports<T: Link>(core: &mut Core<T>, transport: impl Fn(&mut T, PeerId) -> &'static str) {
        Self::with(core, |observer, core| {
            observer.transports = core.peers.of_job().map(|peer| transport(core.endpoint.link(), peer)).collect();
        });
    }

    /// The engine's observer, unless it has none or that is being called.
    pub fn of<T: Link>(core: &Core<T>) -> Option<&Self> {
        (core.tool()? as &dyn Any).downcast_ref()
    }

    fn with<T: Link, R>(core: &mut Core<T>, call: impl FnOnce(&mut Self, &mut Core<T>) -> R) -> Option<R> {
        core.with_tool(|tool, core| Some(call((tool as &mut dyn Any).downcast_mut()?, core)))?
    }

    /// Whether `--explore` keeps a receive from matching for now.
    pub fn holds_receives<T: Link>(core: &Core<T>) -> bool {
        Self::of(core).and_then(|observer| observer.choices.as_ref()).is_some_and(Choices::holds_receives)
    }

    /// Finding them takes microseconds, and a record should change the timing as little as it can.
    fn finds_sites(&self) -> bool {
        self.duties.checks || self.duties.traces
    }

    fn origin(&self) -> Origin {
        let site = if self.finds_sites() { trace::site().unwrap_or_else(Site::here) } else { &Site::UNKNOWN };
        Origin { site, prepared: self.restarting }
    }

    /// Acts on all that has happened to labels and their messages, and says whether anything had.
    fn catch_up<T: Link>(&mut self, core: &mut Core<T>) -> bool {
        let mut any = self.choices.as_mut().is_some_and(|choices| choices.release_receives(core, false));
        while let Some(event) = core.endpoint.next_event() {
            any = true;
            self.tell_choices(core, &event);
            match event {
                protocol::Event::Left(message) => self.record_departure(message),
                protocol::Event::Matched(message, label, receive) => self.matched(core, message, &label, receive),
                protocol::Event::Unexpected(message, label, id) => self.arrived_early(core, message, &label, id),
                protocol::Event::Taken(id, receive) => self.taken(core, id, receive),
                protocol::Event::Retracted(id) => self.retracted(id),
                protocol::Event::Changed(receive, byte) => self.refuse_change(receive, byte),
                protocol::Event::Memo(peer, memo) => match Memo::decode(&memo) {
                    Some(Memo::Arrived(call, size, member)) => self.verdicts.judge(core, peer, call, size, member),
                    Some(Memo::Agreed(call, clock)) => {
                        self.windows.learn_from(core, peer, Some(&clock));
                        self.verdicts.agreed((peer, call));
                    }
                    Some(Memo::Window(name, memo)) => self.windows.hear(core, peer, name, memo),
                    Some(Memo::Echo) => core.endpoint.send_memo(peer, Memo::Echoed.encode()),
                    Some(Memo::Echoed) => _ = self.addressees.remove(&peer),
                    Some(Memo::Polling) => self.end_old_holds(core, Instant::now()),
                    Some(Memo::Types(judge, call, types)) if self.duties.compares_types => {
                        self.collective_types.hear(core, peer, (judge, call), types);
                    }
                    Some(Memo::Label(_) | Memo::Types(..)) | None => {}
                },
            }
        }
        self.audit_arrivals(core);
        self.before_departures = self.now();
        any
    }
}

impl<T: Link> Hooks<Core<T>, Route> for Observer {
    fn checks(&self) -> bool {
        self.duties.checks
    }

    fn chooser(&mut self) -> Option<&mut dyn Chooser<Core<T>>> {
        Some(self.choices.as_mut()?)
    }

    fn observe(&mut self, core: &mut Core<T>, event: Event<'_>) {
        if let Event::Completed(..) = event {
            self.catch_up(core);
        }
        self.choices.iter_mut().for_each(|choices| choices.observe(core, &event));
        match event {
            Event::Receiving { comm, pattern, bytes } => self.before_receive(core, comm, pattern, bytes),
            Event::Began { request, form, sent: None } => self.begin_audit(request, form, self.origin(), false),
            Event::Began { request, form, sent: Some(sent) } => {
                self.begin_audit(request, form, Origin { site: sent.site, prepared: self.restarting }, sent.is_held);
                self.catch_up(core);
            }
            Event::Reads(request, buffer) => self.audit_read(request, buffer),
            Event::Writes(request, buffer) => {
                // The parts of a partitioned message have no labels.
                if let Kind::Task(_) = request.kind() {
                    self.windows.lose_track();
                }
                self.audit_write(request, buffer).unwrap_or_else(|report| fault(format_args!("{report}")));
            }
            Event::Expects { request, comm, receive, like } => self.expect(core, request, comm, receive, like),
            Event::Probed(envelope) => self.probed(core, envelope),
            Event::Claimed(message) => self.claimed(core, message),
            Event::Restarting(request) => {
                self.restarting = request.and_then(|request| Some(self.audits.get(&request)?.origin.site));
            }
            Event::Cancelled(request) => {
                self.audits.get_mut(&request).into_iter().for_each(|it| it.is_cancelled = true)
            }
            Event::Excused(request) => drop(self.end_audit(request)),
            Event::Dropped(request) => self.note_dropped(request),
            Event::Completed(request, error) => {
                self.return_buffers(request);
                self.complete_request(core, request);
                self.conclude_transfer(request, error);
            }
            Event::Released(request) => {
                self.catch_up(core);
                self.windows.forget_request(request);
                let own = if let Kind::Transfer(transfer) = request.kind() { Some(transfer) } else { None };
                let expected = self.end_audit(request).and_then(|audit| audit.receive);
                own.or(expected).into_iter().for_each(|receive| self.forget_unmatchable(core, receive));
            }
            Event::Polling(now) => self.tell_of_polling(core, now),
            Event::Window(comm, event) => self.observe_window(core, comm, event),
            Event::Withdrawn(_) | Event::Internal(_) | Event::MadeWindow | Event::Finalizing => {}
        }
    }

    fn label(&mut self, core: &mut Core<T>, comm: CommId, to: &mut Outgoing, mode: SendMode, like: &Buffer) -> Label {
        self.choices.iter_mut().for_each(|choices| choices.send(to));
        self.label_message(core, comm, to, mode, like)
    }

    fn begin_collective(&mut self, core: &mut Core<T>, call: CollectiveCall<'_, Route>) -> bool {
        self.announce(core, call)
    }

    fn may_step(&mut self, route: &Route, tag: Tag) -> bool {
        // A collective that runs ahead of its verdict does so without the others' clocks.
        if self.verdicts.is_waived(collectives::identify(route, tag)) {
            self.windows.lose_track();
        }
        let may_step = self.verdicts.take(collectives::identify(route, tag));
        if may_step {
            self.compare_collective(collectives::identify(route, tag));
        }
        may_step
    }

    fn step_need(&self, route: &Route, tag: Tag) -> Need {
        self.verdicts.need(route, tag)
    }

    fn progress(&mut self, core: &mut Core<T>) -> bool {
        self.windows.look_if_touched();
        self.catch_up(core)
    }

    fn annotate(&self, request: RequestId, awaited: &mut Awaited) {
        self.choices.iter().for_each(|choices| choices.annotate(request, awaited));
        if let Some(audit) = self.audits.get(&request).filter(|_| self.finds_sites()) {
            awaited.is_held |= audit.held_since.is_some();
            if audit.form == Form::Nonblocking {
                awaited.add_origin(audit.origin);
            }
        }
    }
}
