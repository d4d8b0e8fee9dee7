//! `MPI_Pack`, `MPI_Unpack` and their external32 forms.
#![allow(unsafe_code)]

use super::registry::{any, too_large};
use super::sections::is_section;
use super::{Data, buffer, elements};
use crate::abi::*;
use crate::argument::non_negative;
use crate::failure::{Result, fail};
use crate::handles::check_comm;
use rankwire_datatype::Datatype;
use rankwire_engine::{Buffer, HostArray};

/// A packed buffer, its size, and the position in it.
pub(crate) struct Packed<'a, C>(pub *const c_void, pub i64, pub &'a Cell<C>);

impl<C: Width> Packed<'_, C> {
    /// The `bytes` at the position.
    ///
    /// # Safety
    /// The buffer is as large as described.
    unsafe fn window(&self, bytes: usize) -> Result<Buffer> {
        let (packed, size, position) = (self.0, self.1, non_negative(self.2.get(), "position")?);
        if bytes == 0 {
            return Ok(Buffer::default());
        }
        if packed.is_null() {
            fail!(ERR_BUFFER, "the packed buffer is a null pointer");
        }
        if position + bytes > size as usize {
            fail!(ERR_TRUNCATE, "{bytes} bytes at position {position} do not fit a packed buffer of {size}");
        }
        // SAFETY: the bytes lie in the buffer.
        unsafe { buffer(packed.wrapping_byte_add(position), bytes as i64, BYTE) }
    }

    fn advance(&self, bytes: usize) {
        self.2.set(C::or_undefined(self.2.get().into() + bytes as i64));
    }
}

/// Packs to external32 or unpacks from it, and says how many bytes that has. What is on a GPU, or in an array
/// section, is converted in a copy.
///
/// # Safety
/// As for [`pack`].
unsafe fn convert(Data(base, count, handle): Data, packed: &Packed<i64>, is_packing: bool) -> Result<usize> {
    // SAFETY: the caller's promise, and a copy has the original's layout.
    unsafe {
        let ((datatype, elements, _), data) = (elements(base, count, handle)?, buffer(base, count, handle)?);
        let window = packed.window(elements * datatype.external32_size())?;
        let needs_copy = data.is_on_device() || (is_section(base) && !data.is_empty());
        let copy = needs_copy.then(|| HostArray::of(&data, datatype, elements)).transpose()?;
        let base = copy.as_ref().map_or(base.cast_mut().cast(), |copy| copy.base);
        let mut staged = if window.start().is_none() { window.to_vec() } else { Vec::new() };
        let bytes = std::ptr::slice_from_raw_parts_mut(window.start().unwrap_or(staged.as_mut_ptr()), window.len());
        if is_packing {
            let converted = datatype.pack_external32(base, elements, &mut *bytes)?;
            window.write(0, &staged);
            return Ok(converted);
        }
        let converted = datatype.unpack_external32(base, elements, &*bytes)?;
        copy.iter().for_each(|copy| data.copy_from(&copy.elements));
        Ok(converted)
    }
}

fn require_external32(representation: &CStr) -> Result {
    if representation != c"external32" {
        fail!(ERR_UNSUPPORTED_DATAREP, "the data representation is {representation:?}, not \"external32\"");
    }
    Ok(())
}

/// # Safety
/// Both buffers are as large as described, and do not overlap.
pub(crate) unsafe fn pack(data: Data, packed: Packed<impl Width>, comm: CommHandle) -> Result {
    check_comm(comm)?;
    // SAFETY: the caller's promise; the window lies in the packed buffer.
    unsafe {
        let data = data.buffer()?;
        packed.window(data.len())?.copy_from(&data);
        packed.advance(data.len());
    }
    Ok(())
}

/// # Safety
/// As for [`pack`].
pub(crate) unsafe fn unpack(packed: Packed<impl Width>, data: Data, comm: CommHandle) -> Result {
    check_comm(comm)?;
    // SAFETY: the caller's promise; the window lies in the packed buffer.
    unsafe {
        let data = data.buffer()?;
        data.copy_from(&packed.window(data.len())?);
        packed.advance(data.len());
    }
    Ok(())
}

/// # Safety
/// As for [`pack`].
pub(crate) unsafe fn pack_external(representation: &CStr, data: Data, packed: Packed<i64>) -> Result {
    require_external32(representation)?;
    // SAFETY: the caller's promise; the window lies in the packed buffer.
    packed.advance(unsafe { convert(data, &packed, true) }?);
    Ok(())
}

/// # Safety
/// As for [`pack`].
pub(crate) unsafe fn unpack_external(representation: &CStr, packed: Packed<i64>, data: Data) -> Result {
    require_external32(representation)?;
    // SAFETY: the caller's promise; the window lies in the packed buffer.
    packed.advance(unsafe { convert(data, &packed, false) }?);
    Ok(())
}

fn total<C: Width>(count: i64, handle: DatatypeHandle, size_of_one: fn(&Datatype) -> usize) -> Result<C> {
    let datatype = any(handle)?;
    let bytes = count.checked_mul(size_of_one(&datatype) as i64).ok_or_else(|| too_large(count as usize, &datatype))?;
    Ok(C::or_undefined(bytes))
}

pub(crate) fn pack_size(count: i64, handle: DatatypeHandle, comm: CommHandle, size: &Cell<impl Width>) -> Result {
    check_comm(comm)?;
    size.set(total(count, handle, Datatype::size)?);
    Ok(())
}

pub(crate) fn pack_external_size(
    representation: &CStr,
    count: i64,
    handle: DatatypeHandle,
    size: &Cell<i64>,
) -> Result {
    require_external32(representation)?;
    size.set(total(count, handle, Datatype::external32_size)?);
    Ok(())
}
