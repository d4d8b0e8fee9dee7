//! The types whose values can travel.

use std::marker::PhantomData;
use std::mem::offset_of;
use std::{alloc, slice};

use rankwire_datatype::Primitive;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Result;
use crate::data::shape::Shape;
use crate::data::staging::{Deliver, deliver};
use crate::error::refuse;

/// A type whose values can be sent: a number, `bool`, `char`, `PhantomData`, a derived enum with no fields, or an array,
/// tuple, `Option` or derived struct of such. Features add the numbers of `num-complex` and `half`.
///
/// A struct travels as its fields in the order of their declaration, without padding, whatever its `repr`. So it
/// matches the C datatype that lists the same fields. A field marked `#[data(bytes)]` travels as its bytes, and may
/// be of any type that is `zerocopy`'s `IntoBytes` and `Immutable`, and `FromBytes` to be received. With the feature
/// `bytemuck`, `#[data(pod)]` does the same for a type that is `Pod`.
///
/// An enum travels as its discriminant, which is an `i32` unless its `repr` names another integer. An `Option` travels as
/// a `bool` and then its value, or zeros.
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
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data, so it cannot be an item of a message",
    note = "items are numbers, `bool`, `char`, arrays, tuples, `Option`s, and your types with `#[derive(Clone, Copy, Data)]`",
    note = "what owns memory, as a `String` or a `Vec` does, goes by the `_serialized` calls of the feature `serde`"
)]
pub unsafe trait Data: Copy + Send + Sync + 'static {
    /// What one value is a [`Buffer`](crate::Buffer) of: an array's element, or else the type itself.
    type Item: Data;

    #[doc(hidden)]
    const SHAPE: Shape;

    /// Appends its packed form.
    #[doc(hidden)]
    fn __pack(value: &Self, into: &mut Vec<u8>) {
        const { assert!(Self::SHAPE.dense) };
        // SAFETY: all bytes of a dense type are data.
        into.extend_from_slice(unsafe { slice::from_raw_parts((&raw const *value).cast(), size_of::<Self>()) });
    }
}

/// [`Data`] that can be received, which is all but a struct with a `#[data(bytes)]` field that is not `FromBytes`.
///
/// A type with invalid values, such as `bool`, `char`, an enum or an `Option`, is received into a copy and checked. If an
/// item is invalid, the call gives an error and leaves the buffer as it was. Such a type does not compile as the item
/// of a window, a partitioned receive or a GPU's buffer, which are written in place.
///
/// # Safety
/// Implement it only with the derive of [`Data`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not plain data that can be received",
    note = "items are numbers, `bool`, `char`, arrays, tuples, `Option`s, and your types with `#[derive(Clone, Copy, Data)]`",
    note = "what owns memory, as a `String` or a `Vec` does, goes by the `_serialized` calls of the feature `serde`",
    note = "a field marked `#[data(bytes)]` must be `zerocopy::FromBytes`"
)]
pub unsafe trait Receivable: Data {
    /// That of [`Data::Item`].
    #[doc(hidden)]
    const __DELIVER_ITEMS: Deliver = deliver::<Self>;

    /// Some valid value, to receive into.
    #[doc(hidden)]
    fn __blank() -> Self {
        const { assert!(Self::SHAPE.takes_any_bytes) };
        // SAFETY: any bytes are valid.
        unsafe { std::mem::zeroed() }
    }

    /// Takes a packed value from the front, if that is valid.
    #[doc(hidden)]
    fn __unpack(from: &mut &[u8]) -> Option<Self> {
        const { assert!(Self::SHAPE.dense && Self::SHAPE.takes_any_bytes) };
        // SAFETY: the packed form is the value, and any bytes are valid.
        from.split_off(..size_of::<Self>()).map(|bytes| unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
    }
}

/// The same as [`Receivable`], as the argument of a call that reduces a single value.
#[diagnostic::on_unimplemented(
    message = "this call reduces one plain value, and `{Self}` is not one",
    note = "to reduce a `Vec` or a slice item by item, pass `&mut` to it to `all_reduce_in_place`, or use `op::reduce` or `op::scan`",
    note = "to combine whole values that own memory, use `all_reduce_serialized` of the feature `serde`",
    note = "a struct of numbers needs `#[derive(Clone, Copy, Data)]`"
)]
pub trait SingleValue: Receivable {}

#[diagnostic::do_not_recommend]
impl<T: Receivable> SingleValue for T {}

/// The same as [`Data`], as a field of a struct that derives it.
#[diagnostic::on_unimplemented(
    message = "a struct with a field of type `{Self}` cannot derive `Data`",
    label = "this is not plain data",
    note = "if it owns memory, as a `String` or a `Vec` does, derive `serde`'s traits instead and use the `_serialized` calls",
    note = "a field of another crate's type can travel as its bytes, with `#[data(bytes)]` or `#[data(pod)]`"
)]
pub trait Field: Data {}

#[diagnostic::do_not_recommend]
impl<T: Data> Field for T {}

/// Does not compile unless any bytes are a valid `T`. It guards the memory that is written with no check.
#[inline(always)]
pub(crate) fn require_any_bytes<T: Data>() {
    const {
        assert!(
            T::SHAPE.takes_any_bytes,
            "a window, a partitioned receive or a GPU's buffer cannot hold a `bool`, `char`, enum or `Option`: use integers"
        );
    }
}

/// Does not compile unless a `T` can be sent from its own memory.
#[inline(always)]
pub(crate) fn require_known_layout<T: Data>() {
    const {
        assert!(
            T::SHAPE.has_known_layout,
            "a partitioned send or a GPU's buffer cannot hold an enum or `Option`: use integers"
        );
    }
}

/// The bytes that one `T` takes in a message. A type with none does not compile.
#[inline]
pub const fn packed_size<T: Data>() -> usize {
    const {
        assert!(T::SHAPE.packed_size > 0, "a type that holds no data cannot be counted or sent");
        T::SHAPE.packed_size
    }
}

/// `count` values to receive into. The count may come from another rank, so it may be absurd.
pub(crate) fn blanks<T: Receivable>(count: usize) -> Result<Vec<T>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let size = packed_size::<T>();
    if !T::SHAPE.takes_any_bytes {
        let mut items = Vec::new();
        if items.try_reserve_exact(count).is_err() {
            refuse!(NoMem, "there is no memory for {count} items of {size} bytes");
        }
        items.resize(count, T::__blank());
        return Ok(items);
    }
    // SAFETY: neither the count nor the type's size is zero.
    let start = alloc::Layout::array::<T>(count).map(|layout| unsafe { alloc::alloc_zeroed(layout) });
    match start {
        // SAFETY: this is how a vector allocates, and zeros are a valid `T`.
        Ok(start) if !start.is_null() => Ok(unsafe { Vec::from_raw_parts(start.cast(), count, count) }),
        _ => refuse!(NoMem, "there is no memory for {count} items of {size} bytes"),
    }
}

/// A value to receive into.
#[inline]
pub(crate) fn blank<T: Receivable>() -> T {
    // SAFETY: any bytes are a valid `T`.
    if T::SHAPE.takes_any_bytes { unsafe { std::mem::zeroed() } } else { T::__blank() }
}

/// The stand-in for a field marked `#[data(bytes)]`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct AsBytes<T>(pub T);

// SAFETY: `IntoBytes` says that every byte is initialized, and `Immutable` that none changes while it is shared.
unsafe impl<T: IntoBytes + Immutable + Copy + Send + Sync + 'static> Data for AsBytes<T> {
    type Item = Self;
    const SHAPE: Shape = Shape::bytes::<T>();
}

// SAFETY: `FromBytes` says so.
unsafe impl<T: FromBytes> Receivable for AsBytes<T> where Self: Data {}

macro_rules! numbers {
    ($($type:ty => $primitive:ident),*) => {$(
        // SAFETY: `zerocopy` vouches for all of its bytes, and the shape is as long.
        unsafe impl Data for $type where AsBytes<$type>: Data {
            type Item = Self;
            const SHAPE: Shape = Shape::primitive(Primitive::$primitive);
        }
        const _: () = assert!(Primitive::$primitive.size() == size_of::<$type>());
        // SAFETY: `zerocopy` says so.
        unsafe impl Receivable for $type where $type: FromBytes {}
    )*};
}

numbers!(i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64, i128 => Integer16, isize => Long);
numbers!(u8 => UInt8, u16 => UInt16, u32 => UInt32, u64 => UInt64, u128 => Integer16, usize => UnsignedLong);
numbers!(f32 => Float, f64 => Double);

macro_rules! checked {
    ($($type:ty => $primitive:ident as $number:ty),*) => {$(
        // SAFETY: it lies in memory as that number does.
        unsafe impl Data for $type {
            type Item = Self;
            const SHAPE: Shape = Shape::primitive(Primitive::$primitive).checked();
        }
        // SAFETY: its shape says that it is checked.
        unsafe impl Receivable for $type {
            fn __blank() -> Self {
                Self::default()
            }

            fn __unpack(from: &mut &[u8]) -> Option<Self> {
                <$number>::__unpack(from)?.try_into().ok()
            }
        }
    )*};
}

checked!(bool => CBool as u8, char => UInt32 as u32);

// SAFETY: it has no bytes.
unsafe impl<T: ?Sized + Send + Sync + 'static> Data for PhantomData<T> {
    type Item = Self;
    const SHAPE: Shape = Shape::structure::<Self>(&[]);
}

// SAFETY: as above.
unsafe impl<T: ?Sized + Send + Sync + 'static> Receivable for PhantomData<T> {}

// SAFETY: its shape says that only its packed form is known.
unsafe impl<T: Data> Data for Option<T> {
    type Item = Self;
    const SHAPE: Shape = <(bool, T)>::SHAPE.standing_for::<Self>();

    fn __pack(value: &Self, into: &mut Vec<u8>) {
        into.push(value.is_some().into());
        match value {
            Some(value) => T::__pack(value, into),
            None => into.resize(into.len() + T::SHAPE.packed_size, 0),
        }
    }
}

// SAFETY: as above.
unsafe impl<T: Receivable> Receivable for Option<T> {
    fn __blank() -> Self {
        None
    }

    fn __unpack(from: &mut &[u8]) -> Option<Self> {
        if bool::__unpack(from)? {
            T::__unpack(from).map(Some)
        } else {
            from.split_off(..T::SHAPE.packed_size).map(|_| None)
        }
    }
}

// SAFETY: an array is its elements, one after another.
unsafe impl<T: Data, const N: usize> Data for [T; N] {
    type Item = T;
    const SHAPE: Shape = Shape::array(&T::SHAPE, N);

    fn __pack(value: &Self, into: &mut Vec<u8>) {
        value.iter().for_each(|element| T::__pack(element, into));
    }
}

// SAFETY: as above.
unsafe impl<T: Receivable, const N: usize> Receivable for [T; N] {
    const __DELIVER_ITEMS: Deliver = deliver::<T>;

    fn __blank() -> Self {
        [T::__blank(); N]
    }

    fn __unpack(from: &mut &[u8]) -> Option<Self> {
        let mut array = Self::__blank();
        for element in &mut array {
            *element = T::__unpack(from)?;
        }
        Some(array)
    }
}

macro_rules! tuples {
    ($(($($field:tt $type:ident),*))*) => {$(
        // SAFETY: the shape lists each field at its offset.
        unsafe impl<$($type: Data),*> Data for ($($type,)*) {
            type Item = Self;
            const SHAPE: Shape = Shape::structure::<Self>(&[$((offset_of!(Self, $field), $type::SHAPE)),*]);

            fn __pack(value: &Self, into: &mut Vec<u8>) {
                $($type::__pack(&value.$field, into);)*
            }
        }
        // SAFETY: a tuple is valid if its fields are.
        unsafe impl<$($type: Receivable),*> Receivable for ($($type,)*) {
            fn __blank() -> Self {
                ($($type::__blank(),)*)
            }

            fn __unpack(from: &mut &[u8]) -> Option<Self> {
                Some(($($type::__unpack(from)?,)*))
            }
        }
    )*};
}

tuples!((0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D));
