//! Nonblocking, persistent and partitioned operations, and what becomes of them when they are let go.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use rankwire::reduce::Sum;
use rankwire::{Any, Comm, Error, ErrorKind, Result, op};

use crate::{Check, LONG, assert_fails, block, ring};

pub const CHECKS: &[Check] = &[
    the_wait_family_finds_what_is_complete,
    a_cancelled_or_dropped_receive_takes_nothing,
    a_dropped_send_is_delivered_and_then_freed,
    a_scope_waits_for_what_was_dropped_or_forgotten,
    a_scope_reports_the_error_of_a_dropped_request,
    a_scope_that_fails_or_panics_cancels,
    persistent_messages_follow_their_buffers,
    persistent_collectives_keep_their_shape,
    partitions_arrive_one_by_one,
    requests_may_be_pending_at_finalize,
];

fn the_wait_family_finds_what_is_complete(comm: &Comm) -> Result<()> {
    let started = (0..3).map(|value| comm.start_generalized(value)).collect::<Result<Vec<_>>>()?;
    let (mut requests, mut completers): (Vec<_>, Vec<_>) = started.into_iter().unzip();
    assert_eq!((rankwire::test_any(&requests)?, rankwire::test_some(&requests)?), (None, vec![]));
    completers.remove(2).complete();
    assert_eq!((rankwire::wait_any(&requests)?, requests[1].test()?, requests[2].test()?), (Some(2), false, true));
    completers.remove(0).complete();
    assert_eq!(rankwire::wait_some(&requests)?, [0, 2]);
    assert!(!rankwire::test_all(&requests)?);
    drop(completers);
    assert!(rankwire::test_all(&requests)?);
    assert_eq!(Vec::from_iter(rankwire::wait_all(requests.drain(..))?.iter().map(|done| done.0)), [0, 1, 2]);
    assert_eq!(rankwire::wait_any(&requests)?, None);
    Ok(())
}

fn a_cancelled_or_dropped_receive_takes_nothing(comm: &Comm) -> Result<()> {
    let cancelled = comm.start(op::receive(Box::new(1u8), Any, Any))?;
    cancelled.cancel()?;
    let (buffer, status) = cancelled.wait()?;
    assert_eq!((*buffer, status.is_cancelled()), (1, true));
    drop(comm.start(op::receive(vec![0u8], Any, Any))?);
    let mut received = 0u8;
    comm.send_receive(&2u8, comm.rank(), &mut received, comm.rank(), 0)?;
    assert_eq!(received, 2);
    Ok(())
}

fn a_dropped_send_is_delivered_and_then_freed(comm: &Comm) -> Result<()> {
    let (me, (previous, next)) = (comm.rank(), ring(comm));
    let items: Arc<[u64]> = block(me, next, LONG).into();
    for _ in 0..16 {
        drop(comm.start(op::send_synchronous(Arc::clone(&items), next, 0))?);
        assert_eq!(comm.receive_vec::<u64>(previous, 0)?.0, block(previous, me, LONG));
        comm.barrier()?;
    }
    assert!(Arc::strong_count(&items) < 8);
    Ok(())
}

fn a_scope_waits_for_what_was_dropped_or_forgotten(comm: &Comm) -> Result<()> {
    let (me, (previous, next)) = (comm.rank(), ring(comm));
    let (mut long, mut short) = (vec![0; LONG], [0; 100]);
    comm.scope(|scope| {
        std::mem::forget(scope.start(op::receive(&mut long, previous, 100))?);
        scope.add(op::send(block(me, next, LONG), next, 100))?;
        for (tag, slot) in (0..).zip(&mut short) {
            scope.add(op::receive(slot, previous, tag))?;
            scope.start(op::send(Box::new(tag), next, tag))?.wait()?;
        }
        Ok(())
    })?;
    assert_eq!((long, short.to_vec()), (block(previous, me, LONG), Vec::from_iter(0..100u32)));
    Ok(())
}

fn a_scope_reports_the_error_of_a_dropped_request(comm: &Comm) -> Result<()> {
    let mut room = 0u8;
    let outcome = comm.scope(|scope| {
        scope.add(op::send("too long", comm.rank(), 0))?;
        scope.start(op::receive(&mut room, comm.rank(), 0)).map(drop)
    });
    assert_fails(outcome, ErrorKind::Truncated);
    Ok(())
}

fn a_scope_that_fails_or_panics_cancels(comm: &Comm) -> Result<()> {
    let ((previous, next), mut room) = (ring(comm), 0u8);
    let mut leave = |way: fn() -> Result<()>| {
        comm.scope(|scope| {
            std::mem::forget(scope.start(op::receive(&mut room, previous, 0))?);
            way()
        })
    };
    assert_fails(leave(|| Err(Error::other("early"))), ErrorKind::Other);
    assert!(panic::catch_unwind(AssertUnwindSafe(|| leave(|| panic::resume_unwind(Box::new(()))))).is_err());
    let unmatched = comm.scope(|scope| {
        scope.add(op::send_synchronous("never received", next, 1))?;
        comm.send("", comm.size(), 0)
    });
    assert_fails(unmatched, ErrorKind::Rank);
    comm.barrier()?;
    let mut later = 0u8;
    comm.send_receive(&5u8, next, &mut later, previous, 0)?;
    assert_eq!((room, later), (0, 5));
    Ok(())
}

fn persistent_messages_follow_their_buffers(comm: &Comm) -> Result<()> {
    let (me, (previous, next)) = (comm.rank(), ring(comm));
    let (mut send, mut room) = (comm.prepare(op::send(Vec::new(), next, 0))?, vec![0; LONG]);
    comm.scope(|scope| {
        let mut receive = scope.prepare(op::receive(&mut room, previous, 0))?;
        for count in [1, LONG, 2] {
            *send.buffers()? = block(me, count % 3, count);
            receive.start()?;
            assert_fails(receive.start(), ErrorKind::Request);
            assert_fails(receive.buffers(), ErrorKind::Request);
            send.start()?;
            assert_eq!(receive.wait()?.count::<u64>(), Some(count));
            assert_eq!(receive.buffers()?[..count], block(previous, count % 3, count));
            send.wait()?;
        }
        *send.buffers()? = vec![77];
        send.start().and(receive.start())
    })?;
    assert_eq!((room[0], send.into_buffers()?), (77, vec![77]));
    assert_fails(comm.prepare(op::send_receive_in_place(vec![0u8], 0, 0, 0, 0)), ErrorKind::Request);
    Ok(())
}

fn persistent_collectives_keep_their_shape(comm: &Comm) -> Result<()> {
    let mut sum = comm.prepare(op::all_reduce_in_place(vec![0; 2], Sum))?;
    for round in 0..3 {
        *sum.buffers()? = vec![round, comm.rank()];
        sum.start()?;
        sum.wait()?;
        assert_eq!(*sum.buffers()?, [round * comm.size(), (0..comm.size()).sum()]);
    }
    sum.buffers()?.pop();
    assert_fails(sum.start(), ErrorKind::Count);
    Ok(())
}

fn partitions_arrive_one_by_one(comm: &Comm) -> Result<()> {
    let (me, (previous, next)) = (comm.rank(), ring(comm));
    assert_fails(comm.prepare_partitioned_send(vec![0u8; 3], 2, next, 0), ErrorKind::Count);
    let mut send = comm.prepare_partitioned_send(vec![0; 8], 4, next, 0)?;
    let mut receive = comm.prepare_partitioned_receive(vec![0; 8], 2, previous, 0)?;
    for round in 0..2 {
        receive.start()?;
        send.start()?;
        let items = block(me, round, 8);
        let mut release = |skipped| {
            send.partitions().skip(skipped).try_for_each(|mut partition| {
                let start = 2 * partition.index();
                partition.copy_from_slice(&items[start..start + 2]);
                partition.ready()
            })?;
            if skipped > 0 {
                assert_fails(send.wait(), ErrorKind::Request);
            }
            Ok::<_, rankwire::Error>(())
        };
        release(2)?;
        while receive.arrived(1)?.is_none() {}
        assert_eq!((receive.arrived(0)?, receive.arrived(1)?), (None, Some(&block(previous, round, 8)[4..])));
        assert_fails(receive.arrived(2), ErrorKind::Argument);
        comm.barrier()?;
        release(0)?;
        assert_eq!(receive.wait()?, block(previous, round, 8));
        send.wait()?;
    }
    Ok(())
}

/// The job must still end.
fn requests_may_be_pending_at_finalize(comm: &Comm) -> Result<()> {
    let receive = comm.start(op::receive(vec![0u8], Any, 0))?;
    assert!(!receive.test()?);
    std::mem::forget(receive);
    comm.start(op::send_synchronous(vec![0u64; LONG], ring(comm).1, 1)).map(drop)
}
