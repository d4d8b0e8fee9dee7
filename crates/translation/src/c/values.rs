//! Handles, constants, special addresses and strings.

use crate::abi::{Abi, Kind, Meaning};
use crate::arguments::{OfHandles, Plain, Pointer};
use crate::engine::EXTENSIONS;
use rankwire_abi::extensions::Shape;
use rankwire_abi::*;
use std::marker::PhantomData;
use std::ptr::{null_mut, without_provenance_mut};

/// Declares a conversion that holds nothing but its parameters, and perhaps one value. Deriving `Copy` would ask it of
/// the parameters too.
macro_rules! conversion {
    ($(#[$doc:meta])* $name:ident<$($parameter:ident),*>) => {
        conversion!($(#[$doc])* $name<$($parameter),*>(()));

        impl<$($parameter),*> $name<$($parameter),*> {
            pub const NEW: Self = Self((), std::marker::PhantomData);
        }
    };
    ($(#[$doc:meta])* $name:ident<$($parameter:ident),*>($value:ty)) => {
        $(#[$doc])*
        pub struct $name<$($parameter),*>($value, std::marker::PhantomData<($($parameter,)*)>);

        impl<$($parameter),*> Copy for $name<$($parameter),*> {}

        impl<$($parameter),*> Clone for $name<$($parameter),*> {
            fn clone(&self) -> Self {
                *self
            }
        }
    };
}
pub(crate) use conversion;

conversion!(Handles<A, H>);

impl<A: Abi, H: Kind> Plain for Handles<A, H> {
    type Outer = A::Word<H>;
    type Inner = u64;
    const UNWRITTEN: u64 = u64::MAX;

    #[inline(always)]
    fn down(self, handle: A::Word<H>) -> u64 {
        A::to_standard::<H>(handle).to_bits()
    }

    #[inline(always)]
    fn up(self, bits: u64) -> A::Word<H> {
        A::from_standard(H::from_bits(bits))
    }
}

impl<A: Abi, H: Kind> OfHandles for Handles<A, H> {
    #[inline(always)]
    fn null() -> u64 {
        H::PREDEFINED[0].0.to_bits()
    }
}

conversion! {
    /// Integers with special values.
    Values<A>(Meaning)
}

impl<A> Values<A> {
    #[inline(always)]
    pub fn of(meaning: Meaning) -> Self {
        Self(meaning, PhantomData)
    }
}

impl<A: Abi> Plain for Values<A> {
    type Outer = c_int;
    type Inner = c_int;
    const UNWRITTEN: c_int = c_int::MIN;

    #[inline(always)]
    fn down(self, value: c_int) -> c_int {
        A::value_to_standard(self.0, value)
    }

    #[inline(always)]
    fn up(self, value: c_int) -> c_int {
        A::value_from_standard(self.0, value)
    }
}

/// `address`, or the standard's constant if it is the ABI's.
#[inline(always)]
fn replace(address: Pointer, own: isize, standard: usize) -> Pointer {
    if address.addr() == own.cast_unsigned() { without_provenance_mut(standard) } else { address }
}

#[inline(always)]
pub fn convert_buffer<A: Abi>(address: Pointer) -> Pointer {
    replace(address, A::IN_PLACE, IN_PLACE)
}

pub fn convert_weights<A: Abi>(address: Pointer) -> Pointer {
    replace(replace(address, A::UNWEIGHTED, UNWEIGHTED), A::WEIGHTS_EMPTY, WEIGHTS_EMPTY)
}

pub fn convert_pvar_handle<A: Abi>(handle: Pointer) -> Pointer {
    replace(handle, A::T_PVAR_ALL_HANDLES, T_PVAR_ALL_HANDLES.0 as usize)
}

/// The displacement of a file's view. The standard's special value is a mistake in the other ABIs.
pub fn convert_displacement<A: Abi>(bytes: i64) -> i64 {
    match bytes {
        _ if bytes == A::DISPLACEMENT_CURRENT as i64 => DISPLACEMENT_CURRENT,
        DISPLACEMENT_CURRENT => A::DISPLACEMENT_CURRENT as i64,
        _ => bytes,
    }
}

conversion! {
    /// The address of a buffer for buffered sends.
    Attached<A>
}

impl<A: Abi> Plain for Attached<A> {
    type Outer = Pointer;
    type Inner = Pointer;
    const UNWRITTEN: Pointer = without_provenance_mut(usize::MAX);

    fn down(self, address: Pointer) -> Pointer {
        replace(address, A::BUFFER_AUTOMATIC, BUFFER_AUTOMATIC)
    }

    fn up(self, address: Pointer) -> Pointer {
        replace(address, BUFFER_AUTOMATIC.cast_signed(), A::BUFFER_AUTOMATIC.cast_unsigned())
    }
}

/// The numbers that give the lengths of arrays in a call on `comm`.
pub fn shape<A: Abi>(comm: A::Word<CommHandle>) -> Shape {
    (EXTENSIONS.shape)(A::to_standard(comm))
}

/// A string that the call writes, for which the program has less room than the standard ABI would give it.
pub struct Text {
    place: *mut u8,
    room: usize,
    written: Vec<u8>,
}

impl Text {
    /// # Safety
    /// `place` is null or valid for `room` bytes until the result is dropped.
    pub unsafe fn new(place: Pointer, room: isize, standard_room: c_int) -> Self {
        Self { place: place.cast(), room: room.cast_unsigned(), written: vec![u8::MAX; standard_room as usize] }
    }

    pub fn pointer(&mut self) -> Pointer {
        if self.place.is_null() { null_mut() } else { self.written.as_mut_ptr().cast() }
    }
}

impl Drop for Text {
    fn drop(&mut self) {
        let Some(length) = self.written.iter().position(|&byte| byte == 0) else { return };
        let length = length.min(self.room - 1);
        self.written[length] = 0;
        // SAFETY: the promise to `new`. Nothing was written if `place` is null.
        unsafe { self.place.copy_from_nonoverlapping(self.written.as_ptr(), length + 1) };
    }
}

/// The length of a [`Text`] with this much room.
#[derive(Clone, Copy)]
pub struct Length(pub isize);

impl Plain for Length {
    type Outer = c_int;
    type Inner = c_int;
    const UNWRITTEN: c_int = c_int::MIN;

    fn down(self, length: c_int) -> c_int {
        length
    }

    fn up(self, length: c_int) -> c_int {
        length.min(self.0 as c_int - 1)
    }
}
