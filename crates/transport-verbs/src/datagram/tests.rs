//! Streams on a simulated fabric, with a clock of its own.

use super::*;
use crate::tests::{address, roce};
use crate::{Choice, Path};

const MILLISECOND: Duration = Duration::from_millis(1);
/// As long as a real probe waits.
const PROBE_TIME: Duration = Duration::from_secs(3);

impl Network for Vec<(usize, Vec<u8>)> {
    fn send(&mut self, to: &Address, path: &Path, parts: [&[u8]; 2]) -> Result<bool, LinkError> {
        assert!(self.push_mut((to.rank().index(), parts.concat())).1.len() <= path.mtu.bytes());
        Ok(true)
    }
}

struct Rank {
    streams: Streams,
    buffers: Vec<Vec<u8>>,
    /// Until then it is reading datagrams, or is stopped.
    busy_until: Duration,
    wakes: Option<Duration>,
    has_room: bool,
    messages: Vec<(PeerId, Vec<u8>)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    Wake,
    Arrival(Vec<u8>),
    ProbeEnd(PeerId),
}

struct Fabric {
    ranks: Vec<Rank>,
    now: Duration,
    /// By time and then in the order in which they were planned, each with its rank.
    plan: BTreeSet<(Duration, usize, usize, Happening)>,
    planned: usize,
    /// What reading one datagram costs rank 0.
    reading_time: Duration,
    /// The share of datagrams that are lost, and also that of those that come late and twice.
    faults: f32,
    /// What all probes find, if not the truth.
    verdict: Option<Verdict>,
    random: fastrand::Rng,
    datagrams: usize,
    probes: usize,
    complaints: Vec<Notice>,
}

impl Fabric {
    fn new(size: u32, seed: u64) -> Self {
        let (secret, port) = (Secret::new(&[1; 32]), roce());
        let rank = |rank| {
            let mut streams = Streams::new(address(rank, port.clone(), &Choice::default()), secret.clone());
            streams.random.seed(seed << 32 | u64::from(rank));
            let (buffers, messages) = Default::default();
            Rank { streams, buffers, busy_until: Duration::ZERO, wakes: None, has_room: true, messages }
        };
        Self {
            ranks: (0..size).map(rank).collect(),
            now: Duration::ZERO,
            plan: BTreeSet::new(),
            planned: 0,
            reading_time: Duration::ZERO,
            faults: 0.0,
            verdict: None,
            random: fastrand::Rng::with_seed(seed),
            datagrams: 0,
            probes: 0,
            complaints: Vec::new(),
        }
    }

    fn plan(&mut self, time: Duration, rank: usize, happening: Happening) {
        self.planned += 1;
        self.plan.insert((time, self.planned, rank, happening));
    }

    fn wake(&mut self, rank: usize, time: Duration) {
        let time = time.max(self.ranks[rank].busy_until).max(self.now);
        if self.ranks[rank].wakes.is_none_or(|planned| time < planned) {
            self.ranks[rank].wakes = Some(time);
            self.plan(time, rank, Happening::Wake);
        }
    }

    fn send(&mut self, from: usize, to: usize, message: &[u8]) {
        let address = self.ranks[to].streams.own;
        self.ranks[from].streams.open(self.now, address);
        self.ranks[from].streams.push(self.now, address.rank(), message.to_vec(), true);
        self.wake(from, self.now);
    }

    fn work(&mut self, index: usize) {
        let (rank, now, mut sent) = (&mut self.ranks[index], self.now, Vec::new());
        rank.streams.note_backlog(now, rank.buffers.len());
        rank.busy_until = now + self.reading_time * if index == 0 { rank.buffers.len() as u32 } else { 0 };
        rank.buffers.drain(..).for_each(|datagram| rank.streams.receive(now, &datagram, rank.has_room));
        rank.streams.transmit(now, &mut sent);
        let (departure, deadline) = (rank.busy_until, rank.streams.deadline());
        while let Some(notice) = self.ranks[index].streams.notices.pop_front() {
            match notice {
                Notice::Introduced(_) => {}
                Notice::Message(peer, message) => self.ranks[index].messages.push((peer, message)),
                Notice::Silent(peer) => self.plan(now + PROBE_TIME, index, Happening::ProbeEnd(peer.rank())),
                complaint => self.complaints.push(complaint),
            }
        }
        for (to, datagram) in sent {
            self.datagrams += 1;
            if self.random.f32() < self.faults {
                let late = departure + MILLISECOND * self.random.u32(..50);
                self.plan(late, to, Happening::Arrival(datagram.clone()));
            }
            if self.random.f32() >= self.faults {
                self.plan(departure + MILLISECOND / 100, to, Happening::Arrival(datagram));
            }
        }
        deadline.into_iter().for_each(|time| self.wake(index, time));
    }

    fn run(&mut self, time: Duration, is_done: impl Fn(&Self) -> bool) {
        let end = self.now + time;
        while self.plan.first().is_some_and(|first| first.0 < end) && !is_done(self) {
            let (now, _, index, happening) = self.plan.pop_first().unwrap();
            self.now = now;
            match happening {
                Happening::Wake if self.ranks[index].wakes == Some(now) => {
                    self.ranks[index].wakes = None;
                    self.work(index);
                }
                Happening::Wake => {}
                Happening::Arrival(datagram) => {
                    let buffers = &mut self.ranks[index].buffers;
                    buffers.extend((buffers.len() < RECEIVE_BUFFERS).then_some(datagram));
                    self.wake(index, now);
                }
                Happening::ProbeEnd(peer) => {
                    let is_late = self.ranks[peer.index()].streams.is_overloaded(now);
                    let truth = if is_late { Verdict::Stopped } else { Verdict::Running };
                    self.ranks[index].streams.take_verdict(peer, self.verdict.unwrap_or(truth));
                    self.probes += 1;
                    self.wake(index, now);
                }
            }
        }
    }
}

/// The root takes 1 ms for each datagram, far longer than a real one should, so it is flooded for most of a minute.
#[test]
fn a_first_gather_from_ten_thousand_ranks_loses_nobody() {
    const SENDERS: usize = 10_000;
    let mut fabric = Fabric { reading_time: MILLISECOND, ..Fabric::new(SENDERS as u32 + 1, 1) };
    (1..=SENDERS).for_each(|rank| fabric.send(rank, 0, &rank.to_le_bytes()));
    fabric.run(Duration::from_secs(600), |fabric| fabric.ranks[0].messages.len() == SENDERS);
    println!("{:?}, {} datagrams, {} probes", fabric.now, fabric.datagrams, fabric.probes);
    assert_eq!(fabric.complaints, []);
    let mut gathered = std::mem::take(&mut fabric.ranks[0].messages);
    gathered.sort();
    assert!(gathered.into_iter().eq((1..=SENDERS).map(|rank| (PeerId(rank as u32), rank.to_le_bytes().to_vec()))));
    assert!(fabric.probes > SENDERS, "the flood was too short to make anyone doubt the root");
}

#[test]
fn messages_arrive_once_and_in_order_though_datagrams_are_lost_repeated_and_overtaken() {
    for seed in 0..20 {
        let mut fabric = Fabric { faults: 0.2, ..Fabric::new(3, seed) };
        let pairs = [(0, 1), (1, 0), (2, 0), (1, 2)];
        for number in 0..100 {
            pairs.into_iter().for_each(|(from, to)| fabric.send(from, to, &[number]));
            fabric.run(MILLISECOND * u32::from(number % 7), |_| false);
        }
        fabric.run(Duration::from_secs(600), |fabric| fabric.ranks.iter().all(|rank| rank.streams.is_settled()));
        assert_eq!(fabric.complaints, [], "seed {seed}");
        for (from, to) in pairs {
            let arrived = fabric.ranks[to].messages.iter().filter(|(peer, _)| peer.index() == from);
            assert!(arrived.map(|(_, message)| message[0]).eq(0..100), "seed {seed}");
        }
    }
}

#[test]
fn a_peer_with_no_room_is_waited_for_and_gets_the_message_as_soon_as_it_has() {
    let mut fabric = Fabric::new(2, 1);
    fabric.ranks[1].has_room = false;
    fabric.send(0, 1, b"x");
    fabric.run(Duration::from_secs(100), |_| false);
    assert_eq!((fabric.probes, fabric.ranks[1].messages.len(), fabric.ranks[0].streams.is_settled()), (0, 0, false));
    fabric.ranks[1].has_room = true;
    fabric.ranks[1].streams.invite_refused();
    fabric.wake(1, fabric.now);
    fabric.run(MILLISECOND, |_| false);
    assert_eq!(fabric.ranks[1].messages, [(PeerId(0), b"x".to_vec())]);
}

/// What rank 0 says of rank 1, which falls silent for five minutes, when it says so, and whether a message then arrives.
fn after_silence(verdict: Verdict, was_heard: bool) -> (String, Duration, bool) {
    let mut fabric = Fabric { verdict: Some(verdict), ..Fabric::new(2, 1) };
    if !was_heard {
        fabric.ranks[1].busy_until = Duration::from_secs(300);
    }
    fabric.send(0, 1, b"x");
    fabric.run(MILLISECOND, |_| false);
    (fabric.ranks[1].busy_until, fabric.ranks[1].wakes) = (Duration::from_secs(300), None);
    fabric.run(Duration::from_secs(299), |fabric| !fabric.complaints.is_empty());
    let (said, time) = (format!("{:?}", fabric.complaints), fabric.now);
    fabric.send(0, 1, b"y");
    fabric.run(Duration::from_secs(310), |fabric| fabric.ranks[1].messages.len() == 2);
    (said, time, fabric.ranks[1].messages.len() == 2)
}

#[test]
fn a_silent_peer_is_given_up_only_on_evidence() {
    for was_heard in [false, true] {
        for (verdict, part) in [(Verdict::Gone, "has ended"), (Verdict::Running, "fabric does not carry")] {
            let (said, time, arrives) = after_silence(verdict, was_heard);
            assert!(said.contains(part) && time < Duration::from_secs(30) && !arrives, "{said} after {time:?}");
        }
        for (verdict, start) in [(Verdict::Stopped, "[]"), (Verdict::NoAnswer, "[Unreachable")] {
            let (said, _, arrives) = after_silence(verdict, was_heard);
            assert!(said.starts_with(start) && arrives, "{said}");
        }
    }
}

#[test]
fn a_segment_with_a_changed_key_or_sender_is_ignored() {
    let mut fabric = Fabric::new(2, 1);
    fabric.send(0, 1, b"x");
    fabric.run(MILLISECOND, |_| false);
    fabric.send(0, 1, b"y");
    let mut sent = Vec::new();
    fabric.ranks[0].streams.transmit(fabric.now, &mut sent);
    let (segment, recipient) = (&sent[0].1, &mut fabric.ranks[1].streams);
    for index in 0..size_of::<SegmentHead>() - size_of::<wire::Numbers>() {
        let mut changed = segment.clone();
        changed[index] ^= 1;
        recipient.receive(fabric.now, &changed, true);
    }
    assert_eq!(recipient.notices, []);
    recipient.receive(fabric.now, segment, true);
    assert_eq!(recipient.notices, [Notice::Message(PeerId(0), b"y".to_vec())]);
}
