//! The size and bounds of a datatype.

use super::registry::any;
use crate::abi::*;
use crate::failure::Result;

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
