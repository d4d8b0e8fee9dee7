//! From datatype handles to datatypes, and the life of a derived one.
#![allow(unsafe_code)]

use super::{predefined, sections};
use crate::abi::*;
use crate::argument::non_negative;
use crate::failure::{Failure, Result, bad_handle, fail};
use crate::handles::ObjectHandle;
use rankwire_datatype::Datatype;
use rankwire_engine::{Buffer, Exclusive, device, is_lenient};
use rankwire_objects::{copy_attributes, release};
use rankwire_slab::Table;
use std::sync::Arc;

/// What C can ask about how a type was made, beyond what the type itself knows.
#[derive(Clone)]
pub(super) enum Origin {
    Named(DatatypeHandle),
    /// From an `MPI_Type_create_f90_` call, and as permanent as a named type.
    Fortran {
        handle: DatatypeHandle,
        combiner: c_int,
        precision: Option<c_int>,
        range: c_int,
    },
    Constructed {
        form: Form,
        elements: Arc<[Origin]>,
    },
}

struct Derived {
    /// Boxed so that a reference to it survives the growth of the table.
    datatype: Box<Datatype>,
    origin: Origin,
    is_committed: bool,
}

/// The derived types. An entry with no type is a handle that has been freed, and waits to be given out again.
///
/// Programs written on MPICH, one of its own tests among them, free a type, make another, and go on with a copy of the
/// old handle. So datatypes alone reuse their handles, except under `--check`.
struct Registry {
    types: Table<DatatypeHandle, Option<Derived>>,
    freed: Vec<DatatypeHandle>,
}

impl Registry {
    #[inline]
    fn get(&mut self, handle: DatatypeHandle) -> Result<&mut Derived> {
        self.types.get_mut(handle).and_then(Option::as_mut).ok_or_else(|| bad_handle(ERR_TYPE, handle))
    }
}

#[inline]
fn with_registry<T>(action: impl FnOnce(&mut Registry) -> T) -> T {
    static REGISTRY: Exclusive<Registry> = Exclusive::new(Registry { types: Table::new(), freed: Vec::new() });
    // SAFETY: the program keeps to its thread level, and no action in this file comes back here.
    action(&mut *unsafe { REGISTRY.lock() })
}

/// The datatype of a handle that is ready for communication.
///
/// # Safety
/// The reference is used only during the current call. Clone the type to keep it longer, since the program may free it.
#[inline(always)]
pub(crate) unsafe fn committed<'a>(handle: DatatypeHandle) -> Result<&'a Datatype> {
    match predefined::datatype(handle) {
        Some(datatype) => Ok(datatype),
        // SAFETY: the box lives until the program frees the handle, which it may not do during a call that uses it.
        None => committed_derived(handle).map(|datatype| unsafe { &*datatype }),
    }
}

fn committed_derived(handle: DatatypeHandle) -> Result<*const Datatype> {
    with_registry(|registry| match registry.get(handle)? {
        Derived { datatype, is_committed, .. } if *is_committed || is_lenient() => Ok(&raw const **datatype),
        _ => fail!(ERR_TYPE, "the datatype is not committed: call MPI_Type_commit first"),
    })
}

fn is_committed(handle: DatatypeHandle) -> bool {
    predefined::datatype(handle).is_some()
        || with_registry(|registry| registry.get(handle).is_ok_and(|derived| derived.is_committed))
}

/// Checks the usual three arguments, and gives the datatype, the count, and the size of the data in bytes.
///
/// # Safety
/// As for [`committed`].
#[inline(always)]
pub(crate) unsafe fn elements<'a>(
    base: *const c_void,
    count: i64,
    handle: DatatypeHandle,
) -> Result<(&'a Datatype, usize, usize)> {
    let count = non_negative(count, "count")?;
    // SAFETY: the caller's promise.
    let datatype = unsafe { committed(handle) }?;
    let Some(bytes) = datatype.size().checked_mul(count).filter(|&bytes| bytes <= Buffer::MAX_LEN) else {
        return Err(too_large(count, datatype));
    };
    // With `MPI_BOTTOM`, the datatype's displacements are the addresses.
    if base.addr() <= IN_PLACE && bytes > 0 && (base.addr() == IN_PLACE || datatype.true_lower_bound() == 0) {
        return Err(no_buffer(base, count));
    }
    Ok((datatype, count, bytes))
}

#[cold]
pub(super) fn too_large(count: usize, datatype: &Datatype) -> Failure {
    Failure::new(ERR_COUNT, format_args!("{count} elements of {} bytes exceed the address space", datatype.size()))
}

#[cold]
fn no_buffer(base: *const c_void, count: usize) -> Failure {
    let what = if base.is_null() { "a null pointer" } else { "MPI_IN_PLACE, which is not allowed here" };
    Failure::new(ERR_BUFFER, format_args!("the buffer for {count} elements is {what}"))
}

/// A buffer, a count and a datatype, as the program gave them.
#[derive(Clone, Copy)]
pub(crate) struct Data(pub *const c_void, pub i64, pub DatatypeHandle);

impl Data {
    /// # Safety
    /// As for [`buffer`].
    #[inline(always)]
    pub(crate) unsafe fn buffer(self) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        unsafe { buffer(self.0, self.1, self.2) }
    }
}

/// The engine's form of a pointer, a count and a datatype.
///
/// # Safety
/// As for [`committed`], and the memory stays valid while the engine uses it.
#[inline(always)]
pub(crate) unsafe fn buffer(base: *const c_void, count: i64, handle: DatatypeHandle) -> Result<Buffer> {
    // SAFETY: the caller's promise.
    unsafe {
        match plain_buffer(base, count, handle) {
            Some(plain) => Ok(plain),
            None => Ok(general_buffer(base, count, handle)?),
        }
    }
}

/// The size, and so the extent, of a predefined type with no gaps.
#[inline(always)]
pub(crate) fn gapless_size(handle: DatatypeHandle) -> Option<isize> {
    predefined::gapless(handle).map(|(size, _)| size.get().into())
}

/// What [`buffer`] gives for an array of such a type in the host's memory.
///
/// # Safety
/// As for that.
#[inline(always)]
pub(crate) unsafe fn plain_buffer(base: *const c_void, count: i64, handle: DatatypeHandle) -> Option<Buffer> {
    let (size, primitive) = predefined::gapless(handle)?;
    let is_plain = (0..=Buffer::MAX_LEN as i64 >> u8::BITS).contains(&count)
        // Signed, since the stand-in for an array section is negative.
        && base.addr().cast_signed() > IN_PLACE.cast_signed()
        && !device::is_in_use();
    if !is_plain {
        return None;
    }
    // SAFETY: the caller's promise.
    Some(unsafe { Buffer::array(base.cast(), count as usize * usize::from(size.get()), primitive) })
}

#[inline(never)]
unsafe fn general_buffer(base: *const c_void, count: i64, handle: DatatypeHandle) -> Result<Buffer> {
    // No elements need no datatype, nor a committed one: programs written for MPICH rely on that.
    if count == 0 && (handle == DATATYPE_NULL || any(handle).is_ok() && !is_committed(handle)) {
        return Ok(Buffer::default());
    }
    // SAFETY: the promise of the caller of `buffer`, and `elements` checks the size.
    let data = unsafe {
        match elements(base, count, handle)? {
            (datatype, count, _) if sections::is_section(base) => sections::buffer(base, count, datatype)?,
            (datatype, count, _) => Buffer::typed(base.cast(), count, datatype),
        }
    };
    Ok(device::locate(data)?)
}

/// A datatype, committed or not, and its origin.
pub(super) fn lookup(handle: DatatypeHandle) -> Result<(Datatype, Origin)> {
    match predefined::datatype(handle) {
        Some(datatype) => Ok((datatype.clone(), Origin::Named(handle))),
        None => with_registry(|registry| {
            registry.get(handle).map(|derived| (*derived.datatype.clone(), derived.origin.clone()))
        }),
    }
}

/// A datatype, committed or not.
pub(crate) fn any(handle: DatatypeHandle) -> Result<Datatype> {
    lookup(handle).map(|(datatype, _)| datatype)
}

/// Gives a datatype a new handle. A Fortran origin learns that handle here.
pub(super) fn register(datatype: Datatype, mut origin: Origin, is_committed: bool) -> DatatypeHandle {
    with_registry(|registry| {
        let new = registry.freed.pop().unwrap_or_else(|| registry.types.insert(None));
        if let Origin::Fortran { handle, .. } = &mut origin {
            *handle = new;
        }
        registry.types[new] = Some(Derived { datatype: Box::new(datatype), origin, is_committed });
        new
    })
}

/// How many of the datatypes that the program has made it has not freed.
pub(crate) fn unfreed() -> usize {
    with_registry(|registry| {
        registry.types.values().flatten().filter(|derived| matches!(derived.origin, Origin::Constructed { .. })).count()
    })
}

pub(crate) fn type_commit(handle: &Cell<DatatypeHandle>) -> Result {
    if predefined::datatype(handle.get()).is_none() {
        with_registry(|registry| registry.get(handle.get()).map(|derived| derived.is_committed = true))?;
    }
    Ok(())
}

pub(crate) fn type_dup(old: DatatypeHandle, new: &Cell<DatatypeHandle>) -> Result {
    let (element, origin) = lookup(old)?;
    let origin = Origin::Constructed { form: Form::Int, elements: [origin].into() };
    new.set(register(Datatype::dup(&element)?, origin, is_committed(old)));
    copy_attributes(old.object(), new.get().object()).or_else(|failure| type_free(new).and(Err(failure)))
}

pub(crate) fn type_free(handle: &Cell<DatatypeHandle>) -> Result {
    let freed = handle.get();
    if !matches!(lookup(freed)?.1, Origin::Constructed { .. }) {
        fail!(ERR_TYPE, "{} is predefined, and cannot be freed", freed.name().unwrap_or("the datatype"));
    }
    release(freed.object())?;
    with_registry(|registry| {
        // Only `--check` asks for that.
        if Buffer::keeps_datatypes() {
            registry.types.remove(freed);
        } else if registry.types.get_mut(freed).and_then(Option::take).is_some() {
            registry.freed.push(freed);
        }
    });
    handle.set(DATATYPE_NULL);
    Ok(())
}
