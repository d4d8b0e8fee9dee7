//! All that travels in datagrams. The program drives it when it polls, and a thread does while it computes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rankwire_transport::{LinkError, PeerId, Progress, Source};

use super::connecting::Connector;
use super::datagrams::Datagrams;
use super::link::Pair;
use crate::address::Address;
use crate::datagram::{Notice, Streams};
use crate::wire::{Head, Kind};

/// What may wait for the program to poll. Beyond it, peers must send again later.
const MOST_UNDELIVERED: usize = 8 << 20;
/// About what a waiting packet costs beyond its bytes.
const PACKET_OVERHEAD: usize = 64;

/// What waits for the program, in order.
pub(super) enum Event {
    Introduced(Box<Address>),
    Packet(PeerId, Vec<u8>),
    /// Both ends are ready. The peer sends no packet on it until it is given credits.
    Connected(PeerId, Vec<Pair>),
    Failed(PeerId, LinkError),
}

pub(super) struct Exchange {
    pub(super) datagrams: Datagrams,
    pub(super) streams: Streams,
    connector: Connector,
    events: VecDeque<Event>,
    undelivered: usize,
    /// The peers that should be probed.
    pub(super) silent: VecDeque<Address>,
    has_warned: bool,
    epoch: Instant,
}

impl Exchange {
    pub(super) fn new(datagrams: Datagrams, streams: Streams, connector: Connector) -> Self {
        let (events, silent) = Default::default();
        Self { datagrams, streams, connector, events, undelivered: 0, silent, has_warned: false, epoch: Instant::now() }
    }

    pub(super) fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    /// Takes the datagrams that have come, and sends those that are due.
    pub(super) fn drive(&mut self) {
        let (now, has_room) = (self.now(), self.undelivered < MOST_UNDELIVERED);
        // If none can be received, peers seem silent and fail in their time.
        let count = self.datagrams.receive(|datagram| self.streams.receive(now, datagram, has_room));
        self.streams.note_backlog(now, count.unwrap_or(0));
        loop {
            while let Some(notice) = self.streams.notices.pop_front() {
                self.take_notice(notice);
            }
            self.streams.transmit(now, &mut self.datagrams);
            if self.streams.notices.is_empty() {
                return;
            }
        }
    }

    fn take_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Introduced(address) => self.events.push_back(Event::Introduced(address)),
            Notice::Message(peer, packet) => self.take_packet(peer, packet),
            Notice::Silent(address) => self.silent.push_back(*address),
            Notice::Unreachable(address) if !std::mem::replace(&mut self.has_warned, true) => eprintln!(
                "rankwire: {address} answers neither through the fabric nor on TCP port {}; waiting for it, as it may \
                 only be stopped",
                address.liveness_port
            ),
            Notice::Unreachable(_) => {}
            Notice::Failed(peer, why) => self.events.push_back(Event::Failed(peer, why)),
        }
    }

    fn take_packet(&mut self, peer: PeerId, packet: Vec<u8>) {
        let Some((Head { kind: kind @ (Kind::Offer | Kind::Refusal | Kind::Ready), .. }, _, body)) =
            Head::parse(&packet)
        else {
            self.undelivered += packet.len() + PACKET_OVERHEAD;
            return self.events.push_back(Event::Packet(peer, packet));
        };
        let Some(address) = self.streams.address(peer) else { return };
        let step = self.connector.take(&address, kind, body);
        step.messages.into_iter().for_each(|message| self.streams.push(self.now(), peer, message, false));
        if let Some(pairs) = step.pairs {
            self.streams.stop_pinging(peer);
            self.events.push_back(Event::Connected(peer, pairs));
        }
    }

    /// Whether the program has something to poll, or may have room to send.
    pub(super) fn has_news(&self) -> bool {
        !self.events.is_empty() || self.streams.has_advanced
    }

    pub(super) fn take_events(&mut self, into: &mut VecDeque<Event>) {
        into.append(&mut self.events);
        self.undelivered = 0;
        self.streams.invite_refused();
    }

    pub(super) fn open(&mut self, address: Address) {
        self.streams.open(self.now(), address);
    }

    /// Asks the peer for a connection, if this process may have another.
    pub(super) fn connect(&mut self, peer: PeerId) {
        self.connector.offer(peer).into_iter().for_each(|offer| self.streams.push(self.now(), peer, offer, false));
    }

    /// Queues packets while there is room, and adds their number to `sent`. `header` is empty if the frame has begun.
    pub(super) fn send_frame(
        &mut self,
        peer: PeerId,
        mut header: &[u8],
        payload: &mut impl Source,
        sent: &mut u64,
    ) -> Progress {
        let now = self.now();
        while !header.is_empty() || payload.remaining() > 0 {
            let (kind, unsent) =
                if header.is_empty() { (Kind::More, Progress::Partial) } else { (Kind::Begin, Progress::Full) };
            let Some(room) = self.streams.room(peer) else { return unsent };
            let mut packet = vec![0; Head::packet_length(header, payload, room)];
            Head::new(kind, header, payload.remaining(), 0).compose(header, payload, &mut packet);
            self.streams.push(now, peer, packet, true);
            (*sent, header) = (*sent + 1, &[]);
        }
        Progress::Sent
    }
}
