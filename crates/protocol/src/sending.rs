//! The start of a send: at once if it can, else through the peer's outbox.

use rankwire_matching::{Envelope, Rank};
use rankwire_transport::{PeerId, Progress, Transport, Urgency};
use zerocopy::IntoBytes;

use crate::buffer::Reader;
use crate::endpoint::Tables;
use crate::frame::{Eager, Kind, Tracked};
use crate::message::{Body, Heading};
use crate::transfer::State;
use crate::{Buffer, Ending, Endpoint, TransferId};

/// As the source of an envelope, this arrives as the number of the sender's [`PeerId`] at the receiver. It lets
/// processes talk that have no ranks in common.
pub const BY_PEER: Rank = Rank(u32::MAX);

/// Where and how a message goes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outgoing {
    /// The receiving process, which may be this one.
    pub peer: PeerId,
    /// What a receive must match.
    pub envelope: Envelope,
    /// The send ends only once a receive has matched it.
    pub synchronous: bool,
    /// Whether it may wait for further sends.
    pub urgency: Urgency,
}

impl Outgoing {
    /// A standard send that leaves at once.
    #[inline]
    pub fn new(peer: PeerId, envelope: Envelope) -> Self {
        Self { peer, envelope, synchronous: false, urgency: Urgency::Now }
    }
}

#[inline]
pub(crate) fn as_received(envelope: Envelope, sender: PeerId) -> Envelope {
    if envelope.source == BY_PEER { Envelope { source: Rank(sender.0), ..envelope } } else { envelope }
}

impl<T: Transport> Endpoint<T> {
    /// Starts a send. `None` means that it is over already, and the buffer free.
    #[inline(always)]
    pub fn send(&mut self, outgoing: Outgoing, buffer: Buffer) -> Option<TransferId> {
        if let (Some(bytes), false) = (buffer.as_slice(), outgoing.synchronous)
            && self.send_eagerly(
                Kind::Eager,
                outgoing,
                bytes.len(),
                #[inline(always)]
                |link, header| link.send_short(outgoing.peer, header.as_bytes(), bytes),
            )
        {
            return None;
        }
        // Built anew, so that the short path need not put the original in memory.
        let outgoing = Outgoing { ..outgoing };
        if outgoing.synchronous {
            Some(self.send_synchronously(outgoing, buffer))
        } else {
            self.send_in_general(outgoing, buffer)
        }
    }

    /// Tells the receive that would have matched a message that there will be none. It ends as [`Ending::Failed`].
    #[cold]
    pub fn send_failure(&mut self, outgoing: Outgoing, cause: u32) -> TransferId {
        let id = self.tables.record_send(outgoing, Buffer::default());
        self.tables.transfers[id].state = State::QueuedFailure { cause };
        self.dispatch(outgoing, id, None)
    }

    /// If the message may go eagerly and now, gives its header to `start`, which says whether that has left.
    #[inline(always)]
    fn send_eagerly(
        &mut self,
        kind: Kind,
        outgoing: Outgoing,
        length: usize,
        start: impl FnOnce(&mut T, Eager) -> bool,
    ) -> bool {
        let Tables { me, peers, limits, .. } = &mut self.tables;
        let record = &mut peers[outgoing.peer.index()];
        if outgoing.peer == *me || record.backlogged || !record.credit.allows(length, limits) {
            return false;
        }
        let repayment = record.credit.repayment();
        let started = start(&mut self.link, Eager::new(kind, repayment, outgoing.envelope));
        if started {
            record.credit.repaid(repayment);
            record.credit.spend(length);
            record.frames_sent += u64::from(kind != Kind::Eager);
        }
        started
    }

    #[inline(never)]
    fn send_synchronously(&mut self, outgoing: Outgoing, buffer: Buffer) -> TransferId {
        let (whole, length) = (buffer.start().map(|_| buffer.clone()), buffer.len());
        self.collect_credit(outgoing.peer, length);
        let id = self.tables.record_send(outgoing, buffer);
        if let Some(bytes) = whole.as_ref().and_then(Buffer::as_slice)
            && self.send_eagerly(Kind::Synchronous, outgoing, length, |link, eager| {
                link.send_short(outgoing.peer, Tracked { eager, sender: id.to_bits().into() }.as_bytes(), bytes)
            })
        {
            let send = &mut self.tables.transfers[id];
            (send.state, send.moved) = (State::Offered, length);
            return id;
        }
        self.dispatch(outgoing, id, None)
    }

    #[inline(never)]
    fn send_in_general(&mut self, outgoing: Outgoing, buffer: Buffer) -> Option<TransferId> {
        let Outgoing { peer, urgency, .. } = outgoing;
        self.collect_credit(peer, buffer.len());
        if buffer.is_on_device() {
            let id = self.tables.record_send(outgoing, buffer);
            return Some(self.dispatch(outgoing, id, None));
        }
        let mut payload = Reader { buffer: &buffer, position: 0, end: buffer.len() };
        let mut progress = Progress::Full;
        let started = self.send_eagerly(Kind::Eager, outgoing, buffer.len(), |link, header| {
            progress = link.send(peer, header.as_bytes(), &mut payload, urgency).unwrap_or(Progress::Full);
            progress != Progress::Full
        });
        if progress == Progress::Sent {
            self.send_backlog();
            return None;
        }
        let sent = started.then_some(payload.position);
        let id = self.tables.record_send(outgoing, buffer);
        Some(self.dispatch(outgoing, id, sent))
    }

    /// Sees a recorded send on its way. If its frame has begun, `sent` bytes of it have left.
    #[inline(always)]
    pub(crate) fn dispatch(&mut self, outgoing: Outgoing, id: TransferId, sent: Option<usize>) -> TransferId {
        let (Outgoing { peer, synchronous, .. }, tables) = (outgoing, &mut self.tables);
        if peer == tables.me {
            tables.send_to_self(id, synchronous);
        } else if tables.peers[peer.index()].down.is_some() {
            tables.drop_draft(id);
            tables.end(id, Ending::Lost(peer));
        } else {
            tables.enqueue(peer, id, sent);
            if tables.transfers[id].buffer.is_on_device() {
                self.prepare_device_send(outgoing, id);
            }
        }
        self.send_backlog();
        id
    }

    /// A rank that only sends never polls, so the credit that it lacks may have come back unread.
    #[inline]
    fn collect_credit(&mut self, peer: PeerId, length: usize) {
        let tables = &mut self.tables;
        tables.awaited = None;
        while length <= tables.limits.eager
            && !tables.peers[peer.index()].credit.allows(length, &tables.limits)
            && self.link.poll(Some(peer), tables)
        {}
    }

    /// Lets a synchronous send whose data has left end as a standard one would have, and says whether it did.
    pub fn stop_awaiting_match(&mut self, id: TransferId) -> bool {
        let tables = &mut self.tables;
        let Some(send) = tables.transfers.get(id).filter(|send| send.state == State::Offered) else { return false };
        if send.peer == Some(tables.me) {
            let is_its = |body| matches!(body, Body::Own { sender } if sender == id.to_bits());
            let found = tables.messages.iter().find(|(_, message)| is_its(message.heading.body)).map(|found| found.0);
            let Some(message) = found.and_then(|found| tables.messages.get_mut(found)) else { return false };
            message.heading.body = Body::Eager;
            message.data.start(send.length, &send.buffer.to_vec(), &mut tables.spares);
        } else if send.moved != send.length {
            return false;
        }
        tables.end(id, Ending::Delivered);
        true
    }

    /// A transfer with this [label](Endpoint::label) that has ended already, for a caller that needs an id for a send
    /// that [`Endpoint::send`] ended.
    #[inline(always)]
    pub fn ended_send(&mut self, label: u64) -> TransferId {
        let (id, send) = self.tables.transfers.occupy();
        (send.state, send.detached, send.matched, send.label) = (State::Done(Ending::Delivered), false, false, label);
        id
    }
}

impl Tables {
    #[inline(always)]
    pub fn record_send(&mut self, outgoing: Outgoing, buffer: Buffer) -> TransferId {
        self.beginnings += 1;
        let (id, send) = self.transfers.occupy();
        send.begin(State::Queued { synchronous: outgoing.synchronous }, Some(outgoing.peer), buffer);
        send.envelope = outgoing.envelope;
        id
    }

    fn send_to_self(&mut self, id: TransferId, synchronous: bool) {
        let send = &mut self.transfers[id];
        let (envelope, length) = (as_received(send.envelope, self.me), send.length);
        let heading = Heading { peer: self.me, envelope, length, body: Body::Own { sender: id.to_bits() } };
        if let State::QueuedFailure { cause } = core::mem::replace(&mut send.state, State::Offered) {
            let heading = Heading { body: Body::Failure { cause }, ..heading };
            match self.matcher.take_receive(&envelope) {
                Some(receive) => drop(self.accept(receive, heading, &[])),
                None => drop(self.shelve(heading, &[])),
            }
            self.end(id, Ending::Delivered);
            return;
        }
        let fate = if let Some(receive) = self.matcher.take_receive(&envelope) {
            self.accept(receive, heading, &[]);
            Ok(receive)
        } else if !synchronous && length <= self.limits.eager {
            let bytes = send.buffer.to_vec();
            self.end(id, Ending::Delivered);
            Err(self.shelve(Heading { body: Body::Eager, ..heading }, &bytes))
        } else {
            Err(self.shelve(heading, &[]))
        };
        if self.deliver_draft(id) {
            self.report_arrival(heading, fate);
        }
    }
}
