//! The shared receive queue, and turning its packets into frames.

use std::collections::VecDeque;

use rankwire_transport::{Flow, LinkError, MAX_HEADER, MAX_PAYLOAD, PeerId};

use super::VerbsTransport;
use super::link::Link;
use super::packet_pool::{BufferId, PACKET_BYTES, PacketPool};
use super::peers::State;
use crate::layer::{Completion, CompletionChannel, CompletionQueue, Device, ProtectionDomain, SharedReceiveQueue};
use crate::wire::{Head, Kind};

/// Four peers' full windows in 2 MiB. If more send at once, their adapters wait and try again.
const BUFFERS: u16 = 256;

pub(super) struct Inbox {
    pub(super) completions: CompletionQueue,
    pub(super) shared: SharedReceiveQueue,
    pool: PacketPool,
    /// By the id of their receives.
    buffers: Vec<BufferId>,
    arrived: VecDeque<Completion>,
}

impl Inbox {
    pub(super) fn new(
        device: &Device,
        domain: &ProtectionDomain,
        channel: &CompletionChannel,
    ) -> Result<Self, LinkError> {
        let mut pool = PacketPool::new(domain)?;
        let inbox = Self {
            completions: CompletionQueue::new(device, BUFFERS, Some(channel))?,
            shared: SharedReceiveQueue::new(domain, BUFFERS.into())?,
            buffers: (0..BUFFERS).map(|_| pool.take()).collect::<Result<_, _>>()?,
            pool,
            arrived: VecDeque::new(),
        };
        (0..BUFFERS.into()).try_for_each(|id| inbox.post(id))?;
        Ok(inbox)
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

/// Counts a packet in, unless it breaks the rules.
fn admit(link: &mut Link, head: &Head, header: &[u8], piece: &[u8]) -> Option<()> {
    link.credits = link.credits.checked_add(head.credits.get())?;
    let length = head.payload_length.get() as usize;
    let expected = match (head.kind, header.len()) {
        (Kind::Begin, 1..=MAX_HEADER) if link.expected == 0 && length <= MAX_PAYLOAD => length,
        (Kind::More, 0) if !piece.is_empty() => link.expected,
        (Kind::Credit | Kind::Goodbye, 0) => return Some(()),
        _ => return None,
    };
    (link.expected, link.owed) = (expected.checked_sub(piece.len())?, link.owed.checked_add(1)?);
    Some(())
}

impl VerbsTransport {
    /// Shows `deliver` each packet's sender, header (empty if the frame has begun), whole length and piece of
    /// payload, and says whether any came. All that a peer sent before it was lost has been shown when this returns.
    pub(super) fn receive(&mut self, mut deliver: impl FnMut(PeerId, &[u8], usize, &[u8]) -> Flow) -> bool {
        let (mut has_arrived, mut flow) = (false, Flow::Continue);
        // No more than this can have been waiting.
        for _ in 0..BUFFERS {
            if flow == Flow::Enough && !self.peers.has_lost() {
                break;
            }
            self.inbox.fetch().unwrap_or_else(|why| self.peers.lose_all(&why));
            let Some(completion) = self.inbox.arrived.pop_front() else { break };
            has_arrived = true;
            flow = self.take_packet(&completion, &mut deliver).unwrap_or(flow);
            self.inbox.post(completion.id).unwrap_or_else(|why| self.peers.lose_all(&why));
        }
        has_arrived
    }

    fn take_packet(
        &mut self,
        completion: &Completion,
        deliver: &mut impl FnMut(PeerId, &[u8], usize, &[u8]) -> Flow,
    ) -> Option<Flow> {
        let id = self.peers.by_queue_pair(completion.queue_pair).or_else(|| {
            self.peers.take_events(&self.setup);
            self.peers.by_queue_pair(completion.queue_pair)
        })?;
        let length = completion.outcome.map_err(|why| self.peers.lose(id, &why)).ok()?;
        self.peers.set_ready(id);
        let link = self.peers.get(id).filter(|peer| peer.state != State::Reported)?.link.as_mut()?;
        let packet = self.inbox.pool.bytes(&self.inbox.buffers[completion.id as usize]).get(..length);
        let admitted =
            packet.and_then(Head::parse).filter(|(head, header, piece)| admit(link, head, header, piece).is_some());
        let must_return_credits = link.must_return_credits();
        let Some((head, header, piece)) = admitted else {
            self.peers.lose(id, &"it sent a malformed packet; use one build of Rankwire");
            return None;
        };
        if must_return_credits {
            self.peers.post_due(id);
        }
        self.peers.may_have_room |= head.credits != 0;
        match head.kind {
            Kind::Begin | Kind::More => Some(deliver(id, header, head.payload_length.get() as usize, piece)),
            Kind::Credit => None,
            Kind::Goodbye => {
                self.peers.reap();
                self.peers.lose(id, &"it has closed the connection");
                None
            }
        }
    }
}
