//! `ndarray`'s arrays and views as what operations read and write. Items travel in logical order, with the last index
//! running fastest, however they lie in memory.

use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Axis, DataMut, Dimension, Slice};
use rankwire_datatype::Datatype;

use crate::data::buffer::{Raw, raw, sealed};
use crate::data::shape::datatype;
use crate::data::staging::{Staging, deliver};
use crate::error::refuse;
use crate::{Comm, Data, Input, Output, Receivable, Result, op};

/// # Safety
/// `first` is the array's own pointer, and as for [`raw`].
unsafe fn in_place<T: Data, D: Dimension>(first: *const T, array: &ArrayRef<T, D>) -> Raw {
    if array.is_standard_layout() {
        // SAFETY: its items are consecutive.
        return unsafe { raw(first, array.len()) };
    }
    // Only a view that repeats its items can have more of them than memory holds.
    assert!(array.len() <= Raw::MAX_LEN / size_of::<T>().max(1), "the array is too long to be a message");
    let axes = array.shape().iter().zip(array.strides()).rev().filter(|&(&length, _)| length > 1);
    let whole = axes.fold(datatype::<T>().clone(), |inner, (&length, &stride)| {
        Datatype::hvector(length, 1, stride * size_of::<T>() as isize, &inner).expect("an array's offsets fit `isize`")
    });
    // SAFETY: the datatype has the array's strides.
    unsafe { Raw::typed(first.cast(), 1, &whole) }
}

macro_rules! inputs {
    ($([$($storage:tt)*] $type:ty;)*) => {$(
        impl<T: Data, D: Dimension, $($storage)*> sealed::Input for $type {}
        impl<T: Data, D: Dimension, $($storage)*> Input for $type {
            type Item = T;

            unsafe fn raw(&self, staging: &mut Staging) -> Raw {
                let array: &ArrayRef<T, D> = self;
                let runs = || array.iter().map(|item| (std::ptr::from_ref(item).cast_mut(), 1)).collect();
                // SAFETY: the caller keeps the items.
                unsafe { staging.source(|| in_place(array.as_ptr(), array), runs) }
            }
        }
    )*};
}

inputs! {
    [S: ndarray::Data<Elem = T> + Sync] &ArrayBase<S, D>;
    [S: ndarray::Data<Elem = T> + Send + Sync] &mut ArrayBase<S, D>;
    [] &ArrayRef<T, D>;
    [] &mut ArrayRef<T, D>;
    [] Array<T, D>;
    [] ArrayView<'_, T, D>;
    [] ArrayViewMut<'_, T, D>;
}

macro_rules! outputs {
    ($([$($storage:tt)*] $type:ty;)*) => {$(
        impl<T: Receivable, D: Dimension, $($storage)*> Output for $type {
            unsafe fn raw_mut(&mut self, staging: &mut Staging) -> Raw {
                // This gives shared storage a copy of its own.
                let array: &mut ArrayRef<T, D> = self;
                let first = array.as_mut_ptr();
                let runs = || array.iter().map(|item| (first.with_addr(std::ptr::from_ref(item).addr()), 1)).collect();
                // SAFETY: the caller keeps the items, of which no two are the same in a mutable array.
                unsafe { staging.target(deliver::<T>, || in_place(first, array), runs) }
            }
        }
    )*};
}

outputs! {
    [S: DataMut<Elem = T> + Send + Sync] &mut ArrayBase<S, D>;
    [] &mut ArrayRef<T, D>;
    [] Array<T, D>;
    [] ArrayViewMut<'_, T, D>;
}

impl Comm<'_> {
    /// Fills the outer `width` layers of `array`, corners included, from the neighbours in a
    /// [Cartesian](Self::create_cartesian) communicator. All ranks call it. Layers past the edge of the grid keep their
    /// values, but for their ends, which come from the neighbours along that edge.
    ///
    /// The array's first axes are the grid's. Any further ones have no halo.
    pub fn exchange_halo<T: Receivable, D: Dimension>(&self, array: &mut ArrayRef<T, D>, width: usize) -> Result<()> {
        let axes = self.cartesian()?.sizes().len();
        if array.ndim() < axes || array.shape()[..axes].iter().any(|length| length / 3 < width) {
            refuse!(
                Count,
                "an array of shape {:?} has no room for two halos and an interior of {width} along {axes} axes",
                array.shape()
            );
        }
        // One axis after another, so that each passes on the corners that the earlier ones have brought.
        for axis in (0..axes).map(Axis) {
            let inner = array.len_of(axis) - 2 * width;
            let (low, rest) = array.view_mut().split_at(axis, width);
            let (interior, high) = rest.split_at(axis, inner);
            let (mut edges, mut halos, mut rest) = (Vec::new(), Vec::new(), low);
            // The neighbours along the other axes get and give nothing.
            for _ in 0..2 * (axes - 1) {
                let nothing;
                (nothing, rest) = rest.split_at(axis, 0);
                halos.push(nothing);
                edges.push(interior.slice_axis(axis, Slice::from(..0usize)));
            }
            let (at, ends) = (2 * axis.index(), [Slice::from(..width), Slice::from(inner - width..)]);
            edges.splice(at..at, ends.map(|end| interior.slice_axis(axis, end)));
            halos.splice(at..at, [rest, high]);
            self.run(op::neighbor_all_to_all_varying(edges, halos))?;
        }
        Ok(())
    }
}
