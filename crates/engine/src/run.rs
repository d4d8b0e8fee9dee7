//! Runs the schedule of one collective, as far as it can go each time.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::LazyLock;

use rankwire_collective::{self as schedule, Peer, Span, Step};
use rankwire_datatype::{Kernel, Operation, Primitive};
use rankwire_diagnose::{Need, Ranks};
use rankwire_protocol::{Combiner, Ending, Endpoint, Outcome, TransferId};
use rankwire_transport::Transport;

use crate::board::Board;
use crate::collective::{Plan, Sequence};
use crate::communicator::{Lane, Route};
use crate::device::collective::OnGpu;
use crate::error::refuse;
use crate::failure::Failure;
use crate::owned::Owned;
use crate::reduction::Job;
use crate::watch::need_of;
use crate::{Buffer, Error, ErrorClass, Operands, Reduction, Result, Tag, device, status};

/// Scratch memory up to this size is kept for the next collective, which saves faulting it in again.
const KEPT_SCRATCH: usize = 32 << 20;

/// A schedule and the way to its ranks.
#[derive(Clone)]
pub(crate) struct Setup {
    pub route: Rc<Route>,
    pub plan: Rc<Plan>,
    /// The member that is the schedule's local rank 0.
    pub first: u32,
    pub lane: Lane,
    pub tag: Tag,
    pub sequence: Sequence,
    /// Its number among all collectives of the communicator, for reports.
    pub place: u32,
}

impl Setup {
    #[inline(always)]
    fn board(&self) -> Option<&Board> {
        self.route.board(self.sequence)
    }

    #[inline(always)]
    fn member(&self, peer: Peer) -> u32 {
        match peer {
            Peer::Local(rank) => self.first + rank,
            Peer::Remote(rank) => self.route.targets.start + rank,
        }
    }
}

/// The memory of a run, which can serve the next.
#[derive(Default)]
pub(crate) struct Workspace {
    memory: Owned,
    /// All of `memory`, unless the run is on a GPU.
    scratch: Buffer,
    /// Each with whether it is a receive.
    unfinished: VecDeque<(TransferId, bool)>,
    /// Reductions of messages that could not be combined on arrival.
    after_wait: Vec<Job>,
    /// Reductions that the run waits for.
    due: Vec<Job>,
}

/// How far a schedule has got.
pub(crate) struct Run {
    /// `None` once it has ended.
    space: Option<Box<Workspace>>,
    next: usize,
    /// The last round on the board that this run has signalled in, or else the one before its first.
    round: u64,
    /// How many notes of that round it has still to read.
    unread: u32,
    jobs_out: usize,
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
pub(crate) enum Pause {
    Transfer(TransferId),
    Note {
        member: u32,
        round: u64,
    },
    EarlierRound(u64),
    /// Each of [`Run::next_job`] to be done.
    Jobs,
}

impl Pause {
    #[inline(always)]
    pub fn is_over<T: Transport>(self, setup: &Setup, endpoint: &mut Endpoint<T>) -> bool {
        match (self, setup.board()) {
            (Self::Transfer(transfer), _) => endpoint.is_done(transfer) != Some(false),
            (Self::Note { member, round }, Some(board)) => {
                endpoint.link().slots().is_none_or(|slots| board.read(slots, member, round).is_some())
            }
            (Self::EarlierRound(round), Some(board)) => board.finished.get() >= round,
            _ => true,
        }
    }

    /// Whether it is for the note of a rank that is lost.
    pub fn is_futile<T: Transport>(self, setup: &Setup, endpoint: &Endpoint<T>) -> bool {
        matches!(self, Self::Note { member, .. } if endpoint.loss(setup.route.members.peer(member)).is_some())
    }
}

/// The buffers that spans lie in.
#[derive(Clone, Copy)]
struct Buffers<'a> {
    operands: &'a Operands,
    scratch: &'a Buffer,
}

impl<'a> Buffers<'a> {
    /// The buffer that holds a span, and the span's offset in it.
    #[inline(always)]
    fn locate(self, span: &Span) -> Result<(&'a Buffer, usize)> {
        let whole = match span.buffer {
            _ if span.len == 0 => return Ok((self.scratch, 0)),
            schedule::Buffer::Send => self.operands.send.get(span.block),
            schedule::Buffer::Receive => self.operands.receive.get(span.block),
            schedule::Buffer::Scratch => Some(self.scratch),
        };
        match whole {
            Some(whole) if span.offset + span.len <= whole.len() => Ok((whole, span.offset)),
            _ => refuse!(Count, "a buffer of the collective is shorter than its counts say"),
        }
    }

    #[inline(always)]
    fn part(self, span: &Span) -> Result<Buffer> {
        self.locate(span).map(
            #[inline(always)]
            |(whole, offset)| whole.part(offset, span.len),
        )
    }

    #[inline(always)]
    fn reduction(self, into: &Span) -> Result<&'a Reduction> {
        static OF_CHECKSUMS: LazyLock<Option<Reduction>> =
            LazyLock::new(|| Kernel::new(Operation::BitXor, Primitive::Byte).map(Reduction::predefined));
        // Only a collective with no operation has a checksum.
        let of_checksum = || OF_CHECKSUMS.as_ref().filter(|_| into.buffer == schedule::Buffer::Scratch);
        match self.operands.reduction.as_ref().or_else(of_checksum) {
            Some(reduction) => Ok(reduction),
            None => refuse!(Op, "the reduction has no operation"),
        }
    }
}

impl Workspace {
    /// Takes a step that moves a message.
    #[inline(never)]
    fn start<T: Transport>(
        &mut self,
        step: &Step,
        setup: &Setup,
        operands: &Operands,
        endpoint: &mut Endpoint<T>,
    ) -> Result<()> {
        let (Setup { route, lane, tag, .. }, buffers) = (setup, Buffers { operands, scratch: &self.scratch });
        let transfer = match step {
            Step::Send { to, from } => endpoint.send(route.to(setup.member(*to), *lane, *tag), buffers.part(from)?),
            Step::Receive { from, into } => {
                let (pattern, peer) = route.from(setup.member(*from), *lane, *tag);
                Some(endpoint.receive(pattern, Some(peer), buffers.part(into)?))
            }
            &Step::ReceiveReduce { from, ref operand, ref into, incoming_first } => {
                let (pattern, peer) = route.from(setup.member(from), *lane, *tag);
                let (reduction, operand, into) =
                    (buffers.reduction(into)?, buffers.part(operand)?, buffers.part(into)?);
                match reduction.kernel().and_then(|kernel| Combiner::new(kernel, &operand, &into, incoming_first)) {
                    Some(combiner) => Some(endpoint.receive_combining(pattern, peer, into, combiner)),
                    None if let Some(reducing) = reduction
                        .kernel()
                        .and_then(|kernel| device::reducing(kernel, &operand, &into, incoming_first)) =>
                    {
                        Some(endpoint.receive(pattern, Some(peer), reducing))
                    }
                    None => {
                        let message = Owned::new(into.len())?;
                        let transfer = endpoint.receive(pattern, Some(peer), message.buffer());
                        let (left, right) =
                            if incoming_first { (message.buffer(), operand) } else { (operand, message.buffer()) };
                        self.after_wait.push(Job {
                            reduction: reduction.clone(),
                            left,
                            right,
                            into,
                            _incoming: message,
                        });
                        Some(transfer)
                    }
                }
            }
            _ => None,
        };
        self.unfinished.extend(transfer.map(|transfer| (transfer, !matches!(step, Step::Send { .. }))));
        Ok(())
    }

    /// Takes a step of a run that has failed.
    #[cold]
    fn start_without_data<T: Transport>(
        &mut self,
        step: &Step,
        setup: &Setup,
        failure: Failure,
        endpoint: &mut Endpoint<T>,
    ) {
        let Setup { route, lane, tag, .. } = setup;
        let transfer = match *step {
            Step::Send { to, .. } => endpoint.send_failure(route.to(setup.member(to), *lane, *tag), failure.0.into()),
            Step::Receive { from, .. } | Step::ReceiveReduce { from, .. } => {
                let (pattern, peer) = route.from(setup.member(from), *lane, *tag);
                endpoint.receive(pattern, Some(peer), Buffer::default())
            }
            _ => return,
        };
        self.unfinished.push_back((transfer, false));
    }

    #[inline(always)]
    fn reduce(&mut self, operands: &Operands, left: &Span, right: &Span, into: &Span) -> Result<()> {
        let buffers = Buffers { operands, scratch: &self.scratch };
        let (reduction, left, right, into) =
            (buffers.reduction(into)?, buffers.part(left)?, buffers.part(right)?, buffers.part(into)?);
        if reduction.kernel().is_some() {
            return reduction.apply(&left, &right, &into);
        }
        self.due.push(Job { reduction: reduction.clone(), left, right, into, _incoming: Owned::default() });
        Ok(())
    }
}

impl Run {
    /// Claims the schedule's rounds on the board, so runs must begin in the order of their collectives.
    #[inline(always)]
    pub fn begin(setup: &Setup, operands: &Operands, spare: &mut Option<Box<Workspace>>) -> Self {
        let (mut space, mut errors) = (spare.take().unwrap_or_default(), Errors::default());
        let on_gpu = if device::is_in_use() { OnGpu::prepare(&setup.plan.schedule, operands) } else { None };
        if let Some(OnGpu::InPlace(scratch)) = on_gpu.as_deref() {
            space.scratch = scratch.clone();
        } else if space.memory.len() < setup.plan.schedule.scratch_bytes() {
            space.memory =
                Owned::new(setup.plan.schedule.scratch_bytes()).map_err(|it| errors.spoil(it)).unwrap_or_default();
            space.scratch = space.memory.buffer();
        }
        let board = setup.board();
        let round = board.map_or(0, |board| board.claimed.replace(board.claimed.get() + setup.plan.rounds));
        Self { space: Some(space), next: 0, round, unread: 0, jobs_out: 0, errors, on_gpu }
    }

    /// From now on it has no data to give.
    pub fn fail(&mut self, error: Error) {
        self.errors.spoil(error);
    }

    /// Passes over the first step, a signal that has been given already.
    pub fn skip_signal(&mut self, setup: &Setup) {
        let first = setup.plan.schedule.steps().first();
        assert!(matches!(first, Some(Step::Signal { .. })), "a short collective on a board starts with a signal");
        (self.next, self.round, self.unread) = (1, self.round + 1, setup.route.members.size() - 1);
    }

    /// For a run that is over. Returns its first error.
    #[inline(always)]
    pub fn end(&mut self, spare: &mut Option<Box<Workspace>>) -> Option<Error> {
        if let (Some(on_gpu), Some(space)) = (self.on_gpu.take(), &mut self.space) {
            space.scratch = space.memory.buffer();
            on_gpu.finish();
        }
        *spare = self.space.take().filter(|space| space.memory.len() <= KEPT_SCRATCH);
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
        let Some(space) = self.space.as_ref().filter(|space| self.jobs_out == 0 && space.due.is_empty()) else {
            return Need::Nothing;
        };
        let (pause, member) = match setup.plan.schedule.steps().get(self.next) {
            None | Some(Step::Wait) => {
                let stages =
                    space.unfinished.iter().map(|&(transfer, _)| endpoint.inspect(transfer).map(|found| found.0));
                return Need::all(stages.map(|stage| need_of(stage, Ranks::default)));
            }
            Some(Step::Signal { .. }) => (Pause::EarlierRound(self.round), setup.route.me),
            Some(&Step::Await { from: member, .. }) => (Pause::Note { member, round: self.round }, member),
            Some(_) => return Need::Nothing,
        };
        if pause.is_over(setup, endpoint) { Need::Nothing } else { Need::Progress(setup.route.members.peer(member).0) }
    }

    /// Goes on without the note of a member that is lost, as the run would after any other error.
    #[cold]
    pub fn give_up<T: Transport>(&mut self, pause: Pause, setup: &Setup, endpoint: &Endpoint<T>) {
        let (Pause::Note { member, round }, Some(board)) = (pause, setup.board()) else { return };
        self.fail(status::lost(setup.route.members.peer(member), endpoint));
        (self.next, self.unread) = (self.next + 1, self.unread - 1);
        if self.unread == 0 {
            board.finished.set(round);
        }
    }

    pub fn next_job(&mut self) -> Option<Job> {
        self.space.as_mut()?.due.pop().inspect(|_| self.jobs_out += 1)
    }

    pub fn job_done(&mut self, result: Result<()>) {
        self.jobs_out -= 1;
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
        while self.jobs_out == 0 && space.due.is_empty() {
            let buffers = Buffers { operands, scratch: &space.scratch };
            let result = match setup.plan.schedule.steps().get(self.next) {
                step @ (None | Some(Step::Wait)) => {
                    while let Some(&(transfer, is_receive)) = space.unfinished.front() {
                        let Some(outcome) = endpoint.finish(transfer) else { return Some(Pause::Transfer(transfer)) };
                        space.unfinished.pop_front();
                        match judge(outcome, endpoint) {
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
                    let (board, slots) = (setup.board()?, endpoint.link().slots()?);
                    if board.finished.get() < self.round {
                        return Some(Pause::EarlierRound(self.round));
                    }
                    (self.round, self.unread) = (self.round + 1, route.members.size() - 1);
                    match (buffers.locate(from).map_err(|error| self.errors.spoil(error)), self.errors.failure) {
                        (_, Some(failure)) => {
                            let note = failure.note(slots);
                            board.publish(slots, route.me, self.round, &mut &note[..]);
                        }
                        (Ok((whole, offset)), _) => {
                            board.publish(slots, route.me, self.round, &mut whole.source(offset, from.len))
                        }
                        (Err(()), None) => unreachable!("an error spoils the run"),
                    }
                    Ok(())
                }
                Some(&Step::Await { from: member, length, offset: start, ref into }) => {
                    let (board, slots) = (setup.board()?, endpoint.link().slots()?);
                    let Some(note) = board.read(slots, member, self.round) else {
                        return Some(Pause::Note { member, round: self.round });
                    };
                    self.unread -= 1;
                    if self.unread == 0 {
                        board.finished.set(self.round);
                    }
                    let sender = || route.members.peer(member).0;
                    match length {
                        Some(length) if note.len() == length => {
                            buffers.locate(into).map(|(whole, offset)| whole.write(offset, &note[start..][..into.len]))
                        }
                        _ if let Some(failure) = Failure::in_note(note, slots) => Err(failure.error(sender())),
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
        Some(Pause::Jobs)
    }
}

#[inline(always)]
fn judge<T: Transport>(outcome: Outcome, endpoint: &Endpoint<T>) -> Result<()> {
    match outcome {
        Outcome { ending: Ending::Failed(cause), received: Some(envelope), .. } => {
            Err(Failure(cause as u8).error(envelope.source.0))
        }
        Outcome { ending: Ending::Lost(peer), .. } => Err(status::lost(peer, endpoint)),
        Outcome { received: Some(envelope), length, capacity, .. } if length != capacity => {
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
