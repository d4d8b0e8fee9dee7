//! The transport itself: when to write, and which sockets a poll reads.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use rankwire_transport::{
    AddressHeader, Capabilities, LinkError, PeerDown, PeerId, Progress, Secret, Sink, Source, Transport, Urgency,
    bind_in_range, ips_to_bind,
};
use rustix::io::Errno;

use crate::connecting::address::Address;
use crate::connecting::dialing::{IpList, PATIENCE};
use crate::connecting::greeting::Credentials;
use crate::link::ReadSummary;
use crate::peers::{MAX_PEERS, Peers};
use crate::sending::flusher::Flusher;
use crate::sending::loans::Loans;
use crate::sending::outbox::{Outbox, WriteBuffers};
use crate::socket::{self, Ended};

/// Asking first costs a round trip, estimated to equal the copy of an unexpected message of this size.
const EAGER_LIMIT: usize = 256 << 10;

/// While one peer is awaited, the others are tried in one poll of this many.
const OTHERS_EVERY: u64 = 4;

/// How often the listener is tried. It is a time, not a count, for programs that poll once a second.
const ACCEPT_INTERVAL: Duration = Duration::from_micros(100);

/// How often links are checked for a host that has stopped answering.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What a process needs in order to listen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Addresses of this host for the peers to try, all at once. The first that connects is used. None means loopback:
    /// 127.0.0.1, or ::1 where there is no IPv4.
    pub addresses: Vec<IpAddr>,
    /// The ports to choose from. `None` leaves it to the system.
    pub ports: Option<RangeInclusive<u16>>,
    me: PeerId,
    secret: Secret,
    version: u32,
}

impl Config {
    /// For the process that its peers know as `me`. All must have the same `secret` and protocol `version`.
    pub fn new(me: PeerId, secret: [u8; 32], version: u32) -> Self {
        Self { addresses: Vec::new(), ports: None, me, secret: Secret::new(&secret), version }
    }
}

/// Frames over TCP connections that are made on first use.
///
/// Dropping it waits until every peer's host has all that was sent to it, or the peer has gone. That takes a peer
/// that polls only if more was sent than its socket holds.
pub struct TcpTransport {
    pub(crate) peers: Peers,
    flusher: Flusher,
    polls: u64,
    accept_due: Instant,
    check_due: Instant,
}

impl TcpTransport {
    /// Starts to listen.
    pub fn listen(config: Config) -> Result<Self, LinkError> {
        let offered: IpList = config.addresses.iter().map(IpAddr::to_canonical).collect();
        let refuse = |why: &dyn fmt::Display| {
            let place = offered.first().map_or("loopback".into(), |ip| ip.to_string());
            LinkError(format!("rank {} cannot listen for TCP on {place}: {why}", config.me.0))
        };
        let failed = |error: io::Error| match Errno::from_io_error(&error) {
            Some(errno) => refuse(&Ended::Failed(errno)),
            None => refuse(&error),
        };
        if config.me.index() >= MAX_PEERS {
            return Err(refuse(&format_args!("the limit is {MAX_PEERS} ranks")));
        }
        if offered.iter().any(IpAddr::is_unspecified) {
            return Err(refuse(&"peers cannot dial that; name one of the host's addresses"));
        }
        let listen = |place| Ok(socket::listen(place)?);
        let (socket, bound) = bind_in_range(config.me, &ips_to_bind(&offered), config.ports, listen).map_err(failed)?;
        let own = Address::new(AddressHeader::new(config.version, config.me).map_err(failed)?, bound.port());
        let ips = if offered.is_empty() { [bound.ip()].into() } else { offered.clone() };
        Ok(Self {
            peers: Peers::new(socket, Credentials::new(config.secret, own), ips).map_err(failed)?,
            flusher: Flusher::default(),
            polls: 0,
            accept_due: Instant::now(),
            check_due: Instant::now() + CHECK_INTERVAL,
        })
    }

    /// What peers pass to [`Transport::add_peer`]. It does not hold the secret.
    pub fn address(&self) -> Vec<u8> {
        self.peers.credentials.own.encode(&self.peers.reachability.own)
    }

    /// The first IP address, and the port, that it listens on.
    pub fn local_addr(&self) -> SocketAddr {
        SocketAddr::new(self.peers.reachability.own[0], self.peers.credentials.own.port())
    }

    /// Lets `write` at the peer's outbox, and arranges for whatever that leaves behind.
    #[inline]
    fn write(
        &mut self,
        peer: PeerId,
        write: impl FnOnce(&mut Outbox, &mut WriteBuffers, &mut Loans) -> Result<Progress, Ended>,
    ) -> Result<Progress, PeerDown> {
        let (link, buffers) = self.peers.writer(peer).ok_or(PeerDown)?;
        let mut outbox = link.outbox.lock();
        let outcome = write(&mut outbox, buffers, &mut link.loans);
        let holds_bytes = !outbox.is_empty();
        if holds_bytes {
            self.flusher.watch(&link.outbox, &mut outbox);
        }
        drop(outbox);
        link.wants_room = matches!(outcome, Ok(Progress::Partial | Progress::Full));
        link.is_mid_frame = outcome == Ok(Progress::Partial);
        if (holds_bytes || link.wants_room) && !link.listed {
            link.listed = true;
            self.peers.unfinished.push(peer);
        }
        outcome.map_err(|cause| {
            self.peers.lose(peer, cause);
            PeerDown
        })
    }

    /// Reads the peers that may have something, but for `awaited`.
    fn read_others(
        &mut self,
        awaited: Option<PeerId>,
        is_accept_due: bool,
        sink: &mut impl Sink,
        summary: &mut ReadSummary,
    ) {
        if self.peers.readiness.find_candidates(is_accept_due) {
            self.peers.admit();
        }
        while !summary.enough
            && let Some(peer) = self.peers.readiness.candidates.pop_front()
        {
            if Some(peer) != awaited {
                self.peers.receive(peer, sink, summary);
            }
        }
    }
}

impl Transport for TcpTransport {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new("tcp", EAGER_LIMIT)
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        self.peers.add(peer, address)
    }

    fn needs_address(&self, peer: PeerId) -> bool {
        self.peers.is_unknown(peer)
    }

    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        payload: &mut impl Source,
        urgency: Urgency,
    ) -> Result<Progress, PeerDown> {
        if self.peers.link(peer).is_none() {
            self.peers.connect(peer);
            self.peers.settle_races();
            if self.peers.is_racing(peer) {
                return Ok(Progress::Full);
            }
        }
        let (link, buffers) = self.peers.writer(peer).ok_or(PeerDown)?;
        link.converge();
        // Waiting for the staging buffer beats going without it, but an eager frame must not wait for its reader.
        if payload.remaining() > EAGER_LIMIT && link.loans.expects_receipt() && buffers.is_short_of(payload.remaining())
        {
            link.wants_room = false;
            return Ok(Progress::Full);
        }
        link.give_receipts();
        let gather = link.burst.holds(urgency, self.polls, Instant::now);
        self.write(peer, |outbox, buffers, loans| outbox.send(header, payload, gather, buffers, loans))
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        self.write(peer, |outbox, buffers, loans| outbox.resume(payload, buffers, loans))
    }

    #[inline]
    fn flush(&mut self) -> bool {
        let (mut all_written, mut unfinished) = (true, std::mem::take(&mut self.peers.unfinished));
        unfinished.retain(|&peer| {
            let Some(link) = self.peers.link(peer) else { return false };
            if link.decoder.owed.is_due() {
                link.give_receipts();
            }
            let pushed = link.outbox.lock().push();
            all_written &= pushed != Ok(false);
            link.listed = pushed.is_ok_and(|is_empty| !is_empty || link.wants_room || link.decoder.owed.is_due());
            let listed = link.listed;
            if let Err(cause) = pushed {
                self.peers.lose(peer, cause);
            }
            listed
        });
        self.peers.unfinished = unfinished;
        all_written
    }

    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        self.flush();
        self.polls += 1;
        let mut summary = ReadSummary::default();
        let awaited = awaited.filter(|&peer| self.peers.link(peer).is_some());
        let now = Instant::now();
        let is_accept_due = now >= self.accept_due;
        // The others go first when their turn has come, since nothing is read once the sink has had enough.
        let others_first = awaited.is_some() && self.polls.is_multiple_of(OTHERS_EVERY);
        if let Some(peer) = awaited.filter(|_| !others_first) {
            self.peers.receive(peer, sink, &mut summary);
        }
        if !summary.enough && (is_accept_due || others_first || awaited.is_none()) {
            if is_accept_due {
                self.accept_due = now + ACCEPT_INTERVAL;
                if now >= self.check_due {
                    self.check_due = now + CHECK_INTERVAL;
                    self.peers.lose_unreachable();
                }
            }
            self.read_others(awaited, is_accept_due, sink, &mut summary);
        }
        if let Some(peer) = awaited.filter(|_| others_first && !summary.enough) {
            self.peers.receive(peer, sink, &mut summary);
        }
        if !self.peers.lost.is_empty() {
            self.peers.report_lost(sink);
            return true;
        }
        summary.arrived
    }

    fn sleep(&mut self, limit: Duration) {
        self.flush();
        if !self.peers.lost.is_empty() {
            return;
        }
        // The flush has left only open links in the list.
        let unfinished = self.peers.unfinished.clone();
        let output = |&peer| self.peers.link(peer).map(|link| Arc::clone(&link.outbox.lock().socket));
        let mut full: Vec<_> = unfinished.iter().filter_map(output).collect();
        full.extend(self.peers.races.iter().flat_map(|(_, race)| race.sockets()));
        let limit = if self.peers.races.is_empty() { limit } else { limit.min(PATIENCE / 4) };
        for (&peer, has_room) in unfinished.iter().zip(self.peers.readiness.sleep(&full, limit)) {
            if let Some(link) = self.peers.link(peer) {
                link.wants_room &= !has_room;
            }
        }
        self.peers.settle_races();
        self.accept_due = Instant::now();
    }
}
