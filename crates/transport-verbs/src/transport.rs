//! Frames over reliable connections that are made on first use.

mod closing;
mod datagrams;
mod link;
mod liveness;
mod mailbox;
#[allow(unsafe_code)]
mod packet_pool;
mod peers;
mod receiving;
#[allow(unsafe_code)]
mod remote;
mod setup;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use rankwire_transport::{
    AddressHeader, Capabilities, LinkError, MAX_HEADER, MAX_PAYLOAD, PeerDown, PeerId, Progress, RemoteMemory, Secret,
    Sink, Source, Transport, Urgency,
};

use self::link::{SEND_COMPLETIONS, SEND_DEPTH, SendResources};
use self::peers::Peers;
use self::receiving::Inbox;
use self::setup::{Setup, SetupConfig};
use crate::address::Address;
use crate::layer::{CompletionChannel, CompletionQueue, Device, ProtectionDomain, Queues, Registration};
use crate::{Choice, Selection};

/// Asking first costs a round trip and two registrations, estimated to equal two copies of this much.
const EAGER_LIMIT: usize = 64 << 10;
/// How often a quiet connection is tried. With the adapter's retries a death is known within 30 s.
const PROBE_INTERVAL: Duration = Duration::from_secs(4);
/// Enough reads under way to fill a link; each costs the adapter memory for every connection.
const MOST_READS: u8 = 16;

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
    me: PeerId,
    secret: Secret,
    version: u32,
}

impl Config {
    /// For the process that its peers know as `me`. All must have the same `secret` and protocol `version`.
    pub fn new(me: PeerId, secret: [u8; 32], version: u32) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self {
            choice: Choice { rank: me.0, ..Choice::default() },
            host,
            ports: None,
            me,
            secret: Secret::new(&secret),
            version,
        }
    }
}

/// Frames and remote memory access through an InfiniBand or RoCE adapter.
///
/// A thread of its own makes the connections, so a process that is computing can be reached. Dropping it waits until
/// every peer's adapter has all that was sent to it, or the peer has gone.
pub struct VerbsTransport {
    setup: Setup,
    peers: Peers,
    inbox: Inbox,
    channel: CompletionChannel,
    domain: ProtectionDomain,
    /// By R_Key.
    exposed: HashMap<u32, Registration>,
    selection: Selection,
    own: Address,
    probe_due: Instant,
}

impl VerbsTransport {
    /// Opens the best port that the configuration allows. The error says why there is none, and the cure.
    pub fn listen(config: Config) -> Result<Self, LinkError> {
        let selection = config.choice.select_here()?;
        let port = selection.port.to_string();
        Self::open(config, selection).map_err(|why| LinkError(format!("{port} cannot be used: {why}")))
    }

    fn open(config: Config, selection: Selection) -> Result<Self, LinkError> {
        let device = Device::open(&selection.port.device)?;
        let limits = device.limits(selection.port.number)?;
        let (domain, channel) = (ProtectionDomain::new(&device)?, CompletionChannel::new(&device)?);
        let inbox = Inbox::new(&device, &domain, &channel)?;
        let sent = CompletionQueue::new(&device, SEND_COMPLETIONS, Some(&channel))?;
        let resources = SendResources::new(&domain, &sent)?;
        let queues = Queues {
            sent,
            received: inbox.completions.clone(),
            shared: Some(inbox.shared.clone()),
            depth: SEND_DEPTH as u32,
        };

        let header = AddressHeader::new(config.version, config.me)
            .map_err(|error| LinkError(format!("cannot get random bytes: {error}")))?;
        let mut own = Address::new(header, &config.host, &selection, config.choice.mtu.is_some());
        (own.reads, own.has_atomics) = (limits.reads.min(MOST_READS), limits.has_atomics.into());
        own.largest_message = limits.largest_message.into();
        let setup =
            SetupConfig { domain: domain.clone(), queues, selection: selection.clone(), own, secret: config.secret };
        let (setup, own) = Setup::start(&device, setup, config.ports)?;

        Ok(Self {
            setup,
            peers: Peers::new(resources),
            inbox,
            channel,
            exposed: HashMap::new(),
            domain,
            selection,
            own,
            probe_due: Instant::now() + PROBE_INTERVAL,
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

    /// Takes in new connections and finished requests.
    fn catch_up(&mut self) {
        self.peers.take_events(&self.setup);
        self.peers.reap();
    }

    fn probe_if_due(&mut self) {
        let now = Instant::now();
        if now >= self.probe_due {
            self.probe_due = now + PROBE_INTERVAL;
            self.peers.probe_all();
        }
    }

    /// Sends packets while there is room. `header` is empty if the frame has begun.
    fn push(&mut self, peer: PeerId, header: &[u8], payload: &mut impl Source) -> Result<Progress, PeerDown> {
        if !self.peers.can_send(peer) {
            self.catch_up();
            self.peers.dial(peer, &self.setup)?;
        }
        let unsent = if header.is_empty() { Progress::Partial } else { Progress::Full };
        Ok(self.peers.with_link(peer, |link, resources| link.send_frame(resources, header, payload))?.unwrap_or(unsent))
    }
}

impl Transport for VerbsTransport {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new("verbs", EAGER_LIMIT)
    }

    fn add_peer(&mut self, peer: PeerId, address: &[u8]) -> Result<(), LinkError> {
        self.peers.add(self.own.parse_peer(address, peer)?)
    }

    fn needs_address(&self, peer: PeerId) -> bool {
        self.peers.is_unknown(peer)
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
        self.peers.settle(false)
    }

    fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        // Waiting for a peer is a use of it: only over a connection is its death seen.
        if let Some(peer) = awaited.filter(|&peer| self.peers.is_unused(peer)) {
            self.peers.dial(peer, &self.setup).ok();
        }
        self.probe_if_due();
        self.catch_up();
        let arrived = self.receive(|peer, header, length, piece| match header {
            [] => sink.more(peer, piece),
            _ => sink.begin(peer, header, length, piece),
        });
        let has_news = self.peers.has_news();
        while let Some((peer, token)) = self.peers.resources.finished.pop_front() {
            sink.completed(peer, token);
        }
        self.peers.take_lost().for_each(|(peer, cause)| sink.down(peer, cause));
        arrived || has_news
    }

    fn sleep(&mut self, limit: Duration) {
        self.probe_if_due();
        self.peers.settle(true);
        self.channel.clear();
        self.setup.events.clear();
        let is_armed = self.inbox.completions.arm().and(self.peers.resources.completions.arm()).is_ok();
        // What came before the arming wakes nothing.
        self.catch_up();
        let is_quiet =
            !std::mem::take(&mut self.peers.may_have_room) && !self.peers.has_news() && self.inbox.is_empty();
        if is_armed && is_quiet {
            mailbox::wait([&self.channel, &self.setup.events], Some(limit.min(PROBE_INTERVAL)));
        }
    }

    fn remote_memory(&mut self, _: PeerId) -> Option<&mut dyn RemoteMemory> {
        Some(self)
    }
}
