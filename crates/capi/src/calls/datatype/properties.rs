//! The size, bounds, name and attributes of a datatype.

use super::registry::any;
use crate::abi::*;
use crate::argument::write_string;
use crate::calls::{attributes::Attributes, communicator::object_name};
use crate::failure::Result;
use crate::table::lock;
use std::collections::BTreeMap;
use std::sync::Mutex;

pub(super) static ATTRIBUTES: Attributes<DatatypeHandle> = Attributes::new();
static NAMES: Mutex<BTreeMap<DatatypeHandle, Vec<u8>>> = Mutex::new(BTreeMap::new());

/// Drops the attributes and the name of a type that is being freed, unless a delete callback refuses.
pub(super) fn forget(handle: DatatypeHandle) -> Result {
    ATTRIBUTES.delete_all(handle)?;
    lock(&NAMES).remove(&handle);
    Ok(())
}

pub(crate) fn type_size<C: Width>(handle: DatatypeHandle, size: &Cell<C>) -> Result {
    size.set(C::or_undefined(any(handle)?.size()));
    Ok(())
}

pub(crate) fn type_get_extent(handle: DatatypeHandle, lower_bound: &Cell<i64>, extent: &Cell<i64>) -> Result {
    let datatype = any(handle)?;
    lower_bound.set(datatype.lower_bound() as i64);
    extent.set(datatype.extent() as i64);
    Ok(())
}

pub(crate) fn type_get_true_extent(handle: DatatypeHandle, lower_bound: &Cell<i64>, extent: &Cell<i64>) -> Result {
    let datatype = any(handle)?;
    lower_bound.set(datatype.true_lower_bound() as i64);
    extent.set(datatype.true_extent() as i64);
    Ok(())
}

pub(crate) fn type_extent(handle: DatatypeHandle, extent: &Cell<i64>) -> Result {
    type_get_extent(handle, &Cell::new(0), extent)
}

pub(crate) fn type_lb(handle: DatatypeHandle, lower_bound: &Cell<i64>) -> Result {
    type_get_extent(handle, lower_bound, &Cell::new(0))
}

pub(crate) fn type_ub(handle: DatatypeHandle, upper_bound: &Cell<i64>) -> Result {
    let datatype = any(handle)?;
    upper_bound.set((datatype.lower_bound() + datatype.extent()) as i64);
    Ok(())
}

pub(crate) fn type_set_name(handle: DatatypeHandle, name: &CStr) -> Result {
    any(handle)?;
    lock(&NAMES).insert(handle, object_name(name));
    Ok(())
}

pub(crate) fn type_get_name(handle: DatatypeHandle, name: &[Cell<c_char>], length: &Cell<c_int>) -> Result {
    if handle != DATATYPE_NULL {
        any(handle)?;
    }
    let default = handle.name().unwrap_or_default().as_bytes();
    length.set(write_string(name, lock(&NAMES).get(&handle).map_or(default, Vec::as_slice)));
    Ok(())
}

pub(crate) fn type_create_keyval(
    copy: Option<TypeCopyAttrFunction>,
    delete: Option<TypeDeleteAttrFunction>,
    key: &Cell<c_int>,
    extra_state: *mut c_void,
) -> Result {
    ATTRIBUTES.create_key(copy, delete, key, extra_state)
}

pub(crate) fn type_free_keyval(key: &Cell<c_int>) -> Result {
    ATTRIBUTES.free_key(key)
}

pub(crate) fn type_set_attr(handle: DatatypeHandle, key: c_int, value: *mut c_void) -> Result {
    any(handle)?;
    ATTRIBUTES.set(handle, key, value)
}

pub(crate) fn type_get_attr(
    handle: DatatypeHandle,
    key: c_int,
    value: &Cell<*mut c_void>,
    flag: &Cell<c_int>,
) -> Result {
    any(handle)?;
    ATTRIBUTES.get(handle, key, value, flag)
}

pub(crate) fn type_delete_attr(handle: DatatypeHandle, key: c_int) -> Result {
    any(handle)?;
    ATTRIBUTES.delete(handle, key)
}
