//! Frames that wait for room in the link, and the order in which they leave.

use alloc::collections::VecDeque;
use core::sync::atomic::{Ordering, fence};

use rankwire_transport::{PeerDown, PeerId, Progress, Region, Source, Transport, Urgency};
use zerocopy::IntoBytes;

use crate::endpoint::{Peer, Tables};
use crate::frame::{AnnotationPiece, Control, Kind};
use crate::memory::buffer::Reader;
use crate::message::{Body, Metadata};
use crate::sending::write_envelope;
use crate::transfer::State;
use crate::{Ending, Endpoint, TransferId};

/// What leaves in the order in which the program sent it.
pub(crate) enum Queued {
    Send(TransferId),
    Annotation(AnnotationPiece),
}

/// The fields are in order of priority.
#[derive(Default)]
pub(crate) struct Outbox {
    /// The transfer whose frame is partly out, and the offset at which that frame ends.
    partial: Option<(TransferId, usize)>,
    /// What a frame that is partly out still lacks, once its receiver has fetched the message and will discard it.
    padding: Padding,
    answers: VecDeque<Control>,
    /// A send that ends early stays in these two, and is passed over when its turn comes. That saves a search.
    envelopes: VecDeque<Queued>,
    streams: VecDeque<TransferId>,
}

impl Outbox {
    pub fn has_partial_frame(&self) -> bool {
        self.partial.is_some()
    }
}

/// This many zeros.
#[derive(Default)]
struct Padding(usize);

impl Source for Padding {
    fn remaining(&self) -> usize {
        self.0
    }

    fn contiguous(&self) -> Option<&[u8]> {
        None
    }

    fn advance(&mut self, bytes: usize) {
        self.0 -= bytes;
    }

    fn fill(&mut self, into: &mut [u8]) {
        into.fill(0);
        self.advance(into.len());
    }
}

/// Whether the link took a frame whole, so that another may fit.
type Whole = bool;

impl Tables {
    pub fn list_backlog(&mut self, peer: PeerId) {
        if !core::mem::replace(&mut self.peers.record(peer).backlogged, true) {
            self.backlog.push(peer);
        }
    }

    fn outbox(&mut self, peer: PeerId) -> &mut Outbox {
        self.list_backlog(peer);
        &mut self.peers.record(peer).outbox
    }

    pub fn answer(&mut self, peer: PeerId, control: Control) {
        if self.peers.record(peer).down.is_none() {
            self.outbox(peer).answers.push_back(control);
        }
    }

    pub fn enqueue(&mut self, peer: PeerId, queued: Queued) {
        self.outbox(peer).envelopes.push_back(queued);
    }

    /// For an eager send whose frame has begun, with `sent` bytes of data.
    pub fn enqueue_rest(&mut self, peer: PeerId, id: TransferId, sent: usize) {
        let send = &mut self.transfers[id];
        (send.state, send.moved) = (State::Leaving { synchronous: false }, sent);
        self.outbox(peer).partial = Some((id, send.length));
    }

    /// The receiver wants `length` bytes, for its transfer `partner`.
    pub fn stream(&mut self, peer: PeerId, id: TransferId, partner: u64, length: usize) {
        if self.deliver_to_device(peer, id, partner) {
            return;
        }
        self.withdraw(peer, id);
        let send = &mut self.transfers[id];
        (send.state, send.partner, send.length) = (State::Streaming, partner, length.min(send.length));
        self.outbox(peer).streams.push_back(id);
    }

    /// The receiver needs nothing more of a send. A frame that is partly out must still be finished.
    pub fn release(&mut self, peer: PeerId, id: TransferId, ending: Ending) {
        self.withdraw(peer, id);
        let outbox = &mut self.peers.record(peer).outbox;
        let send = &mut self.transfers[id];
        match (send.state, outbox.partial) {
            (State::Leaving { .. }, _) => send.state = State::Leaving { synchronous: false },
            (_, partial) => {
                // The receiver may be away for long, and the send must not wait for it to make room.
                if let Some((_, end)) = partial.filter(|&(partial, _)| partial == id) {
                    (outbox.partial, outbox.padding) = (None, Padding(end - send.moved));
                }
                self.end(id, ending);
            }
        }
    }
}

impl<T: Transport> Endpoint<T> {
    /// Sends what there is room for, and says whether there was any.
    #[inline]
    pub(crate) fn send_backlog(&mut self) -> bool {
        !self.tables.backlog.is_empty() && self.drain_outboxes()
    }

    /// Writes a send's envelope now if nothing waits before it and there is room.
    pub(crate) fn send_or_enqueue(&mut self, peer: PeerId, id: TransferId) {
        let mut has_begun = false;
        if !self.tables.peers.record(peer).backlogged && self.send_envelope(peer, id, &mut has_begun) == Ok(true) {
            return;
        }
        if has_begun { self.tables.list_backlog(peer) } else { self.tables.enqueue(peer, Queued::Send(id)) }
    }

    #[inline(never)]
    fn drain_outboxes(&mut self) -> bool {
        let mut moved = false;
        for place in (0..self.tables.backlog.len()).rev() {
            let peer = self.tables.backlog[place];
            // A peer that is down keeps its outbox until a poll brings the cause.
            if self.drain(peer, &mut moved) == Ok(true) {
                self.tables.peers.record(peer).backlogged = false;
                self.tables.backlog.swap_remove(place);
            }
        }
        moved
    }

    /// Says whether nothing is left to do for the peer.
    fn drain(&mut self, peer: PeerId, moved: &mut bool) -> Result<bool, PeerDown> {
        self.run_deferred_rdma(peer);
        *moved |= self.tables.end_device_copies(peer);
        loop {
            let Peer { outbox, device_copies, frames_sent, .. } = self.tables.peers.record(peer);
            let mut send_header = |header: &[u8], urgency| {
                let is_sent = self.link.send_short(peer, header, &[])
                    || self.link.send(peer, header, &mut &[][..], urgency)? == Progress::Sent;
                *frames_sent += u64::from(is_sent);
                Ok(is_sent)
            };
            let whole = if outbox.padding.0 > 0 {
                self.link.resume(peer, &mut outbox.padding)? == Progress::Sent
            } else if let Some((id, end)) = outbox.partial {
                self.send_payload(peer, id, None, end, moved)?
            } else if let Some(copies) = device_copies
                && let Some(piece) = copies.leaving.front()
            {
                send_header(piece.as_bytes(), Urgency::Soon)? && copies.leaving.pop_front().is_some()
            } else if let Some(answer) = outbox.answers.front() {
                // A reply often follows the answer to a synchronous send.
                let has_company = outbox.answers.len() > 1 || answer.kind == Kind::Received;
                let urgency = if has_company { Urgency::Soon } else { Urgency::Now };
                send_header(answer.as_bytes(), urgency)? && outbox.answers.pop_front().is_some()
            } else if let Some(Queued::Annotation(piece)) = outbox.envelopes.front() {
                let urgency = if piece.ends_memo { Urgency::Now } else { Urgency::Soon };
                send_header(piece.as_bytes(), urgency)? && outbox.envelopes.pop_front().is_some()
            } else if let Some(&Queued::Send(id)) = outbox.envelopes.front() {
                match self.tables.transfers.get(id).map(|send| send.state) {
                    None | Some(State::Done(_)) => outbox.envelopes.pop_front().is_some(),
                    Some(_) => self.send_envelope(peer, id, moved)?,
                }
            } else if let Some(&id) = outbox.streams.front() {
                let Some(send) = self.tables.transfers.get(id).filter(|send| send.state == State::Streaming) else {
                    outbox.streams.pop_front();
                    continue;
                };
                let (header, end) = (
                    Control::new(Kind::Data, send.partner, 0, 0),
                    send.length.min(send.moved + self.link.segment(peer)),
                );
                self.send_payload(peer, id, Some(header.as_bytes()), end, moved)?
            } else {
                return Ok(device_copies.as_ref().is_none_or(|copies| copies.running.is_empty()));
            };
            if !whole {
                return Ok(false);
            }
            *moved = true;
        }
    }

    /// The protocol is chosen only now, when the credit is known.
    fn send_envelope(&mut self, peer: PeerId, id: TransferId, moved: &mut bool) -> Result<Whole, PeerDown> {
        let mappable = self.offer_mapping(peer, id);
        let exposed = mappable.or_else(|| self.expose(peer, id));
        let Tables { peers, transfers, limits, observer, .. } = &mut self.tables;
        let (record, send) = (peers.record(peer), &mut transfers[id]);
        let (length, sender, is_described) = (send.length, id.to_bits(), send.buffer.is_described());
        let body = match send.state {
            State::QueuedFailure { cause } => Body::Failure { cause },
            _ if is_described || !record.credit.allows(length, limits) => {
                let address = send.buffer.start().map_or(0, |start| start.expose_provenance() as u64);
                let head = if exposed.is_none() && !is_described { record.credit.head(length, limits) } else { 0 };
                let (source, is_mappable) = (exposed.unwrap_or(Region { address, key: 0 }), mappable.is_some());
                Body::Announced { sender, source, is_mappable, head: head as u32 }
            }
            State::Queued { synchronous: true, .. } => Body::Synchronous { sender },
            _ => Body::Eager,
        };
        let message = Metadata { peer, envelope: send.envelope, length, body };
        let is_annotated = matches!(send.state, State::Queued { is_annotated: true, .. });
        let (progress, sent) =
            write_envelope(&mut self.link, record, observer, (message, is_annotated), &send.buffer, Urgency::Now)?;
        if progress == Progress::Full {
            return Ok(false);
        }
        *moved = true;
        record.outbox.envelopes.pop_front();
        (send.state, send.moved) = (State::Leaving { synchronous: body.sender().is_some() }, sent);
        Ok(self.tables.left(peer, id, message.credited().unwrap_or(0), progress))
    }

    /// Starts a data frame, or with no header continues the partial one, up to offset `end` of the message.
    fn send_payload(
        &mut self,
        peer: PeerId,
        id: TransferId,
        header: Option<&[u8]>,
        end: usize,
        moved: &mut bool,
    ) -> Result<Whole, PeerDown> {
        let send = &mut self.tables.transfers[id];
        let mut payload = Reader { buffer: &send.buffer, position: send.moved, end };
        let progress = match header {
            Some(header) => self.link.send(peer, header, &mut payload, Urgency::Now)?,
            None => self.link.resume(peer, &mut payload)?,
        };
        *moved |= payload.position > send.moved;
        send.moved = payload.position;
        self.tables.peers.record(peer).frames_sent += u64::from(header.is_some() && progress != Progress::Full);
        Ok(progress != Progress::Full && self.tables.left(peer, id, end, progress))
    }
}

impl Tables {
    /// Records that a frame of a send, which ends at offset `end`, has left wholly or in part.
    fn left(&mut self, peer: PeerId, id: TransferId, end: usize, progress: Progress) -> Whole {
        let (outbox, send) = (&mut self.peers.record(peer).outbox, &mut self.transfers[id]);
        outbox.partial = (progress == Progress::Partial).then_some((id, end));
        match send.state {
            _ if progress == Progress::Partial => return false,
            State::Leaving { synchronous: true } => send.state = State::Offered,
            State::Streaming if end < send.length => {}
            state => {
                if state == State::Streaming {
                    outbox.streams.pop_front();
                    // A receiver that is pulling must not see the user's next stores before these frames.
                    fence(Ordering::Release);
                }
                self.end(id, Ending::Delivered);
            }
        }
        true
    }
}
