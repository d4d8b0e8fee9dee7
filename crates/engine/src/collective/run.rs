//! Runs the schedule of one collective, as far as it can go each time.

use rankwire_collective::{Mismatch, Peer, Schedule, Step};
use rankwire_diagnose::{Need, Ranks};
use rankwire_protocol::{Ending, Endpoint, Outcome, TransferId};
use rankwire_transport::{PeerId, Transport, Work};

use super::failure::Failure;
use super::position::Position;
use super::setup::Setup;
use super::stages::Stage;
use super::workspace::{Buffers, Workspace};
use crate::base::device::collective::OnGpu;
use crate::base::{DeferredReduction, Error, ErrorClass, Operands, Owned, Result, device};
use crate::peers::lost;
use crate::request::need_of;

/// Scratch memory up to this size is kept for the next collective, which saves faulting it in again.
const KEPT_SCRATCH: usize = 32 << 20;

/// How far a schedule has got.
pub(super) struct Run {
    /// `None` once it has ended.
    space: Option<Box<Workspace>>,
    at: Position,
    second_stage: Option<Box<SecondStage>>,
    reductions_out: usize,
    errors: Errors,
    on_gpu: Option<Box<OnGpu>>,
}

struct SecondStage {
    stage: Stage,
    steps_before: usize,
}

/// A run goes on after an error, so that the other ranks are not left waiting.
#[derive(Default)]
struct Errors {
    first: Option<Error>,
    /// Once its data may be wrong, it sends and signals this in their place, and drops what it receives.
    failure: Option<Failure>,
}

impl Errors {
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
        level: u8,
        member: u32,
        round: u64,
    },
    EarlierRound {
        level: u8,
        round: u64,
    },
    /// Each of [`Run::next_reduction`] to be done.
    Reductions,
}

impl Pause {
    #[inline(always)]
    pub fn is_over<T: Transport>(self, setup: &Setup, endpoint: &mut Endpoint<T>) -> bool {
        match self {
            Self::Transfer(transfer) => endpoint.is_done(transfer) != Some(false),
            Self::Note { level, member, round } => (setup.as_ref().slots(level).zip(endpoint.link().slots()))
                .is_none_or(|(slots, memory)| slots.read(memory, member, round).is_some()),
            Self::EarlierRound { level, round } => {
                setup.as_ref().slots(level).is_none_or(|slots| slots.has_finished(round))
            }
            Self::Reductions => true,
        }
    }

    /// The rank whose note it is for.
    fn writer(self, setup: &Setup) -> Option<PeerId> {
        let Self::Note { level, member, .. } = self else { return None };
        setup.as_ref().slots(level).map(|slots| slots.peer(member))
    }
}

/// Gives `space` the scratch for `schedule`.
#[inline(always)]
fn prepare(space: &mut Workspace, schedule: &Schedule, operands: &Operands, errors: &mut Errors) -> Option<Box<OnGpu>> {
    // A first stage does not touch the operands.
    let may_use_gpu = device::is_in_use() && schedule.findings().is_none();
    let on_gpu = if may_use_gpu { OnGpu::prepare(schedule, operands) } else { None };
    if let Some(OnGpu::InPlace(scratch)) = on_gpu.as_deref() {
        space.scratch = scratch.clone();
    } else if space.memory.len() < schedule.scratch_bytes() {
        space.memory = Owned::new(schedule.scratch_bytes()).map_err(|it| errors.spoil(it)).unwrap_or_default();
        space.scratch = space.memory.buffer();
    }
    on_gpu
}

impl Run {
    /// Goes on from `at`, where the send `unfinished` may be under way.
    #[inline(always)]
    pub fn begin(setup: &Setup, operands: &Operands, at: Position, unfinished: Option<TransferId>) -> Self {
        let (mut space, mut errors) = (setup.plan.spare.take().unwrap_or_default(), Errors::default());
        let on_gpu = prepare(&mut space, &setup.plan.schedule, operands, &mut errors);
        unfinished.into_iter().for_each(|send| space.unfinished.push_back((send, false)));
        Self { space: Some(space), at, second_stage: None, reductions_out: 0, errors, on_gpu }
    }

    /// Plans the second stage from the findings of the first, which has ended.
    #[inline(never)]
    fn begin_second_stage(&mut self, setup: &Setup, operands: &Operands) {
        let (Some(rest), Some(space)) = (setup.plan.rest.as_deref(), &self.space) else { return };
        let buffers = Buffers { operands, scratch: &space.scratch };
        let findings = setup.plan.schedule.findings().filter(|_| self.errors.failure.is_none());
        let findings = findings.and_then(|span| buffers.part(&span).ok()).map(|findings| findings.to_vec());
        let (stage, mismatch) = rest.stage(findings.as_deref(), operands);
        self.errors.failure = self.errors.failure.or(self.errors.first.as_ref().map(Failure::of));
        let mismatch = mismatch.map(|mismatch| match mismatch {
            Mismatch::Block { sender, sent, expected } => {
                counts_differ(setup.as_ref().from(Peer::Local(sender)).1.0, sent, expected)
            }
            Mismatch::Somewhere => {
                Error::new(ErrorClass::Count, "the counts differ: some rank does not expect what another sends it")
            }
        });
        // What this rank passes on is right all the same.
        self.errors.first = self.errors.first.take().or(mismatch);
        self.go_on(stage, operands);
    }

    /// Begins another stage, once the last has ended.
    pub fn go_on(&mut self, stage: Stage, operands: &Operands) {
        let (steps_before, operands) = (self.steps_taken(), stage.operands.as_ref().unwrap_or(operands));
        let Some(space) = &mut self.space else { return };
        self.on_gpu = prepare(space, &stage.schedule, operands, &mut self.errors);
        (self.second_stage, self.at.next) = (Some(Box::new(SecondStage { stage, steps_before })), 0);
    }

    pub fn has_failed(&self) -> bool {
        self.errors.first.is_some()
    }

    /// For a run that has no data from its start. It still passes on lengths, so that all cut their messages alike.
    pub fn fail_at_start(&mut self, setup: &Setup, error: Error) {
        match &setup.plan.rest {
            Some(rest) if rest.follows_lengths() => self.errors.first = Some(error),
            _ => self.fail(error),
        }
    }

    /// From now on it has no data to give.
    pub fn fail(&mut self, error: Error) {
        self.errors.spoil(error);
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
        self.at.next + self.second_stage.as_ref().map_or(0, |stage| stage.steps_before)
    }

    pub fn awaited(&self) -> Option<TransferId> {
        self.space.as_ref()?.unfinished.front().map(|&(transfer, _)| transfer)
    }

    /// What must happen before the next step can be taken.
    pub fn need<T: Transport>(&self, setup: &Setup, endpoint: &mut Endpoint<T>) -> Need {
        let Some(space) = self.space.as_ref().filter(|space| self.reductions_out == 0 && space.due.is_empty()) else {
            return Need::Nothing;
        };
        let schedule = self.second_stage.as_ref().map_or(&setup.plan.schedule, |it| &it.stage.schedule);
        let pause = match schedule.steps().get(self.at.next) {
            None | Some(Step::Wait) => {
                let stages =
                    space.unfinished.iter().map(|&(transfer, _)| endpoint.inspect(transfer).map(|found| found.0));
                return Need::all(stages.map(|stage| need_of(stage, Ranks::default)));
            }
            Some(&Step::Signal { level, .. }) => {
                Pause::EarlierRound { level, round: self.at.rounds[usize::from(level)] }
            }
            Some(&Step::Await { from: member, .. }) => {
                Pause::Note { level: self.at.level, member, round: self.at.round() }
            }
            Some(_) => return Need::Nothing,
        };
        let peer = pause.writer(setup).unwrap_or(setup.route.peer(setup.route.me()));
        if pause.is_over(setup, endpoint) { Need::Nothing } else { Need::Progress(peer.0) }
    }

    /// The lost rank because of which `pause` may never be over.
    fn lost_peer<T: Transport>(&self, pause: Pause, setup: &Setup, endpoint: &Endpoint<T>) -> Option<PeerId> {
        match self.second_stage.as_ref().is_some_and(|it| it.stage.ends_on_any_loss) && endpoint.has_losses() {
            true => setup.route.lost_target(endpoint),
            false => pause.writer(setup).filter(|&writer| endpoint.loss(writer).is_some()),
        }
    }

    /// Whether the run should [give up](Run::give_up) waiting.
    pub fn is_futile<T: Transport>(&self, pause: Pause, setup: &Setup, endpoint: &Endpoint<T>) -> bool {
        self.lost_peer(pause, setup, endpoint).is_some()
    }

    /// Goes on without the note of a member that is lost, as the run would after any other error. A stage that ends on
    /// any loss only sees its messages cancelled.
    #[cold]
    pub fn give_up<T: Transport>(&mut self, pause: Pause, setup: &Setup, endpoint: &mut Endpoint<T>) {
        let Some(peer) = self.lost_peer(pause, setup, endpoint) else { return };
        self.fail(lost(peer, endpoint));
        if let (Some(SecondStage { stage, .. }), Some(space)) = (self.second_stage.as_deref_mut(), &self.space)
            && stage.ends_on_any_loss
        {
            space.unfinished.iter().for_each(|&(transfer, _)| endpoint.cancel(transfer));
            (self.at.next, stage.ends_on_any_loss) = (stage.schedule.steps().len(), false);
        } else if let Pause::Note { level, .. } = pause {
            self.at.next += 1;
            setup.as_ref().slots(level).into_iter().for_each(|slots| self.at.count_note(slots));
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
        loop {
            let pause = self.advance_stage(setup, operands, endpoint);
            if pause.is_some() || setup.plan.rest.is_none() || self.second_stage.is_some() || self.space.is_none() {
                return pause;
            }
            self.begin_second_stage(setup, operands);
        }
    }

    #[inline(always)]
    fn advance_stage<T: Transport>(
        &mut self,
        setup: &Setup,
        operands: &Operands,
        endpoint: &mut Endpoint<T>,
    ) -> Option<Pause> {
        let space = self.space.as_deref_mut()?;
        let (steps, operands) = match self.second_stage.as_deref() {
            None => (setup.plan.schedule.steps(), operands),
            Some(SecondStage { stage, .. }) => (stage.schedule.steps(), stage.operands.as_ref().unwrap_or(operands)),
        };
        let operands =
            if let Some(OnGpu::Staged(staged)) = self.on_gpu.as_deref() { &staged.operands } else { operands };
        while self.reductions_out == 0 && space.due.is_empty() {
            let buffers = Buffers { operands, scratch: &space.scratch };
            let result = match steps.get(self.at.next) {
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
                Some(&Step::Signal { level, round: kind, ref from }) => {
                    let (slots, memory) = (setup.as_ref().slots(level)?, endpoint.link().slots()?);
                    if !self.at.may_signal(slots, level) {
                        return Some(Pause::EarlierRound { level, round: self.at.rounds[usize::from(level)] });
                    }
                    let (data, failure) =
                        (buffers.locate(from).map_err(|it| self.errors.spoil(it)), self.errors.failure);
                    self.at.signal(slots, level, kind, |round, readers| match (data, failure) {
                        (_, Some(failure)) => {
                            let note = failure.note(memory);
                            slots.publish(memory, round, &mut &note[..], readers);
                        }
                        (Ok((whole, offset)), _) => {
                            slots.publish(memory, round, &mut whole.source(offset, from.len), readers)
                        }
                        (Err(()), None) => unreachable!("an error spoils the run"),
                    });
                    Ok(())
                }
                Some(&Step::Await { from: member, length, offset: start, ref into }) => {
                    let (level, round) = (self.at.level, self.at.round());
                    let (slots, memory) = (setup.as_ref().slots(level)?, endpoint.link().slots()?);
                    let Some(note) = slots.read(memory, member, round) else {
                        return Some(Pause::Note { level, member, round });
                    };
                    self.at.count_note(slots);
                    let sender = || slots.peer(member).0;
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
                Some(step) if let Some(failure) = self.errors.failure => {
                    space.start_without_data(step, setup, failure, endpoint);
                    Ok(())
                }
                Some(Step::Store { value, into }) => buffers.part(into).map(|into| into.write(0, &value.to_ne_bytes())),
                Some(Step::Reduce { into, .. }) if T::only_counts(Work::Reduce, into.len) => Ok(()),
                Some(Step::Copy { from, .. }) if T::only_counts(Work::Copy, from.len) => Ok(()),
                Some(&Step::CopyRuns { from, strides: [stride, _], count, .. })
                    if T::only_counts(Work::Copy, (from.len - (count as usize - 1) * stride) * count as usize) =>
                {
                    Ok(())
                }
                Some(step @ Step::CopyRuns { .. }) => buffers.copy_runs(step),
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
            self.at.next += 1;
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
