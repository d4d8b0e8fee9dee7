//! What each arriving frame does.

use alloc::format;

use rankwire_transport::{Flow, Lasting, LinkError, PeerId, Region, Sink};
use zerocopy::TryFromBytes;

use crate::endpoint::Tables;
use crate::frame::{AnnotationPiece, Announcement, Control, Description, Eager, Kind, Tracked};
use crate::message::{Body, Message, MessageId, Metadata, copy_envelope};
use crate::sending::as_received;
use crate::transfer::State;
use crate::{Buffer, Ending, TransferId};

/// From this length, readying a frame's memory costs under 1% of the copy, even if there is nothing to do.
const LONG_FRAME: usize = 256 << 10;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Target {
    #[default]
    Nowhere,
    /// An eager message's receive, which ends with the frame.
    Receive(TransferId),
    /// A rendezvous, which ends when its buffer has all that was asked for.
    Rendezvous(TransferId),
    Unexpected(MessageId),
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
    /// Gives a message to the earliest receive that matches it, or else keeps it as unexpected and returns its id.
    /// `first` is the data that is here. Every message passes through this function, those to this process too.
    #[inline(always)]
    pub fn match_message(&mut self, message: Metadata, is_annotated: bool, first: &[u8]) -> Result<Flow, MessageId> {
        let Some(receive) = self.matcher.take_receive(&message.envelope) else {
            let id = self.keep_unexpected(message, first);
            if is_annotated {
                self.report_arrival(message.info(), Err(id));
            }
            return Err(id);
        };
        if is_annotated {
            self.report_arrival(message.info(), Ok(receive));
        }
        self.transfers[receive].accept(&message, first);
        Ok(self.complete_match(receive, message, first.len()))
    }

    #[inline(always)]
    fn keep_unexpected(&mut self, message: Metadata, first: &[u8]) -> MessageId {
        let (id, Message { metadata, data }) = self.messages.occupy();
        (metadata.peer, metadata.length, metadata.body) = (message.peer, message.length, message.body);
        copy_envelope(message.envelope, &mut metadata.envelope);
        if let Some(length) = message.credited() {
            data.start(length, first, &mut self.spares);
            if let remaining @ 1.. = length - first.len() {
                self.peers.record(message.peer).inbound = Inbound { target: Target::Unexpected(id), remaining };
            }
        }
        let key = self.matcher.push_message(message.envelope, id);
        self.retractable.add(&message, key);
        id
    }

    /// A frame with an envelope, for a message of `length` of which `first` is here.
    #[inline(always)]
    fn envelope_frame(&mut self, peer: PeerId, header: &Eager, body: Body, length: usize, first: &[u8]) -> Flow {
        let message = Metadata { peer, envelope: as_received(header.envelope(), peer), length, body };
        let is_annotated = header.annotated != 0;
        self.peers.record(peer).credit.regain(header.credit.get().into());
        self.match_message(message, is_annotated, first).unwrap_or(Flow::Continue)
    }

    /// A frame about a transfer that has ended is ignored: a pull or a cancellation can overtake it.
    fn control(&mut self, peer: PeerId, header: Control, length: usize, first: &[u8]) -> Option<Flow> {
        let (id, amount) = (TransferId::from_bits(header.yours.get()), usize::try_from(header.amount.get()).ok()?);
        let state = self.transfers.get(id).filter(|transfer| transfer.peer == Some(peer)).map(|found| found.state);
        match (header.kind, state) {
            (Kind::Data, _) => {
                let target = if state == Some(State::Filling) { Target::Rendezvous(id) } else { Target::Nowhere };
                self.peers.record(peer).inbound = Inbound { target, remaining: length };
                if let (Target::Rendezvous(id), Some(prepare), LONG_FRAME..) = (target, self.prepare_landing, length) {
                    self.transfers[id].unfilled().and_then(|rest| rest.get_mut(..length)).into_iter().for_each(prepare);
                }
                return Some(self.more(peer, first));
            }
            (Kind::ClearToSend, Some(State::Offered | State::Leaving { synchronous: true })) => {
                self.stream(peer, id, header.mine.get(), amount)
            }
            (Kind::Written, Some(State::Filling)) => drop(self.end(id, Ending::Delivered)),
            (Kind::Received, Some(State::Offered | State::Leaving { .. } | State::Streaming)) => {
                self.release(peer, id, Ending::Delivered);
            }
            (Kind::Cancelled, Some(State::Offered)) => self.release(peer, id, Ending::Cancelled),
            (Kind::Credit, _) => self.peers.record(peer).credit.regain(amount),
            (Kind::Cancel, _) if self.retract(peer, header.mine.get()) => {
                self.answer(peer, Control::new(Kind::Cancelled, header.mine.get(), 0, 0));
            }
            _ => {}
        }
        // Whatever follows the answer to an awaited send is better met by the receive that comes next.
        Some(if state.is_some() && self.awaited == Some(id) { Flow::Enough } else { Flow::Continue })
    }

    /// Acts on a frame of any kind; `None` if it is malformed.
    fn frame(&mut self, peer: PeerId, header: &[u8], mut length: usize, first: &[u8]) -> Option<Flow> {
        let (kind, _) = Kind::try_read_from_prefix(header).ok()?;
        if kind != Kind::Eager {
            self.peers.record(peer).frames_received += 1;
        }
        let (eager, body) = match kind {
            Kind::Eager => (*Eager::parse(header)?, Body::Eager),
            Kind::Synchronous => {
                let Tracked { eager, sender } = Tracked::try_read_from_bytes(header).ok()?;
                (eager, Body::Synchronous { sender: sender.get() })
            }
            Kind::Failure => {
                let Tracked { eager, sender: cause } =
                    Tracked::try_read_from_bytes(header).ok().filter(|_| length == 0)?;
                (eager, Body::Failure { cause: cause.get().try_into().ok()? })
            }
            Kind::Announce | Kind::AnnounceMappable => {
                let Announcement { tracked, length: total, address, key } =
                    Announcement::try_read_from_bytes(header).ok()?;
                let (head, source) = (u32::try_from(length).ok()?, Region { address: address.get(), key: key.get() });
                length = usize::try_from(total.get()).ok().filter(|&total| total >= length)?;
                let (sender, is_mappable) = (tracked.sender.get(), kind == Kind::AnnounceMappable);
                (tracked.eager, Body::Announced { sender, source, is_mappable, head })
            }
            Kind::Annotation => {
                self.take_annotation_piece(peer, &AnnotationPiece::try_read_from_bytes(header).ok()?)?;
                return Some(Flow::Continue);
            }
            Kind::Description => {
                self.keep_description(peer, &Description::try_read_from_bytes(header).ok()?)?;
                return Some(Flow::Continue);
            }
            _ => return self.control(peer, Control::try_read_from_bytes(header).ok()?, length, first),
        };
        Some(self.envelope_frame(peer, &eager, body, length, first))
    }

    #[inline(never)]
    fn frame_or_loss(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow {
        self.frame(peer, header, length, first).unwrap_or_else(|| {
            self.lose(peer, LinkError(format!("it sent a malformed frame, {header:02x?}")));
            Flow::Continue
        })
    }

    /// Counts `bytes` of the current payload, which are in place.
    fn arrived(&mut self, peer: PeerId, bytes: usize) -> Flow {
        let inbound = &mut self.peers.record(peer).inbound;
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
            Target::Unexpected(_) | Target::Nowhere => Flow::Continue,
        }
    }
}

impl Sink for Tables {
    #[inline(always)]
    fn begin(&mut self, peer: PeerId, header: &[u8], length: usize, first: &[u8]) -> Flow {
        match Eager::parse(header) {
            // `frame` would make the same call. Here the compiler can fit it to an eager message that is all here.
            Some(eager) if first.len() == length => self.envelope_frame(peer, eager, Body::Eager, first.len(), first),
            _ => self.frame_or_loss(peer, header, length, first),
        }
    }

    fn more(&mut self, peer: PeerId, piece: &[u8]) -> Flow {
        match self.peers.record(peer).inbound.target {
            Target::Rendezvous(id) if self.requested.exceeds_caches() => {
                self.transfers[id].absorb_by(piece, Buffer::write_past_caches)
            }
            Target::Receive(id) | Target::Rendezvous(id) => self.transfers[id].absorb(piece),
            Target::Unexpected(id) => {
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
            self.peers.record(peer).inbound
        else {
            return None;
        };
        let rest = self.transfers[id].unfilled()?;
        let length = rest.len().min(remaining);
        Some(&mut rest[..length])
    }

    #[allow(unsafe_code)]
    fn lasting_landing(&mut self, peer: PeerId) -> Option<Lasting> {
        // SAFETY: as for the `lasting` bytes of a send.
        self.landing(peer).map(|landing| unsafe { Lasting::new(landing) })
    }

    fn landed(&mut self, peer: PeerId, bytes: usize) -> Flow {
        if let Target::Receive(id) | Target::Rendezvous(id) = self.peers.record(peer).inbound.target {
            self.transfers[id].moved += bytes;
        }
        self.arrived(peer, bytes)
    }

    fn is_reducing(&self, peer: PeerId) -> bool {
        let Some(target) = self.peers.get(peer).map(|record| record.inbound.target) else { return false };
        matches!(target, Target::Receive(id) | Target::Rendezvous(id) if self.transfers[id].combiner.is_some())
    }

    fn completed(&mut self, peer: PeerId, token: u64) -> Flow {
        self.end_rdma(peer, TransferId::from_bits(token))
    }

    fn down(&mut self, peer: PeerId, cause: LinkError) {
        self.lose(peer, cause);
    }
}
