//! The datatype handle, and what can be asked of it in constant time.

use alloc::sync::Arc;
use core::fmt;
use core::ops::Range;

use crate::signature::Tally;
use crate::type_map::{Bounds, TypeMap, displacement};
use crate::{Contents, Error, Primitive};

/// An MPI datatype: immutable, ready to use as soon as it is built, and cheap to clone.
#[derive(Clone)]
pub struct Datatype(Arc<Inner>);

struct Inner {
    map: TypeMap,
    lower_bound: isize,
    extent: isize,
    true_lower_bound: isize,
    true_extent: isize,
    tally: Tally,
    depth: usize,
    contents: Contents,
}

impl Datatype {
    /// How deep constructors may be nested. Packing and dropping recurse, and at this depth fit a 2 MiB stack.
    pub const MAX_DEPTH: usize = 1024;

    pub(crate) fn new(map: TypeMap, contents: Contents) -> Result<Self, Error> {
        let depth = contents.elements().iter().map(|element| element.0.depth + 1).max().unwrap_or(0);
        if depth > Self::MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let tally = Tally::new(&contents, map.layout.size());
        let bounds = map.bounds(tally.alignment)?;
        let data = map.data.unwrap_or(Bounds { lower: 0, upper: 0 });
        Ok(Self(Arc::new(Inner {
            map,
            lower_bound: bounds.lower,
            extent: bounds.extent()?,
            true_lower_bound: data.lower,
            true_extent: data.extent()?,
            tally,
            depth,
            contents,
        })))
    }

    #[inline]
    pub(crate) fn map(&self) -> &TypeMap {
        &self.0.map
    }

    #[inline]
    pub(crate) fn tally(&self) -> &Tally {
        &self.0.tally
    }

    /// The bytes of data in one element, which is its packed size. At most `isize::MAX`.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.map.layout.size()
    }

    /// The step in bytes from one element to the next. It may be zero or negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.0.extent
    }

    /// Where the extent starts.
    #[inline]
    pub fn lower_bound(&self) -> isize {
        self.0.lower_bound
    }

    /// The offset of the lowest byte of data, whatever `resized` said.
    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.0.true_lower_bound
    }

    /// The distance from the lowest byte of data to the end of the highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.0.true_extent
    }

    /// The offsets from the base between which all data of `count` consecutive elements lie.
    pub fn span(&self, count: usize) -> Result<Range<isize>, Error> {
        let (Some(data), Some(steps)) = (self.0.map.data, count.checked_sub(1)) else { return Ok(0..0) };
        let span = data.spread(0, displacement(steps, self.extent())? as i128)?;
        span.extent()?;
        Ok(span.lower..span.upper)
    }

    /// The offset from the base at which `count` elements start, if they are one run of bytes in packed order.
    ///
    /// No bytes at all count as a run, at an offset that means nothing.
    #[inline]
    pub fn contiguous_start(&self, count: usize) -> Option<isize> {
        match self.0.map.layout.run_offset() {
            Some(offset) if self.extent() == self.size() as isize || count <= 1 => Some(offset),
            _ if count == 0 || self.size() == 0 => Some(0),
            _ => None,
        }
    }

    /// The one predefined type that all its data have, if there is one. A pair counts as one type.
    ///
    /// A type without data answers for the types that it was built from.
    #[inline]
    pub fn uniform_primitive(&self) -> Option<Primitive> {
        self.0.tally.uniform
    }

    /// The constructor and its arguments.
    #[inline]
    pub fn contents(&self) -> &Contents {
        &self.0.contents
    }
}

/// Does not descend: shared elements can make the whole tree exponentially long.
impl fmt::Debug for Datatype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.contents() {
            named @ (Contents::Primitive(_) | Contents::Marker(_)) => formatter.write_str(named.name()),
            derived => write!(formatter, "{}(size {}, extent {})", derived.name(), self.size(), self.extent()),
        }
    }
}
