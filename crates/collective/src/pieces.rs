//! A stream cut into one piece a member, and the logarithmic pattern that spreads or collects the pieces.

use alloc::vec::Vec;
use core::iter::once;
use core::ops::Range;

use crate::Span;
use crate::team::Group;

pub(crate) enum Pieces {
    /// `count` pieces of `short` bytes, of which the first `longer` have one more element.
    Even { count: usize, short: usize, longer: usize, element: usize },
    /// Where each piece starts, and where the last one ends.
    Listed(Vec<usize>),
}

impl Pieces {
    pub fn equal(bytes_each: usize, count: usize) -> Pieces {
        Pieces::Even { count, short: bytes_each, longer: 0, element: 0 }
    }

    /// Cuts `bytes` as evenly as whole elements allow.
    pub fn cut(bytes: usize, element: usize, count: usize) -> Pieces {
        let elements = bytes / element.max(1);
        Pieces::Even { count, short: elements / count * element, longer: elements % count, element }
    }

    pub fn listed(lengths: &[usize]) -> Pieces {
        let ends = lengths.iter().scan(0, |end, len| {
            *end += len;
            Some(*end)
        });
        Pieces::Listed(once(0).chain(ends).collect())
    }

    fn count(&self) -> usize {
        match self {
            Pieces::Even { count, .. } => *count,
            Pieces::Listed(starts) => starts.len() - 1,
        }
    }

    fn start(&self, piece: usize) -> usize {
        match self {
            Pieces::Even { short, longer, element, .. } => piece * short + piece.min(*longer) * element,
            Pieces::Listed(starts) => starts[piece],
        }
    }

    pub fn total(&self) -> usize {
        self.bytes(0..self.count())
    }

    pub fn bytes(&self, pieces: Range<usize>) -> usize {
        self.start(pieces.end) - self.start(pieces.start)
    }

    pub fn one(&self, whole: Span, piece: usize) -> Span {
        self.run(whole, piece..piece + 1)
    }

    pub fn run(&self, whole: Span, pieces: Range<usize>) -> Span {
        whole.part(self.start(pieces.start), self.bytes(pieces))
    }

    /// `count` pieces from `first`, round the ring: the second span is empty unless they pass the end.
    pub fn arc(&self, whole: Span, first: usize, count: usize) -> [Span; 2] {
        let end = (first + count).min(self.count());
        [self.run(whole, first..end), self.run(whole, 0..first + count - end)]
    }
}

/// One round of an allgather: `count` pieces from `held` go to `to`, and `count` from `missing` come from `from`.
/// Run backwards, the rounds are a reduce-scatter.
pub(crate) struct Round {
    pub to: usize,
    pub from: usize,
    pub held: usize,
    pub missing: usize,
    pub count: usize,
    /// How many pieces from `held` are here before the round: `count` or one more.
    pub have: usize,
}

/// Recursive doubling for a power of two, whose arcs never wrap; otherwise Bruck's pattern, with no rotation.
pub(crate) fn doubling_rounds(group: &Group) -> impl DoubleEndedIterator<Item = Round> {
    (0..group.size.next_power_of_two().ilog2()).rev().map(|level| {
        let have = group.size.div_ceil(2 << level);
        let count = group.size.div_ceil(1 << level) - have;
        if group.size.is_power_of_two() {
            let (partner, held) = (group.me ^ have, group.me & !(have - 1));
            Round { to: partner, from: partner, held, missing: held ^ have, count, have }
        } else {
            let from = group.after(have);
            Round { to: group.before(have), from, held: group.me, missing: from, count, have }
        }
    })
}
