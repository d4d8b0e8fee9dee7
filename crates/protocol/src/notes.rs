//! For a rank that checks or traces: notes that travel with messages or alone, and word of what becomes of those.
//!
//! A note leaves in the order of envelopes, in pieces that each fit a header. A message that has one never takes the
//! shortest path, so the others pay nothing.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use rankwire_transport::{PeerDown, PeerId, Progress, Transport, Urgency};
use zerocopy::IntoBytes;

use crate::endpoint::Tables;
use crate::frame::Piece;
use crate::message::{Body, Heading, NO_ENVELOPE};
use crate::{Buffer, Ending, Endpoint, MessageId, MessageInfo, Outgoing, TransferId};

/// What has happened to a note, or to a message that may have one.
#[derive(Debug)]
pub enum Event {
    /// A message with a note has left.
    Left(MessageInfo),
    /// One has arrived and met this receive.
    Matched(MessageInfo, Vec<u8>, TransferId),
    /// One has arrived before any receive.
    Unexpected(MessageInfo, Vec<u8>, MessageId),
    /// A message that had arrived first has met this receive.
    Taken(MessageId, TransferId),
    /// Its sender has cancelled it.
    Retracted(MessageId),
    /// A note has come alone from this peer.
    Memo(PeerId, Vec<u8>),
}

struct Draft {
    bytes: Vec<u8>,
    /// How many pieces have left.
    sent: usize,
    is_alone: bool,
}

#[derive(Default)]
pub(crate) struct Notes {
    drafts: BTreeMap<TransferId, Draft>,
    incoming: BTreeMap<PeerId, Vec<u8>>,
    events: VecDeque<Event>,
}

impl Tables {
    #[inline(always)]
    pub fn report(&mut self, event: impl FnOnce() -> Event) {
        if let Some(notes) = &mut self.notes {
            notes.record(event());
        }
    }

    /// Forgets the note of a send that has left or never will, and says whether it had one.
    pub fn drop_draft(&mut self, id: TransferId) -> bool {
        self.notes.as_mut().is_some_and(|notes| notes.drafts.remove(&id).is_some())
    }

    /// Takes the note of a send to this process as if it had arrived, and says whether there was one.
    pub fn deliver_draft(&mut self, id: TransferId) -> bool {
        let Some(notes) = &mut self.notes else { return false };
        notes.drafts.remove(&id).map(|draft| notes.incoming.insert(self.me, draft.bytes)).is_some()
    }

    /// Reports a message together with the note that came just before it.
    #[cold]
    pub fn report_arrival(&mut self, heading: Heading, fate: Result<TransferId, MessageId>) {
        let Some(notes) = &mut self.notes else { return };
        let (sighting, note) = (heading.sighting(), notes.incoming.remove(&heading.peer).unwrap_or_default());
        if heading.peer == self.me {
            notes.record(Event::Left(sighting));
        }
        notes.record(match fate {
            Ok(receive) => Event::Matched(sighting, note, receive),
            Err(message) => Event::Unexpected(sighting, note, message),
        });
    }

    pub fn take_piece(&mut self, peer: PeerId, piece: &Piece) -> Option<()> {
        let Some(notes) = &mut self.notes else { return Some(()) };
        let note = notes.incoming.entry(peer).or_default();
        // A send may have been cancelled after some of its note had left.
        if piece.is_first {
            note.clear();
        }
        note.extend(piece.bytes.get(..piece.length.into())?);
        if piece.ends_memo {
            let memo = core::mem::take(note);
            notes.record(Event::Memo(peer, memo));
        }
        Some(())
    }
}

impl Notes {
    #[cold]
    #[inline(never)]
    fn record(&mut self, event: Event) {
        self.events.push_back(event);
    }
}

impl Heading {
    pub fn sighting(self) -> MessageInfo {
        let Self { peer, envelope, length, body } = self;
        MessageInfo { peer, envelope, length, is_rendezvous: matches!(body, Body::Announced { .. }) }
    }
}

impl<T: Transport> Endpoint<T> {
    /// From now on there are [events](Endpoint::next_event), and notes can be sent.
    pub fn observe(&mut self) {
        self.tables.notes.get_or_insert_with(Box::default);
    }

    /// The oldest event that has not been taken.
    pub fn next_event(&mut self) -> Option<Event> {
        self.tables.notes.as_mut()?.events.pop_front()
    }

    /// Starts a send with a note, which may be empty. The result is that of [`Endpoint::send`].
    pub fn send_annotated(&mut self, outgoing: Outgoing, buffer: Buffer, note: Vec<u8>) -> Option<TransferId> {
        Some(self.send_draft(outgoing, buffer, Draft { bytes: note, sent: 0, is_alone: false }))
    }

    /// Sends a note alone, behind all messages that have been started to `peer`, which may be this process.
    pub fn send_memo(&mut self, peer: PeerId, memo: Vec<u8>) {
        if peer == self.tables.me {
            return self.tables.report(|| Event::Memo(peer, memo));
        }
        let draft = Draft { bytes: memo, sent: 0, is_alone: true };
        let id = self.send_draft(Outgoing::new(peer, NO_ENVELOPE), Buffer::default(), draft);
        self.detach(id);
    }

    fn send_draft(&mut self, outgoing: Outgoing, buffer: Buffer, draft: Draft) -> TransferId {
        let id = self.tables.record_send(outgoing, buffer);
        self.tables.notes.get_or_insert_with(Box::default).drafts.insert(id, draft);
        self.dispatch(outgoing, id, None)
    }

    /// Sends the note of the peer's first queued send, if it has one.
    pub(crate) fn send_note(&mut self, peer: PeerId, id: TransferId, moved: &mut bool) -> Result<Preface, PeerDown> {
        let Tables { notes, peers, .. } = &mut self.tables;
        let Some(draft) = notes.as_mut().and_then(|notes| notes.drafts.get_mut(&id)) else { return Ok(Preface::None) };
        let pieces = draft.bytes.len().div_ceil(Piece::BYTES).max(1);
        while draft.sent < pieces {
            let ends_memo = draft.is_alone && draft.sent + 1 == pieces;
            let piece = Piece::new(&draft.bytes[draft.sent * Piece::BYTES..], draft.sent == 0, ends_memo);
            let urgency = if ends_memo { Urgency::Now } else { Urgency::Soon };
            if self.link.send(peer, piece.as_bytes(), &mut &[][..], urgency)? != Progress::Sent {
                return Ok(Preface::Unfinished);
            }
            peers[peer.index()].frames_sent += 1;
            (draft.sent, *moved) = (draft.sent + 1, true);
        }
        if !draft.is_alone {
            return Ok(Preface::Sent);
        }
        peers[peer.index()].outbox.skip_envelope();
        self.tables.drop_draft(id);
        self.tables.end(id, Ending::Delivered);
        Ok(Preface::WasAll)
    }
}

/// How far the note before an envelope is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Preface {
    None,
    Unfinished,
    Sent,
    /// It was a memo, which has no envelope.
    WasAll,
}
