//! `MPI_Pack`, `MPI_Unpack` and their external32 forms.
#![allow(unsafe_code)]

use super::elements;
use super::registry::{any, too_large};
use crate::abi::*;
use crate::argument::non_negative;
use crate::calls::communicator;
use crate::failure::{Result, fail};
use rankwire_datatype::Datatype;
use std::ptr::slice_from_raw_parts_mut;

/// The `bytes` at `position` in a packed buffer of `size`.
fn window(packed: *const c_void, size: i64, position: impl Width, bytes: usize) -> Result<*mut [u8]> {
    let position = non_negative(position, "position")?;
    if bytes == 0 {
        return Ok(slice_from_raw_parts_mut(std::ptr::dangling_mut(), 0));
    }
    if packed.is_null() {
        fail!(ERR_BUFFER, "the packed buffer is a null pointer");
    }
    if position + bytes > size as usize {
        fail!(ERR_TRUNCATE, "{bytes} bytes at position {position} do not fit a packed buffer of {size}");
    }
    Ok(slice_from_raw_parts_mut(packed.cast_mut().cast::<u8>().wrapping_add(position), bytes))
}

fn advance<C: Width>(position: &Cell<C>, bytes: usize) {
    position.set(C::or_undefined(position.get().into() + bytes as i64));
}

fn require_external32(representation: &CStr) -> Result {
    if representation != c"external32" {
        fail!(ERR_UNSUPPORTED_DATAREP, "the data representation is {representation:?}, not \"external32\"");
    }
    Ok(())
}

/// # Safety
/// Both buffers are as large as described, and do not overlap.
pub(crate) unsafe fn pack(
    data: *const c_void,
    count: i64,
    handle: DatatypeHandle,
    packed: *mut c_void,
    size: i64,
    position: &Cell<impl Width>,
    comm: CommHandle,
) -> Result {
    communicator::check(comm)?;
    // SAFETY: the caller's promise; the window lies in the packed buffer.
    unsafe {
        let (datatype, _, bytes) = elements(data, count, handle)?;
        datatype.pack(data.cast(), 0, &mut *window(packed, size, position.get(), bytes)?);
        advance(position, bytes);
    }
    Ok(())
}

/// # Safety
/// As for [`pack`].
pub(crate) unsafe fn unpack(
    packed: *const c_void,
    size: i64,
    position: &Cell<impl Width>,
    data: *mut c_void,
    count: i64,
    handle: DatatypeHandle,
    comm: CommHandle,
) -> Result {
    communicator::check(comm)?;
    // SAFETY: the caller's promise; the window lies in the packed buffer.
    unsafe {
        let (datatype, _, bytes) = elements(data, count, handle)?;
        datatype.unpack(data.cast(), 0, &*window(packed, size, position.get(), bytes)?);
        advance(position, bytes);
    }
    Ok(())
}

/// # Safety
/// As for [`pack`].
pub(crate) unsafe fn pack_external(
    representation: &CStr,
    data: *const c_void,
    count: i64,
    handle: DatatypeHandle,
    packed: *mut c_void,
    size: i64,
    position: &Cell<i64>,
) -> Result {
    require_external32(representation)?;
    // SAFETY: the caller's promise; the window lies in the packed buffer.
    unsafe {
        let (datatype, count, _) = elements(data, count, handle)?;
        let window = window(packed, size, position.get(), count * datatype.external32_size())?;
        advance(position, datatype.pack_external32(data.cast(), count, &mut *window)?);
    }
    Ok(())
}

/// # Safety
/// As for [`pack`].
pub(crate) unsafe fn unpack_external(
    representation: &CStr,
    packed: *const c_void,
    size: i64,
    position: &Cell<i64>,
    data: *mut c_void,
    count: i64,
    handle: DatatypeHandle,
) -> Result {
    require_external32(representation)?;
    // SAFETY: the caller's promise; the window lies in the packed buffer.
    unsafe {
        let (datatype, count, _) = elements(data, count, handle)?;
        let window = window(packed, size, position.get(), count * datatype.external32_size())?;
        advance(position, datatype.unpack_external32(data.cast(), count, &*window)?);
    }
    Ok(())
}

fn total<C: Width>(count: i64, handle: DatatypeHandle, size_of_one: fn(&Datatype) -> usize) -> Result<C> {
    let datatype = any(handle)?;
    let bytes = count.checked_mul(size_of_one(&datatype) as i64).ok_or_else(|| too_large(count as usize, &datatype))?;
    Ok(C::or_undefined(bytes))
}

pub(crate) fn pack_size(count: i64, handle: DatatypeHandle, comm: CommHandle, size: &Cell<impl Width>) -> Result {
    communicator::check(comm)?;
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
