//! What each arriving frame does.

use alloc::format;

use rankwire_transport::{Flow, LinkError, PeerId, Sink};
use zerocopy::TryFromBytes;

use crate::endpoint::Tables;
use crate::frame::{Announcement, Control, Description, Eager, Kind, Piece, Tracked};
use crate::message::{Body, Heading, MessageId};
use crate::sending::as_received;
use crate::transfer::State;
use crate::{Buffer, Ending, TransferId};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Target {
    #[default]
    Nowhere,
    /// An eager message's receive, which ends with the frame.
    Receive(TransferId),
    /// A rendezvous, which ends when its buffer has all that was asked for.
    Rendezvous(TransferId),
    Shelf(MessageId),
}

/// Where the rest of a peer's current payload goes.
#[derive(Default)]
pub(crate) struct Inbound {
    pub target: Target,
    pub remaining: usize,
}

impl Inbound {
    pub fn discard_if_for(&mut self, id: TransferId) {
        if self.target == Target::Rendezvous(id) {
            self.target = Target::Nowhere;
        }
    }
}

impl Tables {
    /// The commonest frame: a plain eager message that is all here.
    #[inline(always)]
    fn whole_message(&mut self, peer: PeerId, header: &Eager, payload: &[u8]) -> Flow {
        let (envelope, length) = (as_received(header.envelope(), peer), payload.len());
        let credit = &mut self.peers[peer.index()].credit;
        credit.regain(header.credit.get().into());
        let Some(id) = self.matcher.take_receive(&envelope) else {
            self.shelve(Heading { peer, envelope, length, body: Body::Eager }, payload);
            return Flow::Continue;
        };
        if !self.transfers[id].deliver(envelope, payload) {
            return self.accept(id, Heading { peer, envelope, length, body: Body::Eager }, payload);
        }
        self.endings += 1;
        if let Some(units) = credit.consume(length, &self.limits) {
            self.repay(peer, units);
        }
        if self.awaited == Some(id) { Flow::Enough } else { Flow::Continue }
    }

    /// A frame with an envelope, for a message of `length` of which `first` is here.
    fn message(&mut self, peer: PeerId, header: Eager, body: Body, length: usize, first: &[u8]) -> Flow {
        let is_noted = header.kind != Kind::Eager && header.noted != 0;
        self.peers[peer.index()].credit.regain(header.credit.get().into());
        let heading = Heading { peer, envelope: as_received(header.envelope(), peer), length, body };
        if let Some(receive) = self.matcher.take_receive(&heading.envelope) {
            if is_noted {
                self.report_arrival(heading, Ok(receive));
            }
            return self.accept(receive, heading, first);
        }
        let id = self.shelve(heading, first);
        if is_noted {
            self.report_arrival(heading, Err(id));
        }
        let coming = heading.credited().unwrap_or(0) - first.len();
        if coming > 0 {
            self.peers[peer.index()].inbound = Inbound { target: Target::Shelf(id), remaining: coming };
        }
        Flow::Continue
    }

    /// A frame about a transfer that has ended is ignored: a pull or a cancellation can overtake it.
    fn control(&mut self, peer: PeerId, header: Control, length: usize, first: &[u8]) -> Option<Flow> {
        let (id, amount) = (TransferId::from_bits(header.yours.get()), usize::try_from(header.amount.get()).ok()?);
        let state = self.transfers.get(id).filter(|transfer| transfer.peer == Some(peer)).map(|found| found.state);
        match (header.kind, state) {
            (Kind::Data, _) => {
                let target = if state == Some(State::Filling) { Target::Rendezvous(id) } else { Target::Nowhere };
                self.peers[peer.index()].inbound = Inbound { target, remaining: length };
                return Some(self.more(peer, first));
            }
            (Kind::Clear, Some(State::Offered | State::Leaving { synchronous: true })) => {
                self.stream(peer, id, header.mine.get(), amount)
            }
            (Kind::Written, Some(State::Filling)) => drop(self.end(id, Ending::Delivered)),
            (Kind::Received, Some(State::Offered | State::Leaving { .. } | State::Streaming)) => {
                self.release(peer, id, Ending::Delivered);
            }
            (Kind::Cancelled, Some(State::Offered)) => self.release(peer, id, Ending::Cancelled),
            (Kind::Credit, _) => self.peers[peer.index()].credit.regain(amount),
            (Kind::Cancel, _) if self.retract(peer, header.mine.get()) => {
                self.answer(peer, Control::new(Kind::Cancelled, header.mine.get(), 0, 0));
            }
            _ => {}
        }
        // Whatever follows the answer to an awaited send is better met by the receive that comes next.
        Some(if state.is_some() && self.awaited == Some(id) { Flow::Enough } else { Flow::Continue })
    }

    #[inline(never)]
    fn uncommon(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow {
        self.peers[peer.index()].frames_received += u64::from(Eager::plain(header).is_none());
        let flow = Kind::try_read_from_prefix(header).ok().and_then(|(kind, _)| match kind {
            Kind::Eager | Kind::Noted => {
                Some(self.message(peer, Eager::try_read_from_bytes(header).ok()?, Body::Eager, length, first))
            }
            Kind::Piece => self.take_piece(peer, &Piece::try_read_from_bytes(header).ok()?).map(|()| Flow::Continue),
            Kind::Description => {
                self.note_description(peer, &Description::try_read_from_bytes(header).ok()?).map(|()| Flow::Continue)
            }
            Kind::Synchronous => {
                let Tracked { eager, sender } = Tracked::try_read_from_bytes(header).ok()?;
                let body = Body::Synchronous { sender: sender.get() };
                Some(self.message(peer, eager, body, length, first))
            }
            Kind::Failure => {
                let Tracked { eager, sender: cause } = Tracked::try_read_from_bytes(header).ok()?;
                let body = Body::Failure { cause: cause.get().try_into().ok()? };
                (length == 0).then(|| self.message(peer, eager, body, 0, &[]))
            }
            Kind::Announce => {
                let head = u32::try_from(length).ok()?;
                let Announcement { tracked, length, address, key } = Announcement::try_read_from_bytes(header).ok()?;
                self.note_key(peer, tracked.sender.get(), key.get());
                let body = Body::Announced { sender: tracked.sender.get(), address: address.get(), head };
                let length = usize::try_from(length.get()).ok().filter(|&length| length >= head as usize)?;
                Some(self.message(peer, tracked.eager, body, length, first))
            }
            _ => self.control(peer, Control::try_read_from_bytes(header).ok()?, length, first),
        });
        flow.unwrap_or_else(|| {
            self.lose(peer, LinkError(format!("it sent a malformed frame, {header:02x?}")));
            Flow::Continue
        })
    }

    /// Counts `bytes` of the current payload, which are in place.
    fn arrived(&mut self, peer: PeerId, bytes: usize) -> Flow {
        let inbound = &mut self.peers[peer.index()].inbound;
        inbound.remaining = inbound.remaining.saturating_sub(bytes);
        if inbound.remaining > 0 {
            return Flow::Continue;
        }
        match core::mem::take(&mut inbound.target) {
            Target::Receive(id) => self.end(id, Ending::Delivered),
            Target::Rendezvous(id) => {
                let receive = &self.transfers[id];
                let whole = receive.moved >= receive.length.min(receive.buffer.len());
                if whole { self.end(id, Ending::Delivered) } else { Flow::Continue }
            }
            Target::Shelf(_) | Target::Nowhere => Flow::Continue,
        }
    }
}

impl Sink for Tables {
    #[inline(always)]
    fn begin(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow {
        match Eager::plain(header) {
            Some(eager) if first.len() == length => self.whole_message(peer, eager, first),
            _ => self.uncommon(peer, header, length, first),
        }
    }

    fn more(&mut self, peer: PeerId, piece: &[u8]) -> Flow {
        match self.peers[peer.index()].inbound.target {
            Target::Rendezvous(id) if self.inflow.is_flood() => {
                self.transfers[id].absorb_by(piece, Buffer::write_past_caches)
            }
            Target::Receive(id) | Target::Rendezvous(id) => self.transfers[id].absorb(piece),
            Target::Shelf(id) => {
                if let Some(message) = self.messages.get_mut(id) {
                    message.data.extend(piece);
                }
            }
            Target::Nowhere => {}
        }
        self.arrived(peer, piece.len())
    }

    fn landing(&mut self, peer: PeerId) -> Option<&mut [u8]> {
        let Inbound { target: Target::Receive(id) | Target::Rendezvous(id), remaining } =
            self.peers[peer.index()].inbound
        else {
            return None;
        };
        let rest = self.transfers[id].unfilled()?;
        let length = rest.len().min(remaining);
        Some(&mut rest[..length])
    }

    fn landed(&mut self, peer: PeerId, bytes: usize) -> Flow {
        if let Target::Receive(id) | Target::Rendezvous(id) = self.peers[peer.index()].inbound.target {
            self.transfers[id].moved += bytes;
        }
        self.arrived(peer, bytes)
    }

    fn completed(&mut self, peer: PeerId, token: u64) -> Flow {
        self.was_read(peer, TransferId::from_bits(token))
    }

    fn down(&mut self, peer: PeerId, cause: LinkError) {
        self.lose(peer, cause);
    }
}
