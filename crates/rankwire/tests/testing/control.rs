//! Futures, owned communicators, the sparse all-to-all, and scopes with errors of their own.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use rankwire::reduce::Sum;
use rankwire::{Comm, ErrorKind, OwnedComm, Result, Session, op};

use crate::{assert_fails, ring};

struct Unpark(Thread, AtomicBool);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.1.store(true, Ordering::SeqCst);
        self.0.unpark();
    }
}

/// The least executor. It also gives the number of polls.
fn block_on<F: Future>(future: F) -> (F::Output, usize) {
    let (mut future, unpark) = (pin!(future), Arc::new(Unpark(thread::current(), AtomicBool::new(false))));
    let waker = Waker::from(Arc::clone(&unpark));
    for polls in 1.. {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return (output, polls);
        }
        while !unpark.1.swap(false, Ordering::SeqCst) {
            thread::park();
        }
    }
    unreachable!()
}

fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[rankwire::test(ranks = 3)]
fn a_future_is_polled_again_only_when_it_is_ready(world: &Comm) -> Result<()> {
    let (me, (previous, next)) = (world.rank(), ring(world));
    let (outcome, polls) = block_on(async {
        let mut receive = world.start(op::receive(vec![false; 100_000], previous, 0))?;
        // With another waker, which must be replaced.
        assert!(poll_once(&mut receive).is_pending());
        world.start(op::barrier())?.await?;
        thread::sleep(std::time::Duration::from_millis(30) * me as u32);
        let send = world.start(op::send(vec![true; 100_000], next, 0))?;
        assert!((&mut receive).await?.0.iter().all(|&flag| flag));
        assert_fails(receive.wait(), ErrorKind::Request);
        send.await?;
        world.start_all_gather_serialized(&me).unwrap().await
    });
    assert_eq!(outcome?.0, [0, 1, 2]);
    assert!(polls <= 5, "{polls}");
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn futures_may_be_dropped_forgotten_or_sent_away(world: &Comm) -> Result<()> {
    let (other, session) = (1 - world.rank(), Session::open()?);
    let [mut dropped, mut forgotten, mut sent] =
        [0, 1, 2].map(|tag| world.start(op::receive(vec![0u8], other, tag)).unwrap());
    assert!([&mut dropped, &mut forgotten, &mut sent].into_iter().all(|future| poll_once(future).is_pending()));
    drop(dropped);
    std::mem::forget(forgotten);
    let sent = session.share(sent);
    thread::scope(|threads| {
        let received = threads.spawn(|| block_on(sent).0);
        world.barrier()?;
        // This takes away all wakers, and the future that lives must come back.
        drop(Session::open()?);
        world.send(&5u8, other, 2)?;
        assert_eq!(received.join().unwrap()?.0, [5]);
        Ok(())
    })
}

#[rankwire::test(ranks = 2)]
fn a_forgotten_future_does_not_outlast_finalizing(world: &Comm) -> Result<()> {
    let mut forgotten = world.start(op::receive(vec![0u8], 1 - world.rank(), 0))?;
    assert!(poll_once(&mut forgotten).is_pending());
    std::mem::forget(forgotten);
    Ok(())
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "tag 4, on MPI_COMM_WORLD [awaited at tests/testing/control.rs")]
fn a_deadlock_among_futures_is_reported(world: &Comm) -> Result<()> {
    pollster::block_on(async { world.start(op::receive(vec![0u8], 1 - world.rank(), 4))?.await }).map(drop)
}

/// The launcher fails a job whose ranks exit without finalizing.
#[rankwire::test(ranks = 2)]
fn an_owned_communicator_outlives_what_it_was_made_from(world: &Comm) -> Result<()> {
    thread_local!(static KEPT: std::cell::OnceCell<OwnedComm> = const { std::cell::OnceCell::new() });
    let owned = world.duplicate()?.into_owned()?;
    assert_eq!(owned.all_reduce(1, Sum)?, 2);
    KEPT.with(|kept| assert!(kept.set(owned).is_ok()));
    let session = Session::open()?;
    let of_session = session.create(&session.group(Session::WORLD)?, "owned")?.into_owned()?;
    session.finalize()?;
    assert_eq!(of_session.all_reduce(1, Sum)?, 2);
    Ok(())
}

#[rankwire::test(ranks = 5)]
fn a_sparse_exchange_finds_its_senders(world: &Comm) -> Result<()> {
    let sent = |from: usize, round: usize| {
        (0..(from + round) % 4).map(move |index| ((from * round + index / 2) % 5, vec![from + round; index * 9000]))
    };
    for round in 0..6 {
        let to_me = |from| sent(from, round).filter(|(to, _)| *to == world.rank()).map(move |(_, items)| (from, items));
        assert_eq!(world.sparse_all_to_all(sent(world.rank(), round))?, Vec::from_iter((0..5).flat_map(to_me)));
    }
    Ok(())
}

#[rankwire::test(ranks = 1)]
fn a_scope_passes_on_the_callers_error_and_cancels(world: &Comm) -> Result<()> {
    let mut never = 0u8;
    let outcome: Result<u8, Box<dyn std::error::Error>> = world.try_scope(|scope| {
        scope.add(op::receive(&mut never, 0, 0))?;
        Ok("x".parse()?)
    });
    assert!(outcome.unwrap_err().is::<std::num::ParseIntError>());
    world.send_receive(&1u8, 0, &mut never, 0, 0)?;
    assert_eq!((never, rankwire::wait_all::<()>([])?.len()), (1, 0));
    Ok(())
}
