//! Requests. A plain send or receive is a transfer of the endpoint's; anything else is a task.

use rankwire_protocol::TransferId;
use rankwire_transport::Transport;
use slotmap::{Key, KeyData};

use crate::collective::{Form, Started};
use crate::error::refuse;
use crate::observer::Audit;
use crate::owned::Owned;
use crate::partitioned::Partitioned;
use crate::persistent::Standing;
use crate::procedure::Procedure;
use crate::{CommId, Completion, Engine, Error, ErrorClass, Result, Status};

slotmap::new_key_type! { pub(crate) struct TaskKey; }

/// Names a request until it is finished or freed; after that it names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(u64);

const TASK: u64 = 1 << 31;

pub(crate) enum Kind {
    Transfer(TransferId),
    Task(TaskKey),
}

impl RequestId {
    /// The id as a number: a generation, never 0, in the high half, then one bit of kind and a small index.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The inverse of [`RequestId::to_bits`]. Any number is safe.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    pub(crate) fn kind(self) -> Kind {
        match (self.0 >> 32 & 1, self.0 & TASK) {
            // Live generations are odd, and the maps would round an even one up.
            (0, _) => Kind::Task(TaskKey::null()),
            (_, 0) => Kind::Transfer(TransferId::from_bits(self.0)),
            _ => Kind::Task(KeyData::from_ffi(self.0 ^ TASK).into()),
        }
    }
}

impl From<TransferId> for RequestId {
    #[inline]
    fn from(transfer: TransferId) -> Self {
        Self(transfer.to_bits())
    }
}

impl From<TaskKey> for RequestId {
    #[inline]
    fn from(key: TaskKey) -> Self {
        Self(key.data().as_ffi() | TASK)
    }
}

/// How far a request is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// A persistent request that has not been started.
    Inactive,
    /// Under way.
    Pending,
    /// Ready for [`Engine::finish`].
    Complete,
}

pub(crate) enum Work {
    Over(Status, Option<Error>),
    /// The user says when it is over.
    Generalized,
    Exchange {
        send: RequestId,
        receive: RequestId,
        _copy: Owned,
    },
    /// Waits for the buffered sends with these numbers.
    Flush(Vec<u64>),
    Collective(Box<Started>),
    Procedure(Procedure),
    Persistent {
        standing: Box<Standing>,
        active: Option<RequestId>,
    },
    Partitioned(Box<Partitioned>),
    /// A plain send or receive under observation.
    Observed(RequestId),
    /// The observer's turn in all progress.
    Observing,
    /// Serves the far members of all windows. It is no request of the user's.
    Windows,
    /// Accesses to a window, whose errands end it.
    Accesses,
}

pub(crate) struct Task {
    pub comm: CommId,
    /// The user has freed it, and it goes when it is over.
    pub detached: bool,
    pub work: Work,
    pub audit: Option<Box<Audit>>,
}

#[cold]
pub(crate) fn stale() -> Error {
    Error::new(ErrorClass::Request, "the request has been completed or freed already, or never was one")
}

impl<T: Transport> Engine<T> {
    #[inline]
    pub(crate) fn add_task(&mut self, comm: CommId, work: Work) -> TaskKey {
        self.tasks.insert(Task { comm, detached: false, work, audit: None })
    }

    #[inline]
    pub(crate) fn task(&self, key: TaskKey) -> Result<&Task> {
        self.tasks.get(key).filter(|task| !task.detached).ok_or_else(stale)
    }

    /// The work of a request that is a task.
    pub(crate) fn work(&mut self, request: RequestId) -> Result<Option<(TaskKey, &mut Work)>> {
        self.state(request)?;
        let Kind::Task(key) = request.kind() else { return Ok(None) };
        Ok(Some((key, &mut self.tasks[key].work)))
    }

    /// Takes the steps that a task can take now, and says whether it has more.
    pub(crate) fn advance_task(&mut self, key: TaskKey, moved: &mut bool) -> bool {
        let ended = match self.tasks.get_mut(key).map(|task| &mut task.work) {
            Some(Work::Procedure(_)) => return self.advance_procedure(key, moved),
            Some(Work::Collective(_)) => self.advance_run(key, moved),
            Some(Work::Partitioned(partitioned)) => return partitioned.advance(&mut self.endpoint),
            Some(&mut Work::Exchange { send, receive, .. }) => self.join(send, receive),
            Some(Work::Windows) => return self.serve_windows(moved),
            Some(Work::Flush(sends)) => self.send_buffers.flushed(sends, &mut self.endpoint),
            Some(Work::Observing) => {
                *moved |= self.observe();
                self.advanced_at = None;
                return true;
            }
            _ => return false,
        };
        let Some((status, error)) = ended else { return true };
        *moved = true;
        self.end_task(key, status, error);
        false
    }

    pub(crate) fn end_task(&mut self, key: TaskKey, status: Status, error: Option<Error>) {
        let task = &mut self.tasks[key];
        task.work = Work::Over(status, error);
        if task.detached {
            self.tasks.remove(key);
        }
    }

    fn join(&mut self, send: RequestId, receive: RequestId) -> Option<(Status, Option<Error>)> {
        if [send, receive].iter().any(|&half| self.state(half) == Ok(RequestState::Pending)) {
            return None;
        }
        let (sent, received) = (self.finish(send).ok()?, self.finish(receive).ok()?);
        Some((received.status, received.error.or(sent.error)))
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
            Kind::Task(key) => self.task_state(key),
        }
    }

    /// A shortcut: finishes a plain send or receive if it has succeeded. After `None`, nothing has changed.
    #[inline(always)]
    pub fn finish_if_plain(&mut self, request: RequestId) -> Option<Status> {
        let Kind::Transfer(transfer) = request.kind() else { return None };
        let outcome = self.endpoint.finish_if_delivered(transfer)?;
        Some(outcome.received.map_or(Status::EMPTY, |envelope| Status::of(envelope, outcome.length)))
    }

    /// Whether [`Engine::state`] would succeed, without the cost of an error.
    #[inline]
    pub fn is_live(&self, request: RequestId) -> bool {
        match request.kind() {
            Kind::Transfer(transfer) => self.endpoint.is_done(transfer).is_some(),
            Kind::Task(key) => self.tasks.get(key).is_some_and(|task| !task.detached),
        }
    }

    fn task_state(&self, key: TaskKey) -> Result<RequestState> {
        match &self.task(key)?.work {
            Work::Over(..) => Ok(RequestState::Complete),
            Work::Persistent { active, .. } => active.map_or(Ok(RequestState::Inactive), |inner| self.state(inner)),
            Work::Partitioned(partitioned) => Ok(partitioned.state()),
            &Work::Observed(inner) => self.state(inner),
            _ => Ok(RequestState::Pending),
        }
    }

    /// The transfer that a request waits for first, as a hint for polling.
    #[inline(always)]
    pub(crate) fn first_transfer(&self, request: RequestId) -> Option<TransferId> {
        match request.kind() {
            Kind::Transfer(transfer) => Some(transfer),
            Kind::Task(key) => self.task_awaited(key),
        }
    }

    fn task_awaited(&self, key: TaskKey) -> Option<TransferId> {
        match &self.tasks.get(key)?.work {
            Work::Collective(started) => started.run.awaited(),
            Work::Exchange { receive: inner, .. }
            | Work::Persistent { active: Some(inner), .. }
            | Work::Observed(inner) => self.first_transfer(*inner),
            _ => None,
        }
    }

    /// The completion of a request that is not pending, which stays as it is. An inactive one has the empty status.
    pub fn peek(&mut self, request: RequestId) -> Result<Completion> {
        if self.state(request)? == RequestState::Pending {
            refuse!(Pending, "the request has not completed");
        }
        let key = match request.kind() {
            Kind::Task(key) => key,
            Kind::Transfer(id) => {
                return Ok(Completion::of(self.endpoint.outcome(id).ok_or_else(stale)?, &self.endpoint));
            }
        };
        if self.tasks[key].audit.is_some() {
            self.return_buffers(key);
        }
        let Task { comm, ref work, .. } = self.tasks[key];
        let persistent = matches!(work, Work::Persistent { .. } | Work::Partitioned(_));
        let (status, error) = match work {
            Work::Over(status, error) => (*status, error.clone()),
            &Work::Persistent { active: Some(inner), .. } => self.peek(inner).map(|done| (done.status, done.error))?,
            Work::Partitioned(partitioned) => partitioned.report(),
            &Work::Observed(inner) => {
                self.peek(inner).map(|done| (done.status, self.conclude_observed(key, inner, done.error)))?
            }
            _ => (Status::EMPTY, None),
        };
        Ok(Completion { status, error, comm, persistent })
    }

    /// Like [`Engine::peek`], but a persistent request becomes inactive and any other is gone.
    #[inline(always)]
    pub fn finish(&mut self, request: RequestId) -> Result<Completion> {
        if let Kind::Transfer(transfer) = request.kind()
            && let Some(outcome) = self.endpoint.finish(transfer)
        {
            return Ok(Completion::of(outcome, &self.endpoint));
        }
        self.finish_task(request)
    }

    #[inline(never)]
    fn finish_task(&mut self, request: RequestId) -> Result<Completion> {
        let completion = self.peek(request)?;
        let Kind::Task(key) = request.kind() else { return Err(stale()) };
        match &mut self.tasks[key].work {
            Work::Persistent { active, .. } => {
                if let Some(inner) = active.take() {
                    self.finish(inner)?;
                }
            }
            Work::Partitioned(partitioned) => {
                partitioned.deactivate();
                self.tasks[key].audit.iter_mut().for_each(|audit| audit.form = Form::Persistent);
            }
            &mut Work::Observed(inner) => {
                self.tasks.remove(key);
                self.finish(inner)?;
            }
            _ => drop(self.tasks.remove(key)),
        }
        Ok(completion)
    }

    /// Gives up a request. What is under way still runs to its end, and needs its buffers until then.
    pub fn free_request(&mut self, request: RequestId) -> Result<()> {
        let pending = self.state(request)? == RequestState::Pending;
        let key = match request.kind() {
            Kind::Task(key) => key,
            Kind::Transfer(transfer) => {
                self.endpoint.detach(transfer);
                return Ok(());
            }
        };
        if pending && matches!(self.tasks[key].work, Work::Partitioned(_)) {
            refuse!(Request, "a partitioned request cannot be freed while active");
        }
        self.excuse(request);
        let task = &mut self.tasks[key];
        match &mut task.work {
            Work::Partitioned(partitioned) => partitioned.close(&mut self.endpoint),
            &mut (Work::Persistent { active: Some(inner), .. } | Work::Observed(inner)) => self.free_request(inner)?,
            Work::Collective(_) | Work::Exchange { .. } | Work::Flush(_) | Work::Procedure(_) => {
                task.detached = true;
                return Ok(());
            }
            _ => {}
        }
        if self.is_observed() {
            self.forget_unmatchable(key);
        }
        self.tasks.remove(key);
        Ok(())
    }

    /// Asks that a send or receive complete without matching. Its status tells whether it did.
    pub fn cancel(&mut self, request: RequestId) -> Result<()> {
        self.state(request)?;
        if let Kind::Task(key) = request.kind() {
            self.tasks[key].audit.iter_mut().for_each(|audit| audit.is_cancelled = true);
        }
        match request.kind() {
            Kind::Transfer(transfer) => self.endpoint.cancel(transfer),
            Kind::Task(key) => match self.tasks[key].work {
                Work::Persistent { active: Some(inner), .. } | Work::Observed(inner) => self.cancel(inner)?,
                Work::Persistent { .. } => refuse!(Request, "a request that has not been started cannot be cancelled"),
                Work::Exchange { send, receive, .. } => self.cancel(send).and_then(|()| self.cancel(receive))?,
                Work::Collective(_) | Work::Partitioned(_) => {
                    refuse!(Request, "a collective or partitioned operation cannot be cancelled")
                }
                _ => {}
            },
        }
        Ok(())
    }

    /// A request that is pending until [`Engine::complete_generalized`].
    pub fn start_generalized(&mut self) -> RequestId {
        let key = self.add_task(CommId::SELF, Work::Generalized);
        if self.is_observed() {
            self.audit(key, Form::Nonblocking);
        }
        key.into()
    }

    /// Completes a request made by [`Engine::start_generalized`].
    pub fn complete_generalized(&mut self, request: RequestId) -> Result<()> {
        let Some((key, Work::Generalized)) = self.work(request)? else {
            refuse!(Request, "the request is not a generalized one that is still pending");
        };
        self.end_task(key, Status::EMPTY, None);
        Ok(())
    }
}
