//! A shortcut for a blocking collective: it takes the schedule's steps for as long as each is over at once.
//!
//! That needs no [`Run`](super::run::Run), and no transfer for a message. At the first step that must wait for long, or that
//! meets anything unusual, a run takes over from the same [`Position`]. So the members need not all use it.

use rankwire_collective::{LONGEST_AWAITED, Peer, Round, Span, Step};
use rankwire_protocol::{Combiner, Endpoint, TransferId};
use rankwire_transport::Transport;

use super::position::Position;
use super::setup::SetupRef;
use super::workspace::Buffers;
use crate::base::Platform;
use crate::wait::Patience;

/// What the steps are taken with. Each kind has a function of its own, or the compiler would prepare for all in advance.
pub(super) struct AtOnce<'a, T> {
    pub setup: SetupRef<'a>,
    pub buffers: Buffers<'a>,
    pub endpoint: &'a mut Endpoint<T>,
    pub patience: Patience,
    pub at: Position,
    /// The last step's send, if that is not over.
    pub unfinished: Option<TransferId>,
}

impl<T: Transport> AtOnce<'_, T> {
    #[inline(always)]
    pub fn take_steps<P: Platform>(&mut self) {
        let steps = &self.setup.plan.schedule.steps()[..self.setup.plan.steps_at_once];
        while let (Some(step), None) = (steps.get(self.at.next), self.unfinished) {
            let taken = match *step {
                Step::Wait => Some(()),
                Step::Send { to, ref from } => self.send(to, from),
                Step::Receive { from, ref into } => self.receive::<P>(from, into),
                Step::ReceiveReduce { from, ref operand, ref into, incoming_first } => {
                    self.receive_and_reduce::<P>(from, operand, into, incoming_first)
                }
                Step::Copy { ref from, ref into } => self.copy(from, into),
                Step::Reduce { ref left, ref right, ref into } => self.reduce(left, right, into),
                Step::Signal { level, round, ref from } => self.signal(level, round, from),
                Step::Await { from, length, offset, ref into } => self.read_note::<P>(from, length, offset, into),
                Step::CopyRuns { .. } | Step::Store { .. } => None,
            };
            let Some(()) = taken else { return };
            self.at.next += 1;
        }
    }

    #[inline(never)]
    fn send(&mut self, to: Peer, from: &Span) -> Option<()> {
        self.unfinished = self.endpoint.send(self.setup.to(to), self.buffers.existing(from)?);
        Some(())
    }

    #[inline(always)]
    fn take_message<P: Platform>(&mut self, from: Peer, length: usize, take: impl Fn(&[u8]) + Copy) -> Option<()> {
        let (pattern, peer) = self.setup.from(from);
        self.patience.watch_by::<P, _>(
            #[inline(always)]
            |spins| self.endpoint.receive_at_once(&pattern, peer, spins, length..=length, take).map(drop),
        )
    }

    #[inline(never)]
    fn receive<P: Platform>(&mut self, from: Peer, into: &Span) -> Option<()> {
        let (whole, offset) = self.buffers.find(into)?;
        self.take_message::<P>(
            from,
            into.len,
            #[inline(always)]
            |data| whole.write(offset, data),
        )
    }

    #[inline(never)]
    fn receive_and_reduce<P: Platform>(
        &mut self,
        from: Peer,
        operand: &Span,
        into: &Span,
        incoming_first: bool,
    ) -> Option<()> {
        let (operand, into) = (self.buffers.existing(operand)?, self.buffers.existing(into)?);
        let combiner = Combiner::new(self.buffers.kernel()?, &operand, &into, incoming_first)?;
        self.take_message::<P>(
            from,
            into.len(),
            #[inline(always)]
            |data| combiner.apply(&into, 0, data),
        )
    }

    #[inline(never)]
    fn copy(&self, from: &Span, into: &Span) -> Option<()> {
        self.buffers.existing(into)?.copy_from(&self.buffers.existing(from)?);
        Some(())
    }

    #[inline(never)]
    fn reduce(&self, left: &Span, right: &Span, into: &Span) -> Option<()> {
        let (buffers, reduction) = (self.buffers, self.buffers.operands.reduction.as_ref()?);
        let (left, right, into) = (buffers.existing(left)?, buffers.existing(right)?, buffers.existing(into)?);
        // Only such a reduction cannot fail.
        reduction.kernel().and(left.start()).and(right.start()).and(into.start())?;
        reduction.apply(&left, &right, &into).ok()
    }

    #[inline(never)]
    fn signal(&mut self, level: u8, kind: Round, from: &Span) -> Option<()> {
        let (slots, memory) = (self.setup.slots(level)?, self.endpoint.link().slots()?);
        let (whole, offset) = self.buffers.find(from).filter(|_| self.at.may_signal(slots, level))?;
        self.at.signal(slots, level, kind, |round, readers| {
            slots.publish(memory, round, &mut whole.source(offset, from.len), readers);
        });
        Some(())
    }

    #[inline(never)]
    fn read_note<P: Platform>(&mut self, from: u32, length: Option<usize>, start: usize, into: &Span) -> Option<()> {
        let (slots, memory) = (self.setup.slots(self.at.level)?, self.endpoint.link().slots()?);
        let ((whole, offset), round) = (self.buffers.find(into)?, self.at.round());
        let note = self.patience.watch::<P, _>(|| slots.read(memory, from, round))?;
        // A barrier's note may be a failure, which only a run looks for.
        if note.len() != length.unwrap_or(0) {
            return None;
        }
        whole.write(offset, &note[start..][..into.len]);
        self.at.count_note(slots);
        Some(())
    }
}

/// How many of the first `steps` the shortcut may take. It waits at each receive, so those must be short, and hold up no send.
pub(super) fn count(steps: &[Step]) -> usize {
    let mut first_receive = None;
    for (index, step) in steps.iter().enumerate() {
        match step {
            Step::Receive { into, .. } | Step::ReceiveReduce { into, .. } if into.len <= LONGEST_AWAITED => {
                first_receive.get_or_insert(index);
            }
            Step::Receive { .. } | Step::ReceiveReduce { .. } => return first_receive.unwrap_or(index),
            Step::Wait => first_receive = None,
            _ if let Some(receive) = first_receive => return receive,
            _ => {}
        }
    }
    steps.len()
}
