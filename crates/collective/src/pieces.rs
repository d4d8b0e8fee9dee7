//! A stream cut into one piece a member.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::iter::once;
use core::ops::Range;

use crate::Span;

pub(crate) enum Pieces<'a> {
    /// `count` pieces of `short` bytes, of which the first `longer` have one more element.
    Even { count: usize, short: usize, longer: usize, element: usize },
    /// Where each piece starts, and where the last one ends.
    Listed(Vec<usize>),
    /// The same as a function, which takes no time to make.
    Computed { count: usize, start: Box<dyn Fn(usize) -> usize + 'a> },
}

impl<'a> Pieces<'a> {
    pub fn equal(bytes_each: usize, count: usize) -> Self {
        Pieces::Even { count, short: bytes_each, longer: 0, element: 0 }
    }

    /// Cuts `bytes` as evenly as whole elements allow.
    pub fn cut(bytes: usize, element: usize, count: usize) -> Self {
        let elements = bytes / element.max(1);
        Pieces::Even { count, short: elements / count * element, longer: elements % count, element }
    }

    pub fn listed(lengths: impl Iterator<Item = usize>) -> Self {
        let ends = lengths.scan(0, |end, len| {
            *end += len;
            Some(*end)
        });
        Pieces::Listed(once(0).chain(ends).collect())
    }

    pub fn computed(count: usize, start: impl Fn(usize) -> usize + 'a) -> Self {
        Pieces::Computed { count, start: Box::new(start) }
    }

    pub fn count(&self) -> usize {
        match self {
            Pieces::Even { count, .. } | Pieces::Computed { count, .. } => *count,
            Pieces::Listed(starts) => starts.len() - 1,
        }
    }

    pub fn start(&self, piece: usize) -> usize {
        match self {
            Pieces::Even { short, longer, element, .. } => piece * short + piece.min(*longer) * element,
            Pieces::Listed(starts) => starts[piece],
            Pieces::Computed { start, .. } => start(piece),
        }
    }

    /// The length of each piece, if they were made equal.
    pub fn equal_bytes(&self) -> Option<usize> {
        if let Pieces::Even { short, longer: 0, .. } = *self { Some(short) } else { None }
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
