//! Receives and probes, and what happens when a receive meets its message.

use alloc::boxed::Box;

use rankwire_matching::{Envelope, Pattern, Rank, Tag};
use rankwire_transport::{Flow, PeerId, Transport};
use slotmap::{Key, KeyData};
use tinyvec::TinyVec;

use crate::arrival::{Inbound, Target};
use crate::endpoint::Tables;
use crate::frame::{Control, Kind};
use crate::transfer::{State, Transfer};
use crate::{Buffer, Combiner, Ending, Endpoint, TransferId};

/// An unexpected message this short is kept with no allocation.
const INLINE_BYTES: usize = 24;

slotmap::new_key_type! {
    /// Names a message that a matched probe has claimed, until it is received.
    pub struct MessageId;
}

impl MessageId {
    /// The id as a number: a generation, never 0, in the high half and a small index in the low.
    pub fn to_bits(self) -> u64 {
        self.data().as_ffi()
    }

    /// The inverse of [`MessageId::to_bits`]. Any number is safe.
    pub fn from_bits(bits: u64) -> Self {
        KeyData::from_ffi(bits).into()
    }
}

pub(crate) enum Body {
    /// As much of an eager message as has arrived.
    Here(TinyVec<[u8; INLINE_BYTES]>),
    /// Still with its sender, at this address unless that is 0.
    Announced(u64),
    /// Still in the buffer of this process's own send.
    Own,
}

/// A message that no receive has taken yet.
pub(crate) struct Message {
    pub peer: PeerId,
    pub envelope: Envelope,
    pub length: usize,
    /// The sender's transfer, if that waits for an answer.
    pub sender: Option<u64>,
    pub body: Body,
}

/// A rendezvous whose data could be fetched without its sender.
pub(crate) struct Pull {
    receive: TransferId,
    address: u64,
}

impl Tables {
    #[inline]
    pub fn shelve(&mut self, message: Message) -> MessageId {
        let envelope = message.envelope;
        let id = self.messages.insert(message);
        self.matcher.push_message(envelope, id);
        id
    }

    /// Forgets the unmatched message of a peer's send, and says whether there was one.
    pub fn retract(&mut self, peer: PeerId, sender: u64) -> bool {
        let is_it = |message: &Message| message.peer == peer && message.sender == Some(sender);
        let key = self.matcher.messages().find(|&(_, _, &id)| is_it(&self.messages[id])).map(|(key, ..)| key);
        let message = key.and_then(|key| self.messages.remove(self.matcher.remove_message(key)?));
        if let Some(Message { body: Body::Here(_), length, .. }) = message {
            self.consume(peer, length);
        }
        message.is_some()
    }

    #[inline]
    fn consume(&mut self, peer: PeerId, length: usize) {
        if let Some(units) = self.peers[peer.index()].credit.consume(length, &self.limits)
            && peer != self.me
        {
            self.answer(peer, Control::new(Kind::Credit, 0, 0, units));
        }
    }

    #[inline]
    fn bind(&mut self, id: TransferId, peer: PeerId, envelope: Envelope, length: usize) -> &mut Transfer {
        let receive = &mut self.transfers[id];
        (receive.state, receive.matched) = (State::Filling, true);
        (receive.peer, receive.envelope, receive.length) = (Some(peer), envelope, length);
        receive
    }

    /// Gives a receive an eager message of `length` bytes, of which `first` have arrived.
    #[inline(always)]
    pub fn accept_eager(
        &mut self,
        id: TransferId,
        peer: PeerId,
        envelope: Envelope,
        length: usize,
        first: &[u8],
    ) -> Flow {
        self.bind(id, peer, envelope, length).absorb(first);
        self.consume(peer, length);
        if first.len() == length {
            return self.end(id, Ending::Delivered);
        }
        self.peers[peer.index()].inbound = Inbound { target: Target::Receive(id), remaining: length - first.len() };
        Flow::Continue
    }

    /// Gives a receive any message.
    #[inline]
    pub fn accept(&mut self, id: TransferId, message: Message) -> Flow {
        let Message { peer, envelope, length, sender, body } = message;
        let whole = matches!(&body, Body::Here(bytes) if bytes.len() == length);
        if !whole && self.peers[peer.index()].down.is_some() {
            return self.end(id, Ending::Lost(peer));
        }
        match (body, sender) {
            (Body::Here(bytes), _) => {
                if let Some(sender) = sender {
                    self.acknowledge(peer, sender);
                }
                self.accept_eager(id, peer, envelope, length, &bytes)
            }
            (Body::Announced(address), Some(sender)) => {
                self.bind(id, peer, envelope, length).partner = sender;
                self.clear(peer, id, address)
            }
            (_, sender) => {
                self.bind(id, peer, envelope, length);
                self.copy_own(TransferId::from_bits(sender.unwrap_or_default()), id)
            }
        }
    }

    pub fn acknowledge(&mut self, peer: PeerId, sender: u64) {
        self.answer(peer, Control::new(Kind::Received, sender, 0, 0));
    }

    /// Asks for as much of an announced message as fits.
    fn clear(&mut self, peer: PeerId, id: TransferId, address: u64) -> Flow {
        let receive = &mut self.transfers[id];
        let (sender, wanted) = (receive.partner, receive.length.min(receive.buffer.len()));
        if wanted == 0 {
            self.acknowledge(peer, sender);
            return self.end(id, Ending::Delivered);
        }
        if address != 0 && receive.unfilled().is_some() {
            if self.pulls.len() == self.pulls.capacity() {
                self.pulls.retain(|pull| self.transfers.get(pull.receive).is_some_and(|t| t.state == State::Filling));
                self.pulls.reserve(self.pulls.len());
            }
            self.pulls.push(Pull { receive: id, address });
        }
        self.answer(peer, Control::new(Kind::Clear, sender, id.to_bits(), wanted));
        // The sender waits for this answer, which leaves when the poll returns.
        Flow::Enough
    }

    fn copy_own(&mut self, send: TransferId, id: TransferId) -> Flow {
        let from = self.transfers[send].buffer.clone();
        let receive = &mut self.transfers[id];
        match receive.combiner {
            None => receive.buffer.copy_from(&from.part(0, from.len().min(receive.buffer.len()))),
            Some(_) => receive.absorb(&from.to_vec()),
        }
        self.end(send, Ending::Delivered);
        self.end(id, Ending::Delivered)
    }
}

impl<T: Transport> Endpoint<T> {
    /// Starts a receive. `peer` is the process that the pattern's source names, unless that is a wildcard.
    #[inline]
    pub fn receive(&mut self, pattern: Pattern, peer: Option<PeerId>, buffer: Buffer) -> TransferId {
        self.post(pattern, peer, buffer, None)
    }

    /// Starts a receive that reduces its message into `buffer`, for which `combiner` was made.
    #[inline]
    pub fn receive_combining(
        &mut self,
        pattern: Pattern,
        peer: PeerId,
        buffer: Buffer,
        combiner: Combiner,
    ) -> TransferId {
        self.post(pattern, Some(peer), buffer, Some(Box::new(combiner)))
    }

    #[inline(always)]
    fn post(
        &mut self,
        pattern: Pattern,
        peer: Option<PeerId>,
        buffer: Buffer,
        combiner: Option<Box<Combiner>>,
    ) -> TransferId {
        let tables = &mut self.tables;
        let unmatched = Envelope { context: pattern.context, source: Rank(0), tag: Tag(0) };
        let id =
            tables.transfers.insert(Transfer { combiner, ..Transfer::new(State::Filling, peer, unmatched, buffer) });
        if let Some((_, message)) = tables.matcher.take_message(&pattern) {
            self.take(id, message);
        } else if let Some(peer) = peer.filter(|peer| tables.peers[peer.index()].down.is_some()) {
            tables.end(id, Ending::Lost(peer));
        } else {
            tables.transfers[id].state = State::Posted(tables.matcher.post(pattern, id));
        }
        id
    }

    #[inline(never)]
    fn take(&mut self, id: TransferId, message: MessageId) {
        if let Some(message) = self.tables.messages.remove(message) {
            self.tables.accept(id, message);
            self.send_backlog();
        }
    }

    /// The envelope and length of the message that a receive of `pattern` would take.
    pub fn probe(&mut self, pattern: &Pattern) -> Option<(Envelope, usize)> {
        let (envelope, &id) = self.tables.matcher.peek_message(pattern)?;
        Some((envelope, self.tables.messages[id].length))
    }

    /// Takes that message out of matching, for [`Endpoint::receive_claimed`], whose transfer will have `label`.
    pub fn claim(&mut self, pattern: &Pattern, label: u64) -> Option<MessageId> {
        let (_, id) = self.tables.matcher.take_message(pattern)?;
        self.tables.claimed.insert(id, label);
        Some(id)
    }

    /// Starts to receive a claimed message; `None` if there is no such message.
    pub fn receive_claimed(&mut self, message: MessageId, buffer: Buffer) -> Option<TransferId> {
        let label = self.tables.claimed.remove(&message)?;
        let Message { peer, envelope, .. } = self.tables.messages[message];
        let id = self
            .tables
            .transfers
            .insert(Transfer { label, ..Transfer::new(State::Filling, Some(peer), envelope, buffer) });
        self.take(id, message);
        Some(id)
    }

    /// Whether [`Endpoint::pull`] may find something to do.
    pub fn may_pull(&self) -> bool {
        !self.tables.pulls.is_empty()
    }

    /// Fetches the rest of one long message from its sender's memory, for when the sender is away computing. Says
    /// whether it did.
    pub fn pull(&mut self) -> bool {
        while let Some(Pull { receive: id, address }) = self.tables.pulls.pop() {
            let filling = |transfer: &&mut Transfer| transfer.state == State::Filling;
            let Some(receive) = self.tables.transfers.get_mut(id).filter(filling) else { continue };
            let (from, sender) = (address.wrapping_add(receive.moved as u64), receive.partner);
            let (Some(peer), Some(rest)) = (receive.peer, receive.unfilled()) else { continue };
            if !self.link.read_remote(peer, from, rest) {
                continue;
            }
            // The sender may have woken, sent everything and reused its buffer during the read. If so, its frames
            // are here, and overwrite what was read. If not, what was read is the message.
            self.tables.awaited = None;
            while self.link.poll(Some(peer), &mut self.tables) {}
            if self.tables.transfers.get_mut(id).filter(filling).is_some() {
                self.tables.peers[peer.index()].inbound.discard_if_for(id);
                self.tables.acknowledge(peer, sender);
                self.tables.end(id, Ending::Delivered);
            }
            self.send_backlog();
            return true;
        }
        false
    }
}
