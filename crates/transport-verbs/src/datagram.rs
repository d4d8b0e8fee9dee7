//! Reliable, ordered messages to any number of peers over one datagram queue pair. It has no I/O, and is told the time.
//!
//! The first datagram to a peer is a greeting, with the sender's address and a proof of the job's secret. All later ones
//! are segments, which carry a key that only the two ends can compute.

mod stream;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use rankwire_transport::{LinkError, PeerId, Secret};
use zerocopy::{FromBytes, IntoBytes};

use self::stream::Stream;
use crate::Path;
use crate::address::Address;
use crate::wire::{self, SegmentHead};

/// The datagrams that may wait to be read. More are lost, and sent again.
pub(crate) const RECEIVE_BUFFERS: usize = 512;
/// About 7 s at first and 12 s from then on, after which a silent peer is probed over TCP. It is a count, so that time
/// spent stopped here is not held against the peer.
const TIMEOUTS_A_ROUND: u32 = 12;
/// How often a quiet peer is asked for a sign of life. With a round and a probe, its death is known within 30 s.
const PING_INTERVAL: Duration = Duration::from_secs(4);
/// With more than 250 peers the interval grows, so that each gets this much.
const PING_SPACING: Duration = Duration::from_millis(16);
/// Longer than a probe waits for its answer, and than any pause between two tries.
const OVERLOAD_MEMORY: Duration = Duration::from_secs(5);
/// A probe can also go unanswered because thousands come at once, so the user is told only after this many.
const UNANSWERED_BEFORE_WARNING: u32 = 3;

/// Where datagrams go.
pub(crate) trait Network {
    /// Sends `parts` as one datagram, unless there is no room now.
    fn send(&mut self, to: &Address, path: &Path, parts: [&[u8]; 2]) -> Result<bool, LinkError>;
}

/// What the owner of [`Streams`] must act on.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    /// It comes before anything else from a peer that made contact by itself.
    Introduced(Box<Address>),
    Message(PeerId, Vec<u8>),
    /// It should be probed, and the verdict given to [`Streams::take_verdict`].
    Silent(Box<Address>),
    /// It is waited for, though it may be gone.
    Unreachable(Box<Address>),
    Failed(PeerId, LinkError),
}

/// What TCP says of a process that answers no datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Running,
    /// Or so overloaded that it loses datagrams.
    Stopped,
    /// Its host says that nothing listens.
    Gone,
    /// Its host is down, or a firewall is in the way.
    NoAnswer,
}

struct Peer {
    address: Address,
    path: Path,
    sent_key: [u8; 16],
    expected_key: [u8; 16],
    stream: Stream,
    /// It has answered, so it knows this process.
    is_heard: bool,
    must_greet: bool,
    is_listed: bool,
    /// Whether it is pinged when it is quiet.
    is_watched: bool,
    due: Option<Duration>,
    silence: Silence,
}

/// What has happened since a peer was last heard.
#[derive(Default)]
struct Silence {
    timeouts: u32,
    unanswered_probes: u32,
    /// The last probe found it running.
    is_suspect: bool,
}

impl Peer {
    fn awaits_answer(&self) -> bool {
        !self.is_heard || !self.stream.is_empty()
    }

    /// Sends what is due, and says whether there was room for it all.
    fn transmit(&mut self, own: &Address, secret: &Secret, network: &mut impl Network) -> Result<bool, LinkError> {
        if !self.is_heard {
            let mut greet =
                || network.send(&self.address, &self.path, [&wire::greeting(own, secret, &self.address), &[]]);
            self.must_greet = self.must_greet && !greet()?;
            return Ok(!self.must_greet);
        }
        self.stream.transmit(|numbers, message| {
            let head = SegmentHead::new(own.rank(), self.sent_key, numbers);
            network.send(&self.address, &self.path, [head.as_bytes(), message])
        })
    }
}

pub(crate) struct Streams {
    own: Address,
    secret: Secret,
    /// `None` for one that is closed.
    peers: HashMap<PeerId, Option<Box<Peer>>>,
    /// Those with something to send.
    listed: VecDeque<PeerId>,
    timers: BTreeSet<(Duration, PeerId)>,
    /// Those that sent a message when there was no room for it.
    refused: BTreeSet<PeerId>,
    unacknowledged: usize,
    overloaded_until: Duration,
    random: fastrand::Rng,
    pub(crate) notices: VecDeque<Notice>,
    /// An acknowledgement has come since this was cleared.
    pub(crate) has_advanced: bool,
}

impl Streams {
    pub(crate) fn new(own: Address, secret: Secret) -> Self {
        Self {
            own,
            secret,
            peers: HashMap::new(),
            listed: VecDeque::new(),
            timers: BTreeSet::new(),
            refused: BTreeSet::new(),
            unacknowledged: 0,
            overloaded_until: Duration::ZERO,
            random: fastrand::Rng::with_seed(own.random_word().into()),
            notices: VecDeque::new(),
            has_advanced: false,
        }
    }

    fn peer(&mut self, id: PeerId) -> Option<&mut Peer> {
        self.peers.get_mut(&id)?.as_deref_mut()
    }

    pub(crate) fn address(&mut self, id: PeerId) -> Option<Address> {
        self.peer(id).map(|peer| peer.address)
    }

    /// Begins to greet a peer, unless it is known.
    pub(crate) fn open(&mut self, now: Duration, address: Address) {
        let id = address.rank();
        if self.peers.contains_key(&id) {
            return;
        }
        let path = self.own.path_to(&address).map_err(|why| self.notices.push_back(Notice::Failed(id, why)));
        let peer = path.ok().map(|path| Peer {
            address,
            path,
            sent_key: wire::segment_key(&self.own, &self.secret, &address),
            expected_key: wire::segment_key(&address, &self.secret, &self.own),
            stream: Stream::default(),
            is_heard: false,
            must_greet: true,
            is_listed: false,
            is_watched: true,
            due: None,
            silence: Silence::default(),
        });
        self.peers.insert(id, peer.map(Box::new));
        self.list(id);
        self.restart_timer(now, id);
    }

    /// Nothing more is sent to the peer, or taken from it.
    pub(crate) fn close(&mut self, id: PeerId) {
        if let Some(peer) = self.peers.insert(id, None).flatten() {
            self.unacknowledged -= peer.stream.needed();
            self.timers.remove(&(peer.due.unwrap_or_default(), id));
            self.has_advanced = true;
        }
    }

    /// For a peer whose death is noticed in another way.
    pub(crate) fn stop_pinging(&mut self, id: PeerId) {
        self.peer(id).into_iter().for_each(|peer| peer.is_watched = false);
    }

    /// The longest message to the peer, unless it has too many to acknowledge.
    pub(crate) fn room(&mut self, id: PeerId) -> Option<usize> {
        self.peer(id).filter(|peer| peer.stream.has_room()).map(|peer| peer.path.mtu.bytes() - size_of::<SegmentHead>())
    }

    /// Queues a message, even if there is no [room](Self::room). One that `is_needed` is counted until it has arrived.
    pub(crate) fn push(&mut self, now: Duration, id: PeerId, message: Vec<u8>, is_needed: bool) {
        let Some(peer) = self.peer(id) else { return };
        let was_quiet = !peer.awaits_answer();
        peer.stream.push(message, is_needed);
        self.unacknowledged += usize::from(is_needed);
        self.list(id);
        if was_quiet {
            self.restart_timer(now, id);
        }
    }

    /// Whether the peer has all the messages that it needs.
    pub(crate) fn is_settled_with(&mut self, id: PeerId) -> bool {
        self.peer(id).is_none_or(|peer| peer.stream.needed() == 0)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.unacknowledged == 0
    }

    /// The peers that have answered and are not closed.
    pub(crate) fn heard(&self) -> Vec<PeerId> {
        self.peers.values().flatten().filter(|peer| peer.is_heard).map(|peer| peer.address.rank()).collect()
    }

    fn list(&mut self, id: PeerId) {
        if self.peer(id).is_some_and(|peer| !std::mem::replace(&mut peer.is_listed, true)) {
            self.listed.push_back(id);
        }
    }

    fn restart_timer(&mut self, now: Duration, id: PeerId) {
        let ping_interval = PING_INTERVAL.max(PING_SPACING * self.peers.len() as u32);
        // Ranks that lost their datagrams to each other would do so again if they kept in step.
        let jitter = 0.5 + self.random.f32();
        let Some(peer) = self.peer(id) else { return };
        let wait = match peer.awaits_answer() {
            true => Some(peer.stream.pause().mul_f32(jitter)),
            false => peer.is_watched.then_some(ping_interval),
        };
        let due = wait.map(|wait| now + wait);
        if let Some(old) = std::mem::replace(&mut peer.due, due) {
            self.timers.remove(&(old, id));
        }
        self.timers.extend(due.map(|due| (due, id)));
    }

    /// Notes how many datagrams were found waiting at once.
    pub(crate) fn note_backlog(&mut self, now: Duration, datagrams: usize) {
        if datagrams >= RECEIVE_BUFFERS / 2 {
            self.overloaded_until = now + OVERLOAD_MEMORY;
        }
    }

    /// Whether datagrams may have been lost here of late. Then probes must wait: a peer that found this process running
    /// would blame the fabric for the silence.
    pub(crate) fn is_overloaded(&self, now: Duration) -> bool {
        now < self.overloaded_until
    }

    /// Takes a datagram from anyone. Without `has_room`, a message in it is left for its sender to repeat.
    pub(crate) fn receive(&mut self, now: Duration, datagram: &[u8], has_room: bool) {
        if let Some(sender) = wire::open_greeting(datagram, &self.secret, &self.own) {
            if !self.peers.contains_key(&sender.rank()) {
                self.notices.push_back(Notice::Introduced(Box::new(sender)));
                self.open(now, sender);
            }
            if let Some(peer) = self.peer(sender.rank()).filter(|peer| peer.address == sender) {
                peer.stream.acknowledge_again();
                self.hear(now, sender.rank(), false);
            }
        } else if let Ok((head, message)) = SegmentHead::read_from_prefix(datagram)
            && let Some(peer) = self.peer(head.sender()).filter(|peer| head.has_key(&peer.expected_key))
        {
            let (id, needed) = (head.sender(), peer.stream.needed());
            let has_advanced = peer.stream.take_acknowledgement(&head.numbers);
            let arrived = needed - peer.stream.needed();
            // An empty message is a ping.
            if peer.stream.accept(&head.numbers, has_room) && !message.is_empty() {
                self.notices.push_back(Notice::Message(id, message.to_vec()));
            }
            self.refused.extend((!has_room).then_some(id));
            self.unacknowledged -= arrived;
            self.has_advanced |= has_advanced;
            self.hear(now, id, has_advanced);
        }
    }

    fn hear(&mut self, now: Duration, id: PeerId, has_advanced: bool) {
        let Some(peer) = self.peer(id) else { return };
        peer.silence = Silence::default();
        let is_first = !std::mem::replace(&mut peer.is_heard, true);
        if is_first {
            peer.stream.start_afresh();
        }
        if is_first || has_advanced || !peer.awaits_answer() {
            self.restart_timer(now, id);
        }
        self.list(id);
    }

    /// There is room again for the messages that were refused.
    pub(crate) fn invite_refused(&mut self) {
        while let Some(id) = self.refused.pop_first() {
            self.peer(id).into_iter().for_each(|peer| peer.stream.ask_for_repeat());
            self.list(id);
        }
    }

    /// Sends what is due, as far as there is room.
    pub(crate) fn transmit(&mut self, now: Duration, network: &mut impl Network) {
        while let Some(&(_, id)) = self.timers.first().filter(|&&(due, _)| due <= now) {
            self.time_out(now, id);
            self.restart_timer(now, id);
        }
        while let Some(&id) = self.listed.front() {
            if let Some(Some(peer)) = self.peers.get_mut(&id) {
                match peer.transmit(&self.own, &self.secret, network) {
                    Ok(true) => peer.is_listed = false,
                    Ok(false) => return,
                    Err(why) => self.fail(id, &why),
                }
            }
            self.listed.pop_front();
        }
    }

    fn time_out(&mut self, now: Duration, id: PeerId) {
        // One that is still listed has not been tried.
        let Some(peer) = self.peer(id).filter(|peer| !peer.is_listed) else { return };
        if peer.awaits_answer() {
            peer.stream.time_out();
            (peer.must_greet, peer.silence.timeouts) = (true, peer.silence.timeouts.saturating_add(1));
            let silent = (peer.silence.timeouts == TIMEOUTS_A_ROUND).then(|| Box::new(peer.address));
            self.notices.extend(silent.map(Notice::Silent));
            self.list(id);
        } else if peer.is_watched {
            self.push(now, id, Vec::new(), false);
        }
    }

    /// When [`Self::transmit`] is next needed.
    pub(crate) fn deadline(&self) -> Option<Duration> {
        if self.listed.is_empty() { self.timers.first().map(|&(due, _)| due) } else { Some(Duration::ZERO) }
    }

    /// A peer is given up only on evidence. Silence alone is also what a stopped process behind a firewall gives.
    pub(crate) fn take_verdict(&mut self, id: PeerId, verdict: Verdict) {
        let Some(peer) = self.peer(id).filter(|peer| peer.silence.timeouts >= TIMEOUTS_A_ROUND) else { return };
        let why = match verdict {
            Verdict::Gone => "its process has ended; check that host",
            Verdict::Running if peer.silence.is_suspect => {
                "it runs, but the fabric does not carry packets between the two ports; compare `rankwire info` on \
                 both hosts, and check RANKWIRE_RDMA_DEVICE, RANKWIRE_RDMA_GID_INDEX, RANKWIRE_RDMA_PKEY and \
                 RANKWIRE_RDMA_SL"
            }
            // One that runs may have been stopped until a moment ago.
            _ => {
                let unanswered_probes =
                    if verdict == Verdict::NoAnswer { peer.silence.unanswered_probes + 1 } else { 0 };
                peer.silence = Silence { timeouts: 0, unanswered_probes, is_suspect: verdict == Verdict::Running };
                let unreachable = (unanswered_probes == UNANSWERED_BEFORE_WARNING).then(|| Box::new(peer.address));
                return self.notices.extend(unreachable.map(Notice::Unreachable));
            }
        };
        self.fail(id, &format_args!("retries exceeded: {why}"));
    }

    fn fail(&mut self, id: PeerId, why: &dyn std::fmt::Display) {
        if let Some(address) = self.address(id) {
            self.notices.push_back(Notice::Failed(id, LinkError(format!("cannot reach {address}: {why}"))));
            self.close(id);
        }
    }
}
