//! The types whose values can travel.

use std::alloc;
use std::mem::offset_of;

use rankwire_datatype::Primitive;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Result;
use crate::data::shape::Shape;
use crate::error::refuse;

/// A type whose values can be sent: a number, `bool`, `char`, or an array, tuple or derived struct of such.
///
/// A struct travels as its fields in the order of their declaration, without padding, whatever its `repr`. So it
/// matches the C datatype that lists the same fields. A field marked `#[data(bytes)]` travels as its bytes, and may
/// be of any type that is `zerocopy`'s `IntoBytes` and `Immutable`, and `FromBytes` to be received.
///
/// ```
/// #[derive(Clone, Copy, rankwire::Data)]
/// struct Sample<T> {
///     channel: u8,
///     values: [T; 2],
///     #[data(bytes)]
///     serial: std::num::Wrapping<u32>,
/// }
/// assert_eq!(rankwire::packed_size::<Sample<f64>>(), 1 + 16 + 4);
/// ```
///
/// # Safety
/// Implement it only with the derive. A struct that derives it accepts any values in its fields, private ones too.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be sent", note = "a struct needs `#[derive(Data)]`")]
pub unsafe trait Data: Copy + Send + Sync + 'static {
    /// What one value is a [`Buffer`](crate::Buffer) of: an array's element, or else the type itself.
    type Item: Data;

    #[doc(hidden)]
    const SHAPE: Shape;
}

/// [`Data`] that is valid whatever bytes arrive. `bool` and `char` are not, nor is anything that holds one.
///
/// # Safety
/// Implement it only with the derive of [`Data`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be received",
    note = "some bytes are not a valid `bool` or `char`: receive a `u8` or a `u32`"
)]
pub unsafe trait Receivable: Data {}

/// The bytes that one `T` takes in a message. A type with none does not compile.
#[inline]
pub const fn packed_size<T: Data>() -> usize {
    const {
        assert!(T::SHAPE.packed_size > 0, "a type that holds no data cannot be counted or sent");
        T::SHAPE.packed_size
    }
}

/// `count` values of all zero bytes, to receive into. The count may come from another rank, so it may be absurd.
pub(crate) fn zeroed<T: Receivable>(count: usize) -> Result<Vec<T>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let size = packed_size::<T>();
    // SAFETY: neither the count nor the type's size is zero.
    let start = alloc::Layout::array::<T>(count).map(|layout| unsafe { alloc::alloc_zeroed(layout) });
    match start {
        // SAFETY: this is how a vector allocates, and zeros are a valid `T`.
        Ok(start) if !start.is_null() => Ok(unsafe { Vec::from_raw_parts(start.cast(), count, count) }),
        _ => refuse!(NoMem, "there is no memory for {count} items of {size} bytes"),
    }
}

/// A value of all zero bytes, to receive into.
#[inline]
pub(crate) fn zero<T: Receivable>() -> T {
    // SAFETY: any bytes are a valid `T`.
    unsafe { std::mem::zeroed() }
}

/// The stand-in for a field marked `#[data(bytes)]`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct AsBytes<T>(T);

// SAFETY: `IntoBytes` says that every byte is initialized, and `Immutable` that none changes while it is shared.
unsafe impl<T: IntoBytes + Immutable + Copy + Send + Sync + 'static> Data for AsBytes<T> {
    type Item = Self;
    const SHAPE: Shape = Shape::array(&Shape::primitive(Primitive::Byte), size_of::<T>());
}

// SAFETY: `FromBytes` says so.
unsafe impl<T: FromBytes> Receivable for AsBytes<T> where Self: Data {}

macro_rules! primitives {
    ($($type:ty => $primitive:ident),*) => {$(
        // SAFETY: `zerocopy` vouches for all of its bytes, and the shape is as long.
        unsafe impl Data for $type where AsBytes<$type>: Data {
            type Item = Self;
            const SHAPE: Shape = Shape::primitive(Primitive::$primitive);
        }
        const _: () = assert!(Primitive::$primitive.size() == size_of::<$type>());
    )*};
}

macro_rules! numbers {
    ($($type:ty => $primitive:ident),*) => {$(
        primitives!($type => $primitive);
        // SAFETY: `zerocopy` says so.
        unsafe impl Receivable for $type where $type: FromBytes {}
    )*};
}

primitives!(bool => CBool, char => UInt32);
numbers!(i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64, i128 => Integer16, isize => Long);
numbers!(u8 => UInt8, u16 => UInt16, u32 => UInt32, u64 => UInt64, u128 => Integer16, usize => UnsignedLong);
numbers!(f32 => Float, f64 => Double);

// SAFETY: an array is its elements, one after another.
unsafe impl<T: Data, const N: usize> Data for [T; N] {
    type Item = T;
    const SHAPE: Shape = Shape::array(&T::SHAPE, N);
}

// SAFETY: as above.
unsafe impl<T: Receivable, const N: usize> Receivable for [T; N] {}

macro_rules! tuples {
    ($(($($field:tt $type:ident),*))*) => {$(
        // SAFETY: the shape lists each field at its offset.
        unsafe impl<$($type: Data),*> Data for ($($type,)*) {
            type Item = Self;
            const SHAPE: Shape = Shape::structure::<Self>(&[$((offset_of!(Self, $field), $type::SHAPE)),*]);
        }
        // SAFETY: a tuple is valid if its fields are.
        unsafe impl<$($type: Receivable),*> Receivable for ($($type,)*) {}
    )*};
}

tuples!((0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D));
