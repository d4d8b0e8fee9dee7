//! One operation on a peer's memory through one port, cut into the pieces that are posted.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use rankwire_transport::{LinkError, Operation};

use super::link::{Held, Link, SendResources};
use super::packet_pool::PACKET_BYTES;
use super::registrations::Registered;
use crate::layer::{Data, Target};

/// What the transfers that make up one operation share.
pub(super) struct Whole {
    pub(super) token: u64,
    pub(super) unfinished: AtomicU8,
    /// Its local memory. If that is not registered, it is copied through packet buffers, many at a time.
    pub(super) registered: Option<Arc<Registered>>,
}

pub(super) struct Transfer {
    /// What is left of it.
    pub(super) operation: Operation,
    pub(super) target: Target,
    pub(super) whole: Arc<Whole>,
    pub(super) rail: usize,
    pub(super) largest_piece: usize,
    pub(super) has_begun: bool,
}

/// A request of a transfer.
pub(super) struct Piece {
    operation: Operation,
    /// If it is the transfer's last.
    whole: Option<Arc<Whole>>,
}

// SAFETY: the caller of `start` keeps the local memory valid, whichever thread has the transport.
unsafe impl Send for Transfer {}
// SAFETY: as above.
unsafe impl Send for Piece {}

pub(super) fn local_memory(operation: Operation) -> (*mut u8, usize) {
    match operation {
        Operation::Read { into, length } => (into, length),
        Operation::Write { from, length } => (from.cast_mut(), length),
        Operation::FetchAdd { old, .. } | Operation::CompareSwap { old, .. } => (old.cast(), size_of::<u64>()),
    }
}

/// The first `most` bytes of an operation, and the rest if there is any.
pub(super) fn split(operation: Operation, most: usize) -> (Operation, Option<Operation>) {
    match operation {
        Operation::Read { into, length } if length > most => (
            Operation::Read { into, length: most },
            Some(Operation::Read { into: into.wrapping_add(most), length: length - most }),
        ),
        Operation::Write { from, length } if length > most => (
            Operation::Write { from, length: most },
            Some(Operation::Write { from: from.wrapping_add(most), length: length - most }),
        ),
        whole => (whole, None),
    }
}

impl Transfer {
    /// Posts pieces of the link's transfers while there is room, and says whether that was all.
    pub(super) fn post_some(link: &mut Link, resources: &mut SendResources) -> Result<bool, LinkError> {
        while link.has_room_for_operation(resources)
            && let Some(transfer) = link.transfers.front_mut()
        {
            let registration = transfer.whole.registered.as_ref().and_then(|all| all.on_rail(transfer.rail));
            let most = if registration.is_some() { transfer.largest_piece } else { PACKET_BYTES };
            let (operation, rest) = split(transfer.operation, most);
            let ((start, length), there) = (local_memory(operation), transfer.target);
            let (buffer, slice) = if let Some(registration) = registration {
                (None, registration.slice(start, length as u32))
            } else {
                let Ok(buffer) = resources.pool.take() else { break };
                if let Operation::Write { from, .. } = operation {
                    // SAFETY: the caller of `start` keeps the memory valid, and it is no longer than a buffer.
                    unsafe { ptr::copy_nonoverlapping(from, resources.pool.bytes(&buffer).as_mut_ptr(), length) };
                }
                let slice = resources.pool.slice(&buffer, length);
                (Some(buffer), slice)
            };
            (transfer.operation, transfer.has_begun) = (rest.unwrap_or(operation), true);
            transfer.target.address = there.address.wrapping_add(length as u64);
            let whole = link.transfers.pop_front_if(|_| rest.is_none()).map(|transfer| transfer.whole);
            let held = Held { buffer, piece: Some(Piece { operation, whole }) };
            link.post_needed(resources, Some(held), |pair, signal| match operation {
                Operation::Read { .. } => pair.read(signal, slice, there),
                Operation::Write { .. } => pair.write(signal, Data::Registered(slice), there),
                Operation::FetchAdd { addend, .. } => pair.fetch_add(signal, slice, there, addend),
                Operation::CompareSwap { expected, new, .. } => pair.compare_swap(signal, slice, there, expected, new),
            })?;
        }
        Ok(link.transfers.is_empty())
    }
}

impl Piece {
    /// Takes its result from its buffer, if it had one. Gives the token if the whole operation has now succeeded.
    pub(super) fn finish(self, buffer: Option<&[u8]>) -> Option<u64> {
        let (start, length) = local_memory(self.operation);
        if let Some(buffer) = buffer.filter(|_| !matches!(self.operation, Operation::Write { .. })) {
            // SAFETY: the caller of `start` keeps the memory valid until the token is given back.
            unsafe { ptr::copy_nonoverlapping(buffer[..length].as_ptr(), start, length) };
        }
        self.whole.filter(|whole| whole.unfinished.fetch_sub(1, Ordering::Relaxed) == 1).map(|whole| whole.token)
    }
}
