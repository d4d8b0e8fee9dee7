//! The start of a send. Its first frame leaves at once if it can, and else waits in the peer's outbox.

use alloc::boxed::Box;

use rankwire_matching::{Envelope, Rank};
use rankwire_transport::{PeerDown, PeerId, Progress, Transport, Urgency};
use zerocopy::IntoBytes;

use crate::endpoint::{Peer, Tables};
use crate::frame::Announcement;
use crate::memory::buffer::Reader;
use crate::message::{Body, MessageId, Metadata};
use crate::outbox::Queued;
use crate::tools::annotation::Observer;
use crate::transfer::{Interest, State};
use crate::{Buffer, Ending, Endpoint, Event, TransferId};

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

/// Writes the frame with a message's envelope and the data that goes unasked, and settles the credit for it. Returns how
/// far the frame got, and how many bytes of data have left. Every message to another process leaves through this function.
#[inline(always)]
pub(crate) fn write_envelope(
    link: &mut impl Transport,
    record: &mut Peer,
    observer: &mut Option<Box<Observer>>,
    (message, is_annotated): (Metadata, bool),
    buffer: &Buffer,
    urgency: Urgency,
) -> Result<(Progress, usize), PeerDown> {
    let (repayment, unasked) = (record.credit.repayment(), message.credited().unwrap_or(0));
    let (header, size) = Announcement::of(&message, is_annotated, repayment);
    let (progress, sent) = match buffer.as_slice() {
        Some(bytes) if link.send_short(message.peer, &header.as_bytes()[..size], &bytes[..unasked]) => {
            (Progress::Sent, unasked)
        }
        _ => {
            // Built anew, so that the first header can stay in registers.
            let (header, size) = Announcement::of(&message, is_annotated, repayment);
            let mut payload = Reader { buffer, position: 0, end: unasked };
            (link.send(message.peer, &header.as_bytes()[..size], &mut payload, urgency)?, payload.position)
        }
    };
    if progress != Progress::Full {
        record.credit.repaid(repayment);
        if let Some(length) = message.credited() {
            record.credit.spend(length);
        }
        record.frames_sent += u64::from(!matches!(message.body, Body::Eager));
        if is_annotated && let Some(observer) = observer {
            observer.record(Event::Left(message.info()));
        }
    }
    Ok((progress, sent))
}

impl<T: Transport> Endpoint<T> {
    /// Starts a send. `None` means that it is over already, and the buffer free; a synchronous send never gives that.
    #[inline(always)]
    pub fn send(&mut self, outgoing: Outgoing, buffer: Buffer) -> Option<TransferId> {
        self.start_send(outgoing, buffer, false)
    }

    #[inline(always)]
    pub(crate) fn start_send(&mut self, outgoing: Outgoing, buffer: Buffer, is_annotated: bool) -> Option<TransferId> {
        let Outgoing { peer, envelope, synchronous, urgency } = outgoing;
        let Tables { me, peers, limits, observer, .. } = &mut self.tables;
        let (record, length) = (peers.record(peer), buffer.len());
        let must_queue = synchronous || peer == *me || record.backlogged || buffer.is_on_device();
        let mut sent = None;
        if !must_queue && record.credit.allows(length, limits) {
            let message = Metadata { peer, envelope, length, body: Body::Eager };
            match write_envelope(&mut self.link, record, observer, (message, is_annotated), &buffer, urgency) {
                Ok((Progress::Sent, _)) => return None,
                Ok((Progress::Partial, bytes)) => sent = Some(bytes),
                Ok((Progress::Full, _)) | Err(PeerDown) => {}
            }
        }
        self.queue_send(peer, envelope, (synchronous, urgency), buffer, is_annotated, sent)
    }

    /// Records a send that could not leave whole at once. If its frame has begun, `sent` bytes of it have left.
    /// It takes the fields of an [`Outgoing`], so that the caller can keep them in registers.
    #[inline(never)]
    fn queue_send(
        &mut self,
        peer: PeerId,
        envelope: Envelope,
        (synchronous, urgency): (bool, Urgency),
        buffer: Buffer,
        is_annotated: bool,
        sent: Option<usize>,
    ) -> Option<TransferId> {
        let outgoing = Outgoing { peer, envelope, synchronous, urgency };
        if sent.is_none() {
            self.collect_credit(peer, buffer.len());
        }
        let id = self.dispatch(outgoing, buffer, State::Queued { synchronous, is_annotated }, sent);
        (synchronous || self.finish_if_delivered(id).is_none()).then_some(id)
    }

    /// Tells the receive that would have matched a message that there will be none. It ends as [`Ending::Failed`].
    #[cold]
    pub fn send_failure(&mut self, outgoing: Outgoing, cause: u32) -> TransferId {
        self.dispatch(outgoing, Buffer::default(), State::QueuedFailure { cause }, None)
    }

    #[inline]
    fn dispatch(&mut self, outgoing: Outgoing, buffer: Buffer, state: State, sent: Option<usize>) -> TransferId {
        let (peer, tables) = (outgoing.peer, &mut self.tables);
        let (id, send) = tables.begin_transfer(state, Some(peer), buffer);
        send.envelope = outgoing.envelope;
        if peer == tables.me {
            tables.send_to_self(id);
        } else if tables.peers.record(peer).down.is_some() {
            tables.end(id, Ending::Lost(peer));
        } else if let Some(sent) = sent {
            tables.enqueue_rest(peer, id, sent);
        } else if tables.transfers[id].buffer.is_on_device() {
            tables.enqueue(peer, Queued::Send(id));
            self.prepare_device_send(outgoing, id);
        } else {
            self.send_or_enqueue(peer, id);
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
            && !tables.peers.record(peer).credit.allows(length, &tables.limits)
            && self.link.poll(Some(peer), tables)
        {}
    }

    /// Lets a synchronous send whose data has left end as a standard one would have, and says whether it did.
    pub fn stop_awaiting_match(&mut self, id: TransferId) -> bool {
        let tables = &mut self.tables;
        let Some(send) = tables.transfers.get(id).filter(|send| send.state == State::Offered) else { return false };
        if send.peer == Some(tables.me) {
            let is_its = |body| matches!(body, Body::Own { sender } if sender == id.to_bits());
            let found = tables.messages.iter().find(|(_, message)| is_its(message.metadata.body));
            let Some((message, _)) = found else { return false };
            tables.buffer_own(id, message);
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
        (send.state, send.interest) = (State::Done(Ending::Delivered), Interest::Polled);
        (send.matched, send.label) = (false, label);
        id
    }
}

impl Tables {
    fn send_to_self(&mut self, id: TransferId) {
        let send = &mut self.transfers[id];
        let queued = core::mem::replace(&mut send.state, State::Offered);
        let (envelope, length) = (as_received(send.envelope, self.me), send.length);
        let body = match queued {
            State::QueuedFailure { cause } => Body::Failure { cause },
            _ => Body::Own { sender: id.to_bits() },
        };
        let is_annotated = matches!(queued, State::Queued { is_annotated: true, .. });
        match (queued, self.match_message(Metadata { peer: self.me, envelope, length, body }, is_annotated, &[])) {
            (State::QueuedFailure { .. }, _) => {}
            (State::Queued { synchronous: false, .. }, Err(message)) if length <= self.limits.eager => {
                self.buffer_own(id, message);
            }
            // It ends when a receive copies it.
            _ => return,
        }
        self.end(id, Ending::Delivered);
    }

    /// Copies the data of a send to this process into its unexpected message, which then needs the send no more.
    fn buffer_own(&mut self, send: TransferId, message: MessageId) {
        let (bytes, message) = (self.transfers[send].buffer.to_vec(), &mut self.messages[message]);
        message.metadata.body = Body::Eager;
        message.data.start(bytes.len(), &bytes, &mut self.spares);
    }
}
