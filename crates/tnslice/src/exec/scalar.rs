//! The types of number that a network may hold.

use std::fmt::{Debug, Display};
use std::ops::{Add, AddAssign, Mul, Sub};

use bytemuck::Pod;
use num_complex::{Complex32, Complex64};

/// `f32`, `f64`, [`Complex32`] or [`Complex64`]. A slice of any can be cast to its parts or to bytes with `bytemuck`.
pub trait Scalar:
    Sealed
    + Pod
    + Debug
    + Display
    + PartialEq
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + AddAssign
{
    /// The same kind of number in double precision, in which slices and other long sums are added up.
    type Double: Scalar<Double = Self::Double>;

    /// The real numbers in one: 1 or 2.
    const PARTS: usize;

    /// Whether the parts are `f32`s.
    const IS_SINGLE: bool = size_of::<Self>() < size_of::<Self::Double>();

    /// The nearest number to one with these parts. A real type drops the second.
    fn from_parts(real: f64, imaginary: f64) -> Self;

    /// The real and the imaginary part.
    fn parts(self) -> [f64; 2];

    /// The nearest number of another type.
    #[inline(always)]
    fn cast<U: Scalar>(self) -> U {
        let [real, imaginary] = self.parts();
        U::from_parts(real, imaginary)
    }

    /// The absolute value.
    fn magnitude(self) -> f64 {
        let [real, imaginary] = self.parts();
        if Self::PARTS == 1 { real.abs() } else { real.hypot(imaginary) }
    }
}

/// Rows, columns and depth; then the result, whether to add to it, and the two factors, each with its column and row
/// strides; then the weights of the old result and of the product, and which of the three to conjugate.
type Gemm<T> = unsafe fn(
    usize,
    usize,
    usize,
    *mut T,
    isize,
    isize,
    bool,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    T,
    bool,
    bool,
    bool,
    gemm_common::Parallelism,
);

pub trait Sealed: Sized {
    /// The type of its parts.
    type Real: Scalar;

    /// The matrix product for this processor.
    fn gemm() -> Gemm<Self>;
}

macro_rules! scalars {
    ($real:ty, $real_gemm:path, $complex:ty, $complex_gemm:path) => {
        impl Sealed for $real {
            type Real = $real;

            fn gemm() -> Gemm<Self> {
                $real_gemm()
            }
        }

        impl Scalar for $real {
            type Double = f64;
            const PARTS: usize = 1;

            #[inline(always)]
            fn from_parts(real: f64, _: f64) -> Self {
                real as $real
            }

            #[inline(always)]
            fn parts(self) -> [f64; 2] {
                [self.into(), 0.0]
            }
        }

        impl Sealed for $complex {
            type Real = $real;

            fn gemm() -> Gemm<Self> {
                $complex_gemm()
            }
        }

        impl Scalar for $complex {
            type Double = Complex64;
            const PARTS: usize = 2;

            #[inline(always)]
            fn from_parts(real: f64, imaginary: f64) -> Self {
                Self::new(real as $real, imaginary as $real)
            }

            #[inline(always)]
            fn parts(self) -> [f64; 2] {
                [self.re.into(), self.im.into()]
            }
        }
    };
}

scalars!(f32, gemm_f32::gemm::f32::get_gemm_fn, Complex32, gemm_c32::gemm::f32::get_gemm_fn);
scalars!(f64, gemm_f64::gemm::f64::get_gemm_fn, Complex64, gemm_c64::gemm::f64::get_gemm_fn);
