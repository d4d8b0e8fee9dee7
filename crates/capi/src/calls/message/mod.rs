//! Point-to-point communication.
#![allow(unsafe_code)]

pub(crate) mod attached_buffers;
pub(crate) mod exchanging;
pub(crate) mod partitioned;
pub(crate) mod probing;
pub(crate) mod receiving;
pub(crate) mod sending;

use super::datatype::Data;
use crate::abi::*;
use rankwire_engine::{Party, Rank, Tag};

/// The rank at the other end of a message, and the tag.
#[derive(Clone, Copy)]
pub(crate) struct Peer(pub c_int, pub c_int);

impl Peer {
    /// Any other negative rank becomes a huge one, which the engine refuses.
    #[inline(always)]
    fn party(self) -> Party {
        match self.0 {
            ANY_SOURCE => Party::Any,
            PROC_NULL => Party::Nobody,
            rank => Party::Rank(Rank(rank.cast_unsigned())),
        }
    }

    /// A negative tag becomes a huge one, which the engine refuses.
    #[inline(always)]
    fn tag(self) -> Tag {
        Tag(self.1.cast_unsigned())
    }

    #[inline(always)]
    fn wanted_tag(self) -> Option<Tag> {
        (self.1 != ANY_TAG).then_some(self.tag())
    }
}
