//! The standard's constructors, but for those of arrays.

use alloc::vec::Vec;

use crate::type_map::{TypeMap, displacement};
use crate::{Contents, Datatype, Error, Marker, Primitive};

/// Blocks of gapped elements are listed element by element up to this mean length, which bounds the memory at about
/// what a layout for each block would take.
const LISTED_BLOCK_LENGTH: usize = 8;

impl Datatype {
    /// A predefined type. This allocates: keep the result rather than asking for it for each message.
    pub fn primitive(primitive: Primitive) -> Self {
        let map = match primitive.pair() {
            None => Ok(TypeMap::run(0, primitive.size())),
            Some((value, index)) => {
                let index_offset = value.size().next_multiple_of(index.alignment());
                TypeMap::sequence([TypeMap::run(0, value.size()), TypeMap::run(index_offset, index.size())].map(Ok))
            }
        };
        map.and_then(|map| Self::new(map, Contents::Primitive(primitive))).expect("predefined types are small")
    }

    /// `MPI_LB` or `MPI_UB`. As a field of a structure, it sets that bound alone, as [`resized`](Self::resized) sets both.
    pub fn marker(marker: Marker) -> Self {
        Self::new(TypeMap::marker(marker), Contents::Marker(marker)).expect("a marker is empty")
    }

    /// The same type map as `element`, reported as a duplicate.
    pub fn dup(element: &Self) -> Result<Self, Error> {
        Self::new(element.map().clone(), Contents::Dup { element: element.clone() })
    }

    /// `count` consecutive elements.
    pub fn contiguous(count: usize, element: &Self) -> Result<Self, Error> {
        Self::new(element.block(0, count)?, Contents::Contiguous { count, element: element.clone() })
    }

    /// `count` blocks of `block_length` elements, whose starts are `stride` elements apart.
    pub fn vector(count: usize, block_length: usize, stride: isize, element: &Self) -> Result<Self, Error> {
        let bytes = if count > 1 { displacement(stride, element.extent())? } else { 0 };
        let map = element.block(0, block_length)?.strided(0, count, bytes)?;
        Self::new(map, Contents::Vector { count, block_length, stride, element: element.clone() })
    }

    /// As [`vector`](Self::vector), with `stride` in bytes.
    pub fn hvector(count: usize, block_length: usize, stride: isize, element: &Self) -> Result<Self, Error> {
        let map = element.block(0, block_length)?.strided(0, count, stride)?;
        Self::new(map, Contents::Hvector { count, block_length, stride, element: element.clone() })
    }

    /// Blocks of `block_lengths[i]` elements that start `displacements[i]` elements from the base.
    pub fn indexed(block_lengths: &[usize], displacements: &[isize], element: &Self) -> Result<Self, Error> {
        let map = element.blocks(block_lengths, &element.in_bytes(displacements)?)?;
        let (block_lengths, displacements) = (block_lengths.into(), displacements.into());
        Self::new(map, Contents::Indexed { block_lengths, displacements, element: element.clone() })
    }

    /// As [`indexed`](Self::indexed), with `displacements` in bytes.
    pub fn hindexed(block_lengths: &[usize], displacements: &[isize], element: &Self) -> Result<Self, Error> {
        let map = element.blocks(block_lengths, displacements)?;
        let (block_lengths, displacements) = (block_lengths.into(), displacements.into());
        Self::new(map, Contents::Hindexed { block_lengths, displacements, element: element.clone() })
    }

    /// As [`indexed`](Self::indexed), with one length for all blocks.
    pub fn indexed_block(block_length: usize, displacements: &[isize], element: &Self) -> Result<Self, Error> {
        let map = element.block(0, block_length)?.listed(&element.in_bytes(displacements)?)?;
        let displacements = displacements.into();
        Self::new(map, Contents::IndexedBlock { block_length, displacements, element: element.clone() })
    }

    /// As [`indexed_block`](Self::indexed_block), with `displacements` in bytes.
    pub fn hindexed_block(block_length: usize, displacements: &[isize], element: &Self) -> Result<Self, Error> {
        let map = element.block(0, block_length)?.listed(displacements)?;
        let displacements = displacements.into();
        Self::new(map, Contents::HindexedBlock { block_length, displacements, element: element.clone() })
    }

    /// Blocks of `block_lengths[i]` of `elements[i]` that start `displacements[i]` bytes from the base.
    pub fn structure(block_lengths: &[usize], displacements: &[isize], elements: &[Self]) -> Result<Self, Error> {
        check_length("displacements", displacements, block_lengths.len())?;
        check_length("datatypes", elements, block_lengths.len())?;
        let fields = elements.iter().zip(displacements).zip(block_lengths);
        let map = TypeMap::sequence(fields.map(|((element, &start), &length)| element.block(start, length)))?;
        let (block_lengths, displacements) = (block_lengths.into(), displacements.into());
        Self::new(map, Contents::Structure { block_lengths, displacements, elements: elements.into() })
    }

    /// The data of `element` with other bounds, which every type built from the result inherits.
    pub fn resized(element: &Self, lower_bound: isize, extent: isize) -> Result<Self, Error> {
        let map = element.map().clone().resized(lower_bound, extent)?;
        Self::new(map, Contents::Resized { lower_bound, extent, element: element.clone() })
    }

    fn block(&self, start: isize, length: usize) -> Result<TypeMap, Error> {
        self.map().strided(start, length, self.extent())
    }

    fn blocks(&self, lengths: &[usize], starts: &[isize]) -> Result<TypeMap, Error> {
        check_length("displacements", starts, lengths.len())?;
        if let Some(&length) = lengths.first().filter(|&first| lengths.iter().all(|length| length == first)) {
            return self.block(0, length)?.listed(starts);
        }
        let blocks = starts.iter().copied().zip(lengths.iter().copied());
        let total = lengths.iter().fold(0usize, |total, &length| total.saturating_add(length));
        if self.contiguous_start(2).is_some() || total / LISTED_BLOCK_LENGTH > lengths.len() {
            return TypeMap::sequence(blocks.map(|(start, length)| self.block(start, length)));
        }
        let mut offsets = Vec::with_capacity(total);
        for (start, length) in blocks {
            for index in 0..length {
                let offset = start.checked_add(displacement(index, self.extent())?);
                offsets.push(offset.ok_or(Error::Overflow { quantity: "displacement" })?);
            }
        }
        self.map().listed(&offsets)
    }

    fn in_bytes(&self, displacements: &[isize]) -> Result<Vec<isize>, Error> {
        displacements.iter().map(|&index| displacement(index, self.extent())).collect()
    }
}

pub(crate) fn check_length<T>(argument: &'static str, list: &[T], expected: usize) -> Result<(), Error> {
    if list.len() == expected { Ok(()) } else { Err(Error::LengthMismatch { argument, expected, found: list.len() }) }
}
