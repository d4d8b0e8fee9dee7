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
    /// Each predefined handle: the [`Handle::TYPE_INDEX`] of its type, its integer, and the standard's handle. Of several
    /// rows for one of the standard's, the first counts.
    const HANDLES: &[(usize, c_int, u16)];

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
    #[inline(always)]
    fn from_fortran<H: Kind>(integer: c_int) -> Self::Word<H> {
        Self::from_standard(Self::handle_of::<H>(integer))
    }

    /// `MPI_Comm_c2f` and its like.
    #[inline(always)]
    fn to_fortran<H: Kind>(handle: Self::Word<H>) -> c_int {
        Self::integer_of(Self::to_standard::<H>(handle))
    }

    /// The standard's handle for Fortran's.
    #[inline(always)]
    fn handle_of<H: Kind>(integer: c_int) -> H {
        match const { &by_integer(Self::HANDLES, H::TYPE_INDEX) }[place_of(integer)] {
            (key, handle) if key == integer => H::from_bits(handle.into()),
            _ if integer >= FIRST_INTEGER_HANDLE => H::fromint(integer),
            _ => H::invalid(integer),
        }
    }

    /// Fortran's handle for the standard's. One that this ABI lacks becomes the null handle.
    #[inline(always)]
    fn integer_of<H: Kind>(handle: H) -> c_int {
        let integers = const { &by_handle(Self::HANDLES, H::TYPE_INDEX) };
        integers.get(handle.to_bits() as usize).copied().unwrap_or_else(|| handle.toint())
    }

    /// The standard's value for one of this ABI.
    #[inline(always)]
    fn value_to_standard(meaning: Meaning, value: c_int) -> c_int {
        if is_ordinary(meaning, value) { value } else { convert::<Self, true>(meaning, value) }
    }

    /// This ABI's value for one of the standard.
    #[inline(always)]
    fn value_from_standard(meaning: Meaning, value: c_int) -> c_int {
        if is_ordinary(meaning, value) { value } else { convert::<Self, false>(meaning, value) }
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

/// A value with no special meaning stays as it is, unless it would gain one. This is kept out of line, so that the
/// common path takes no branch.
#[cold]
#[inline(never)]
fn convert<A: Tables, const TO_STANDARD: bool>(meaning: Meaning, value: c_int) -> c_int {
    let directed = |&(standard, own): &(c_int, c_int)| if TO_STANDARD { (own, standard) } else { (standard, own) };
    let (mut pairs, (from_last, to_last)) =
        (A::values(meaning).iter().map(directed), directed(&(ERR_LASTCODE, A::ERR_LASTCODE as c_int)));
    if meaning.is_flags() {
        let set = pairs.filter(|(from, _)| value & from != 0);
        let (known, converted) = set.fold((0, 0), |(known, converted), (from, to)| (known | from, converted | to));
        return if known == value { converted } else { MEANINGLESS };
    }
    match pairs.clone().find(|&(from, _)| from == value) {
        Some((_, to)) => to,
        // The program's own codes follow the last predefined one.
        None if matches!(meaning, Meaning::Error) && value > from_last => (value - from_last).saturating_add(to_last),
        None if pairs.any(|(_, to)| to == value) => MEANINGLESS,
        None => value,
    }
}

const PLACES: usize = 512;

/// The predefined handles of one type differ in their two highest bits or their seven lowest.
#[inline(always)]
const fn place_of(integer: c_int) -> usize {
    integer.cast_unsigned().rotate_left(2) as usize % PLACES
}

/// The integers of one type with their handles. A free place has the integer of another place.
const fn by_integer(mut rows: &[(usize, c_int, u16)], type_index: usize) -> [(c_int, u16); PLACES] {
    const FREE: (c_int, u16) = (-1, 0);
    let mut table = [FREE; PLACES];
    table[place_of(FREE.0)].0 = 0;
    while let &[(kind, integer, handle), ref rest @ ..] = rows {
        if kind == type_index {
            let place = &mut table[place_of(integer)];
            assert!(place.1 == 0 || place.0 == integer, "two handles have the same place");
            *place = (integer, handle);
        }
        rows = rest;
    }
    table
}

/// Above every predefined handle of the standard.
pub const HANDLES_END: usize = 0x300;

/// The integers of one type, by the standard's handle. The type's first row is its null handle.
const fn by_handle(rows: &[(usize, c_int, u16)], type_index: usize) -> [c_int; HANDLES_END] {
    let mut first = 0;
    while first < rows.len() && rows[first].0 != type_index {
        first += 1;
    }
    let (mut table, mut rows) = ([if first < rows.len() { rows[first].1 } else { 0 }; HANDLES_END], rows);
    while let &[ref rest @ .., (kind, integer, handle)] = rows {
        if kind == type_index {
            table[handle as usize] = integer;
        }
        rows = rest;
    }
    table
}
