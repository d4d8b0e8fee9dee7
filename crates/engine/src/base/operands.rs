//! What a call is given: whom it talks to, how, and with which buffers.

use super::{Buffer, Rank, Reduction, Result, Tag, refuse};

/// `MPI_TAG_UB`.
pub const MAX_TAG: Tag = Tag(i32::MAX as u32);

#[inline]
pub(crate) fn check_tag(tag: Tag) -> Result<Tag> {
    if tag > MAX_TAG {
        refuse!(Tag, "tag {} is not from 0 to {MAX_TAG}", tag.0 as i32);
    }
    Ok(tag)
}

/// The other side of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Party {
    /// A rank of the communicator; of the remote group, on an intercommunicator.
    Rank(Rank),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// `MPI_PROC_NULL`.
    Nobody,
}

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// Once its buffer can be reused, which may or may not need the receiver.
    Standard,
    /// Once a receive has matched it.
    Synchronous,
    /// At once, by a copy that counts against the attached buffer.
    Buffered,
    /// Like a standard one; the caller promises that the receive has been posted.
    Ready,
}

/// How an operation was called for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// One side of a collective.
#[derive(Clone)]
pub enum Blocks {
    /// The side of a regular form: one stream, with the blocks in order. It is empty where the side is not used.
    One(Buffer),
    /// The side of a v, w or neighbourhood form that has a block a peer. Those of a v form are parts of one array.
    Many(Vec<Buffer>),
}

impl Default for Blocks {
    #[inline]
    fn default() -> Self {
        Self::One(Buffer::default())
    }
}

impl Blocks {
    #[inline]
    pub(crate) fn get(&self, block: u32) -> Option<&Buffer> {
        match self {
            Self::One(buffer) => (block == 0).then_some(buffer),
            Self::Many(buffers) => buffers.get(block as usize),
        }
    }

    pub(crate) fn as_mut_slice(&mut self) -> &mut [Buffer] {
        match self {
            Self::One(buffer) => std::slice::from_mut(buffer),
            Self::Many(buffers) => buffers,
        }
    }

    /// The blocks, in order.
    pub fn iter(&self) -> impl Iterator<Item = &Buffer> {
        (0..).map_while(|block| self.get(block))
    }
}

/// What a collective works on. [`Collective`](super::Collective) says which sides each form uses.
#[derive(Clone, Default)]
pub struct Operands {
    /// Only read.
    pub send: Blocks,
    /// Written, and read too in a broadcast or in place.
    pub receive: Blocks,
    /// For the forms that reduce.
    pub reduction: Option<Reduction>,
}
