//! Open MPI's ABI, whose C handles are addresses.
//!
//! A predefined handle is the address of one of the library's objects, or of the executable's copy of it. It is looked
//! up, and never followed: programs leave a handle unset where the standard ignores it. Any other handle is the
//! standard's with its halves exchanged, which is odd because a live generation is.

use crate::abi::{Abi, HANDLES_END, Kind};
use crate::c::{self, Foreign};
use crate::engine::EXTENSIONS;
use crate::generated::openmpi::OBJECTS;
use rankwire_abi::{CStatus, CStr, PREDEFINED_HANDLES, c_int};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

macro_rules! prefix {
    () => {
        "openmpi_"
    };
}

#[rustfmt::skip]
#[allow(clippy::duplicate_mod, reason = "it is compiled for each ABI")]
#[path = "generated/c.rs"]
mod c_functions;

/// `InLanguage` tells which of its two kinds of handle is meant.
pub struct OpenMpi<InLanguage>(PhantomData<InLanguage>);
pub enum InC {}
type A = OpenMpi<InC>;

/// The address of one of the library's objects.
#[derive(Clone, Copy)]
pub struct Object(pub *const u8);

// SAFETY: it is never followed.
unsafe impl Sync for Object {}

/// By the standard's handle. It is null where Open MPI has no such handle.
static BY_HANDLE: [Object; HANDLES_END] = {
    let (mut table, mut rows) = ([Object(std::ptr::null()); HANDLES_END], OBJECTS);
    while let &[(handle, object), ref rest @ ..] = rows {
        (table[handle as usize], rows) = (object, rest);
    }
    table
};

/// Ten times as many as there are objects, so that few share a place.
const PLACES: usize = 1024;

/// The standard's handles, each at the place of its object's address, once that has been used.
static BY_ADDRESS: [AtomicU16; PLACES] = [const { AtomicU16::new(0) }; PLACES];

/// An object has two places, so that two which share the first do not keep taking it from each other.
#[inline(always)]
fn places_of(address: u64) -> [&'static AtomicU16; 2] {
    // The golden ratio spreads objects that lie at equal distances.
    let hash = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - 2 * PLACES.ilog2())) as usize;
    [&BY_ADDRESS[hash / PLACES], &BY_ADDRESS[hash % PLACES]]
}

#[inline(always)]
fn object_of(handle: u64) -> Option<u64> {
    BY_HANDLE.get(handle as usize).map(|object| object.0.addr() as u64).filter(|&address| address != 0)
}

#[inline(always)]
fn found_at(place: &AtomicU16, address: u64) -> Option<u64> {
    Some(place.load(Relaxed).into()).filter(|&handle| object_of(handle) == Some(address))
}

/// The handle of an object that is not at its first place.
#[cold]
#[inline(never)]
fn search(address: u64) -> Option<u64> {
    let [first, second] = places_of(address);
    found_at(second, address).or_else(|| {
        let &(handle, _) = OBJECTS.iter().find(|(_, object)| object.0.addr() as u64 == address)?;
        if first.load(Relaxed) == 0 { first } else { second }.store(handle, Relaxed);
        Some(handle.into())
    })
}

impl Abi for A {
    type Word<H: Kind> = u64;

    #[inline(always)]
    fn to_standard<H: Kind>(handle: u64) -> H {
        if handle & 1 == 1 {
            return H::from_bits(handle.rotate_left(32));
        }
        let found = found_at(places_of(handle)[0], handle).or_else(|| search(handle));
        found.map_or(H::invalid(handle as c_int), H::from_bits)
    }

    #[inline(always)]
    fn from_standard<H: Kind>(handle: H) -> u64 {
        match handle.to_bits() {
            bits @ ..PREDEFINED_HANDLES => {
                object_of(bits).or_else(|| object_of(H::PREDEFINED[0].0.to_bits())).unwrap_or(0)
            }
            bits => bits.rotate_left(32),
        }
    }
}

impl<InLanguage: 'static> Foreign for OpenMpi<InLanguage>
where
    Self: Abi,
{
    type Status = Status;
    /// PETSc looks here for the release that it was built with.
    const DESCRIPTION: &CStr = c::description!("Open MPI v5.0, v4.1 and v4.0");
}

export! { be_lenient() { (EXTENSIONS.be_lenient)() } }

/// Its size has two halves, because Fortran's status is aligned only as an integer.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Status {
    envelope: c::Envelope,
    cancelled: c_int,
    bytes: [u32; 2],
}

const _: () = assert!(cfg!(target_endian = "little"), "the low half of the size is taken to come first");

impl c::Status for Status {
    #[inline(always)]
    fn envelope(status: *mut Self) -> *mut c::Envelope {
        status.cast()
    }

    #[inline(always)]
    fn read_outcome(&self, standard: &CStatus) {
        standard.bytes.set(self.bytes);
        standard.cancelled.set(self.cancelled);
    }

    #[inline(always)]
    unsafe fn write_outcome(status: *mut Self, bytes: Option<[u32; 2]>, is_cancelled: Option<bool>) {
        // SAFETY: the caller's promise.
        unsafe {
            bytes.inspect(|&bytes| (*status).bytes = bytes);
            is_cancelled.inspect(|&flag| (*status).cancelled = flag.into());
        }
    }
}
