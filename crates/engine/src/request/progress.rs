//! The table of requests that are more than one transfer, and the loop that advances them.

use std::any::Any;
use std::collections::VecDeque;
use std::rc::Rc;

use rankwire_protocol::TransferId;
use rankwire_slab::Table;

use super::agenda::Agenda;
use super::{Callback, Core, Link, Outcome, Persistent, Step, Task};
use crate::base::hooks::Counted;
use crate::base::{CommId, Kind, RequestId, TaskKey};

pub(super) enum Work<T> {
    Over(Outcome),
    /// The program says when it is over.
    Generalized,
    /// Some part of the engine says when, with [`Requests::end`]. The words say what it is.
    Pending(&'static str),
    /// Absent while the task is being called.
    Task(Option<Box<dyn Task<T>>>),
    /// Each start makes a request, which is `active` until it is finished.
    Persistent {
        operation: Rc<dyn Persistent<T>>,
        active: Option<RequestId>,
    },
}

pub(super) struct Entry<T> {
    pub comm: CommId,
    /// The program does not have it, so it goes when it is over.
    pub is_detached: bool,
    /// It is listed for a turn.
    pub is_due: bool,
    /// The task that gets a turn when this one is over.
    pub waiter: Option<TaskKey>,
    pub work: Work<T>,
}

pub(crate) struct Requests<T> {
    pub(super) table: Table<TaskKey, Entry<T>>,
    /// How many tasks have steps left to take.
    running: usize,
    pub(super) agenda: Agenda,
    /// Transfers that need more than one call to end, and may have ended since.
    long_transfers: Vec<TransferId>,
    /// Since this was last cleared, there has been one of those or a running task.
    pub may_need_progress: bool,
    /// How many of these requests have ended.
    endings: u64,
    /// Where the last search of a long list of requests has found one.
    pub last_found: usize,
    callbacks: VecDeque<Callback<T>>,
}

impl<T: Link> Requests<T> {
    pub(super) fn new() -> Self {
        let (table, (agenda, callbacks, long_transfers, may_need_progress)) = (Table::new(), Default::default());
        Self { table, running: 0, agenda, long_transfers, may_need_progress, endings: 0, last_found: 0, callbacks }
    }

    #[inline]
    pub(super) fn add(&mut self, comm: CommId, work: Work<T>) -> TaskKey {
        self.table.insert(Entry { comm, is_detached: false, is_due: false, waiter: None, work })
    }

    /// A request that is complete already.
    pub fn add_ended(&mut self, comm: CommId, outcome: Outcome) -> RequestId {
        self.add(comm, Work::Over(outcome)).into()
    }

    /// A request that is pending until [`Requests::end`]. Reports call it `what`.
    pub fn add_pending(&mut self, comm: CommId, what: &'static str) -> TaskKey {
        self.add(comm, Work::Pending(what))
    }

    /// A request for a task, which takes no step until it is [launched](Core::launch).
    #[inline]
    pub fn add_task(&mut self, comm: CommId, task: impl Task<T>) -> TaskKey {
        (self.running, self.may_need_progress) = (self.running + 1, true);
        self.add(comm, Work::Task(Some(Box::new(task))))
    }

    /// Completes a request, unless it has been freed.
    pub fn end(&mut self, key: TaskKey, outcome: Outcome) {
        self.endings += 1;
        self.wake_waiter(key);
        match self.table.get_mut(key) {
            Some(Entry { is_detached: false, work, .. }) => *work = Work::Over(outcome),
            _ => drop(self.table.remove(key)),
        }
    }

    /// Lets a task run on with nobody to finish it.
    pub fn detach(&mut self, key: TaskKey) {
        self.table[key].is_detached = true;
    }

    pub fn comm(&self, key: TaskKey) -> CommId {
        self.table[key].comm
    }

    /// The task of `key`, if it is a `Wanted` and is not being called.
    pub fn task_mut<Wanted: Task<T>>(&mut self, key: TaskKey) -> Option<&mut Wanted> {
        let Work::Task(Some(task)) = &mut self.table.get_mut(key)?.work else { return None };
        (&mut **task as &mut dyn Any).downcast_mut()
    }

    /// Whether `key` names a task that is not over, even one that the program has freed.
    pub fn is_running(&self, key: TaskKey) -> bool {
        self.table.get(key).is_some_and(|entry| matches!(entry.work, Work::Task(_)))
    }

    #[inline(always)]
    pub fn has_running_tasks(&self) -> bool {
        self.running > 0
    }

    /// Has `callback` run at the end of this round of progress.
    pub fn call_back(&mut self, callback: Callback<T>) {
        self.callbacks.push_back(callback);
    }

    #[inline(always)]
    pub fn has_callbacks(&self) -> bool {
        !self.callbacks.is_empty()
    }

    pub fn next_callback(&mut self) -> Option<Callback<T>> {
        self.callbacks.pop_front()
    }
}

impl<T: Link> Core<T> {
    /// One round of progress, which may stop early once `awaited` has ended. Says whether anything moved.
    #[inline(always)]
    pub(crate) fn advance(&mut self, awaited: Option<TransferId>) -> bool {
        self.advance_as(awaited, true)
    }

    /// The same, for a caller that may know that there is no tool.
    #[inline(always)]
    pub(crate) fn advance_as(&mut self, awaited: Option<TransferId>, may_be_observed: bool) -> bool {
        let moved = self.endpoint.progress(awaited);
        let tasks_are_due = self.requests.has_running_tasks() && self.has_due_tasks();
        ((tasks_are_due || may_be_observed && self.is_watched()) && self.advance_tasks(awaited, moved)) || moved
    }

    #[inline(never)]
    fn advance_tasks(&mut self, awaited: Option<TransferId>, moved: bool) -> bool {
        let observed = self.is_watched() && self.tell_of_progress(awaited, moved);
        self.advance_due_tasks() | observed
    }

    /// Says whether the tool moved anything.
    #[cold]
    #[inline(never)]
    fn tell_of_progress(&mut self, awaited: Option<TransferId>, moved: bool) -> bool {
        self.count_in_profile(|| {
            Some(match awaited.map(|transfer| self.endpoint.inspect(transfer)) {
                Some(Some((rankwire_protocol::Stage::Posted(_, from), ..))) => Counted::Unmatched(from),
                Some(_) => Counted::Matched,
                None => Counted::Polled { moved, has_posted_receives: self.endpoint.has_posted_receives() },
            })
        });
        self.is_observed() && self.with_tool(|tool, core| tool.progress(core)) == Some(true)
    }

    /// Says whether the task moved.
    pub(super) fn advance_task(&mut self, key: TaskKey) -> bool {
        let outcome = match self.with_task(key, |task, core| task.advance(core, key)) {
            None | Some(Step::Blocked) => return false,
            Some(Step::Moved) => return true,
            Some(Step::Over(outcome)) => outcome,
        };
        self.requests.running -= 1;
        self.requests.end(key, outcome);
        true
    }

    /// Calls the task of `key`, if there is one.
    #[inline]
    pub(super) fn with_task<R>(
        &mut self,
        key: TaskKey,
        call: impl FnOnce(&mut dyn Task<T>, &mut Self) -> R,
    ) -> Option<R> {
        let Work::Task(place) = &mut self.requests.table.get_mut(key)?.work else { return None };
        let mut task = place.take()?;
        let result = call(&mut *task, self);
        self.requests.table[key].work = Work::Task(Some(task));
        Some(result)
    }

    /// Takes the steps that a new task can take, and so has it see to its further turns.
    #[inline]
    pub(crate) fn launch(&mut self, key: TaskKey) -> RequestId {
        self.advance_task(key);
        key.into()
    }

    /// The transfer that a request waits for first.
    pub(crate) fn first_transfer(&self, request: RequestId) -> Option<TransferId> {
        match request.kind() {
            Kind::Transfer(transfer) => Some(transfer),
            Kind::Task(key) => match &self.requests.table.get(key)?.work {
                Work::Task(task) => task.as_ref()?.first_transfer(),
                Work::Persistent { active, .. } => self.first_transfer((*active)?),
                _ => None,
            },
        }
    }

    /// While it stays the same, no request has ended.
    #[inline]
    pub fn endings(&self) -> u64 {
        self.endpoint.endings() + self.requests.endings
    }

    /// Has a request's transfer move while the program makes no calls.
    #[inline(never)]
    pub(crate) fn move_in_background(&mut self, transfer: TransferId) {
        let long = &mut self.requests.long_transfers;
        if long.len() == long.capacity() {
            long.retain(|&transfer| self.endpoint.is_under_way(transfer));
            long.reserve(long.len());
        }
        long.push(transfer);
        self.requests.may_need_progress = true;
    }

    /// Whether there is a running task, or a transfer that should move in the background.
    #[inline]
    pub(crate) fn needs_progress(&mut self) -> bool {
        let long = &mut self.requests.long_transfers;
        while long.pop_if(|&mut transfer| !self.endpoint.is_under_way(transfer)).is_some() {}
        !long.is_empty() || self.requests.has_running_tasks()
    }

    /// Whether progress would touch none of the program's memory.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.endpoint.pending().next().is_none() && !self.requests.has_running_tasks()
    }
}
