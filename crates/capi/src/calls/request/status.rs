//! The calls that read or change a status.

use crate::abi::*;
use crate::calls::datatype::registry::any;
use crate::failure::{Result, fail};

pub(crate) fn get_count<C: Width>(status: &CStatus, datatype: DatatypeHandle, count: &Cell<C>) -> Result {
    count.set(match (status.byte_count(), any(datatype)?.size()) {
        (0, _) => 0.into(),
        (bytes, size) if bytes.is_multiple_of(size) => C::or_undefined(bytes / size),
        _ => UNDEFINED.into(),
    });
    Ok(())
}

pub(crate) fn get_elements<C: Width>(status: &CStatus, datatype: DatatypeHandle, count: &Cell<C>) -> Result {
    count.set(any(datatype)?.elements_in(status.byte_count()).map_or(UNDEFINED.into(), C::or_undefined));
    Ok(())
}

pub(crate) fn status_set_elements(status: &CStatus, datatype: DatatypeHandle, count: i64) -> Result {
    let Some(bytes) = any(datatype)?.bytes_of_elements(count as usize).or((count == 0).then_some(0)) else {
        fail!(ERR_COUNT, "no message of this datatype has {count} elements")
    };
    status.set_byte_count(bytes);
    Ok(())
}

fn copy(value: c_int, place: &Cell<c_int>) -> Result {
    place.set(value);
    Ok(())
}

pub(crate) fn test_cancelled(status: &CStatus, flag: &Cell<c_int>) -> Result {
    copy(status.cancelled.get(), flag)
}

pub(crate) fn status_set_cancelled(status: &CStatus, flag: c_int) -> Result {
    copy((flag != 0).into(), &status.cancelled)
}

pub(crate) fn status_get_source(status: &CStatus, source: &Cell<c_int>) -> Result {
    copy(status.source.get(), source)
}

pub(crate) fn status_set_source(status: &CStatus, source: c_int) -> Result {
    copy(source, &status.source)
}

pub(crate) fn status_get_tag(status: &CStatus, tag: &Cell<c_int>) -> Result {
    copy(status.tag.get(), tag)
}

pub(crate) fn status_set_tag(status: &CStatus, tag: c_int) -> Result {
    copy(tag, &status.tag)
}

pub(crate) fn status_get_error(status: &CStatus, error: &Cell<c_int>) -> Result {
    copy(status.error.get(), error)
}

pub(crate) fn status_set_error(status: &CStatus, error: c_int) -> Result {
    copy(error, &status.error)
}

pub(crate) fn copy_status(from: &CStatus, to: &CStatus) -> Result {
    let integers = [const { Cell::new(0) }; F_STATUS_SIZE as usize];
    status_c2f(from, &integers).and_then(|()| status_f2c(&integers.map(Cell::into_inner), to))
}

pub(crate) fn status_c2f(status: &CStatus, integers: &[Cell<c_int>]) -> Result {
    let [low, high] = status.bytes.get().map(u32::cast_signed);
    let values = [status.source.get(), status.tag.get(), status.error.get(), status.cancelled.get(), low, high, 0, 0];
    integers.iter().zip(values).for_each(|(place, value)| place.set(value));
    Ok(())
}

pub(crate) fn status_f2c(integers: &[c_int], status: &CStatus) -> Result {
    for (place, &value) in [&status.source, &status.tag, &status.error, &status.cancelled].into_iter().zip(integers) {
        place.set(value);
    }
    status.bytes.set([integers[4], integers[5]].map(c_int::cast_unsigned));
    Ok(())
}
