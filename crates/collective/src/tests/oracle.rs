//! Builds each rank's call and buffers for a case, and the results that the standard defines for it.

use fastrand::Rng;

use super::interpreter::{self, Blocks, ELEMENT, Operator, Process, UNWRITTEN, combine};
use crate::tuning::Tuning;
use crate::{Collective, Hierarchy, Hosts, Layout, Location, Root, Schedule, Team};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    ReduceScatter,
    ReduceScatterBlock,
    Scan,
    Exscan,
}

/// Thresholds at which a few hundred bytes are long.
pub const TINY: Tuning = Tuning {
    short_send: 8,
    long_vector: 48,
    long_vector_of_pair: 52,
    long_vector_of_distant_pair: 60,
    short_note_of_pair: 8,
    long_broadcast: 48,
    long_broadcast_to_many: 32,
    lane: 24,
    lane_block: 8,
    longest_forwarded: 1200,
    long_block: 12,
    most_direct: 12,
    long_alltoall_block: 12,
    segment: 16,
    core_segment: 40,
    few_cores: 4,
    few_ranks: 3,
    crowded_radix: 5,
    short_between_hosts: 20,
    chain_segment: 12,
    window: 5,
    slot_ranks: 12,
    short_note: 48,
};

#[derive(Clone, Debug)]
pub struct Case {
    pub kind: Kind,
    pub size: usize,
    /// The size of the second group of an intercommunicator. The root is in the first.
    pub second: Option<usize>,
    /// Of the vector or of one block; the most in a block of a v form.
    pub elements: usize,
    pub root: usize,
    pub in_place: bool,
    pub commutative: bool,
    /// The host of each rank of both groups.
    pub hosts: Vec<u32>,
    /// Where on its host each rank of both groups runs.
    pub locations: Vec<Location>,
    /// The core of each rank.
    pub cores: Vec<u32>,
    pub crowded: bool,
    pub slot_bytes: usize,
    pub seed: u64,
}

/// Composes the maps `x -> a * x + b`, with `a` odd: associative, not commutative, and it forgets no operand.
fn compose(f: u32, g: u32) -> u32 {
    let (fa, ga) = (f >> 16 | 1, g >> 16 | 1);
    (fa * ga) << 16 | (ga * (f & 0xffff) + (g & 0xffff)) & 0xffff
}

/// One rank's call.
struct Call {
    collective: Collective,
    send: Blocks,
    receive: Blocks,
    expected: Blocks,
}

impl Case {
    pub fn new(kind: Kind, size: usize, elements: usize) -> Case {
        Case {
            kind,
            size,
            second: None,
            elements,
            root: 0,
            in_place: false,
            commutative: true,
            hosts: Vec::new(),
            locations: Vec::new(),
            cores: Vec::new(),
            crowded: false,
            slot_bytes: 0,
            seed: 0,
        }
    }

    /// Runs the case, checks every rank's receive buffer, and returns the ranks for their costs.
    pub fn check(&self, tuning: &Tuning) -> Vec<Process> {
        let operator = if self.commutative { u32::wrapping_add } else { compose };
        let outcome = std::panic::catch_unwind(|| {
            let (processes, expected) = self.run(tuning, operator, self.seed);
            for (index, (process, expected)) in processes.iter().zip(expected).enumerate() {
                assert_eq!(process.receive, expected, "at rank {index}");
                if self.kind == Kind::Barrier {
                    let heard_of: u32 = process.heard_of.iter().map(|bits| bits.count_ones()).sum();
                    assert_eq!(heard_of as usize, processes.len(), "rank {index} may leave early");
                }
            }
            processes
        });
        outcome.unwrap_or_else(|_| panic!("in {self:?}"))
    }

    pub fn run(&self, tuning: &Tuning, operator: Operator, interleaving: u64) -> (Vec<Process>, Vec<Blocks>) {
        let count = self.size + self.second.unwrap_or(0);
        let mut rng = Rng::with_seed(self.seed);
        let longest = (0..count).map(|index| self.input_bytes(index)).max().unwrap_or(0);
        let mut noise = vec![0; longest + count * ELEMENT];
        rng.fill(&mut noise);
        let inputs: Vec<_> = (0..count).map(|index| &noise[index * ELEMENT..][..self.input_bytes(index)]).collect();
        let mut oracle = Oracle { case: self, inputs, operator, prefixes: Vec::new() };
        oracle.reduce_prefixes();
        let hosts_of = |ranks: std::ops::Range<usize>| {
            Hosts::of(ranks.len() as u32, |rank| self.hosts.get(ranks.start + rank as usize).map_or(0, |it| *it))
        };
        let hosts = [0..self.size, self.size..count].map(hosts_of);
        let ranks = (0..count).map(|index| {
            let mut call = oracle.call(index);
            let own = self.group(index);
            let hosts = hosts[usize::from(index >= self.size)].clone();
            let location_of = |rank| self.locations.get(own.start + rank as usize).copied().unwrap_or_default();
            let team = Team {
                hierarchy: Hierarchy::with_tuning((index - own.start) as u32, hosts, location_of, tuning).into(),
                remote_size: self.second.map(|_| self.peers(index).len() as u32),
                crowded: self.crowded,
                slot_bytes: self.slot_bytes,
            };
            let mut schedule = Schedule::default();
            call.collective.plan_with(&team, &self.cores, tuning, &mut schedule).unwrap();
            // Each rank chooses its layout for itself.
            let mut layout = if rng.bool() { Layout::Joined } else { Layout::Apart };
            match call.collective.plan_joined_with(&team, tuning) {
                Some(joined) if layout == Layout::Joined => schedule = joined,
                _ if schedule.findings().is_some() && self.kind != Kind::Alltoallv => {}
                _ => layout = Layout::Apart,
            }
            if layout == Layout::Joined {
                let sides = if self.kind == Kind::Scatterv {
                    vec![&mut call.send]
                } else {
                    vec![&mut call.receive, &mut call.expected]
                };
                sides.into_iter().for_each(|side| *side = vec![side.concat()]);
            }
            let (mut process, tuning) = (Process::new(team.clone(), schedule, call.send, call.receive), *tuning);
            process.rest = Some(Box::new(move |findings| {
                let mut schedule = Schedule::default();
                assert_eq!(call.collective.plan_rest_with(&team, Some(findings), layout, &tuning, &mut schedule), None);
                schedule
            }));
            (process, call.expected)
        });
        let (mut processes, expected): (Vec<_>, _) = ranks.unzip();
        interpreter::run(&mut processes, operator, &mut Rng::with_seed(interleaving));
        (processes, expected)
    }

    fn group(&self, index: usize) -> std::ops::Range<usize> {
        if index < self.size { 0..self.size } else { self.size..self.size + self.second.unwrap_or(0) }
    }

    fn peers(&self, index: usize) -> std::ops::Range<usize> {
        self.group(if self.second.is_some() && index < self.size { self.size } else { 0 })
    }

    /// An uneven length, often zero, that depends on `key` alone.
    fn uneven(&self, key: usize) -> usize {
        Rng::with_seed(self.seed ^ (key as u64).wrapping_mul(0x9e37_79b9)).usize(..=self.elements) * ELEMENT
    }

    /// The bytes of the block that `from` has for `to`.
    fn block(&self, from: usize, to: usize) -> usize {
        let bytes = self.elements * ELEMENT;
        match self.kind {
            Kind::Gatherv | Kind::Allgatherv => self.uneven(from),
            Kind::Scatterv => self.uneven(to),
            Kind::Alltoallv if self.in_place => self.uneven(from.min(to) << 16 | from.max(to)),
            Kind::Alltoallv => self.uneven(from << 16 | to),
            Kind::Allgather | Kind::Alltoall if from >= self.size => bytes / 2,
            _ => bytes,
        }
    }

    /// The shares of a reduce-scatter. Both groups' add up to the same vector.
    fn shares(&self, index: usize) -> Vec<usize> {
        let size = self.group(index).len();
        let total = self.elements * self.size * self.second.unwrap_or(1);
        if self.kind == Kind::ReduceScatterBlock {
            return vec![total / size * ELEMENT; size];
        }
        let mut rng = Rng::with_seed(self.seed);
        let mut cuts: Vec<_> = (1..size).map(|_| rng.usize(..=total)).chain([0, total]).collect();
        cuts.sort_unstable();
        cuts.windows(2).map(|cut| (cut[1] - cut[0]) * ELEMENT).collect()
    }

    fn input_bytes(&self, index: usize) -> usize {
        match self.kind {
            Kind::ReduceScatter | Kind::ReduceScatterBlock => {
                self.elements * ELEMENT * self.size * self.second.unwrap_or(1)
            }
            Kind::Scatter | Kind::Scatterv | Kind::Alltoall | Kind::Alltoallv => {
                self.elements * ELEMENT * self.peers(index).len()
            }
            _ => self.elements * ELEMENT,
        }
    }
}

struct Oracle<'a> {
    case: &'a Case,
    inputs: Vec<&'a [u8]>,
    operator: Operator,
    /// For each rank, the serial reduction of its group up to it.
    prefixes: Blocks,
}

impl Oracle<'_> {
    fn reduce_prefixes(&mut self) {
        use Kind::*;
        if !matches!(self.case.kind, Reduce | Allreduce | ReduceScatter | ReduceScatterBlock | Scan | Exscan) {
            return;
        }
        for (index, input) in self.inputs.iter().enumerate() {
            let before = self.prefixes.last().filter(|_| index != self.case.size);
            self.prefixes.push(before.map_or(input.to_vec(), |before| combine(self.operator, before, input)));
        }
    }

    fn block(&self, from: usize, to: usize) -> Vec<u8> {
        let is_personal = matches!(self.case.kind, Kind::Scatter | Kind::Scatterv | Kind::Alltoall | Kind::Alltoallv);
        let place = if is_personal { to - self.case.group(to).start } else { 0 };
        self.inputs[from][place * self.case.elements * ELEMENT..][..self.case.block(from, to)].to_vec()
    }

    /// Buffers that MPI ignores on a rank are left out, so that a step which touches one panics.
    fn call(&self, me: usize) -> Call {
        let case = self.case;
        let (own, peers) = (case.group(me), case.peers(me));
        let rank = me - own.start;
        let is_root = me == case.root;
        let serves_root = peers.contains(&case.root);
        let root = match (serves_root, is_root) {
            (true, _) => Root::Rank(case.root as u32),
            (false, true) => Root::Here,
            (false, false) => Root::Bystander,
        };
        let (bytes, element, commutative) = (case.elements * ELEMENT, ELEMENT, case.commutative);
        let is_rooted =
            matches!(case.kind, Kind::Reduce | Kind::Gather | Kind::Gatherv | Kind::Scatter | Kind::Scatterv);
        let in_place = case.in_place && (is_root || !is_rooted);
        let only = |condition: bool, blocks: Blocks| if condition { blocks } else { Vec::new() };
        let lengths = |blocks: &Blocks| blocks.iter().map(Vec::len).collect::<Vec<_>>();
        let incoming = || peers.clone().map(|from| self.block(from, me)).collect::<Blocks>();
        let outgoing = || peers.clone().map(|to| self.block(me, to)).collect::<Blocks>();
        let input = || vec![self.inputs[me].to_vec()];
        let reduction = || self.prefixes[peers.end - 1].clone();
        let (send, receive) = (case.block(me, peers.start), case.block(peers.start, me));

        let (collective, source, expected) = match case.kind {
            Kind::Barrier => (Collective::Barrier, Vec::new(), Vec::new()),
            Kind::Broadcast => {
                let expected = only(is_root || serves_root, vec![self.inputs[case.root].to_vec()]);
                let receive = if is_root { expected.clone() } else { blank(&expected) };
                return Call { collective: Collective::Broadcast { bytes, root }, send: Vec::new(), receive, expected };
            }
            Kind::Reduce => (
                Collective::Reduce { bytes, element, commutative, in_place, root },
                only(serves_root, input()),
                only(is_root, vec![reduction()]),
            ),
            Kind::Allreduce => {
                (Collective::Allreduce { bytes, element, commutative, in_place }, input(), vec![reduction()])
            }
            Kind::Gather => {
                let expected = if is_root { vec![incoming().concat()] } else { Vec::new() };
                (Collective::Gather { bytes, in_place, root }, only(serves_root, input()), expected)
            }
            Kind::Gatherv => {
                let expected = if is_root { incoming() } else { Vec::new() };
                let collective =
                    Collective::Gatherv { send, receive: lengths(&expected), may_be_short: false, in_place, root };
                (collective, only(serves_root, vec![self.block(me, case.root)]), expected)
            }
            Kind::Scatter | Kind::Scatterv => {
                let mut source = if is_root { outgoing() } else { Vec::new() };
                let expected = if serves_root && !in_place { vec![self.block(case.root, me)] } else { Vec::new() };
                let mut collective =
                    Collective::Scatterv { send: lengths(&source), receive, may_be_short: false, in_place, root };
                if case.kind == Kind::Scatter {
                    (collective, source) = (Collective::Scatter { bytes, in_place, root }, vec![source.concat()]);
                }
                return Call { collective, send: source, receive: blank(&expected), expected };
            }
            Kind::Allgather => {
                (Collective::Allgather { send, receive, in_place }, vec![self.block(me, me)], vec![incoming().concat()])
            }
            Kind::Allgatherv => {
                let expected = incoming();
                (
                    Collective::Allgatherv { send, receive: lengths(&expected), in_place },
                    vec![self.block(me, me)],
                    expected,
                )
            }
            Kind::Alltoall => {
                (Collective::Alltoall { send, receive, in_place }, vec![outgoing().concat()], vec![incoming().concat()])
            }
            Kind::Alltoallv => {
                let (source, expected) = (outgoing(), incoming());
                let send = if in_place { Vec::new() } else { lengths(&source) };
                (Collective::Alltoallv { send, receive: lengths(&expected), in_place }, source, expected)
            }
            Kind::ReduceScatter | Kind::ReduceScatterBlock => {
                let blocks = case.shares(me);
                let mut share = reduction()[blocks[..rank].iter().sum()..][..blocks[rank]].to_vec();
                if in_place {
                    share.extend(&input()[0][share.len()..]);
                }
                let collective = match case.kind {
                    Kind::ReduceScatter => Collective::ReduceScatter { blocks, element, commutative, in_place },
                    _ => Collective::ReduceScatterBlock { bytes: blocks[0], element, commutative, in_place },
                };
                (collective, input(), vec![share])
            }
            Kind::Scan => (Collective::Scan { bytes, element, in_place }, input(), vec![self.prefixes[me].clone()]),
            Kind::Exscan => {
                let expected = if me > 0 { vec![self.prefixes[me - 1].clone()] } else { only(in_place, input()) };
                (Collective::Exscan { bytes, element, in_place }, input(), expected)
            }
        };
        let mut receive = blank(&expected);
        if !in_place {
            return Call { collective, send: source, receive, expected };
        }
        match case.kind {
            Kind::Gather | Kind::Allgather => receive[0][rank * bytes..][..bytes].copy_from_slice(&source[0]),
            Kind::Gatherv | Kind::Allgatherv => receive[rank].clone_from(&source[0]),
            _ => receive = source,
        }
        Call { collective, send: Vec::new(), receive, expected }
    }
}

pub fn blank(blocks: &Blocks) -> Blocks {
    blocks.iter().map(|block| vec![UNWRITTEN; block.len()]).collect()
}
