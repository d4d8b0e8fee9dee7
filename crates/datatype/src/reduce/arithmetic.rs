//! What each operation does to two values.

use core::ops;

/// An operation on values of `T`.
pub(super) trait Combine<T> {
    fn combine(left: T, right: T) -> T;
}

pub(super) trait Number: Copy {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

pub(super) trait Real: Number {
    fn minus(self, other: Self) -> Self;
}

pub(super) trait Ordered: Copy + PartialOrd {}

impl<T: Copy + PartialOrd> Ordered for T {}

pub(super) trait Integer:
    Copy + Eq + From<bool> + ops::BitAnd<Output = Self> + ops::BitOr<Output = Self> + ops::BitXor<Output = Self>
{
    #[inline(always)]
    fn is_true(self) -> bool {
        self != false.into()
    }

    /// Fortran's compilers differ in `.TRUE.`: gfortran's is 1 and Intel's is -1. So a result takes it from the operands.
    #[inline(always)]
    fn logical(is_true: bool, left: Self, right: Self) -> Self {
        if is_true { left | right } else { false.into() }
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Integer for $integer {}

        impl Number for $integer {
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
        }
    )*};
}

integers!(u8, u16, u32, u64, u128);

macro_rules! reals {
    ($($real:ty),*) => {$(
        impl Number for $real {
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self + other }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self * other }
        }

        impl Real for $real {
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self - other }
        }
    )*};
}

reals!(f32, f64);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T> {
    real: T,
    imaginary: T,
}

impl<T: Real> Number for Complex<T> {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self { real: self.real.plus(other.real), imaginary: self.imaginary.plus(other.imaginary) }
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self {
            real: self.real.times(other.real).minus(self.imaginary.times(other.imaginary)),
            imaginary: self.real.times(other.imaginary).plus(self.imaginary.times(other.real)),
        }
    }
}

/// A value and its index as they are packed: with no padding.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Located<V: Copy, I: Copy> {
    value: V,
    index: I,
}

impl<V: Ordered, I: Ordered> Located<V, I> {
    #[inline(always)]
    fn or(self, other: Self, better: impl Fn(&V, &V) -> bool) -> Self {
        let (Self { value, index }, Self { value: other_value, index: other_index }) = (self, other);
        if better(&value, &other_value) | ((value == other_value) & (index < other_index)) { self } else { other }
    }
}

macro_rules! operations {
    ($($name:ident<$($parameter:ident: $bound:ident),*>($left:ident, $right:ident: $type:ty) = $result:expr;)*) => {$(
        pub(super) struct $name;

        impl<$($parameter: $bound),*> Combine<$type> for $name {
            #[inline(always)]
            fn combine($left: $type, $right: $type) -> $type {
                $result
            }
        }
    )*};
}

operations! {
    Sum<T: Number>(left, right: T) = left.plus(right);
    Product<T: Number>(left, right: T) = left.times(right);
    Min<T: Ordered>(left, right: T) = if left < right { left } else { right };
    Max<T: Ordered>(left, right: T) = if left > right { left } else { right };
    BitAnd<T: Integer>(left, right: T) = left & right;
    BitOr<T: Integer>(left, right: T) = left | right;
    BitXor<T: Integer>(left, right: T) = left ^ right;
    LogicalAnd<T: Integer>(left, right: T) = (left.is_true() & right.is_true()).into();
    LogicalOr<T: Integer>(left, right: T) = (left.is_true() | right.is_true()).into();
    LogicalXor<T: Integer>(left, right: T) = (left.is_true() ^ right.is_true()).into();
    FortranAnd<T: Integer>(left, right: T) = T::logical(left.is_true() & right.is_true(), left, right);
    FortranXor<T: Integer>(left, right: T) = T::logical(left.is_true() ^ right.is_true(), left, right);
    MinLoc<V: Ordered, I: Ordered>(left, right: Located<V, I>) = left.or(right, V::lt);
    MaxLoc<V: Ordered, I: Ordered>(left, right: Located<V, I>) = left.or(right, V::gt);
}
