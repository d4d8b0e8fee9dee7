//! The shared receive queue, and turning its packets and those of rings and datagrams into frames.

use std::collections::VecDeque;

use rankwire_transport::{Flow, LinkError, MAX_HEADER, MAX_PAYLOAD, PeerId};
use zerocopy::{FromBytes, IntoBytes};

use super::VerbsTransport;
use super::exchange::Event;
use super::packet_pool::{BufferId, PACKET_BYTES, PacketPool};
use super::peers::{Peer, State};
use super::rail::Rail;
use super::ring::{PACKETS_BEFORE_RING, RingWriter};
use crate::credit::{SPARE_BUFFERS, WIDE_WINDOW};
use crate::layer::{Completion, CompletionQueue, Device, SharedReceiveQueue, Target};
use crate::slot::{OVERHEAD, SLOT_BYTES};
use crate::wire::{Head, Kind, RingPlace};

const MALFORMED: &str = "it sent a malformed packet; use one build of Rankwire";

/// Is shown a packet's sender, header (empty if the frame has begun), whole length and piece of payload.
pub(super) trait Deliver: FnMut(PeerId, &[u8], usize, &[u8]) -> Flow {}
impl<F: FnMut(PeerId, &[u8], usize, &[u8]) -> Flow> Deliver for F {}

pub(super) struct Inbox {
    pub(super) completions: CompletionQueue,
    pub(super) shared: SharedReceiveQueue,
    pool: PacketPool,
    /// By the id of their receives.
    buffers: Vec<BufferId>,
    arrived: VecDeque<Completion>,
}

impl Inbox {
    /// One that can grow to `depth` buffers.
    pub(super) fn new(device: &Device, rail: &Rail, depth: u16) -> Result<Self, LinkError> {
        let mut inbox = Self {
            completions: CompletionQueue::new(device, depth, Some(&rail.channel))?,
            shared: SharedReceiveQueue::new(&rail.domain, depth.into())?,
            pool: PacketPool::new(&rail.domain),
            buffers: Vec::new(),
            arrived: VecDeque::new(),
        };
        inbox.add_buffers(SPARE_BUFFERS).map(|()| inbox)
    }

    pub(super) fn add_buffers(&mut self, count: usize) -> Result<(), LinkError> {
        (0..count).try_for_each(|_| {
            self.buffers.push(self.pool.take()?);
            self.post(self.buffers.len() as u64 - 1)
        })
    }

    fn post(&self, id: u64) -> Result<(), LinkError> {
        self.shared.receive(id, self.pool.slice(&self.buffers[id as usize], PACKET_BYTES))
    }

    fn fetch(&mut self) -> Result<(), LinkError> {
        if self.arrived.is_empty() { self.completions.poll(&mut self.arrived).map(drop) } else { Ok(()) }
    }

    pub(super) fn is_empty(&mut self) -> bool {
        self.fetch().ok();
        self.arrived.is_empty()
    }
}

/// Delivers a packet of a frame, unless it breaks the rules.
fn take_piece(id: PeerId, peer: &mut Peer, packet: (Head, &[u8], &[u8]), deliver: &mut impl Deliver) -> Option<Flow> {
    let (head, header, piece) = packet;
    let length = head.payload_length.get() as usize;
    let expected = match (head.kind, header.len()) {
        (Kind::Begin, 1..=MAX_HEADER) if peer.expected == 0 && length <= MAX_PAYLOAD => length,
        (Kind::More, 0) if !piece.is_empty() => peer.expected,
        _ => return None,
    };
    peer.expected = expected.checked_sub(piece.len())?;
    Some(deliver(id, header, length, piece))
}

/// Delivers a packet of a connection and counts its credits, unless it breaks the rules.
fn take_in_turn(
    id: PeerId,
    peer: &mut Peer,
    rail: &mut Rail,
    packet: &[u8],
    deliver: &mut impl Deliver,
) -> Option<Flow> {
    let (packet, link) = (Head::parse(packet)?, rail.link(id)?);
    let (head, mut flow) = (packet.0, Flow::Continue);
    link.credits = link.credits.checked_add(head.credits.into())?;
    if head.kind != Kind::Credit {
        peer.sequence = (head.sequence == peer.sequence).then(|| head.sequence.wrapping_add(1))?;
        (peer.has_switched, link.owed) = (true, link.owed.checked_add(1)?);
        flow = take_piece(id, peer, packet, deliver)?;
    }
    if link.must_return_credits() {
        rail.post_due(id);
    }
    rail.may_have_room |= head.credits != 0;
    Some(flow)
}

impl VerbsTransport {
    /// Delivers packets, and says whether anything came. All that a peer sent before it was lost has been delivered when
    /// this returns.
    pub(super) fn receive(&mut self, mut deliver: impl Deliver) -> bool {
        let (mut has_arrived, mut flow) = self.take_events(&mut deliver);
        // No more than this can have been waiting, and more again behind a peer that is lost on the way.
        let (mut remaining, mut lost) = (self.inbox.buffers.len(), self.lost.len());
        while remaining > 0 && (flow == Flow::Continue || lost > 0) {
            self.inbox.fetch().unwrap_or_else(|why| self.rails[0].fail_all(&why));
            let Some(completion) = self.inbox.arrived.pop_front() else { break };
            has_arrived = true;
            if self.take_packet(&completion, &mut deliver) == Some(Flow::Enough) {
                flow = Flow::Enough;
            }
            self.inbox.post(completion.id).unwrap_or_else(|why| self.rails[0].fail_all(&why));
            remaining = if self.lost.len() > lost { self.inbox.buffers.len() } else { remaining - 1 };
            lost = self.lost.len();
        }
        // Each ring has a turn even after enough has come, so that a busy peer starves no other.
        for index in 0..self.rings.open.len() {
            has_arrived |= self.take_ring(index, lost > 0, &mut deliver).is_some();
        }
        has_arrived
    }

    /// Takes all that has come in datagrams, and says whether there was any.
    fn take_events(&mut self, deliver: &mut impl Deliver) -> (bool, Flow) {
        self.background.with(|exchange| {
            exchange.drive();
            exchange.take_events(&mut self.events);
        });
        let (has_any, mut flow) = (!self.events.is_empty(), Flow::Continue);
        while let Some(event) = self.events.pop_front() {
            match event {
                Event::Introduced(address) => {
                    self.add(*address).unwrap_or_else(|why| self.mark_down(address.rank(), why));
                }
                Event::Packet(id, packet) => match self.take_datagram(id, &packet, deliver) {
                    Some(Flow::Continue) => {}
                    Some(Flow::Enough) => flow = Flow::Enough,
                    None => self.lose(id, &MALFORMED),
                },
                Event::Connected(id, pairs) => self.adopt(id, pairs),
                Event::Failed(id, why) => self.mark_down(id, why),
            }
        }
        (has_any, flow)
    }

    fn take_datagram(&mut self, id: PeerId, packet: &[u8], deliver: &mut impl Deliver) -> Option<Flow> {
        let (packet, peer) = (Head::parse(packet)?, self.peers.record(id));
        match (packet.0.kind, peer.state) {
            (_, State::Reported) | (Kind::Credit | Kind::Ring, State::Lost) => {}
            (Kind::Ring, _) => {
                let RingPlace { address, key } = RingPlace::read_from_bytes(packet.2).ok()?;
                let start = Target { address: address.get(), key: key.get() };
                self.rails[0].link(id)?.ring = Some(RingWriter::new(start, self.ring_pause));
            }
            (Kind::Credit, State::Datagrams) => {
                self.rails[0].link(id)?.credits = packet.0.credits.into();
                peer.state = State::Draining;
            }
            (Kind::Goodbye, _) => {
                self.rails.iter_mut().for_each(Rail::reap);
                self.lose(id, &"it has closed the connection");
            }
            _ => return take_piece(id, peer, packet, deliver),
        }
        Some(Flow::Continue)
    }

    fn take_packet(&mut self, completion: &Completion, deliver: &mut impl Deliver) -> Option<Flow> {
        let id = self.rails[0].by_queue_pair(completion.queue_pair)?;
        // The peer switched when its last datagram had arrived, which may be waiting still.
        if !self.peers.record(id).has_switched {
            self.take_events(deliver);
        }
        let length = completion.outcome.map_err(|why| self.lose(id, &why)).ok()?;
        if self.state(id) == State::Reported {
            return None;
        }
        // A receive completes only after the connection's earlier writes have been placed.
        let ring = self.rings.open.iter().position(|ring| ring.writer == id);
        let earlier = ring.and_then(|index| self.take_ring(index, true, deliver));
        let peer = self.peers.record(id);
        let packet = self.inbox.pool.bytes(&self.inbox.buffers[completion.id as usize]).get(..length);
        let Some(flow) = packet.and_then(|packet| take_in_turn(id, peer, &mut self.rails[0], packet, deliver)) else {
            self.lose(id, &MALFORMED);
            return None;
        };
        self.rings.silent_since = None;
        if OVERHEAD + length <= SLOT_BYTES && length > size_of::<Head>() && peer.short_packets < PACKETS_BEFORE_RING {
            peer.short_packets += 1;
            if peer.short_packets == PACKETS_BEFORE_RING {
                self.offer_ring(id);
            }
        }
        earlier.filter(|&earlier| earlier == Flow::Enough).or(Some(flow))
    }

    fn offer_ring(&mut self, id: PeerId) {
        if let Some(Target { address, key }) = self.rings.add(&self.rails[0].domain, id) {
            let offer = Head::control(Kind::Ring, 0, RingPlace { address: address.into(), key: key.into() }.as_bytes());
            self.background.with(|exchange| exchange.streams.push(exchange.now(), id, offer, false));
        }
    }

    /// Delivers the packets of a ring whose turn has come: all, or until that is enough. `None` means that there were none.
    fn take_ring(&mut self, index: usize, takes_all: bool, deliver: &mut impl Deliver) -> Option<Flow> {
        let (ring, mut outcome) = (&mut self.rings.open[index], None);
        let (id, peer) = (ring.writer, self.peers.record(ring.writer));
        // No more than this can have been waiting.
        for _ in 0..WIDE_WINDOW {
            if !ring.has_begun(peer.sequence) || (outcome == Some(Flow::Enough) && !takes_all) {
                break;
            }
            let copy = &mut [0; SLOT_BYTES];
            let Some(packet) = ring.peek(peer.sequence, copy) else { break };
            ring.free(peer.sequence, packet);
            self.rings.silent_since = None;
            let Some(flow) = take_in_turn(id, peer, &mut self.rails[0], packet, deliver) else {
                self.lose(id, &MALFORMED);
                break;
            };
            outcome = outcome.filter(|&earlier| earlier == Flow::Enough).or(Some(flow));
        }
        outcome
    }

    pub(super) fn has_packet_in_a_ring(&self) -> bool {
        self.rings.open.iter().any(|ring| self.peers.get(ring.writer).is_some_and(|it| ring.has_begun(it.sequence)))
    }
}
