//! Random programs on real engines over the simulated network, watched by a real monitor on a virtual clock. An oracle
//! that knows only the standard's rules says which ranks can never go on.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use rankwire_diagnose::{Action, Monitor, OnDeadlock, Ranks, Reporter, Snapshot, Stall};
use rankwire_engine::{
    Awaited, Buffer, Collective, CommId, Operands, Party, Placement, Rank, RequestId, RequestState, SendMode, Tag,
};
use rankwire_protocol::Limits;
use rankwire_transport::PeerId;
use rankwire_transport::simulated::Network;

use crate::cluster::Engine;

const EAGER_LIMIT: usize = 40;
const PROGRAMS: u64 = 2000;

/// Each message has a tag of its own, so a wildcard leaves no choice and the outcome does not depend on timing.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Send { to: usize, tag: u32, bytes: usize, is_synchronous: bool },
    Receive { from: Option<usize>, tag: u32 },
    Barrier,
}

/// Starts some operations, and waits for all of them or for any.
#[derive(Debug)]
struct Step {
    operations: Vec<Operation>,
    needs_all: bool,
}

/// A correct program, and then perhaps some damage.
fn random_program(rng: &mut Rng) -> Vec<Vec<Step>> {
    let size = rng.usize(1..=5);
    let mut lists = vec![Vec::new(); size];
    for tag in 0..rng.u32(1..10) {
        let (from, to, bytes) = (rng.usize(..size), rng.usize(..size), [0, 8, EAGER_LIMIT, 300][rng.usize(..4)]);
        if rng.u8(..6) == 0 {
            lists.iter_mut().for_each(|list| list.push(Operation::Barrier));
        } else if from != to || rng.u8(..4) == 0 {
            lists[from].push(Operation::Send { to, tag, bytes, is_synchronous: rng.u8(..4) == 0 });
            lists[to].push(Operation::Receive { from: (rng.u8(..4) > 0).then_some(from), tag });
        }
    }
    for _ in 0..rng.u8(..3) {
        let list = &mut lists[rng.usize(..size)];
        match (rng.choice(0..list.len()), rng.choice(0..list.len())) {
            (Some(one), Some(other)) if rng.u8(..4) > 0 => list.swap(one, other),
            (Some(one), _) => drop(list.remove(one)),
            _ => {}
        }
    }
    let cut = |list: Vec<Operation>| {
        let groups = list.chunk_by(|_, _| rng.u8(..4) == 0).map(<[_]>::to_vec).collect::<Vec<_>>();
        groups.into_iter().map(|operations| Step { operations, needs_all: rng.u8(..3) > 0 }).collect()
    };
    lists.into_iter().map(cut).collect()
}

/// The ranks that never reach their end.
fn oracle(program: &[Vec<Step>]) -> Vec<u32> {
    let mut at = vec![0; program.len()];
    loop {
        let begun = |rank: usize| program[rank].iter().take(at[rank] + 1).flat_map(|step| &step.operations);
        let is_barrier = |operation: &&Operation| **operation == Operation::Barrier;
        let is_complete = |rank: usize, operation: &Operation| match *operation {
            Operation::Send { bytes: ..=EAGER_LIMIT, is_synchronous: false, .. } => true,
            Operation::Send { to, tag, .. } => {
                begun(to).any(|other| matches!(*other, Operation::Receive { tag: wanted, .. } if wanted == tag))
            }
            Operation::Receive { tag, .. } => (0..program.len())
                .flat_map(begun)
                .any(|other| matches!(*other, Operation::Send { tag: sent, .. } if sent == tag)),
            Operation::Barrier => {
                let earlier =
                    begun(rank).take_while(|other| !std::ptr::eq(*other, operation)).filter(is_barrier).count();
                (0..program.len()).all(|other| begun(other).filter(is_barrier).count() > earlier)
            }
        };
        let can_go_on = |&rank: &usize| {
            program[rank].get(at[rank]).is_some_and(|Step { operations, needs_all }| {
                let complete = operations.iter().filter(|operation| is_complete(rank, operation)).count();
                complete >= if *needs_all { operations.len() } else { 1 }
            })
        };
        match (0..program.len()).find(can_go_on) {
            Some(rank) => at[rank] += 1,
            None => return (0..program.len()).filter(|&it| at[it] < program[it].len()).map(|it| it as u32).collect(),
        }
    }
}

struct Process<'a> {
    engine: Engine,
    steps: &'a [Step],
    /// Those of the first step, once it has begun.
    requests: Vec<RequestId>,
    reporter: Reporter,
    questions: VecDeque<Vec<u8>>,
    remarks: VecDeque<Vec<u8>>,
}

impl Process<'_> {
    fn start(&mut self, operation: Operation, memory: *const u8) -> RequestId {
        let (party, world) = (|rank| Party::Rank(Rank(rank as u32)), CommId::WORLD);
        let request = match operation {
            Operation::Send { to, tag, bytes, is_synchronous } => {
                let mode = if is_synchronous { SendMode::Synchronous } else { SendMode::Standard };
                self.engine.start_send(world, party(to), Tag(tag), mode, unsafe { Buffer::bytes(memory, bytes) })
            }
            Operation::Receive { from, tag } => {
                let room = unsafe { Buffer::bytes(memory.add(300), 300) };
                self.engine.start_receive(world, from.map_or(Party::Any, party), Some(Tag(tag)), room)
            }
            Operation::Barrier => self.engine.start_collective(world, &Collective::Barrier, Operands::default()),
        };
        request.unwrap()
    }

    /// Runs a little, and says whether it is waiting or finalizing now.
    fn run(&mut self, memory: *const u8) -> bool {
        self.engine.progress();
        let Some(step) = self.steps.first() else { return true };
        if self.requests.is_empty() {
            self.requests = step.operations.iter().map(|&operation| self.start(operation, memory)).collect();
        }
        let mut ended = self.requests.iter().map(|&request| self.engine.state(request) != Ok(RequestState::Pending));
        if !if step.needs_all { ended.all(|is_over| is_over) } else { ended.any(|is_over| is_over) } {
            return true;
        }
        (self.steps, self.requests) = (&self.steps[1..], Vec::new());
        self.remarks.extend(self.reporter.update(None));
        false
    }

    /// It has no patience at all, so that only the method stands between it and a false report.
    fn look(&mut self) {
        let parts: Vec<Awaited> = self.requests.iter().map(|&request| self.engine.explain(request)).collect();
        let awaited =
            if self.steps.first().is_some_and(|it| it.needs_all) { Awaited::all(parts) } else { Awaited::any(parts) };
        let stall = Some(Stall { finalizing: self.steps.is_empty(), ..self.engine.stall(&[&awaited]) });
        self.remarks.extend(match self.questions.pop_front() {
            Some(question) => self.reporter.answer(&question, stall, Snapshot::default()),
            None => self.reporter.update(stall),
        });
    }
}

/// Runs until every rank has ended, or reports have named all of `stuck`. Says whether there was a report.
fn simulate(program: &[Vec<Step>], stuck: &[u32], seed: u64, rng: &mut Rng) -> bool {
    let (size, mut memory) = (program.len() as u32, [0u8; 600]);
    let (network, memory) = (Network::new(size, seed), memory.as_mut_ptr());
    let process = |rank: u32| Process {
        engine: Engine::new(
            network.link(PeerId(rank)),
            Placement::new(seed, rank, size),
            Limits::new(EAGER_LIMIT, size),
        ),
        steps: &program[rank as usize],
        requests: Vec::new(),
        reporter: Reporter::default(),
        questions: VecDeque::new(),
        remarks: VecDeque::new(),
    };
    let (mut processes, mut monitor): (Vec<_>, _) =
        ((0..size).map(process).collect(), Monitor::new(size, OnDeadlock::Warn));
    let subsets = (1..1u32 << stuck.len()).map(|mask| (0..stuck.len()).filter(move |index| mask >> index & 1 == 1));
    let headline = |ranks: Ranks| format!("deadlock: {ranks} can never go on");
    let true_reports: Vec<String> =
        subsets.map(|subset| headline(subset.map(|index| stuck[index]).collect())).collect();

    // A bit for each of `stuck`. The subsets are in the order of such masks.
    let mut named = 0;
    for now in (0..20_000).map(|turn| Duration::from_millis(10 * turn)) {
        let rank = rng.u32(..size);
        let process = &mut processes[rank as usize];
        if process.run(memory) && rng.u8(..3) == 0 {
            process.look();
        }
        while let Some(remark) = process.remarks.pop_front_if(|_| rng.u8(..3) > 0) {
            monitor.hear(rank, &remark, now);
        }
        monitor.tick(now);
        while let Some(action) = monitor.next_action() {
            match action {
                Action::Tell(rank, question) => processes[rank as usize].questions.push_back(question),
                Action::Warn(report) => {
                    let found = true_reports.iter().position(|it| report.starts_with(it));
                    let Some(found) = found else {
                        panic!("seed {seed}: only {stuck:?} are stuck in {program:?}\n{report}")
                    };
                    named |= found + 1;
                    if named == true_reports.len() {
                        return true;
                    }
                }
                other => panic!("{other:?}"),
            }
        }
        if processes.iter().all(|process| process.steps.is_empty()) {
            return false;
        }
    }
    panic!("seed {seed}: {stuck:?} hang with no report in {program:?}");
}

#[test]
fn a_deadlock_is_reported_exactly_when_there_is_one() {
    let mut deadlocks = 0;
    for seed in 0..PROGRAMS {
        let mut rng = Rng::with_seed(seed);
        let program = random_program(&mut rng);
        let stuck = oracle(&program);
        assert_eq!(simulate(&program, &stuck, seed, &mut rng), !stuck.is_empty(), "seed {seed}: {program:?}");
        deadlocks += u64::from(!stuck.is_empty());
    }
    assert!((PROGRAMS / 5..PROGRAMS * 4 / 5).contains(&deadlocks), "{deadlocks} is too few of one kind");
}
