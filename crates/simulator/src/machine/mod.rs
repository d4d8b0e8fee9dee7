//! The simulated hardware: a clock for each rank, an adapter for each host, and the queue of what is to happen.
//!
//! A rank runs until it has to wait, and its clock runs ahead of the others' meanwhile. What it sends becomes an event at
//! the time on its clock. Events happen in the order of their times, so an adapter serves its ranks in that order.

mod link;
mod slots;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rankwire_transport::{MAX_HEADER, Source};

pub use self::link::Link;
use crate::costs::{ADAPTER_GAP, Cluster, EAGER_LIMIT, NETWORK};
use crate::heap::uncharged;
use crate::job::Payloads;

/// Checksums and other words of the engine's own are no longer than this.
const LONGEST_ALWAYS_CARRIED: usize = 64;

/// The data of a frame or a note.
struct Payload {
    length: usize,
    /// `None` if they are only counted.
    bytes: Option<Vec<u8>>,
}

struct Frame {
    from: usize,
    to: usize,
    header: ([u8; MAX_HEADER], usize),
    payload: Payload,
}

enum Event {
    /// The sender's adapter is given a frame.
    Leaves(Box<Frame>),
    /// Its first byte reaches the receiver's adapter.
    Reaches(Box<Frame>),
    /// A poll can find it.
    Arrives(Box<Frame>),
    /// A note that this rank has looked for may be there.
    Wakes(usize),
}

#[derive(Default)]
pub struct Rank {
    pub clock: f64,
    /// Frames and notes written or read, copies and reductions.
    pub operations: usize,
    /// Those that it has exchanged a frame or a note with, perhaps repeated.
    pub peers: Vec<u32>,
    inbox: VecDeque<Box<Frame>>,
    slots: slots::State,
}

impl Rank {
    fn talk_to(&mut self, peer: usize, bytes: usize) {
        // A longer frame carries only the data of a message that its announcement has counted for.
        self.operations += usize::from(bytes <= EAGER_LIMIT);
        if self.peers.last() != Some(&(peer as u32)) {
            self.peers.push(peer as u32);
        }
    }
}

/// When each direction is next free.
#[derive(Clone, Default)]
struct Adapter {
    outward: f64,
    inward: f64,
}

pub struct Machine {
    cluster: Cluster,
    pub payloads: Payloads,
    pub ranks: Vec<Rank>,
    /// The rank whose turn it is.
    pub running: usize,
    adapters: Vec<Adapter>,
    /// The bits of a time, which is not negative and so sorts as they do; a serial number; a place in `events`.
    queue: BinaryHeap<Reverse<u128>>,
    events: Vec<Option<Event>>,
    vacant: Vec<u32>,
    serial: u32,
}

thread_local! {
    static MACHINE: RefCell<Option<Machine>> = const { RefCell::new(None) };
}

/// Uses this thread's machine.
pub fn with<R>(work: impl FnOnce(&mut Machine) -> R) -> R {
    uncharged(|| MACHINE.with_borrow_mut(|machine| work(machine.as_mut().expect("a job has made it"))))
}

/// Gives this thread a machine.
pub fn build(cluster: Cluster) {
    let machine = Machine {
        cluster,
        payloads: Payloads::Carried,
        ranks: (0..cluster.ranks()).map(|_| Rank::default()).collect(),
        running: 0,
        adapters: vec![Adapter::default(); cluster.hosts],
        queue: BinaryHeap::new(),
        events: Vec::new(),
        vacant: Vec::new(),
        serial: 0,
    };
    assert!(MACHINE.replace(Some(machine)).is_none(), "a thread runs one job at a time");
}

pub fn dismantle() {
    MACHINE.take();
}

impl Machine {
    /// Sets all clocks to the latest, which it returns, and clears the counts.
    pub fn start_together(&mut self) -> f64 {
        let busy = self.adapters.iter().map(|adapter| adapter.inward);
        let start = self.ranks.iter().map(|rank| rank.clock).chain(busy).fold(0.0, f64::max) + NETWORK.latency;
        for rank in &mut self.ranks {
            (rank.clock, rank.operations, rank.peers) = (start, 0, Vec::new());
        }
        self.serial = 0;
        start
    }

    /// Whether the running rank has something to poll.
    pub fn has_arrivals(&self) -> bool {
        !self.ranks[self.running].inbox.is_empty()
    }

    /// Lets time pass until something happens that a rank may be waiting for, and says which rank and when.
    pub fn next_news(&mut self) -> Option<(usize, f64)> {
        loop {
            let Reverse(key) = self.queue.pop()?;
            let (now, place) = (f64::from_bits((key >> 64) as u64), key as u32);
            self.vacant.push(place);
            match self.events[place as usize].take()? {
                Event::Leaves(frame) => {
                    let free = &mut self.adapters[self.cluster.host(frame.from)].outward;
                    let start = now.max(*free);
                    *free = start + adapter_time(&frame);
                    self.schedule(start + NETWORK.latency, Event::Reaches(frame));
                }
                Event::Reaches(frame) => {
                    let free = &mut self.adapters[self.cluster.host(frame.to)].inward;
                    let end = now.max(*free) + adapter_time(&frame);
                    *free = end;
                    self.schedule(end, Event::Arrives(frame));
                }
                Event::Arrives(frame) => {
                    let rank = frame.to;
                    self.ranks[rank].inbox.push_back(frame);
                    return Some((rank, now));
                }
                Event::Wakes(rank) => {
                    self.ranks[rank].slots.missed = None;
                    return Some((rank, now));
                }
            }
        }
    }

    fn schedule(&mut self, time: f64, event: Event) {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.events.push(None);
            self.events.len() as u32 - 1
        });
        self.events[place as usize] = Some(event);
        self.serial += 1;
        self.queue.push(Reverse(u128::from(time.to_bits()) << 64 | u128::from(self.serial) << 32 | u128::from(place)));
    }

    fn only_counts(&self, bytes: usize) -> bool {
        self.payloads == Payloads::Counted && bytes > LONGEST_ALWAYS_CARRIED
    }

    /// Takes all of `source`.
    fn payload(&self, source: &mut dyn Source) -> Payload {
        let length = source.remaining();
        if self.only_counts(length) {
            source.advance(length);
            return Payload { length, bytes: None };
        }
        let mut bytes = vec![0; length];
        source.fill(&mut bytes);
        Payload { length, bytes: Some(bytes) }
    }
}

fn adapter_time(frame: &Frame) -> f64 {
    ADAPTER_GAP + frame.payload.length as f64 * NETWORK.per_byte
}
