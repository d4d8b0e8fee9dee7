//! What a completed operation reports.

use rankwire_matching::Envelope;
use rankwire_protocol::{Ending, Endpoint, Outcome};
use rankwire_transport::{PeerId, Transport};

use crate::{CommId, Error, ErrorClass, Rank, Result, Tag};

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

    #[inline]
    pub(crate) fn of<T: Transport>(outcome: Outcome, endpoint: &Endpoint<T>) -> Self {
        let Outcome { ending, received, length, capacity, label, .. } = outcome;
        let status = received.map_or(Status::EMPTY, |envelope| Status::of(envelope, length.min(capacity)));
        let mut completion = Self::new(CommId::from_bits(label), status);
        match (ending, received) {
            (Ending::Cancelled, _) => completion.status.cancelled = true,
            (Ending::Lost(peer), _) => completion.error = Some(lost(peer, endpoint)),
            (_, Some(envelope)) if length > capacity => completion.error = Some(truncated(envelope, length, capacity)),
            _ => {}
        }
        completion
    }

    /// The error, or else the status.
    #[inline]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

#[cold]
#[inline(never)]
fn truncated(Envelope { source, tag, .. }: Envelope, length: usize, capacity: usize) -> Error {
    let message =
        format_args!("message of {length} bytes from rank {source}, tag {tag}, does not fit a buffer of {capacity}");
    Error::new(ErrorClass::Truncate, message)
}

#[cold]
#[inline(never)]
pub(crate) fn lost<T: Transport>(peer: PeerId, endpoint: &Endpoint<T>) -> Error {
    let cause = endpoint.loss(peer).map_or("", |cause| &cause.0);
    let whom = if endpoint.is_original(peer) { format!("rank {} of the job", peer.0) } else { "another job".into() };
    Error::new(ErrorClass::ProcAborted, format_args!("lost the link to {whom}: {cause}"))
}
