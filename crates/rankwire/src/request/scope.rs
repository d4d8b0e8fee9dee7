//! Operations that borrow their buffers, inside a scope that outlasts them.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use rankwire_engine::{Access, RequestId, RequestState};
use tinyvec::TinyVec;

use crate::request::nonblocking::OnDrop;
use crate::runtime::lifecycle::{PANIC_STATUS, Permit};
use crate::{Comm, Operation, Persistent, Request, Result, abort};

/// The sends and receives of a three-dimensional halo fit without allocating.
const INLINE_REQUESTS: usize = 12;
/// How long a panic waits for other ranks to let go of a scope's buffers: as long as a failed job may take to end.
const PANIC_GRACE: Duration = Duration::from_secs(1);

/// The requests that a scope has made. Those that have been waited for name nothing, and are harmless.
struct Started<'m> {
    permit: Permit<'m>,
    requests: RefCell<TinyVec<[u64; INLINE_REQUESTS]>>,
}

impl Started<'_> {
    #[inline]
    fn record(&self, request: RequestId) {
        let mut requests = self.requests.borrow_mut();
        if requests.len() == requests.capacity()
            && let Ok(engine) = self.permit.engine()
        {
            requests.retain(|&bits| engine.is_live(RequestId::from_bits(bits)));
            // With room for as many again, the next walk is paid for by the requests made until then.
            let live = requests.len();
            requests.reserve(live);
        }
        requests.push(request.to_bits());
    }

    /// Ends every request, by cancelling if `give_up`, and returns the first error.
    #[inline]
    fn close(&self, give_up: bool) -> Result<()> {
        let (requests, mut engine) = (self.requests.take(), self.permit.engine()?);
        let requests = requests.iter().map(|&bits| RequestId::from_bits(bits));
        if give_up {
            cancel_all(&mut engine, requests.clone());
        }
        let mut outcome = Ok(());
        for request in requests.clone() {
            if engine.is_live(request) {
                let completion = engine.settle_among(request, requests.clone()).and_then(|()| engine.finish(request));
                if completion.as_ref().is_ok_and(|completion| completion.persistent) {
                    let _ = engine.free_request(request);
                }
                outcome = outcome.and(completion.and_then(|completion| completion.into_result()).map(drop));
            }
        }
        Ok(outcome?)
    }
}

#[cold]
fn cancel_all(engine: &mut Access, requests: impl Iterator<Item = RequestId> + Clone) {
    let is_pending = |engine: &Access, request| engine.state(request) == Ok(RequestState::Pending);
    for request in requests.clone() {
        if is_pending(engine, request) {
            // A collective refuses, and is waited for.
            let _ = engine.cancel(request);
        }
    }
    let start = Instant::now();
    while std::thread::panicking() && requests.clone().any(|request| is_pending(engine, request)) {
        if start.elapsed() > PANIC_GRACE {
            abort(PANIC_STATUS, "panicked in a scope whose buffers other ranks are still using");
        }
        engine.poll();
    }
}

impl Drop for Started<'_> {
    #[inline]
    fn drop(&mut self) {
        // Only a panic leaves any.
        if !self.requests.get_mut().is_empty() {
            let _ = self.close(true);
        }
    }
}

/// Starts operations on buffers that live for `'env`. See [`Comm::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    comm: &'env Comm<'env>,
    started: &'scope Started<'env>,
    /// Invariant, so that neither lifetime can be shortened to fit a local buffer.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// Starts an operation. The request may be dropped: the scope waits for it.
    #[inline(always)]
    pub fn start<B: 'scope>(&self, operation: Operation<B>) -> Result<Request<'scope, B>> {
        let (Operation { buffers, sides, form }, comm) = (operation, self.comm);
        // SAFETY: the buffers are borrowed for the whole scope, which ends the request.
        let request = unsafe {
            Request::begin(comm.permit, (buffers, sides, &form), OnDrop::Scoped, |sides| form.start(comm, sides))
        }?;
        self.started.record(request.id);
        Ok(request)
    }

    /// Sets up an operation to be started many times inside this scope.
    pub fn prepare<B: 'scope>(&self, operation: Operation<B>) -> Result<Persistent<'scope, B>> {
        // SAFETY: as for `start`.
        let persistent = unsafe { Persistent::new(self.comm, operation, OnDrop::Scoped) }?;
        self.started.record(persistent.id());
        Ok(persistent)
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scope").field("comm", self.comm).finish_non_exhaustive()
    }
}

impl Comm<'_> {
    /// Runs `body`, in which operations may borrow their buffers, and then waits for all that it left pending.
    ///
    /// If `body` fails or panics, its sends and receives are cancelled first. Nest scopes to use several
    /// communicators.
    ///
    /// ```
    /// use rankwire::op;
    ///
    /// rankwire::run(|world| {
    ///     let (me, sent, mut received) = (world.rank(), [1, 2], [0; 2]);
    ///     world.scope(|scope| {
    ///         scope.start(op::receive(&mut received, me, 0))?;
    ///         scope.start(op::send(&sent, me, 0))?;
    ///         Ok(())
    ///     })?;
    ///     assert_eq!(received, sent);
    ///     Ok(())
    /// });
    /// ```
    #[inline]
    pub fn scope<'env, T>(&'env self, body: impl for<'scope> FnOnce(&Scope<'scope, 'env>) -> Result<T>) -> Result<T> {
        let started = Started { permit: self.permit, requests: RefCell::default() };
        let outcome = body(&Scope { comm: self, started: &started, lifetimes: PhantomData });
        let closed = started.close(outcome.is_err());
        outcome.and_then(|value| closed.map(|()| value))
    }
}
