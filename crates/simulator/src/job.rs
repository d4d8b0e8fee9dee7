//! Runs a blocking program on each rank of the simulated machine, as coroutines of one thread.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};
use rankwire_engine::hardware::Location;
use rankwire_engine::{Buffer, Caller, Placement, Platform, Result, Standalone};
use rankwire_protocol::Limits;

use crate::costs::{Cluster, EAGER_LIMIT};
use crate::heap::{self, Account, charged_to};
use crate::machine::{self, Link, Machine};

/// Enough for an unoptimised build. Only the pages that are used take memory.
const STACK_BYTES: usize = 256 << 10;
const LONGEST_BUFFER: usize = 1 << 30;

/// One rank's engine.
pub type Engine = Caller<Standalone<Link, Simulated>>;

/// What becomes of data that are longer than a cache line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Payloads {
    /// They take their time, but are never read or written.
    Counted,
    /// They really move, for a program that depends on them.
    Carried,
}

/// What a run took. All but the time are those of the rank that has the most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measure {
    /// From when all ranks begin until the last has returned.
    pub nanoseconds: f64,
    /// Frames and notes written or read, copies and reductions. Frames with only the data of a long message are left out.
    pub operations: usize,
    /// The ranks that it exchanged a frame or a note with.
    pub connections: usize,
    /// Bytes of the heap, but for scratch buffers of data: what it held after its first run, and the most that this run
    /// added.
    pub memory: usize,
}

thread_local! {
    /// That of the rank whose turn it is.
    static YIELDER: Cell<Option<*const Yielder<(), ()>>> = const { Cell::new(None) };
}

/// The engine sees a clock that stands still, so it only ever spins, as a rank with its own core does in a short wait.
pub struct Simulated;

impl Platform for Simulated {
    fn now() -> Instant {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        *START
    }

    fn spin() {
        if !machine::with(|machine| machine.has_arrivals()) {
            let yielder = YIELDER.get().expect("an engine waits only in its coroutine");
            // SAFETY: each coroutine sets it to its own whenever its turn begins.
            unsafe { &*yielder }.suspend(());
            YIELDER.set(Some(yielder));
        }
    }

    fn yield_now() {}

    fn sleep(_: Duration) {}
}

fn shared_buffer(offset: usize, bytes: usize) -> Buffer {
    thread_local! {
        static START: *mut u8 = heap::map(2 * LONGEST_BUFFER);
    }
    let start = START.with(|start| *start);
    assert!(!start.is_null() && bytes <= LONGEST_BUFFER, "there is no buffer of {bytes} bytes");
    // SAFETY: the memory is never unmapped, no other thread has it, and no result depends on what it holds.
    unsafe { Buffer::bytes(start.add(offset), bytes) }
}

/// Zeros to send. All ranks share them.
pub fn send_buffer(bytes: usize) -> Buffer {
    shared_buffer(0, bytes)
}

/// Room to receive in. All ranks share it.
pub fn receive_buffer(bytes: usize) -> Buffer {
    shared_buffer(LONGEST_BUFFER, bytes)
}

struct Process {
    engine: Engine,
    stack: DefaultStack,
    account: Account,
    held_after_first_run: Option<isize>,
}

/// An engine for each rank of a cluster. A thread can have one job at a time.
pub struct Job {
    cluster: Cluster,
    processes: Vec<Process>,
}

/// What is the same for all ranks of a host.
fn placement(cluster: Cluster, host: usize) -> Placement {
    let (each, mut placement) = (cluster.ranks_per_host(), Placement::new(0, 0, cluster.ranks() as u32));
    let location = |core: usize| {
        let first_of = |cores: usize| Some((core - core % cores) as u16);
        let socket = first_of(cluster.cores * cluster.caches);
        Location { socket, numa: socket, cache: first_of(cluster.cores) }
    };
    placement.hosts = (0..cluster.ranks()).map(|rank| cluster.host(rank) as u32).collect();
    placement.locations = (0..each).map(|core| ((host * each + core) as u32, location(core))).collect();
    placement.cores = each as u32;
    placement
}

impl Job {
    /// Starts the engines.
    pub fn new(cluster: Cluster) -> Self {
        machine::build(cluster);
        let placements: Vec<Placement> = (0..cluster.hosts).map(|host| placement(cluster, host)).collect();
        let limits = Limits::new(EAGER_LIMIT, cluster.ranks() as u32);
        let process = |me| {
            machine::with(|machine| machine.running = me);
            let mut account = Account::default();
            let engine = charged_to(&mut account, || {
                let mut placement = placements[cluster.host(me)].clone();
                placement.rank = me as u32;
                Engine::new(Link, placement, limits)
            });
            let stack = DefaultStack::new(STACK_BYTES).expect("each rank needs two of the process's memory mappings");
            Process { engine, stack, account, held_after_first_run: None }
        };
        Self { cluster, processes: (0..cluster.ranks()).map(process).collect() }
    }

    /// What it runs on.
    pub fn cluster(&self) -> Cluster {
        self.cluster
    }

    /// Runs `program` with each rank's engine and number. Panics if it fails or never ends.
    pub fn run(&mut self, payloads: Payloads, program: impl Fn(&mut Engine, usize) -> Result<()>) -> Measure {
        let start = machine::with(|machine| {
            machine.payloads = payloads;
            machine.start_together()
        });
        let held_before: Vec<isize> = self.processes.iter().map(|process| process.account.held).collect();
        self.take_turns(start, &program);
        let memory = self.processes.iter_mut().zip(held_before).map(|(process, before)| {
            let Account { held, most_held } = process.account;
            let at_rest = process.held_after_first_run.unwrap_or(before);
            process.held_after_first_run.get_or_insert(held);
            (at_rest + most_held - before) as usize
        });
        let mut measure =
            Measure { nanoseconds: 0.0, operations: 0, connections: 0, memory: memory.fold(0, usize::max) };
        machine::with(|machine| {
            for rank in &mut machine.ranks {
                rank.peers.sort_unstable();
                rank.peers.dedup();
                measure.nanoseconds = measure.nanoseconds.max(rank.clock - start);
                measure.operations = measure.operations.max(rank.operations);
                measure.connections = measure.connections.max(rank.peers.len());
            }
        });
        measure
    }

    fn take_turns(&mut self, start: f64, program: &dyn Fn(&mut Engine, usize) -> Result<()>) {
        let mut ranks = Vec::new();
        for (me, Process { engine, stack, account, .. }) in self.processes.iter_mut().enumerate() {
            let body = move |yielder: &Yielder<(), ()>, ()| {
                YIELDER.set(Some(yielder));
                program(engine, me).unwrap_or_else(|error| panic!("rank {me}: {error}"));
            };
            account.most_held = account.held;
            // SAFETY: the coroutines are dropped before this function returns, and so before what they borrow is.
            ranks.push((unsafe { Coroutine::with_stack_unchecked(stack, body) }, account));
        }
        let first_turns = (0..ranks.len()).map(|me| (me, start));
        for (me, now) in first_turns.chain(std::iter::from_fn(|| machine::with(Machine::next_news))) {
            let (coroutine, account) = &mut ranks[me];
            if !coroutine.done() {
                machine::with(|machine| {
                    machine.running = me;
                    machine.ranks[me].clock = machine.ranks[me].clock.max(now);
                });
                charged_to(account, || coroutine.resume(()));
            }
        }
        if let Some(waiting) = ranks.iter().position(|(coroutine, _)| !coroutine.done()) {
            panic!("rank {waiting} waits for ever");
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.processes.clear();
        machine::dismantle();
    }
}
