//! Operations that are set up once and started many times.

use std::fmt;

use rankwire_engine::{Collective, RequestId};

use crate::data::staging::Staging;
use crate::error::refuse;
use crate::request::extras::Extras;
use crate::request::nonblocking::OnDrop;
use crate::request::operation::{Form, Sides};
use crate::{Comm, Operation, Request, Result, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Idle,
    /// Idle, and the user has had the buffers or their staging is gone, so the engine must be told anew where they are.
    Lent,
    Active,
}

/// An operation that can be started again and again. Between a wait and the next start, its buffers can be used.
///
/// Dropping it while it is active is like dropping a [`Request`].
#[must_use = "a persistent operation does nothing until it is started"]
pub struct Persistent<'a, B> {
    pub(super) request: Request<'a, B>,
    comm: &'a Comm<'a>,
    sides: Sides<B>,
    form: Form,
    shape: Option<Collective>,
    state: State,
}

impl<'a, B> Persistent<'a, B> {
    /// # Safety
    /// As for [`Request::begin`].
    pub(crate) unsafe fn new(comm: &'a Comm<'a>, operation: Operation<B>, on_drop: OnDrop) -> Result<Self> {
        let (Operation { buffers, sides, form }, mut shape) = (operation, None);
        let prepare = |buffers: &mut B, staging: &mut Staging| {
            let id;
            // SAFETY: the engine uses neither before `start`.
            (id, shape) = form.prepare(comm, unsafe { sides(buffers, staging) })?;
            Ok(id)
        };
        // SAFETY: passed on to the caller.
        let request = unsafe { Request::begin(comm.permit, buffers, form.closure(), on_drop, prepare) }?;
        // Only an active request has a staging, which must not point to buffers that have been replaced.
        let is_staged = request.extras.as_ref().is_some_and(|extras| !extras.take_staging().is_empty());
        Ok(Self { request, comm, sides, form, shape, state: if is_staged { State::Lent } else { State::Idle } })
    }

    fn id(&self) -> RequestId {
        self.request.id
    }

    fn check_idle(&self) -> Result<()> {
        if self.state == State::Active {
            refuse!(Request, "the request is still active: wait for it first");
        }
        Ok(())
    }

    /// Starts it, with what the buffers hold now.
    pub fn start(&mut self) -> Result<()> {
        self.check_idle()?;
        match self.state {
            State::Lent => self.start_anew()?,
            _ => self.comm.engine()?.start(self.id())?,
        }
        self.state = State::Active;
        Ok(())
    }

    #[inline]
    fn start_anew(&mut self) -> Result<()> {
        let mut staging = Staging::default();
        // SAFETY: the buffers are initialized, and stay unused until they are lent again. The request keeps the staging.
        let mut sides = unsafe { (self.sides)(self.request.buffers.assume_init_mut(), &mut staging) };
        if self.form.fit(self.comm, &mut sides)? != self.shape {
            refuse!(Count, "the buffers of a persistent collective must keep their lengths");
        }
        self.comm.engine()?.rebind(self.id(), sides)?;
        self.comm.engine()?.start(self.id())?;
        if !staging.is_empty() {
            self.request.extras.get_or_insert_default().contents().staging = staging;
        }
        Ok(())
    }

    /// Waits for the last start, if it has not been waited for.
    pub fn wait(&mut self) -> Result<Status> {
        let outcome = self.comm.engine()?.wait(self.id())?.into_result();
        if self.state == State::Active {
            self.state = State::Idle;
        }
        if let Some(staging) = self.request.extras.as_ref().map(Extras::take_staging).filter(|it| !it.is_empty()) {
            self.state = State::Lent;
            if outcome.is_ok() {
                // SAFETY: the engine is done, and the buffers have not been lent since the start.
                unsafe { staging.deliver() }?;
            }
        }
        Ok(Status(outcome?))
    }

    /// See [`Request::test`].
    pub fn test(&self) -> Result<bool> {
        self.request.test()
    }

    /// See [`Request::cancel`].
    pub fn cancel(&self) -> Result<()> {
        self.request.cancel()
    }

    /// The buffers, unless it is active. They may be changed or replaced, but a collective's must keep their lengths.
    pub fn buffers(&mut self) -> Result<&mut B> {
        self.check_idle()?;
        self.state = State::Lent;
        // SAFETY: they are initialized, and the engine does not use them until `start`.
        Ok(unsafe { self.request.buffers.assume_init_mut() })
    }

    /// Waits if it is active, and gives back the buffers.
    pub fn into_buffers(mut self) -> Result<B> {
        self.wait()?;
        self.comm.engine()?.free_request(self.id())?;
        // SAFETY: the request has just been freed.
        Ok(unsafe { self.request.into_buffers() })
    }
}

impl<B> fmt::Debug for Persistent<'_, B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Persistent").field("active", &(self.state == State::Active)).finish_non_exhaustive()
    }
}

impl Comm<'_> {
    /// Sets up an operation that owns its buffers, to be started many times. For a collective, all ranks call this
    /// in the same order.
    pub fn prepare<B: 'static>(&self, operation: Operation<B>) -> Result<Persistent<'_, B>> {
        let on_drop = OnDrop::outside_scope(&operation.form);
        // SAFETY: the buffers borrow nothing that ends.
        unsafe { Persistent::new(self, operation, on_drop) }
    }
}
