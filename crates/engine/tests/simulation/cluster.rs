//! A job whose ranks are blocking programs, each with an engine on the simulated network.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fastrand::Rng;
use rankwire_engine::{Awaited, Caller, Placement, Platform, Result, Standalone};
use rankwire_protocol::Limits;
use rankwire_transport::PeerId;
use rankwire_transport::simulated::{Link, Network};

use crate::scheduler::{self, Event, Virtual};

pub type Engine<T = Link> = Caller<Standalone<T, Virtual>>;

pub const EAGER_LIMIT: usize = 200;
/// In words: empty, short, on both sides of the eager limit, and long.
pub const LENGTHS: [usize; 5] = [0, 1, EAGER_LIMIT / 8, EAGER_LIMIT / 8 + 1, 700];

#[derive(Clone, Copy, Debug)]
pub struct Cluster {
    pub size: usize,
    pub ranks_per_host: usize,
    /// Without it, the network carries all traffic even inside a host.
    pub has_shared_memory: bool,
    pub is_crowded: bool,
    pub seed: u64,
}

/// Up to 8 ranks: on one host, on several, and on one without shared memory; each crowded and not.
pub fn small_clusters() -> impl Iterator<Item = Cluster> {
    let layouts = [(2, 1), (3, 2), (5, 2), (8, 3)]
        .into_iter()
        .flat_map(|(size, few)| [(size, size, true), (size, few, true), (size, size, false)]);
    let all = layouts.flat_map(|layout| [(layout, false), (layout, true)]);
    all.zip(0..).map(|(((size, ranks_per_host, has_shared_memory), is_crowded), seed)| Cluster {
        size,
        ranks_per_host,
        has_shared_memory,
        is_crowded,
        seed,
    })
}

/// Those, and two with more ranks than one group of slots has.
pub fn clusters() -> impl Iterator<Item = Cluster> {
    let large = Cluster::one_host(33);
    small_clusters().chain([Cluster { is_crowded: true, ..large }, Cluster { ranks_per_host: 12, ..large }])
}

impl Cluster {
    pub fn one_host(size: usize) -> Self {
        Self { size, ranks_per_host: size, has_shared_memory: true, is_crowded: false, seed: size as u64 }
    }

    /// For the test's own choices.
    pub fn rng(self) -> Rng {
        Rng::with_seed(self.seed).fork()
    }

    pub fn host(self, rank: usize) -> usize {
        rank / self.ranks_per_host
    }

    /// Whether all its ranks share one group of slots.
    pub fn has_slots(self) -> bool {
        self.has_shared_memory && self.ranks_per_host == self.size && self.size <= 32
    }

    /// Runs `program` on each rank, where it must succeed.
    pub fn run<R>(self, program: impl Fn(&mut Engine, usize) -> Result<R>) -> Vec<R> {
        let checked =
            |engine: &mut Engine, me| program(engine, me).unwrap_or_else(|error| panic!("rank {me}: {error}"));
        self.run_with_losses(checked).into_iter().flatten().collect()
    }

    /// A rank that is killed has no result. One that has returned goes on making progress, as in `MPI_Finalize`.
    pub fn run_with_losses<R>(self, program: impl Fn(&mut Engine, usize) -> R) -> Vec<Option<R>> {
        let (size, mut seeds) = (self.size as u32, Rng::with_seed(!self.seed));
        let network = Network::new(size, seeds.u64(..));
        let network = if self.has_shared_memory { network.with_slots(self.ranks_per_host as u32) } else { network };
        let engine = |me| {
            let mut placement = Placement::new(self.seed, me, size);
            placement.hosts = (0..self.size).map(|rank| self.host(rank) as u32).collect();
            (placement.is_crowded, placement.cores) = (self.is_crowded, if self.is_crowded { 2 } else { size });
            RefCell::new(Engine::new(network.link(PeerId(me)), placement, Limits::new(EAGER_LIMIT, size)))
        };
        let engines: Vec<_> = (0..size).map(engine).collect();
        let on = |event, me: usize| match event {
            Event::Killed => network.kill(PeerId(me as u32)),
            Event::Idle => _ = engines[me].borrow_mut().progress(),
        };
        let run = || scheduler::run(self.size, seeds.u64(..), |me| program(&mut engines[me].borrow_mut(), me), on);
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
            eprintln!("on {self:?}");
            resume_unwind(panic)
        })
    }
}

/// Makes progress until something holds that the ranks know without messages.
pub fn wait_until(engine: &mut Engine, holds: impl Fn() -> bool) {
    engine.wait_until(|_| Awaited::default(), |_| holds().then_some(()));
}

/// A barrier that sends nothing, for one use.
pub fn gather_at(engine: &mut Engine, arrived: &Cell<usize>, size: usize) {
    arrived.set(arrived.get() + 1);
    wait_until(engine, || arrived.get() == size);
}

mod tests {
    use rankwire_engine::{Party, SendMode, Tag};

    use super::*;
    use crate::{WORLD, buffer, party, source, windows};

    /// When each rank had each message and each ticket, and which it was.
    fn races(cluster: Cluster) -> Vec<Vec<(u128, u64)>> {
        let start = Virtual::now();
        cluster.run(|engine, me| {
            let mut seen = Vec::new();
            let mut note = |word| seen.push(((Virtual::now() - start).as_nanos(), word));
            for to in 0..cluster.size {
                engine.send(WORLD, party(to), Tag(0), SendMode::Standard, source(&[me as u64]))?;
            }
            for _ in 0..cluster.size {
                let mut sender = [0];
                engine.receive(WORLD, Party::Any, None, buffer(&mut sender))?;
                note(sender[0]);
            }
            let window = windows::allocate(engine, 2)?;
            (0..3).try_for_each(|_| windows::increment_under_lock(engine, window, 0).map(&mut note))?;
            engine.free_window(window).map(|()| seen)
        })
    }

    #[test]
    fn a_run_follows_from_its_seed() {
        for cluster in small_clusters().filter(|cluster| cluster.size == 5) {
            let first = races(cluster);
            assert_eq!(first, races(cluster), "{cluster:?}");
            assert_ne!(first, races(Cluster { seed: cluster.seed + 100, ..cluster }), "{cluster:?}");
        }
    }

    #[test]
    #[should_panic(expected = "ranks [0, 1] get nowhere")]
    fn a_run_that_gets_nowhere_fails() {
        Cluster::one_host(2).run(|engine, me| engine.receive(WORLD, party(1 - me), None, buffer(&mut [0])));
    }
}
