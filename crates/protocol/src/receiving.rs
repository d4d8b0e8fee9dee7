//! Receives and probes, and what happens when a receive meets its message.

use alloc::boxed::Box;

use rankwire_matching::{ContextId, Envelope, Pattern, Rank, Tag};
use rankwire_transport::{Flow, PeerId, Transport};

use crate::arrival::{Inbound, Target};
use crate::endpoint::Tables;
use crate::frame::{Control, Kind};
use crate::message::{Body, Message, MessageId, Metadata};
use crate::rendezvous::Offer;
use crate::transfer::State;
use crate::{Buffer, Combiner, Ending, Endpoint, Event, TransferId};

impl Tables {
    /// Does what remains once a receive has accepted a message, and `arrived` bytes of its data.
    #[inline(always)]
    pub fn complete_match(&mut self, id: TransferId, message: Metadata, arrived: usize) -> Flow {
        let Metadata { peer, length, body, .. } = message;
        if arrived < length && self.peers.record(peer).down.is_some() {
            return self.end(id, Ending::Lost(peer));
        }
        self.return_credit(&message);
        let remaining = message.credited().unwrap_or(0) - arrived;
        if remaining > 0 {
            let target = if body.is_announced() { Target::Rendezvous(id) } else { Target::Receive(id) };
            self.peers.record(peer).inbound = Inbound { target, remaining };
        }
        match body {
            Body::Announced { sender, source, is_mappable, head } => {
                return self.start_rendezvous(peer, id, sender, Offer { source, is_mappable }, head as usize);
            }
            Body::Own { sender } => return self.copy_own(TransferId::from_bits(sender), id),
            Body::Synchronous { sender } => self.acknowledge(peer, sender),
            Body::Failure { cause } => return self.end(id, Ending::Failed(cause)),
            Body::Eager => {}
        }
        if remaining == 0 { self.end(id, Ending::Delivered) } else { Flow::Continue }
    }

    /// Owes the sender the credit that it spent on a message which takes no memory here any more.
    #[inline(always)]
    pub fn return_credit(&mut self, message: &Metadata) {
        if let Some(length) = message.credited()
            && let Some(units) = self.peers.record(message.peer).credit.consume(length, &self.limits)
        {
            self.repay(message.peer, units);
        }
    }

    #[cold]
    #[inline(never)]
    fn repay(&mut self, peer: PeerId, units: usize) {
        if peer != self.me {
            self.answer(peer, Control::new(Kind::Credit, 0, 0, units));
        }
    }

    #[inline(never)]
    pub fn acknowledge(&mut self, peer: PeerId, sender: u64) {
        self.answer(peer, Control::new(Kind::Received, sender, 0, 0));
    }

    /// Gives a receive an unexpected message.
    #[inline(always)]
    fn take_unexpected(&mut self, id: TransferId, message: MessageId) {
        self.report(|| Event::Taken(message, id));
        let Message { metadata, data } = &mut self.messages[message];
        let (metadata, arrived) = (*metadata, data.bytes().len());
        self.retractable.remove(&metadata);
        self.transfers[id].accept(&metadata, data.bytes());
        data.clear(&mut self.spares);
        self.messages.vacate(message);
        self.complete_match(id, metadata, arrived);
    }

    #[inline(never)]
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
    #[inline(always)]
    pub fn receive(&mut self, pattern: Pattern, peer: Option<PeerId>, buffer: Buffer) -> TransferId {
        self.receive_labelled(pattern, peer, buffer, 0)
    }

    /// The same, with a [label](Endpoint::label).
    #[inline(always)]
    pub fn receive_labelled(
        &mut self,
        pattern: Pattern,
        peer: Option<PeerId>,
        buffer: Buffer,
        label: u64,
    ) -> TransferId {
        self.post(pattern, peer, buffer, label, None)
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
        self.post(pattern, Some(peer), buffer, 0, Some(Box::new(combiner)))
    }

    #[inline(always)]
    fn post(
        &mut self,
        pattern: Pattern,
        peer: Option<PeerId>,
        buffer: Buffer,
        label: u64,
        combiner: Option<Box<Combiner>>,
    ) -> TransferId {
        let tables = &mut self.tables;
        let may_end_at_once = tables.matcher.has_messages() || tables.has_losses;
        tables.beginnings += 1;
        let (id, receive) = tables.transfers.occupy();
        receive.begin(State::Filling, peer, buffer);
        receive.label = label;
        if combiner.is_some() {
            receive.combiner = combiner;
        }
        if may_end_at_once {
            self.match_or_post(id, pattern.context, pattern.source, pattern.tag);
        } else {
            receive.state = State::Posted(tables.matcher.post(pattern, id));
        }
        id
    }

    /// It takes the fields of a [`Pattern`], so that the caller can keep them in registers.
    #[inline(never)]
    fn match_or_post(&mut self, id: TransferId, context: ContextId, source: Option<Rank>, tag: Option<Tag>) {
        let (tables, pattern) = (&mut self.tables, Pattern { context, source, tag });
        if let Some((_, message)) = tables.matcher.take_message(&pattern) {
            return self.take(id, message);
        }
        let receive = &mut tables.transfers[id];
        match receive.peer.filter(|&peer| tables.has_losses && tables.peers.record(peer).down.is_some()) {
            Some(peer) => drop(tables.end(id, Ending::Lost(peer))),
            None => receive.state = State::Posted(tables.matcher.post(pattern, id)),
        }
    }

    #[inline(always)]
    fn take(&mut self, id: TransferId, message: MessageId) {
        self.tables.take_unexpected(id, message);
        self.send_backlog();
    }

    /// Posts a receive anew with another pattern, behind all others, unless it has matched or ended.
    pub fn repost(&mut self, id: TransferId, Pattern { context, source, tag }: Pattern) {
        if let Some(State::Posted(key)) = self.tables.transfers.get(id).map(|receive| receive.state) {
            self.tables.matcher.cancel_receive(key);
            self.match_or_post(id, context, source, tag);
        }
    }

    /// Whether a transfer is a receive that has its message, or part of it.
    pub fn has_matched(&self, id: TransferId) -> bool {
        self.tables.transfers.get(id).is_some_and(|transfer| transfer.matched)
    }

    /// The envelope and length of the message that a receive of `pattern` would take.
    #[inline(always)]
    pub fn probe(&mut self, pattern: &Pattern) -> Option<(Envelope, usize)> {
        self.tables.matcher.has_messages().then(|| self.probe_among_messages(pattern))?
    }

    #[inline(never)]
    fn probe_among_messages(&mut self, pattern: &Pattern) -> Option<(Envelope, usize)> {
        let (envelope, &id) = self.tables.matcher.peek_message(pattern)?;
        Some((envelope, self.tables.messages[id].metadata.length))
    }

    /// Takes that message out of matching, for [`Endpoint::receive_claimed`], whose transfer will have `label`.
    pub fn claim(&mut self, pattern: &Pattern, label: u64) -> Option<MessageId> {
        let (_, id) = self.tables.matcher.take_message(pattern)?;
        self.tables.retractable.remove(&self.tables.messages[id].metadata);
        self.tables.claimed.insert(id, label);
        Some(id)
    }

    /// Starts to receive a claimed message, and gives its label too; `None` if there is no such message.
    pub fn receive_claimed(&mut self, message: MessageId, buffer: Buffer) -> Option<(TransferId, u64)> {
        let label = self.tables.claimed.remove(&message)?;
        let (id, receive) = self.tables.begin_transfer(State::Filling, None, buffer);
        receive.label = label;
        self.take(id, message);
        Some((id, label))
    }
}
