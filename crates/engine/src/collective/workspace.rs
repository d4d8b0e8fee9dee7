//! The memory that a run works in, and the steps that use it.

use std::collections::VecDeque;
use std::sync::LazyLock;

use rankwire_collective::{self as schedule, Span, Step};
use rankwire_datatype::{Kernel, Operation, Primitive};
use rankwire_protocol::{Combiner, Endpoint, TransferId};
use rankwire_transport::Transport;

use super::failure::Failure;
use super::setup::Setup;
use crate::base::{Buffer, DeferredReduction, Operands, Owned, Reduction, Result, device, refuse};

/// The memory of a run, which can serve the next.
#[derive(Default)]
pub(super) struct Workspace {
    pub memory: Owned,
    /// All of `memory`, unless the run is on a GPU.
    pub scratch: Buffer,
    /// Each with whether it is a receive.
    pub unfinished: VecDeque<(TransferId, bool)>,
    /// Reductions of messages that could not be combined on arrival.
    pub after_wait: Vec<DeferredReduction>,
    /// Reductions that the run waits for.
    pub due: Vec<DeferredReduction>,
}

/// The buffers that spans lie in.
#[derive(Clone, Copy)]
pub(super) struct Buffers<'a> {
    pub operands: &'a Operands,
    pub scratch: &'a Buffer,
}

impl<'a> Buffers<'a> {
    /// The buffer that holds a span, and the span's offset in it.
    #[inline(always)]
    pub fn locate(self, span: &Span) -> Result<(&'a Buffer, usize)> {
        match self.find(span) {
            Some(found) => Ok(found),
            None => refuse!(Count, "a buffer of the collective is shorter than its counts say"),
        }
    }

    /// The same, without the cost of an error.
    #[inline(always)]
    pub fn find(self, span: &Span) -> Option<(&'a Buffer, usize)> {
        let whole = match span.buffer {
            _ if span.len == 0 => return Some((self.scratch, 0)),
            schedule::Buffer::Send => self.operands.send.get(span.block),
            schedule::Buffer::Receive => self.operands.receive.get(span.block),
            schedule::Buffer::Scratch => Some(self.scratch),
        };
        whole.filter(|whole| span.offset <= whole.len() && span.len <= whole.len() - span.offset).zip(Some(span.offset))
    }

    /// [`Self::part`], likewise.
    #[inline(always)]
    pub fn existing(self, span: &Span) -> Option<Buffer> {
        let (whole, offset) = self.find(span)?;
        Some(whole.part(offset, span.len))
    }

    /// That of the program's operation, if it is predefined.
    #[inline(always)]
    pub fn kernel(self) -> Option<Kernel> {
        self.operands.reduction.as_ref()?.kernel()
    }

    #[inline(always)]
    pub fn part(self, span: &Span) -> Result<Buffer> {
        self.locate(span).map(
            #[inline(always)]
            |(whole, offset)| whole.part(offset, span.len),
        )
    }

    #[inline(never)]
    pub fn copy_runs(self, step: &Step) -> Result<()> {
        step.runs().try_for_each(|(from, into)| {
            self.part(&from).and_then(|from| self.part(&into).map(|into| into.copy_from(&from)))
        })
    }

    #[inline(always)]
    fn reduction(self, into: &Span) -> Result<&'a Reduction> {
        static OF_NUMBERS: LazyLock<Option<Reduction>> =
            LazyLock::new(|| Kernel::new(Operation::Sum, Primitive::UnsignedLongLong).map(Reduction::predefined));
        // Only a collective with no operation stores numbers of its own.
        let of_numbers = || OF_NUMBERS.as_ref().filter(|_| into.buffer == schedule::Buffer::Scratch);
        match self.operands.reduction.as_ref().or_else(of_numbers) {
            Some(reduction) => Ok(reduction),
            None => refuse!(Op, "the reduction has no operation"),
        }
    }
}

impl Workspace {
    /// Takes a step that moves a message.
    #[inline(never)]
    pub fn start<T: Transport>(
        &mut self,
        step: &Step,
        setup: &Setup,
        operands: &Operands,
        endpoint: &mut Endpoint<T>,
    ) -> Result<()> {
        let buffers = Buffers { operands, scratch: &self.scratch };
        let transfer = match step {
            Step::Send { to, from } => endpoint.send(setup.as_ref().to(*to), buffers.part(from)?),
            Step::Receive { from, into } => {
                let (pattern, peer) = setup.as_ref().from(*from);
                Some(endpoint.receive(pattern, Some(peer), buffers.part(into)?))
            }
            &Step::ReceiveReduce { from, ref operand, ref into, incoming_first } => {
                let (pattern, peer) = setup.as_ref().from(from);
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
                        self.after_wait.push(DeferredReduction {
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
        if let Some(transfer) = transfer {
            self.unfinished.push_back((transfer, !matches!(step, Step::Send { .. })));
        }
        Ok(())
    }

    /// Takes a step of a run that has failed.
    #[cold]
    pub fn start_without_data<T: Transport>(
        &mut self,
        step: &Step,
        setup: &Setup,
        failure: Failure,
        endpoint: &mut Endpoint<T>,
    ) {
        let transfer = match *step {
            Step::Send { to, .. } => endpoint.send_failure(setup.as_ref().to(to), failure.0.into()),
            Step::Receive { from, .. } | Step::ReceiveReduce { from, .. } => {
                let (pattern, peer) = setup.as_ref().from(from);
                endpoint.receive(pattern, Some(peer), Buffer::default())
            }
            _ => return,
        };
        self.unfinished.push_back((transfer, false));
    }

    #[inline(always)]
    pub fn reduce(&mut self, operands: &Operands, left: &Span, right: &Span, into: &Span) -> Result<()> {
        let buffers = Buffers { operands, scratch: &self.scratch };
        let (reduction, left, right, into) =
            (buffers.reduction(into)?, buffers.part(left)?, buffers.part(right)?, buffers.part(into)?);
        if reduction.kernel().is_some() {
            return reduction.apply(&left, &right, &into);
        }
        self.due.push(DeferredReduction {
            reduction: reduction.clone(),
            left,
            right,
            into,
            _incoming: Owned::default(),
        });
        Ok(())
    }
}
