//! Datatypes whose memory is a section of an array, such as Fortran's `a(1:n:2, :)`.

use alloc::vec::Vec;
use core::ops::Range;

use crate::type_map::{TypeMap, displacement};
use crate::{Contents, Datatype, Error};

/// Elements of an array that lie at even steps in each dimension. MPI counts its bytes as if they had no gaps.
pub struct Section {
    /// An element, then all of the first dimension, then all of the first two, and so on.
    blocks: Vec<TypeMap>,
    /// The step in bytes from one of each of those blocks to the next.
    strides: Vec<isize>,
}

impl Section {
    /// Each dimension is a number of elements and a step in bytes. The first varies fastest.
    pub fn new(element_size: usize, dimensions: impl IntoIterator<Item = (usize, isize)>) -> Result<Self, Error> {
        let (mut blocks, mut strides) = (alloc::vec![TypeMap::run(0, element_size)], Vec::new());
        for (count, stride) in dimensions {
            blocks.push(blocks[strides.len()].strided(0, count, stride)?);
            strides.push(stride);
        }
        Ok(Self { blocks, strides })
    }

    /// The bytes of all its elements.
    pub fn size(&self) -> usize {
        self.blocks[self.strides.len()].layout.size()
    }

    /// A datatype of which one element, at the section's first, is `count` of `datatype` from the section's byte `start`.
    ///
    /// It has the signature of those elements and reports them as its contents, so it serves only to move data.
    pub fn place(&self, start: isize, count: usize, datatype: &Datatype) -> Result<Datatype, Error> {
        let span = datatype.span(count)?;
        let (first, end) = (start as i128 + span.start as i128, start as i128 + span.end as i128);
        if !span.is_empty() && (first < 0 || end > self.size() as i128) {
            return Err(Error::OutOfBounds { start: first, end, length: self.size() });
        }
        let mut parts = Vec::new();
        datatype.stripes(count, |offset, length, times, stride| {
            for from in (0..times as isize).map(|index| (start + offset + index * stride) as usize) {
                self.collect(self.strides.len(), 0, from..from + length, &mut parts);
            }
        });
        Datatype::new(TypeMap::sequence(parts)?, Contents::Contiguous { count, element: datatype.clone() })
    }

    /// Adds to `parts` where these `bytes` are, of a block of this many `dimensions` that begins at `base`.
    fn collect(&self, dimensions: usize, base: isize, bytes: Range<usize>, parts: &mut Vec<Result<TypeMap, Error>>) {
        let Some(inner) = dimensions.checked_sub(1) else {
            return parts.push(TypeMap::run(bytes.start, bytes.len()).strided(base, 1, 0));
        };
        let (size, stride) = (self.blocks[inner].layout.size(), self.strides[inner]);
        // The end of one inner block, then whole ones, then the start of another.
        let mut from = bytes.start;
        while from < bytes.end {
            let (index, within, left) = (from / size, from % size, bytes.end - from);
            let at = base + displacement(index, stride).expect("`new` has computed the last of them");
            if within == 0 && left >= size {
                parts.push(self.blocks[inner].strided(at, left / size, stride));
                from += left - left % size;
            } else {
                let length = left.min(size - within);
                self.collect(inner, at, within..within + length, parts);
                from += length;
            }
        }
    }
}
