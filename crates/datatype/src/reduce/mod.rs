//! The predefined reductions: which operation is allowed on which type, and the kernel that does it.
#![allow(unsafe_code)]

mod arithmetic;
mod elementwise;
mod soft_float;
#[cfg(target_arch = "x86_64")]
mod x87;

use core::ffi::c_long;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use arithmetic::{Complex, Integer, Located, Number, Ordered};
use elementwise::{Function, function};
// As Linux on 64-bit Arm has it.
#[cfg(not(target_arch = "x86_64"))]
use soft_float::Quad as LongDouble;
use soft_float::{Half, Quad};
#[cfg(target_arch = "x86_64")]
use x87::LongDouble;

use crate::Primitive;
use crate::primitive::Class;

/// A predefined operation on a left and a right operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// `MPI_SUM`. Integers wrap.
    Sum,
    /// `MPI_PROD`. Integers wrap.
    Product,
    /// `MPI_MIN`. If either operand is a NaN, the right one.
    Min,
    /// `MPI_MAX`. If either operand is a NaN, the right one.
    Max,
    /// `MPI_BAND`.
    BitAnd,
    /// `MPI_BOR`.
    BitOr,
    /// `MPI_BXOR`.
    BitXor,
    /// `MPI_LAND`: 1 or 0. On Fortran's logicals, this and the next two keep the operands' value for true.
    LogicalAnd,
    /// `MPI_LOR`: 1 or 0.
    LogicalOr,
    /// `MPI_LXOR`: 1 or 0.
    LogicalXor,
    /// `MPI_MINLOC`: the pair with the lesser value, and of equal ones the lesser index.
    MinLoc,
    /// `MPI_MAXLOC`: the pair with the greater value, and of equal ones the lesser index.
    MaxLoc,
    /// `MPI_REPLACE`: the right operand.
    Replace,
    /// `MPI_NO_OP`: the left operand.
    NoOp,
}

impl Operation {
    /// Every predefined operation; `ALL[o as usize]` is `o`.
    pub const ALL: &[Self] = {
        use Operation::*;
        &[
            Sum, Product, Min, Max, BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor, MinLoc, MaxLoc, Replace,
            NoOp,
        ]
    };
}

/// An operation on one predefined type, compiled for this processor.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    function: Function,
    /// The element's size in the low half, then a byte each for the operation and the primitive. A copy of separate fields
    /// would have to wait for their stores.
    facts: u64,
}

impl Kernel {
    /// The kernel of `operation` on `primitive`, or `None` where the two do not go together.
    ///
    /// As in MPICH, `MPI_CHAR`, `MPI_CHARACTER` and every integer have all the operations of C's integers.
    #[inline]
    pub fn new(operation: Operation, primitive: Primitive) -> Option<Self> {
        /// What [`select`] has given, or null.
        static SELECTED: [[AtomicPtr<()>; Primitive::ALL.len()]; Operation::ALL.len()] =
            [const { [const { AtomicPtr::new(core::ptr::null_mut()) }; _] }; _];
        let selected = &SELECTED[operation as usize][primitive as usize];
        // SAFETY: only a `Function` is stored there, and null is the `None` of one.
        let known = unsafe { core::mem::transmute::<*mut (), Option<Function>>(selected.load(Relaxed)) };
        let function =
            known.or_else(|| select(operation, primitive).inspect(|&it| selected.store(it as *mut (), Relaxed)))?;
        Some(Self { function, facts: primitive.size() as u64 | (operation as u64) << 32 | (primitive as u64) << 40 })
    }

    /// What it does.
    #[inline]
    pub fn operation(&self) -> Operation {
        Operation::ALL[usize::from((self.facts >> 32) as u8)]
    }

    /// What it does that to.
    #[inline]
    pub fn primitive(&self) -> Primitive {
        Primitive::ALL[(self.facts >> 40) as usize]
    }

    /// The packed size of one element in bytes: at most 32.
    #[inline]
    pub fn element_size(&self) -> usize {
        self.facts as u32 as usize
    }

    /// Sets `out[i]` to `left[i] op right[i]` for the packed elements in `bytes`. Nothing needs to be aligned.
    ///
    /// # Safety
    /// `bytes` is a multiple of the element size, and all three are valid for so many. `out` and each operand are the
    /// same bytes or share none.
    #[inline]
    pub unsafe fn apply(&self, left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
        // SAFETY: the function has the same contract, and was chosen for this processor.
        unsafe { (self.function)(left, right, out, bytes) }
    }

    /// Sets `left[i]` to `left[i] op right[i]`.
    ///
    /// # Panics
    /// If the slices differ in length or do not hold whole elements.
    pub fn apply_slice(&self, left: &mut [u8], right: &[u8]) {
        let (bytes, size) = (left.len(), self.element_size());
        assert!(
            bytes == right.len() && bytes.is_multiple_of(size),
            "operands of {bytes} and {} bytes are not equally many elements of {size}",
            right.len()
        );
        let left = left.as_mut_ptr();
        // SAFETY: the lengths were checked, and the borrows keep the operands apart.
        unsafe { self.apply(left, right.as_ptr(), left, bytes) }
    }
}

/// Calls `$select` with the type among `$types` that has `$size` bytes.
macro_rules! by_size {
    ($select:ident($operation:expr), $size:expr, $($types:ty),*) => {
        match $size {
            $(size if size == size_of::<$types>() => $select::<$types>($operation),)*
            _ => None,
        }
    };
}

#[cold]
#[inline(never)]
fn select(operation: Operation, primitive: Primitive) -> Option<Function> {
    use Class::{Bool, Byte, Logical, Real, Signed, Unsigned};
    use Operation::*;
    let size = primitive.size();
    // But for their order, signed integers behave as unsigned ones.
    match (operation, primitive.class()) {
        (Replace, _) => Some(elementwise::keep_right),
        (NoOp, _) => Some(elementwise::keep_left),
        (Sum | Product, Signed | Unsigned) => by_size!(number(operation), size, u8, u16, u32, u64, u128),
        (Sum | Product, Real) => by_size!(number(operation), size, f64, f32, Quad, Half),
        (Sum | Product, Class::Complex) => {
            by_size!(number(operation), size, Complex<f64>, Complex<f32>, Complex<Quad>, Complex<Half>)
        }
        (Min | Max, Signed) => by_size!(ordered(operation), size, i8, i16, i32, i64, i128),
        (Min | Max, Unsigned) => by_size!(ordered(operation), size, u8, u16, u32, u64),
        (Min | Max, Real) => by_size!(ordered(operation), size, f64, f32, Quad, Half),
        (BitAnd | BitOr | BitXor, Signed | Unsigned | Byte) => bitwise::<u8>(operation),
        (LogicalAnd | LogicalOr | LogicalXor, Signed | Unsigned | Bool) => {
            by_size!(logical(operation), size, u8, u16, u32, u64, u128)
        }
        (_, Logical) => by_size!(fortran_logical(operation), size, u8, u16, u32, u64, u128),
        (MinLoc | MaxLoc, _) => match primitive {
            Primitive::FloatInt => located::<f32, i32>(operation),
            Primitive::DoubleInt => located::<f64, i32>(operation),
            Primitive::LongInt => located::<c_long, i32>(operation),
            Primitive::ShortInt => located::<i16, i32>(operation),
            Primitive::TwoInt | Primitive::TwoInteger => located::<i32, i32>(operation),
            Primitive::TwoReal => located::<f32, f32>(operation),
            Primitive::TwoDoublePrecision => located::<f64, f64>(operation),
            Primitive::LongDoubleInt => located::<LongDouble, i32>(operation),
            _ => None,
        },
        (_, Class::LongDouble) => number::<LongDouble>(operation).or_else(|| ordered::<LongDouble>(operation)),
        (_, Class::LongComplex) => number::<Complex<LongDouble>>(operation),
        _ => None,
    }
}

fn number<T: Number>(operation: Operation) -> Option<Function> {
    match operation {
        Operation::Sum => Some(function::<T, arithmetic::Sum>()),
        Operation::Product => Some(function::<T, arithmetic::Product>()),
        _ => None,
    }
}

fn ordered<T: Ordered>(operation: Operation) -> Option<Function> {
    match operation {
        Operation::Min => Some(function::<T, arithmetic::Min>()),
        Operation::Max => Some(function::<T, arithmetic::Max>()),
        _ => None,
    }
}

fn bitwise<T: Integer>(operation: Operation) -> Option<Function> {
    match operation {
        Operation::BitAnd => Some(function::<T, arithmetic::BitAnd>()),
        Operation::BitOr => Some(function::<T, arithmetic::BitOr>()),
        Operation::BitXor => Some(function::<T, arithmetic::BitXor>()),
        _ => None,
    }
}

fn logical<T: Integer>(operation: Operation) -> Option<Function> {
    match operation {
        Operation::LogicalAnd => Some(function::<T, arithmetic::LogicalAnd>()),
        Operation::LogicalOr => Some(function::<T, arithmetic::LogicalOr>()),
        Operation::LogicalXor => Some(function::<T, arithmetic::LogicalXor>()),
        _ => None,
    }
}

fn fortran_logical<T: Integer>(operation: Operation) -> Option<Function> {
    match operation {
        Operation::LogicalAnd => Some(function::<T, arithmetic::FortranAnd>()),
        Operation::LogicalOr => bitwise::<u8>(Operation::BitOr),
        Operation::LogicalXor => Some(function::<T, arithmetic::FortranXor>()),
        _ => None,
    }
}

fn located<V: Ordered, I: Ordered>(operation: Operation) -> Option<Function> {
    match operation {
        Operation::MinLoc => Some(function::<Located<V, I>, arithmetic::MinLoc>()),
        Operation::MaxLoc => Some(function::<Located<V, I>, arithmetic::MaxLoc>()),
        _ => None,
    }
}
