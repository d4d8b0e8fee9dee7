//! The table of peers, and the life of each: dialed or admitted, read, lost.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rankwire_transport::{LinkError, PeerId, PeerTable, Sink};

use crate::alignment::LINE;
use crate::connecting::address::Address;
use crate::connecting::dialing::{IpList, Race, Reachability};
use crate::connecting::greeting::Credentials;
use crate::connecting::listener::Listener;
use crate::link::{Link, ReadSummary};
use crate::readiness::Readiness;
use crate::sending::outbox::WriteBuffers;
use crate::socket::{self, BACKLOG, Ended};

/// Ranks are below this, which bounds the table at 128 MiB of address space.
pub(crate) const MAX_PEERS: usize = 1 << 24;

/// How many connections are accepted at a time, so that a flood of them cannot hold up frames.
const ACCEPTS_PER_TURN: usize = 64;

/// The size of the one buffer that all peers are read through: a whole segment on loopback.
const READ_BUFFER: usize = 64 << 10;

#[derive(Default)]
enum State {
    #[default]
    Unused,
    Open(Box<Link>),
    Down,
}

#[derive(Default)]
struct Peer {
    address: Option<(Address, IpList)>,
    state: State,
}

pub(crate) struct Peers {
    table: PeerTable<Peer>,
    pub(crate) credentials: Credentials,
    pub(crate) readiness: Readiness,
    pub(crate) reachability: Reachability,
    /// Peers that are still unused, and whose addresses are being tried.
    pub(crate) races: Vec<(PeerId, Race)>,
    listener: Listener,
    buffer: Box<[u8]>,
    buffers: WriteBuffers,
    /// The peers whose links hold bytes, want room or owe receipts.
    pub(crate) unfinished: Vec<PeerId>,
    /// Peers that were lost while no sink was at hand.
    pub(crate) lost: Vec<(PeerId, Ended)>,
}

impl Peers {
    pub(crate) fn new(socket: OwnedFd, credentials: Credentials, own: IpList) -> io::Result<Self> {
        let readiness = Readiness::new()?;
        let listener = Listener::new(socket, &readiness)?;
        let buffer = vec![0; READ_BUFFER + LINE].into();
        let reachability = Reachability::new(own);
        Ok(Self {
            table: PeerTable::default(),
            credentials,
            readiness,
            reachability,
            races: Vec::new(),
            listener,
            buffer,
            buffers: WriteBuffers::new(),
            unfinished: Vec::new(),
            lost: Vec::new(),
        })
    }

    pub(crate) fn add(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        let (address, ips) = Address::parse(address, peer, &self.credentials.own)?;
        let address = (address, self.reachability.intern(ips));
        if peer.index() >= MAX_PEERS {
            return Err(LinkError(format!("rank {} is past the TCP transport's limit of {MAX_PEERS} ranks", peer.0)));
        }
        if *self.table.record(peer).address.get_or_insert_with(|| address.clone()) != address {
            return Err(LinkError(format!("rank {} already has another TCP address", peer.0)));
        }
        Ok(())
    }

    /// Whether `peer` has neither been added nor dialed this process.
    pub(crate) fn is_unknown(&self, peer: PeerId) -> bool {
        matches!(self.table.get(peer), None | Some(Peer { address: None, state: State::Unused }))
    }

    #[inline]
    pub(crate) fn link(&mut self, peer: PeerId) -> Option<&mut Link> {
        match &mut self.table.get_mut(peer)?.state {
            State::Open(link) => Some(link),
            _ => None,
        }
    }

    pub(crate) fn links(&mut self) -> impl Iterator<Item = &mut Link> {
        self.table.values_mut().filter_map(|peer| match &mut peer.state {
            State::Open(link) => Some(&mut **link),
            _ => None,
        })
    }

    pub(crate) fn is_racing(&self, peer: PeerId) -> bool {
        self.races.iter().any(|&(other, _)| other == peer)
    }

    /// Opens a link to a peer that has never had one, or starts to look for an address that works.
    #[cold]
    pub(crate) fn connect(&mut self, peer: PeerId) {
        if peer.index() >= MAX_PEERS || !matches!(self.table.record(peer).state, State::Unused) || self.is_racing(peer)
        {
            return;
        }
        // If the peer has dialed already, its connection will do.
        self.admit_up_to(BACKLOG);
        let Peer { address, state: State::Unused } = &*self.table.record(peer) else { return };
        let Some((address, ips)) = address else { return self.lose(peer, Ended::NoAddress) };
        match self.reachability.worth_dialing(ips)[..] {
            [only] => match socket::dial(SocketAddr::new(only, address.port())) {
                Ok(socket) => self.open(peer, Arc::new(socket)),
                Err(error) => self.lose(peer, Ended::Failed(error)),
            },
            ref several => self.races.push((peer, Race::begin(several, address.port(), self.reachability.patience()))),
        }
    }

    fn open(&mut self, peer: PeerId, dialed: Arc<OwnedFd>) {
        if let Peer { address: Some((address, _)), state } = self.table.record(peer) {
            *state = State::Open(Box::new(Link::dialed(dialed, address, &self.credentials, &mut self.readiness)));
        }
    }

    /// Opens the links whose races have been won. A race is called off if the peer has dialed meanwhile.
    #[cold]
    pub(crate) fn settle_races(&mut self) {
        for (peer, mut race) in std::mem::take(&mut self.races) {
            let Peer { address: Some((_, ips)), state: State::Unused } = &*self.table.record(peer) else { continue };
            match race.decide() {
                Ok(None) => self.races.push((peer, race)),
                Ok(Some((ip, socket))) => {
                    self.reachability.note_winner(ips, ip, &race);
                    self.open(peer, socket);
                }
                Err(cause) => self.lose(peer, cause),
            }
        }
    }

    /// Loses the peers whose hosts have stopped answering.
    #[cold]
    pub(crate) fn lose_unreachable(&mut self) {
        for peer in self.table.peers().to_vec() {
            if self.link(peer).is_some_and(|link| link.is_unreachable()) {
                self.lose(peer, Ended::Silent);
            }
        }
    }

    pub(crate) fn admit(&mut self) {
        self.admit_up_to(ACCEPTS_PER_TURN);
    }

    fn admit_up_to(&mut self, limit: usize) {
        for (peer, socket) in self.listener.admit(limit, &self.credentials, &self.readiness) {
            if peer.index() >= MAX_PEERS {
                continue;
            }
            match (&mut self.table.record(peer).state, socket) {
                (state @ State::Unused, Ok(socket)) => {
                    let greeting = self.credentials.greet(&self.credentials.own, peer);
                    *state = State::Open(Box::new(Link::new(peer, Arc::new(socket), greeting, &mut self.readiness)));
                }
                (State::Open(link), Ok(socket)) if link.is_unanswered() => {
                    link.cross(socket, &self.credentials, &mut self.readiness);
                }
                (State::Open(link), Err(error)) if link.is_unanswered() => self.lose(peer, Ended::Failed(error)),
                (State::Unused, Err(error)) => self.lose(peer, Ended::Failed(error)),
                // A greeting is good only once.
                _ => {}
            }
        }
    }

    /// Stops all sending to a peer. The next poll tells the sink.
    #[cold]
    pub(crate) fn lose(&mut self, peer: PeerId, mut cause: Ended) {
        match &mut self.table.record(peer).state {
            State::Down => return,
            State::Open(link) => cause = link.outbox.lock().fail(cause),
            state @ State::Unused => *state = State::Down,
        }
        if !self.lost.iter().any(|&(other, _)| other == peer) {
            self.lost.push((peer, cause));
        }
    }

    /// An open link, with the memory for writing to it.
    #[inline]
    pub(crate) fn writer(&mut self, peer: PeerId) -> Option<(&mut Link, &mut WriteBuffers)> {
        let Some(Peer { state: State::Open(link), .. }) = self.table.get_mut(peer) else { return None };
        Some((link, &mut self.buffers))
    }

    /// Gives one peer a turn at being read.
    #[inline]
    pub(crate) fn receive(&mut self, peer: PeerId, sink: &mut impl Sink, summary: &mut ReadSummary) {
        if let Err(cause) = self.read(peer, sink, summary) {
            self.lose(peer, cause);
        }
    }

    #[inline]
    fn read(&mut self, peer: PeerId, sink: &mut impl Sink, summary: &mut ReadSummary) -> Result<bool, Ended> {
        let Some(Peer { state: State::Open(link), .. }) = self.table.get_mut(peer) else { return Ok(false) };
        let outcome = link.receive(&mut self.buffer, &self.credentials, &mut self.readiness, sink, summary);
        if link.decoder.receipts > 0 {
            link.loans.take_receipts(std::mem::take(&mut link.decoder.receipts), self.buffers.staging());
        }
        if link.decoder.owed.is_due() && !std::mem::replace(&mut link.listed, true) {
            self.unfinished.push(peer);
        }
        outcome
    }

    /// Delivers the last frames of the peers that were lost, then says that they are down.
    #[cold]
    pub(crate) fn report_lost(&mut self, sink: &mut impl Sink) {
        while let Some(&(peer, cause)) = self.lost.first() {
            let unanswered = |peers: &mut Self| peers.link(peer).is_some_and(|link| link.is_unanswered());
            let is_trusted = !matches!(cause, Ended::Impostor | Ended::Garbled { .. });
            if is_trusted && unanswered(self) {
                // Its frames may be in a connection of its own that still waits at the listener.
                self.admit_up_to(BACKLOG);
            }
            while is_trusted && self.read(peer, sink, &mut ReadSummary::default()) == Ok(true) {}

            let is_suspect = unanswered(self) && cause.is_hang_up();
            let entry = self.table.record(peer);
            if let State::Open(link) = std::mem::replace(&mut entry.state, State::Down) {
                link.close(&mut self.readiness);
            }
            let places = entry.address.iter().flat_map(|(address, ips)| {
                self.reachability
                    .worth_dialing(ips)
                    .into_iter()
                    .map(|ip| format!(" at {}", SocketAddr::new(ip, address.port())))
            });
            let place = places.collect::<Vec<String>>().join(" or");
            let hint = if is_suspect { "; it has ended, or has another secret" } else { "" };
            sink.down(peer, LinkError(format!("no TCP connection to rank {}{place}: {cause}{hint}", peer.0)));
            self.lost.remove(0);
        }
    }
}
