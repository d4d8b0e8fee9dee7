//! What an operation reports when it ends, and so when its peer has been lost.

use rankwire_matching::Envelope;
use rankwire_protocol::{Ending, Endpoint, Outcome};
use rankwire_transport::{PeerId, Transport};

use crate::base::{CommId, Completion, Error, ErrorClass, Status};

/// The completion of a transfer whose label is its communicator.
#[inline]
pub(crate) fn completion<T: Transport>(outcome: Outcome, endpoint: &Endpoint<T>) -> Completion {
    let Outcome { ending, received, length, capacity, label, .. } = outcome;
    let status = received.map_or(Status::EMPTY, |envelope| Status::of(envelope, length.min(capacity)));
    let mut completion = Completion::new(CommId::from_bits(label), status);
    match (ending, received) {
        (Ending::Cancelled, _) => completion.status.cancelled = true,
        (Ending::Lost(peer), _) => completion.error = Some(lost(peer, endpoint)),
        (_, Some(envelope)) if length > capacity => completion.error = Some(truncated(envelope, length, capacity)),
        _ => {}
    }
    completion
}

#[cold]
#[inline(never)]
fn truncated(Envelope { source, tag, .. }: Envelope, length: usize, capacity: usize) -> Error {
    let message =
        format_args!("message of {length} bytes from rank {source}, tag {tag}, does not fit a buffer of {capacity}");
    Error::new(ErrorClass::Truncate, message)
}

/// The error of an operation that needed `peer`.
#[cold]
#[inline(never)]
pub(crate) fn lost<T: Transport>(peer: PeerId, endpoint: &Endpoint<T>) -> Error {
    let cause = endpoint.loss(peer).map_or("", |cause| &cause.0);
    let whom = if endpoint.is_original(peer) { format!("rank {} of the job", peer.0) } else { "another job".into() };
    Error::new(ErrorClass::ProcAborted, format_args!("lost the link to {whom}: {cause}"))
}
