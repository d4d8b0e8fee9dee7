//! A partial result that is sent on while the next one is computed.

use crate::planner::Planner;
use crate::{Peer, Span};

/// Alternates between the output and scratch, so that the last result lands in the output with no copy.
pub(crate) struct Accumulator {
    pub partial: Span,
    output: Span,
    spare: Option<Span>,
    rounds_left: u32,
}

impl Accumulator {
    pub fn new(input: Span, output: Span, rounds: u32) -> Accumulator {
        Accumulator { partial: input, output, spare: None, rounds_left: rounds }
    }

    /// One round: sends the partial result to `to`, and combines it with what comes from `from`.
    pub fn combine(&mut self, plan: &mut Planner, to: Option<Peer>, from: Peer, incoming_first: bool) {
        self.rounds_left -= 1;
        let partial = self.partial;
        let into = if self.rounds_left.is_multiple_of(2) { self.output } else { self.spare(plan) };
        let sends = to.into_iter().map(|to| (to, partial));
        if into == partial && to.is_some() {
            // In place, the operand cannot be overwritten until it has been sent.
            let incoming = self.spare(plan);
            plan.exchange(sends, |plan| plan.receive(from, incoming));
            plan.wait();
            let (left, right) = if incoming_first { (incoming, partial) } else { (partial, incoming) };
            plan.reduce(left, right, into);
        } else {
            plan.exchange(sends, |plan| plan.receive_reduce(from, partial, into, incoming_first));
            plan.wait();
        }
        self.partial = into;
    }

    fn spare(&mut self, plan: &mut Planner) -> Span {
        *self.spare.get_or_insert_with(|| plan.scratch(self.output.len))
    }
}
