//! The array descriptors in which `mpi_f08` passes buffers to the routines whose names end in `_f08ts`.

use crate::arguments::Pointer;
use crate::engine::EXTENSIONS;
use rankwire_abi::CStr;
use rankwire_abi::extensions::Dimension;
use std::mem::MaybeUninit;
use std::slice;

const MAX_RANK: usize = 15;
/// gfortran's codes for a derived type and for characters. ISO_Fortran_binding.h has them the other way round.
const DERIVED: u8 = 5;
const CHARACTER: u8 = 6;

/// What gfortran has passed for an assumed-rank argument since version 8. Its bounds follow it.
#[repr(C)]
struct Descriptor {
    base: Pointer,
    offset: isize,
    element_size: usize,
    version: u32,
    rank: u8,
    type_code: u8,
    attribute: u16,
    /// The unit of the strides, in bytes.
    span: isize,
}

#[repr(C)]
struct Bounds {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// The descriptor at `place`, and its bounds. Another compiler's ends the job.
#[inline(always)]
unsafe fn read<'a>(call: &'static CStr, place: Pointer) -> (&'a Descriptor, &'a [Bounds]) {
    // SAFETY: the program passes a descriptor, and any compiler's lies on a stack that has this many bytes.
    let descriptor = unsafe { &*place.cast::<Descriptor>() };
    // Intel's has flags here, whose upper half is 0. flang's has a type code in the upper half of the size.
    let Descriptor { element_size: ..0x100_0000_0000, version: 0 | 1, rank: 0..=15, type_code: 1.., .. } = descriptor
    else {
        let message = c"the array descriptor is not that of gfortran 8 or later. A program that uses mpi_f08 and was \
            built for another MPI with ifx, ifort or flang must be built again with Rankwire's mpifort";
        // SAFETY: both are constant strings.
        unsafe { (EXTENSIONS.abort)(call.as_ptr(), message.as_ptr()) }
    };
    // SAFETY: there are bounds for each dimension.
    (descriptor, unsafe { slice::from_raw_parts(place.cast::<Descriptor>().add(1).cast(), descriptor.rank.into()) })
}

/// The address of the first element, for a call that moves no data through it.
#[inline(always)]
pub unsafe fn first_element(call: &'static CStr, descriptor: Pointer) -> Pointer {
    // SAFETY: the program's own argument.
    unsafe { read(call, descriptor) }.0.base
}

/// A buffer's address for the C library: its own, or if it has gaps a stand-in that lasts as long as this.
pub struct Section {
    address: Pointer,
    is_stand_in: bool,
}

impl Section {
    #[inline(always)]
    pub unsafe fn new(call: &'static CStr, descriptor: Pointer) -> Self {
        // SAFETY: the program's own argument.
        let (descriptor, bounds) = unsafe { read(call, descriptor) };
        let (mut size, mut has_gaps) = (descriptor.element_size.cast_signed(), false);
        for bounds in bounds {
            let count = bounds.upper.wrapping_sub(bounds.lower).wrapping_add(1);
            // It is empty, or of assumed size and so contiguous. The bounds of an unallocated one may be anything.
            if count <= 0 || descriptor.base.is_null() {
                return Self { address: descriptor.base, is_stand_in: false };
            }
            has_gaps |= count > 1 && bounds.stride.wrapping_mul(descriptor.span) != size;
            size = size.wrapping_mul(count);
        }
        Self { address: if has_gaps { stand_in(descriptor, bounds) } else { descriptor.base }, is_stand_in: has_gaps }
    }

    #[inline(always)]
    pub fn pointer(&self) -> Pointer {
        self.address
    }
}

#[inline(never)]
fn stand_in(descriptor: &Descriptor, bounds: &[Bounds]) -> Pointer {
    let mut dimensions = [Dimension::default(); MAX_RANK];
    for (dimension, Bounds { stride, lower, upper }) in dimensions.iter_mut().zip(bounds) {
        *dimension = Dimension { count: (upper - lower + 1).cast_unsigned(), stride: stride * descriptor.span };
    }
    // SAFETY: the array has that many dimensions.
    unsafe { (EXTENSIONS.add_section)(descriptor.base, descriptor.element_size, dimensions.as_ptr(), bounds.len()) }
}

impl Drop for Section {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_stand_in {
            (EXTENSIONS.remove_section)(self.address);
        }
    }
}

/// `CFI_cdesc_t` of gfortran's ISO_Fortran_binding.h. A lower bound, a count and a step in bytes follow for each dimension.
#[repr(C)]
struct CDescriptor {
    base: Pointer,
    element_size: usize,
    version: u32,
    rank: u8,
    attribute: u8,
    /// The kind is in the upper byte.
    type_code: u16,
}

/// Room for gfortran's own descriptor of what it has passed to a `BIND(C)` interface.
#[repr(C)]
pub struct Converted(MaybeUninit<Descriptor>, [MaybeUninit<Bounds>; MAX_RANK]);

impl Converted {
    #[inline(always)]
    pub fn room() -> Self {
        Self(MaybeUninit::uninit(), [const { MaybeUninit::uninit() }; MAX_RANK])
    }

    #[inline(always)]
    pub unsafe fn of(&mut self, place: Pointer) -> Pointer {
        // SAFETY: the program's own argument, which has that many dimensions.
        let (&CDescriptor { base, element_size, rank, type_code, .. }, dimensions) = unsafe {
            let given = place.cast::<CDescriptor>();
            (&*given, slice::from_raw_parts(given.add(1).cast::<[isize; 3]>(), (*given).rank.into()))
        };
        // The step from one component of a derived type to the next need be no multiple of the component's size.
        let size = element_size.cast_signed();
        let span = if dimensions.iter().all(|[.., step]| step.checked_rem(size) == Some(0)) { size.max(1) } else { 1 };
        let mut offset = 0_isize;
        for (bounds, &[_, count, step]) in self.1.iter_mut().zip(dimensions) {
            offset = offset.wrapping_sub(bounds.write(Bounds { stride: step / span, lower: 1, upper: count }).stride);
        }
        let type_code = match type_code as u8 {
            number @ 1..DERIVED => number,
            DERIVED => CHARACTER,
            _ => DERIVED,
        };
        self.0.write(Descriptor { base, offset, element_size, version: 0, rank, type_code, attribute: 0, span });
        std::ptr::from_mut(self).cast()
    }
}
