//! The table of requests that are more than one transfer, and the loop that advances them.

use std::any::Any;
use std::collections::VecDeque;
use std::rc::Rc;

use rankwire_protocol::TransferId;
use rankwire_slab::Table;

use super::{Callback, Core, Link, Outcome, Persistent, Step, Task};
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
    pub work: Work<T>,
}

pub(crate) struct Requests<T> {
    pub(super) table: Table<TaskKey, Entry<T>>,
    /// The tasks that have steps left to take, oldest first.
    pub(super) running: Vec<TaskKey>,
    /// The endpoint's count of endings when the running tasks were last advanced, unless one needs a turn anyway.
    advanced_at: Option<u64>,
    /// How often they have been advanced.
    pub turns: u64,
    callbacks: VecDeque<Callback<T>>,
}

impl<T: Link> Requests<T> {
    pub(super) fn new() -> Self {
        Self { table: Table::new(), running: Vec::new(), advanced_at: None, turns: 0, callbacks: VecDeque::new() }
    }

    #[inline]
    pub(super) fn add(&mut self, comm: CommId, work: Work<T>) -> TaskKey {
        self.table.insert(Entry { comm, is_detached: false, work })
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
        self.add(comm, Work::Task(Some(Box::new(task))))
    }

    /// Completes a request, unless it has been freed.
    pub fn end(&mut self, key: TaskKey, outcome: Outcome) {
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

    /// Gives the running tasks another turn in the next progress, even if no transfer ends.
    #[inline]
    pub fn advance_again(&mut self) {
        self.advanced_at = None;
    }

    #[inline(always)]
    pub fn has_running_tasks(&self) -> bool {
        !self.running.is_empty()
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
        let moved = self.endpoint.progress(awaited);
        let tasks_are_due =
            self.requests.has_running_tasks() && self.requests.advanced_at != Some(self.endpoint.endings());
        ((tasks_are_due || self.is_observed()) && self.advance_tasks()) || moved
    }

    #[inline(never)]
    fn advance_tasks(&mut self) -> bool {
        let (mut moved, mut kept) = (self.with_tool(|tool, core| tool.progress(core)) == Some(true), 0);
        self.requests.advanced_at = Some(self.endpoint.endings());
        self.requests.turns += 1;
        let count = self.requests.running.len();
        for place in 0..count {
            let key = self.requests.running[place];
            if self.advance_task(key, &mut moved) {
                self.requests.running[kept] = key;
                kept += 1;
            }
        }
        self.requests.running.drain(kept..count);
        moved
    }

    /// Says whether the task has more steps.
    fn advance_task(&mut self, key: TaskKey, moved: &mut bool) -> bool {
        let Some(step) = self.with_task(key, |task, core| task.advance(core, key)) else { return false };
        *moved |= !matches!(step, Step::Blocked);
        let Step::Over(outcome) = step else { return true };
        self.requests.end(key, outcome);
        false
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

    /// Takes the steps that a new task can take, and lists it for the rest.
    #[inline]
    pub(crate) fn launch(&mut self, key: TaskKey) -> RequestId {
        if self.advance_task(key, &mut false) {
            self.requests.running.push(key);
        }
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

    /// Whether progress would touch none of the program's memory.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.endpoint.pending().next().is_none() && !self.requests.has_running_tasks()
    }
}
