//! The pointers, counts and datatypes of a collective, to be read when `rankwire-objects` asks for them.
//!
//! # Safety
//! The values here are made only in the shims and in `forms`, of the program's own arguments, for memory that it lends
//! as the standard says.
#![allow(clippy::undocumented_unsafe_blocks, reason = "all rely on the promise above")]

use super::operation;
use crate::abi::*;
use crate::argument::{non_negative, slice};
use crate::calls::datatype::{Data, buffer, elements, gapless_size, plain_buffer};
use crate::failure::{Result, fail};
use rankwire_engine::{Blocks, Buffer, Reduction, Root};
use rankwire_objects::collective::arguments::{Side, Vectors};
use rankwire_objects::collective::lists;

/// Any other negative root becomes a huge one, which the engine refuses.
#[inline(always)]
pub(super) fn root_of(root: c_int) -> Root {
    match root {
        ROOT => Root::Here,
        PROC_NULL => Root::Bystander,
        _ => Root::Rank(root.cast_unsigned()),
    }
}

/// Equal blocks, as one stream. The count and the datatype are those of a block.
impl Side for Data {
    const VARIES: bool = false;

    #[inline(always)]
    fn is_in_place(self) -> bool {
        self.0.addr() == IN_PLACE
    }

    #[inline(always)]
    fn read(self, blocks: usize) -> Result<Blocks> {
        let Self(base, count, datatype) = self;
        non_negative(count, "count")?;
        let Some(total) = count.checked_mul(blocks as i64) else {
            fail!(ERR_COUNT, "{blocks} blocks of {count} elements exceed the address space")
        };
        unsafe { buffer(base, total, datatype) }.map(Blocks::One)
    }
}

/// The datatypes of a side whose blocks vary.
#[derive(Clone, Copy)]
pub(crate) enum Types {
    /// A v form, whose displacements count extents.
    One(DatatypeHandle),
    /// A w form, whose displacements count bytes, and so are addresses if the buffer is `MPI_BOTTOM`.
    Each(*const DatatypeHandle),
}

/// A buffer, its counts, its displacements and its datatypes.
#[derive(Clone, Copy)]
pub(crate) struct Varying<C, D>(pub *const c_void, pub *const C, pub *const D, pub Types);

impl<C: Width, D: Width> Side for Varying<C, D> {
    const VARIES: bool = true;

    fn is_in_place(self) -> bool {
        self.0.addr() == IN_PLACE
    }

    fn read(self, blocks: usize) -> Result<Blocks> {
        let Self(base, counts, displacements, types) = self;
        let counts = unsafe { slice(counts, blocks, "the array of counts") }?;
        let displacements = unsafe { slice(displacements, blocks, "the array of displacements") }?;
        // Most programs have a predefined type. From the first block that is not plain, the general way takes over.
        let mut buffers = lists::for_buffers();
        buffers.reserve(blocks);
        if let Types::One(datatype) = types
            && let Some(size) = gapless_size(datatype).filter(|_| !self.is_in_place())
        {
            let plain = |(&count, &displacement): (&C, &D)| {
                let start = base.wrapping_byte_offset((displacement.into() as isize).checked_mul(size)?);
                unsafe { plain_buffer(start, count.into(), datatype) }.filter(|_| base.addr().cast_signed() > 0)
            };
            buffers.extend(counts.iter().zip(displacements).map_while(plain));
        }
        let each = match types {
            Types::One(_) => &[],
            Types::Each(types) => unsafe { slice(types, blocks, "the array of datatypes") }?,
        };
        let block = |index: usize| {
            let (count, displacement): (i64, i64) = (counts[index].into(), displacements[index].into());
            let (datatype, unit) = match types {
                _ if count == 0 => return Ok(Buffer::default()),
                Types::One(datatype) => (datatype, unsafe { elements(base, count, datatype) }?.0.extent()),
                // `MPI_IN_PLACE` is not moved, so that it is refused.
                Types::Each(_) => (each[index], isize::from(!self.is_in_place())),
            };
            let Some(offset) = (displacement as isize).checked_mul(unit) else {
                fail!(ERR_ARG, "a displacement of {displacement} times {unit} bytes exceeds the address space")
            };
            unsafe { buffer(base.wrapping_byte_offset(offset), count, datatype) }
        };
        // Collecting results takes twice the instructions.
        for index in buffers.len()..blocks {
            buffers.push(block(index)?);
        }
        Ok(Blocks::Many(buffers))
    }
}

/// The send buffer, the receive buffer, the datatype and the operation of a reduction.
#[derive(Clone, Copy)]
pub(super) struct Reduced(pub *const c_void, pub *const c_void, pub DatatypeHandle, pub OpHandle);

impl Vectors for Reduced {
    #[inline(always)]
    fn addresses(self) -> (Option<usize>, usize) {
        ((self.0.addr() != IN_PLACE).then_some(self.0.addr()), self.1.addr())
    }

    #[inline(always)]
    fn send(self, count: i64) -> Result<Buffer> {
        unsafe { buffer(self.0, count, self.2) }
    }

    #[inline(always)]
    fn receive(self, count: i64) -> Result<Buffer> {
        unsafe { buffer(self.1, count, self.2) }
    }

    #[inline(always)]
    fn operation(self) -> Result<(Reduction, bool)> {
        operation::bind(self.3, self.2)
    }
}
