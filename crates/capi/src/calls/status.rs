//! The status of a completed operation: writing it, and the calls that read or change it.

use super::datatype::registry::any;
use crate::abi::*;
use crate::failure::{Result, fail};
use rankwire_engine::{Party, Status};

impl CStatus {
    /// Writes all but `MPI_ERROR`, which only calls that complete several requests may touch.
    #[inline(always)]
    pub(crate) fn set(&self, status: &Status) {
        self.source.set(match status.source {
            Party::Rank(rank) => rank.0 as c_int,
            Party::Any => ANY_SOURCE,
            Party::Nobody => PROC_NULL,
        });
        self.tag.set(status.tag.map_or(ANY_TAG, |tag| tag.0 as c_int));
        self.set_byte_count(status.bytes);
        self.cancelled.set(status.cancelled.into());
    }

    /// The status of a null or inactive request.
    pub(crate) fn set_empty(&self) {
        self.set(&Status::EMPTY);
        self.error.set(SUCCESS);
    }

    #[inline(always)]
    fn set_byte_count(&self, bytes: usize) {
        self.bytes.set([bytes as u32, (bytes >> 32) as u32]);
    }

    pub(crate) fn byte_count(&self) -> usize {
        let [low, high] = self.bytes.get();
        (high as usize) << 32 | low as usize
    }
}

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
