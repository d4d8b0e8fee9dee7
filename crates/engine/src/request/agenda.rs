//! Which tasks get a turn. One that cannot move gets none, so progress costs the same however many are pending.

use std::collections::{BTreeSet, VecDeque};

use rankwire_protocol::TransferId;

use super::progress::{Entry, Work};
use super::{Core, Link, Requests};
use crate::base::{Kind, RequestId, TaskKey};

#[derive(Default)]
pub(super) struct Agenda {
    /// The tasks that have a turn in the next progress.
    due: VecDeque<TaskKey>,
    /// The queue, position and key of each task that has [joined a queue](Requests::wait_in_queue).
    queued: BTreeSet<(usize, u64, u64)>,
    /// How many turns tasks have had.
    turns: u64,
}

impl<T: Link> Requests<T> {
    /// Gives a task a turn in the next progress. A task that calls this in each turn polls.
    #[inline]
    pub fn wake(&mut self, key: TaskKey) {
        if self.table.get_mut(key).is_some_and(|entry| !std::mem::replace(&mut entry.is_due, true)) {
            self.agenda.due.push_back(key);
        }
    }

    /// The request of `key` has ended, or is being freed.
    #[inline]
    pub(super) fn wake_waiter(&mut self, key: TaskKey) {
        if let Some(waiter) = self.table.get_mut(key).and_then(|entry| entry.waiter.take()) {
            self.wake(waiter);
        }
    }

    /// Like [`Self::wake`], for a task that cannot move before those with lower positions in `queue` have. Only the
    /// first of a queue gets the turn. A queue is named by the address of what its tasks wait for.
    pub fn wait_in_queue<Shared>(&mut self, key: TaskKey, queue: &Shared, position: u64) {
        self.agenda.queued.insert((std::ptr::from_ref(queue).addr(), position, key.to_bits()));
    }
}

impl<T: Link> Core<T> {
    /// Gives a task a turn once `transfer` has ended.
    #[inline]
    pub(crate) fn wake_after_transfer(&mut self, key: TaskKey, transfer: TransferId) {
        if !self.endpoint.notify_at_end(transfer, key.to_bits()) {
            self.requests.wake(key);
        }
    }

    /// Gives a task a turn once `request` has ended. If another task waits for that already, this one polls.
    pub(crate) fn wake_after(&mut self, key: TaskKey, request: RequestId) {
        match request.kind() {
            Kind::Transfer(transfer) => self.wake_after_transfer(key, transfer),
            Kind::Task(awaited) => match self.requests.table.get_mut(awaited) {
                Some(Entry { work: Work::Task(_) | Work::Generalized, waiter, .. })
                    if waiter.is_none_or(|waiter| waiter == key) =>
                {
                    *waiter = Some(key);
                }
                _ => self.requests.wake(key),
            },
        }
    }

    /// For a check-in. A wildcard receive or a task may depend on a lost rank with which it has no transfer.
    pub(crate) fn react_to_losses(&mut self) {
        if self.comms.fail_wildcards(&mut self.endpoint, &self.peers) {
            let tasks = self.requests.table.iter().filter(|(_, entry)| matches!(entry.work, Work::Task(_)));
            Vec::from_iter(tasks.map(|(key, _)| key)).into_iter().for_each(|key| self.requests.wake(key));
        }
    }

    /// How many turns progress has given to tasks: a measure of its work that does not depend on a clock.
    pub fn task_turns(&self) -> u64 {
        self.requests.agenda.turns
    }

    #[inline(always)]
    pub(super) fn has_due_tasks(&self) -> bool {
        let Agenda { due, queued, .. } = &self.requests.agenda;
        self.endpoint.has_notices() || !due.is_empty() || !queued.is_empty()
    }

    /// Gives each task that is due its turn, and says whether any moved.
    pub(super) fn advance_due_tasks(&mut self) -> bool {
        let mut moved = false;
        for _ in 0..self.requests.agenda.due.len() {
            let Some(key) = self.requests.agenda.due.pop_front() else { break };
            self.requests.table.get_mut(key).into_iter().for_each(|entry| entry.is_due = false);
            moved |= self.give_turn(key);
        }
        while let Some(key) = self.endpoint.next_notice() {
            moved |= self.give_turn(TaskKey::from_bits(key));
        }
        (!self.requests.agenda.queued.is_empty() && self.advance_queues()) || moved
    }

    fn advance_queues(&mut self) -> bool {
        let (mut moved, mut from) = (false, (0, 0, 0));
        while let Some(&first @ (queue, _, key)) = self.requests.agenda.queued.range(from..).next() {
            self.requests.agenda.queued.remove(&first);
            moved |= self.give_turn(TaskKey::from_bits(key));
            from = if self.requests.agenda.queued.contains(&first) { (queue + 1, 0, 0) } else { first };
        }
        moved
    }

    #[inline]
    fn give_turn(&mut self, key: TaskKey) -> bool {
        self.requests.agenda.turns += 1;
        self.advance_task(key)
    }
}
