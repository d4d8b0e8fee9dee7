//! The predefined datatypes, as one table.

use core::ffi::{c_char, c_long};

use Class::*;

/// How a predefined type's bytes are read, and so which reductions it has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Signed,
    Unsigned,
    /// C's and C++'s, whose true value is 1.
    Bool,
    /// Fortran's, whose true value depends on the compiler.
    Logical,
    Real,
    Complex,
    LongDouble,
    LongComplex,
    Byte,
    /// Wide characters and packed data, which have no arithmetic.
    Opaque,
    /// A value and its index.
    Pair(Primitive, Primitive),
}

/// What kind of number a predefined type's bytes are. Reals and the parts of complex numbers are IEEE 754's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say all")]
pub enum Number {
    Signed,
    Unsigned,
    Real,
    Complex,
}

const WORD: usize = size_of::<isize>();
const LONG: usize = size_of::<c_long>();
const CHAR: Class = if c_char::MIN == 0 { Unsigned } else { Signed };

macro_rules! primitives {
    ($($variant:ident, $name:literal, $class:expr, $size:expr, $external32:expr;)*) => {
        /// A predefined datatype that holds data. Fortran's have gfortran's sizes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum Primitive {
            $(#[doc = concat!("`", $name, "`.")] $variant,)*
        }

        impl Primitive {
            /// Every predefined type; `ALL[p as usize]` is `p`.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in C, such as `MPI_INT`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The packed size in bytes: a pair's padding is left out.
            #[inline]
    pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }

            /// The size in bytes in the external32 representation.
            pub const fn external32_size(self) -> usize {
                match self { $(Self::$variant => $external32,)* }
            }

            #[inline]
            pub(crate) const fn class(self) -> Class {
                match self { $(Self::$variant => $class,)* }
            }
        }
    };
}

// Variant, name, class, size, size in external32.
primitives! {
    Aint, "MPI_AINT", Signed, WORD, 8;
    Count, "MPI_COUNT", Signed, 8, 8;
    Offset, "MPI_OFFSET", Signed, 8, 8;
    Packed, "MPI_PACKED", Opaque, 1, 1;
    Short, "MPI_SHORT", Signed, 2, 2;
    Int, "MPI_INT", Signed, 4, 4;
    Long, "MPI_LONG", Signed, LONG, 4;
    LongLong, "MPI_LONG_LONG", Signed, 8, 8;
    UnsignedShort, "MPI_UNSIGNED_SHORT", Unsigned, 2, 2;
    Unsigned, "MPI_UNSIGNED", Unsigned, 4, 4;
    UnsignedLong, "MPI_UNSIGNED_LONG", Unsigned, LONG, 4;
    UnsignedLongLong, "MPI_UNSIGNED_LONG_LONG", Unsigned, 8, 8;
    Float, "MPI_FLOAT", Real, 4, 4;
    CFloatComplex, "MPI_C_COMPLEX", Complex, 8, 8;
    CxxFloatComplex, "MPI_CXX_FLOAT_COMPLEX", Complex, 8, 8;
    Double, "MPI_DOUBLE", Real, 8, 8;
    CDoubleComplex, "MPI_C_DOUBLE_COMPLEX", Complex, 16, 16;
    CxxDoubleComplex, "MPI_CXX_DOUBLE_COMPLEX", Complex, 16, 16;
    Logical, "MPI_LOGICAL", Logical, 4, 4;
    Integer, "MPI_INTEGER", Signed, 4, 4;
    Real, "MPI_REAL", Real, 4, 4;
    Complex, "MPI_COMPLEX", Complex, 8, 8;
    DoublePrecision, "MPI_DOUBLE_PRECISION", Real, 8, 8;
    DoubleComplex, "MPI_DOUBLE_COMPLEX", Complex, 16, 16;
    Character, "MPI_CHARACTER", Unsigned, 1, 1;
    LongDouble, "MPI_LONG_DOUBLE", LongDouble, 16, 16;
    CLongDoubleComplex, "MPI_C_LONG_DOUBLE_COMPLEX", LongComplex, 32, 32;
    CxxLongDoubleComplex, "MPI_CXX_LONG_DOUBLE_COMPLEX", LongComplex, 32, 32;
    FloatInt, "MPI_FLOAT_INT", Pair(Self::Float, Self::Int), 8, 8;
    DoubleInt, "MPI_DOUBLE_INT", Pair(Self::Double, Self::Int), 12, 12;
    LongInt, "MPI_LONG_INT", Pair(Self::Long, Self::Int), LONG + 4, 8;
    TwoInt, "MPI_2INT", Pair(Self::Int, Self::Int), 8, 8;
    ShortInt, "MPI_SHORT_INT", Pair(Self::Short, Self::Int), 6, 6;
    LongDoubleInt, "MPI_LONG_DOUBLE_INT", Pair(Self::LongDouble, Self::Int), 20, 20;
    TwoReal, "MPI_2REAL", Pair(Self::Real, Self::Real), 8, 8;
    TwoDoublePrecision, "MPI_2DOUBLE_PRECISION", Pair(Self::DoublePrecision, Self::DoublePrecision), 16, 16;
    TwoInteger, "MPI_2INTEGER", Pair(Self::Integer, Self::Integer), 8, 8;
    CBool, "MPI_C_BOOL", Bool, 1, 1;
    CxxBool, "MPI_CXX_BOOL", Bool, 1, 1;
    WChar, "MPI_WCHAR", Opaque, 4, 2;
    Char, "MPI_CHAR", CHAR, 1, 1;
    SignedChar, "MPI_SIGNED_CHAR", Signed, 1, 1;
    UnsignedChar, "MPI_UNSIGNED_CHAR", Unsigned, 1, 1;
    Byte, "MPI_BYTE", Byte, 1, 1;
    Int8, "MPI_INT8_T", Signed, 1, 1;
    UInt8, "MPI_UINT8_T", Unsigned, 1, 1;
    Int16, "MPI_INT16_T", Signed, 2, 2;
    UInt16, "MPI_UINT16_T", Unsigned, 2, 2;
    Int32, "MPI_INT32_T", Signed, 4, 4;
    UInt32, "MPI_UINT32_T", Unsigned, 4, 4;
    Int64, "MPI_INT64_T", Signed, 8, 8;
    UInt64, "MPI_UINT64_T", Unsigned, 8, 8;
    Logical1, "MPI_LOGICAL1", Logical, 1, 1;
    Logical2, "MPI_LOGICAL2", Logical, 2, 2;
    Logical4, "MPI_LOGICAL4", Logical, 4, 4;
    Logical8, "MPI_LOGICAL8", Logical, 8, 8;
    Logical16, "MPI_LOGICAL16", Logical, 16, 16;
    Integer1, "MPI_INTEGER1", Signed, 1, 1;
    Integer2, "MPI_INTEGER2", Signed, 2, 2;
    Integer4, "MPI_INTEGER4", Signed, 4, 4;
    Integer8, "MPI_INTEGER8", Signed, 8, 8;
    Integer16, "MPI_INTEGER16", Signed, 16, 16;
    Real2, "MPI_REAL2", Real, 2, 2;
    Real4, "MPI_REAL4", Real, 4, 4;
    Real8, "MPI_REAL8", Real, 8, 8;
    Real16, "MPI_REAL16", Real, 16, 16;
    Complex4, "MPI_COMPLEX4", Complex, 4, 4;
    Complex8, "MPI_COMPLEX8", Complex, 8, 8;
    Complex16, "MPI_COMPLEX16", Complex, 16, 16;
    Complex32, "MPI_COMPLEX32", Complex, 32, 32;
    TwoComplex, "MPI_2COMPLEX", Pair(Self::Complex, Self::Complex), 16, 16;
    TwoDoubleComplex, "MPI_2DOUBLE_COMPLEX", Pair(Self::DoubleComplex, Self::DoubleComplex), 32, 32;
}

impl Primitive {
    /// Whether it is an integer of any language, on which a sum wraps.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.class(), Signed | Unsigned)
    }

    /// Whether it is an integer, a logical or a byte: those that a compare-and-swap takes.
    #[inline]
    pub const fn is_discrete(self) -> bool {
        self.is_integer() || matches!(self.class(), Bool | Logical | Byte)
    }

    /// How its bytes are computed with. Fortran's logicals, wide characters, pairs and `long double` have no such kind.
    pub const fn number(self) -> Option<Number> {
        match self.class() {
            Signed => Some(Number::Signed),
            Unsigned | Bool | Byte => Some(Number::Unsigned),
            Real => Some(Number::Real),
            Complex => Some(Number::Complex),
            Logical | LongDouble | LongComplex | Opaque | Pair(..) => None,
        }
    }

    /// The types of the value and of the index, if this is a pair, such as `MinLoc` and `MaxLoc` take.
    #[inline]
    pub const fn pair(self) -> Option<(Self, Self)> {
        match self.class() {
            Pair(value, index) => Some((value, index)),
            _ => None,
        }
    }

    /// The alignment in bytes that C gives it.
    pub const fn alignment(self) -> usize {
        match self.class() {
            Pair(value, index) if value.size() > index.size() => value.alignment(),
            Pair(_, index) => index.alignment(),
            _ => self.scalar_size(),
        }
    }

    /// The size of one number: half of a complex type.
    pub(crate) const fn scalar_size(self) -> usize {
        match self.class() {
            Complex | LongComplex => self.size() / 2,
            _ => self.size(),
        }
    }
}
