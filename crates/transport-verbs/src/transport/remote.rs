//! Reads, writes and atomic operations on a peer's memory.
//!
//! A registration pins pages, not addresses, so one that outlived its transfer would reach the old pages after the
//! program had freed or remapped them. None does.

use std::collections::VecDeque;
use std::ptr;

use rankwire_transport::{LinkError, Operation, PeerId, Region, RemoteMemory, Rights};

use super::VerbsTransport;
use super::link::{Held, Link, SendResources};
use super::packet_pool::PACKET_BYTES;
use crate::layer::{Access, Data, Registration, Target};

/// Set in every key, as an R_Key may be 0.
const KEY_MARK: u64 = 1 << 32;

/// An operation that has been started.
pub(super) struct Transfer {
    operation: Operation,
    target: Target,
    token: u64,
    /// Of its local memory. With none it is short, and is copied through a buffer.
    registration: Option<Registration>,
    largest_piece: usize,
    posted: usize,
}

// SAFETY: the caller of `start` keeps the local memory valid, whichever thread has the transport.
unsafe impl Send for Transfer {}

fn local_memory(operation: Operation) -> (*mut u8, usize) {
    match operation {
        Operation::Read { into, length } => (into, length),
        Operation::Write { from, length } => (from.cast_mut(), length),
        Operation::FetchAdd { old, .. } | Operation::CompareSwap { old, .. } => (old.cast(), size_of::<u64>()),
    }
}

impl Transfer {
    pub(super) fn has_begun(&self) -> bool {
        self.posted > 0
    }

    /// Posts pieces from the front of `transfers` while there is room, and says whether that was all.
    pub(super) fn post_some(
        transfers: &mut VecDeque<Self>,
        link: &mut Link,
        resources: &mut SendResources,
    ) -> Result<bool, LinkError> {
        while let Some(transfer) = transfers.front_mut().filter(|_| link.has_room_for_operation(resources)) {
            let (operation, (start, whole)) = (transfer.operation, local_memory(transfer.operation));
            let length = transfer.largest_piece.min(whole - transfer.posted);
            let (buffer, slice) = if let Some(registration) = &transfer.registration {
                (None, registration.slice(start.wrapping_add(transfer.posted), length as u32))
            } else {
                let Ok(buffer) = resources.pool.take() else { break };
                if let Operation::Write { from, .. } = operation {
                    // SAFETY: the caller of `start` keeps the memory valid, and it is no longer than a buffer.
                    unsafe { ptr::copy_nonoverlapping(from, resources.pool.bytes(&buffer).as_mut_ptr(), length) };
                }
                let slice = resources.pool.slice(&buffer, length);
                (Some(buffer), slice)
            };
            let there =
                Target { address: transfer.target.address.wrapping_add(transfer.posted as u64), ..transfer.target };
            transfer.posted += length;
            let transfer = transfers.pop_front_if(|transfer| transfer.posted == whole);
            link.post_needed(resources, Some(Held { buffer, transfer }), |pair, signal| match operation {
                Operation::Read { .. } => pair.read(signal, slice, there),
                Operation::Write { .. } => pair.write(signal, Data::Registered(slice), there),
                Operation::FetchAdd { addend, .. } => pair.fetch_add(signal, slice, there, addend),
                Operation::CompareSwap { expected, new, .. } => pair.compare_swap(signal, slice, there, expected, new),
            })?;
        }
        Ok(transfers.is_empty())
    }

    /// Takes its result from its buffer, if it had one, and gives its token.
    pub(super) fn finish(self, buffer: Option<&[u8]>) -> u64 {
        let (start, length) = local_memory(self.operation);
        if let Some(buffer) = buffer.filter(|_| !matches!(self.operation, Operation::Write { .. })) {
            // SAFETY: the caller of `start` keeps the memory valid until the token is given back.
            unsafe { ptr::copy_nonoverlapping(buffer[..length].as_ptr(), start, length) };
        }
        self.token
    }
}

impl RemoteMemory for VerbsTransport {
    unsafe fn expose(&mut self, start: *mut u8, length: usize, rights: Rights) -> Option<Region> {
        let mut access = if rights == Rights::Read { Access::REMOTE_READ } else { Access::all() };
        if self.own.has_atomics == 0 {
            access.remove(Access::REMOTE_ATOMIC);
        }
        // SAFETY: the caller keeps the memory valid until the registration is withdrawn or dropped.
        let registration = unsafe { Registration::new(&self.domain, start, length, access) }.ok()?;
        let Target { address, key } = registration.target(start);
        self.exposed.insert(key, registration);
        Some(Region { address, key: KEY_MARK | u64::from(key) })
    }

    fn withdraw(&mut self, region: Region) {
        self.exposed.remove(&(region.key as u32));
    }

    fn abandon(&mut self, peer: PeerId) {
        self.peers.lose(peer, &"it was given up");
    }

    unsafe fn start(&mut self, peer: PeerId, target: Region, operation: Operation, token: u64) -> bool {
        let Some(address) = self.peers.get(peer).and_then(|peer| peer.address) else { return false };
        let is_possible = match operation {
            Operation::Write { .. } => true,
            _ if self.own.reads == 0 || address.reads == 0 => false,
            Operation::Read { .. } => true,
            _ => self.own.has_atomics != 0 && address.has_atomics != 0,
        };
        if !is_possible || self.peers.dial(peer, &self.setup).is_err() {
            return false;
        }
        let (start, length) = local_memory(operation);
        let mut registration = None;
        if length > PACKET_BYTES {
            let access =
                if matches!(operation, Operation::Write { .. }) { Access::empty() } else { Access::LOCAL_WRITE };
            // SAFETY: the caller keeps the memory valid until the transfer, which holds the registration, has ended.
            let Ok(made) = (unsafe { Registration::new(&self.domain, start, length, access) }) else { return false };
            registration = Some(made);
        }
        let transfer = Transfer {
            operation,
            target: Target { address: target.address, key: target.key as u32 },
            token,
            registration,
            largest_piece: PACKET_BYTES.max(self.own.largest_message.min(address.largest_message).get() as usize),
            posted: 0,
        };
        self.peers.enqueue(peer, transfer);
        true
    }
}
