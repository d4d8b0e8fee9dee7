//! The rank's side of `--record`, `--replay` and `--explore`.
//!
//! A replay gives a wildcard receive its recorded sender as it is posted, and has every other call wait for its recorded
//! answer. An exploration only ever delays, so all that it makes a program see could have happened without it.

mod channel;
mod receives;
mod replaying;
mod steering;

use std::collections::{BTreeSet, HashMap};
use std::thread::{self, ThreadId};

use rankwire_diagnose::Need;
use rankwire_matching::{ContextId, Pattern};
use rankwire_protocol::{Ending, Outgoing, TransferId};
use rankwire_replay::{Call, CallKind, Entry, Guidance, Note, Turn, Unrecorded};

pub(crate) use channel::{Channel, join, write_note};
use receives::Receives;
use replaying::Replay;
use steering::Steerer;

use crate::base::chooser::{Chooser, Question, Wish};
use crate::base::hooks::Event;
use crate::base::{Awaited, CommId, Form, Kind, RequestId, mode};
use crate::comm::Incoming;
use crate::request::{Core, Link};

/// No communicator has it, so a message that is sent there waits to be cancelled.
const NO_CONTEXT: ContextId = ContextId(u32::MAX);
/// Failed polls are announced this far ahead, and an eighth of the steps so far, so that few announcements are needed.
const POLLS_AHEAD: u64 = 16;

/// Finds out whether more than one thread does something.
#[derive(Default)]
struct Threads {
    first: Option<ThreadId>,
    are_several: bool,
}

impl Threads {
    /// Below `MPI_THREAD_MULTIPLE`, the program itself puts its threads in order.
    fn add_current(&mut self) {
        if mode::has_threads() {
            let current = thread::current().id();
            self.are_several |= *self.first.get_or_insert(current) != current;
        }
    }
}

pub(crate) struct Choices {
    channel: Channel,
    records: bool,
    replay: Option<Replay>,
    steerer: Option<Steerer>,
    steps: u64,
    wildcard_receives: u64,
    step_threads: Threads,
    /// The record has been told that polls fail before this step.
    polls_until: u64,
    /// How many sends and receives have begun.
    operations: u64,
    operation_threads: Threads,
    /// The number of the operation that is about to become a request.
    beginning: Option<u64>,
    /// Of each request that can be cancelled, and whether it has been.
    numbers: HashMap<TransferId, (u64, bool)>,
    receives: Receives,
    /// What begins now is the library's own, at a moment that the program does not decide.
    is_internal: bool,
    unrecorded: BTreeSet<Unrecorded>,
}

impl Choices {
    fn new(channel: Channel, Guidance { records, script, steering }: Guidance) -> Self {
        Self {
            channel,
            records,
            replay: script.map(|script| Replay::new(channel.rank, script)),
            steerer: steering.map(|steering| Steerer::new(channel, steering)),
            steps: 0,
            wildcard_receives: 0,
            step_threads: Threads::default(),
            polls_until: 0,
            operations: 0,
            operation_threads: Threads::default(),
            beginning: None,
            numbers: HashMap::new(),
            receives: Receives::default(),
            is_internal: false,
            unrecorded: BTreeSet::new(),
        }
    }

    pub fn explores(&self) -> bool {
        self.steerer.is_some()
    }

    fn record(&self, entry: Entry) {
        if self.records {
            self.channel.send(&Note::Entry(entry));
        }
    }

    fn note_unrecorded(&mut self, what: Unrecorded) {
        if self.unrecorded.insert(what) {
            self.record(Entry::Uses(what));
        }
    }

    /// Numbers a send or a receive, and says whether it must stay unmatched until it is cancelled.
    fn begin_operation(&mut self) -> bool {
        self.operation_threads.add_current();
        let number = *self.beginning.insert(self.operations);
        self.operations += 1;
        self.recorded_cancel(number) == Some(true)
    }

    fn recorded_cancel(&self, operation: u64) -> Option<bool> {
        self.replay.as_ref()?.script.cancel(operation)
    }

    /// A message is about to leave.
    pub fn send(&mut self, to: &mut Outgoing) {
        if !self.is_internal && self.begin_operation() {
            (to.envelope.context, to.synchronous) = (NO_CONTEXT, true);
        }
    }

    /// Records the outcome of a transfer that has ended, if the program has cancelled it.
    fn end_cancel(&mut self, transfer: TransferId, succeeded: bool) {
        if let Some((operation, true)) = self.numbers.remove(&transfer) {
            self.record(Entry::Cancel { operation, succeeded });
        }
    }

    pub fn observe<T: Link>(&mut self, core: &mut Core<T>, event: &Event<'_>) {
        let transfer =
            |request: RequestId| if let Kind::Transfer(transfer) = request.kind() { Some(transfer) } else { None };
        match *event {
            Event::Began { request, form, .. } => {
                if let Some((transfer, number)) = transfer(request).zip(self.beginning.take()) {
                    self.numbers.extend((form != Form::Blocking).then_some((transfer, (number, false))));
                    self.receives.posted(transfer);
                }
            }
            Event::Withdrawn(request) => transfer(request).into_iter().for_each(|it| self.end_cancel(it, true)),
            Event::Completed(request, ref error) => {
                if let Some(transfer) = transfer(request) {
                    self.end_cancel(transfer, false);
                    // Only a message that has no label matches unseen.
                    if self.receives.forget(transfer) && error.is_none() {
                        self.note_unrecorded(Unrecorded::Connections);
                    }
                }
            }
            Event::Released(request) => _ = transfer(request).map(|transfer| self.numbers.remove(&transfer)),
            Event::Internal(is_internal) => self.is_internal = is_internal,
            Event::MadeWindow => self.note_unrecorded(Unrecorded::Windows),
            Event::Finalizing => {
                self.release_receives(core, true);
                // Any thread may end MPI, once the others have stopped calling.
                self.step_threads.first = None;
                let call = Call::finalize(self.wildcard_receives);
                let (step, _) =
                    Chooser::<Core<T>>::begin(self, &Question { call, is_possible: &|_| true, pattern: None });
                self.conclude(step, call, &[1]);
            }
            _ => {}
        }
    }

    /// Records a step's answer.
    fn conclude(&mut self, step: u64, call: Call, answer: &[u32]) {
        if answer.is_empty() {
            if step >= self.polls_until && call.kind.polls() {
                self.polls_until = step + step / 8 + POLLS_AHEAD;
                self.record(Entry::Polls(self.polls_until));
            }
            return;
        }
        self.record(Entry::Choice { step, call, answer: answer.into() });
    }

    /// Adds what the replay or the exploration has done to a request to its explanation.
    pub fn annotate(&self, request: RequestId, awaited: &mut Awaited) {
        let Kind::Transfer(transfer) = request.kind() else { return };
        let is_withheld = |&(number, _): &_| self.recorded_cancel(number) == Some(true);
        if self.receives.is_held(transfer) {
            *awaited = Awaited::new(Need::Nothing, "a receive that --explore holds back".into());
        } else if self.numbers.get(&transfer).is_some_and(is_withheld) {
            *awaited = Awaited::new(awaited.need.clone(), "an operation that the record has cancelled".into());
            awaited.is_dictated = true;
        }
        awaited.is_dictated |= self.receives.is_dictated(transfer);
    }
}

impl<T: Link> Chooser<Core<T>> for Choices {
    fn receive(&mut self, core: &mut Core<T>, comm: CommId, wanted: Incoming) -> Incoming {
        if self.is_internal { wanted } else { self.direct_receive(core, comm, wanted) }
    }

    fn begin(&mut self, &Question { call, is_possible, .. }: &Question<'_>) -> (u64, Option<Vec<u32>>) {
        self.step_threads.add_current();
        if self.step_threads.are_several {
            self.note_unrecorded(Unrecorded::Threads);
        }
        let steps = if call.kind == CallKind::Receive { &mut self.wildcard_receives } else { &mut self.steps };
        (
            std::mem::replace(steps, *steps + 1),
            self.replay.as_mut().and_then(|replay| replay.dictate(call, is_possible)),
        )
    }

    fn withhold(&mut self) {
        self.replay.iter_mut().for_each(Replay::withhold);
    }

    fn take_turn(&mut self, question: &Question<'_>) -> Option<(Turn, Option<Wish>)> {
        let is_open = question.pattern.is_none_or(|pattern| pattern.source.is_none());
        self.steerer.as_mut().filter(|_| is_open)?.take_turn(question.call.kind)
    }

    fn pick(&mut self, question: &Question<'_>, turn: Turn, ready: &[u32]) -> u32 {
        let Some(steerer) = &mut self.steerer else { return ready[0] };
        let answer = steerer.pick(turn, ready).unwrap_or(ready[0]);
        match question.pattern {
            Some(pattern) => steerer.matched(turn, pattern, answer, ready.iter().copied()),
            None => {
                let requests = (0..question.call.argument.unwrap_or(0)).filter(|&index| (question.is_possible)(index));
                steerer.chosen(turn, answer, requests);
            }
        }
        answer
    }

    fn end(&mut self, step: u64, call: Call, answer: &[u32]) {
        self.replay.iter_mut().filter(|_| !answer.is_empty()).for_each(Replay::end_answered_step);
        self.conclude(step, call, answer);
    }

    fn explores(&self) -> bool {
        Self::explores(self)
    }

    fn precedes(&self, probe: &Pattern) -> bool {
        self.receives.holds_overlapping(probe)
    }

    fn cancel(&mut self, core: &mut Core<T>, transfer: TransferId) {
        self.release_receives(core, true);
        let Some((number, is_cancelled)) = self.numbers.get_mut(&transfer) else {
            return core.endpoint.cancel(transfer);
        };
        *is_cancelled = true;
        let number = *number;
        if self.recorded_cancel(number) != Some(false) {
            core.endpoint.cancel(transfer);
        }
        if self.operation_threads.are_several {
            self.note_unrecorded(Unrecorded::Threads);
        }
        // The program may free the request, and never ask. Only a send's outcome can still be open.
        let ending = core.endpoint.outcome(transfer).map(|outcome| outcome.ending);
        if ending == Some(Ending::Cancelled) {
            self.receives.forget(transfer);
        }
        if ending.is_some() || core.endpoint.has_matched(transfer) {
            self.end_cancel(transfer, ending == Some(Ending::Cancelled));
        }
    }
}
