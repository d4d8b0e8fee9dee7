//! The portable representation `external32`: big-endian, IEEE, and of sizes that the standard fixes.
#![allow(unsafe_code)]

use core::ops::Range;

use crate::primitive::Class;
use crate::{Datatype, Error, Primitive, quad};

/// Native values pass through a buffer of this size on the stack.
const STAGE_BYTES: usize = 2048;

impl Datatype {
    /// The bytes that one element takes in external32. Never more than its [`size`](Self::size) on a 64-bit host.
    #[inline]
    pub fn external32_size(&self) -> usize {
        self.tally().external32_size
    }

    /// Writes `count` elements at `base` to the start of `into` in external32, and returns how many bytes that took.
    ///
    /// A `long` or `wchar_t` that does not fit its narrower form is an error.
    ///
    /// # Safety
    /// As for [`pack`](Self::pack), over `count` elements.
    pub unsafe fn pack_external32(&self, base: *const u8, count: usize, into: &mut [u8]) -> Result<usize, Error> {
        self.for_each_stage(count, into.len(), |basic, offset, native, external| {
            // SAFETY: the stages lie within the caller's elements.
            unsafe { self.pack(base, offset, native) };
            encode(basic, native, &mut into[external])
        })
    }

    /// Reads `count` elements in external32 from the start of `from` to `base`, and returns how many bytes they took.
    ///
    /// # Safety
    /// As for [`unpack`](Self::unpack), over `count` elements.
    pub unsafe fn unpack_external32(&self, base: *mut u8, count: usize, from: &[u8]) -> Result<usize, Error> {
        self.for_each_stage(count, from.len(), |basic, offset, native, external| {
            decode(basic, &from[external], native);
            // SAFETY: the stages lie within the caller's elements.
            unsafe { self.unpack(base, offset, native) };
            Ok(())
        })
    }

    /// As [`pack_external32`](Self::pack_external32), with the base at index `base` of `memory`.
    pub fn pack_external32_slice(
        &self,
        memory: &[u8],
        base: usize,
        count: usize,
        into: &mut [u8],
    ) -> Result<usize, Error> {
        self.check_range(memory.len(), base, 0, total(self.size(), count)?)?;
        // SAFETY: the elements lie in `memory`.
        unsafe { self.pack_external32(memory.as_ptr().wrapping_add(base), count, into) }
    }

    /// As [`unpack_external32`](Self::unpack_external32), with the base at index `base` of `memory`.
    pub fn unpack_external32_slice(
        &self,
        memory: &mut [u8],
        base: usize,
        count: usize,
        from: &[u8],
    ) -> Result<usize, Error> {
        self.check_range(memory.len(), base, 0, total(self.size(), count)?)?;
        // SAFETY: the elements lie in `memory`.
        unsafe { self.unpack_external32(memory.as_mut_ptr().wrapping_add(base), count, from) }
    }

    /// Cuts the signature into stages of one basic type, and gives `convert` the type, the stage's offset in the
    /// packed stream, room for its native form, and its range in an external32 buffer of `length`.
    fn for_each_stage(
        &self,
        count: usize,
        length: usize,
        mut convert: impl FnMut(Primitive, usize, &mut [u8], Range<usize>) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        let needed = total(self.external32_size(), count)?;
        if needed > length {
            return Err(Error::BufferTooShort { needed, length });
        }
        let (mut stage, mut offset, mut position) = ([0; STAGE_BYTES], 0, 0);
        for (basic, mut remaining) in self.signature(count) {
            while remaining > 0 {
                let values = remaining.min(STAGE_BYTES / basic.size());
                let (native, external) = (values * basic.size(), values * basic.external32_size());
                convert(basic, offset, &mut stage[..native], position..position + external)?;
                (offset, position, remaining) = (offset + native, position + external, remaining - values);
            }
        }
        Ok(needed)
    }
}

fn total(size: usize, count: usize) -> Result<usize, Error> {
    size.checked_mul(count).ok_or(Error::Overflow { quantity: "size" })
}

/// One number of a basic type, in its two forms.
struct Scalar {
    native: usize,
    external: usize,
    signed: bool,
    x87: bool,
}

impl Scalar {
    fn of(basic: Primitive) -> Self {
        let native = basic.scalar_size();
        Self {
            native,
            external: basic.external32_size() * native / basic.size(),
            signed: basic.class() == Class::Signed,
            x87: cfg!(target_arch = "x86_64") && matches!(basic.class(), Class::LongDouble | Class::LongComplex),
        }
    }

    /// The value of the low `bytes` of `bits`.
    fn extend(&self, bits: u128, bytes: usize) -> u128 {
        let unused = 128 - 8 * bytes;
        if self.signed { ((bits << unused) as i128 >> unused) as u128 } else { bits << unused >> unused }
    }
}

/// Where the low `bytes` of a `u128` are in memory.
fn low(bytes: usize) -> Range<usize> {
    if cfg!(target_endian = "little") { 0..bytes } else { 16 - bytes..16 }
}

/// Copies numbers of `size` bytes between native and big-endian order.
fn reorder(size: usize, from: &[u8], to: &mut [u8]) {
    fn reverse_each<const N: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|number| number.reverse());
    }
    to.copy_from_slice(from);
    match size {
        _ if cfg!(target_endian = "big") => {}
        2 => reverse_each::<2>(to),
        4 => reverse_each::<4>(to),
        8 => reverse_each::<8>(to),
        16 => reverse_each::<16>(to),
        _ => {}
    }
}

fn encode(primitive: Primitive, native: &[u8], external: &mut [u8]) -> Result<(), Error> {
    let scalar = Scalar::of(primitive);
    if scalar.native == scalar.external && !scalar.x87 {
        reorder(scalar.native, native, external);
        return Ok(());
    }
    for (from, to) in native.chunks_exact(scalar.native).zip(external.chunks_exact_mut(scalar.external)) {
        let mut bytes = [0; 16];
        bytes[low(scalar.native)].copy_from_slice(from);
        let bits = scalar.extend(u128::from_ne_bytes(bytes), scalar.native);
        if scalar.extend(bits, scalar.external) != bits {
            return Err(Error::NotRepresentable { primitive, value: bits as i128 });
        }
        let bits = if scalar.x87 { quad::from_x87(bits) } else { bits };
        to.copy_from_slice(&bits.to_be_bytes()[16 - scalar.external..]);
    }
    Ok(())
}

fn decode(primitive: Primitive, external: &[u8], native: &mut [u8]) {
    let scalar = Scalar::of(primitive);
    if scalar.native == scalar.external && !scalar.x87 {
        return reorder(scalar.native, external, native);
    }
    for (from, to) in external.chunks_exact(scalar.external).zip(native.chunks_exact_mut(scalar.native)) {
        let mut bytes = [0; 16];
        bytes[16 - scalar.external..].copy_from_slice(from);
        let bits = scalar.extend(u128::from_be_bytes(bytes), scalar.external);
        let bits = if scalar.x87 { quad::to_x87(bits) } else { bits };
        to.copy_from_slice(&bits.to_ne_bytes()[low(scalar.native)]);
    }
}
