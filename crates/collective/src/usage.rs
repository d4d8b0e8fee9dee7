//! What a schedule does with its caller's buffers, for an executor that runs it on copies.

use alloc::vec::Vec;
use core::ops::Range;

use crate::{Buffer, Schedule, Span, Step};

/// What a schedule does with one block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// It reads bytes that it has not written.
    pub is_input: bool,
    /// The bytes that it writes, in order, with no two ranges touching.
    pub written: Vec<Range<usize>>,
}

impl Usage {
    fn read(&mut self, bytes: Range<usize>) {
        let index = self.written.partition_point(|range| range.end < bytes.end);
        self.is_input |= self.written.get(index).is_none_or(|range| range.start > bytes.start);
    }

    fn write(&mut self, bytes: Range<usize>) {
        let first = self.written.partition_point(|range| range.end < bytes.start);
        let last = self.written.partition_point(|range| range.start <= bytes.end);
        let join = |all: Range<usize>, range: &Range<usize>| all.start.min(range.start)..all.end.max(range.end);
        let joined = self.written[first..last].iter().fold(bytes, join);
        self.written.splice(first..last, [joined]);
    }
}

impl Schedule {
    /// The usage of each block of `buffer`, up to the last that it touches.
    pub fn uses(&self, buffer: Buffer) -> Vec<Usage> {
        let mut uses = Vec::new();
        let mut note = |span: Span, access: fn(&mut Usage, Range<usize>)| {
            if span.buffer == buffer && span.len > 0 {
                uses.resize(uses.len().max(span.block as usize + 1), Usage::default());
                access(&mut uses[span.block as usize], span.offset..span.offset + span.len);
            }
        };
        for step in self.steps() {
            let (read, written) = match *step {
                Step::Send { from, .. } | Step::Signal { from, .. } => ([from, Span::EMPTY], Span::EMPTY),
                Step::Receive { into, .. } | Step::Await { into, .. } => ([Span::EMPTY; 2], into),
                Step::ReceiveReduce { operand: from, into, .. } | Step::Copy { from, into } => {
                    ([from, Span::EMPTY], into)
                }
                Step::Reduce { left, right, into } => ([left, right], into),
                Step::CopyRuns { .. } => {
                    for (from, into) in step.runs() {
                        note(from, Usage::read);
                        note(into, Usage::write);
                    }
                    continue;
                }
                Step::Wait | Step::Store { .. } => continue,
            };
            read.into_iter().for_each(|span| note(span, Usage::read));
            note(written, Usage::write);
        }
        uses
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;

    #[test]
    fn usage_is_that_of_a_walk_byte_by_byte() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut schedule, mut is_written, mut is_input) = (Schedule::default(), vec![false; 24], false);
            for _ in 0..rng.usize(1..8) {
                let [from, into] = [(); 2].map(|()| Buffer::Receive.stream(24).part(rng.usize(..16), rng.usize(..8)));
                let from = if rng.u8(..4) == 0 { from } else { Buffer::Send.stream(8) };
                is_input |= from.buffer == Buffer::Receive && is_written[from.offset..][..from.len].contains(&false);
                is_written[into.offset..][..into.len].fill(true);
                schedule.steps.push(Step::Copy { from, into });
            }
            let usage = schedule.uses(Buffer::Receive).pop().unwrap_or_default();
            assert_eq!(usage.is_input, is_input);
            assert!(usage.written.windows(2).all(|pair| pair[0].end < pair[1].start));
            assert!(usage.written.into_iter().flatten().eq((0..24).filter(|&byte| is_written[byte])));
        }
    }
}
