//! Requests as futures, and the thread that wakes them.
//!
//! No executor knows how to wait for a transport. So one thread makes an ordinary blocking wait for any of the awaited
//! requests, and to the search for deadlocks it looks like any other thread that waits.

use std::collections::BTreeMap;
use std::mem::take;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::thread::{self, ThreadId};

use rankwire_engine::{self as engine, Access, Awaited, RequestId, RequestState, Stack};

use crate::error::refuse;
use crate::{Error, Request, Result, Shared, Status};

/// The engine never has the address of the request itself.
impl<B> Unpin for Request<'_, B> {}

/// Gives what [`Request::wait`] would. From the first poll that finds a request pending, every call takes a lock.
impl<B> Future for Request<'_, B> {
    type Output = Result<(B, Status)>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if self.test()? {
            return Poll::Ready(self.finish());
        }
        self.is_awaited = true;
        wake_when_over(self.id, context.waker().clone())?;
        Poll::Pending
    }
}

impl<B> Future for Shared<Request<'_, B>> {
    type Output = Result<(B, Status)>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut **self.get_mut()).poll(context)
    }
}

struct Watch {
    /// By request: whom to wake, and where it was awaited.
    awaited: BTreeMap<u64, (Waker, Stack)>,
    thread: Option<ThreadId>,
    is_in_engine: bool,
    waits_ended: u64,
}

static WATCH: Mutex<Watch> =
    Mutex::new(Watch { awaited: BTreeMap::new(), thread: None, is_in_engine: false, waits_ended: 0 });
/// Signals a change of the watch.
static SIGNAL: Condvar = Condvar::new();
/// The thread's wait is for other requests than are now awaited.
static IS_OUTDATED: AtomicBool = AtomicBool::new(false);

/// Under this lock the engine is not taken, and no waker is used or dropped.
fn watch() -> MutexGuard<'static, Watch> {
    WATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

fn wake_when_over(request: RequestId, waker: Waker) -> Result<()> {
    let (stack, mut watch) = (Stack::here(), watch());
    if watch.thread.is_none() {
        if !engine::admit_threads() {
            refuse!(Other, "MPI runs without locks: await the first request on the thread that initialized it");
        }
        let thread = thread::Builder::new().name("rankwire-waker".into()).spawn(wake_futures);
        let thread =
            thread.map_err(|cause| Error::other(format_args!("cannot start a thread for futures: {cause}")))?;
        watch.thread = Some(thread.thread().id());
    }
    let replaced = watch.awaited.insert(request.to_bits(), (waker, stack));
    if replaced.is_none() {
        IS_OUTDATED.store(true, Ordering::Relaxed);
        SIGNAL.notify_all();
    }
    drop(watch);
    Ok(())
}

#[cold]
pub(crate) fn stop_awaiting(request: RequestId) {
    let _waker = watch().awaited.remove(&request.to_bits());
    IS_OUTDATED.store(true, Ordering::Relaxed);
}

/// For when an [`Mpi`](crate::Mpi) or a session goes, whose futures may have been forgotten: gets the thread out of the
/// engine. The futures that still exist are woken, and so bring it back.
pub(crate) fn release_engine() {
    let mut watch = watch();
    let (awaited, waits_ended) = (take(&mut watch.awaited), watch.waits_ended);
    IS_OUTDATED.store(true, Ordering::Relaxed);
    // The closure of a reduction may run on that thread.
    if watch.is_in_engine && watch.thread != Some(thread::current().id()) {
        watch = SIGNAL.wait_while(watch, |it| it.waits_ended == waits_ended).unwrap_or_else(PoisonError::into_inner);
    }
    drop(watch);
    awaited.into_values().for_each(|(waker, _)| waker.wake());
}

fn wake_futures() {
    loop {
        let mut idle = SIGNAL.wait_while(watch(), |it| it.awaited.is_empty()).unwrap_or_else(PoisonError::into_inner);
        idle.is_in_engine = true;
        IS_OUTDATED.store(false, Ordering::Relaxed);
        drop(idle);
        // SAFETY: the engine locks, and MPI does not end before `release_engine` has seen this wait end.
        let wakers = match unsafe { Access::acquire() } {
            Ok(mut engine) => wait_for_some(&mut engine),
            Err(_) => take(&mut watch().awaited).into_values().collect(),
        };
        let mut watch = watch();
        (watch.is_in_engine, watch.waits_ended) = (false, watch.waits_ended + 1);
        drop(watch);
        SIGNAL.notify_all();
        wakers.into_iter().for_each(|(waker, _)| waker.wake());
    }
}

/// Takes out the requests that are over, of which there may be none if the awaited ones have changed.
fn wait_for_some(engine: &mut Access) -> Vec<(Waker, Stack)> {
    let explain = |engine: &mut Access| {
        Awaited::any(watch().awaited.iter().map(|(&request, (_, stack))| {
            let mut awaited = engine.explain(RequestId::from_bits(request));
            awaited.add_origin(format_args!("awaited at {}", stack.site().place));
            awaited
        }))
    };
    let mut searched_at = None;
    engine.wait_until(explain, |engine| {
        let is_outdated = IS_OUTDATED.load(Ordering::Relaxed);
        if searched_at.replace(engine.endings()) == searched_at && !is_outdated {
            return None;
        }
        let is_over =
            |&request: &u64, _: &mut _| engine.state(RequestId::from_bits(request)) != Ok(RequestState::Pending);
        let over: Vec<_> = watch().awaited.extract_if(.., is_over).map(|(_, waiter)| waiter).collect();
        (is_outdated || !over.is_empty()).then_some(over)
    })
}
