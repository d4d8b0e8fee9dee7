//! Sends and receives under observation: their labels, their checks and their records.

use std::time::Instant;

use rankwire_diagnose::check::{Label, Memo, Signature};
use rankwire_protocol::{MessageInfo, Outgoing, Stage, TransferId};
use rankwire_trace::{Message, Protocol, Receipt, Recorder};
use rankwire_transport::Transport;

use super::{Observer, Origin, fault};
use crate::collective::Form;
use crate::communicator::Lane;
use crate::messaging::Incoming;
use crate::owned::Owned;
use crate::request::{Kind, TaskKey, Work};
use crate::watch::signature;
use crate::{Buffer, CommId, Engine, Error, MessageId, RequestId, Result, SendMode, Status, tracing};

/// Before a receive is posted, what has arrived is taken for at most this many polls, to catch an early ready send.
const POLLS_BEFORE_POSTING: usize = 16;

/// A receive that has not been matched.
pub(super) struct Posted {
    pub origin: Origin,
    comm: CommId,
    signature: Signature,
    since: u64,
    task: TaskKey,
}

/// A message that no receive has taken.
pub(super) struct Shelved {
    pub message: MessageInfo,
    pub label: Option<Label>,
    /// `None` once a matching probe has claimed it.
    since: Option<u64>,
}

fn read_label(note: &[u8]) -> Option<Label> {
    if let Memo::Label(label) = Memo::decode(note)? { Some(label) } else { None }
}

impl Observer {
    fn now(&self) -> u64 {
        if self.duties.traces { tracing::now() } else { 0 }
    }

    pub(super) fn note_time(&mut self) {
        self.before_departures = self.now();
    }

    /// Has `write` record one of the program's messages, given this thread's number.
    fn record(&self, sighting: MessageInfo, write: impl FnOnce(&mut Recorder, u32, Message)) {
        let MessageInfo { peer, envelope, length, is_rendezvous, .. } = sighting;
        // A trace has the ranks of one job.
        if let Some(transport) = self.transports.get(peer.index()).filter(|_| self.duties.traces)
            && Lane::of(envelope.context) == Lane::Messages
        {
            tracing::record(|recorder, thread| {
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
            let receipt = match arrived {
                Some(since) => Receipt::unexpected(now.saturating_sub(since), site),
                None => Receipt::posted(receive.map_or(0, |receive| now.saturating_sub(receive.since)), site),
            };
            recorder.matched(now, thread, message, receipt);
        });
    }
}

impl<T: Transport> Engine<T> {
    /// Gives the trace the arguments of the current call. `None` for the peer or the tag is a wildcard.
    fn trace_arguments(&mut self, comm: CommId, peer: Option<u32>, tag: Option<u32>, bytes: usize) {
        if self.observer().duties.traces {
            let number = |value: Option<u32>| Some(value.map_or(-1, u32::cast_signed));
            tracing::describe(&self.name_of(comm), number(peer), number(tag), Some(bytes));
        }
    }

    /// Sends `buffer`, saying that its types are those of `like`.
    pub(crate) fn send_labelled(
        &mut self,
        outgoing: Outgoing,
        buffer: Buffer,
        like: &Buffer,
        ready: bool,
    ) -> TransferId {
        let label = self.is_checked().then(|| {
            self.observer().addressees.insert(outgoing.peer);
            Label { origin: self.origin().to_string(), signature: signature(like, like.len()), ready }
        });
        self.observe();
        let send = self.endpoint.send_annotated(
            outgoing,
            buffer,
            label.map(|it| Memo::Label(it).encode()).unwrap_or_default(),
        );
        self.observe();
        send.unwrap_or_else(|| self.endpoint.ended_send(0))
    }

    /// Starts a send of `buffer`, whose types are those of `like`.
    #[cold]
    pub(crate) fn observe_send(
        &mut self,
        comm: CommId,
        outgoing: Option<Outgoing>,
        (mode, form): (SendMode, Form),
        buffer: Buffer,
        like: Option<&Buffer>,
    ) -> Result<RequestId> {
        let Some(mut outgoing) = outgoing else { return Ok(self.observe_nothing(comm, Status::EMPTY, form)) };
        let rank = self.route(comm).ok().and_then(|route| route.rank_of(outgoing.peer));
        self.trace_arguments(comm, rank.map(|rank| rank.0), Some(outgoing.envelope.tag.0), buffer.len());
        let holds =
            mode == SendMode::Standard && self.observer().duties.holds_sends && self.others.is_checked(outgoing.peer);
        let would_end = holds && buffer.len() <= self.endpoint.limits().eager;
        outgoing.synchronous |= holds;
        let origin = self.origin();
        self.with_origin(origin, |engine| {
            let transfer = if mode == SendMode::Buffered {
                engine.send_buffered(comm, outgoing, buffer.clone()).map(|()| engine.endpoint.ended_send(0))?
            } else {
                engine.send_labelled(outgoing, buffer.clone(), like.unwrap_or(&buffer), mode == SendMode::Ready)
            };
            let key = engine.observe_transfer(comm, transfer, form);
            engine.audit_read(key, &buffer);
            if let Some(audit) = &mut engine.tasks[key].audit {
                audit.held_since = would_end.then(Instant::now);
            }
            Ok(key.into())
        })
    }

    /// Starts a receive.
    #[cold]
    pub(crate) fn observe_receive(
        &mut self,
        comm: CommId,
        incoming: Option<Incoming>,
        buffer: Buffer,
        form: Form,
    ) -> RequestId {
        let Some((pattern, peer)) = incoming else { return self.observe_nothing(comm, Status::NOBODY, form) };
        self.trace_arguments(comm, pattern.source.map(|rank| rank.0), pattern.tag.map(|tag| tag.0), buffer.len());
        let polls = if self.is_checked() { POLLS_BEFORE_POSTING } else { 0 };
        (0..polls).all(|_| self.endpoint.progress(None));
        self.observe();
        let receive = self.endpoint.receive(pattern, peer, buffer.clone());
        self.observe_posted(comm, receive, &buffer, form)
    }

    /// Makes a request of a receive that has just been posted.
    pub(crate) fn observe_posted(
        &mut self,
        comm: CommId,
        receive: TransferId,
        buffer: &Buffer,
        form: Form,
    ) -> RequestId {
        let origin = self.origin();
        self.with_origin(origin, |engine| {
            let key = engine.observe_transfer(comm, receive, form);
            engine.audit_write(key, buffer);
            engine.expect_message(key, receive, buffer);
            key.into()
        })
    }

    /// Notes that the message which `receive` matches must have the types of `like`.
    pub(crate) fn expect_message(&mut self, task: TaskKey, receive: TransferId, like: &Buffer) {
        let (origin, comm, since) = (self.origin(), self.tasks[task].comm, self.observer().now());
        self.observer()
            .posted
            .insert(receive, Posted { origin, comm, signature: signature(like, like.len()), since, task });
        self.observe();
    }

    /// Starts a send and a receive as one request. With nothing to send, it sends `copy`.
    #[cold]
    pub(crate) fn observe_exchange(
        &mut self,
        comm: CommId,
        (outgoing, sent, copy): (Option<Outgoing>, Option<Buffer>, Owned),
        (incoming, received): (Option<Incoming>, Buffer),
    ) -> Result<RequestId> {
        let (origin, form) = (self.origin(), Form::Nonblocking);
        self.with_origin(origin, |engine| {
            let (like, lent) = (sent.is_none().then_some(&received), sent.clone().unwrap_or_default());
            let send =
                engine.observe_send(comm, outgoing, (SendMode::Standard, form), sent.unwrap_or(copy.buffer()), like)?;
            let receive = engine.observe_receive(comm, incoming, received, form);
            let key = engine.add_task(comm, Work::Exchange { send, receive, _copy: copy });
            engine.audit(key, form);
            // The halves are finished before the program is told.
            engine.audit_read(key, &lent);
            engine.launch(key);
            Ok(key.into())
        })
    }

    fn observe_nothing(&mut self, comm: CommId, status: Status, form: Form) -> RequestId {
        let key = self.add_task(comm, Work::Over(status, None));
        self.audit(key, form);
        key.into()
    }

    fn observe_transfer(&mut self, comm: CommId, transfer: TransferId, form: Form) -> TaskKey {
        self.endpoint.label(transfer, comm.to_bits());
        let key = self.add_task(comm, Work::Observed(transfer.into()));
        self.audit(key, form);
        key
    }

    /// Adds the lines of both sides to the error of a transfer that has ended, and forgets one that was never matched.
    pub(crate) fn conclude_observed(&mut self, key: TaskKey, inner: RequestId, error: Option<Error>) -> Option<Error> {
        if let Kind::Transfer(transfer) = inner.kind() {
            self.observer().posted.remove(&transfer);
        }
        let error = error?;
        let Some(audit) = self.tasks[key].audit.as_ref().filter(|_| self.is_checked()) else { return Some(error) };
        let begun = (audit.form != Form::Blocking).then(|| format!(" [begun by {}]", audit.origin));
        let sent = audit.sender.as_ref().map(|sender| format!(" [sent by {sender}]"));
        Some(Error::new(error.class(), format_args!("{error}{}", String::from_iter(begun.into_iter().chain(sent)))))
    }

    /// Forgets the receive of a task that is being freed, unless a message can still match it.
    #[cold]
    pub(crate) fn forget_unmatchable(&mut self, key: TaskKey) {
        self.observe();
        let (Some(observer), endpoint) = (&mut self.observer, &self.endpoint) else { return };
        let is_posted = |id| matches!(endpoint.inspect(id), Some((Stage::Posted(..), ..)));
        match self.tasks[key].work {
            Work::Partitioned(_) => observer.posted.retain(|&id, posted| posted.task != key || is_posted(id)),
            Work::Observed(inner) => match inner.kind() {
                Kind::Transfer(id) if !is_posted(id) => _ = observer.posted.remove(&id),
                _ => {}
            },
            _ => {}
        }
    }

    pub(super) fn record_departure(&mut self, message: MessageInfo) {
        let observer = self.observer();
        observer
            .record(message, |recorder, thread, message| recorder.sent(observer.before_departures, thread, message));
    }

    pub(super) fn matched_on_arrival(&mut self, message: MessageInfo, note: &[u8], receive: TransferId) {
        let posted = self.observer().posted.remove(&receive);
        self.observer().record_match(message, None, posted.as_ref());
        self.check_match(message, read_label(note), posted);
    }

    pub(super) fn shelved(&mut self, message: MessageInfo, note: &[u8], id: MessageId) {
        let (label, since) = (read_label(note), Some(self.observer().now()));
        let is_early = label.as_ref().is_some_and(|label| label.ready);
        self.observer().shelved.insert(id, Shelved { message, label, since });
        if is_early {
            let (here, message) = (self.origin(), self.describe_message(id, message));
            fault(format_args!("a ready send came before its receive was posted, as {here} found: {message}"));
        }
    }

    /// A matching probe has taken a message.
    #[cold]
    pub(crate) fn observe_claim(&mut self, id: MessageId) {
        self.observe();
        let observer = self.observer();
        if let Some((message, since)) = observer.shelved.get_mut(&id).map(|it| (it.message, it.since.take())) {
            observer.record_match(message, since, None);
        }
    }

    pub(super) fn taken(&mut self, id: MessageId, receive: TransferId) {
        let observer = self.observer();
        let Some(Shelved { message, label, since }) = observer.shelved.remove(&id) else { return };
        let posted = observer.posted.remove(&receive);
        if since.is_some() {
            observer.record_match(message, since, posted.as_ref());
        }
        self.check_match(message, label, posted);
    }

    pub(super) fn retracted(&mut self, id: MessageId) {
        let observer = self.observer();
        if let Some(Shelved { message, .. }) = observer.shelved.remove(&id) {
            observer.record(message, |recorder, _, message| recorder.retracted(message));
        }
    }

    fn check_match(&mut self, message: MessageInfo, label: Option<Label>, posted: Option<Posted>) {
        let (Some(label), Some(posted)) = (label, posted) else { return };
        if let Some(clash) = label.signature.clash(&posted.signature) {
            fault(format_args!(
                "the type signatures of a message do not match: {clash}\n  \
                 {}: {}: sends {}, tag {}, on {}\n  rank {}: {}: receives {}",
                self.others.title(message.peer),
                label.origin,
                label.signature,
                message.envelope.tag,
                self.name_of(posted.comm),
                self.me.0,
                posted.origin,
                posted.signature
            ));
        }
        if let Some(audit) = self.tasks.get_mut(posted.task).and_then(|task| task.audit.as_mut()) {
            audit.sender = Some(label.origin);
        }
    }
}
