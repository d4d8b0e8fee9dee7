//! The start of a send: at once if it can, else through the peer's outbox.

use rankwire_matching::{ContextId, Envelope, Rank, Tag};
use rankwire_transport::{PeerId, Progress, Source, Transport, Urgency};
use tinyvec::TinyVec;
use zerocopy::IntoBytes;

use crate::buffer::Reader;
use crate::endpoint::Tables;
use crate::frame::{Eager, Kind};
use crate::receiving::{Body, Message};
use crate::transfer::{State, Transfer};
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
        let Outgoing { peer, envelope, synchronous, urgency } = outgoing;
        let Tables { me, peers, limits, .. } = &mut self.tables;
        let record = &mut peers[peer.index()];
        let length = buffer.len();
        let mut sent = None;
        if !synchronous && peer != *me && !record.backlogged && record.credit.allows(length, limits) {
            let repayment = record.credit.repayment();
            let header = Eager::new(Kind::Eager, repayment, envelope);
            let mut payload = Reader { buffer: &buffer, position: 0, end: length };
            if let Ok(progress @ (Progress::Sent | Progress::Partial)) =
                self.link.send(peer, header.as_bytes(), &mut payload, urgency)
            {
                record.credit.repaid(repayment);
                record.credit.spend(length);
                if progress == Progress::Sent {
                    return None;
                }
                sent = Some(length - payload.remaining());
            }
        }
        Some(self.send_later(outgoing, buffer, sent))
    }

    /// `sent` bytes of an eager frame have left, if its header has.
    #[inline(never)]
    fn send_later(&mut self, outgoing: Outgoing, buffer: Buffer, sent: Option<usize>) -> TransferId {
        let Outgoing { peer, envelope, synchronous, .. } = outgoing;
        let tables = &mut self.tables;
        let id = tables.transfers.insert(Transfer::new(State::Queued { synchronous }, Some(peer), envelope, buffer));
        if peer == tables.me {
            tables.send_to_self(id, synchronous);
        } else if tables.peers[peer.index()].down.is_some() {
            tables.end(id, Ending::Lost(peer));
        } else {
            tables.enqueue(peer, id, sent);
        }
        self.send_backlog();
        id
    }

    /// A transfer that has ended already, for a caller that needs an id for a send that [`Endpoint::send`] ended.
    #[inline]
    pub fn ended_send(&mut self) -> TransferId {
        let unused = Envelope { context: ContextId(0), source: Rank(0), tag: Tag(0) };
        self.tables.transfers.insert(Transfer::new(State::Done(Ending::Delivered), None, unused, Buffer::default()))
    }
}

impl Tables {
    fn send_to_self(&mut self, id: TransferId, synchronous: bool) {
        let send = &mut self.transfers[id];
        send.state = State::Offered;
        let (envelope, length) = (as_received(send.envelope, self.me), send.length);
        let mut message = Message { peer: self.me, envelope, length, sender: Some(id.to_bits()), body: Body::Own };
        if let Some(receive) = self.matcher.take_receive(&envelope) {
            self.accept(receive, message);
            return;
        }
        if !synchronous && length <= self.limits.eager {
            (message.sender, message.body) = (None, Body::Here(TinyVec::Heap(send.buffer.to_vec())));
            self.end(id, Ending::Delivered);
        }
        self.shelve(message);
    }
}
