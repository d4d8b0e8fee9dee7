//! Data that a checking or tracing rank sends to its peers, and the events that it observes.
//!
//! An *annotation* belongs to a message, and a *memo* travels alone. Both leave in order with the envelopes, in pieces
//! that each fit a header. An annotated message then takes the same path as any other, with one flag set.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use rankwire_transport::{PeerId, Transport};

use crate::endpoint::Tables;
use crate::frame::AnnotationPiece;
use crate::message::Metadata;
use crate::outbox::Queued;
use crate::{Buffer, Endpoint, MessageId, MessageInfo, Outgoing, TransferId};

/// What an [observed](Endpoint::observe) endpoint reports.
#[derive(Debug)]
pub enum Event {
    /// An annotated message has left.
    Left(MessageInfo),
    /// A message has arrived with this annotation, and has matched this receive.
    Matched(MessageInfo, Vec<u8>, TransferId),
    /// A message has arrived with this annotation, and no receive matches it yet.
    Unexpected(MessageInfo, Vec<u8>, MessageId),
    /// This receive has taken an unexpected message.
    Taken(MessageId, TransferId),
    /// The sender of an unexpected message has cancelled it.
    Retracted(MessageId),
    /// Before its message came, the program has changed this byte of a receive's buffer.
    Changed(TransferId, usize),
    /// A memo has come from this peer.
    Memo(PeerId, Vec<u8>),
}

#[derive(Default)]
pub(crate) struct Observer {
    /// From each peer, the annotation of its next annotated message, or the start of a memo.
    incoming: BTreeMap<PeerId, Vec<u8>>,
    events: VecDeque<Event>,
    /// The buffers of posted receives, with what they held then.
    copies: BTreeMap<u64, (Buffer, Vec<u8>)>,
}

impl Observer {
    #[cold]
    #[inline(never)]
    pub fn record(&mut self, event: Event) {
        self.events.push_back(event);
    }
}

impl Tables {
    #[inline(always)]
    pub fn report(&mut self, event: impl FnOnce() -> Event) {
        if let Some(observer) = &mut self.observer {
            observer.record(event());
        }
    }

    /// Reports a message that has matched a receive (`Ok`) or is unexpected (`Err`), with its annotation.
    #[cold]
    #[inline(never)]
    pub fn report_arrival(&mut self, message: MessageInfo, place: Result<TransferId, MessageId>) {
        let Some(observer) = &mut self.observer else { return };
        let annotation = observer.incoming.remove(&message.peer).unwrap_or_default();
        if message.peer == self.me {
            observer.record(Event::Left(message));
        }
        if let Ok(receive) = place
            && let Some((buffer, copy)) = observer.copies.remove(&receive.to_bits())
        {
            let now = buffer.part(0, message.length.min(copy.len())).to_vec();
            let changed = (!copy.starts_with(&now)).then(|| now.iter().zip(&copy).position(|(new, old)| new != old));
            observer.events.extend(changed.flatten().map(|byte| Event::Changed(receive, byte)));
        }
        observer.record(match place {
            Ok(receive) => Event::Matched(message, annotation, receive),
            Err(id) => Event::Unexpected(message, annotation, id),
        });
    }

    /// `None` if the piece is malformed.
    pub fn take_annotation_piece(&mut self, peer: PeerId, piece: &AnnotationPiece) -> Option<()> {
        let Some(observer) = &mut self.observer else { return Some(()) };
        let bytes = observer.incoming.entry(peer).or_default();
        // The annotation of a send that was cancelled may still be here.
        if piece.is_first {
            bytes.clear();
        }
        bytes.extend(piece.bytes()?);
        if piece.ends_memo {
            let memo = core::mem::take(bytes);
            observer.record(Event::Memo(peer, memo));
        }
        Some(())
    }
}

impl Metadata {
    #[inline(always)]
    pub fn info(&self) -> MessageInfo {
        let Self { peer, envelope, length, body, .. } = *self;
        MessageInfo { peer, envelope, length, is_rendezvous: body.is_announced() }
    }
}

impl<T: Transport> Endpoint<T> {
    /// From now on there are [events](Endpoint::next_event), and annotations and memos are received.
    pub fn observe(&mut self) {
        self.tables.observer.get_or_insert_with(Box::default);
    }

    /// Asks for an [`Event::Changed`] if `buffer`, which is the start of a posted receive's, changes where an annotated
    /// message is about to fill it.
    pub fn expect_unchanged(&mut self, receive: TransferId, buffer: Buffer) {
        let copy = buffer.to_vec();
        self.tables.observer.get_or_insert_with(Box::default).copies.insert(receive.to_bits(), (buffer, copy));
    }

    /// Undoes [`Endpoint::expect_unchanged`].
    pub fn allow_changes(&mut self, receive: TransferId) {
        self.tables.observer.as_mut().map(|observer| observer.copies.remove(&receive.to_bits()));
    }

    /// The oldest event that has not been taken.
    pub fn next_event(&mut self) -> Option<Event> {
        self.tables.observer.as_mut()?.events.pop_front()
    }

    /// Like [`Endpoint::send`], with an annotation, which may be empty.
    pub fn send_annotated(&mut self, outgoing: Outgoing, buffer: Buffer, annotation: Vec<u8>) -> Option<TransferId> {
        self.observe();
        self.send_pieces(outgoing.peer, &annotation, false);
        self.start_send(outgoing, buffer, true)
    }

    /// Sends a memo behind all messages that have been started to `peer`, which may be this process.
    pub fn send_memo(&mut self, peer: PeerId, memo: Vec<u8>) {
        self.observe();
        self.send_pieces(peer, &memo, true);
    }

    fn send_pieces(&mut self, peer: PeerId, bytes: &[u8], is_memo: bool) {
        for piece in AnnotationPiece::cut(bytes, is_memo) {
            if peer == self.tables.me {
                self.tables.take_annotation_piece(peer, &piece);
            } else if self.loss(peer).is_none() {
                self.tables.enqueue(peer, Queued::Annotation(piece));
            }
        }
        self.send_backlog();
    }
}
