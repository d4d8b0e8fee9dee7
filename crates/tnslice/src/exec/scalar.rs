//! The types of number that a network may hold.

use std::fmt::{Debug, Display};
use std::ops::{Add, AddAssign, Mul, Sub};

use bytemuck::Pod;
use num_complex::Complex64;

/// `f64` or [`Complex64`]. A slice of either can be cast to `f64`s or bytes with `bytemuck`.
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
    /// The number with these parts. A real type drops the second.
    fn from_parts(real: f64, imaginary: f64) -> Self;

    /// The absolute value.
    fn magnitude(self) -> f64;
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
    /// The matrix product for this processor.
    fn gemm() -> Gemm<Self>;
}

impl Sealed for f64 {
    fn gemm() -> Gemm<Self> {
        gemm_f64::gemm::f64::get_gemm_fn()
    }
}

impl Sealed for Complex64 {
    fn gemm() -> Gemm<Self> {
        gemm_c64::gemm::f64::get_gemm_fn()
    }
}

impl Scalar for f64 {
    fn from_parts(real: f64, _: f64) -> Self {
        real
    }

    fn magnitude(self) -> f64 {
        self.abs()
    }
}

impl Scalar for Complex64 {
    fn from_parts(real: f64, imaginary: f64) -> Self {
        Self::new(real, imaginary)
    }

    fn magnitude(self) -> f64 {
        self.re.hypot(self.im)
    }
}
