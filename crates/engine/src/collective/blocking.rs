//! Collectives that return when they are complete. Their run stays on the stack, and is no request.

use std::borrow::Borrow;
use std::rc::Rc;

use rankwire_collective::Step;
use rankwire_protocol::TransferId;
use rankwire_transport::{Transport, Work};

use super::at_once::AtOnce;
use super::gpu_schedule;
use super::position::Position;
use super::run::{Pause, Run};
use super::setup::{Collectives, Setup, SetupRef};
use super::single_round::{self, Round, SHORT_NOTE};
use super::summary::{Scope, Summary};
use super::workspace::Buffers;
use crate::base::hooks::Counted;
use crate::base::{Buffer, Collective, CommId, Form, Operands, Owned, Result, device};
use crate::comm::{Lane, Sequence};
use crate::wait::{Caller, Holder, Holds};

impl<H: Holds<Collectives>> Caller<H> {
    /// Runs a collective. All members must call theirs in the same order.
    #[inline(always)]
    pub fn collective(&mut self, comm: CommId, collective: &Collective, operands: impl Borrow<Operands>) -> Result<()> {
        let operands = operands.borrow();
        self.announce(comm, Scope::Usual, collective, operands)?;
        match single_round::try_collective(self, comm, collective, operands) {
            Round::Over => {
                self.keep_progress();
                Ok(())
            }
            round => self.run_schedule(comm, Scope::Usual, collective, operands, round),
        }
    }

    /// The same, for a send side that overlaps the receive side.
    #[cold]
    #[inline(never)]
    pub fn collective_from_copy(&mut self, comm: CommId, shape: &Collective, mut operands: Operands) -> Result<()> {
        let copies = operands.send.iter().map(Owned::copy_of).collect::<Result<Vec<_>>>()?;
        operands.send.as_mut_slice().iter_mut().zip(&copies).for_each(|(block, copy)| *block = copy.buffer());
        self.collective(comm, shape, operands)
    }

    /// Under `--check`, compares a call that is about to be refused with the other members'. If they disagree, that is
    /// the better explanation, and ends the job.
    #[cold]
    pub fn compare_refused(
        &mut self,
        comm: CommId,
        shape: &Collective,
        operands: &Operands,
        is_blocking: bool,
    ) -> Result<()> {
        let form = if is_blocking { Form::Blocking } else { Form::Nonblocking };
        if self.is_checked() { self.announce_to_tool((comm, Scope::Usual, form), shape, operands) } else { Ok(()) }
    }

    /// Runs a collective among all members as one group, even on an intercommunicator.
    pub(super) fn collective_of_all(&mut self, comm: CommId, shape: &Collective, operands: &Operands) -> Result<()> {
        self.announce(comm, Scope::Everyone, shape, operands)?;
        self.run_schedule(comm, Scope::Everyone, shape, operands, Round::Unsuitable)
    }

    /// A barrier of both groups, if it is an intercommunicator.
    pub(crate) fn barrier_of_all_members(&mut self, comm: CommId) -> Result<()> {
        self.collective_of_all(comm, &Collective::Barrier, &Operands::default())
    }

    /// A barrier. If the communicator has shared slots, it publishes `note`, of [`SHORT_NOTE`] bytes at most, and shows
    /// `read` each member's that arrives, in rank order.
    #[inline(always)]
    pub(crate) fn barrier_with_notes(&mut self, comm: CommId, note: &[u8], mut read: impl FnMut(&[u8])) -> Result<()> {
        let (barrier, operands, mut seen) = (&Collective::Barrier, &Operands::default(), 0);
        self.announce(comm, Scope::Usual, barrier, operands)?;
        let round = single_round::exchange_notes(self, comm, note, |_, note| {
            seen += 1;
            // A longer note is a failure, which the schedule reports.
            (note.len() <= SHORT_NOTE).then(|| read(note)).is_some()
        });
        if round == Round::Over {
            self.keep_progress();
            return Ok(());
        }
        let outcome = self.run_schedule(comm, Scope::Usual, barrier, operands, round);
        if round == Round::Begun {
            single_round::read_late_notes(self, comm, seen, &mut read);
        }
        outcome
    }

    #[inline(always)]
    fn announce(&mut self, comm: CommId, scope: Scope, shape: &Collective, operands: &Operands) -> Result<()> {
        if self.is_watched() { self.announce_watched((comm, scope), shape, operands) } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn announce_watched(
        &mut self,
        (comm, scope): (CommId, Scope),
        shape: &Collective,
        operands: &Operands,
    ) -> Result<()> {
        self.count_in_profile(|| {
            let route = self.route(comm).ok()?;
            let bytes = Summary::new(shape, scope, route).size(operands);
            Some(Counted::Collective { members: Some(route.members().size()), bytes })
        });
        if self.is_observed() { self.announce_to_tool((comm, scope, Form::Blocking), shape, operands) } else { Ok(()) }
    }

    /// Afterwards the call goes on as if there were no tool.
    #[cold]
    #[inline(never)]
    fn announce_to_tool(
        &mut self,
        (comm, scope, form): (CommId, Scope, Form),
        shape: &Collective,
        operands: &Operands,
    ) -> Result<()> {
        let (collectives, core) = self.part::<Collectives>();
        let setup = collectives.set_up(core, comm, (scope, Sequence::Blocking), shape)?;
        if setup.report(core, (shape, operands), form, None) {
            let explain = |it: &mut Self| setup.explain(operands, form, setup.tools_need(it), true);
            self.wait_until(explain, |it| setup.may_step(it).then_some(()));
        }
        self.comms.return_turn(comm, setup.turn);
        Ok(())
    }

    #[inline(never)]
    fn run_schedule(
        &mut self,
        comm: CommId,
        scope: Scope,
        collective: &Collective,
        operands: &Operands,
        round: Round,
    ) -> Result<()> {
        // The memory of a GPU, and a simulator's clock, need a run from the first step.
        if self.peers.has_gpus() && gpu_schedule::is_long(collective)
            || device::is_in_use()
            || H::Link::only_counts(Work::Copy, 0)
        {
            return self.run_whole_schedule(comm, scope, collective, operands, round);
        }
        let (patience, (collectives, core)) = (self.patience(), self.part::<Collectives>());
        let plan = collectives.cached_plan(core, comm, scope, collective)?;
        let (turn, route) = (core.comms.take_turn(comm, Sequence::Blocking), core.comms.route(comm)?);
        let setup = SetupRef { route, plan, lane: Lane::Collectives, turn };
        let (at, space, no_scratch) = (
            position_after(round, setup),
            if plan.schedule.scratch_bytes() > 0 { plan.spare.take() } else { None },
            Buffer::default(),
        );
        let buffers = Buffers { operands, scratch: space.as_ref().map_or(&no_scratch, |space| &space.scratch) };
        let mut steps = AtOnce { setup, buffers, endpoint: &mut core.endpoint, patience, at, unfinished: None };
        // The scratch grows only as a run begins, and then loses what it holds.
        if buffers.scratch.len() >= plan.schedule.scratch_bytes() {
            steps.take_steps::<H::Platform>();
        }
        let AtOnce { at, unfinished, patience, .. } = steps;
        if space.is_some() {
            plan.spare.set(space);
        }
        if at.next < plan.schedule.steps().len() || unfinished.is_some() || plan.rest.is_some() {
            let setup = Setup { route: Rc::clone(route), plan: Rc::clone(plan), lane: Lane::Collectives, turn };
            self.return_patience(patience);
            return complete(self, &setup, operands, at, unfinished);
        }
        let has_received = plan.receives;
        self.return_patience(patience);
        keep_progress(self, has_received);
        Ok(())
    }

    #[inline(never)]
    fn run_whole_schedule(
        &mut self,
        comm: CommId,
        scope: Scope,
        collective: &Collective,
        operands: &Operands,
        round: Round,
    ) -> Result<()> {
        let (collectives, core) = self.part::<Collectives>();
        let mut setup = collectives.set_up(core, comm, (scope, Sequence::Blocking), collective)?;
        if self.peers.has_gpus() {
            gpu_schedule::choose(self, collective, &mut setup, operands)?;
        }
        complete(self, &setup, operands, position_after(round, setup.as_ref()), None)
    }
}

/// Where a schedule stands once the [single round](single_round) has come so far.
#[inline(always)]
fn position_after(round: Round, setup: SetupRef) -> Position {
    let mut at = Position::at_start(setup);
    if round == Round::Begun {
        let (Some(&Step::Signal { round: kind, .. }), Some(slots)) =
            (setup.plan.schedule.steps().first(), setup.slots(0))
        else {
            unreachable!("a short collective in shared slots starts with a signal")
        };
        at.signal(slots, 0, kind, |_, _| {});
        at.next = 1;
    }
    at
}

/// A rank that has received has polled, or soon must. Emptying the rings besides would only make later messages
/// unexpected ones.
#[inline(always)]
fn keep_progress<H: Holder>(caller: &mut Caller<H>, has_received: bool) {
    if has_received {
        caller.waiting().count_as_polled();
    }
    caller.keep_progress();
}

/// Runs a schedule to its end, as [`Run::begin`] finds it.
#[inline(never)]
pub(super) fn complete<H: Holder>(
    caller: &mut Caller<H>,
    setup: &Setup,
    operands: &Operands,
    at: Position,
    unfinished: Option<TransferId>,
) -> Result<()> {
    let mut run = Run::begin(setup, operands, at, unfinished);
    while let Some(pause) = run.advance(setup, operands, &mut caller.endpoint) {
        let is_over = match pause {
            Pause::Transfer(transfer) => caller.wait_briefly_for_transfer(transfer),
            Pause::Note { .. } | Pause::EarlierRound { .. } => wait_briefly_for_slot(caller, pause, setup),
            Pause::Reductions => {
                while let Some(reduction) = run.next_reduction() {
                    run.reduction_done(caller.0.unlocked(move || reduction.run()));
                }
                true
            }
        };
        if !is_over {
            wait_long(caller, &mut run, pause, setup, operands);
        }
    }
    let error = run.end(setup);
    keep_progress(caller, setup.plan.receives);
    error.map_or(Ok(()), Err)
}

#[inline(always)]
fn wait_briefly_for_slot<H: Holder>(caller: &mut Caller<H>, pause: Pause, setup: &Setup) -> bool {
    let is_over = |it: &mut Caller<H>| pause.is_over(setup, &mut it.endpoint).then_some(());
    if caller.may_spin() && caller.patience().watch::<H::Platform, _>(|| is_over(caller)).is_some() {
        return true;
    }
    caller.endpoint.link().flush();
    caller.wait_briefly(|_| None, is_over).is_some()
}

#[cold]
#[inline(never)]
fn wait_long<H: Holder>(caller: &mut Caller<H>, run: &mut Run, pause: Pause, setup: &Setup, operands: &Operands) {
    caller.wait_long(
        &|it| setup.explain(operands, Form::Blocking, run.need(setup, &mut it.endpoint), false),
        &mut |it| pause.is_over(setup, &mut it.endpoint) || run.is_futile(pause, setup, &it.endpoint),
    );
    if !pause.is_over(setup, &mut caller.endpoint) {
        run.give_up(pause, setup, &mut caller.endpoint);
    }
}
