//! The addresses that a buffer covers.

use alloc::vec::Vec;
use core::ops::Range;

use rankwire_datatype::{Contents, Datatype, Distribution, Order};

/// Some bytes of memory, known only by their addresses.
#[derive(Clone, Debug)]
pub struct Region {
    base: isize,
    /// With none, the bytes lie in one piece.
    datatype: Option<Datatype>,
    /// Which of the packed bytes at `base` it has.
    packed: Range<usize>,
}

type Visit<'a> = &'a mut dyn FnMut(isize, usize);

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
        elements(datatype, base, count, &mut |start, length| {
            let (from, to) = (wanted.start.max(position), wanted.end.min(position + length));
            if from < to {
                visit(step(start, from - position, 1)..step(start, to - position, 1));
            }
            position += length;
        });
    }
}

fn step(from: isize, steps: usize, stride: isize) -> isize {
    from.wrapping_add((steps as isize).wrapping_mul(stride))
}

fn elements(datatype: &Datatype, base: isize, count: usize, visit: Visit<'_>) {
    match datatype.contiguous_start(count) {
        Some(start) => visit(base.wrapping_add(start), count * datatype.size()),
        None if count == 1 => element(datatype, base, visit),
        None => (0..count).for_each(|index| elements(datatype, step(base, index, datatype.extent()), 1, visit)),
    }
}

fn element(datatype: &Datatype, base: isize, visit: Visit<'_>) {
    use Contents::*;
    let contents = datatype.contents();
    let [first, ..] = contents.elements() else {
        // A pair with a gap between its members.
        let index = datatype.uniform_primitive().and_then(|pair| pair.pair()).map_or(0, |pair| pair.1.size());
        visit(base, datatype.size() - index);
        return visit(base.wrapping_add(datatype.true_extent() - index as isize), index);
    };
    let unit = if let Vector { .. } | Indexed { .. } | IndexedBlock { .. } = contents { first.extent() } else { 1 };
    let mut block = |of, at: isize, count| elements(of, base.wrapping_add(at.wrapping_mul(unit)), count, visit);
    match contents {
        Primitive(_) | Dup { .. } | Resized { .. } => block(first, 0, 1),
        &Contiguous { count, .. } => block(first, 0, count),
        &(Vector { count, block_length, stride, .. } | Hvector { count, block_length, stride, .. }) => {
            (0..count).for_each(|index| block(first, step(0, index, stride), block_length));
        }
        Indexed { block_lengths, displacements, .. } | Hindexed { block_lengths, displacements, .. } => {
            displacements.iter().zip(block_lengths).for_each(|(&at, &count)| block(first, at, count));
        }
        IndexedBlock { block_length, displacements, .. } | HindexedBlock { block_length, displacements, .. } => {
            displacements.iter().for_each(|&at| block(first, at, *block_length));
        }
        Structure { block_lengths, displacements, elements } => {
            (0..elements.len()).for_each(|index| block(&elements[index], displacements[index], block_lengths[index]));
        }
        Subarray { sizes, subsizes, starts, order, .. } => {
            let axis = |index: usize| (sizes[index], starts[index], subsizes[index], usize::MAX);
            array(first, base, (0..sizes.len()).map(axis).collect(), *order, visit);
        }
        Darray { rank, sizes, distributions, block_lengths, grid, order, .. } => {
            let axis = |index: usize| {
                let (size, side) = (sizes[index], grid[index]);
                let block = match distributions[index] {
                    Distribution::None => size,
                    Distribution::Block => block_lengths[index].unwrap_or(size.div_ceil(side)),
                    Distribution::Cyclic => block_lengths[index].unwrap_or(1),
                };
                let coordinate = rank / grid[index + 1..].iter().product::<usize>() % side;
                (size, block.saturating_mul(coordinate), block, block.saturating_mul(side))
            };
            array(first, base, (0..sizes.len()).map(axis).collect(), *order, visit);
        }
    }
}

/// A dimension's size, the first index taken, how many are taken in a row, and after how many that repeats.
type Axis = (usize, usize, usize, usize);

fn array(item: &Datatype, base: isize, mut axes: Vec<Axis>, order: Order, visit: Visit<'_>) {
    if order == Order::Fortran {
        axes.reverse();
    }
    rows(item, base, &axes, visit);
}

fn rows(item: &Datatype, base: isize, axes: &[Axis], visit: Visit<'_>) {
    let [(size, first, block, period), inner @ ..] = axes else { return };
    let stride = inner.iter().fold(item.extent(), |stride, axis| step(0, axis.0, stride));
    for start in (*first..*size).step_by((*period).max(1)) {
        let count = (*block).min(size - start);
        match inner {
            [] => elements(item, step(base, start, stride), count, visit),
            _ => (start..start + count).for_each(|row| rows(item, step(base, row, stride), inner, visit)),
        }
    }
}
