//! Frames in datagrams to any number of peers, and over reliable connections to a bounded number of the much used.

mod background;
mod closing;
mod connecting;
mod datagrams;
mod exchange;
mod link;
mod liveness;
mod mailbox;
#[allow(unsafe_code)]
mod packet_pool;
mod peers;
mod rail;
mod receiving;
#[allow(unsafe_code)]
mod registrations;
#[allow(unsafe_code)]
mod remote;
mod ring;
#[allow(unsafe_code)]
mod transfer;

use std::collections::{HashMap, VecDeque};
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_transport::{
    AddressHeader, Capabilities, LinkError, MAX_HEADER, MAX_PAYLOAD, PeerDown, PeerId, PeerTable, Progress,
    RemoteMemory, Secret, Sink, Source, Transport, Urgency,
};

use self::background::Background;
use self::connecting::{Connector, PortResources};
use self::datagrams::Datagrams;
use self::exchange::{Event, Exchange};
use self::link::SEND_DEPTH;
use self::peers::{Peer, State};
use self::rail::Rail;
use self::receiving::Inbox;
use self::registrations::{Registered, Registrations};
use self::ring::Rings;
use crate::address::Address;
use crate::datagram::Streams;
use crate::layer::{Device, Queues};
use crate::{Choice, Selection, credit};

/// Asking first costs a round trip, and at times a registration, estimated to equal two copies of this much.
const EAGER_LIMIT: usize = 64 << 10;
/// How often a quiet connection is tried. With the adapter's retries a death is known within 30 s.
const PROBE_INTERVAL: Duration = Duration::from_secs(4);
/// Enough reads under way to fill a link; each costs the adapter memory for every connection.
const MOST_READS: u8 = 16;
/// More than a stencil and the trees of collectives use. With 256 ranks an adapter then has 32,768 queue pairs, and each
/// rank locks 28 MiB for them at most.
const CONNECTIONS: usize = 128;

/// What a process needs in order to listen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The port, address and partition to use.
    pub choice: Choice,
    /// The name that peers know this host by; at first, the system's.
    pub host: String,
    /// The TCP ports to choose from, for signs of life. `None` is any.
    pub ports: Option<RangeInclusive<u16>>,
    /// The most peers that get a reliable connection; at first 128. The rest are reached by datagrams.
    pub connections: usize,
    /// The most bytes that stay registered after their messages; at first, half of what the process may lock.
    pub cache_bytes: usize,
    /// The most peers that may write their short packets into this process's memory; at first 16.
    pub rings: usize,
    /// A short packet is written into a peer's ring only this soon after the one before; at first 1 ms. Later ones are
    /// sent, which wakes a peer that sleeps.
    pub ring_pause: Duration,
    me: PeerId,
    secret: Secret,
    version: u32,
}

impl Config {
    /// For the process that its peers know as `me`. All must have the same `secret` and protocol `version`.
    pub fn new(me: PeerId, secret: [u8; 32], version: u32) -> Self {
        Self {
            choice: Choice { rank: me.0, ..Choice::default() },
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            ports: None,
            connections: CONNECTIONS,
            cache_bytes: rankwire_registration_cache::default_limit(),
            rings: ring::RINGS,
            ring_pause: ring::LONGEST_PAUSE,
            me,
            secret: Secret::new(&secret),
            version,
        }
    }
}

/// What a transport has done so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The peers that it has a reliable connection to.
    pub connections: usize,
    /// How often it has registered the memory of a message, or the local memory of an operation.
    pub registrations: u64,
    /// The operations that it has shared between two ports.
    pub split_transfers: u64,
    /// The packets that it has written into peers' rings.
    pub ring_packets: u64,
}

/// Frames and remote memory access through an InfiniBand or RoCE adapter.
///
/// An operation on remote memory needs a connection. Without one it does not start, but asks for one.
///
/// A thread of its own answers datagrams, so a process that is computing can be reached. Dropping it waits until every
/// peer has all that was sent to it, or has gone.
pub struct VerbsTransport {
    background: Background,
    peers: PeerTable<Peer>,
    /// The first carries frames.
    rails: Vec<Rail>,
    inbox: Inbox,
    rings: Rings,
    ring_pause: Duration,
    events: VecDeque<Event>,
    lost: Vec<(PeerId, LinkError)>,
    registrations: Registrations,
    /// By the key of the region, once for each time that it is exposed.
    exposed: HashMap<u64, Vec<Arc<Registered>>>,
    selection: Selection,
    own: Address,
    /// Of the first port, which carries all atomic operations.
    shares_atomics: bool,
    probe_due: Instant,
    split_transfers: u64,
}

/// Opens one port. Its queue pairs will receive nothing, unless their queues are changed.
fn open_port(config: &Config, selection: &Selection) -> Result<(Device, Rail, PortResources), LinkError> {
    let device = Device::open(&selection.port.device)?;
    let (limits, rail) = (device.limits(selection.port.number)?, Rail::new(&device)?);
    let header = AddressHeader::new(config.version, config.me)
        .map_err(|error| LinkError(format!("cannot get random bytes: {error}")))?;
    let mut own = Address::new(header, &config.host, selection, config.choice.mtu.is_some());
    (own.reads, own.has_atomics) = (limits.reads.min(MOST_READS), limits.has_atomics.into());
    own.largest_message = limits.largest_message.into();
    let queues = Queues::new(&rail.resources.completions, SEND_DEPTH as u32);
    let port = PortResources { domain: rail.domain.clone(), queues, selection: selection.clone(), own };
    Ok((device, rail, port))
}

impl VerbsTransport {
    /// Opens the best port that the configuration allows. The error says why there is none, and the cure.
    pub fn listen(config: Config) -> Result<Self, LinkError> {
        let selection = config.choice.select_here()?;
        let port = selection.port.to_string();
        Self::open(config, selection).map_err(|why| LinkError(format!("{port} cannot be used: {why}")))
    }

    fn open(config: Config, mut selection: Selection) -> Result<Self, LinkError> {
        let (device, mut rail, mut port) = open_port(&config, &selection)?;
        // Without a first block, a sender that found no memory would wait for completions that never come.
        rail.resources.pool.grow()?;
        let limits = device.limits(selection.port.number)?;
        let most_buffers = limits.shared_receives.min(u16::MAX.into());
        let (connections, buffers) = credit::fit(config.connections, most_buffers);
        let inbox = Inbox::new(&device, &rail, buffers as u16)?;
        (port.queues.received, port.queues.shared) = (inbox.completions.clone(), Some(inbox.shared.clone()));

        // A Q_Key with its top bit set is the kernel's.
        let key = port.own.random_word() >> 1;
        let datagrams = Datagrams::new(&device, &rail.domain, &selection, key)?;
        let (responder, liveness_port) = liveness::listen(&port.own, config.ports.clone())?;
        let own = &mut port.own;
        (own.queue_pair, own.queue_key, own.liveness_port) =
            (datagrams.number().into(), key.into(), liveness_port.into());

        let (mut rails, mut ports) = (vec![rail], vec![port]);
        match selection.second.as_ref().map(|second| open_port(&config, second)) {
            Some(Ok((_, rail, port))) => {
                ports[0].own.largest_message = ports[0].own.largest_message.min(port.own.largest_message);
                rails.push(rail);
                ports.push(port);
            }
            _ => selection.second = None,
        }
        let own = ports[0].own;
        let exchange = Exchange::new(datagrams, Streams::new(own, config.secret), Connector::new(ports, connections));
        Ok(Self {
            background: Background::start(exchange, responder)?,
            peers: PeerTable::default(),
            registrations: Registrations::new(rails.iter().map(|it| it.domain.clone()).collect(), config.cache_bytes),
            rails,
            inbox,
            rings: Rings::new(config.rings),
            ring_pause: config.ring_pause,
            events: VecDeque::new(),
            lost: Vec::new(),
            exposed: HashMap::new(),
            selection,
            own,
            shares_atomics: limits.shares_atomics,
            probe_due: Instant::now() + PROBE_INTERVAL,
            split_transfers: 0,
        })
    }

    /// What the peers must be given, for [`Transport::add_peer`].
    pub fn address(&self) -> Vec<u8> {
        zerocopy::IntoBytes::as_bytes(&self.own).to_vec()
    }

    /// The port, address and partition that were chosen.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// What it has done so far.
    pub fn statistics(&self) -> Statistics {
        let (connections, registrations) = (self.rails[0].connections(), self.registrations.made_for_cache());
        let ring_packets = self.rails[0].resources.ring_packets;
        Statistics { connections, registrations, split_transfers: self.split_transfers, ring_packets }
    }

    /// Takes in finished requests and broken connections.
    fn catch_up(&mut self) {
        self.rails.iter_mut().for_each(Rail::reap);
        self.take_failures();
    }

    fn probe_if_due(&mut self) {
        let now = Instant::now();
        if now >= self.probe_due {
            self.probe_due = now + PROBE_INTERVAL;
            self.rails.iter_mut().for_each(Rail::probe_all);
            self.registrations.drop_changed();
        }
    }

    /// Whether a poll has something to tell besides frames.
    fn has_news(&self) -> bool {
        !self.lost.is_empty() || self.rails.iter().any(|rail| !rail.resources.finished.is_empty())
    }
}

impl Transport for VerbsTransport {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new("verbs", EAGER_LIMIT)
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        self.add(self.own.parse_peer(address, peer)?)
    }

    fn needs_address(&self, peer: PeerId) -> bool {
        self.peers.get(peer).is_none_or(|peer| peer.address.is_none())
    }

    fn send(
        &mut self,
        peer: PeerId,
        header: &[u8],
        payload: &mut impl Source,
        _: Urgency,
    ) -> Result<Progress, PeerDown> {
        assert!((1..=MAX_HEADER).contains(&header.len()) && payload.remaining() <= MAX_PAYLOAD, "a frame is too long");
        self.push(peer, header, payload)
    }

    fn resume(&mut self, peer: PeerId, payload: &mut impl Source) -> Result<Progress, PeerDown> {
        self.push(peer, &[], payload)
    }

    fn flush(&mut self) -> bool {
        self.catch_up();
        let has_arrived = self.background.with(|exchange| exchange.streams.is_settled());
        self.rails.iter_mut().fold(has_arrived, |is_settled, rail| rail.settle(false) & is_settled)
    }

    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        // Waiting for a peer is a use of it: only the death of one that has been greeted is seen.
        if let Some(peer) = awaited.filter(|&peer| self.state(peer) == State::Unused) {
            self.dial(peer).ok();
        }
        self.probe_if_due();
        self.catch_up();
        let arrived = self.receive(|peer, header, length, piece| match header {
            [] => sink.more(peer, piece),
            _ => sink.begin(peer, header, length, piece),
        });
        let has_news = self.has_news();
        for rail in &mut self.rails {
            rail.resources.finished.drain(..).for_each(|(peer, token)| _ = sink.completed(peer, token));
        }
        for (peer, cause) in self.lost.drain(..) {
            self.peers.record(peer).state = State::Reported;
            self.rings.open.retain(|ring| ring.writer != peer);
            sink.down(peer, cause);
        }
        arrived || has_news
    }

    fn sleep(&mut self, limit: Duration) {
        self.probe_if_due();
        for rail in &mut self.rails {
            rail.settle(true);
            rail.channel.clear();
        }
        let is_armed =
            self.inbox.completions.arm().is_ok() && self.rails.iter().all(|it| it.resources.completions.arm().is_ok());
        // What came before the arming wakes nothing.
        self.catch_up();
        let may_have_room =
            self.rails.iter_mut().fold(false, |any, rail| std::mem::take(&mut rail.may_have_room) | any);
        let is_quiet = !may_have_room && !self.has_news() && self.inbox.is_empty() && !self.has_packet_in_a_ring();
        if is_armed && is_quiet && self.background.prepare_to_sleep() {
            let limit = limit.min(self.rings.longest_sleep());
            let channels = self.rails.iter().map(|rail| rail.channel.as_fd());
            mailbox::wait(channels.chain([self.background.as_fd()]), Some(limit.min(PROBE_INTERVAL)));
        }
    }

    fn remote_memory(&mut self, _: PeerId) -> Option<&mut dyn RemoteMemory> {
        Some(self)
    }
}
