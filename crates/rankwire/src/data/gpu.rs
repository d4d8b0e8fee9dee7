//! `cudarc`'s slices as what operations read and write.
//!
//! An operation first waits for the work that `cudarc` knows to be pending on a slice. When it is complete, every stream
//! sees its result.

use cudarc::driver::{CudaSlice, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice};
use rankwire_datatype::Datatype;
use rankwire_engine::device;

use crate::data::buffer::{Raw, raw, sealed};
use crate::data::staging::Staging;
use crate::data::types::{require_any_bytes, require_known_layout};
use crate::{Comm, Data, Input, Layout, Output, Receivable, Result, Window, abort};

/// Consecutive items on a GPU: a `CudaSlice`, `CudaView` or `CudaViewMut`, or a reference to one.
pub trait GpuInput: Input {
    /// The first item and how many there are, once they are ready to be read.
    #[doc(hidden)]
    fn items(&self) -> (*const Self::Item, usize);
}

/// The same, to be written: a `CudaSlice` or `CudaViewMut`, or a `&mut` to one.
pub trait GpuOutput: GpuInput + Output {
    /// The first item and how many there are, once they are ready to be written.
    #[doc(hidden)]
    fn items_mut(&mut self) -> (*mut Self::Item, usize);
}

fn or_abort<T>(outcome: std::result::Result<T, impl std::fmt::Display>) -> T {
    outcome.unwrap_or_else(|cause| abort(1, &format!("a buffer on a GPU cannot be reached: {cause}")))
}

/// The slice's own stream has been made to wait for the others that use it.
fn once_ready<T>(slice: &impl DeviceSlice<T>, address: u64) -> (*mut T, usize) {
    or_abort(slice.stream().synchronize());
    (std::ptr::with_exposed_provenance_mut(address as usize), slice.len())
}

fn locate(unlocated: Raw) -> Raw {
    let located = or_abort(device::locate(unlocated));
    if !located.is_empty() && !located.is_on_device() {
        abort(1, "a buffer on a GPU needs MPI to have started, and a CUDA driver of release 525 or later");
    }
    located
}

macro_rules! inputs {
    ($($type:ty => $slice:ty;)*) => {$(
        impl<T: Data> sealed::Input for $type {}
        impl<T: Data> Input for $type {
            type Item = T;

            unsafe fn raw(&self, _: &mut Staging) -> Raw {
                let (start, count) = GpuInput::items(self);
                // SAFETY: the caller keeps the items.
                locate(unsafe { raw(start, count) })
            }
        }
        impl<T: Data> GpuInput for $type {
            fn items(&self) -> (*const T, usize) {
                require_known_layout::<T>();
                let slice: &$slice = self;
                let (start, count) = once_ready(slice, slice.device_ptr(slice.stream()).0);
                (start, count)
            }
        }
    )*};
}

inputs! {
    CudaSlice<T> => CudaSlice<T>;
    &CudaSlice<T> => CudaSlice<T>;
    &mut CudaSlice<T> => CudaSlice<T>;
    CudaView<'_, T> => CudaView<'_, T>;
    &CudaView<'_, T> => CudaView<'_, T>;
    CudaViewMut<'_, T> => CudaViewMut<'_, T>;
    &CudaViewMut<'_, T> => CudaViewMut<'_, T>;
    &mut CudaViewMut<'_, T> => CudaViewMut<'_, T>;
}

macro_rules! outputs {
    ($($type:ty => $slice:ty;)*) => {$(
        impl<T: Receivable> Output for $type {
            unsafe fn raw_mut(&mut self, _: &mut Staging) -> Raw {
                let (start, count) = GpuOutput::items_mut(self);
                // SAFETY: the caller keeps the items, and any bytes are valid in them.
                locate(unsafe { raw(start, count) })
            }
        }
        impl<T: Receivable> GpuOutput for $type {
            fn items_mut(&mut self) -> (*mut T, usize) {
                require_any_bytes::<T>();
                let slice: &mut $slice = self;
                let stream = slice.stream().clone();
                let address = slice.device_ptr_mut(&stream).0;
                once_ready(slice, address)
            }
        }
    )*};
}

outputs! {
    CudaSlice<T> => CudaSlice<T>;
    &mut CudaSlice<T> => CudaSlice<T>;
    CudaViewMut<'_, T> => CudaViewMut<'_, T>;
    &mut CudaViewMut<'_, T> => CudaViewMut<'_, T>;
}

/// Items on a GPU, seen through a [`Layout`].
#[derive(Debug)]
pub struct GpuView<B> {
    buffer: B,
    datatype: Datatype,
}

impl<T: Data> Layout<T> {
    /// Like [`Layout::view`], for items on a GPU.
    pub fn gpu_view<B: GpuInput<Item = T>>(&self, buffer: B) -> Result<GpuView<B>> {
        self.datatype_within(buffer.items().1).map(|datatype| GpuView { buffer, datatype })
    }
}

impl<B> GpuView<B> {
    /// The whole buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

impl<B> sealed::Input for GpuView<B> {}

impl<B: GpuInput> Input for GpuView<B> {
    type Item = B::Item;

    unsafe fn raw(&self, _: &mut Staging) -> Raw {
        // SAFETY: `gpu_view` checked the bounds, and the caller keeps the buffer.
        locate(unsafe { Raw::typed(self.buffer.items().0.cast(), 1, &self.datatype) })
    }
}

impl<B: GpuOutput> Output for GpuView<B> {
    unsafe fn raw_mut(&mut self, _: &mut Staging) -> Raw {
        // SAFETY: as for `raw`, and any bytes are valid in an output.
        locate(unsafe { Raw::typed(self.buffer.items_mut().0.cast(), 1, &self.datatype) })
    }
}

impl Comm<'_> {
    /// Like [`Comm::with_window`], for items on a GPU. [`Window::local`] refuses them.
    pub fn with_gpu_window<B: GpuOutput<Item: Receivable>, R>(
        &self,
        mut items: B,
        body: impl FnOnce(&mut Window<'_, B::Item>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: `items` is kept, and not used, until this returns.
        unsafe {
            drop(items.raw_mut(&mut Staging::default()));
            let (start, count) = items.items_mut();
            self.lend_to_window(start, count, body)
        }
    }
}
