//! Point-to-point communication.
#![allow(unsafe_code)]

pub(crate) mod attached_buffers;
pub(crate) mod exchanging;
pub(crate) mod partitioned;
pub(crate) mod probing;
pub(crate) mod receiving;
pub(crate) mod sending;

use super::datatype::buffer;
use crate::abi::*;
use rankwire_engine::{Party, Rank, Tag};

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
