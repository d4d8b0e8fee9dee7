//! Collectives that are requests: the nonblocking and the persistent form.

use std::rc::Rc;

use rankwire_diagnose::Need;
use rankwire_protocol::TransferId;

use super::plan::Means;
use super::position::Position;
use super::run::{Pause, Run};
use super::setup::{Collectives, Setup};
use super::stages::Stage;
use super::summary::Scope;
use crate::base::hooks::Counted;
use crate::base::{
    Awaited, Collective, CommId, Error, Form, MAX_TAG, Operands, RequestId, Result, Status, TaskKey, device, refuse,
};
use crate::comm::{Lane, Sequence};
use crate::request::{Core, Link, Persistent, Step, Task};
use crate::wait::{Caller, Holds};

/// What follows a collective, before its request completes. It is told whether the collective has succeeded, and
/// may then give another stage, which it follows too.
pub(super) type Sequel<T> = Box<dyn FnMut(&mut Core<T>, bool) -> Option<Stage>>;

pub(super) struct Running<T> {
    run: Run,
    setup: Setup,
    operands: Operands,
    form: Form,
    /// The tool has yet to allow the first step.
    is_held: bool,
    pub sequel: Option<Sequel<T>>,
}

impl<T: Link> Running<T> {
    #[inline(always)]
    pub fn new(setup: Setup, operands: Operands, form: Form) -> Self {
        let run = Run::begin(&setup, &operands, Position::at_start(setup.as_ref()), None);
        Self { run, setup, operands, form, is_held: false, sequel: None }
    }

    #[inline(always)]
    pub fn launch(self, core: &mut Core<T>, comm: CommId, shape: &Collective) -> RequestId {
        let key = core.requests.add_task(comm, self);
        if core.is_watched() {
            Self::report(core, key, shape);
        }
        core.launch(key)
    }

    #[cold]
    #[inline(never)]
    fn report(core: &mut Core<T>, key: TaskKey, shape: &Collective) {
        let Some(Self { setup, operands, form, .. }) = core.requests.task_mut(key) else { return };
        let (setup, operands, form) = (setup.clone(), operands.clone(), *form);
        core.count_in_profile(|| {
            Some(Counted::Collective { members: None, bytes: setup.plan.summary.size(&operands) })
        });
        if !core.is_observed() {
            return;
        }
        let is_held = setup.report(core, (shape, &operands), form, Some(key.into()));
        core.requests.task_mut::<Self>(key).into_iter().for_each(|task| task.is_held = is_held);
    }

    /// The program's functions run as callbacks.
    fn call_reductions(&mut self, core: &mut Core<T>, key: TaskKey) {
        while let Some(reduction) = self.run.next_reduction() {
            core.requests.call_back(Box::new(move || {
                let result = reduction.run();
                Box::new(move |core| {
                    if let Some(task) = core.requests.task_mut::<Self>(key) {
                        task.run.reduction_done(result);
                    }
                    core.requests.wake(key);
                })
            }));
        }
    }

    fn need(&self, core: &mut Core<T>) -> Need {
        if self.is_held { self.setup.tools_need(core) } else { self.run.need(&self.setup, &mut core.endpoint) }
    }
}

impl<T: Link> Task<T> for Running<T> {
    fn advance(&mut self, core: &mut Core<T>, key: TaskKey) -> Step {
        self.is_held = self.is_held && !self.setup.may_step(core);
        if self.is_held {
            core.requests.wake(key);
            return Step::Blocked;
        }
        let before = self.run.steps_taken();
        match self.run.advance(&self.setup, &self.operands, &mut core.endpoint) {
            Some(pause) if self.run.is_futile(pause, &self.setup, &core.endpoint) => {
                self.run.give_up(pause, &self.setup, &mut core.endpoint);
                core.requests.wake(key);
            }
            Some(Pause::Transfer(transfer)) => core.wake_after_transfer(key, transfer),
            Some(Pause::EarlierRound { level, round }) if let Some(slots) = self.setup.as_ref().slots(level) => {
                core.requests.wait_in_queue(key, slots, round);
            }
            // No transfer ends when a note appears.
            Some(Pause::Note { .. } | Pause::EarlierRound { .. }) => core.requests.wake(key),
            Some(Pause::Reductions) => self.call_reductions(core, key),
            None => {
                let Some(stage) = self.sequel.as_mut().and_then(|sequel| sequel(core, !self.run.has_failed())) else {
                    return Step::Over((Status::EMPTY, self.run.end(&self.setup)));
                };
                self.run.go_on(stage, &self.operands);
                core.requests.wake(key);
                return Step::Moved;
            }
        }
        if self.run.steps_taken() == before { Step::Blocked } else { Step::Moved }
    }

    fn explain(&self, core: &mut Core<T>, _: TaskKey) -> Awaited {
        let mut awaited = self.setup.explain(&self.operands, self.form, self.need(core), self.is_held);
        // `next_step` tells of it.
        awaited.step = None;
        awaited
    }

    fn first_transfer(&self) -> Option<TransferId> {
        self.run.awaited()
    }

    fn allow_cancel(&self) -> Result<()> {
        refuse!(Request, "a collective operation cannot be cancelled")
    }

    fn steps_taken(&self) -> usize {
        self.run.steps_taken()
    }

    fn next_step(&self, core: &mut Core<T>) -> Option<Need> {
        Some(self.need(core))
    }
}

struct PersistentCollective(Setup, Collective, Operands);

impl<T: Link> Persistent<T> for PersistentCollective {
    fn start(self: Rc<Self>, core: &mut Core<T>, comm: CommId) -> Result<RequestId> {
        let Self(setup, shape, operands) = &*self;
        operands.send.iter().chain(operands.receive.iter()).for_each(device::await_copies);
        Ok(Running::new(setup.clone(), operands.clone(), Form::Persistent).launch(core, comm, shape))
    }

    fn with_buffers(&self, operands: Operands) -> Result<Rc<dyn Persistent<T>>> {
        Ok(Rc::new(Self(self.0.clone(), self.1.clone(), operands)))
    }
}

impl<H: Holds<Collectives>> Caller<H> {
    #[inline(always)]
    fn begin_task(
        &mut self,
        comm: CommId,
        shape: &Collective,
        operands: Operands,
        form: Form,
    ) -> Result<Running<H::Link>> {
        let (collectives, core) = self.part::<Collectives>();
        // Another job need not be under `--check`.
        let is_in_order = form == Form::Blocking || core.is_checked() && !core.route(comm)?.spans_jobs();
        let sequence = if is_in_order { Sequence::Blocking } else { Sequence::Nonblocking };
        Ok(Running::new(collectives.set_up(core, comm, (Scope::Usual, sequence), shape)?, operands, form))
    }

    /// Starts a collective. All members must start theirs in the same order.
    #[inline]
    pub fn start_collective(&mut self, comm: CommId, collective: &Collective, operands: Operands) -> Result<RequestId> {
        Ok(self.begin_task(comm, collective, operands, Form::Nonblocking)?.launch(self, comm, collective))
    }

    /// Starts a barrier that matches the other members' blocking one, for a caller that may not wait for it.
    pub(crate) fn start_blocking_barrier(&mut self, comm: CommId) -> Result<RequestId> {
        let task = self.begin_task(comm, &Collective::Barrier, Operands::default(), Form::Blocking)?;
        Ok(task.launch(self, comm, &Collective::Barrier))
    }

    /// Takes this rank's part in a collective, blocking or not, to which it has nothing to give. The request ends with
    /// `error`, and the members that needed its data fail too.
    #[cold]
    pub fn fail_collective(
        &mut self,
        comm: CommId,
        collective: &Collective,
        is_blocking: bool,
        error: Error,
    ) -> Result<RequestId> {
        let form = if is_blocking { Form::Blocking } else { Form::Nonblocking };
        let mut task = self.begin_task(comm, collective, Operands::default(), form)?;
        task.run.fail_at_start(&task.setup, error);
        Ok(task.launch(self, comm, collective))
    }

    /// An inactive request for a collective. Members may start such requests in different orders, so it keeps a tag
    /// of its own and uses no shared slots.
    pub fn prepare_collective(&mut self, comm: CommId, shape: &Collective, operands: Operands) -> Result<RequestId> {
        let (collectives, core) = self.part::<Collectives>();
        let route = Rc::clone(core.route(comm)?);
        let plan = Rc::new(collectives.plan(core, &route, (Scope::Usual, Means::Messages), shape)?);
        let mut turn = core.comms.take_turn(comm, Sequence::Blocking);
        turn.tag.0 |= MAX_TAG.0 + 1;
        let setup = Setup { route, plan, lane: Lane::Collectives, turn };
        Ok(core.add_persistent(comm, PersistentCollective(setup, shape.clone(), operands)))
    }
}
