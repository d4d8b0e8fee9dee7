//! Arguments that are passed by address, and must be converted on the way down or up.
//!
//! Each type here holds the converted copy that the layer below is given, and writes it back when it is dropped, which
//! is at the end of the call. Only what the layer below has written is written back, and a null pointer stays null.

use rankwire_abi::c_void;
use smallvec::SmallVec;
use std::ptr::null_mut;

pub type Pointer = *mut c_void;

/// Between a value as the program has it, and as the layer below does.
pub trait Conversion: Copy {
    type Outer: Copy;
    type Inner: Clone;

    fn inward(self, value: Self::Outer) -> Self::Inner;
    /// A value that the layer below never writes.
    fn unwritten() -> Self::Inner;
    /// Converts `value` to `place`, unless it is still [`Self::unwritten`].
    ///
    /// # Safety
    /// `place` is valid.
    unsafe fn write(self, value: &Self::Inner, place: *mut Self::Outer);
}

/// A conversion of plain values.
pub trait Plain: Copy {
    type Outer: Copy;
    type Inner: Copy + PartialEq;
    const UNWRITTEN: Self::Inner;

    fn down(self, value: Self::Outer) -> Self::Inner;
    fn up(self, value: Self::Inner) -> Self::Outer;
}

impl<C: Plain> Conversion for C {
    type Outer = C::Outer;
    type Inner = C::Inner;

    #[inline(always)]
    fn inward(self, value: C::Outer) -> C::Inner {
        self.down(value)
    }

    #[inline(always)]
    fn unwritten() -> C::Inner {
        C::UNWRITTEN
    }

    #[inline(always)]
    unsafe fn write(self, value: &C::Inner, place: *mut C::Outer) {
        if *value != C::UNWRITTEN {
            // SAFETY: the caller's promise.
            unsafe { place.write(self.up(*value)) };
        }
    }
}

/// One value that the call writes.
pub struct Output<C: Conversion> {
    conversion: C,
    place: *mut C::Outer,
    value: C::Inner,
}

impl<C: Conversion> Output<C> {
    /// # Safety
    /// Here and for the other types, `place` is null or valid until the result is dropped.
    #[inline(always)]
    pub unsafe fn new(conversion: C, place: Pointer) -> Self {
        Self { conversion, place: place.cast(), value: C::unwritten() }
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> Pointer {
        if self.place.is_null() { null_mut() } else { (&raw mut self.value).cast() }
    }
}

impl<C: Conversion> Drop for Output<C> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.place.is_null() {
            // SAFETY: the promise to `new`.
            unsafe { self.conversion.write(&self.value, self.place) };
        }
    }
}

/// One value that the call reads.
pub struct Input<C: Conversion>(Option<C::Inner>);

impl<C: Conversion> Input<C> {
    #[inline(always)]
    pub unsafe fn new(conversion: C, place: Pointer) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { place.cast::<C::Outer>().as_ref() }.map(|value| conversion.inward(*value)))
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> Pointer {
        self.0.as_mut().map_or(null_mut(), |value| (&raw mut *value).cast())
    }
}

/// One value that the call reads, and may change.
pub struct Update<C: Plain> {
    before: C::Inner,
    after: Output<C>,
}

impl<C: Plain> Update<C> {
    #[inline(always)]
    pub unsafe fn new(conversion: C, place: Pointer) -> Self {
        // SAFETY: the caller's promise.
        let before = unsafe { Input::new(conversion, place) }.0.unwrap_or(C::UNWRITTEN);
        Self { before, after: Output { conversion, place: place.cast(), value: before } }
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> Pointer {
        self.after.pointer()
    }
}

impl<C: Plain> Drop for Update<C> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.after.value == self.before {
            self.after.value = C::UNWRITTEN;
        }
    }
}

/// The copy of an array. One of a halo exchange's size needs no allocation.
pub struct Array<C: Conversion> {
    place: *mut C::Outer,
    values: SmallVec<[C::Inner; 16]>,
}

impl<C: Conversion> Array<C> {
    #[inline]
    fn with(place: Pointer, length: impl TryInto<usize>, value: impl Fn(*mut C::Outer) -> C::Inner) -> Self {
        let length = if place.is_null() { 0 } else { length.try_into().unwrap_or(0) };
        let mut array = Self { place: place.cast(), values: SmallVec::new() };
        array.values.extend((0..length).map(|index| value(array.place.wrapping_add(index))));
        array
    }

    /// An array that the call reads.
    #[inline(always)]
    pub unsafe fn new(conversion: C, place: Pointer, length: impl TryInto<usize>) -> Self {
        // SAFETY: the caller's promise.
        Self::with(place, length, |element| conversion.inward(unsafe { element.read() }))
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> Pointer {
        if self.place.is_null() { null_mut() } else { self.values.as_mut_ptr().cast() }
    }

    #[inline(always)]
    fn elements(&self) -> impl Iterator<Item = (&C::Inner, *mut C::Outer)> {
        self.values.iter().enumerate().map(|(index, value)| (value, self.place.wrapping_add(index)))
    }
}

/// An array that the call writes, or some of it.
pub struct Outputs<C: Conversion>(C, Array<C>);

impl<C: Conversion> Outputs<C> {
    #[inline(always)]
    pub unsafe fn new(conversion: C, place: Pointer, length: impl TryInto<usize>) -> Self {
        Self(conversion, Array::with(place, length, |_| C::unwritten()))
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> Pointer {
        self.1.pointer()
    }
}

impl<C: Conversion> Drop for Outputs<C> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the promise to `new`.
        self.1.elements().for_each(|(value, place)| unsafe { self.0.write(value, place) });
    }
}

/// A conversion of handles.
pub trait OfHandles: Plain {
    fn null() -> Self::Inner;
}

/// An array of requests, which the call reads and may set to null.
pub struct Requests<C: OfHandles>(C, Array<C>);

impl<C: OfHandles> Requests<C> {
    #[inline(always)]
    pub unsafe fn new(conversion: C, place: Pointer, length: impl TryInto<usize>) -> Self {
        // SAFETY: the caller's promise.
        Self(conversion, unsafe { Array::new(conversion, place, length) })
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> Pointer {
        self.1.pointer()
    }
}

impl<C: OfHandles> Drop for Requests<C> {
    #[inline]
    fn drop(&mut self) {
        let (inner, outer) = (C::null(), self.0.up(C::null()));
        // SAFETY: the promise to `new`.
        self.1.elements().filter(|(value, _)| **value == inner).for_each(|(_, place)| unsafe { place.write(outer) });
    }
}
