//! Handles, special addresses, and the integers that Fortran counts or stores in its own way.

use super::read;
use crate::abi::{Abi, Kind, Special, Word};
use crate::arguments::{OfHandles, Plain, Pointer};
use crate::c::conversion;
use rankwire_abi::*;
use std::ptr::{null_mut, without_provenance_mut};

/// C's handle for the one at `argument`.
#[inline(always)]
pub unsafe fn handle<A: Abi, H: Kind>(argument: Pointer) -> A::Word<H> {
    // SAFETY: the program's own argument.
    A::from_fortran::<H>(unsafe { read(argument) })
}

conversion!(Handles<A, H>);

impl<A: Abi, H: Kind> Plain for Handles<A, H> {
    type Outer = c_int;
    type Inner = A::Word<H>;
    const UNWRITTEN: A::Word<H> = Word::UNWRITTEN;

    #[inline(always)]
    fn down(self, integer: c_int) -> A::Word<H> {
        A::from_fortran::<H>(integer)
    }

    #[inline(always)]
    fn up(self, handle: A::Word<H>) -> c_int {
        A::to_fortran::<H>(handle)
    }
}

impl<A: Abi, H: Kind> OfHandles for Handles<A, H> {
    #[inline(always)]
    fn null() -> A::Word<H> {
        A::from_standard(H::PREDEFINED[0].0)
    }
}

/// `address`, or C's `constant` if that is the variable that Fortran has for it.
#[inline(always)]
fn replace<A: Abi>(address: Pointer, special: Special, constant: isize) -> Pointer {
    if A::is_special(special, address) { without_provenance_mut(constant.cast_unsigned()) } else { address }
}

#[inline(always)]
pub fn convert_buffer<A: Abi>(address: Pointer) -> Pointer {
    if A::is_special(Special::Bottom, address) {
        null_mut()
    } else {
        replace::<A>(address, Special::InPlace, A::IN_PLACE)
    }
}

pub fn convert_attached<A: Abi>(address: Pointer) -> Pointer {
    replace::<A>(address, Special::BufferAutomatic, A::BUFFER_AUTOMATIC)
}

#[inline(always)]
pub fn convert_status<A: Abi>(address: Pointer) -> Pointer {
    replace::<A>(address, Special::StatusIgnore, A::STATUS_IGNORE)
}

pub fn convert_errcodes<A: Abi>(address: Pointer) -> Pointer {
    replace::<A>(address, Special::ErrcodesIgnore, A::ERRCODES_IGNORE)
}

pub fn convert_weights<A: Abi>(address: Pointer) -> Pointer {
    replace::<A>(replace::<A>(address, Special::Unweighted, A::UNWEIGHTED), Special::WeightsEmpty, A::WEIGHTS_EMPTY)
}

/// Declares a conversion of integers by its two directions.
macro_rules! integers {
    ($(#[$doc:meta])* $name:ident: $inner:ty, |$outer:ident| $down:expr, |$value:ident| $up:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name;

        impl Plain for $name {
            type Outer = c_int;
            type Inner = $inner;
            const UNWRITTEN: $inner = <$inner>::MIN;

            #[inline(always)]
            fn down(self, $outer: c_int) -> $inner {
                $down
            }

            #[inline(always)]
            fn up(self, $value: $inner) -> c_int {
                $up
            }
        }
    };
}

integers! {
    /// A place in an array, which Fortran counts from 1.
    Index: c_int, |index| index - 1, |index| if index == UNDEFINED { index } else { index + 1 }
}

integers! {
    /// An address or a distance in MPI-1's calls. Its low half serves to compute distances.
    Narrow: i64, |distance| distance.into(), |distance| distance as c_int
}

integers! {
    /// The room for a string, or the room that it needs. C counts the terminator, but 0 asks for the length alone.
    Room: c_int, |room| if room > 0 { room.saturating_add(1) } else { room }, |room| room - 1
}
