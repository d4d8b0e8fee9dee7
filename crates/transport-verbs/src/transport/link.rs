//! The sending side of one connection: credits, inline sends and selective signalling.

use std::collections::VecDeque;

use rankwire_transport::{LinkError, PeerId, Progress, Source};

use super::packet_pool::{BufferId, PACKET_BYTES, PacketPool};
use super::ring::RingWriter;
use super::transfer::{Piece, Transfer};
use crate::credit;
use crate::layer::{CompletionQueue, Data, ProtectionDomain, QueuePair, Rc, ReadyToSend, Signal, Target};
use crate::slot::{self, OVERHEAD, SLOT_BYTES};
use crate::wire::{Head, Kind};

/// Room for a window of packets and as many other requests.
pub(super) const SEND_DEPTH: u64 = 2 * credit::WIDE_WINDOW as u64;
/// An inline send asks for a completion only once in this many, a small part of the queue.
const SIGNAL_EVERY: u64 = 16;
pub(super) const SEND_COMPLETIONS: u16 = 8192;
/// The rest of the completion queue is for connections that break, whose every request completes.
const MOST_SIGNALLED: usize = SEND_COMPLETIONS as usize / 4 * 3;
/// No adapter is asked for more.
const LONGEST_INLINE: usize = 256;

pub(super) type Pair = QueuePair<Rc, ReadyToSend>;

/// What all links send through.
pub(super) struct SendResources {
    pub(super) completions: CompletionQueue,
    pub(super) pool: PacketPool,
    /// How many completions are to come.
    pub(super) signalled: usize,
    /// The tokens of finished operations, for the next poll.
    pub(super) finished: VecDeque<(PeerId, u64)>,
    /// How many packets have been written into rings.
    pub(super) ring_packets: u64,
}

impl SendResources {
    pub(super) fn new(domain: &ProtectionDomain, completions: &CompletionQueue) -> Self {
        Self {
            completions: completions.clone(),
            pool: PacketPool::new(domain),
            signalled: 0,
            finished: VecDeque::new(),
            ring_packets: 0,
        }
    }
}

/// What a request keeps until it completes.
#[derive(Default)]
pub(super) struct Held {
    pub(super) buffer: Option<BufferId>,
    pub(super) piece: Option<Piece>,
}

pub(super) struct Link {
    peer: PeerId,
    pub(super) pair: Pair,
    /// Requests are counted from 1.
    posted: u64,
    completed: u64,
    /// The last request that the peer must get, as against credits and probes.
    needed: u64,
    /// What `posted` was at the last flush.
    flushed: u64,
    signalled: VecDeque<(u64, Held)>,
    pub(super) credits: u16,
    /// The packets taken from the peer that it has not been told of.
    pub(super) owed: u16,
    /// The credits that the peer was given.
    pub(super) window: u16,
    /// The number of the next packet that costs a credit.
    sequence: u8,
    pub(super) ring: Option<RingWriter>,
    /// Operations that wait for room.
    pub(super) transfers: VecDeque<Transfer>,
    pub(super) is_halted: bool,
    /// Whether it is among those that a flush visits.
    pub(super) is_listed: bool,
}

impl Link {
    pub(super) fn new(peer: PeerId, pair: Pair) -> Self {
        let signalled = VecDeque::new();
        Self {
            peer,
            pair,
            posted: 0,
            completed: 0,
            needed: 0,
            flushed: 0,
            signalled,
            credits: 0,
            owed: 0,
            window: 0,
            sequence: 0,
            ring: None,
            transfers: VecDeque::new(),
            is_halted: false,
            is_listed: false,
        }
    }

    pub(super) fn has_room(&self, resources: &SendResources) -> bool {
        self.posted - self.completed < SEND_DEPTH && resources.signalled < MOST_SIGNALLED
    }

    /// Operations leave half of the queue to frames.
    pub(super) fn has_room_for_operation(&self, resources: &SendResources) -> bool {
        self.posted - self.completed < SEND_DEPTH / 2 && self.has_room(resources)
    }

    pub(super) fn can_send(&self, resources: &SendResources) -> bool {
        self.credits > 0 && self.has_room(resources)
    }

    /// Whether the peer's adapter has all that matters.
    pub(super) fn is_settled(&self) -> bool {
        self.completed >= self.needed
    }

    pub(super) fn is_idle(&self) -> bool {
        self.signalled.is_empty()
    }

    /// Posts one request, for which there must be room. It is signalled if it holds something, or its turn has come.
    fn post(
        &mut self,
        resources: &mut SendResources,
        held: Option<Held>,
        request: impl FnOnce(&Pair, Signal) -> Result<(), LinkError>,
    ) -> Result<(), LinkError> {
        self.posted += 1;
        let id = self.peer.0.into();
        match held.or_else(|| self.posted.is_multiple_of(SIGNAL_EVERY).then(Held::default)) {
            None => request(&self.pair, Signal::OnFailure(id)),
            Some(held) => {
                self.signalled.push_back((self.posted, held));
                resources.signalled += 1;
                request(&self.pair, Signal::Always(id))
            }
        }
    }

    /// Posts a request that the peer must get.
    pub(super) fn post_needed(
        &mut self,
        resources: &mut SendResources,
        held: Option<Held>,
        request: impl FnOnce(&Pair, Signal) -> Result<(), LinkError>,
    ) -> Result<(), LinkError> {
        self.needed = self.posted + 1;
        self.post(resources, held, request)
    }

    /// Sends packets while there are credits and room. `header` is empty if the frame has begun.
    pub(super) fn send_frame(
        &mut self,
        resources: &mut SendResources,
        mut header: &[u8],
        payload: &mut impl Source,
    ) -> Result<Progress, LinkError> {
        while !header.is_empty() || payload.remaining() > 0 {
            let kind = if header.is_empty() { Kind::More } else { Kind::Begin };
            if !self.can_send(resources) || !self.send_packet(resources, kind, header, payload)? {
                return Ok(if header.is_empty() { Progress::Partial } else { Progress::Full });
            }
            (self.credits, self.needed, header) = (self.credits - 1, self.posted, &[]);
            self.sequence = self.sequence.wrapping_add(1);
        }
        Ok(Progress::Sent)
    }

    /// `false` means that it must wait for a buffer.
    fn send_packet(
        &mut self,
        resources: &mut SendResources,
        kind: Kind,
        header: &[u8],
        payload: &mut impl Source,
    ) -> Result<bool, LinkError> {
        let head = Head { sequence: self.sequence, ..Head::new(kind, header, payload.remaining(), self.owed) };
        let length = Head::packet_length(header, payload, PACKET_BYTES);
        if OVERHEAD + length <= self.pair.inline_limit().min(SLOT_BYTES)
            && let Some(slot) = self.ring.as_mut().filter(|_| kind != Kind::Credit).and_then(|it| it.slot_for(&head))
        {
            let written = &mut [0; SLOT_BYTES][..OVERHEAD + length];
            head.compose(header, payload, &mut written[OVERHEAD..]);
            slot::encode(written);
            self.post(resources, None, |pair, signal| pair.write(signal, Data::Inline(written), slot))?;
            resources.ring_packets += 1;
        } else if length <= self.pair.inline_limit().min(LONGEST_INLINE) {
            let packet = &mut [0; LONGEST_INLINE][..length];
            head.compose(header, payload, packet);
            self.post(resources, None, |pair, signal| pair.send(signal, Data::Inline(packet)))?;
        } else {
            // With none free and no memory for more, completions are on their way.
            let Ok(buffer) = resources.pool.take() else { return Ok(false) };
            head.compose(header, payload, &mut resources.pool.bytes(&buffer)[..length]);
            let data = Data::Registered(resources.pool.slice(&buffer, length));
            self.post(resources, Some(Held { buffer: Some(buffer), piece: None }), |pair, signal| {
                pair.send(signal, data)
            })?;
        }
        self.owed = 0;
        Ok(true)
    }

    /// Returns credits if they should not wait for a frame, and says whether none such are left.
    pub(super) fn return_credits(&mut self, resources: &mut SendResources) -> Result<bool, LinkError> {
        Ok(!self.must_return_credits()
            || (self.has_room(resources) && self.send_packet(resources, Kind::Credit, &[], &mut &[][..])?))
    }

    pub(super) fn must_return_credits(&self) -> bool {
        credit::must_return(self.owed, self.window)
    }

    /// Has the peer's adapter acknowledge all so far, unless a completion is due anyway. An empty write needs nothing
    /// of the peer's process, so one that is busy or stopped answers, and one that is dead does not.
    pub(super) fn probe(&mut self, resources: &mut SendResources) -> Result<(), LinkError> {
        if !self.is_idle() || !self.has_room(resources) {
            return Ok(());
        }
        let nowhere = Target { address: 0, key: 0 };
        self.post(resources, Some(Held::default()), |pair, signal| pair.write(signal, Data::Inline(&[]), nowhere))
    }

    /// Probes for the last sends if the caller insists, or has sent nothing since it last asked. A stream of sends
    /// with a flush after each thus stays unsignalled.
    pub(super) fn settle(&mut self, resources: &mut SendResources, insists: bool) -> Result<(), LinkError> {
        let has_paused = std::mem::replace(&mut self.flushed, self.posted) == self.posted;
        if !self.is_settled() && (insists || has_paused) { self.probe(resources) } else { Ok(()) }
    }

    /// The oldest signalled request has ended, and with it all before it.
    pub(super) fn complete(&mut self, resources: &mut SendResources, succeeded: bool) {
        let Some((number, Held { buffer, piece })) = self.signalled.pop_front() else { return };
        self.completed = number;
        resources.signalled -= 1;
        if let Some(piece) = piece.filter(|_| succeeded) {
            let token = piece.finish(buffer.as_ref().map(|buffer| &*resources.pool.bytes(buffer)));
            resources.finished.extend(token.map(|token| (self.peer, token)));
        }
        buffer.into_iter().for_each(|buffer| resources.pool.give_back(buffer));
    }

    /// Stops the queue pair and lets go of all that its requests held. It is not destroyed, as some adapters would
    /// then drop the completions of the shared buffers that it had taken.
    pub(super) fn halt(&mut self, resources: &mut SendResources) {
        self.pair.halt().ok();
        self.is_halted = true;
        self.transfers.clear();
        while !self.is_idle() {
            self.complete(resources, false);
        }
    }
}
