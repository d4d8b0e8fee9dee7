//! What a completed operation reports.

use rankwire_matching::Envelope;

use super::{CommId, Error, Party, Result, Tag};

/// The standard's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender.
    pub source: Party,
    /// The message's tag; `None` is `MPI_ANY_TAG`.
    pub tag: Option<Tag>,
    /// How many bytes were received, or for a probe would be.
    pub bytes: usize,
    /// Whether the operation was cancelled.
    pub cancelled: bool,
}

impl Status {
    /// The status of anything but a receive.
    pub const EMPTY: Self = Self { source: Party::Any, tag: None, bytes: 0, cancelled: false };
    /// The status of a receive from [`Party::Nobody`].
    pub const NOBODY: Self = Self { source: Party::Nobody, ..Self::EMPTY };

    #[inline]
    pub(crate) fn of(envelope: Envelope, bytes: usize) -> Self {
        Self { source: Party::Rank(envelope.source), tag: Some(envelope.tag), bytes, cancelled: false }
    }
}

/// How a request completed. The status is valid even if there is an error.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Completion {
    /// Its status.
    pub status: Status,
    /// What went wrong.
    pub error: Option<Error>,
    /// Its communicator, which may have been freed since.
    pub comm: CommId,
    /// Whether the request lives on, to be started again.
    pub persistent: bool,
}

impl Completion {
    #[inline]
    pub(crate) fn new(comm: CommId, status: Status) -> Self {
        Self { status, error: None, comm, persistent: false }
    }

    /// The error, or else the status.
    #[inline]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}
