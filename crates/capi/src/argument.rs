//! Turns C's pointers and integers into checked Rust values, and writes strings back.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::failure::{Failure, Result};

/// Refuses a negative count or length.
#[inline(always)]
pub(crate) fn non_negative(value: impl Into<i64>, name: &'static str) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| negative(value, name))
}

/// The same, for a place or a size in a file.
pub(crate) fn unsigned(value: i64, name: &'static str) -> Result<u64> {
    non_negative(value, name).map(|value| value as u64)
}

#[cold]
#[inline(never)]
fn negative(value: i64, name: &str) -> Failure {
    let class = if name.contains("count") { ERR_COUNT } else { ERR_ARG };
    Failure::new(class, format_args!("{name} is {value}, but may not be negative"))
}

#[inline(always)]
pub(crate) fn cell<T>(pointer: *mut T) -> *const Cell<T> {
    pointer.cast_const().cast()
}

/// # Safety
/// `pointer` is null or valid for `'a`.
#[inline(always)]
pub(crate) unsafe fn reference<'a, T>(pointer: *const T, name: &'static str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| Failure::null_pointer(name))
}

/// An empty array may be a null pointer.
///
/// # Safety
/// `pointer` is null or valid for `length` elements and for `'a`.
#[inline(always)]
pub(crate) unsafe fn slice<'a, T>(pointer: *const T, length: usize, name: &'static str) -> Result<&'a [T]> {
    match length {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(Failure::null_pointer(name)),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, length) }),
    }
}

/// # Safety
/// `pointer` is null or a terminated string that is valid for `'a`.
pub(crate) unsafe fn string<'a>(pointer: *const c_char, name: &'static str) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    if pointer.is_null() { Err(Failure::null_pointer(name)) } else { Ok(unsafe { CStr::from_ptr(pointer) }) }
}

/// Writes as much of `text` as fits before a terminator, and returns the number of characters written.
pub(crate) fn write_string(destination: &[Cell<c_char>], text: impl AsRef<[u8]>) -> c_int {
    let Some(room) = destination.len().checked_sub(1) else { return 0 };
    let text = text.as_ref();
    let text = &text[..text.len().min(room)];
    for (place, &byte) in destination.iter().zip(text.iter().chain(&[0])) {
        place.set(byte as c_char);
    }
    c_int::or_undefined(text.len())
}
