//! A rank's view of a file, in which places are counted in etypes.

use std::ops::Range;

use rankwire_datatype::{Datatype, Primitive};
use rankwire_engine::Result;

use crate::error::refuse;
use crate::representation::primitive;
use crate::tiling::{LIMIT, Tiling, within_limit};
use crate::{Mode, Representation};

/// Which bytes of a file a rank sees, and as what.
#[derive(Clone)]
pub struct View {
    /// Where the first filetype starts, in bytes. `None` is where the shared pointer of a sequential file is.
    pub displacement: Option<u64>,
    /// The unit of offsets and file pointers.
    pub etype: Datatype,
    /// What is repeated to cover the file. Its gaps are not seen.
    pub filetype: Datatype,
    /// How values are stored.
    pub representation: Representation,
}

impl Default for View {
    fn default() -> Self {
        let byte = || primitive(Primitive::Byte).clone();
        Self { displacement: Some(0), etype: byte(), filetype: byte(), representation: Representation::Native }
    }
}

/// A view that has been checked, and laid over a file.
pub(crate) struct Layout {
    pub tiling: Tiling,
    pub representation: Representation,
    etype_bytes: u64,
}

impl Layout {
    pub fn new(view: &View, mode: Mode) -> Result<Self> {
        if view.displacement.is_none() != mode.contains(Mode::SEQUENTIAL) {
            refuse!(Arg, "the displacement must be the current one if the file is sequential, and only then");
        }
        let displacement = within_limit(view.displacement.unwrap_or(0).into())?;
        let tile = |datatype, name| {
            let in_file = view.representation.in_file(datatype)?;
            let tiling = Tiling::new(displacement, &in_file, name)?;
            if tiling.overlaps && !mode.contains(Mode::READ_ONLY) {
                refuse!(Io, "the {name} names some bytes twice, which only a file that is read-only allows");
            }
            Ok((tiling, in_file.size() as u64))
        };
        let ((_, etype_bytes), (tiling, bytes)) = (tile(&view.etype, "etype")?, tile(&view.filetype, "filetype")?);
        if !bytes.is_multiple_of(etype_bytes) {
            refuse!(Arg, "a filetype of {bytes} bytes is not made of etypes of {etype_bytes}");
        }
        // An empty etype goes with an empty filetype, in which the unit does not matter.
        Ok(Self { tiling, representation: view.representation.clone(), etype_bytes: etype_bytes.max(1) })
    }

    fn position(&self, etypes: u64) -> Result<u64> {
        within_limit(u128::from(etypes) * u128::from(self.etype_bytes))
    }

    /// The offset in the file of the etype at `place`.
    pub fn offset(&self, place: u64) -> Result<u64> {
        self.tiling.offset(self.position(place)?)
    }

    /// How many etypes `bytes` begin.
    pub fn etypes_begun(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.etype_bytes)
    }

    /// How many etypes a transfer of `bytes` passes.
    pub fn etypes_in(&self, bytes: usize) -> Result<u64> {
        if self.tiling.is_empty() {
            return Ok(0);
        }
        if !(bytes as u64).is_multiple_of(self.etype_bytes) {
            refuse!(Type, "{bytes} bytes are not a whole number of the view's etypes of {}", self.etype_bytes);
        }
        Ok(bytes as u64 / self.etype_bytes)
    }

    /// The positions of `count` etypes from `place`, and the offsets between which they lie.
    pub fn find(&self, place: u64, count: u64) -> Result<(Range<u64>, Range<u64>)> {
        let positions = self.position(place)?..self.position(place.saturating_add(count))?;
        Ok((positions.clone(), self.tiling.span(&positions)?))
    }

    /// The place of the first etype that starts at or past the end of a file of `size` bytes.
    pub fn end(&self, size: u64) -> u64 {
        if self.tiling.is_empty() { 0 } else { self.etypes_begun(self.tiling.first_from(0..LIMIT, size)) }
    }
}
