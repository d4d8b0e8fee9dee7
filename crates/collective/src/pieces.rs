//! A stream cut into one piece a member.

use alloc::vec::Vec;
use core::iter::once;
use core::ops::Range;

use crate::Span;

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

    /// `count` pieces from `first`, round the ring: one span, or two if they pass the end.
    pub fn arc(&self, whole: Span, first: usize, count: usize) -> impl Iterator<Item = Span> + Clone + use<> {
        let end = (first + count).min(self.count());
        let rest = (first + count > end).then(|| self.run(whole, 0..first + count - end));
        core::iter::once(self.run(whole, first..end)).chain(rest)
    }
}
