//! Runs one schedule a rank, randomly interleaved and with synchronous sends, and panics at any broken rule.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;

use crate::{Buffer, Peer, Round, SLOT_LEVELS, Schedule, Span, Step, Team};

pub const ELEMENT: usize = 4;
/// What bytes hold until they are written.
pub const UNWRITTEN: u8 = 0xa5;

pub type Blocks = Vec<Vec<u8>>;
pub type Operator = fn(u32, u32) -> u32;
/// Plans the second stage from the findings of the first.
type Rest = Box<dyn FnOnce(&[u8]) -> Schedule>;

pub fn combine(operator: Operator, left: &[u8], right: &[u8]) -> Vec<u8> {
    assert!(left.len() == right.len() && left.len().is_multiple_of(ELEMENT), "operands cut an element");
    let pairs = left.as_chunks().0.iter().zip(right.as_chunks().0);
    let results: Vec<_> =
        pairs.map(|(a, b)| operator(u32::from_le_bytes(*a), u32::from_le_bytes(*b)).to_le_bytes()).collect();
    results.into_flattened()
}

/// One rank, and what its schedule cost.
pub struct Process {
    pub team: Team,
    pub schedule: Schedule,
    pub send: Blocks,
    pub receive: Blocks,
    /// The longest chain of messages and notes that led to this point.
    pub rounds: usize,
    pub bytes_sent: usize,
    pub sent_to: BTreeSet<usize>,
    /// The ranks whose start is known to have happened before this point, as bits.
    pub heard_of: Vec<u64>,
    pub rest: Option<Rest>,
    scratch: Blocks,
    next: usize,
    /// Spans of the steps started since the last wait, and whether each is written.
    in_use: Vec<(Span, bool)>,
    unmatched: usize,
    arrived: Vec<Past>,
    /// The ranks of its group at each level.
    groups: Vec<Vec<u32>>,
    slots: [Slot; SLOT_LEVELS],
    /// The level of the current round, and the members whose notes are still to be read.
    to_await: (usize, BTreeSet<u32>),
}

#[derive(Default)]
struct Slot {
    rounds: Vec<Round>,
    /// The last two, each with its round and how many readers have yet to read it.
    notes: VecDeque<(usize, Vec<u8>, Past, usize)>,
}

/// What a message or note tells its receiver of the past.
#[derive(Clone)]
struct Past {
    rounds: usize,
    heard_of: Vec<u64>,
}

impl Process {
    pub fn new(team: Team, schedule: Schedule, send: Blocks, receive: Blocks) -> Process {
        Process {
            scratch: vec![vec![UNWRITTEN; schedule.scratch_bytes()]],
            groups: team.hierarchy.groups().collect(),
            rest: None,
            team,
            schedule,
            send,
            receive,
            rounds: 0,
            bytes_sent: 0,
            sent_to: BTreeSet::new(),
            heard_of: Vec::new(),
            next: 0,
            in_use: Vec::new(),
            unmatched: 0,
            arrived: Vec::new(),
            slots: Default::default(),
            to_await: Default::default(),
        }
    }

    fn bytes(&mut self, span: Span) -> &mut [u8] {
        let blocks = match span.buffer {
            _ if span.len == 0 => return &mut [],
            Buffer::Send => &mut self.send,
            Buffer::Receive => &mut self.receive,
            Buffer::Scratch => &mut self.scratch,
        };
        &mut blocks[span.block as usize][span.offset..][..span.len]
    }

    fn reduce(&mut self, operator: Operator, left: &[u8], right: &[u8], into: Span) {
        assert!(into.offset.is_multiple_of(ELEMENT), "{into:?} cuts an element");
        let is_survey = matches!(self.schedule.steps().first(), Some(Step::Store { .. }));
        let words = |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)));
        let sum =
            || words(left).into_iter().zip(words(right)).flat_map(|(a, b)| a.wrapping_add(b).to_ne_bytes()).collect();
        self.bytes(into).copy_from_slice(&if is_survey { sum() } else { combine(operator, left, right) });
    }

    fn copy(&mut self, from: Span, into: Span) {
        let bytes = self.bytes(from).to_vec();
        self.bytes(into).copy_from_slice(&bytes);
    }

    /// Goes on to the second stage, if the first has ended and has one.
    fn begin_rest(&mut self) {
        if let Some(findings) = self.schedule.findings().filter(|_| self.next > self.schedule.steps().len()) {
            (self.schedule, self.next) = (self.rest.take().unwrap()(self.bytes(findings)), 0);
            self.scratch = vec![vec![UNWRITTEN; self.schedule.scratch_bytes()]];
        }
    }

    fn signal(&mut self, level: usize, round: Round, from: Span) {
        assert!(self.team.slot_bytes >= from.len.max(1), "{from:?} does not fit a slot");
        assert!(self.to_await.1.is_empty() && self.unmatched == 0, "a round of slots comes too early");
        let is_due = self.slots[level].rounds.last() == Some(&Round::Up);
        assert_eq!(round == Round::Down, is_due, "a round down must follow each round up");
        let group = &self.groups[level];
        let (me, size) = (group.iter().position(|&rank| rank == self.team.rank()).unwrap() as u32, group.len() as u32);
        let writers = (0..size).filter(|&other| other != me && round.part_of(other, size).0.contains(&me));
        self.to_await = (level, writers.collect());
        let (readers, reads) = round.part_of(me, size);
        assert_eq!(self.to_await.1.len(), reads as usize);
        let (note, past) = (self.bytes(from).to_vec(), self.past());
        let slot = &mut self.slots[level];
        slot.rounds.push(round);
        if !readers.is_empty() {
            slot.notes.push_back((slot.rounds.len(), note, past, readers.filter(|&reader| reader != me).count()));
        }
        if slot.notes.len() > 2 {
            assert_eq!(slot.notes.pop_front().unwrap().3, 0, "a note is replaced before all have read it");
        }
    }

    fn past(&self) -> Past {
        Past { rounds: self.rounds + 1, heard_of: self.heard_of.clone() }
    }

    fn learn(&mut self, past: &Past) {
        self.rounds = self.rounds.max(past.rounds);
        self.heard_of.iter_mut().zip(&past.heard_of).for_each(|(known, news)| *known |= news);
    }

    fn check_hazards(&mut self, step: Step) {
        let none = Span::EMPTY;
        let (reads, write, lasts) = match step {
            Step::Send { from, .. } => ([from, none], none, true),
            Step::Receive { into, .. } => ([none, none], into, true),
            Step::ReceiveReduce { operand, into, .. } => ([operand, none], into, true),
            Step::Reduce { left, right, into } => ([left, right], into, false),
            Step::Copy { from, into } | Step::CopyRuns { from, into, .. } => ([from, none], into, false),
            Step::Signal { from, .. } => ([from, none], none, false),
            Step::Await { into, .. } => ([none, none], into, false),
            Step::Store { into, .. } => ([none, none], into, false),
            Step::Wait => return,
        };
        assert!(write.buffer != Buffer::Send || write.len == 0, "{step:?} writes the send buffer");
        let may_coincide = !matches!(step, Step::Copy { .. } | Step::CopyRuns { .. });
        for read in reads {
            assert!(!overlap(read, write) || (may_coincide && read == write), "{step:?} overlaps itself");
        }
        for &(used, written) in &self.in_use {
            let clash = overlap(used, write) || (written && (overlap(used, reads[0]) || overlap(used, reads[1])));
            assert!(!clash, "{step:?} overlaps the unfinished {used:?}");
        }
        if lasts {
            self.in_use.extend([(reads[0], false), (write, true)].iter().filter(|(span, _)| span.len > 0));
        }
    }
}

fn overlap(a: Span, b: Span) -> bool {
    a.block == b.block && a.offset.max(b.offset) < (a.offset + a.len).min(b.offset + b.len) && a.buffer == b.buffer
}

#[derive(Default)]
struct Channel {
    sends: VecDeque<(Span, Past)>,
    receives: VecDeque<Step>,
}

struct World<'a> {
    processes: &'a mut [Process],
    operator: Operator,
    channels: BTreeMap<(usize, usize), Channel>,
}

/// The ranks of an intercommunicator's second group follow those of the first.
pub fn run(processes: &mut [Process], operator: Operator, rng: &mut Rng) {
    let count = processes.len();
    for (index, process) in processes.iter_mut().enumerate() {
        process.heard_of = vec![0; count.div_ceil(64)];
        process.heard_of[index / 64] = 1 << (index % 64);
    }
    let mut running: Vec<usize> = (0..count).collect();
    let mut world = World { processes, operator, channels: BTreeMap::new() };
    while !running.is_empty() {
        rng.shuffle(&mut running);
        let mut moved = false;
        for &index in &running {
            for _ in 0..1 << rng.u32(..8) {
                if !world.step(index) {
                    break;
                }
                moved = true;
            }
        }
        assert!(moved, "deadlock among {running:?}");
        running.retain(|&index| world.processes[index].next <= world.processes[index].schedule.steps().len());
    }
    for process in processes.iter() {
        let is_down_due = process.slots.iter().any(|slot| slot.rounds.last() == Some(&Round::Up));
        assert!(process.to_await.1.is_empty() && !is_down_due, "a round of slots was left unfinished");
    }
}

impl World<'_> {
    fn index_of(&self, index: usize, peer: Peer) -> usize {
        let team = &self.processes[index].team;
        let first = index - team.rank() as usize;
        match peer {
            Peer::Local(rank) if rank < team.size() => first + rank as usize,
            Peer::Remote(rank) if Some(rank) < team.remote_size => {
                rank as usize + if first == 0 { team.size() as usize } else { 0 }
            }
            _ => panic!("there is no {peer:?}"),
        }
    }

    /// Returns whether the rank moved.
    fn step(&mut self, index: usize) -> bool {
        let process = &self.processes[index];
        let steps = process.schedule.steps();
        let step = steps.get(process.next).copied().unwrap_or(Step::Wait);
        let is_blocked = match step {
            Step::Wait => process.unmatched > 0 || process.next > steps.len(),
            Step::Await { from, .. } => {
                let level = process.to_await.0;
                let writer = &self.processes[process.groups[level][from as usize] as usize];
                writer.slots[level].rounds.len() < process.slots[level].rounds.len()
            }
            _ => false,
        };
        if is_blocked {
            return false;
        }
        let process = &mut self.processes[index];
        process.next += 1;
        process.check_hazards(step);
        match step {
            Step::Send { to, from } => {
                let past = process.past();
                let to = self.index_of(index, to);
                self.processes[index].bytes_sent += from.len;
                self.processes[index].sent_to.insert(to);
                self.processes[index].unmatched += 1;
                self.channels.entry((index, to)).or_default().sends.push_back((from, past));
                self.deliver(index, to);
            }
            Step::Receive { from, .. } | Step::ReceiveReduce { from, .. } => {
                process.unmatched += 1;
                let from = self.index_of(index, from);
                self.channels.entry((from, index)).or_default().receives.push_back(step);
                self.deliver(from, index);
            }
            Step::Reduce { left, right, into } => {
                let (left, right) = (process.bytes(left).to_vec(), process.bytes(right).to_vec());
                process.reduce(self.operator, &left, &right, into);
            }
            Step::Copy { from, into } => process.copy(from, into),
            Step::CopyRuns { .. } => step.runs().for_each(|(from, into)| process.copy(from, into)),
            Step::Store { value, into } => process.bytes(into).copy_from_slice(&value.to_ne_bytes()),
            Step::Wait => {
                process.in_use.clear();
                std::mem::take(&mut process.arrived).iter().for_each(|past| process.learn(past));
                process.begin_rest();
            }
            Step::Signal { level, round, from } => process.signal(level.into(), round, from),
            Step::Await { from, length, offset, into } => {
                assert!(process.to_await.1.remove(&from), "{step:?} is not part of this round");
                let level = process.to_await.0;
                let (writer, round) = (process.groups[level][from as usize], process.slots[level].rounds.len());
                let notes = &mut self.processes[writer as usize].slots[level].notes;
                let (_, note, past, unread) = notes.iter_mut().find(|note| note.0 == round).unwrap();
                *unread -= 1;
                let (note, past) = (note.clone(), past.clone());
                assert_eq!(note.len(), length.unwrap_or(0), "{step:?}");
                self.processes[index].bytes(into).copy_from_slice(&note[offset..][..into.len]);
                self.processes[index].learn(&past);
            }
        }
        true
    }

    fn deliver(&mut self, from: usize, to: usize) {
        let channel = self.channels.get_mut(&(from, to)).unwrap();
        if channel.sends.is_empty() || channel.receives.is_empty() {
            return;
        }
        let (span, past) = channel.sends.pop_front().unwrap();
        let message = self.processes[from].bytes(span).to_vec();
        self.processes[from].unmatched -= 1;
        let receiver = &mut self.processes[to];
        receiver.unmatched -= 1;
        receiver.arrived.push(past);
        match channel.receives.pop_front().unwrap() {
            Step::Receive { into, .. } => receiver.bytes(into).copy_from_slice(&message),
            Step::ReceiveReduce { operand, into, incoming_first, .. } => {
                let operand = receiver.bytes(operand).to_vec();
                let (left, right) = if incoming_first { (message, operand) } else { (operand, message) };
                receiver.reduce(self.operator, &left, &right, into);
            }
            step => unreachable!("{step:?} is no receive"),
        }
    }
}
