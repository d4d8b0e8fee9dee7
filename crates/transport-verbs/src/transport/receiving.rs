//! The shared receive queue, and turning its packets and those of datagrams into frames.

use std::collections::VecDeque;

use rankwire_transport::{Flow, LinkError, MAX_HEADER, MAX_PAYLOAD, PeerId};

use super::VerbsTransport;
use super::exchange::Event;
use super::packet_pool::{BufferId, PACKET_BYTES, PacketPool};
use super::peers::{Peer, State};
use super::rail::Rail;
use crate::credit::SPARE_BUFFERS;
use crate::layer::{Completion, CompletionQueue, Device, SharedReceiveQueue};
use crate::wire::{Head, Kind};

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
            flow = self.take_packet(&completion, &mut deliver).unwrap_or(flow);
            self.inbox.post(completion.id).unwrap_or_else(|why| self.rails[0].fail_all(&why));
            remaining = if self.lost.len() > lost { self.inbox.buffers.len() } else { remaining - 1 };
            lost = self.lost.len();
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
            (_, State::Reported) | (Kind::Credit, State::Lost) => {}
            (Kind::Credit, State::Datagrams) => {
                self.rails[0].link(id)?.credits = packet.0.credits.get();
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
        let (peer, rail) = (self.peers.record(id), &mut self.rails[0]);
        let link = rail.link(id).filter(|_| peer.state != State::Reported)?;
        let packet = self.inbox.pool.bytes(&self.inbox.buffers[completion.id as usize]).get(..length);
        let taken = packet.and_then(Head::parse).and_then(|packet| {
            let (head, costs_credit) = (packet.0, packet.0.kind != Kind::Credit);
            peer.has_switched |= costs_credit;
            link.credits = link.credits.checked_add(head.credits.get())?;
            link.owed = link.owed.checked_add(costs_credit.into())?;
            let flow = if costs_credit { Some(take_piece(id, peer, packet, deliver)?) } else { None };
            Some((flow, head.credits != 0))
        });
        let must_return_credits = link.must_return_credits();
        let Some((flow, has_credits)) = taken else {
            self.lose(id, &MALFORMED);
            return None;
        };
        if must_return_credits {
            rail.post_due(id);
        }
        rail.may_have_room |= has_credits;
        flow
    }
}
