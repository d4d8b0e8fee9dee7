//! The predefined attributes of a window, and its group.

use super::check;
use crate::abi::*;
use crate::calls::communicator::membership::comm_group;
use crate::calls::object::attributes::get_attr;
use crate::failure::Result;
use crate::handles::ObjectHandle;
use rankwire_engine::{WindowMemory, WindowPart};
use rankwire_objects::attributes::{Key, KeyId};
use rankwire_objects::{Kind, info::Info, objects};
use std::any::TypeId;
use std::ptr::{self, with_exposed_provenance_mut};
use std::sync::Arc;

/// Kept as the window's oldest attribute, which outlasts the program's. C is given pointers to the integers.
struct Description {
    base: usize,
    size: i64,
    unit: c_int,
    flavor: c_int,
    model: c_int,
}

pub(super) fn created(win: WinHandle, memory: WindowMemory, part: &WindowPart, hints: &Info) -> Result {
    let flavor = match memory {
        WindowMemory::Given { .. } => WIN_FLAVOR_CREATE,
        WindowMemory::Allocated { .. } => WIN_FLAVOR_ALLOCATE,
        WindowMemory::Shared { .. } => WIN_FLAVOR_SHARED,
        WindowMemory::Dynamic => WIN_FLAVOR_DYNAMIC,
    };
    let (base, unit) = (part.base.unwrap_or_default().expose_provenance(), c_int::or_undefined(part.unit));
    let description = Description { base, size: part.size as i64, unit, flavor, model: WIN_UNIFIED };
    let mut objects = objects();
    let record = objects.record(win.object());
    record.hints.update(Kind::Window, hints);
    record.attributes.set(win.object(), Key::of_type::<Description>(|_| None), Arc::new(description)).map(drop)
}

pub(crate) fn win_get_group(win: WinHandle, group: &Cell<GroupHandle>) -> Result {
    check(win).and_then(|()| comm_group(CommHandle(win.0), group))
}

pub(crate) fn win_get_attr(win: WinHandle, key: c_int, value: &Cell<*mut c_void>, flag: &Cell<c_int>) -> Result {
    check(win)?;
    let description = objects().record(win.object()).attributes.get(KeyId::Type(TypeId::of::<Description>()));
    value.set(match (key, description.as_deref()) {
        (WIN_BASE, Some(Description { base, .. })) => with_exposed_provenance_mut(*base),
        (WIN_SIZE, Some(Description { size, .. })) => ptr::from_ref(size).cast_mut().cast(),
        (WIN_DISP_UNIT, Some(Description { unit: integer, .. }))
        | (WIN_CREATE_FLAVOR, Some(Description { flavor: integer, .. }))
        | (WIN_MODEL, Some(Description { model: integer, .. })) => ptr::from_ref(integer).cast_mut().cast(),
        _ => return get_attr(win, key, value, flag),
    });
    flag.set(1);
    Ok(())
}
