//! Operations that borrow their buffers, inside a scope that outlasts them.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use rankwire_engine::{Access, RequestId, RequestState};
use tinyvec::TinyVec;

use crate::rare_list::RareList;
use crate::request::extras::Extras;
use crate::request::nonblocking::OnDrop;
use crate::runtime::lifecycle::{PANIC_STATUS, Permit};
use crate::{Comm, Error, Operation, Persistent, Request, Result, abort};

/// The sends and receives of a three-dimensional halo fit without allocating.
const INLINE_REQUESTS: usize = 12;
/// How long a panic waits for other ranks to let go of a scope's buffers: as long as a failed job may take to end.
const PANIC_GRACE: Duration = Duration::from_secs(1);

/// The requests that a scope has made. Those that have been waited for name nothing, and are harmless.
struct Started<'m> {
    permit: Permit<'m>,
    requests: RefCell<TinyVec<[u64; INLINE_REQUESTS]>>,
    /// Those of them that may have a staging to deliver.
    staged: Cell<RareList<(RequestId, Extras)>>,
}

impl Started<'_> {
    #[inline]
    fn record<B>(&self, request: &Request<'_, B>) {
        if let Some(extras) = &request.extras {
            self.record_extras(request.id, extras.clone());
        }
        let mut requests = self.requests.borrow_mut();
        if requests.len() == requests.capacity()
            && let Ok(engine) = self.permit.engine()
        {
            requests.retain(|&bits| engine.is_live(RequestId::from_bits(bits)));
            // With room for as many again, the next walk is paid for by the requests made until then.
            let live = requests.len();
            requests.reserve(live);
        }
        requests.push(request.id.to_bits());
    }

    #[cold]
    fn record_extras(&self, request: RequestId, extras: Extras) {
        let mut list = self.staged.take();
        let staged = list.to_mut();
        if staged.len() == staged.capacity() {
            staged.retain(|&(request, _)| self.permit.engine().is_ok_and(|engine| engine.is_live(request)));
            staged.reserve(staged.len());
        }
        staged.push((request, extras));
        // A closure that was dropped just now may have started others.
        staged.append(self.staged.take().to_mut());
        self.staged.set(list);
    }

    /// Ends every request, by cancelling if `give_up`, and returns the first error.
    #[inline]
    fn close(&self, give_up: bool) -> Result<()> {
        // It may hold the user's closures, so it goes after the engine.
        let staged = self.staged.take();
        let (requests, mut engine) = (self.requests.take(), self.permit.engine()?);
        let requests = requests.iter().map(|&bits| RequestId::from_bits(bits));
        if give_up {
            cancel_all(&mut engine, requests.clone());
        }
        let mut outcome = if staged.is_unused() { Ok(()) } else { end_staged(&mut engine, &staged, requests.clone()) };
        for request in requests.clone() {
            if engine.is_live(request)
                && let Err(error) = end(&mut engine, request, requests.clone())
            {
                outcome = outcome.and(Err(error));
            }
        }
        outcome
    }
}

#[inline(always)]
fn end(engine: &mut Access, request: RequestId, all: impl Iterator<Item = RequestId>) -> Result<()> {
    engine.settle_among(request, all)?;
    let completion = engine.finish(request)?;
    if completion.persistent {
        let _ = engine.free_request(request);
    }
    Ok(completion.into_result().map(drop)?)
}

#[cold]
fn end_staged(
    engine: &mut Access,
    staged: &[(RequestId, Extras)],
    all: impl Iterator<Item = RequestId> + Clone,
) -> Result<()> {
    let mut outcome = Ok(());
    for (request, extras) in staged {
        if engine.is_live(*request) {
            // SAFETY: the engine is done. The buffers are borrowed or leaked, or else are abandoned, and those are not
            // freed before this thread has let go of the engine.
            let delivered =
                end(engine, *request, all.clone()).and_then(|()| unsafe { extras.take_staging().deliver() });
            outcome = outcome.and(delivered);
        }
    }
    outcome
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
    /// Starts an operation, whose request can be waited for. If it is not, the scope waits for it.
    #[inline(always)]
    pub fn start<B: 'scope>(&self, operation: Operation<B>) -> Result<Request<'scope, B>> {
        // SAFETY: the buffers are borrowed for the whole scope, which ends the request.
        let request = unsafe { Request::start(self.comm, operation, OnDrop::Scoped) }?;
        self.started.record(&request);
        Ok(request)
    }

    /// Starts an operation, and leaves the waiting to the scope.
    #[inline(always)]
    pub fn add<B: 'scope>(&self, operation: Operation<B>) -> Result<()> {
        let request = self.start(operation)?;
        if !std::mem::needs_drop::<B>() && request.extras.is_none() {
            // It holds nothing, so its drop would only ask the engine how far it is.
            std::mem::forget(request);
        }
        Ok(())
    }

    /// Sets up an operation to be started many times inside this scope.
    pub fn prepare<B: 'scope>(&self, operation: Operation<B>) -> Result<Persistent<'scope, B>> {
        // SAFETY: as for `start`.
        let persistent = unsafe { Persistent::new(self.comm, operation, OnDrop::Scoped) }?;
        self.started.record(&persistent.request);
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
    ///         scope.add(op::receive(&mut received, me, 0))?;
    ///         scope.add(op::send(&sent, me, 0))?;
    ///         Ok(())
    ///     })?;
    ///     assert_eq!(received, sent);
    ///     Ok(())
    /// });
    /// ```
    #[inline]
    pub fn scope<'env, T>(&'env self, body: impl for<'scope> FnOnce(&Scope<'scope, 'env>) -> Result<T>) -> Result<T> {
        self.try_scope(body)
    }

    /// Like [`scope`](Self::scope), for a `body` with an error type of its own, such as `Box<dyn Error>`.
    #[inline]
    pub fn try_scope<'env, T, E: From<Error>>(
        &'env self,
        body: impl for<'scope> FnOnce(&Scope<'scope, 'env>) -> Result<T, E>,
    ) -> Result<T, E> {
        let started = Started { permit: self.permit, requests: RefCell::default(), staged: Cell::default() };
        let outcome = body(&Scope { comm: self, started: &started, lifetimes: PhantomData });
        let closed = started.close(outcome.is_err());
        outcome.and_then(|value| Ok(closed.map(|()| value)?))
    }
}
