//! One socket and all its links. The program's calls and the helper thread take turns at it.

use std::collections::BTreeMap;
use std::mem;
use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use rankwire_transport::{Flow, LinkError, PeerDown, PeerId, Progress, Sink, Source, Urgency};

use super::address::{Address, Credentials};
use super::batch::Batch;
use super::link::{ACK_DELAY, Inbox, Link};
use super::record;
use super::socket::{Landing, Socket};
use crate::packet::{Envelope, Packet, Qpn, Service};

/// Batches read before acknowledging: about one full window. A flood cannot hold a caller for longer.
const BATCHES: usize = 4;

/// A flush reads the socket no more often, since one comes before most waits.
const FLUSH_READ_INTERVAL: Duration = Duration::from_micros(50);

/// The peers that are known, and the links to those that are in use.
#[derive(Default)]
struct Peers {
    addresses: BTreeMap<PeerId, Address>,
    links: Vec<Link>,
    by_rank: BTreeMap<PeerId, usize>,
    by_socket: BTreeMap<SocketAddrV4, usize>,
}

impl Peers {
    /// Says whether that is now the peer's address. The first one stays.
    fn learn(&mut self, address: Address) -> bool {
        *self.addresses.entry(address.rank()).or_insert(address) == address
    }

    fn link(&mut self, peer: PeerId, credentials: &Credentials, now: Duration) -> Option<&mut Link> {
        if let Some(&position) = self.by_rank.get(&peer) {
            return self.links.get_mut(position);
        }
        let (address, position) = (*self.addresses.get(&peer)?, self.links.len());
        self.by_rank.insert(peer, position);
        self.by_socket.insert(address.socket(), position);
        self.links.push(Link::new(credentials, address, position, now));
        self.links.last_mut()
    }

    fn at(&mut self, socket: SocketAddrV4) -> Option<&mut Link> {
        self.links.get_mut(*self.by_socket.get(&socket)?)
    }
}

pub(super) struct Port {
    pub(super) credentials: Credentials,
    peers: Peers,
    batch: Batch,
    landing: Landing,
    inbox: Inbox,
    epoch: Instant,
    last_read: Duration,
    /// A peer was heard since the last sleep, so there may be room that the caller has not seen.
    has_news: bool,
}

impl Port {
    pub(super) fn new(socket: Socket, credentials: Credentials) -> Self {
        Self {
            credentials,
            peers: Peers::default(),
            batch: Batch::new(socket),
            landing: Landing::new(),
            inbox: Inbox::new(),
            epoch: Instant::now(),
            last_read: Duration::ZERO,
            has_news: false,
        }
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
        let now = self.epoch.elapsed();
        let link = self.peers.link(peer, &self.credentials, now).ok_or(PeerDown)?;
        while link.is_up() {
            if header.is_empty() && payload.remaining() == 0 {
                return Ok(Progress::Sent);
            }
            if link.is_full() {
                return Ok(if header.is_empty() { Progress::Partial } else { Progress::Full });
            }
            record::append(&mut link.open, mem::take(&mut header), payload);
            if urgency == Urgency::Now || !link.has_room() {
                link.transmit(now, &mut self.batch, &mut self.inbox);
            }
        }
        Err(PeerDown)
    }

    /// Reads the socket, and says whether a peer was heard.
    fn receive(&mut self, now: Duration) -> bool {
        let (destination, mut heard) = (self.batch.socket.local(), false);
        self.last_read = now;
        for _ in 0..BATCHES {
            let is_empty = self.batch.socket.receive(&mut self.landing);
            for (arrival, identification, datagram) in self.landing.datagrams() {
                let envelope = Envelope { source: arrival.source, destination, identification };
                let Ok(packet) = Packet::parse(datagram, &envelope) else { continue };
                if packet.opcode.service() == Service::Datagram {
                    if let Some(sender) = self.credentials.identify(packet.payload)
                        && self.peers.learn(sender)
                    {
                        self.peers.link(sender.rank(), &self.credentials, now);
                    }
                } else if let Some(link) = self.peers.at(arrival.source) {
                    heard |= link.receive(now, &packet, arrival.congested, &mut self.inbox);
                }
            }
            if is_empty {
                // Only now, so that what a peer sent before it ended is not lost with it.
                self.take_refusals();
                break;
            }
        }
        self.has_news |= heard;
        heard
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
        for link in &mut self.peers.links {
            link.transmit(now, &mut self.batch, &mut self.inbox);
        }
    }

    /// Does all that is due, and says whether a peer was heard.
    pub(super) fn turn(&mut self) -> bool {
        let now = self.epoch.elapsed();
        let heard = self.receive(now);
        self.transmit(now);
        heard
    }

    fn is_settled(&self) -> bool {
        self.peers.links.iter().all(Link::is_settled)
    }

    pub(super) fn flush(&mut self) -> bool {
        let now = self.epoch.elapsed();
        if now >= self.last_read + FLUSH_READ_INTERVAL {
            self.receive(now);
        }
        self.transmit(now);
        self.is_settled()
    }

    pub(super) fn poll(&mut self, sink: &mut impl Sink) -> bool {
        if self.inbox.is_empty() {
            self.turn();
        } else {
            self.flush();
        }
        let arrived = !self.inbox.is_empty();
        while let Some((position, event)) = self.inbox.pop_front() {
            let link = &mut self.peers.links[position];
            let peer = link.peer.rank();
            match event.map(|message| (record::deliver(&message, peer, &mut link.owed, sink), message)) {
                Err(cause) => sink.down(peer, cause),
                Ok((None, _)) => {
                    self.inbox.retain(|(other, event)| *other != position || event.is_err());
                    link.lose(&"it sent a malformed frame", &mut self.inbox);
                }
                Ok((Some(flow), message)) => {
                    link.release(message);
                    if flow == Flow::Enough {
                        break;
                    }
                }
            }
        }
        arrived
    }

    pub(super) fn sleep(&mut self, limit: Duration) {
        self.turn();
        if !mem::take(&mut self.has_news) && self.inbox.is_empty() {
            let (deadline, now) = (self.peers.links.iter().filter_map(Link::deadline).min(), self.epoch.elapsed());
            self.batch.socket.wait(deadline.map_or(limit, |deadline| limit.min(deadline.saturating_sub(now))));
        }
    }

    /// Waits until the peers have everything. What arrives meanwhile is dropped, since they may be closing too.
    pub(super) fn close(&mut self) {
        while !self.is_settled() {
            for (position, event) in self.inbox.drain(..) {
                if let Ok(message) = event {
                    self.peers.links[position].release(message);
                }
            }
            // The turn inside may settle the last link, which counts as news or fills the inbox.
            self.sleep(Duration::MAX);
        }
        self.transmit(self.epoch.elapsed() + ACK_DELAY);
    }
}
