//! How a reduction combines two items: the predefined ways, and closures.
//!
//! The predefined ones work on the types listed for each, and elementwise on arrays of those.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::slice;
use std::sync::LazyLock;

use rankwire_datatype::{Datatype, Kernel, Operation, Primitive};
use rankwire_engine::Reduction;

use crate::data::shape::datatype;
use crate::data::types::blank;
use crate::{Receivable, abort, packed_size};

pub(crate) mod sealed {
    /// What the engine needs of a reducer.
    #[derive(Clone)]
    pub struct Combiner {
        pub(crate) reduction: rankwire_engine::Reduction,
        pub(crate) commutative: bool,
        pub(crate) is_closure: bool,
    }

    pub trait Reducer {}
    pub trait Accumulator<T> {}
}
use sealed::Combiner;

/// A way to combine two `T`: one of this module's.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot reduce items of `{T}`",
    note = "`reduce::Custom` makes a reducer of a closure"
)]
pub trait Reducer<T>: sealed::Reducer {
    #[doc(hidden)]
    fn combiner(&self) -> Combiner;
}

/// A way to update a `T` in a [window](crate::Epoch::accumulate): a predefined reducer, or [`Replace`].
#[diagnostic::on_unimplemented(message = "`{Self}` cannot update items of `{T}` in a window")]
pub trait Accumulator<T>: sealed::Accumulator<T> {
    #[doc(hidden)]
    const OPERATION: Operation;
    #[doc(hidden)]
    const PRIMITIVE: Primitive;
}

/// In a window, the new number in place of the old.
#[derive(Clone, Copy, Debug)]
pub struct Replace;

impl<T> sealed::Accumulator<T> for Replace where Sum: Accumulator<T> {}

impl<T> Accumulator<T> for Replace
where
    Sum: Accumulator<T>,
{
    const OPERATION: Operation = Operation::Replace;
    const PRIMITIVE: Primitive = <Sum as Accumulator<T>>::PRIMITIVE;
}

#[inline]
fn predefined(operation: Operation, primitive: Primitive) -> Combiner {
    let kernel = Kernel::new(operation, primitive).expect("only pairs that have a kernel are reducers");
    Combiner { reduction: Reduction::predefined(kernel), commutative: true, is_closure: false }
}

macro_rules! reducers {
    ($($(#[$doc:meta])* $name:ident: $($family:ident)*;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl sealed::Reducer for $name {}

        impl<T, const N: usize> Reducer<[T; N]> for $name where Self: Reducer<T> {
            #[inline]
            fn combiner(&self) -> Combiner {
                <Self as Reducer<T>>::combiner(self)
            }
        }

        impl<T, const N: usize> sealed::Accumulator<[T; N]> for $name where Self: Accumulator<T> {}

        impl<T, const N: usize> Accumulator<[T; N]> for $name where Self: Accumulator<T> {
            const OPERATION: Operation = Operation::$name;
            const PRIMITIVE: Primitive = <Self as Accumulator<T>>::PRIMITIVE;
        }

        $(family!($name, $family);)*
    )*};
}

macro_rules! family {
    ($name:ident, integers) => {
        family!($name; i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64, isize => Long);
        family!($name; u8 => UInt8, u16 => UInt16, u32 => UInt32, u64 => UInt64, usize => UnsignedLong);
    };
    ($name:ident, wide) => { family!($name; i128 => Integer16, u128 => Integer16); };
    ($name:ident, floats) => {
        family!($name; f32 => Float, f64 => Double);
        #[cfg(feature = "half")]
        family!($name; half::f16 => Real2);
    };
    ($name:ident, complex) => {
        #[cfg(feature = "num-complex")]
        family!($name; num_complex::Complex<f32> => Complex8, num_complex::Complex<f64> => Complex16);
        #[cfg(all(feature = "num-complex", feature = "half"))]
        family!($name; num_complex::Complex<half::f16> => Complex4);
    };
    ($name:ident, truth) => { family!($name; bool => CBool); };
    ($name:ident, pairs) => {
        family!($name; (f32, i32) => FloatInt, (f64, i32) => DoubleInt);
        family!($name; (i16, i32) => ShortInt, (i32, i32) => TwoInt);
        #[cfg(target_pointer_width = "64")]
        family!($name; (i64, i32) => LongInt);
    };
    ($name:ident; $($type:ty => $primitive:ident),*) => {$(
        impl sealed::Accumulator<$type> for $name {}

        impl Accumulator<$type> for $name {
            const OPERATION: Operation = Operation::$name;
            const PRIMITIVE: Primitive = Primitive::$primitive;
        }

        impl Reducer<$type> for $name {
            #[inline]
            fn combiner(&self) -> Combiner {
                const { assert!(Primitive::$primitive.size() == packed_size::<$type>()) };
                predefined(Operation::$name, Primitive::$primitive)
            }
        }
    )*};
}

reducers! {
    /// The sum of numbers. Integers wrap.
    Sum: integers wide floats complex;
    /// The product of numbers. Integers wrap.
    Product: integers wide floats complex;
    /// The least of numbers of up to 64 bits.
    Min: integers floats;
    /// The greatest of numbers of up to 64 bits.
    Max: integers floats;
    /// `&` of integers.
    BitAnd: integers wide;
    /// `|` of integers.
    BitOr: integers wide;
    /// `^` of integers.
    BitXor: integers wide;
    /// Whether all `bool`s are true, or all integers of up to 64 bits other than 0.
    LogicalAnd: integers truth;
    /// Whether any is.
    LogicalOr: integers truth;
    /// Whether an odd number are.
    LogicalXor: integers truth;
    /// Of pairs of a value and a `usize` or `i32` index, the one with the least value, and of equal ones the least index.
    MinLoc: pairs;
    /// Of pairs of a value and a `usize` or `i32` index, the one with the greatest value, and of equal ones the least index.
    MaxLoc: pairs;
}

/// For the types that MPI has no operation for. A window cannot be updated with these.
macro_rules! computed {
    ($($name:ident for $type:ty: $combine:expr;)*) => {$(
        impl Reducer<$type> for $name {
            fn combiner(&self) -> Combiner {
                static REDUCER: LazyLock<Custom<$type>> = LazyLock::new(|| Custom::commutative($combine));
                REDUCER.combiner()
            }
        }
    )*};
}

macro_rules! located {
    ($($value:ty),*) => {$(
        computed! {
            MinLoc for ($value, usize): |left, right| if left < right { left } else { right };
            MaxLoc for ($value, usize): |left: ($value, usize), right| if (right.0, left.1) < (left.0, right.1) { left } else { right };
        }
    )*};
}

located!(f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

#[cfg(feature = "half")]
computed! {
    Sum for half::bf16: |left, right| left + right;
    Product for half::bf16: |left, right| left * right;
    Min for half::bf16: |left, right| if left < right { left } else { right };
    Max for half::bf16: |left, right| if left > right { left } else { right };
}

/// A closure as a reducer. It must be associative, and may call MPI. Clones are cheap.
///
/// If it panics the job ends, since the other ranks cannot be given a result.
pub struct Custom<T> {
    combiner: Combiner,
    item: PhantomData<fn(T) -> T>,
}

impl<T: Receivable> Custom<T> {
    /// A reducer whose operands may be swapped, which allows faster algorithms.
    pub fn commutative(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::new(combine, true)
    }

    /// A reducer whose left operand always comes from lower ranks than its right one.
    pub fn ordered(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::new(combine, false)
    }

    fn new(combine: impl Fn(T, T) -> T + Send + Sync + 'static, commutative: bool) -> Self {
        // The engine hands over packed items, so that the padding of a result never lands in a message.
        let (size, item) = (packed_size::<T>(), datatype::<T>());
        let packed = Datatype::contiguous(size, datatype::<u8>()).expect("it is no larger than `T`");
        let reduction = Reduction::user(packed, move |left, right, count| {
            let combine_all = || {
                for offset in (0..count * size).step_by(size) {
                    // SAFETY: the engine gives two separate arrays of `count` packed items.
                    unsafe {
                        let (left, right) = (left.add(offset), right.add(offset));
                        match (load(left, item), load(right, item)) {
                            (Some(one), Some(other)) => store(combine(one, other), right, item),
                            // An invalid operand becomes the result, which is refused where it is delivered.
                            (None, _) => right.copy_from(left, size),
                            (_, None) => {}
                        }
                    }
                }
            };
            if panic::catch_unwind(AssertUnwindSafe(combine_all)).is_err() {
                abort(crate::runtime::lifecycle::PANIC_STATUS, "the closure of a reduction panicked");
            }
        });
        Self { combiner: Combiner { reduction, commutative, is_closure: true }, item: PhantomData }
    }
}

/// # Safety
/// `packed` holds one packed `T`, whose datatype is `item`.
#[inline]
unsafe fn load<T: Receivable>(packed: *const u8, item: &Datatype) -> Option<T> {
    if !T::SHAPE.takes_any_bytes {
        // SAFETY: passed on to the caller.
        return T::__unpack(&mut unsafe { slice::from_raw_parts(packed, packed_size::<T>()) });
    }
    if T::SHAPE.dense {
        // SAFETY: the packed form is the value, and any bytes are valid.
        return Some(unsafe { packed.cast::<T>().read_unaligned() });
    }
    let mut value = blank::<T>();
    // SAFETY: the datatype stays inside the value.
    unsafe { item.unpack((&raw mut value).cast(), 0, slice::from_raw_parts(packed, packed_size::<T>())) };
    Some(value)
}

/// # Safety
/// As for [`load`], and `packed` is writable.
#[inline]
unsafe fn store<T: Receivable>(value: T, packed: *mut u8, item: &Datatype) {
    // SAFETY: all ways write one packed item, and read no padding.
    unsafe {
        if T::SHAPE.dense {
            packed.cast::<T>().write_unaligned(value);
        } else if !T::SHAPE.has_known_layout {
            let mut bytes = Vec::new();
            T::__pack(&value, &mut bytes);
            packed.copy_from(bytes.as_ptr(), packed_size::<T>());
        } else {
            item.pack((&raw const value).cast(), 0, slice::from_raw_parts_mut(packed, packed_size::<T>()));
        }
    }
}

impl<T> Clone for Custom<T> {
    fn clone(&self) -> Self {
        Self { combiner: self.combiner.clone(), item: PhantomData }
    }
}

impl<T> fmt::Debug for Custom<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Custom").field("commutative", &self.combiner.commutative).finish_non_exhaustive()
    }
}

impl<T> sealed::Reducer for Custom<T> {}

impl<T> Reducer<T> for Custom<T> {
    fn combiner(&self) -> Combiner {
        self.combiner.clone()
    }
}

impl<R: sealed::Reducer> sealed::Reducer for &R {}

impl<T, R: Reducer<T>> Reducer<T> for &R {
    #[inline]
    fn combiner(&self) -> Combiner {
        R::combiner(self)
    }
}
