//! Sends and receives under observation: their labels, their checks and their records.

use rankwire_diagnose::check::races::Clock;
use rankwire_diagnose::check::{Label, Memo, Signature};
use rankwire_matching::{Envelope, Pattern};
use rankwire_protocol::{Event, MessageInfo, Outgoing, Stage, TransferId};
use rankwire_trace::{Message, Protocol, Receipt, Recorder};

use super::arrivals::Arrival;
use super::{Observer, Origin, fault};
use crate::base::hooks::{self, Sent};
use crate::base::{Buffer, CommId, Error, Form, Kind, MessageId, RequestId, SendMode, signature};
use crate::comm::Lane;
use crate::request::{Core, Link};
use crate::tools::replay::Choices;
use crate::tools::trace;

/// Before a receive is posted, what has arrived is taken for at most this many polls, to catch an early ready send.
const POLLS_BEFORE_POSTING: usize = 16;

/// A receive that has not been matched.
pub(super) struct Posted {
    pub origin: Origin,
    comm: CommId,
    signature: Signature,
    since: u64,
    request: RequestId,
    /// The start of its buffer, if stores to that are looked for.
    sample: Option<Buffer>,
}

/// A message that no receive has taken.
pub(super) struct Unexpected {
    pub message: MessageInfo,
    label: Option<Label>,
    /// `None` once a matching probe has claimed it.
    since: Option<u64>,
}

fn read_label(bytes: &[u8]) -> Option<Label> {
    if let Memo::Label(label) = Memo::decode(bytes)? { Some(label) } else { None }
}

/// Such as `80 bytes from rank 1, tag 7, on MPI_COMM_WORLD`, with its types and its send if the observer knows those.
pub(in crate::tools) fn describe_message<T: Link>(
    core: &Core<T>,
    observer: Option<&Observer>,
    id: MessageId,
    MessageInfo { envelope, length, .. }: MessageInfo,
) -> String {
    let route = core.routes().find(|(route, _)| route.context(route.me(), Lane::Messages) == envelope.context);
    let comm = route.map_or_else(|| core.name_of(CommId::NONE), |(route, _)| route.name());
    let address = format!("from rank {}, tag {}, on {comm}", envelope.source, envelope.tag);
    match observer.and_then(|observer| observer.unexpected.get(&id)?.label.as_ref()) {
        Some(label) if label.origin.is_empty() => format!("{} {address}", label.signature),
        Some(label) => format!("{} {address} [{}]", label.signature, label.origin),
        None => format!("{length} bytes {address}"),
    }
}

impl Observer {
    pub(super) fn now(&self) -> u64 {
        if self.duties.traces { trace::now() } else { 0 }
    }

    /// Has `write` record one of the program's messages, given this thread's number.
    fn record(&self, info: MessageInfo, write: impl FnOnce(&mut Recorder, u32, Message)) {
        let MessageInfo { peer, envelope, length, is_rendezvous, .. } = info;
        // A trace has the ranks of one job.
        if let Some(transport) = self.transports.get(peer.index()).filter(|_| self.duties.traces)
            && Lane::of(envelope.context) == Lane::Messages
        {
            trace::record(|recorder, thread| {
                let protocol = if is_rendezvous { Protocol::Rendezvous } else { Protocol::Eager };
                let transport = recorder.name(transport);
                let (context, tag) = (envelope.context.0, envelope.tag.0);
                write(recorder, thread, Message::new(peer.0, context, tag, length as u64, protocol, transport));
            });
        }
    }

    /// `arrived` is the time at which the message came, if it came first.
    fn record_match(&self, message: MessageInfo, arrived: Option<u64>, receive: Option<&Posted>) {
        self.record(message, |recorder, thread, message| {
            let (now, site) = (self.now(), receive.map(|receive| recorder.name(receive.origin.site.place)));
            let waited = arrived.or(receive.map(|receive| receive.since)).map_or(0, |since| now.saturating_sub(since));
            recorder.matched(now, thread, message, Receipt { unexpected: arrived.is_some(), waited, site });
        });
    }

    /// Gives the trace the arguments of the current call. `None` for the peer or the tag is a wildcard.
    fn trace_arguments<T: Link>(
        &self,
        core: &Core<T>,
        comm: CommId,
        peer: Option<u32>,
        tag: Option<u32>,
        bytes: usize,
    ) {
        if self.duties.traces {
            let number = |value: Option<u32>| Some(value.map_or(-1, u32::cast_signed));
            trace::describe(&core.name_of(comm), number(peer), number(tag), Some(bytes));
        }
    }

    pub(super) fn label_message<T: Link>(
        &mut self,
        core: &mut Core<T>,
        comm: CommId,
        to: &mut Outgoing,
        mode: SendMode,
        like: &Buffer,
    ) -> hooks::Label {
        let rank = core.find_route(comm).and_then(|route| route.rank_of(to.peer));
        self.trace_arguments(core, comm, rank.map(|rank| rank.0), Some(to.envelope.tag.0), like.len());
        let holds = mode == SendMode::Standard && self.duties.holds_sends && core.peers.others.is_checked(to.peer);
        to.synchronous |= holds;
        let (origin, ready) = (self.origin(), mode == SendMode::Ready);
        let label = self.duties.checks.then(|| {
            self.addressees.insert(to.peer);
            let clock = self.windows.send_clock();
            // Its end will show that the receive has begun, and no clock comes back.
            if mode == SendMode::Synchronous {
                self.windows.lose_track();
            }
            Memo::Label(Label { origin: origin.to_string(), signature: signature(like, like.len()), ready, clock })
                .encode()
        });
        let label = label.or_else(|| {
            let label = || Label { signature: signature(like, like.len()), ..Label::default() };
            self.duties.compares_types.then(|| Memo::Label(label()).encode())
        });
        self.catch_up(core);
        let sent = Sent { site: origin.site, is_held: holds && like.len() <= core.endpoint.limits().eager };
        hooks::Label { bytes: label.unwrap_or_default(), sent }
    }

    pub(super) fn before_receive<T: Link>(&mut self, core: &mut Core<T>, comm: CommId, pattern: Pattern, bytes: usize) {
        self.trace_arguments(core, comm, pattern.source.map(|rank| rank.0), pattern.tag.map(|tag| tag.0), bytes);
        self.windows.look();
        let polls = if self.duties.checks { POLLS_BEFORE_POSTING } else { 0 };
        (0..polls).all(|_| core.endpoint.progress(None));
        self.catch_up(core);
    }

    /// Notes that the message which `receive` matches must have the types of `like`.
    pub(super) fn expect<T: Link>(
        &mut self,
        core: &mut Core<T>,
        request: RequestId,
        comm: CommId,
        receive: TransferId,
        like: &Buffer,
    ) {
        let Some(audit) = self.audits.get_mut(&request) else { return };
        audit.receive = Some(receive);
        let origin = audit.origin;
        let is_lent = self.duties.checks && audit.form != Form::Blocking && request == receive.into();
        let sample = is_lent.then(|| self.sample_receive(core, origin, receive, like)).flatten();
        let posted =
            Posted { origin, comm, signature: signature(like, like.len()), since: self.now(), request, sample };
        self.posted.insert(receive, posted);
        self.catch_up(core);
    }

    /// Adds the lines of both sides to the error of a transfer that has ended.
    pub(super) fn conclude_transfer(&self, request: RequestId, error: &mut Option<Error>) {
        let audit = self.audits.get(&request).filter(|_| self.duties.checks);
        if let (Kind::Transfer(_), Some(audit), Some(error)) = (request.kind(), audit, error) {
            let begun = (audit.form != Form::Blocking).then(|| format!(" [begun by {}]", audit.origin));
            let sent = audit.sender.as_ref().map(|sender| format!(" [sent by {sender}]"));
            *error =
                Error::new(error.class(), format_args!("{error}{}", String::from_iter(begun.into_iter().chain(sent))));
        }
    }

    /// Forgets the receive of a request that is gone, unless a message can still match it.
    pub(super) fn forget_unmatchable<T: Link>(&mut self, core: &mut Core<T>, receive: TransferId) {
        core.endpoint.allow_changes(receive);
        if !matches!(core.endpoint.inspect(receive), Some((Stage::Posted(..), ..))) {
            self.posted.remove(&receive);
        }
    }

    pub(super) fn tell_choices<T: Link>(&mut self, core: &Core<T>, event: &Event) {
        let Some(choices) = &mut self.choices else { return };
        match *event {
            Event::Matched(message, _, receive) => choices.hear(core, message.envelope, Some(receive)),
            Event::Unexpected(message, ..) => choices.hear(core, message.envelope, None),
            Event::Taken(id, receive) if let Some(taken) = self.unexpected.get(&id) => {
                choices.hear(core, taken.message.envelope, Some(receive));
            }
            _ => {}
        }
    }

    pub(super) fn record_departure(&self, message: MessageInfo) {
        self.record(message, |recorder, thread, message| recorder.sent(self.before_departures, thread, message));
    }

    pub(super) fn matched<T: Link>(&mut self, core: &Core<T>, message: MessageInfo, label: &[u8], receive: TransferId) {
        let posted = self.posted.remove(&receive);
        self.record_match(message, None, posted.as_ref());
        self.check_match(core, message, read_label(label), receive, posted);
    }

    pub(super) fn arrived_early<T: Link>(&mut self, core: &Core<T>, message: MessageInfo, label: &[u8], id: MessageId) {
        let (label, since) = (read_label(label), Some(self.now()));
        // An exploration holds back receives that the program has posted.
        let explores = self.choices.as_ref().is_some_and(Choices::explores);
        let is_ready_send = label.as_ref().is_some_and(|label| label.ready) && !explores;
        self.has_clocks |= label.as_ref().is_some_and(|label| label.clock != Clock::default());
        self.unexpected.insert(id, Unexpected { message, label, since });
        if is_ready_send {
            let (here, message) = (self.origin(), describe_message(core, Some(self), id, message));
            fault(format_args!("a ready send came before its receive was posted, as {here} found: {message}"));
        }
    }

    /// A probe shows the program that a message has been sent.
    pub(super) fn probed<T: Link>(&mut self, core: &mut Core<T>, envelope: Envelope) {
        self.catch_up(core);
        let messages = self.has_clocks.then(|| self.unexpected.values()).into_iter().flatten();
        for Unexpected { message, label, .. } in messages.filter(|it| it.message.envelope == envelope) {
            self.windows.learn_from(core, message.peer, label.as_ref().map(|label| &label.clock));
        }
    }

    /// A matching probe has taken a message.
    pub(super) fn claimed<T: Link>(&mut self, core: &mut Core<T>, id: MessageId) {
        self.catch_up(core);
        if let Some((message, since)) = self.unexpected.get_mut(&id).map(|it| (it.message, it.since.take())) {
            self.record_match(message, since, None);
        }
    }

    pub(super) fn taken<T: Link>(&mut self, core: &Core<T>, id: MessageId, receive: TransferId) {
        let Some(Unexpected { message, label, since }) = self.unexpected.remove(&id) else { return };
        let posted = self.posted.remove(&receive);
        if since.is_some() {
            self.record_match(message, since, posted.as_ref());
        }
        self.check_match(core, message, label, receive, posted);
    }

    pub(super) fn retracted(&mut self, id: MessageId) {
        if let Some(Unexpected { message, .. }) = self.unexpected.remove(&id) {
            self.record(message, |recorder, _, message| recorder.retracted(message));
        }
    }

    fn check_match<T: Link>(
        &mut self,
        core: &Core<T>,
        message: MessageInfo,
        label: Option<Label>,
        receive: TransferId,
        posted: Option<Posted>,
    ) {
        self.windows.learn_from(core, message.peer, label.as_ref().map(|label| &label.clock));
        let (Some(label), Some(posted)) = (label, posted) else { return };
        if self.duties.compares_types {
            return Self::compare_types(core, (message, posted.comm), &label.signature, &posted.signature);
        }
        let filled = posted.sample.as_ref().map(|start| start.part(0, start.len().min(message.length)));
        self.arrivals.extend(filled.map(|filled| Arrival { receive: Some(receive), request: posted.request, filled }));
        if let Some(clash) = label.signature.clash(&posted.signature).filter(|_| self.duties.checks) {
            fault(format_args!(
                "the type signatures of a message do not match: {clash}\n  \
                 {}: {}: sends {}, tag {}, on {}\n  rank {}: {}: receives {}",
                core.peers.others.title(message.peer),
                label.origin,
                label.signature,
                message.envelope.tag,
                core.name_of(posted.comm),
                core.peers.me.0,
                posted.origin,
                posted.signature
            ));
        }
        if let Some(audit) = self.audits.get_mut(&posted.request) {
            audit.sender = Some(label.origin);
        }
    }
}
