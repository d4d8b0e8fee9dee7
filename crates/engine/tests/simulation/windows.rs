//! Window synchronization, with ranks that reach each other by shared memory, by messages, or both.

use std::cell::Cell;
use std::ops::Range;

use fastrand::Rng;
use rankwire_datatype::{Operation, Primitive};
use rankwire_engine::{Buffer, Items, Lock, Result, SendMode, Tag, Target, Update, WindowId, WindowMemory};

use crate::cluster::{Cluster, Engine, clusters, gather_at, small_clusters, wait_until};
use crate::construction::group_of;
use crate::oracle::barrier;
use crate::scheduler::dawdle;
use crate::{WORLD, buffer, party, rank, source};

/// The words of each rank's part. Puts to the first three blocks are short enough to ride in a fence's note.
const BLOCKS: [Range<usize>; 5] = [0..1, 1..2, 2..5, 5..25, 25..125];
const WORDS: usize = 125;

pub fn allocate(engine: &mut Engine, words: usize) -> Result<WindowId> {
    unsafe { engine.create_window(WORLD, WindowMemory::Allocated { size: 8 * words, alignment: 8 }, 8) }
}

pub fn target(window: WindowId, owner: usize, words: &Range<usize>) -> Target<'static> {
    Target { window, rank: rank(owner), displacement: words.start as i64, items: Items::Bytes(8 * words.len()) }
}

/// Loads from this rank's part.
pub fn load(engine: &mut Engine, window: WindowId, words: &Range<usize>) -> Result<Vec<u64>> {
    let me = engine.rank(WORLD)?;
    let base = engine.window_part(window, me)?.base.unwrap().cast::<u64>();
    Ok(words.clone().map(|at| unsafe { base.add(at).read() }).collect())
}

fn add() -> Update {
    Update::new(Operation::Sum, Primitive::UInt64).unwrap()
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Put,
    Get,
    Add,
}

struct Access {
    kind: Kind,
    origin: usize,
    owner: usize,
    block: Range<usize>,
    /// What is put or added, or what a get must find.
    words: Vec<u64>,
}

/// Accesses that do not conflict, and each rank's memory after them.
struct Epoch {
    accesses: Vec<Access>,
    memory: Vec<Vec<u64>>,
}

/// The first half have only a few short puts, since any other access stops fences from carrying puts for a while.
fn random_epochs(size: usize, count: usize, rng: &mut Rng) -> Vec<Epoch> {
    let mut memory = vec![vec![0u64; WORDS]; size];
    let epoch = |number| {
        let (is_short, mut accesses) = (number < count / 2, Vec::new());
        let blocks = if is_short { &BLOCKS[..2] } else { &BLOCKS };
        for (owner, block) in (0..size).flat_map(|owner| blocks.iter().map(move |block| (owner, block))) {
            let kind = if is_short { Kind::Put } else { [Kind::Put, Kind::Get, Kind::Add][rng.usize(..3)] };
            for _ in 0..rng.usize(..if kind == Kind::Put { 2 } else { 4 }) {
                let there = &mut memory[owner][block.clone()];
                let mut words: Vec<u64> = block.clone().map(|_| rng.u64(..)).collect();
                match kind {
                    Kind::Put => there.copy_from_slice(&words),
                    Kind::Get => words.copy_from_slice(there),
                    Kind::Add => there.iter_mut().zip(&words).for_each(|(sum, &word)| *sum = sum.wrapping_add(word)),
                }
                accesses.push(Access { kind, origin: rng.usize(..size), owner, block: block.clone(), words });
            }
        }
        Epoch { accesses, memory: memory.clone() }
    };
    (0..count).map(epoch).collect()
}

impl Epoch {
    /// The ranks that `origin` accesses, in order.
    fn owners(&self, origin: usize) -> Vec<usize> {
        let mut owners = Vec::from_iter(self.accesses.iter().filter(|it| it.origin == origin).map(|it| it.owner));
        owners.dedup();
        owners
    }

    /// Makes this rank's accesses to `owners`, which `complete` must complete at the origin.
    fn access(
        &self,
        engine: &mut Engine,
        window: WindowId,
        owners: &[usize],
        complete: impl FnOnce(&mut Engine) -> Result<()>,
    ) -> Result<()> {
        let me = engine.rank(WORLD)?.0 as usize;
        let mut made = Vec::new();
        for access in self.accesses.iter().filter(|it| it.origin == me && owners.contains(&it.owner)) {
            let mut words = if access.kind == Kind::Get { vec![!0; access.words.len()] } else { access.words.clone() };
            let (origin, target) = (buffer(&mut words), target(window, access.owner, &access.block));
            match access.kind {
                Kind::Put => engine.put(origin, target),
                Kind::Get => engine.get(origin, target),
                Kind::Add => engine.update(add(), origin, None, target),
            }?;
            made.push((access, words));
        }
        dawdle();
        complete(engine)?;
        for (access, words) in &mut made {
            assert_eq!(*words, access.words);
            words.fill(0);
        }
        Ok(())
    }
}

/// `perform` must leave this rank's part complete. Other ranks may be in the next epoch by then, so what that writes is
/// not looked at.
fn check_epochs(perform: impl Fn(&mut Engine, WindowId, usize, &Epoch) -> Result<()>, opens_with_fence: bool) {
    for cluster in clusters() {
        let epochs = random_epochs(cluster.size, if cluster.size > 8 { 2 } else { 8 }, &mut cluster.rng());
        let mut given = vec![[0u64; WORDS]; cluster.size];
        let given = given.as_mut_ptr();
        cluster.run(|engine, me| {
            let memory = match cluster {
                Cluster { has_shared_memory: false, .. } => {
                    WindowMemory::Given { base: given.wrapping_add(me).cast(), size: 8 * WORDS }
                }
                _ => WindowMemory::Allocated { size: 8 * WORDS, alignment: 8 },
            };
            let window = unsafe { engine.create_window(WORLD, memory, 8) }?;
            if opens_with_fence {
                engine.fence(window, false)?;
            }
            for (number, epoch) in epochs.iter().enumerate() {
                dawdle();
                perform(engine, window, me, epoch)?;
                let next = epochs.get(number + 1).map_or(&[][..], |next| &next.accesses);
                let is_written =
                    |block| next.iter().any(|it| (it.owner, &it.block) == (me, block) && it.kind != Kind::Get);
                for block in BLOCKS.iter().filter(|&block| !is_written(block)) {
                    assert_eq!(load(engine, window, block)?, epoch.memory[me][block.clone()], "epoch {number}");
                }
            }
            engine.free_window(window)
        });
    }
}

#[test]
fn a_fence_completes_every_access() {
    check_epochs(
        |engine, window, me, epoch| epoch.access(engine, window, &epoch.owners(me), |it| it.fence(window, false)),
        true,
    );
}

#[test]
fn post_start_complete_and_wait_complete_every_access() {
    let perform = |engine: &mut Engine, window, me, epoch: &Epoch| {
        let origins = Vec::from_iter((0..epoch.memory.len()).filter(|&origin| epoch.owners(origin).contains(&me)));
        let (origins, owners) = (group_of(engine, &origins)?, group_of(engine, &epoch.owners(me))?);
        engine.post(window, &origins)?;
        engine.start_access(window, &owners)?;
        epoch.access(engine, window, &epoch.owners(me), |engine| engine.complete_access(window))?;
        engine.await_origins(window)
    };
    check_epochs(perform, false);
}

#[test]
fn an_unlock_completes_every_access() {
    let perform = |engine: &mut Engine, window, me: usize, epoch: &Epoch| {
        for owner in epoch.owners(me) {
            engine.lock(window, rank(owner), Some([Lock::Shared, Lock::Exclusive][(me + owner) % 2]))?;
            epoch.access(engine, window, &[owner], |engine| engine.unlock(window, rank(owner)))?;
        }
        barrier(engine, WORLD).and_then(|()| engine.sync_window(window))
    };
    check_epochs(perform, false);
}

#[test]
fn a_local_flush_frees_the_buffers_and_unlocking_all_completes_every_access() {
    let perform = |engine: &mut Engine, window, me: usize, epoch: &Epoch| {
        engine.lock_all(window, me.is_multiple_of(4))?;
        epoch.access(engine, window, &epoch.owners(me), |engine| engine.flush(window, None, false))?;
        engine.unlock_all(window)?;
        barrier(engine, WORLD).and_then(|()| engine.sync_window(window))
    };
    check_epochs(perform, false);
}

/// The test reads the target's memory itself, as a message that said so would wait behind the put.
#[test]
fn a_flushed_put_is_in_the_memory_of_its_target() {
    for cluster in small_clusters() {
        let bases = vec![Cell::new(std::ptr::null_mut::<u64>()); cluster.size];
        cluster.run(|engine, me| {
            let (window, next) = (allocate(engine, WORDS)?, (me + 1) % cluster.size);
            bases[me].set(engine.window_part(window, rank(me))?.base.unwrap().cast());
            barrier(engine, WORLD)?;
            engine.lock_all(window, true)?;
            for (block, flushed) in BLOCKS.iter().zip([Some(rank(next)), None].into_iter().cycle()) {
                let words = vec![(me + block.end) as u64; block.len()];
                engine.put(source(&words), target(window, next, block))?;
                engine.flush(window, flushed, true)?;
                assert_eq!(
                    unsafe { std::slice::from_raw_parts(bases[next].get().add(block.start), block.len()) },
                    words
                );
            }
            engine.unlock_all(window).and_then(|()| engine.free_window(window))
        });
    }
}

/// Adds 1 to the first two words of `owner`, slowly and with no atomics, and returns what they held.
pub fn increment_under_lock(engine: &mut Engine, window: WindowId, owner: usize) -> Result<u64> {
    let mut old = [0];
    engine.lock(window, rank(owner), Some(Lock::Exclusive))?;
    engine.get(buffer(&mut old), target(window, owner, &(0..1)))?;
    engine.flush(window, Some(rank(owner)), true)?;
    let new = [old[0] + 1];
    for word in [0..1, 1..2] {
        dawdle();
        engine.put(source(&new), target(window, owner, &word))?;
    }
    engine.unlock(window, rank(owner)).map(|()| old[0])
}

fn assert_each_number_once(mut numbers: Vec<u64>, cluster: Cluster) {
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..numbers.len() as u64), "{cluster:?}");
}

#[test]
fn an_exclusive_lock_keeps_out_writers_and_readers() {
    for cluster in clusters() {
        let (owner, rounds) = (cluster.rng().usize(..cluster.size), if cluster.size > 8 { 1 } else { 3 });
        let counts = cluster.run(|engine, _| {
            let (window, mut counts) = (allocate(engine, 2)?, Vec::new());
            for _ in 0..rounds {
                counts.push(increment_under_lock(engine, window, owner)?);
                let mut both = [0, 1];
                engine.lock(window, rank(owner), Some(Lock::Shared))?;
                engine.get(buffer(&mut both), target(window, owner, &(0..2)))?;
                engine.unlock(window, rank(owner))?;
                assert_eq!(both[0], both[1]);
            }
            engine.free_window(window).map(|()| counts)
        });
        assert_each_number_once(counts.concat(), cluster);
    }
}

#[test]
fn all_hold_a_shared_lock_at_once_and_draw_different_tickets() {
    for cluster in clusters() {
        let owner = cluster.rng().usize(..cluster.size);
        let tickets = cluster.run(|engine, _| {
            let (window, mut tickets) = (allocate(engine, 1)?, [0; 4]);
            engine.lock(window, rank(owner), Some(Lock::Shared))?;
            barrier(engine, WORLD)?;
            for ticket in tickets.chunks_mut(1) {
                dawdle();
                engine.update(add(), source(&[1]), Some(buffer(ticket)), target(window, owner, &(0..1)))?;
            }
            engine.unlock(window, rank(owner))?;
            assert!(tickets.is_sorted());
            engine.free_window(window).map(|()| tickets)
        });
        assert_each_number_once(tickets.concat(), cluster);
    }
}

/// Writers go on for long enough to let their announcements stand, so readers lock both the whole and each rank.
#[test]
fn an_exclusive_lock_keeps_out_an_epoch_on_all() {
    for cluster in small_clusters() {
        let owner = cluster.rng().usize(..cluster.size);
        let counts = cluster.run(|engine, me| {
            let (window, mut counts) = (allocate(engine, 2)?, Vec::new());
            for round in 0..12 {
                dawdle();
                if me == cluster.size - 1 || (me + round) % 4 == 0 {
                    counts.push(increment_under_lock(engine, window, owner)?);
                    continue;
                }
                let (mut first, mut second) = ([0, 1], [2, 3]);
                engine.lock_all(window, true)?;
                engine.get(buffer(&mut first), target(window, owner, &(0..2)))?;
                engine.flush(window, None, true)?;
                dawdle();
                engine.get(buffer(&mut second), target(window, owner, &(0..2)))?;
                engine.unlock_all(window)?;
                assert_eq!([first, second], [[first[0]; 2]; 2]);
            }
            engine.free_window(window).map(|()| counts)
        });
        assert_each_number_once(counts.concat(), cluster);
    }
}

/// With locks taken only at the first access, the second rank would get its lock, and each would wait for the other.
#[test]
fn an_epoch_on_all_holds_the_locks_of_ranks_that_it_has_not_accessed() {
    for cluster in small_clusters() {
        let (holder, owner) = (cluster.size - 1, cluster.rng().usize(..cluster.size));
        cluster.run(|engine, me| {
            let window = allocate(engine, 1)?;
            if me == holder {
                engine.lock_all(window, true)?;
            }
            barrier(engine, WORLD)?;
            if me == holder {
                (0..5).for_each(|_| dawdle());
                engine.put(source(&[7]), target(window, owner, &(0..1)))?;
                engine.flush(window, None, true)?;
                engine.send(WORLD, party(holder - 1), Tag(0), SendMode::Standard, Buffer::default())?;
                engine.unlock_all(window)?;
            } else if me == holder - 1 {
                let mut found = [0];
                engine.lock(window, rank(owner), Some(Lock::Exclusive))?;
                engine.get(buffer(&mut found), target(window, owner, &(0..1)))?;
                engine.receive(WORLD, party(holder), None, Buffer::default())?;
                engine.unlock(window, rank(owner))?;
                assert_eq!(found, [7]);
            }
            engine.free_window(window)
        });
    }
}

/// The ranks that are not needed make no progress meanwhile, so a message to one would go unanswered.
#[test]
fn an_epoch_on_all_needs_only_its_targets_and_the_first_rank() {
    let (cluster, is_over) = (Cluster { has_shared_memory: false, ..Cluster::one_host(8) }, Cell::new(false));
    let arrived = Cell::new(0);
    cluster.run(|engine, me| {
        let window = allocate(engine, 2)?;
        increment_under_lock(engine, window, me)?;
        gather_at(engine, &arrived, cluster.size);
        match me {
            0 | 5 => wait_until(engine, || is_over.get()),
            3 => {
                engine.lock_all(window, true)?;
                engine.put(source(&[9]), target(window, 5, &(0..1)))?;
                engine.flush(window, None, true)?;
                engine.unlock_all(window)?;
                is_over.set(true);
            }
            _ => {
                while !is_over.get() {
                    dawdle();
                }
            }
        }
        assert_eq!(load(engine, window, &(0..1))?, [if me == 5 { 9 } else { 1 }]);
        engine.free_window(window)
    });
}
