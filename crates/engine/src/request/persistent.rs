//! Requests that are set up once and started many times.

use std::any::Any;
use std::rc::Rc;

use super::progress::{Entry, Work};
use super::{Core, Link};
use crate::base::hooks::Event;
use crate::base::{CommId, Form, Kind, Operands, RequestId, Result, refuse};

/// What each start of a persistent request does. It needs nothing of the communicator, which may be freed meanwhile.
pub(crate) trait Persistent<T>: Any {
    /// Starts the operation once more, as a request of its own.
    fn start(self: Rc<Self>, core: &mut Core<T>, comm: CommId) -> Result<RequestId>;

    /// The same operation on other buffers.
    fn with_buffers(&self, _operands: Operands) -> Result<Rc<dyn Persistent<T>>> {
        refuse!(Request, "this kind of request cannot be given other buffers")
    }

    /// The program frees the request, perhaps while it `is_pending`.
    fn close(&self, _core: &mut Core<T>, _is_pending: bool) -> Result<()> {
        Ok(())
    }
}

impl<T: Link> Core<T> {
    /// An inactive request.
    pub(crate) fn add_persistent(&mut self, comm: CommId, operation: impl Persistent<T>) -> RequestId {
        let request = self.requests.add(comm, Work::Persistent { operation: Rc::new(operation), active: None }).into();
        self.report(Event::Began { request, form: Form::Persistent, sent: None });
        request
    }

    /// The entry of a request that is not one transfer.
    #[inline(always)]
    fn entry_mut(&mut self, request: RequestId) -> Result<Option<&mut Entry<T>>> {
        let Kind::Task(key) = request.kind() else { return self.state(request).map(|_| None) };
        self.entry(key)?;
        Ok(self.requests.table.get_mut(key))
    }

    /// The operation of a persistent request, if it is a `Wanted`, and the request of its current start.
    pub(crate) fn persistent<Wanted: Persistent<T>>(
        &mut self,
        request: RequestId,
    ) -> Result<Option<(Rc<Wanted>, Option<RequestId>)>> {
        let Some(Entry { work: Work::Persistent { operation, active }, .. }) = self.entry_mut(request)? else {
            return Ok(None);
        };
        Ok((Rc::clone(operation) as Rc<dyn Any>).downcast().ok().map(|operation| (operation, *active)))
    }

    /// Each persistent request's communicator and operation.
    pub(crate) fn persistent_requests(&self) -> impl Iterator<Item = (CommId, &dyn Any)> {
        self.requests.table.values().filter_map(|entry| match &entry.work {
            Work::Persistent { operation, .. } => Some((entry.comm, &**operation as &dyn Any)),
            _ => None,
        })
    }

    /// Gives an inactive request other buffers for its next starts. Those of a collective must have the lengths
    /// that it was prepared with; a send or a receive takes the one buffer of its side.
    pub fn rebind(&mut self, request: RequestId, operands: Operands) -> Result<()> {
        let Some(Entry { work: Work::Persistent { operation, active: None }, .. }) = self.entry_mut(request)? else {
            refuse!(Request, "only a persistent request that is inactive can be given other buffers");
        };
        *operation = operation.with_buffers(operands)?;
        Ok(())
    }

    /// Starts an inactive request.
    #[inline(always)]
    pub fn start(&mut self, request: RequestId) -> Result<()> {
        let (comm, operation) = match self.entry_mut(request)? {
            Some(Entry { comm, work: Work::Persistent { operation, active: None }, .. }) => (*comm, operation.clone()),
            Some(Entry { work: Work::Persistent { .. }, .. }) => {
                refuse!(Request, "the request is still active: wait for it before starting it again")
            }
            _ => refuse!(Request, "only a persistent request can be started"),
        };
        let is_observed = self.is_observed();
        if is_observed {
            self.report(Event::Restarting(Some(request)));
        }
        let started = operation.start(self, comm);
        if is_observed {
            self.report(Event::Restarting(None));
        }
        if let Kind::Task(key) = request.kind()
            && let Work::Persistent { active, .. } = &mut self.requests.table[key].work
        {
            *active = Some(started?);
        }
        Ok(())
    }
}
