//! An operation under way, and the buffers that it holds meanwhile.

use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit, needs_drop, replace, take};

use rankwire_engine::{CallKind, Completion, Reduction, RequestId, RequestState};

use crate::data::staging::Staging;
use crate::request::extras::{Contents, Extras, Maker};
use crate::request::operation::Form;
use crate::request::{abandoned, future};
use crate::runtime::lifecycle::Permit;
use crate::{Comm, Error, Operation, Result, Status};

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

/// An operation under way. It holds its buffers `B` until [`wait`](Self::wait) gives them back. It is also a [`Future`].
///
/// Dropping it never waits. If a [`Scope`](crate::Scope) started it, the scope waits for it. Otherwise a receive is
/// cancelled, anything else runs on unobserved, and the buffers are freed later. `mpiexec --check` takes a receive
/// that is dropped so, with no call of [`cancel`](Self::cancel), for a mistake.
#[must_use = "wait for it or `.await` it, as a dropped receive is cancelled; `scope.add` leaves the waiting to a scope"]
pub struct Request<'a, B> {
    pub(crate) permit: Permit<'a>,
    pub(crate) id: RequestId,
    /// The wrapper keeps a move from asserting that a `&mut` or `Box` in it is unaliased.
    pub(super) buffers: MaybeUninit<B>,
    pub(super) extras: Option<Extras>,
    /// If not, they are yet to be made by the extras, or with no extras have been given back.
    has_buffers: bool,
    pub(super) is_awaited: bool,
    on_drop: OnDrop,
}

/// No request has this id.
const FINISHED: RequestId = RequestId::from_bits(0);

impl<'a, B> Request<'a, B> {
    /// A request that keeps `value` until the engine is done with it. It must be a communicator, or `Send`
    /// and `'static`.
    pub(crate) fn holding(permit: Permit<'a>, id: RequestId, value: B) -> Self {
        let buffers = MaybeUninit::new(value);
        Self { permit, id, buffers, extras: None, has_buffers: true, is_awaited: false, on_drop: OnDrop::RunsOn }
    }

    /// A request that keeps `make` until the engine is done with it, and after a success gives back what that makes.
    pub(crate) fn making(
        permit: Permit<'a>,
        id: RequestId,
        on_drop: OnDrop,
        make: impl FnOnce(Status) -> Result<B> + Send + 'static,
    ) -> Self {
        // SAFETY: `conclude` passes memory for a `B`.
        let maker: Maker =
            Box::new(move |status, into| make(status).map(|value| unsafe { into.cast::<B>().write(value) }));
        let extras = Some(Extras::new(Contents { maker: Some(maker), ..Contents::default() }));
        Self { permit, id, buffers: MaybeUninit::uninit(), extras, has_buffers: false, is_awaited: false, on_drop }
    }

    /// Lets `begin` give the memory of `buffers` to the engine, and holds them and the staging for the request that it
    /// makes.
    ///
    /// # Safety
    /// Whatever the buffers borrow stays borrowed until the request has ended, even if the result is forgotten.
    #[inline(always)]
    pub(crate) unsafe fn begin(
        permit: Permit<'a>,
        buffers: B,
        closure: Option<Reduction>,
        on_drop: OnDrop,
        begin: impl FnOnce(&mut B, &mut Staging) -> Result<RequestId>,
    ) -> Result<Self> {
        let (mut buffers, mut staging) = (MaybeUninit::new(buffers), Staging::default());
        // SAFETY: the buffers are initialized.
        match begin(unsafe { buffers.assume_init_mut() }, &mut staging) {
            Ok(id) => {
                let is_plain = closure.is_none() && staging.is_empty();
                let extras =
                    if is_plain { None } else { Some(Extras::new(Contents { closure, staging, maker: None })) };
                Ok(Self { permit, id, buffers, extras, has_buffers: true, is_awaited: false, on_drop })
            }
            Err(error) => {
                // SAFETY: nothing has begun.
                unsafe { buffers.assume_init_drop() };
                Err(error)
            }
        }
    }

    /// # Safety
    /// As for [`Self::begin`].
    #[inline(always)]
    pub(super) unsafe fn start(comm: &Comm<'a>, operation: Operation<B>, on_drop: OnDrop) -> Result<Self> {
        let Operation { buffers, sides, form } = operation;
        // SAFETY: the request keeps the buffers and the staging unused for as long as it is pending.
        unsafe {
            Self::begin(comm.permit, buffers, form.closure(), on_drop, |it, staging| {
                form.start(comm, sides(it, staging))
            })
        }
    }

    /// Waits for the operation, and gives back its buffers.
    #[inline(always)]
    pub fn wait(self) -> Result<(B, Status)> {
        self.wait_among(std::iter::empty())
    }

    /// For a call that waits for `others` too.
    #[inline(always)]
    pub(super) fn wait_among(mut self, others: impl Iterator<Item = RequestId>) -> Result<(B, Status)> {
        let mut engine = self.permit.engine()?;
        let completion = engine.settle_among(self.id, others).and_then(|()| engine.finish(self.id));
        drop(engine);
        let completion = completion?;
        if self.extras.is_some() {
            return self.conclude(completion);
        }
        // SAFETY: the engine has had the request until now, so the buffers have not been given back.
        Ok((unsafe { self.into_buffers() }, Status(completion.into_result()?)))
    }

    /// Like [`Self::wait`], for a request that is not pending. What is left of it holds nothing.
    pub(crate) fn finish(&mut self) -> Result<(B, Status)> {
        let completion = self.permit.engine()?.finish(self.id)?;
        self.conclude(completion)
    }

    /// The engine has just forgotten the request.
    #[inline(never)]
    fn conclude(&mut self, completion: Completion) -> Result<(B, Status)> {
        self.id = FINISHED;
        let contents = self.extras.take().map(|extras| take(&mut *extras.contents())).unwrap_or_default();
        let outcome = completion.into_result().map_err(Error::from).and_then(|status| {
            // SAFETY: the engine is done, and the buffers are still here.
            unsafe { contents.staging.deliver() }?;
            if let Some(maker) = contents.maker {
                maker(Status(status), self.buffers.as_mut_ptr().cast())?;
                self.has_buffers = true;
            }
            Ok(Status(status))
        });
        // SAFETY: the flag says that they are initialized, and is cleared.
        let buffers = take(&mut self.has_buffers).then(|| unsafe { self.buffers.assume_init_read() });
        outcome.map(|status| (buffers.expect("a request has buffers or makes them"), status))
    }

    /// # Safety
    /// It has its buffers, and the engine has forgotten it.
    #[inline(always)]
    pub(super) unsafe fn into_buffers(self) -> B {
        let mut request = ManuallyDrop::new(self);
        let _extras = request.extras.take();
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
        if !self.has_buffers && self.extras.is_none() {
            return;
        }
        if self.is_awaited {
            future::stop_awaiting(self.id);
        }
        let (needed, scoped) = (self.let_go(), self.on_drop == OnDrop::Scoped);
        let (mut buffers, extras) = (replace(&mut self.buffers, MaybeUninit::uninit()), self.extras.take());
        // SAFETY: the flag says whether the buffers are initialized. An operation's are `Send`, and dropping them never
        // looks at what they borrow. For the rest, see `holding`.
        unsafe {
            match (needed, self.has_buffers) {
                (true, true) if scoped && !needs_drop::<B>() && extras.is_none() => {}
                (true, true) => abandoned::keep(self.permit, self.id, scoped, buffers, extras),
                (true, false) => abandoned::keep(self.permit, self.id, scoped, MaybeUninit::new(()), extras),
                (false, true) => buffers.assume_init_drop(),
                (false, false) => {}
            }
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
        let on_drop = OnDrop::outside_scope(&operation.form);
        // SAFETY: the buffers borrow nothing that ends.
        unsafe { Request::start(self, operation, on_drop) }
    }

    /// Starts a send of `bytes`, which its request does not give back.
    #[cfg(feature = "serde")]
    pub(crate) fn start_send_of(&self, bytes: Vec<u8>, to: Option<usize>, tag: u32) -> Result<Request<'m, ()>> {
        let Operation { mut buffers, sides, form } = crate::op::send(bytes, to, tag);
        // SAFETY: the request keeps the bytes, which need no staging.
        let id = form.start(self, unsafe { sides(&mut buffers, &mut Staging::default()) })?;
        Ok(Request::making(self.permit, id, OnDrop::RunsOn, move |_| {
            drop(buffers);
            Ok(())
        }))
    }

    /// A request for work of the caller's own, to be waited for among others. It gives back `value`.
    pub fn start_generalized<B: Send + 'static>(&self, value: B) -> Result<(Request<'m, B>, Completer<'m>)> {
        let (permit, id) = (self.permit, self.engine()?.start_generalized());
        Ok((Request::holding(permit, id, value), Completer { permit, id }))
    }
}
