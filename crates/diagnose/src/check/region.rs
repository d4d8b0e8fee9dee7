//! The addresses that a buffer covers.

use alloc::vec::Vec;
use core::ops::Range;

use rankwire_datatype::Datatype;

use super::races::Pieces;

/// Some bytes of memory, known only by their addresses.
#[derive(Clone, Debug)]
pub struct Region {
    base: isize,
    /// With none, the bytes lie in one piece.
    datatype: Option<Datatype>,
    /// Which of the packed bytes at `base` it has.
    packed: Range<usize>,
}

impl Region {
    /// `length` bytes at `start`.
    pub fn contiguous(start: usize, length: usize) -> Self {
        Self { base: start as isize, datatype: None, packed: 0..length }
    }

    /// These bytes of the packed stream of the elements at `base`.
    pub fn scattered(base: usize, datatype: &Datatype, packed: Range<usize>) -> Self {
        Self { base: base as isize, datatype: Some(datatype.clone()), packed }
    }

    pub(super) fn bytes(&self) -> usize {
        self.packed.len()
    }

    /// The address of the first element that it touches, how many it touches, and its bytes among theirs.
    fn elements(&self, datatype: &Datatype) -> (isize, usize, Range<usize>) {
        let size = datatype.size().max(1);
        let (first, skip) = (self.packed.start / size, self.packed.start % size);
        (step(self.base, first, datatype.extent()), (skip + self.bytes()).div_ceil(size), skip..skip + self.bytes())
    }

    /// A range that holds all of it.
    pub(super) fn span(&self) -> Range<isize> {
        let Some(datatype) = &self.datatype else { return self.base..step(self.base, self.bytes(), 1) };
        let (base, count, _) = self.elements(datatype);
        datatype.span(count).map_or(0..0, |span| base.wrapping_add(span.start)..base.wrapping_add(span.end))
    }

    /// The same, as addresses.
    pub fn addresses(&self) -> Range<usize> {
        let span = self.span();
        span.start as usize..span.end as usize
    }

    /// Its addresses, in a form that is quick to compare.
    pub fn to_pieces(&self) -> Pieces {
        Pieces::new(self.pieces().into_iter().map(|piece| piece.start as usize..piece.end as usize), self.addresses())
    }

    /// Its pieces, in packed order.
    pub(super) fn pieces(&self) -> Vec<Range<isize>> {
        let mut pieces = Vec::new();
        self.for_each_piece(|piece| pieces.push(piece));
        pieces
    }

    /// Whether it has any byte twice. The usual pieces, which rise, need no memory for that.
    pub(super) fn overlaps_itself(&self) -> bool {
        let (mut end, mut rises) = (isize::MIN, true);
        self.for_each_piece(|piece| (rises, end) = (rises && piece.start >= end, piece.end));
        if rises {
            return false;
        }
        let mut pieces = self.pieces();
        pieces.sort_unstable_by_key(|piece| piece.start);
        pieces.windows(2).any(|pair| pair[1].start < pair[0].end)
    }

    fn for_each_piece(&self, mut visit: impl FnMut(Range<isize>)) {
        let Some(datatype) = &self.datatype else { return visit(self.span()) };
        let ((base, count, wanted), mut position) = (self.elements(datatype), 0);
        datatype.stripes(count, |offset, length, times, stride| {
            for start in (0..times).map(|run| step(base.wrapping_add(offset), run, stride)) {
                let (from, to) = (wanted.start.max(position), wanted.end.min(position + length));
                if from < to {
                    visit(step(start, from - position, 1)..step(start, to - position, 1));
                }
                position += length;
            }
        });
    }
}

fn step(from: isize, steps: usize, stride: isize) -> isize {
    from.wrapping_add((steps as isize).wrapping_mul(stride))
}
