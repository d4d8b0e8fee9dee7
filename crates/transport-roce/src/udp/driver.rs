//! One socket and all its links. The program's calls and the background thread take turns at it.

use std::mem;
use std::time::{Duration, Instant};

use rankwire_transport::{Flow, LinkError, Operation, PeerDown, PeerId, Progress, Sink, Source, Urgency};

use super::address::Credentials;
use super::batch::Batch;
use super::link::{ACK_DELAY, Event, Inbox, Link};
use super::liveness;
use super::peers::Peers;
use super::record;
use super::socket::{self, BATCH, ReceiveBuffer, Socket};
use crate::packet::{self, Envelope, Packet, Qpn, Service};
use crate::queue::{Memory, Remote};

/// Batches read before acknowledging: about one full window. A flood cannot hold a caller for longer.
const BATCHES: usize = 4;

/// A flush or a send reads the socket no more often, since a wait follows most of them.
const READ_INTERVAL: Duration = Duration::from_micros(50);

/// With this many messages unanswered, a program that only sends looks for acknowledgements: half a new window.
const OVERDUE_MESSAGES: usize = 16;

pub(super) struct Driver {
    pub(super) credentials: Credentials,
    pub(super) memory: Memory,
    /// The socket was read since the background thread last looked.
    pub(super) was_read: bool,
    peers: Peers,
    pub(super) batch: Batch,
    received: ReceiveBuffer,
    inbox: Inbox,
    epoch: Instant,
    last_read: Duration,
    /// A peer was heard since the caller was last told of anything, so there may be room that the caller has not seen.
    has_news: bool,
    /// Something arrived that a peer is waiting to have answered.
    owes_answer: bool,
    /// The last poll found a datagram and no reply followed, so there may be many more.
    is_flowing: bool,
    /// The last poll returned without transmitting.
    has_deferred: bool,
    /// A frame was written since the last poll, so more are likely to follow.
    is_in_burst: bool,
    check_interval: Duration,
    next_check: Duration,
}

impl Driver {
    pub(super) fn new(socket: Socket, credentials: Credentials, patience: Duration) -> Self {
        let check_interval = patience / liveness::CHECKS;
        Self {
            credentials,
            memory: Memory::default(),
            was_read: false,
            peers: Peers::default(),
            batch: Batch::new(socket),
            received: ReceiveBuffer::new(),
            inbox: Inbox::new(),
            epoch: Instant::now(),
            last_read: Duration::ZERO,
            has_news: false,
            owes_answer: false,
            has_deferred: false,
            is_flowing: false,
            is_in_burst: false,
            check_interval,
            next_check: check_interval,
        }
    }

    pub(super) fn needs_address(&self, peer: PeerId) -> bool {
        !self.peers.has_address(peer)
    }

    pub(super) fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        let is_new_or_same = self.peers.learn(self.credentials.parse(address, peer)?);
        is_new_or_same
            .then_some(())
            .ok_or_else(|| LinkError(format!("rank {} already has another RoCE address", peer.0)))
    }

    /// Starts a frame or, with an empty `header`, continues one.
    pub(super) fn write(
        &mut self,
        peer: PeerId,
        mut header: &[u8],
        payload: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown> {
        let (now, share) = (self.epoch.elapsed(), self.share());
        let may_wait = urgency != Urgency::Now && mem::replace(&mut self.is_in_burst, true);
        self.is_flowing = false;
        // With one busy link, what was deferred leaves with this frame.
        self.has_deferred &= may_wait || self.peers.busy().len() > 1;
        let link = self.peers.link(peer, &self.credentials).ok_or(PeerDown)?;
        let progress = loop {
            if !link.is_up() {
                return Err(PeerDown);
            } else if header.is_empty() && payload.remaining() == 0 {
                break Progress::Sent;
            } else if link.is_full() {
                break if header.is_empty() { Progress::Partial } else { Progress::Full };
            }
            record::add(&mut link.open, mem::take(&mut header), payload);
            if !may_wait || !link.has_room() {
                link.transmit(now, share, &self.memory, &mut self.batch, &mut self.inbox);
            }
        };
        if !may_wait && link.unfinished() > OVERDUE_MESSAGES && now >= self.last_read + READ_INTERVAL {
            self.progress();
        }
        Ok(progress)
    }

    /// Starts a remote operation, unless the peer is unknown or lost.
    pub(super) fn start(&mut self, peer: PeerId, target: Remote, operation: Operation, token: u64) -> bool {
        let (now, share) = (self.epoch.elapsed(), self.share());
        let Some(link) = self.peers.link(peer, &self.credentials).filter(|link| link.is_up()) else { return false };
        link.operations.push(target, operation, token);
        link.transmit(now, share, &self.memory, &mut self.batch, &mut self.inbox);
        true
    }

    pub(super) fn abandon(&mut self, peer: PeerId) {
        if let Some(link) = self.peers.link(peer, &self.credentials) {
            link.lose(&"it was given up", &mut self.inbox);
        }
    }

    /// The socket's room is divided among the busy links, so that reads from many peers at once do not overflow it.
    fn share(&self) -> usize {
        self.credentials.own.room() / self.peers.busy().len().max(1)
    }

    fn receive(&mut self, now: Duration, only_one: bool) {
        let destination = self.batch.socket.local();
        (self.last_read, self.was_read) = (now, true);
        for _ in 0..if only_one { 1 } else { BATCHES } {
            let (socket, received) = (&mut self.batch.socket, &mut self.received);
            let is_empty = if only_one { socket.receive::<1>(received) } else { socket.receive::<BATCH>(received) };
            for (arrival, identification, datagram) in self.received.datagrams() {
                let envelope = Envelope { source: arrival.source, destination, identification };
                let Ok(packet) = Packet::parse(datagram, &envelope) else { continue };
                if packet.opcode.service() == Service::Datagram {
                    if let Some(sender) = self.credentials.identify(packet.payload)
                        && self.peers.learn(sender)
                    {
                        self.peers.link(sender.rank(), &self.credentials);
                    }
                } else if let Some(link) = self.peers.at(arrival.source)
                    && link.receive(now, &packet, arrival.congested, &mut self.memory, &mut self.inbox)
                {
                    self.owes_answer |= packet.opcode.operation() != packet::Operation::Send;
                    self.has_news = true;
                }
            }
            if is_empty {
                // Only now, so that what a peer sent before it ended is not lost with it.
                self.take_refusals();
                break;
            }
        }
        if now >= self.next_check {
            self.next_check = now.saturating_add(self.check_interval);
            self.peers.visit_all(|link| link.check(&mut self.inbox));
        }
    }

    fn take_refusals(&mut self) {
        while let Some((place, [.., a, b, c, d])) = self.batch.socket.refusal() {
            // A forged ICMP message would not know the queue pair's number.
            let quoted = Qpn::new(u32::from_be_bytes([a, b, c, d]));
            if let Some(link) = self.peers.at(place).filter(|link| link.settings.remote.number == quoted) {
                link.lose(&"its port is closed, so the process has ended", &mut self.inbox);
            }
        }
    }

    fn transmit(&mut self, now: Duration) {
        let share = self.share();
        (self.owes_answer, self.has_deferred) = (false, false);
        self.peers.visit_busy(|link| link.transmit(now, share, &self.memory, &mut self.batch, &mut self.inbox));
    }

    /// Does all that is due.
    pub(super) fn progress(&mut self) {
        let now = self.epoch.elapsed();
        self.receive(now, false);
        self.transmit(now);
    }

    /// How long it is until there is something to do even if nothing arrives.
    pub(super) fn time_until_due(&self) -> Duration {
        let deadline = self.peers.busy().filter_map(Link::deadline).fold(self.next_check, Duration::min);
        deadline.saturating_sub(self.epoch.elapsed())
    }

    fn is_settled(&self) -> bool {
        self.peers.busy().all(Link::is_settled)
    }

    pub(super) fn flush(&mut self) -> bool {
        let now = self.epoch.elapsed();
        if now >= self.last_read + READ_INTERVAL {
            self.receive(now, false);
        }
        self.transmit(now);
        self.is_settled()
    }

    pub(super) fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let (now, is_holding) = (self.epoch.elapsed(), mem::take(&mut self.is_in_burst));
        if self.inbox.is_empty() || now >= self.last_read + READ_INTERVAL {
            self.receive(now, !self.is_flowing);
            self.is_flowing = !self.received.is_empty();
        }
        let arrived = !self.inbox.is_empty();
        self.has_news &= !arrived;
        // The acknowledgement of a message waits for the next call, which is often the reply.
        if !arrived || is_holding || self.owes_answer || mem::replace(&mut self.has_deferred, true) {
            self.transmit(now);
        }
        while let Some((position, event)) = self.inbox.pop_front() {
            if self.deliver(position, event, sink) == Flow::Enough {
                break;
            }
        }
        arrived
    }

    fn deliver(&mut self, position: usize, event: Event, sink: &mut impl Sink) -> Flow {
        let link = self.peers.mark_busy(position);
        let peer = link.peer.rank();
        match event {
            Event::Completed(token) => return sink.completed(peer, token),
            Event::Lost(cause) => sink.down(peer, cause),
            Event::Message(message) => {
                if let Some(flow) = record::deliver(&message, peer, &mut link.owed, sink) {
                    link.release(message);
                    return flow;
                }
                self.inbox.retain(|(other, event)| *other != position || !matches!(event, Event::Message(_)));
                link.lose(&"it sent a malformed frame", &mut self.inbox);
            }
        }
        Flow::Continue
    }

    pub(super) fn sleep(&mut self, limit: Duration) {
        self.transmit(self.epoch.elapsed());
        if !mem::take(&mut self.has_news) && self.inbox.is_empty() {
            self.batch.socket.has_errors |= socket::wait(&self.batch.socket.udp, limit.min(self.time_until_due()));
        }
    }

    /// Waits until the peers have everything. What arrives meanwhile is dropped, since they may be closing too.
    pub(super) fn close(&mut self) {
        // No reply will come for an acknowledgement to ride with.
        self.transmit(self.epoch.elapsed() + ACK_DELAY);
        while !self.is_settled() {
            for (position, event) in self.inbox.drain(..) {
                if let Event::Message(message) = event {
                    self.peers.mark_busy(position).release(message);
                }
            }
            // If the transmission inside loses the last link, that fills the inbox and there is no wait.
            self.sleep(Duration::MAX);
            self.progress();
        }
        self.transmit(self.epoch.elapsed() + ACK_DELAY);
    }
}
