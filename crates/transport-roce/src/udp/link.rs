//! The queue pair for one peer, with the limits on what waits at either end of it.

use std::collections::VecDeque;
use std::time::Duration;
use std::{fmt, io, mem};

use rankwire_transport::LinkError;
use zerocopy::IntoBytes;

use super::address::{Address, Credentials, Greeting};
use super::batch::Batch;
use super::liveness::Liveness;
use super::record::{self, MESSAGE};
use super::remote::Operations;
use crate::packet::{Packet, PartitionKey, Psn, Qpn};
use crate::queue::{Datagram, Done, End, Memory, Mtu, Reliable, Remote, Settings, Work};

/// Greetings go between datagram queue pairs with this number and Q_Key.
const GREETER: Qpn = Qpn::new(0x52_5752);
const GREETING_KEY: u32 = 0x5257_5243;

/// Posted receives, which take memory only once filled: four acknowledgements' worth of one-packet messages.
const RECEIVES: usize = 64;

/// Bytes that may wait for an acknowledgement (two full windows), and for a poll (no more receives are posted).
const SEND_BACKLOG: usize = 2 << 20;
const RECEIVE_BACKLOG: usize = 2 << 20;

/// About what a waiting message costs beyond its bytes.
const MESSAGE_OVERHEAD: usize = 128;

/// Long enough that an acknowledgement mostly rides with a reply, even on a crowded host, yet far below the timeout.
pub(super) const ACK_DELAY: Duration = Duration::from_millis(4);

/// Many round trips on a local network. Where packets get lost, waiting costs more than a needless retry.
const LOSSY_TIMEOUT: Duration = Duration::from_millis(2);

/// What a poll has to tell.
pub(super) enum Event {
    Message(Vec<u8>),
    Completed(u64),
    Lost(LinkError),
}

/// What waits for a poll, with the position of its link.
pub(super) type Inbox = VecDeque<(usize, Event)>;

fn cost(message: &Vec<u8>) -> usize {
    message.capacity() + MESSAGE_OVERHEAD
}

pub(super) struct Link {
    pub(super) peer: Address,
    pub(super) settings: Settings,
    position: usize,
    /// `None` once the peer is lost.
    pair: Option<Reliable>,
    /// Until the peer is heard.
    greeting: Option<Greeting>,
    liveness: Liveness,
    /// Whether it is among the links that a flush visits.
    pub(super) is_listed: bool,
    pub(super) operations: Operations,
    /// The message that frames are being gathered in.
    pub(super) open: Vec<u8>,
    unacknowledged: usize,
    undelivered: usize,
    /// What the peer's unfinished payload lacks.
    pub(super) owed: usize,
    send_error: Option<io::Error>,
}

impl Link {
    pub(super) fn new(credentials: &Credentials, peer: Address, position: usize) -> Self {
        let mut settings = credentials.settings(&peer);
        // Counting retries could not tell a peer that is stopped from one that is gone.
        settings.retries = None;
        (settings.ack_delay, settings.lossy_timeout) = (ACK_DELAY, Some(LOSSY_TIMEOUT));
        let mut link = Self {
            peer,
            settings,
            position,
            pair: Some(Reliable::new(settings)),
            greeting: Some(credentials.greet(&peer)),
            liveness: Liveness::default(),
            is_listed: false,
            operations: Operations::default(),
            open: Vec::new(),
            unacknowledged: 0,
            undelivered: 0,
            owed: 0,
            send_error: None,
        };
        link.post_receives();
        link
    }

    pub(super) fn is_up(&self) -> bool {
        self.pair.is_some()
    }

    pub(super) fn is_full(&self) -> bool {
        self.unacknowledged >= SEND_BACKLOG
    }

    /// Whether the peer has all the frames, or never will.
    pub(super) fn is_settled(&self) -> bool {
        !self.is_up() || (self.open.is_empty() && self.unacknowledged == 0)
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.pair.as_ref()?.deadline()
    }

    /// How many messages and pieces of operations wait for an answer.
    pub(super) fn unfinished(&self) -> usize {
        self.pair.as_ref().map_or(0, Reliable::unfinished)
    }

    /// Called at even intervals. It probes a silent peer, so that even a process that only waits learns of a death.
    pub(super) fn check(&mut self, inbox: &mut Inbox) {
        let Some(pair) = &mut self.pair else { return };
        match self.liveness.check(self.peer.socket()) {
            Err(why) => self.lose(&why, inbox),
            Ok(is_silent) if is_silent && pair.unfinished() == 0 => {
                _ = pair.post(0, Work::Write { to: Remote::default(), data: Vec::new(), immediate: None });
            }
            Ok(_) => {}
        }
    }

    fn post_receives(&mut self) {
        while let Some(pair) = &mut self.pair
            && pair.receives() < RECEIVES
            && self.undelivered < RECEIVE_BACKLOG
            && pair.post_receive(0, Vec::new(), MESSAGE).is_ok()
        {}
    }

    /// A message has left the inbox.
    pub(super) fn release(&mut self, message: Vec<u8>) {
        self.undelivered -= cost(&message);
        self.post_receives();
    }

    pub(super) fn lose(&mut self, why: &dyn fmt::Display, inbox: &mut Inbox) {
        if self.pair.take().is_some() {
            (self.liveness, self.operations, self.open) = Default::default();
            let (rank, place) = (self.peer.rank().0, self.peer.socket());
            let detail = self.send_error.take().map_or(String::new(), |error| format!(" (sending said: {error})"));
            let cause = LinkError(format!("the RoCE link to rank {rank} at {place} is lost: {why}{detail}"));
            inbox.push_back((self.position, Event::Lost(cause)));
        }
    }

    /// Takes a packet from the peer's address, and says whether it was genuine.
    pub(super) fn receive(
        &mut self,
        now: Duration,
        packet: &Packet<'_>,
        congested: bool,
        memory: &mut Memory,
        inbox: &mut Inbox,
    ) -> bool {
        let Some(pair) = &mut self.pair else { return false };
        if !pair.receive(now, packet, memory) {
            return false;
        }
        if congested {
            pair.congestion_experienced(now);
        }
        (self.greeting, self.send_error) = (None, None);
        self.liveness.hear();
        while let Some(completion) = pair.completion() {
            match completion.outcome {
                Ok(done) if completion.id == Operations::ID => {
                    inbox.extend(self.operations.finish(&done).map(|token| (self.position, Event::Completed(token))));
                }
                Ok(Done::Received { data, .. }) => {
                    self.undelivered += cost(&data);
                    inbox.push_back((self.position, Event::Message(data)));
                }
                Ok(Done::Sent(data)) if !data.is_empty() => self.unacknowledged -= cost(&data),
                _ => {}
            }
        }
        self.post_receives();
        true
    }

    /// Closes the open message, and sends all that is due and that the window allows.
    ///
    /// `share` is how many bytes of remote operations may be under way.
    pub(super) fn transmit(
        &mut self,
        now: Duration,
        share: usize,
        memory: &Memory,
        batch: &mut Batch,
        inbox: &mut Inbox,
    ) {
        let Some(pair) = &mut self.pair else { return };
        // Posting fails only after a fault, which is reported below.
        if !self.open.is_empty() {
            self.unacknowledged += cost(&self.open);
            _ = pair.post(0, Work::Send { data: mem::take(&mut self.open), immediate: None });
        }
        self.operations.feed(pair, self.settings.mtu, share);
        let (to, mut greeting) = (self.peer.socket(), self.greeting.as_ref());
        while let Some(packet) = pair.transmit(now, memory) {
            if let Some(greeting) = greeting.take() {
                let end = End::new(GREETER, Psn::default());
                let mut greeter = Datagram::new(end, PartitionKey::DEFAULT, GREETING_KEY, Mtu::ETHERNET);
                batch.push(to, greeter.send(GREETER, GREETING_KEY, greeting.as_bytes(), None).expect("it is short"));
            }
            batch.push(to, packet);
        }
        let fault = pair.fault();
        self.send_error = batch.finish(to).or(self.send_error.take());
        if self.send_error.as_ref().is_some_and(|error| error.raw_os_error() == Some(libc::EMSGSIZE)) {
            let mtu = self.settings.mtu.bytes();
            self.lose(&format_args!("the network cannot carry an MTU of {mtu}; choose a smaller one"), inbox);
        } else if let Some(fault) = fault {
            self.lose(&fault, inbox);
        }
    }

    /// Whether the open message can take another record.
    pub(super) fn has_room(&self) -> bool {
        record::has_room(&self.open)
    }
}
