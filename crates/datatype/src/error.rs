//! Why a datatype could not be built or used.

use crate::{Datatype, Primitive};

/// Why a datatype could not be built or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// A size, bound or displacement does not fit an `isize`.
    #[error("the datatype's {quantity} overflows {} bits", isize::BITS)]
    Overflow { quantity: &'static str },
    /// Constructors are nested more than [`Datatype::MAX_DEPTH`] deep.
    #[error("datatype constructors are nested more than {} deep", Datatype::MAX_DEPTH)]
    TooDeep,
    /// Lists that go together differ in length.
    #[error("{found} {argument} were given where {expected} are needed")]
    LengthMismatch { argument: &'static str, expected: usize, found: usize },
    /// An array has no dimensions.
    #[error("an array needs at least one dimension")]
    NoDimensions,
    /// A subarray reaches outside its array.
    #[error("in dimension {dimension}, {subsize} elements starting at {start} do not fit an array of {size}")]
    SubarrayOutside { dimension: usize, size: usize, subsize: usize, start: usize },
    /// The process grid of a distributed array does not have one place for each process.
    #[error("a process grid with {places} places does not match {processes} processes")]
    GridMismatch { places: usize, processes: usize },
    /// The rank is not one of the processes of a distributed array.
    #[error("rank {rank} is not among {processes} processes")]
    RankOutside { rank: usize, processes: usize },
    /// The blocks of a distribution are too short to cover their dimension.
    #[error("in dimension {dimension}, blocks of {block} on {processes} processes cannot cover {size} elements")]
    BlockTooShort { dimension: usize, block: usize, processes: usize, size: usize },
    /// Elements reach outside the slice that should hold them.
    #[error("the elements span bytes {start}..{end}, outside a buffer of {length}")]
    OutOfBounds { start: i128, end: i128, length: usize },
    /// Bytes were to be moved with a datatype that holds none.
    #[error("{bytes} bytes cannot be moved with an empty datatype")]
    Empty { bytes: usize },
    /// A buffer is too short for the external32 form of the elements.
    #[error("the external32 form takes {needed} bytes, but the buffer holds {length}")]
    BufferTooShort { needed: usize, length: usize },
    /// A value is too large for its narrower external32 form.
    #[error("the {} value {value} does not fit the {} bytes of external32", primitive.name(), primitive.external32_size())]
    NotRepresentable { primitive: Primitive, value: i128 },
}
