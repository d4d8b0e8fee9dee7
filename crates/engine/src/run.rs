//! Runs the schedule of one collective, as far as it can go each time.

use std::collections::VecDeque;
use std::rc::Rc;

use rankwire_collective::{self as schedule, Peer, Span, Step};
use rankwire_protocol::{Combiner, Ending, Endpoint, Outcome, TransferId};
use rankwire_transport::Transport;

use crate::collective::Plan;
use crate::communicator::{Lane, Route};
use crate::construction::Duplication;
use crate::error::refuse;
use crate::owned::Owned;
use crate::reduction::Job;
use crate::request::{TaskKey, Work};
use crate::{Buffer, CommId, Engine, Error, ErrorClass, Operands, Reduction, RequestId, Result, Status, Tag, status};

/// Scratch memory up to this size is kept for the next collective, which saves faulting it in again.
const KEPT_SCRATCH: usize = 32 << 20;

/// All that a run starts from.
#[derive(Clone)]
pub(crate) struct Setup {
    pub route: Rc<Route>,
    pub plan: Rc<Plan>,
    pub operands: Operands,
    /// The member that is the schedule's local rank 0.
    pub first: u32,
    pub lane: Lane,
    pub tag: Tag,
}

/// The memory of a run that can serve the next.
#[derive(Default)]
pub(crate) struct Workspace {
    scratch: Owned,
    unfinished: VecDeque<TransferId>,
    /// Reductions of messages that could not be combined on arrival.
    after_wait: Vec<Job>,
}

pub(crate) struct Run {
    setup: Setup,
    space: Workspace,
    next: usize,
    /// The last round on the board that this run has signalled in, or else the one before its first.
    round: u64,
    /// How many notes of that round it has still to read.
    unread: u32,
    jobs_out: usize,
    /// A run goes on after an error, so that the other ranks are not left waiting.
    error: Option<Error>,
    duplication: Option<Box<Duplication>>,
}

/// Why a run stopped.
enum Pause {
    Transfers,
    Board,
    Jobs,
}

impl Run {
    pub fn awaited(&self) -> Option<TransferId> {
        self.space.unfinished.front().copied()
    }

    #[inline]
    fn buffer(&self, Span { buffer, block, offset, len }: Span) -> Result<Buffer> {
        let scratch;
        let whole = match buffer {
            _ if len == 0 => return Ok(Buffer::default()),
            schedule::Buffer::Send => self.setup.operands.send.get(block),
            schedule::Buffer::Receive => self.setup.operands.receive.get(block),
            schedule::Buffer::Scratch => {
                scratch = self.space.scratch.buffer();
                Some(&scratch)
            }
        };
        match whole {
            Some(whole) if offset + len <= whole.len() => Ok(whole.part(offset, len)),
            _ => refuse!(Count, "a buffer of the collective is shorter than its counts say"),
        }
    }

    #[inline]
    fn member(&self, peer: Peer) -> u32 {
        match peer {
            Peer::Local(rank) => self.setup.first + rank,
            Peer::Remote(rank) => self.setup.route.targets.start + rank,
        }
    }

    fn reduction(&self) -> Result<&Reduction> {
        self.setup
            .operands
            .reduction
            .as_ref()
            .ok_or_else(|| Error::new(ErrorClass::Op, "the reduction has no operation"))
    }

    #[inline]
    fn note(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.error.get_or_insert(error);
        }
    }

    /// Takes a step that cannot pause. Returns a reduction that is due.
    #[inline(always)]
    fn take<T: Transport>(&mut self, step: Step, endpoint: &mut Endpoint<T>) -> Result<Option<Job>> {
        let Setup { route, lane, tag, .. } = &self.setup;
        let transfer = match step {
            Step::Send { to, from } => endpoint.send(route.to(self.member(to), *lane, *tag), self.buffer(from)?),
            Step::Receive { from, into } => {
                let (pattern, peer) = route.from(self.member(from), *lane, *tag);
                Some(endpoint.receive(pattern, Some(peer), self.buffer(into)?))
            }
            Step::ReceiveReduce { from, operand, into, incoming_first } => {
                let (pattern, peer) = route.from(self.member(from), *lane, *tag);
                let (reduction, operand, into) = (self.reduction()?, self.buffer(operand)?, self.buffer(into)?);
                match reduction.kernel().and_then(|kernel| Combiner::new(kernel, &operand, &into, incoming_first)) {
                    Some(combiner) => Some(endpoint.receive_combining(pattern, peer, into, combiner)),
                    None => {
                        let message = Owned::new(into.len())?;
                        let transfer = endpoint.receive(pattern, Some(peer), message.buffer());
                        let (left, right) =
                            if incoming_first { (message.buffer(), operand) } else { (operand, message.buffer()) };
                        self.space.after_wait.push(Job {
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
            Step::Reduce { left, right, into } => {
                let (reduction, left, right, into) =
                    (self.reduction()?, self.buffer(left)?, self.buffer(right)?, self.buffer(into)?);
                if reduction.kernel().is_none() {
                    return Ok(Some(Job {
                        reduction: reduction.clone(),
                        left,
                        right,
                        into,
                        _incoming: Owned::default(),
                    }));
                }
                reduction.apply(&left, &right, &into)?;
                None
            }
            Step::Copy { from, into } => {
                self.buffer(into)?.copy_from(&self.buffer(from)?);
                None
            }
            Step::Wait | Step::Signal { .. } | Step::Await { .. } => None,
        };
        self.space.unfinished.extend(transfer);
        Ok(None)
    }

    /// Says whether a step on the board could be taken.
    #[inline]
    fn use_board<T: Transport>(&mut self, step: Step, endpoint: &mut Endpoint<T>) -> bool {
        let route = &self.setup.route;
        let (Some(board), Some(slots)) = (&route.board, endpoint.link().slots()) else { return true };
        let result = match step {
            Step::Signal { .. } if board.finished.get() < self.round => return false,
            Step::Signal { from } => {
                (self.round, self.unread) = (self.round + 1, route.members.size() - 1);
                let note = self.buffer(from);
                board.publish(slots, route.me, self.round, &mut note.as_ref().unwrap_or(&Buffer::default()).source());
                note.map(drop)
            }
            Step::Await { from, offset, into } => {
                let Some(note) = board.read(slots, from, self.round) else { return false };
                self.unread -= 1;
                self.buffer(into).map(|into| into.write(0, &note[offset..][..into.len()]))
            }
            _ => Ok(()),
        };
        if self.unread == 0 {
            board.finished.set(self.round);
        }
        self.note(result);
        true
    }

    /// Says whether every transfer has ended.
    #[inline]
    fn settle<T: Transport>(&mut self, endpoint: &mut Endpoint<T>) -> bool {
        while let Some(transfer) = self.awaited() {
            let Some(outcome) = endpoint.finish(transfer) else { return false };
            self.space.unfinished.pop_front();
            self.note(judge(outcome, endpoint));
        }
        true
    }

    /// Goes on until it must pause, or is over.
    #[inline]
    fn advance<T: Transport>(&mut self, endpoint: &mut Endpoint<T>, mut hand_over: impl FnMut(Job)) -> Option<Pause> {
        while self.jobs_out == 0 {
            match self.setup.plan.schedule.steps().get(self.next).copied() {
                step @ (None | Some(Step::Wait)) => {
                    if !self.settle(endpoint) {
                        return Some(Pause::Transfers);
                    }
                    if !self.space.after_wait.is_empty() {
                        self.jobs_out = self.space.after_wait.drain(..).map(&mut hand_over).count();
                        continue;
                    }
                    step?;
                }
                Some(step @ (Step::Signal { .. } | Step::Await { .. })) => {
                    if !self.use_board(step, endpoint) {
                        return Some(Pause::Board);
                    }
                }
                Some(step) => match self.take(step, endpoint) {
                    Ok(job) => self.jobs_out = job.map(&mut hand_over).map_or(0, |()| 1),
                    Err(error) => self.note(Err(error)),
                },
            }
            self.next += 1;
        }
        Some(Pause::Jobs)
    }
}

#[inline]
fn judge<T: Transport>(outcome: Outcome, endpoint: &Endpoint<T>) -> Result<()> {
    match outcome {
        Outcome { ending: Ending::Lost(peer), .. } => Err(status::lost(peer, endpoint)),
        Outcome { received: Some(envelope), length, capacity, .. } if length != capacity => {
            let class = if length > capacity { ErrorClass::Truncate } else { ErrorClass::Other };
            let rank = envelope.source;
            Err(Error::new(
                class,
                format_args!(
                    "the ranks' counts differ: rank {rank} of the job sent {length} bytes where {capacity} were expected"
                ),
            ))
        }
        _ => Ok(()),
    }
}

impl<T: Transport> Engine<T> {
    pub(crate) fn start_run(
        &mut self,
        comm: CommId,
        setup: Setup,
        duplication: Option<Box<Duplication>>,
    ) -> Result<RequestId> {
        let mut space = std::mem::take(&mut self.spare_space);
        if space.scratch.len() < setup.plan.schedule.scratch_bytes() {
            space.scratch = Owned::new(setup.plan.schedule.scratch_bytes())?;
        }
        let board = setup.route.board.as_ref();
        let round = board.map_or(0, |board| board.claimed.replace(board.claimed.get() + setup.plan.rounds));
        let run = Run { setup, space, next: 0, round, unread: 0, jobs_out: 0, error: None, duplication };
        let key = self.add_task(comm, Work::Collective(Box::new(run)));
        self.launch(key);
        Ok(key.into())
    }

    /// Returns how the run ended, if it has.
    pub(crate) fn advance_run(&mut self, key: TaskKey, moved: &mut bool) -> Option<(Status, Option<Error>)> {
        let Work::Collective(run) = &mut self.tasks[key].work else { return None };
        let before = run.next;
        let pause = run.advance(&mut self.endpoint, |job| self.jobs.push_back((key, job)));
        *moved |= run.next != before;
        match pause {
            // No transfer ends when a note appears.
            Some(Pause::Board) => self.advanced_at = None,
            Some(Pause::Transfers | Pause::Jobs) => {}
            None => {
                if run.space.scratch.len() <= KEPT_SCRATCH {
                    std::mem::swap(&mut self.spare_space, &mut run.space);
                }
                let (error, duplication) = (run.error.take(), run.duplication.take());
                if let Some(duplication) = duplication {
                    self.finish_duplicate(*duplication, error.is_none());
                }
                return Some((Status::EMPTY, error));
            }
        }
        None
    }

    pub(crate) fn job_done(&mut self, key: TaskKey, result: Result<()>) {
        if let Work::Collective(run) = &mut self.tasks[key].work {
            run.jobs_out -= 1;
            run.note(result);
            self.advanced_at = None;
        }
    }
}
