//! Runs operations, which are futures that wait only for the engine's requests.
//!
//! An operation is polled to its end, or else dropped with the engine. So memory that it owns outlives every request
//! that it awaits. It must be `Send`, which keeps it from holding the engine across a wait.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use rankwire_engine::{Access, CommId, RequestId, RequestState, Result, Stage, Status};

thread_local! {
    /// What the operation that was polled last is waiting for.
    static AWAITED: Cell<RequestId> = const { Cell::new(RequestId::from_bits(0)) };
}

/// The engine. It is held once at a time, and never during I/O or a user's callback.
pub(crate) fn engine() -> Result<Access> {
    // SAFETY: the promise made to `File::open`, and the rule above.
    unsafe { Access::acquire() }
}

/// No state of this crate is left half changed by a panic, so poison means nothing.
pub(crate) fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a request that is none of the program's, and so one that `--check` must not hold against it.
pub(crate) fn own_request(start: impl FnOnce(&mut Access) -> Result<RequestId>) -> Result<RequestId> {
    let mut engine = engine()?;
    engine.set_internal(true);
    let started = start(&mut engine);
    engine.set_internal(false);
    started.inspect(|&request| engine.excuse(request))
}

/// Waits for a request and finishes it.
pub(crate) async fn finish(request: RequestId) -> Result<Status> {
    poll_fn(|_| {
        let mut engine = engine()?;
        if engine.state(request)? == RequestState::Pending {
            AWAITED.set(request);
            return Poll::Pending;
        }
        Poll::Ready(engine.finish(request)?.into_result())
    })
    .await
}

/// Waits for all that could be started, and only then gives the first error.
pub(crate) async fn finish_all(requests: impl IntoIterator<Item = Result<RequestId>>) -> Result<()> {
    let mut outcome = Ok(());
    for request in requests {
        let finished = async { finish(request?).await }.await;
        outcome = outcome.and(finished.map(drop));
    }
    outcome
}

fn poll<F: Future>(operation: Pin<&mut F>) -> Poll<F::Output> {
    operation.poll(&mut Context::from_waker(Waker::noop()))
}

/// Runs an operation to its end.
pub(crate) fn block_on<T>(operation: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let mut operation = pin!(operation);
    loop {
        match poll(operation.as_mut()) {
            Poll::Ready(outcome) => return outcome,
            // If this fails, so does the next poll, and the operation sees it.
            Poll::Pending => drop(engine()?.settle(AWAITED.get())),
        }
    }
}

/// Runs an operation up to its first wait, and gives a request for the rest.
pub(crate) fn start(
    comm: CommId,
    operation: impl Future<Output = Result<usize>> + Send + 'static,
) -> Result<RequestId> {
    let mut operation = Box::pin(operation);
    let mut resume = move || match poll(operation.as_mut()) {
        Poll::Ready(outcome) => Stage::Over(outcome),
        Poll::Pending => Stage::After(AWAITED.get()),
    };
    let stage = resume();
    Ok(engine()?.start_procedure(comm, stage, resume))
}
