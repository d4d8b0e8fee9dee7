//! The thread that makes connections, so that they are made while the program computes.
//!
//! Each end has one queue pair for the other, and repeats its greeting until it hears that the other's is connected.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::thread;
use std::time::{Duration, Instant};

use rankwire_transport::liveness::Responder;
use rankwire_transport::{BackgroundThread, LinkError, PeerId, Secret, spawn_background};

use super::datagrams::Datagrams;
use super::liveness::{self, Verdict};
use super::mailbox::{Mailbox, MailboxSender, mailbox, wait};
use crate::Selection;
use crate::address::Address;
use crate::layer::{Access, AddressHandle, Device, Init, ProtectionDomain, QueuePair, Queues, Rc, ReadyToSend, Remote};
use crate::wire::{Greeting, Stage};

/// The pause before a greeting is repeated doubles between these. The first is a few times a queue pair's setup.
const FIRST_PAUSE: Duration = Duration::from_millis(16);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// About 9 s, after which the peer is probed over TCP. It is a count, so that time spent stopped here is not
/// held against the peer.
const GREETINGS_A_ROUND: u32 = 15;

/// What the thread tells the transport.
pub(super) enum Event {
    /// It comes before any packet can.
    Connected(Address, QueuePair<Rc, ReadyToSend>),
    /// The peer's end is connected too.
    Ready(PeerId),
    Failed(PeerId, LinkError),
}

enum Command {
    Dial(Address),
    ProbeEnded(PeerId, Verdict),
    Stop,
}

/// What all connections of a process share.
pub(super) struct SetupConfig {
    pub(super) domain: ProtectionDomain,
    pub(super) queues: Queues,
    pub(super) selection: Selection,
    pub(super) own: Address,
    pub(super) secret: Secret,
}

/// The transport's end of the thread.
pub(super) struct Setup {
    pub(super) thread: BackgroundThread,
    pub(super) events: Mailbox<Event>,
    commands: MailboxSender<Command>,
}

impl Setup {
    /// Also gives the process's address, now complete.
    pub(super) fn start(
        device: &Device,
        mut config: SetupConfig,
        ports: Option<RangeInclusive<u16>>,
    ) -> Result<(Self, Address), LinkError> {
        // A Q_Key with its top bit set is the kernel's.
        let key = config.own.random_word() >> 1;
        let datagrams = Datagrams::new(device, &config.domain, &config.selection, key)?;
        let (responder, port) = liveness::listen(&config.own, ports)?;
        let own = &mut config.own;
        (own.queue_pair, own.queue_key, own.liveness_port) = (datagrams.number().into(), key.into(), port.into());
        let own = *own;
        let ((event_sender, events), (commands, inbox)) = (mailbox()?, mailbox()?);
        let worker =
            Worker { config, datagrams, handshakes: HashMap::new(), event_sender, command_sender: commands.clone() };
        let thread = BackgroundThread::spawn("rankwire-verbs", move || worker.run(&inbox, &responder));
        Ok((Self { thread: thread.map_err(no_thread)?, events, commands }, own))
    }

    pub(super) fn dial(&self, peer: Address) {
        self.commands.post(Command::Dial(peer));
    }
}

impl Drop for Setup {
    fn drop(&mut self) {
        if !self.thread.is_inherited() {
            self.commands.post(Command::Stop);
        }
    }
}

fn no_thread(error: std::io::Error) -> LinkError {
    LinkError(format!("cannot start a thread: {error}"))
}

/// The making of one connection. It is kept afterwards, to answer a peer that missed the last greeting.
struct Handshake {
    peer: Address,
    route: AddressHandle,
    /// Until it is connected and handed over.
    pair: Option<QueuePair<Rc, Init>>,
    number: u32,
    stage: Stage,
    /// When the greeting is repeated, if it is.
    due: Option<Instant>,
    greetings: u32,
    /// The probe found it running after the last round.
    is_suspect: bool,
}

struct Worker {
    config: SetupConfig,
    datagrams: Datagrams,
    /// `None` for one that has failed.
    handshakes: HashMap<PeerId, Option<Handshake>>,
    event_sender: MailboxSender<Event>,
    command_sender: MailboxSender<Command>,
}

impl Worker {
    fn run(mut self, inbox: &Mailbox<Command>, responder: &Responder) {
        loop {
            inbox.clear();
            // If datagrams cannot be received, handshakes go unanswered and fail in their time.
            for datagram in self.datagrams.receive().unwrap_or_default() {
                if let Some(greeting) = Greeting::open(&datagram, &self.config.secret, &self.config.own) {
                    self.step(greeting.sender, |worker, handshake| worker.answer(handshake, &greeting));
                }
            }
            while let Some(command) = inbox.take() {
                match command {
                    Command::Dial(peer) => self.step(peer, |_, _| Ok(())),
                    Command::ProbeEnded(peer, verdict) => {
                        self.resume(peer, |_, handshake| handshake.take_verdict(verdict))
                    }
                    Command::Stop => return,
                }
            }
            let now = Instant::now();
            let overdue: Vec<PeerId> = self.timers().filter(|&(_, due)| due <= now).map(|(peer, _)| peer).collect();
            overdue.into_iter().for_each(|peer| self.resume(peer, Self::repeat));
            if responder.answer().is_err() {
                thread::sleep(FIRST_PAUSE);
            }
            let limit = self.timers().map(|(_, due)| due.saturating_duration_since(now)).min();
            wait([inbox, &self.datagrams.channel, responder], limit);
        }
    }

    fn timers(&self) -> impl Iterator<Item = (PeerId, Instant)> {
        self.handshakes.iter().filter_map(|(&peer, handshake)| Some((peer, handshake.as_ref()?.due?)))
    }

    /// Works on the handshake with `peer`, which begins now if there is none.
    fn step(&mut self, peer: Address, work: impl FnOnce(&mut Self, &mut Handshake) -> Result<(), LinkError>) {
        if !self.handshakes.contains_key(&peer.rank()) {
            let handshake = self.begin(peer).map_err(|why| self.fail(&peer, &why)).ok();
            self.handshakes.insert(peer.rank(), handshake);
        }
        self.resume(peer.rank(), work);
    }

    fn resume(&mut self, peer: PeerId, work: impl FnOnce(&mut Self, &mut Handshake) -> Result<(), LinkError>) {
        let Some(mut handshake) = self.handshakes.get_mut(&peer).and_then(Option::take) else { return };
        match work(self, &mut handshake) {
            Ok(()) => drop(self.handshakes.insert(peer, Some(handshake))),
            Err(why) => self.fail(&handshake.peer, &why),
        }
    }

    fn fail(&self, peer: &Address, why: &LinkError) {
        self.event_sender.post(Event::Failed(peer.rank(), LinkError(format!("cannot connect to {peer}: {why}"))));
    }

    fn begin(&self, peer: Address) -> Result<Handshake, LinkError> {
        let SetupConfig { domain, queues, selection, own, .. } = &self.config;
        let route = AddressHandle::new(domain, selection, &own.path_to(&peer)?)?;
        let mut access = Access::all();
        access.set(Access::REMOTE_ATOMIC, own.has_atomics != 0);
        let pair = QueuePair::<Rc, _>::new(domain, queues.clone())?.init(selection, access)?;
        let (number, due) = (pair.number(), Some(Instant::now()));
        Ok(Handshake {
            peer,
            route,
            pair: Some(pair),
            number,
            stage: Stage::Calling,
            due,
            greetings: 0,
            is_suspect: false,
        })
    }

    fn answer(&mut self, handshake: &mut Handshake, greeting: &Greeting) -> Result<(), LinkError> {
        let SetupConfig { selection, own, .. } = &self.config;
        if greeting.sender != handshake.peer {
            return Ok(());
        }
        if let Some(pair) = handshake.pair.take() {
            let (path, reads) = (own.path_to(&handshake.peer)?, own.reads.min(handshake.peer.reads));
            let (queue_pair, first_sequence) = (greeting.queue_pair.get(), handshake.peer.random_word());
            let pair = pair.connect(selection, &Remote { path, queue_pair, first_sequence, reads })?;
            self.event_sender.post(Event::Connected(handshake.peer, pair.start(own.random_word(), reads)?));
            (handshake.stage, handshake.due) = (Stage::Connected, Some(Instant::now() + FIRST_PAUSE));
        }
        let settles = greeting.stage >= Stage::Connected && handshake.stage != Stage::Settled;
        if settles {
            (handshake.stage, handshake.due) = (Stage::Settled, None);
        }
        if greeting.stage != Stage::Settled {
            self.greet(handshake)?;
        }
        // Last, so that the peer has its answer even if this process now sends one frame and leaves.
        if settles {
            self.event_sender.post(Event::Ready(handshake.peer.rank()));
        }
        Ok(())
    }

    fn greet(&mut self, handshake: &Handshake) -> Result<(), LinkError> {
        let greeting =
            Greeting { sender: self.config.own, stage: handshake.stage, queue_pair: handshake.number.into() };
        self.datagrams.send(&greeting.seal(&self.config.secret, &handshake.peer), &handshake.route, &handshake.peer)
    }

    fn repeat(&mut self, handshake: &mut Handshake) -> Result<(), LinkError> {
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(handshake.greetings)).min(LONGEST_PAUSE);
        (handshake.due, handshake.greetings) = (Some(Instant::now() + pause), handshake.greetings.saturating_add(1));
        if handshake.greetings == GREETINGS_A_ROUND {
            let (peer, worker) = (handshake.peer, self.command_sender.clone());
            let ask = move || worker.post(Command::ProbeEnded(peer.rank(), liveness::probe(&peer)));
            spawn_background("rankwire-liveness", ask).map_err(no_thread)?;
        }
        self.greet(handshake)
    }
}

impl Handshake {
    fn take_verdict(&mut self, verdict: Verdict) -> Result<(), LinkError> {
        let why = match verdict {
            _ if self.stage == Stage::Settled => return Ok(()),
            Verdict::Gone => "its process has ended, or its host is down or cannot be reached; check that host",
            Verdict::Running if self.is_suspect => {
                "it runs, but the fabric does not carry packets between the two ports; compare `rankwire info` on \
                 both hosts, and check RANKWIRE_RDMA_GID_INDEX, RANKWIRE_RDMA_PKEY and RANKWIRE_RDMA_SL"
            }
            // It may have been stopped until a moment ago.
            Verdict::Running | Verdict::Resumed => {
                (self.greetings, self.is_suspect) = (0, matches!(verdict, Verdict::Running));
                return Ok(());
            }
        };
        Err(LinkError(format!("retries exceeded: {why}")))
    }
}
