//! Windows, under each kind of epoch.

use std::panic::{self, AssertUnwindSafe};

use rankwire::reduce::{Max, MaxLoc, Replace, Sum};
use rankwire::{Comm, ErrorKind, Result};

use crate::{Check, LONG, assert_fails, block, ring};

pub const CHECKS: &[Check] = &[
    active_epochs_move_blocks,
    a_flush_delivers_short_puts_before_the_fence,
    padded_items_keep_their_fields,
    updates_are_atomic,
    locks_exclude,
    misuse_is_refused_and_leaves_the_window_usable,
    a_host_shares_items_in_place,
    borrowed_items_come_back_changed,
    vectors_are_reached_only_while_attached,
    attached_items_outlast_a_dropped_window,
];

fn active_epochs_move_blocks(comm: &Comm) -> Result<()> {
    let (me, (before, after), group) = (comm.rank(), ring(comm), comm.group()?);
    let mut window = comm.allocate_window::<u64>(LONG + me)?;
    assert_eq!(window.length(after)?, LONG + after);
    let (sent, mut fetched) = (block(me, after, LONG), vec![0; LONG]);
    window.fence(|epoch| epoch.start_put(&sent, after, after))?;
    window.local(|items| assert_eq!(items, [vec![0; me], block(before, me, LONG)].concat()))?;
    let (origins, targets) = (group.include([before])?, group.include([after])?);
    window.exchange(&origins, &targets, |epoch| epoch.start_get(&mut fetched, after, after))?;
    assert_eq!(fetched, sent);
    window.free()
}

fn a_flush_delivers_short_puts_before_the_fence(comm: &Comm) -> Result<()> {
    let (me, (before, after), mut found) = (comm.rank(), ring(comm), [0]);
    comm.allocate_window::<usize>(1)?.fence(|epoch| {
        epoch.put(&[me + 1], after, 0)?;
        epoch.flush()?;
        comm.barrier()?;
        epoch.get(&mut found, me, 0)
    })?;
    assert_eq!(found, [before + 1]);
    Ok(())
}

fn padded_items_keep_their_fields(comm: &Comm) -> Result<()> {
    let mut window = comm.allocate_window::<(f64, i32)>(2)?;
    let own = [(comm.rank() as f64, comm.rank() as i32), (1.0, comm.rank() as i32)];
    window.fence(|epoch| epoch.accumulate(&own, 0, 0, MaxLoc))?;
    let (mut best, last) = ([(0.0, 0); 2], comm.size() - 1);
    window.lock_shared(0, |epoch| epoch.get(&mut best, 0, 0))?;
    assert_eq!(best, [(last as f64, last as i32), (1.0, 0)]);
    Ok(())
}

fn updates_are_atomic(comm: &Comm) -> Result<()> {
    const ROUNDS: i64 = 20;
    let (mut window, all) = (comm.allocate_window::<i64>(4)?, ROUNDS * comm.size() as i64);
    let draw = |epoch: &rankwire::Epoch<i64>| {
        epoch.accumulate(&[0, 2], 0, 0, Sum)?;
        let mut seen = epoch.load(0, 2)?;
        while let found = epoch.compare_and_swap(seen, seen + 3, 0, 2)?
            && found != seen
        {
            seen = found;
        }
        epoch.fetch_and_op(1, 0, 0, Sum)
    };
    let tickets = window.lock_all(|epoch| (0..ROUNDS).map(|_| draw(epoch)).collect::<Result<Vec<_>>>())?;
    let mut drawn = comm.all_gather(&tickets)?;
    drawn.sort_unstable();
    assert_eq!(drawn, Vec::from_iter(0..all));
    window.lock(0, |epoch| {
        epoch.accumulate(&[-5], 0, 3, Replace)?;
        assert_eq!(epoch.get_accumulate(&[0; 4], 0, 0, Max)?, [all, 2 * all, 3 * all, -5]);
        Ok(())
    })
}

fn locks_exclude(comm: &Comm) -> Result<()> {
    let mut window = comm.allocate_window::<usize>(1)?;
    for _ in 0..10 {
        window.lock(0, |epoch| {
            let mut count = [0];
            epoch.get(&mut count, 0, 0)?;
            epoch.put(&[count[0] + 1], 0, 0)?;
            epoch.flush()
        })?;
        window.local(|items| items[0] += 1)?;
    }
    comm.barrier()?;
    assert_eq!(window.local(|items| items[0])?, if comm.rank() == 0 { 10 * comm.size() + 10 } else { 10 });
    Ok(())
}

fn misuse_is_refused_and_leaves_the_window_usable(comm: &Comm) -> Result<()> {
    assert_fails(comm.allocate_window::<u64>(usize::MAX), ErrorKind::OutOfMemory);
    let mut window = comm.allocate_window::<u8>(4)?;
    for index in [3, 5, i64::MAX as usize, usize::MAX] {
        assert_fails(window.fence(|epoch| epoch.put(&[1, 2], 0, index)), ErrorKind::Window);
    }
    assert_fails(window.lock(comm.size(), |_| Ok(())), ErrorKind::Rank);
    if comm.size() > 1 {
        assert_fails(window.lock(0, |epoch| epoch.put(&[1], 1, 0)), ErrorKind::Window);
    }
    let unwind = || window.lock::<()>(0, |_| panic::resume_unwind(Box::new(())));
    assert!(panic::catch_unwind(AssertUnwindSafe(unwind)).is_err());
    window.local(|items| assert_eq!(items, [0; 4]))
}

fn a_host_shares_items_in_place(comm: &Comm) -> Result<()> {
    let host = comm.split_by_host()?;
    let mut window = host.allocate_shared_window::<usize>(3)?;
    window.write(0, |items| items[2] += host.rank() + 1)?;
    host.barrier()?;
    assert_eq!(window.read(0, <[usize]>::to_vec)?, [0, 0, host.size() * (host.size() + 1) / 2]);
    window.free()
}

fn borrowed_items_come_back_changed(comm: &Comm) -> Result<()> {
    let (me, (before, after)) = (comm.rank(), ring(comm));
    let mut items = [vec![7], vec![0; LONG]].concat();
    let failed = comm.with_window(&mut items, |window| {
        window.local(|items| items[0] += 1)?;
        // Nothing but the end of the scope waits for these.
        window.lock(after, |epoch| epoch.put(&block(me, after, LONG), after, 1))?;
        window.lock_shared(0, |epoch| epoch.accumulate(&[10], 0, 0, Sum))?;
        window.lock(after, |epoch| epoch.put(&[1], after, LONG + 1))
    });
    assert_fails(failed, ErrorKind::Window);
    assert_eq!(items[0], if me == 0 { 8 + 10 * comm.size() as u64 } else { 8 });
    assert_eq!(items[1..], block(before, me, LONG));
    comm.with_window::<u8, _>(&mut [], |window| window.fence(|_| Ok(())))
}

fn vectors_are_reached_only_while_attached(comm: &Comm) -> Result<()> {
    let (me, (before, after)) = (comm.rank() as u8, ring(comm));
    // Their addresses are seldom multiples of an item's size.
    let mut window = comm.dynamic_window::<[u8; 7]>()?;
    let own = (0..4).map(|length| window.attach(vec![[me; 7]; length])).collect::<Result<Vec<_>>>()?;
    let ahead = &comm.all_gather(&own)?[4 * after..][..4];
    window.fence(|epoch| (1..4).try_for_each(|last| epoch.put(&[[me + 100; 7]], after, ahead[last] + last - 1)))?;
    window.local(own[1], |items| assert_eq!(items, [[before as u8 + 100; 7]]))?;
    assert_eq!(window.detach(own[3])?, [[me; 7], [me; 7], [before as u8 + 100; 7]]);
    assert!(window.detach(own[0])?.is_empty());
    assert_fails(window.detach(own[3]), ErrorKind::Window);
    assert_fails(window.local(own[2] + 1, |_| ()), ErrorKind::Window);
    comm.barrier()?;
    for index in [ahead[3], ahead[0], ahead[2] + 2, 0, usize::MAX] {
        assert_fails(window.lock(after, |epoch| epoch.put(&[[0; 7]], after, index)), ErrorKind::Window);
    }
    window.free()
}

fn attached_items_outlast_a_dropped_window(comm: &Comm) -> Result<()> {
    let mut window = comm.dynamic_window::<u64>()?;
    let first = comm.all_gather(&window.attach(block(comm.rank(), 0, LONG))?)?[0];
    let window = (comm.rank() > 0).then_some(window);
    comm.barrier()?;
    let (Some(mut window), mut fetched) = (window, vec![0; LONG]) else { return Ok(()) };
    window.lock_shared(0, |epoch| epoch.get(&mut fetched, 0, first))?;
    assert_eq!(fetched, block(0, 0, LONG));
    Ok(())
}
