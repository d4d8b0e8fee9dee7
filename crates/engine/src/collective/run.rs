//! Runs the schedule of one collective, as far as it can go each time.

use rankwire_collective::Step;
use rankwire_diagnose::{Need, Ranks};
use rankwire_protocol::{Ending, Endpoint, Outcome, TransferId};
use rankwire_transport::{Transport, Work};

use super::failure::Failure;
use super::setup::Setup;
use super::workspace::{Buffers, Workspace};
use crate::base::device::collective::OnGpu;
use crate::base::{Buffer, DeferredReduction, Error, ErrorClass, Operands, Owned, Result, device};
use crate::peers::lost;
use crate::request::need_of;

/// Scratch memory up to this size is kept for the next collective, which saves faulting it in again.
const KEPT_SCRATCH: usize = 32 << 20;

/// How far a schedule has got.
pub(super) struct Run {
    /// `None` once it has ended.
    space: Option<Box<Workspace>>,
    next: usize,
    /// The last round in the shared slots that this run has signalled in, or else the one before its first.
    round: u64,
    /// How many notes of that round it has still to read.
    unread: u32,
    reductions_out: usize,
    errors: Errors,
    on_gpu: Option<Box<OnGpu>>,
}

/// A run goes on after an error, so that the other ranks are not left waiting.
#[derive(Default)]
struct Errors {
    first: Option<Error>,
    /// Once its data may be wrong, it sends and signals this in their place, and drops what it receives.
    failure: Option<Failure>,
}

impl Errors {
    /// Whether the ranks go on after a checksum. All decide alike: they have the same sum, or have all heard of the
    /// failure that spoilt it. Only a rank's death can have reached just some of them.
    #[inline(never)]
    fn verify(&mut self, sum: Result<Buffer>) -> bool {
        if self.failure.is_none() && !sum.is_ok_and(|sum| sum.to_vec().iter().all(|&byte| byte == 0)) {
            self.spoil(Error::new(
                ErrorClass::Count,
                "the counts differ: some rank does not expect what another sends it",
            ));
        }
        self.first.as_ref().is_none_or(|error| error.class() == ErrorClass::ProcAborted)
    }

    #[cold]
    fn spoil(&mut self, error: Error) {
        self.failure.get_or_insert(Failure::of(&error));
        self.first.get_or_insert(error);
    }
}

/// What a run waits for.
#[derive(Clone, Copy)]
pub(super) enum Pause {
    Transfer(TransferId),
    Note {
        member: u32,
        round: u64,
    },
    EarlierRound(u64),
    /// Each of [`Run::next_reduction`] to be done.
    Reductions,
}

impl Pause {
    #[inline(always)]
    pub fn is_over<T: Transport>(self, setup: &Setup, endpoint: &mut Endpoint<T>) -> bool {
        match (self, setup.slots()) {
            (Self::Transfer(transfer), _) => endpoint.is_done(transfer) != Some(false),
            (Self::Note { member, round }, Some(slots)) => {
                endpoint.link().slots().is_none_or(|memory| slots.read(memory, member, round).is_some())
            }
            (Self::EarlierRound(round), Some(slots)) => slots.has_finished(round),
            _ => true,
        }
    }

    /// Whether it is for the note of a rank that is lost.
    pub fn is_futile<T: Transport>(self, setup: &Setup, endpoint: &Endpoint<T>) -> bool {
        matches!(self, Self::Note { member, .. } if endpoint.loss(setup.route.peer(member)).is_some())
    }
}

impl Run {
    /// Claims the schedule's rounds in the shared slots, so runs must begin in the order of their collectives.
    #[inline(always)]
    pub fn begin(setup: &Setup, operands: &Operands) -> Self {
        let (mut space, mut errors) = (setup.plan.spare.take().unwrap_or_default(), Errors::default());
        let on_gpu = if device::is_in_use() { OnGpu::prepare(&setup.plan.schedule, operands) } else { None };
        if let Some(OnGpu::InPlace(scratch)) = on_gpu.as_deref() {
            space.scratch = scratch.clone();
        } else if space.memory.len() < setup.plan.schedule.scratch_bytes() {
            space.memory =
                Owned::new(setup.plan.schedule.scratch_bytes()).map_err(|it| errors.spoil(it)).unwrap_or_default();
            space.scratch = space.memory.buffer();
        }
        let round = setup.slots().map_or(0, |slots| slots.claim(setup.plan.rounds));
        Self { space: Some(space), next: 0, round, unread: 0, reductions_out: 0, errors, on_gpu }
    }

    /// From now on it has no data to give.
    pub fn fail(&mut self, error: Error) {
        self.errors.spoil(error);
    }

    /// Passes over the first step, a signal that has been given already.
    pub fn skip_signal(&mut self, setup: &Setup) {
        let first = setup.plan.schedule.steps().first();
        assert!(matches!(first, Some(Step::Signal { .. })), "a short collective in shared slots starts with a signal");
        (self.next, self.round, self.unread) = (1, self.round + 1, setup.route.members().size() - 1);
    }

    /// For a run that is over. Returns its first error.
    #[inline(always)]
    pub fn end(&mut self, setup: &Setup) -> Option<Error> {
        if let (Some(on_gpu), Some(space)) = (self.on_gpu.take(), &mut self.space) {
            space.scratch = space.memory.buffer();
            on_gpu.finish();
        }
        setup.plan.spare.set(self.space.take().filter(|space| space.memory.len() <= KEPT_SCRATCH));
        self.errors.first.take()
    }

    pub fn steps_taken(&self) -> usize {
        self.next
    }

    pub fn awaited(&self) -> Option<TransferId> {
        self.space.as_ref()?.unfinished.front().map(|&(transfer, _)| transfer)
    }

    /// What must happen before the next step can be taken.
    pub fn need<T: Transport>(&self, setup: &Setup, endpoint: &mut Endpoint<T>) -> Need {
        let Some(space) = self.space.as_ref().filter(|space| self.reductions_out == 0 && space.due.is_empty()) else {
            return Need::Nothing;
        };
        let (pause, member) = match setup.plan.schedule.steps().get(self.next) {
            None | Some(Step::Wait) => {
                let stages =
                    space.unfinished.iter().map(|&(transfer, _)| endpoint.inspect(transfer).map(|found| found.0));
                return Need::all(stages.map(|stage| need_of(stage, Ranks::default)));
            }
            Some(Step::Signal { .. }) => (Pause::EarlierRound(self.round), setup.route.me()),
            Some(&Step::Await { from: member, .. }) => (Pause::Note { member, round: self.round }, member),
            Some(_) => return Need::Nothing,
        };
        if pause.is_over(setup, endpoint) { Need::Nothing } else { Need::Progress(setup.route.peer(member).0) }
    }

    /// Goes on without the note of a member that is lost, as the run would after any other error.
    #[cold]
    pub fn give_up<T: Transport>(&mut self, pause: Pause, setup: &Setup, endpoint: &Endpoint<T>) {
        let (Pause::Note { member, round }, Some(slots)) = (pause, setup.slots()) else { return };
        self.fail(lost(setup.route.peer(member), endpoint));
        (self.next, self.unread) = (self.next + 1, self.unread - 1);
        if self.unread == 0 {
            slots.finish(round);
        }
    }

    pub fn next_reduction(&mut self) -> Option<DeferredReduction> {
        self.space.as_mut()?.due.pop().inspect(|_| self.reductions_out += 1)
    }

    pub fn reduction_done(&mut self, result: Result<()>) {
        self.reductions_out -= 1;
        result.unwrap_or_else(|error| self.fail(error));
    }

    /// Goes on until it must pause, or is over.
    #[inline(always)]
    pub fn advance<T: Transport>(
        &mut self,
        setup: &Setup,
        operands: &Operands,
        endpoint: &mut Endpoint<T>,
    ) -> Option<Pause> {
        let (space, route) = (self.space.as_deref_mut()?, &*setup.route);
        let operands =
            if let Some(OnGpu::Staged(staged)) = self.on_gpu.as_deref() { &staged.operands } else { operands };
        while self.reductions_out == 0 && space.due.is_empty() {
            let buffers = Buffers { operands, scratch: &space.scratch };
            let result = match setup.plan.schedule.steps().get(self.next) {
                step @ (None | Some(Step::Wait)) => {
                    while let Some(&(transfer, is_receive)) = space.unfinished.front() {
                        let Some(outcome) = endpoint.finish(transfer) else { return Some(Pause::Transfer(transfer)) };
                        space.unfinished.pop_front();
                        match judge(outcome, setup, endpoint) {
                            Err(error) if is_receive => self.errors.spoil(error),
                            Err(error) => drop(self.errors.first.get_or_insert(error)),
                            Ok(()) => {}
                        }
                    }
                    if !space.after_wait.is_empty() {
                        // The program's function must not see what never arrived.
                        space.after_wait.retain(|_| self.errors.failure.is_none());
                        std::mem::swap(&mut space.after_wait, &mut space.due);
                        continue;
                    }
                    step.map(|_| Ok(()))?
                }
                Some(Step::Signal { from }) => {
                    let (slots, memory) = (setup.slots()?, endpoint.link().slots()?);
                    if !slots.has_finished(self.round) {
                        return Some(Pause::EarlierRound(self.round));
                    }
                    (self.round, self.unread) = (self.round + 1, route.members().size() - 1);
                    match (buffers.locate(from).map_err(|error| self.errors.spoil(error)), self.errors.failure) {
                        (_, Some(failure)) => {
                            let note = failure.note(memory);
                            slots.publish(memory, route.me(), self.round, &mut &note[..]);
                        }
                        (Ok((whole, offset)), _) => {
                            slots.publish(memory, route.me(), self.round, &mut whole.source(offset, from.len))
                        }
                        (Err(()), None) => unreachable!("an error spoils the run"),
                    }
                    Ok(())
                }
                Some(&Step::Await { from: member, length, offset: start, ref into }) => {
                    let (slots, memory) = (setup.slots()?, endpoint.link().slots()?);
                    let Some(note) = slots.read(memory, member, self.round) else {
                        return Some(Pause::Note { member, round: self.round });
                    };
                    self.unread -= 1;
                    if self.unread == 0 {
                        slots.finish(self.round);
                    }
                    let sender = || route.peer(member).0;
                    match length {
                        Some(length) if note.len() == length && T::only_counts(Work::CopyNote, into.len) => Ok(()),
                        Some(length) if note.len() == length => {
                            buffers.locate(into).map(|(whole, offset)| whole.write(offset, &note[start..][..into.len]))
                        }
                        _ if let Some(failure) = Failure::in_note(note, memory) => Err(failure.error(sender())),
                        Some(length) => Err(counts_differ(sender(), note.len(), length)),
                        None => Ok(()),
                    }
                }
                Some(Step::Verify { sum }) => {
                    if !self.errors.verify(buffers.part(sum)) {
                        self.next = setup.plan.schedule.steps().len() - 1;
                    }
                    Ok(())
                }
                Some(step) if let Some(failure) = self.errors.failure => {
                    space.start_without_data(step, setup, failure, endpoint);
                    Ok(())
                }
                Some(Step::Checksum { share, into }) => {
                    buffers.part(into).map(|into| into.write(0, &share.to_le_bytes()))
                }
                Some(Step::Reduce { into, .. }) if T::only_counts(Work::Reduce, into.len) => Ok(()),
                Some(Step::Copy { from, .. }) if T::only_counts(Work::Copy, from.len) => Ok(()),
                Some(Step::Reduce { left, right, into }) => space.reduce(operands, left, right, into),
                Some(Step::Copy { from, into }) => {
                    buffers.part(from).and_then(|from| buffers.part(into).map(|into| into.copy_from(&from)))
                }
                Some(step) => match space.start(step, setup, operands, endpoint) {
                    // Its other end still waits, so the step is taken again without data.
                    Err(error) => {
                        self.errors.spoil(error);
                        continue;
                    }
                    started => started,
                },
            };
            if let Err(error) = result {
                self.errors.spoil(error);
            }
            self.next += 1;
        }
        Some(Pause::Reductions)
    }
}

#[inline(always)]
fn judge<T: Transport>(outcome: Outcome, setup: &Setup, endpoint: &Endpoint<T>) -> Result<()> {
    match outcome {
        Outcome { ending: Ending::Failed(cause), received: Some(envelope), .. } => {
            Err(Failure(cause as u8).error(envelope.source.0))
        }
        Outcome { ending: Ending::Lost(peer), .. } => Err(lost(peer, endpoint)),
        Outcome { received: Some(envelope), length, capacity, .. }
            if length != capacity && (length > capacity || !setup.plan.may_be_short) =>
        {
            Err(counts_differ(envelope.source.0, length, capacity))
        }
        _ => Ok(()),
    }
}

#[cold]
#[inline(never)]
fn counts_differ(rank: u32, sent: usize, expected: usize) -> Error {
    let class = if sent > expected { ErrorClass::Truncate } else { ErrorClass::Count };
    Error::new(class, format_args!("the counts differ: rank {rank} of the job sent {sent} bytes, not {expected}"))
}
