//! Whom a message goes to or comes from, and what a receive reports.

use rankwire_engine::{self as engine, Party, Rank, Tag};

use crate::error::refuse;
use crate::{Data, Result, packed_size};

/// The greatest tag.
pub const MAX_TAG: u32 = engine::MAX_TAG.0;

/// In place of a source or a tag, matches all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// Whom to receive from: made from a rank, from [`Any`], or from an `Option` whose `None` is the null rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// This rank; of the remote group, on an intercommunicator.
    Rank(usize),
    /// Whoever sends.
    Any,
    /// The null rank: the receive completes at once and leaves its buffer alone.
    Nobody,
}

impl From<usize> for Source {
    #[inline]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

impl From<Option<usize>> for Source {
    #[inline]
    fn from(rank: Option<usize>) -> Self {
        rank.map_or(Self::Nobody, Self::Rank)
    }
}

impl From<Any> for Source {
    #[inline]
    fn from(_: Any) -> Self {
        Self::Any
    }
}

impl Source {
    #[inline]
    pub(crate) fn party(self) -> Result<Party> {
        match self {
            Self::Rank(number) => rank(number).map(Party::Rank),
            Self::Any => Ok(Party::Any),
            Self::Nobody => Ok(Party::Nobody),
        }
    }
}

#[inline]
pub(crate) fn destination(rank: Option<usize>) -> Result<Party> {
    Source::from(rank).party()
}

#[inline]
pub(crate) fn rank(number: usize) -> Result<Rank> {
    match i32::try_from(number) {
        Ok(number) => Ok(Rank(number as u32)),
        Err(_) => no_such_rank(number),
    }
}

pub(crate) fn ranks(numbers: impl IntoIterator<Item = usize>) -> Result<Vec<Rank>> {
    numbers.into_iter().map(rank).collect()
}

#[inline]
pub(crate) fn number(rank: Rank) -> usize {
    rank.0 as usize
}

#[cold]
fn no_such_rank(number: usize) -> Result<Rank> {
    refuse!(Rank, "there is no rank {number}")
}

/// Which tags to receive: made from a tag or from [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TagFilter(pub(crate) Option<Tag>);

impl From<u32> for TagFilter {
    #[inline]
    fn from(tag: u32) -> Self {
        Self(Some(Tag(tag)))
    }
}

impl From<Any> for TagFilter {
    #[inline]
    fn from(_: Any) -> Self {
        Self(None)
    }
}

/// The root of a collective: made from a rank. The other two are for the root's group of an intercommunicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank; of the remote group, on an intercommunicator.
    Rank(usize),
    /// The caller is the root.
    Here,
    /// Another rank of the caller's group is the root, and the caller does nothing.
    Bystander,
}

impl From<usize> for Root {
    #[inline]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

impl Root {
    #[inline]
    pub(crate) fn for_engine(self) -> Result<engine::Root> {
        Ok(match self {
            Self::Rank(number) => engine::Root::Rank(rank(number)?.0),
            Self::Here => engine::Root::Here,
            Self::Bystander => engine::Root::Bystander,
        })
    }
}

/// What an operation received, or a probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub(crate) engine::Status);

impl Status {
    /// The sender, if there was a message. It can be passed as the destination of a reply.
    #[inline]
    pub fn source(&self) -> Option<usize> {
        if let Party::Rank(rank) = self.0.source { Some(number(rank)) } else { None }
    }

    /// The tag, if there was a message.
    #[inline]
    pub fn tag(&self) -> Option<u32> {
        self.0.tag.map(|tag| tag.0)
    }

    /// How many `T` the message holds, unless it ends inside one. `count::<u8>()` is its length in bytes.
    #[inline]
    pub fn count<T: Data>(&self) -> Option<usize> {
        self.0.bytes.is_multiple_of(packed_size::<T>()).then(|| self.0.bytes / packed_size::<T>())
    }

    /// Whether the operation was [cancelled](crate::Request::cancel) before it matched.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled
    }
}
