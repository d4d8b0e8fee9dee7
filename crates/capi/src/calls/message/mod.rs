//! Point-to-point communication.
#![allow(unsafe_code)]

pub(crate) mod attached_buffers;
pub(crate) mod exchanging;
pub(crate) mod partitioned;
pub(crate) mod probing;
pub(crate) mod receiving;
pub(crate) mod sending;

use super::datatype;
use crate::abi::*;
use crate::failure::Result;
use rankwire_engine::{Buffer, Party, Rank, Tag};

/// [`datatype::buffer`], except that no elements need no datatype: programs written for MPICH rely on that.
///
/// # Safety
/// As for [`datatype::buffer`].
#[inline(always)]
pub(super) unsafe fn buffer(base: *const c_void, count: i64, datatype: DatatypeHandle) -> Result<Buffer> {
    if datatype == DATATYPE_NULL && count == 0 {
        return Ok(Buffer::default());
    }
    // SAFETY: the caller's promise.
    unsafe { datatype::buffer(base, count, datatype) }
}

/// Any other negative rank becomes a huge one, which the engine refuses.
#[inline(always)]
fn party(rank: c_int) -> Party {
    match rank {
        ANY_SOURCE => Party::Any,
        PROC_NULL => Party::Nobody,
        _ => Party::Rank(Rank(rank.cast_unsigned())),
    }
}

/// A negative tag becomes a huge one, which the engine refuses.
#[inline(always)]
fn exact(tag: c_int) -> Tag {
    Tag(tag.cast_unsigned())
}

#[inline(always)]
fn wanted(tag: c_int) -> Option<Tag> {
    (tag != ANY_TAG).then_some(exact(tag))
}
