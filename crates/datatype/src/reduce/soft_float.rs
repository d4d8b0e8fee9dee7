//! IEEE half and quadruple precision, for which stable Rust has no types.

use core::cmp::Ordering;

use rustc_apfloat::{Float, ieee};

use super::arithmetic::{Number, Real};

macro_rules! soft_floats {
    ($($name:ident($bits:ty) = $format:ty;)*) => {$(
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name($bits);

        impl $name {
            fn decoded(self) -> $format {
                <$format>::from_bits(self.0.into())
            }

            fn encoding(value: $format) -> Self {
                Self(value.to_bits() as $bits)
            }
        }

        impl Number for $name {
            fn plus(self, other: Self) -> Self { Self::encoding((self.decoded() + other.decoded()).value) }
            fn times(self, other: Self) -> Self { Self::encoding((self.decoded() * other.decoded()).value) }
        }

        impl Real for $name {
            fn minus(self, other: Self) -> Self { Self::encoding((self.decoded() - other.decoded()).value) }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool { self.decoded() == other.decoded() }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> { self.decoded().partial_cmp(&other.decoded()) }
        }
    )*};
}

soft_floats! {
    Half(u16) = ieee::Half;
    Quad(u128) = ieee::Quad;
}
