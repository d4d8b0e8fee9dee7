//! The numbers of `num-complex` and `half`, and the types that `bytemuck` vouches for.

#[cfg(feature = "num-complex")]
mod complex {
    use num_complex::Complex;

    use crate::data::shape::Shape;
    use crate::{Data, Receivable};

    // SAFETY: it is `repr(C)`, and so an array of its two parts.
    unsafe impl<T: Data> Data for Complex<T> {
        type Item = Self;
        const SHAPE: Shape = Shape::complex(&T::SHAPE);

        fn __pack(value: &Self, into: &mut Vec<u8>) {
            Data::__pack(&[value.re, value.im], into);
        }
    }

    // SAFETY: it is valid if its parts are.
    unsafe impl<T: Receivable> Receivable for Complex<T> {
        fn __blank() -> Self {
            Self::new(T::__blank(), T::__blank())
        }

        fn __unpack(from: &mut &[u8]) -> Option<Self> {
            Some(Self::new(T::__unpack(from)?, T::__unpack(from)?))
        }
    }
}

#[cfg(feature = "half")]
mod half {
    use half::{bf16, f16};
    use rankwire_datatype::Primitive;

    use crate::data::shape::Shape;
    use crate::{Data, Receivable};

    // SAFETY: it is a `u16`.
    unsafe impl Data for f16 {
        type Item = Self;
        const SHAPE: Shape = Shape::primitive(Primitive::Real2);
    }

    // SAFETY: as above.
    unsafe impl Receivable for f16 {}

    // SAFETY: it is a `u16`, and travels as one since MPI has no such type.
    unsafe impl Data for bf16 {
        type Item = Self;
        const SHAPE: Shape = u16::SHAPE;
    }

    // SAFETY: as above.
    unsafe impl Receivable for bf16 {}
}

#[cfg(feature = "bytemuck")]
pub(crate) mod pod {
    use bytemuck::TransparentWrapper;

    use crate::data::shape::Shape;
    use crate::{Data, Receivable};

    /// Makes [`Data`] of any type that is [`bytemuck::Pod`], which travels as its bytes. A field of a derived struct
    /// needs only `#[data(pod)]`.
    ///
    /// ```
    /// use std::num::Wrapping;
    /// use rankwire::Pod;
    ///
    /// rankwire::run(|world| {
    ///     let mut counters = vec![Wrapping(world.rank()); 3];
    ///     world.broadcast(Pod::slice_mut(&mut counters), 0)?;
    ///     assert_eq!(counters, [Wrapping(0); 3]);
    ///     Ok(())
    /// });
    /// ```
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct Pod<T>(pub T);

    // SAFETY: it is transparent.
    unsafe impl<T> TransparentWrapper<T> for Pod<T> {}

    impl<T> Pod<T> {
        /// The same items, as a buffer.
        pub fn slice(items: &[T]) -> &[Self] {
            Self::wrap_slice(items)
        }

        /// The same items, as a buffer to receive into.
        pub fn slice_mut(items: &mut [T]) -> &mut [Self] {
            Self::wrap_slice_mut(items)
        }
    }

    // SAFETY: `Pod` says that every byte is initialized, and that none changes while it is shared.
    unsafe impl<T: bytemuck::Pod + Send + Sync> Data for Pod<T> {
        type Item = Self;
        const SHAPE: Shape = Shape::bytes::<T>();
    }

    // SAFETY: `Pod` says that any bytes are valid.
    unsafe impl<T: bytemuck::Pod + Send + Sync> Receivable for Pod<T> {}
}
