//! What tells one ABI from another, and the conversions that follow from it.

use crate::fortran::{Terminated, Trim};
pub use crate::generated::vocabulary::{Constants, Meaning};
use rankwire_abi::extensions::ObjectKind;
use rankwire_abi::*;

/// A handle as C passes it.
pub trait Word: Copy + PartialEq + 'static {
    /// No function returns this handle.
    const UNWRITTEN: Self;

    fn from_integer(integer: c_int) -> Self;
    fn integer(self) -> c_int;
}

macro_rules! words {
    ($($type:ty),*) => {$(
        impl Word for $type {
            const UNWRITTEN: Self = !0;

            #[inline(always)]
            fn from_integer(integer: c_int) -> Self {
                integer as Self
            }

            #[inline(always)]
            fn integer(self) -> c_int {
                self as c_int
            }
        }
    )*};
}

words!(c_int, u64);

/// A type of handle that Fortran has too.
pub trait Kind: Handle {
    /// MPICH's files are pointers, and its other handles are integers.
    type InMpich: Word;

    /// `MPI_Comm_toint` and its like.
    fn toint(self) -> c_int;
    /// `MPI_Comm_fromint` and its like.
    fn fromint(integer: c_int) -> Self;
}

macro_rules! kinds {
    ($($handle:ident $name:literal $in_mpich:ty),* $(,)?) => {$(
        impl Kind for $handle {
            type InMpich = $in_mpich;

            #[inline(always)]
            fn toint(self) -> c_int {
                // SAFETY: it takes any handle.
                unsafe { call!(concat!("rankwire_MPI_", $name, "_toint") => c_int, $handle = self) }
            }

            #[inline(always)]
            fn fromint(integer: c_int) -> Self {
                // SAFETY: it takes any integer.
                unsafe { call!(concat!("rankwire_MPI_", $name, "_fromint") => $handle, c_int = integer) }
            }
        }
    )*};
}

kinds! {
    CommHandle "Comm" c_int, DatatypeHandle "Type" c_int, ErrhandlerHandle "Errhandler" c_int, FileHandle "File" u64,
    GroupHandle "Group" c_int, InfoHandle "Info" c_int, MessageHandle "Message" c_int, OpHandle "Op" c_int,
    RequestHandle "Request" c_int, SessionHandle "Session" c_int, WinHandle "Win" c_int,
}

/// A type of handle whose objects have attributes or error handlers.
pub trait Object: Kind {
    const KIND: ObjectKind;
}

macro_rules! objects {
    ($($handle:ident $kind:ident),*) => {$(
        impl Object for $handle {
            const KIND: ObjectKind = ObjectKind::$kind;
        }
    )*};
}

objects!(CommHandle Comm, DatatypeHandle Datatype, WinHandle Win, FileHandle File, SessionHandle Session);

/// The arguments that Fortran passes as the address of a variable of the library's.
#[derive(Clone, Copy)]
pub enum Special {
    Bottom,
    InPlace,
    BufferAutomatic,
    /// For one status or for many.
    StatusIgnore,
    ErrcodesIgnore,
    Unweighted,
    WeightsEmpty,
    /// `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
    NoArguments,
    NoConversion,
}

/// What is generated from an ABI's table.
pub trait Tables: Constants + 'static {
    /// The standard's handle for the integer of a predefined one, given the [`Handle::TYPE_INDEX`] of its type.
    fn predefined_handle(type_index: usize, integer: c_int) -> Option<u64>;
    /// The way back.
    fn predefined_integer(handle: u64) -> Option<c_int>;
    /// The special values of `meaning`: the standard's, and this ABI's. Of several matches the first counts.
    fn values(meaning: Meaning) -> &'static [(c_int, c_int)];
    fn is_special(special: Special, address: *mut c_void) -> bool;
}

/// How an ABI's C and Fortran handles relate to each other and to the standard's.
pub trait Abi: Tables + Sized {
    /// How `mpi_f08` passes on an argument of a spawned program. The standard drops its leading blanks, but MPICH's
    /// module keeps them, and programs written with that expect it.
    const TRIM_F08_ARGUMENT: Trim = Terminated::with_indent;

    type Word<H: Kind>: Word;

    fn to_standard<H: Kind>(handle: Self::Word<H>) -> H;
    fn from_standard<H: Kind>(handle: H) -> Self::Word<H>;

    /// `MPI_Comm_f2c` and its like.
    #[inline]
    fn from_fortran<H: Kind>(integer: c_int) -> Self::Word<H> {
        Self::from_standard(Self::handle_of::<H>(integer))
    }

    /// `MPI_Comm_c2f` and its like.
    #[inline]
    fn to_fortran<H: Kind>(handle: Self::Word<H>) -> c_int {
        Self::integer_of(Self::to_standard::<H>(handle))
    }

    /// The standard's handle for Fortran's.
    #[inline]
    fn handle_of<H: Kind>(integer: c_int) -> H {
        if integer >= FIRST_INTEGER_HANDLE {
            return H::fromint(integer);
        }
        Self::predefined_handle(H::TYPE_INDEX, integer).map_or(H::invalid(integer), H::from_bits)
    }

    /// Fortran's handle for the standard's. One that this ABI lacks becomes the null handle.
    #[inline]
    fn integer_of<H: Kind>(handle: H) -> c_int {
        if handle.to_bits() >= PREDEFINED_HANDLES {
            return handle.toint();
        }
        let null = || Self::predefined_integer(H::PREDEFINED[0].0.to_bits());
        Self::predefined_integer(handle.to_bits()).or_else(null).unwrap_or_default()
    }

    /// The standard's value for one of this ABI.
    #[inline(always)]
    fn value_to_standard(meaning: Meaning, value: c_int) -> c_int {
        match meaning {
            Meaning::Error if value > Self::ERR_LASTCODE as c_int => {
                (value - Self::ERR_LASTCODE as c_int).saturating_add(ERR_LASTCODE)
            }
            _ if is_ordinary(meaning, value) => value,
            _ => convert(meaning, value, Self::values(meaning).iter().map(|&(standard, own)| (own, standard))),
        }
    }

    /// This ABI's value for one of the standard.
    #[inline(always)]
    fn value_from_standard(meaning: Meaning, value: c_int) -> c_int {
        match meaning {
            _ if is_ordinary(meaning, value) => value,
            Meaning::Error if value > ERR_LASTCODE => {
                (value - ERR_LASTCODE).saturating_add(Self::ERR_LASTCODE as c_int)
            }
            _ => convert(meaning, value, Self::values(meaning).iter().copied()),
        }
    }

    /// This ABI's error code for one of the standard.
    #[inline(always)]
    fn code(code: c_int) -> c_int {
        Self::value_from_standard(Meaning::Error, code)
    }
}

/// Whether it is one of the common values that every ABI spells alike.
#[inline(always)]
fn is_ordinary(meaning: Meaning, value: c_int) -> bool {
    match meaning {
        Meaning::Rank | Meaning::Tag => value >= 0,
        Meaning::Error | Meaning::Assertion => value == 0,
        _ => false,
    }
}

/// Means nothing in any ABI.
const MEANINGLESS: c_int = c_int::MIN + 1;

/// A value with no special meaning stays as it is, unless it would gain one.
#[inline]
fn convert(meaning: Meaning, value: c_int, mut pairs: impl Iterator<Item = (c_int, c_int)> + Clone) -> c_int {
    if meaning.is_flags() {
        let set = pairs.filter(|(from, _)| value & from != 0);
        let (known, converted) = set.fold((0, 0), |(known, converted), (from, to)| (known | from, converted | to));
        return if known == value { converted } else { MEANINGLESS };
    }
    match pairs.clone().find(|&(from, _)| from == value) {
        Some((_, to)) => to,
        None if pairs.any(|(_, to)| to == value) => MEANINGLESS,
        None => value,
    }
}
