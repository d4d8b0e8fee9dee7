//! An operation under way, and the buffers that it holds meanwhile.

use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit, needs_drop, replace};

use rankwire_engine::{CallKind, Operands, Reduction, RequestId, RequestState};

use crate::request::abandoned;
use crate::request::operation::{Form, Sides};
use crate::runtime::lifecycle::Permit;
use crate::{Comm, Operation, Result, Status};

/// What becomes of a pending request that is dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnDrop {
    RunsOn,
    /// Left alone, it would take a message meant for a later receive.
    Cancelled,
    /// Its scope waits for it.
    Scoped,
}

impl OnDrop {
    #[inline(always)]
    pub fn outside_scope(form: &Form) -> Self {
        if form.is_receive() { Self::Cancelled } else { Self::RunsOn }
    }
}

/// An operation under way. It holds its buffers `B` until [`wait`](Self::wait) gives them back.
///
/// Dropping it never waits. If a [`Scope`](crate::Scope) started it, the scope waits for it. Otherwise a receive is
/// cancelled, anything else runs on unobserved, and the buffers are freed later. `mpiexec --check` takes a receive
/// that is dropped so, with no call of [`cancel`](Self::cancel), for a mistake.
pub struct Request<'a, B> {
    pub(crate) permit: Permit<'a>,
    pub(crate) id: RequestId,
    /// Always initialized. The wrapper keeps a move from asserting that a `&mut` or `Box` in it is unaliased.
    pub(crate) buffers: MaybeUninit<B>,
    closure: Option<Reduction>,
    on_drop: OnDrop,
}

impl<'a, B> Request<'a, B> {
    /// A request that keeps `value` until the engine is done with it. It must be a communicator, or `Send`
    /// and `'static`.
    pub(crate) fn holding(permit: Permit<'a>, id: RequestId, value: B) -> Self {
        Self { permit, id, buffers: MaybeUninit::new(value), closure: None, on_drop: OnDrop::RunsOn }
    }

    /// Hands the memory of `buffers` to `begin`, and holds them for the request that it makes.
    ///
    /// # Safety
    /// Whatever the buffers borrow stays borrowed until the request has ended, even if the result is forgotten.
    #[inline(always)]
    pub(crate) unsafe fn begin(
        permit: Permit<'a>,
        (buffers, sides, form): (B, Sides<B>, &Form),
        on_drop: OnDrop,
        begin: impl FnOnce(Operands) -> Result<RequestId>,
    ) -> Result<Self> {
        let mut buffers = MaybeUninit::new(buffers);
        // SAFETY: the buffers are initialized, and are kept unused for as long as the request is pending.
        match begin(unsafe { sides(buffers.assume_init_mut()) }) {
            Ok(id) => Ok(Self { permit, id, buffers, closure: form.closure(), on_drop }),
            Err(error) => {
                // SAFETY: nothing has begun.
                unsafe { buffers.assume_init_drop() };
                Err(error)
            }
        }
    }

    /// Waits for the operation, and gives back its buffers.
    #[inline(always)]
    pub fn wait(self) -> Result<(B, Status)> {
        self.wait_among(&[])
    }

    /// For a call that waits for `others` too.
    #[inline(always)]
    pub(crate) fn wait_among(self, others: &[Self]) -> Result<(B, Status)> {
        let mut engine = self.permit.engine()?;
        let completion =
            engine.settle_among(self.id, others.iter().map(|it| it.id)).and_then(|()| engine.finish(self.id));
        drop(engine);
        let completion = completion?;
        // SAFETY: the request is over.
        Ok((unsafe { self.into_buffers() }, Status(completion.into_result()?)))
    }

    /// # Safety
    /// The engine has forgotten the request.
    #[inline(always)]
    pub(crate) unsafe fn into_buffers(self) -> B {
        let mut request = ManuallyDrop::new(self);
        let _closure = request.closure.take();
        // SAFETY: they are initialized, and the request is not dropped.
        unsafe { request.buffers.assume_init_read() }
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    #[inline]
    pub fn test(&self) -> Result<bool> {
        let mut engine = self.permit.engine()?;
        if let Some(chosen) = engine.poll_and_choose(CallKind::Test, std::iter::once(Some(self.id))) {
            return Ok(!chosen.is_empty());
        }
        Ok(engine.state(self.id)? != RequestState::Pending)
    }

    /// Asks that a send or receive end without matching. Wait for it all the same: its status tells whether it did.
    pub fn cancel(&self) -> Result<()> {
        Ok(self.permit.engine()?.cancel(self.id)?)
    }

    /// Does to the engine's request what `on_drop` says, and tells whether the engine still has it.
    fn let_go(&self) -> bool {
        let Ok(mut engine) = self.permit.engine() else { return false };
        if self.on_drop == OnDrop::Cancelled && !std::thread::panicking() {
            engine.note_dropped_receive(self.id);
        }
        // Even if it is complete, so that a record shows that the cancel came too late.
        if self.on_drop == OnDrop::Cancelled {
            let _ = engine.cancel(self.id);
        }
        if self.on_drop != OnDrop::Scoped {
            engine.excuse(self.id);
        }
        match engine.state(self.id) {
            Ok(RequestState::Pending) => true,
            Ok(RequestState::Complete) if self.on_drop == OnDrop::Scoped => true,
            _ => {
                let _ = engine.free_request(self.id);
                false
            }
        }
    }
}

impl<B> Drop for Request<'_, B> {
    fn drop(&mut self) {
        let (needed, scoped) = (self.let_go(), self.on_drop == OnDrop::Scoped);
        let mut buffers = replace(&mut self.buffers, MaybeUninit::uninit());
        if needed && (!scoped || needs_drop::<B>() || self.closure.is_some()) {
            // SAFETY: an operation's buffers are `Send`, and dropping them never looks at what they borrow. For the
            // rest, see `holding`.
            unsafe { abandoned::keep(self.permit, self.id, scoped, buffers, self.closure.take()) }
        } else if !needed {
            // SAFETY: they are initialized, and no longer in use.
            unsafe { buffers.assume_init_drop() }
        }
    }
}

impl<B> fmt::Debug for Request<'_, B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Request").finish_non_exhaustive()
    }
}

/// Completes a [generalized request](Comm::start_generalized) when it is told to, or dropped.
#[derive(Debug)]
#[must_use = "dropping it completes the request"]
pub struct Completer<'m> {
    permit: Permit<'m>,
    id: RequestId,
}

impl Completer<'_> {
    /// Completes the request.
    pub fn complete(self) {}
}

impl Drop for Completer<'_> {
    fn drop(&mut self) {
        // It fails only after finalizing, when nobody waits.
        let _ = self.permit.engine().map(|mut engine| engine.complete_generalized(self.id));
    }
}

impl<'m> Comm<'m> {
    /// Starts an operation that owns its buffers. To lend them instead, use a [`scope`](Self::scope).
    #[inline(always)]
    pub fn start<B: 'static>(&self, operation: Operation<B>) -> Result<Request<'m, B>> {
        let Operation { buffers, sides, form } = operation;
        let on_drop = OnDrop::outside_scope(&form);
        // SAFETY: the buffers borrow nothing that ends.
        unsafe { Request::begin(self.permit, (buffers, sides, &form), on_drop, |sides| form.start(self, sides)) }
    }

    /// A request for work of the caller's own, to be waited for among others. It gives back `value`.
    pub fn start_generalized<B: Send + 'static>(&self, value: B) -> Result<(Request<'m, B>, Completer<'m>)> {
        let (permit, id) = (self.permit, self.engine()?.start_generalized());
        Ok((Request::holding(permit, id, value), Completer { permit, id }))
    }
}
