//! Fortran's array sections that have gaps.
//!
//! For the length of a call, the Fortran library describes such a section here and gets a *stand-in* for its address,
//! which it passes as the buffer. The call adds displacements to that as to any address, and where it makes a buffer of
//! the result, it gets a datatype that leads to the section's real bytes. So no call knows of sections, none is copied,
//! and a request needs no work when it starts or ends.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::failure::{Result, fail};
use crate::handles::lock;
use rankwire_datatype::{Datatype, Error, Section};
use rankwire_engine::Buffer;
use std::sync::{Arc, Mutex};

/// Stand-ins have the top nine bits set, as no address of a program has, even with a tag in its top byte.
const FIRST: usize = !0 << 55;
/// Each section has a range of this many bits, in the middle of which is its stand-in.
const RANGE_BITS: u32 = 42;
const MIDDLE: usize = 1 << (RANGE_BITS - 1);
/// The last range is left out: a negative displacement from `MPI_BOTTOM` falls there.
const RANGES: usize = !FIRST >> RANGE_BITS;

/// The address of a section's first element, and its shape.
type Described = Arc<(usize, Section)>;

static SECTIONS: Mutex<Vec<Option<Described>>> = Mutex::new(Vec::new());

fn range_of(address: *const c_void) -> Option<usize> {
    address.addr().checked_sub(FIRST).map(|offset| offset >> RANGE_BITS).filter(|&range| range < RANGES)
}

/// Whether `address` is a stand-in, or is displaced from one.
pub(crate) fn is_section(address: *const c_void) -> bool {
    range_of(address).is_some()
}

/// Refuses a stand-in where `what` needs memory in one piece.
pub(crate) fn refuse_section(address: *const c_void, what: &str) -> Result {
    if is_section(address) {
        fail!(ERR_BUFFER, "{what} needs contiguous memory, but was given an array section with gaps");
    }
    Ok(())
}

/// Gives the stand-in. If the section cannot be kept, the call that is given the stand-in fails.
pub(crate) fn add_section(base: *mut c_void, section: Option<Section>) -> *mut c_void {
    let mut sections = lock(&SECTIONS);
    let vacant = sections.iter().position(Option::is_none).unwrap_or(sections.len());
    let range = match section {
        Some(section) if vacant < RANGES - 1 && section.size() < MIDDLE => {
            let length = sections.len().max(vacant + 1);
            sections.resize(length, None);
            sections[vacant] = Some(Arc::new((base.expose_provenance(), section)));
            vacant
        }
        _ => RANGES - 1,
    };
    std::ptr::without_provenance_mut(FIRST + (range << RANGE_BITS) + MIDDLE)
}

pub(crate) fn remove_section(stand_in: *mut c_void) {
    range_of(stand_in).and_then(|range| lock(&SECTIONS).get_mut(range)?.take());
}

/// `count` elements of `datatype` at `address`, for which [`is_section`] holds.
///
/// # Safety
/// The section's memory stays valid while the engine uses it.
#[cold]
pub(super) unsafe fn buffer(address: *const c_void, count: usize, datatype: &Datatype) -> Result<Buffer> {
    let Some(found) = range_of(address).and_then(|range| lock(&SECTIONS).get(range)?.clone()) else {
        fail!(ERR_BUFFER, "an array section with gaps must be under 2 TiB, and at most {} may be in calls", RANGES - 1)
    };
    let ((base, section), start) = (&*found, (address.addr() % (2 * MIDDLE)) as isize - MIDDLE as isize);
    match section.place(start, count, datatype) {
        // SAFETY: the datatype's bytes are the section's.
        Ok(placed) => Ok(unsafe { Buffer::typed(std::ptr::with_exposed_provenance(*base), 1, &placed) }),
        Err(Error::OutOfBounds { start, end, length }) => {
            fail!(ERR_COUNT, "{count} elements need bytes {start} to {end} of an array section that has {length}")
        }
        Err(error) => Err(error.into()),
    }
}
