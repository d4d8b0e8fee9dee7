//! Memory from MPI, which a host's ranks can map if it becomes a window, and arithmetic on addresses.
#![allow(unsafe_code)]

use crate::abi::*;
use crate::calls::object::info;
use crate::failure::{Result, fail};
use crate::handles::lock;
use rankwire_objects::info::Info;
use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::sync::Mutex;

/// A cache line, so that copies to and from the memory start on one.
const LEAST_ALIGNMENT: usize = 64;

static ALLOCATIONS: Mutex<BTreeMap<usize, Layout>> = Mutex::new(BTreeMap::new());

/// The alignment of memory that is allocated with `hints`.
pub(crate) fn alignment(hints: &Info) -> usize {
    let asked = hints.text("mpi_minimum_memory_alignment").and_then(|text| text.trim().parse().ok());
    asked.filter(|asked: &usize| asked.is_power_of_two()).unwrap_or(1).max(LEAST_ALIGNMENT)
}

pub(crate) fn alloc_mem(size: i64, hints: InfoHandle, base: &Cell<*mut c_void>) -> Result {
    let alignment = alignment(&info::read(hints)?);
    if let Ok(layout) = Layout::from_size_align(size.max(1) as usize, alignment) {
        // SAFETY: the size is not zero.
        let memory = rankwire_shared_memory::allocate(layout).unwrap_or_else(|| unsafe { alloc::alloc(layout) });
        if !memory.is_null() {
            lock(&ALLOCATIONS).insert(memory.addr(), layout);
            base.set(memory.cast());
            return Ok(());
        }
    }
    fail!(ERR_NO_MEM, "cannot allocate {size} bytes aligned to {alignment}")
}

pub(crate) fn free_mem(base: *mut c_void) -> Result {
    let layout = lock(&ALLOCATIONS).remove(&base.addr());
    match layout {
        Some(_) if rankwire_shared_memory::free(base.cast()) => {}
        // SAFETY: `alloc_mem` allocated it with this layout, and it has not been freed since.
        Some(layout) => unsafe { alloc::dealloc(base.cast(), layout) },
        // Other libraries give a null pointer for no bytes, so programs free one.
        None if base.is_null() => {}
        None => fail!(ERR_BASE, "{base:p} is not from MPI_Alloc_mem, or has been freed"),
    }
    Ok(())
}

pub(crate) fn get_address(location: *const c_void, address: &Cell<i64>) -> Result {
    address.set(location.expose_provenance() as i64);
    Ok(())
}

pub(crate) fn aint_add(base: i64, displacement: i64) -> i64 {
    base.wrapping_add(displacement)
}

pub(crate) fn aint_diff(first: i64, second: i64) -> i64 {
    first.wrapping_sub(second)
}
