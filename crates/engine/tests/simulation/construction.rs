//! The calls that make and free communicators.

use std::collections::VecDeque;

use rankwire_datatype::{Kernel, Operation, Primitive};
use rankwire_engine::{Blocks, Collective, CommId, ErrorClass, Group, Operands, Party, Result, Tag};

use crate::cluster::{Cluster, Engine, clusters};
use crate::oracle::{allreduce, barrier};
use crate::scheduler::dawdle;
use crate::{WORLD, buffer, party, rank, source};

pub fn group_of(engine: &Engine, members: &[usize]) -> Result<Group> {
    engine.group(WORLD)?.include(members.iter().copied().map(rank))
}

/// Checks that `comm` joins `local` to `remote`, which are ranks of the job. In an intracommunicator they are equal.
pub fn check_groups(engine: &Engine, comm: CommId, local: &[usize], remote: &[usize]) -> Result<()> {
    let me = engine.rank(WORLD)?.0 as usize;
    assert_eq!((local[engine.rank(comm)?.0 as usize], engine.size(comm)?), (me, local.len() as u32));
    let job = engine.group(WORLD)?;
    let in_job = |group: Group| -> Vec<usize> {
        (0..group.size() as usize).map(|at| group.translate(rank(at), &job).unwrap().unwrap().0 as usize).collect()
    };
    assert_eq!(in_job(engine.group(comm)?), local);
    assert_eq!(engine.remote_group(comm)?.map(in_job).as_deref(), (local != remote).then_some(remote));
    Ok(())
}

/// The same, and that a collective finds them so.
fn check_members(engine: &mut Engine, comm: CommId, local: &[usize], remote: &[usize]) -> Result<()> {
    check_groups(engine, comm, local, remote)?;
    let (own, mut all) = ([engine.rank(WORLD)?.0.into()], vec![0; remote.len()]);
    let operands =
        Operands { send: Blocks::One(source(&own)), receive: Blocks::One(buffer(&mut all)), reduction: None };
    engine.collective(comm, &Collective::Allgather { send: 8, receive: 8, in_place: false }, operands)?;
    assert_eq!(all, Vec::from_iter(remote.iter().map(|&member| member as u64)));
    Ok(())
}

/// The same for an intracommunicator, and by a message round the ring too.
fn check(engine: &mut Engine, comm: CommId, members: &[usize]) -> Result<()> {
    check_members(engine, comm, members, members)?;
    let (at, size) = (engine.rank(comm)?.0 as usize, members.len());
    let (before, mut word) = ((at + size - 1) % size, [members[at] as u64]);
    let done = engine.exchange(comm, (party((at + 1) % size), Tag(0), None), (Party::Any, None, buffer(&mut word)))?;
    assert_eq!((done.into_result()?.source, word), (party(before), [members[before] as u64]));
    barrier(engine, comm)
}

/// Leaves the ranks with different numbers of communicators, so that they choose different contexts from now on.
pub fn diverge(engine: &mut Engine, me: usize) -> Result<()> {
    (0..me % 3).try_for_each(|_| engine.duplicate(CommId::SELF).map(drop))
}

/// The ranks in a random order, cut into two groups that are not empty.
fn two_groups(cluster: Cluster) -> [Vec<usize>; 2] {
    let (mut rng, mut ranks) = (cluster.rng(), Vec::from_iter(0..cluster.size));
    rng.shuffle(&mut ranks);
    [ranks.split_off(rng.usize(1..cluster.size)), ranks]
}

/// Joins the two groups, whose last ranks lead them.
pub fn join(engine: &mut Engine, local: &[usize], remote: &[usize]) -> Result<CommId> {
    let group = group_of(engine, local)?;
    let (own, leader) = (engine.create(WORLD, &group)?.unwrap(), rank(local.len() - 1));
    let bridge = engine.bridge(own, leader, WORLD, rank(remote[remote.len() - 1]), Tag(5))?;
    let inter = engine.create_inter_within_job(own, leader, &bridge)?.unwrap();
    engine.free_communicator(own).map(|()| inter)
}

#[test]
fn a_duplicate_has_the_same_members_and_its_own_messages() {
    for cluster in clusters() {
        let everyone = Vec::from_iter(0..cluster.size);
        cluster.run(|engine, me| {
            let stray = engine.start_receive(WORLD, Party::Any, None, buffer(&mut []))?;
            let first = engine.duplicate(WORLD)?;
            diverge(engine, me)?;
            let second = engine.duplicate(first)?;
            check(engine, first, &everyone)?;
            engine.free_communicator(first)?;
            check(engine, second, &everyone)?;
            assert_eq!(engine.size(first).unwrap_err().class(), ErrorClass::Comm);
            engine.cancel(stray)?;
            assert!(engine.wait(stray)?.status.cancelled);
            Ok(())
        });
    }
}

#[test]
fn splits_order_each_color_by_key_and_then_by_rank() {
    for cluster in clusters() {
        let mut rng = cluster.rng();
        let mut choice = |_| ((rng.u8(..6) > 0).then(|| rng.u32(..2)), rng.i32(-2..2));
        let levels: [Vec<_>; 3] = [(); 3].map(|()| (0..cluster.size).map(&mut choice).collect());
        cluster.run(|engine, me| {
            let (mut comm, mut members) = (WORLD, Vec::from_iter(0..cluster.size));
            for choices in &levels {
                let (color, key) = choices[me];
                dawdle();
                let made = engine.split(comm, color, key)?;
                assert_eq!(made.is_some(), color.is_some());
                let Some(made) = made else { break };
                members.retain(|&member| choices[member].0 == color);
                members.sort_by_key(|&member| choices[member].1);
                check(engine, made, &members)?;
                comm = made;
            }
            Ok(())
        });
    }
}

#[test]
fn a_split_by_host_gathers_the_ranks_of_each() {
    for cluster in clusters() {
        cluster.run(|engine, me| {
            let comm = engine.split_by_host(WORLD, true, -(me as i32))?.unwrap();
            let neighbors = (0..cluster.size).rev().filter(|&other| cluster.host(other) == cluster.host(me));
            check(engine, comm, &Vec::from_iter(neighbors))
        });
    }
}

#[test]
fn a_group_becomes_a_communicator_with_and_without_the_other_ranks() {
    for cluster in clusters() {
        let groups = two_groups(cluster);
        cluster.run(|engine, me| {
            diverge(engine, me)?;
            let (first, own) = (group_of(engine, &groups[0])?, &groups[usize::from(groups[1].contains(&me))]);
            let made = engine.create(WORLD, &first)?;
            assert_eq!(made.is_some(), groups[0].contains(&me));
            made.map_or(Ok(()), |comm| check(engine, comm, own))?;

            // Both groups at once, under one tag.
            let group = group_of(engine, own)?;
            dawdle();
            let comm = engine.create_among(WORLD, &group, Tag(3))?.unwrap();
            check(engine, comm, own)
        });
    }
}

#[test]
fn an_intercommunicator_is_made_duplicated_split_and_merged() {
    for cluster in clusters() {
        let groups = two_groups(cluster);
        cluster.run(|engine, me| {
            let side = usize::from(groups[1].contains(&me));
            let (local, remote) = (&groups[side], &groups[1 - side]);
            diverge(engine, me)?;
            let inter = join(engine, local, remote)?;
            check_members(engine, inter, local, remote)?;
            let copy = engine.duplicate(inter)?;
            engine.free_communicator(inter)?;

            let color = |member: usize| member as u32 % 2;
            let [near, far] =
                [local, remote].map(|all| Vec::from_iter(all.iter().copied().filter(|&it| color(it) == color(me))));
            let part = engine.split(copy, Some(color(me)), 0)?;
            assert_eq!(part.is_some(), !far.is_empty());
            part.map_or(Ok(()), |part| check_members(engine, part, &near, &far))?;

            for high in [0, 1] {
                let merged = engine.merge(copy, side == high)?;
                check(engine, merged, &[&groups[1 - high][..], &groups[high]].concat())?;
            }
            Ok(())
        });
    }
}

#[test]
fn slots_that_are_used_again_mix_no_notes() {
    let sum = Kernel::new(Operation::Sum, Primitive::Double).unwrap();
    for cluster in [Cluster::one_host(5), Cluster { ranks_per_host: 3, ..Cluster::one_host(5) }] {
        cluster.run(|engine, me| {
            let mut live = VecDeque::new();
            // More rounds than a process has slots.
            for round in 0..150 {
                let (comm, mut words) = (engine.duplicate(WORLD)?, [f64::from(round + me as u32).to_bits()]);
                let (shape, operands) = allreduce(sum, None, &mut words);
                engine.collective(comm, &shape, operands)?;
                assert_eq!(words, [f64::from(5 * round + 10).to_bits()]);
                // Each rank frees them at another time.
                live.push_back(comm);
                if live.len() > 2 * me {
                    engine.free_communicator(live.pop_front().unwrap())?;
                }
            }
            Ok(())
        });
    }
}

#[test]
fn communicators_work_when_some_ranks_have_run_out_of_slots() {
    let cluster = Cluster::one_host(3);
    cluster.run(|engine, _| {
        let pair = group_of(engine, &[2, 0])?;
        for _ in 0..40 {
            let made = engine.create(WORLD, &pair)?;
            made.map_or(Ok(()), |comm| check(engine, comm, &[2, 0]))?;
            let copy = engine.duplicate(WORLD)?;
            check(engine, copy, &[0, 1, 2])?;
        }
        Ok(())
    });
}
