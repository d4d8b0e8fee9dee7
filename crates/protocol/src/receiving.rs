//! Receives and probes, and what happens when a receive meets its message.

use alloc::boxed::Box;
use core::sync::atomic::{Ordering, fence};

use rankwire_matching::{Envelope, Pattern};
use rankwire_transport::{Flow, PeerId, Region, Transport};

use crate::arrival::{Inbound, Target};
use crate::endpoint::Tables;
use crate::frame::{Control, Kind, Side};
use crate::message::{Body, Heading, Message, MessageId, copy_envelope};
use crate::transfer::{State, Transfer};
use crate::{Buffer, Combiner, Ending, Endpoint, Event, TransferId};

/// A rendezvous whose data could be fetched without its sender.
pub(crate) struct Pull {
    receive: TransferId,
    address: u64,
}

/// How much data has been asked for at once: since `first`, and before that ended.
#[derive(Default)]
pub(crate) struct Inflow {
    first: Option<TransferId>,
    bytes: usize,
}

impl Inflow {
    /// More than a last-level cache holds. Writing past the caches took a third off 64 MiB, and added as much to 10.
    const FLOOD: usize = 32 << 20;

    #[inline]
    pub fn is_flood(&self) -> bool {
        self.bytes >= Self::FLOOD
    }
}

impl Tables {
    /// Keeps an unexpected message, with as much of its data as has arrived.
    #[inline(always)]
    pub fn shelve(&mut self, heading: Heading, first: &[u8]) -> MessageId {
        let (id, message) = self.messages.occupy();
        let kept = &mut message.heading;
        (kept.peer, kept.length, kept.body) = (heading.peer, heading.length, heading.body);
        copy_envelope(heading.envelope, &mut kept.envelope);
        if let Some(length) = heading.credited() {
            message.data.start(length, first, &mut self.spares);
        }
        self.matcher.push_message(heading.envelope, id);
        id
    }

    /// Forgets the unmatched message of a peer's send, and says whether there was one.
    pub fn retract(&mut self, peer: PeerId, sender: u64) -> bool {
        self.take_description(peer, Side::Sender, sender);
        let is_it = |heading: Heading| heading.peer == peer && heading.body.sender() == Some(sender);
        let key = self.matcher.messages().find(|&(_, _, &id)| is_it(self.messages[id].heading)).map(|(key, ..)| key);
        let Some(id) = key.and_then(|key| self.matcher.remove_message(key)) else { return false };
        if let Some(length) = self.messages[id].heading.credited() {
            self.consume(peer, length);
        }
        self.take_key(peer, sender);
        self.report(|| Event::Retracted(id));
        self.messages[id].data.clear(&mut self.spares);
        self.messages.vacate(id);
        true
    }

    #[inline(always)]
    pub fn consume(&mut self, peer: PeerId, length: usize) {
        if let Some(units) = self.peers[peer.index()].credit.consume(length, &self.limits) {
            self.repay(peer, units);
        }
    }

    #[cold]
    #[inline(never)]
    pub fn repay(&mut self, peer: PeerId, units: usize) {
        if peer != self.me {
            self.answer(peer, Control::new(Kind::Credit, 0, 0, units));
        }
    }

    /// Gives a receive a message, of whose data `first` is here.
    #[inline(never)]
    pub fn accept(&mut self, id: TransferId, heading: Heading, first: &[u8]) -> Flow {
        let receive = &mut self.transfers[id];
        receive.bind(heading.peer, heading.envelope, heading.length);
        receive.absorb(first);
        self.follow_up(id, heading, first.len())
    }

    /// Gives a receive a message that was shelved.
    #[inline(always)]
    fn accept_shelved(&mut self, id: TransferId, message: MessageId) {
        let (receive, Message { heading, data }) = (&mut self.transfers[id], &mut self.messages[message]);
        let is_whole = matches!(heading.body, Body::Eager) && data.bytes().len() == heading.length;
        if is_whole && receive.deliver(heading.envelope, data.bytes()) {
            let (peer, length) = (heading.peer, heading.length);
            data.clear(&mut self.spares);
            self.messages.vacate(message);
            self.endings += 1;
            self.consume(peer, length);
        } else {
            self.accept_shelved_in_general(id, message);
        }
    }

    #[inline(never)]
    fn accept_shelved_in_general(&mut self, id: TransferId, message: MessageId) {
        let (receive, Message { heading, data }) = (&mut self.transfers[id], &mut self.messages[message]);
        let (heading, arrived) = (*heading, data.bytes().len());
        receive.bind(heading.peer, heading.envelope, heading.length);
        receive.absorb(data.bytes());
        data.clear(&mut self.spares);
        self.messages.vacate(message);
        self.follow_up(id, heading, arrived);
    }

    /// Does what remains once a receive has its message's heading and `arrived` bytes of its data.
    fn follow_up(&mut self, id: TransferId, heading: Heading, arrived: usize) -> Flow {
        let Heading { peer, length, body, .. } = heading;
        if arrived < length && self.peers[peer.index()].down.is_some() {
            return self.end(id, Ending::Lost(peer));
        }
        let remaining = heading.credited().inspect(|&credited| self.consume(peer, credited)).unwrap_or(0) - arrived;
        if remaining > 0 {
            let target = if let Body::Announced { .. } = body { Target::Rendezvous(id) } else { Target::Receive(id) };
            self.peers[peer.index()].inbound = Inbound { target, remaining };
        }
        match body {
            Body::Announced { sender, address, head } => return self.clear(peer, id, sender, address, head as usize),
            Body::Own { sender } => return self.copy_own(TransferId::from_bits(sender), id),
            Body::Synchronous { sender } => self.acknowledge(peer, sender),
            Body::Failure { cause } => return self.end(id, Ending::Failed(cause)),
            Body::Eager => {}
        }
        if remaining == 0 { self.end(id, Ending::Delivered) } else { Flow::Continue }
    }

    pub fn acknowledge(&mut self, peer: PeerId, sender: u64) {
        self.answer(peer, Control::new(Kind::Received, sender, 0, 0));
    }

    /// Reads, or asks for, as much of an announced message as fits, and follows its `head`.
    fn clear(&mut self, peer: PeerId, id: TransferId, sender: u64, address: u64, head: usize) -> Flow {
        let (key, description) = (self.take_key(peer, sender), self.take_description(peer, Side::Sender, sender));
        let receive = &mut self.transfers[id];
        receive.partner = sender;
        if receive.length.min(receive.buffer.len()) <= head {
            let is_here = receive.moved == head;
            self.acknowledge(peer, sender);
            return if is_here { self.end(id, Ending::Delivered) } else { Flow::Enough };
        }
        let lands = receive.unfilled().is_some();
        if description.is_some_and(|sender| self.fetch_from_device(peer, id, &sender)) {
            return Flow::Enough;
        }
        if let Some(key) = key.filter(|_| lands && head == 0) {
            self.read_directly(peer, id, Region { address, key });
            return Flow::Enough;
        }
        if address != 0 && lands {
            if self.pulls.len() == self.pulls.capacity() {
                self.pulls.retain(|pull| self.transfers.get(pull.receive).is_some_and(|t| t.state == State::Filling));
                self.pulls.reserve(self.pulls.len());
            }
            self.pulls.push(Pull { receive: id, address });
        }
        self.ask_for_data(peer, id);
        // The sender waits for this answer, which leaves when the poll returns.
        Flow::Enough
    }

    pub fn ask_for_data(&mut self, peer: PeerId, id: TransferId) {
        let receive = &self.transfers[id];
        let wanted = receive.length.min(receive.buffer.len());
        self.answer(peer, Control::new(Kind::Clear, receive.partner, id.to_bits(), wanted));
        if self
            .inflow
            .first
            .and_then(|first| self.transfers.get(first))
            .is_none_or(|first| first.state != State::Filling)
        {
            self.inflow = Inflow { first: Some(id), bytes: 0 };
        }
        self.inflow.bytes = self.inflow.bytes.saturating_add(wanted);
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
        tables.beginnings += 1;
        let (id, receive) = tables.transfers.occupy();
        receive.begin(State::Filling, peer, buffer);
        receive.label = label;
        if combiner.is_some() {
            receive.combiner = combiner;
        }
        if tables.matcher.has_messages() || tables.has_losses {
            // Built anew, so that the short path need not put the original in memory.
            self.match_or_post(id, Pattern { ..pattern });
        } else {
            receive.state = State::Posted(tables.matcher.post(pattern, id));
        }
        id
    }

    #[inline(never)]
    fn match_or_post(&mut self, id: TransferId, pattern: Pattern) {
        let tables = &mut self.tables;
        if let Some((_, message)) = tables.matcher.take_message(&pattern) {
            return self.take(id, message);
        }
        let receive = &mut tables.transfers[id];
        match receive.peer.filter(|peer| tables.peers[peer.index()].down.is_some()) {
            Some(peer) => drop(tables.end(id, Ending::Lost(peer))),
            None => receive.state = State::Posted(tables.matcher.post(pattern, id)),
        }
    }

    #[inline(always)]
    fn take(&mut self, id: TransferId, message: MessageId) {
        self.tables.report(|| Event::Taken(message, id));
        self.tables.accept_shelved(id, message);
        self.send_backlog();
    }

    /// The envelope and length of the message that a receive of `pattern` would take.
    pub fn probe(&mut self, pattern: &Pattern) -> Option<(Envelope, usize)> {
        let (envelope, &id) = self.tables.matcher.peek_message(pattern)?;
        Some((envelope, self.tables.messages[id].heading.length))
    }

    /// Takes that message out of matching, for [`Endpoint::receive_claimed`], whose transfer will have `label`.
    pub fn claim(&mut self, pattern: &Pattern, label: u64) -> Option<MessageId> {
        let (_, id) = self.tables.matcher.take_message(pattern)?;
        self.tables.claimed.insert(id, label);
        Some(id)
    }

    /// Starts to receive a claimed message, and gives its label too; `None` if there is no such message.
    pub fn receive_claimed(&mut self, message: MessageId, buffer: Buffer) -> Option<(TransferId, u64)> {
        let label = self.tables.claimed.remove(&message)?;
        self.tables.beginnings += 1;
        let (id, receive) = self.tables.transfers.occupy();
        receive.begin(State::Filling, None, buffer);
        receive.label = label;
        self.take(id, message);
        Some((id, label))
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
            fence(Ordering::Acquire);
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
