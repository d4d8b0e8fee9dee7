//! How a program finds out that a request is complete, and lets go of it.

use rankwire_protocol::TransferId;

use super::progress::{Entry, Work};
use super::{Core, Link};
use crate::base::hooks::Event;
use crate::base::{CommId, Completion, Error, ErrorClass, Form, Kind, RequestId, Result, Status, TaskKey, refuse};
use crate::peers::completion;

/// How far a request is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// A persistent request that has not been started.
    Inactive,
    /// Under way.
    Pending,
    /// Ready for [`Core::finish`].
    Complete,
}

#[cold]
fn stale() -> Error {
    Error::new(ErrorClass::Request, "the request has been completed or freed already, or never was one")
}

impl<T: Link> Core<T> {
    #[inline]
    pub(super) fn entry(&self, key: TaskKey) -> Result<&Entry<T>> {
        self.requests.table.get(key).filter(|entry| !entry.is_detached).ok_or_else(stale)
    }

    /// How far a request is. It makes no progress.
    #[inline(always)]
    pub fn state(&self, request: RequestId) -> Result<RequestState> {
        match request.kind() {
            Kind::Transfer(transfer) => match self.endpoint.is_done(transfer) {
                Some(true) => Ok(RequestState::Complete),
                Some(false) => Ok(RequestState::Pending),
                None => Err(stale()),
            },
            Kind::Task(key) => self.entry_state(key),
        }
    }

    #[inline(never)]
    fn entry_state(&self, key: TaskKey) -> Result<RequestState> {
        match self.entry(key)?.work {
            Work::Over(..) => Ok(RequestState::Complete),
            Work::Persistent { active, .. } => active.map_or(Ok(RequestState::Inactive), |inner| self.state(inner)),
            _ => Ok(RequestState::Pending),
        }
    }

    /// The transfer of a plain send or receive, persistent or not, that has been started.
    #[inline(always)]
    pub(crate) fn plain_transfer(&self, request: RequestId) -> Option<TransferId> {
        let started = match request.kind() {
            Kind::Transfer(transfer) => return Some(transfer),
            Kind::Task(key) => match self.requests.table.get(key)?.work {
                Work::Persistent { active, .. } => active?,
                _ => return None,
            },
        };
        if let Kind::Transfer(transfer) = started.kind() { Some(transfer) } else { None }
    }

    #[inline(always)]
    pub(crate) fn is_pending(&self, request: RequestId) -> bool {
        matches!(self.state(request), Ok(RequestState::Pending))
    }

    /// Whether [`Core::state`] would succeed, without the cost of an error.
    #[inline]
    pub fn is_live(&self, request: RequestId) -> bool {
        match request.kind() {
            Kind::Transfer(transfer) => self.endpoint.is_done(transfer).is_some(),
            Kind::Task(key) => self.requests.table.get(key).is_some_and(|entry| !entry.is_detached),
        }
    }

    /// The communicator of a request that is not a plain send or receive.
    pub fn communicator_of(&self, request: RequestId) -> Option<CommId> {
        let Kind::Task(key) = request.kind() else { return None };
        self.entry(key).ok().map(|entry| entry.comm)
    }

    /// The completion of a request that is not pending, which stays as it is. An inactive one has the empty status.
    pub fn peek(&mut self, request: RequestId) -> Result<Completion> {
        if self.state(request)? == RequestState::Pending {
            refuse!(Pending, "the request has not completed");
        }
        let mut done = match request.kind() {
            Kind::Transfer(id) => completion(self.endpoint.outcome(id).ok_or_else(stale)?, &self.endpoint),
            Kind::Task(key) => match self.requests.table[key] {
                Entry { comm, work: Work::Over((status, ref error)), .. } => {
                    Completion { error: error.clone(), ..Completion::new(comm, status) }
                }
                Entry { comm, work: Work::Persistent { active: Some(inner), .. }, .. } => {
                    return Ok(Completion { comm, persistent: true, ..self.peek(inner)? });
                }
                Entry { comm, .. } => {
                    return Ok(Completion { persistent: true, ..Completion::new(comm, Status::EMPTY) });
                }
            },
        };
        if self.is_observed() {
            self.report_if_cancelled(request, done.status);
            self.report(Event::Completed(request, &mut done.error));
        }
        Ok(done)
    }

    /// Like [`Core::peek`], but a persistent request becomes inactive and any other is gone.
    #[inline(always)]
    pub fn finish(&mut self, request: RequestId) -> Result<Completion> {
        let mut done = match request.kind() {
            Kind::Transfer(transfer) if let Some(outcome) = self.endpoint.finish(transfer) => {
                completion(outcome, &self.endpoint)
            }
            _ => return self.finish_entry(request),
        };
        if self.is_observed() {
            self.report_if_cancelled(request, done.status);
            done.error = self.report_finish(request, done.error);
        }
        Ok(done)
    }

    /// A shortcut: finishes a plain send or receive if it has succeeded, and says whether it is persistent. After `None`,
    /// nothing has changed.
    #[inline(always)]
    pub fn finish_if_plain(&mut self, request: RequestId) -> Option<(Status, bool)> {
        let transfer = self.plain_transfer(request)?;
        let outcome = self.endpoint.finish_if_delivered(transfer)?;
        if let Kind::Task(key) = request.kind()
            && let Work::Persistent { active, .. } = &mut self.requests.table[key].work
        {
            *active = None;
        }
        if self.is_observed() {
            self.report_finish(transfer.into(), None);
        }
        let status = outcome.received.map_or(Status::EMPTY, |envelope| Status::of(envelope, outcome.length));
        Some((status, matches!(request.kind(), Kind::Task(_))))
    }

    #[inline(always)]
    fn report_if_cancelled(&mut self, request: RequestId, status: Status) {
        if status.cancelled {
            self.report(Event::Withdrawn(request));
        }
    }

    #[cold]
    #[inline(never)]
    fn report_finish(&mut self, request: RequestId, mut error: Option<Error>) -> Option<Error> {
        self.report(Event::Completed(request, &mut error));
        self.report(Event::Released(request));
        error
    }

    #[inline(never)]
    fn finish_entry(&mut self, request: RequestId) -> Result<Completion> {
        if self.state(request)? == RequestState::Pending {
            refuse!(Pending, "the request has not completed");
        }
        let Kind::Task(key) = request.kind() else { return Err(stale()) };
        let Entry { comm, ref mut work, .. } = self.requests.table[key];
        if let Work::Persistent { active, .. } = work {
            let done = active.take().map_or(Ok(Completion::new(comm, Status::EMPTY)), |inner| self.finish(inner))?;
            return Ok(Completion { comm, persistent: true, ..done });
        }
        let Some(Entry { work: Work::Over((status, error)), .. }) = self.requests.table.remove(key) else {
            return Err(stale());
        };
        let error = if self.is_observed() { self.report_finish(request, error) } else { error };
        Ok(Completion { error, ..Completion::new(comm, status) })
    }

    /// Gives up a request. What is under way still runs to its end, and needs its buffers until then.
    pub fn free_request(&mut self, request: RequestId) -> Result<()> {
        let is_pending = self.state(request)? == RequestState::Pending;
        match request.kind() {
            Kind::Transfer(transfer) => self.endpoint.detach(transfer),
            Kind::Task(key) => match &self.requests.table[key].work {
                Work::Task(_) => {
                    self.excuse(request);
                    self.requests.detach(key);
                }
                &Work::Persistent { ref operation, active } => {
                    operation.clone().close(self, is_pending)?;
                    self.requests.table.remove(key);
                    active.map_or(Ok(()), |inner| self.free_request(inner))?;
                }
                _ => {
                    self.requests.wake_waiter(key);
                    self.requests.table.remove(key);
                }
            },
        }
        self.report(Event::Released(request));
        Ok(())
    }

    /// Asks that a send or receive complete without matching. Its status tells whether it did.
    pub fn cancel(&mut self, request: RequestId) -> Result<()> {
        self.state(request)?;
        self.report(Event::Cancelled(request));
        match request.kind() {
            Kind::Transfer(transfer) if self.has_chooser() => {
                _ = self.with_chooser(|it, core| it.cancel(core, transfer))
            }
            Kind::Transfer(transfer) => self.endpoint.cancel(transfer),
            Kind::Task(key) => match &self.requests.table[key].work {
                Work::Persistent { active: None, .. } => {
                    refuse!(Request, "a request that has not been started cannot be cancelled")
                }
                Work::Task(Some(task)) => task.allow_cancel()?,
                _ => {}
            },
        }
        self.parts_of(request).into_iter().try_for_each(|part| self.cancel(part))
    }

    fn parts_of(&self, request: RequestId) -> Vec<RequestId> {
        let Kind::Task(key) = request.kind() else { return Vec::new() };
        match self.requests.table.get(key).map(|entry| &entry.work) {
            Some(Work::Task(Some(task))) => task.parts().to_vec(),
            Some(Work::Persistent { active, .. }) => Vec::from_iter(*active),
            _ => Vec::new(),
        }
    }

    /// Tells `--check` that a request will rightly never be waited for. Freeing it says the same.
    pub fn excuse(&mut self, request: RequestId) {
        if self.is_observed() {
            self.report(Event::Excused(request));
            self.parts_of(request).into_iter().for_each(|part| self.excuse(part));
        }
    }

    /// Tells `--check` that the program has let go of a receive, and so of its data. Unless it is persistent or was
    /// cancelled, that is a fault at the end of MPI: an error that caused it is then reported first.
    pub fn note_dropped_receive(&mut self, request: RequestId) {
        self.report(Event::Dropped(request));
    }

    /// A request that is pending until [`Core::complete_generalized`].
    pub fn start_generalized(&mut self) -> RequestId {
        let request = self.requests.add(CommId::SELF, Work::Generalized).into();
        self.report(Event::Began { request, form: Form::Nonblocking, sent: None });
        request
    }

    /// Completes a request made by [`Core::start_generalized`].
    pub fn complete_generalized(&mut self, request: RequestId) -> Result<()> {
        self.state(request)?;
        match request.kind() {
            Kind::Task(key) if matches!(self.requests.table[key].work, Work::Generalized) => {
                self.requests.end(key, (Status::EMPTY, None));
                Ok(())
            }
            _ => refuse!(Request, "the request is not a generalized one that is still pending"),
        }
    }
}
