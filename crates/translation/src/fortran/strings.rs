//! Fortran's strings, which have a length of their own and are padded with blanks.

use super::read;
use crate::abi::{Abi, Special};
use crate::arguments::Pointer;
use crate::c::shape;
use rankwire_abi::*;
use std::ptr::null_mut;

/// The length that follows a routine's other arguments. Older compilers pass only this much of it.
pub type Length = u32;

unsafe fn characters<'a>(place: Pointer, length: Length) -> &'a [u8] {
    // SAFETY: the caller passes on the program's argument and its length.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(place.cast(), length as usize) } }
}

/// C's copy of a string that the call reads.
pub struct Terminated(Vec<u8>);

impl Terminated {
    /// Blanks at either end do not count.
    pub unsafe fn new(place: Pointer, length: Length) -> Self {
        // SAFETY: the program's own arguments.
        Self([unsafe { characters(place, length) }.trim_ascii(), b"\0"].concat())
    }

    /// For a name or a message, whose leading blanks count.
    pub unsafe fn with_indent(place: Pointer, length: Length) -> Self {
        // SAFETY: the program's own arguments.
        Self([unsafe { characters(place, length) }.trim_ascii_end(), b"\0"].concat())
    }

    pub fn pointer(&mut self) -> Pointer {
        self.0.as_mut_ptr().cast()
    }
}

/// C's room for a string that the call may write.
pub struct Padded {
    place: *mut u8,
    length: usize,
    written: Vec<u8>,
}

impl Padded {
    /// C may write `most` characters and a terminator.
    ///
    /// # Safety
    /// `place` is valid for `length` bytes until the result is dropped.
    pub unsafe fn new(place: Pointer, length: Length, most: impl TryInto<usize>) -> Self {
        Self { place: place.cast(), length: length as usize, written: vec![u8::MAX; most.try_into().unwrap_or(0) + 1] }
    }

    pub fn pointer(&mut self) -> Pointer {
        self.written.as_mut_ptr().cast()
    }
}

impl Drop for Padded {
    fn drop(&mut self) {
        let Some(end) = self.written.iter().position(|&byte| byte == 0) else { return };
        let end = end.min(self.length);
        // SAFETY: the promise to `new`.
        unsafe {
            self.place.copy_from_nonoverlapping(self.written.as_ptr(), end);
            self.place.add(end).write_bytes(b' ', self.length - end);
        }
    }
}

/// Whether this is the rank whose commands and arguments count. Other ranks may pass anything.
pub unsafe fn is_root<A: Abi>(root: Pointer, comm: Pointer) -> bool {
    // SAFETY: the program's own arguments.
    let (root, shape) = unsafe { (read::<c_int>(root), shape::<A>(super::handle::<A, CommHandle>(comm))) };
    shape.peers > 0 && usize::try_from(root) == Ok(shape.rank)
}

/// C's array of strings or of such arrays, which ends in a null pointer.
pub struct List<T> {
    /// `None` if C is to get a null pointer.
    pointers: Option<Vec<Pointer>>,
    _items: Vec<T>,
}

impl<T> List<T> {
    fn new(items: Option<impl Iterator<Item = T>>, pointer: fn(&mut T) -> Pointer) -> Self {
        let mut items: Option<Vec<T>> = items.map(Iterator::collect);
        let pointers = items.as_mut().map(|items| items.iter_mut().map(pointer).chain([null_mut()]).collect());
        Self { pointers, _items: items.unwrap_or_default() }
    }

    pub fn pointer(&mut self) -> Pointer {
        self.pointers.as_mut().map_or(null_mut(), |pointers| pointers.as_mut_ptr().cast())
    }
}

/// One of the ways to make a [`Terminated`].
pub type Trim = unsafe fn(Pointer, Length) -> Terminated;

/// The strings at `place` that lie `step` strings apart.
unsafe fn every(step: usize, place: Pointer, length: Length, trim: Trim) -> impl Iterator<Item = Terminated> {
    // SAFETY: the caller takes no more than the program has given.
    (0..).map(move |index| unsafe { trim(place.wrapping_byte_add(index * step * length as usize), length) })
}

/// The first `count` strings of an array.
pub unsafe fn commands(place: Pointer, length: Length, count: c_int) -> List<Terminated> {
    // SAFETY: the program's own arguments.
    List::new(
        Some(unsafe { every(1, place, length, Terminated::new) }.take(count.max(0) as usize)),
        Terminated::pointer,
    )
}

/// A program's arguments end at a blank string.
unsafe fn until_blank(step: usize, place: Pointer, length: Length, trim: Trim) -> impl Iterator<Item = Terminated> {
    // SAFETY: the standard requires that string.
    unsafe { every(step, place, length, trim) }.take_while(|argument| argument.0 != [0])
}

/// The arguments of `MPI_Comm_spawn`.
pub unsafe fn arguments<A: Abi>(place: Pointer, length: Length, is_root: bool, trim: Trim) -> List<Terminated> {
    let is_given = is_root && !A::is_special(Special::NoArguments, place);
    // SAFETY: the program's own arguments.
    List::new(is_given.then(|| unsafe { until_blank(1, place, length, trim) }), Terminated::pointer)
}

/// The arguments of `count` commands, each of which has a row of the array.
pub unsafe fn rows_of_arguments<A: Abi>(
    place: Pointer,
    length: Length,
    count: c_int,
    trim: Trim,
) -> List<List<Terminated>> {
    let count = count.max(0) as usize;
    // SAFETY: the program's own arguments.
    let row =
        |index: usize| unsafe { until_blank(count, place.wrapping_byte_add(index * length as usize), length, trim) };
    let rows = (0..count).map(|index| List::new(Some(row(index)), Terminated::pointer));
    List::new((!A::is_special(Special::NoArguments, place)).then_some(rows), List::pointer)
}
