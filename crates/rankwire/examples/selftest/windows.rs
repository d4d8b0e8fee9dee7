//! Windows, under each kind of epoch.

use std::panic::{self, AssertUnwindSafe};

use rankwire::reduce::{Max, MaxLoc, Replace, Sum};
use rankwire::{Comm, ErrorKind, Result};

use crate::{Check, LONG, assert_fails, block, ring};

pub const CHECKS: &[Check] = &[
    active_epochs_move_blocks,
    padded_items_keep_their_fields,
    updates_are_atomic,
    locks_exclude,
    misuse_is_refused_and_leaves_the_window_usable,
    a_host_shares_items_in_place,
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
