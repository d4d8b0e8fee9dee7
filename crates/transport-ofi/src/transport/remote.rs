//! Reads and writes of a peer's memory.

use std::collections::HashMap;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rankwire_transport::{Lasting, LinkError, Operation, PeerId, Region, RemoteMemory, Rights};

use super::OfiTransport;
use super::apart::Departure;
use super::sending::Waiting;
use super::state::State;
use crate::fabric::{Access, Local, Registration, Remote};
use crate::wire::Kind;

/// libfabric cannot take an operation back. Those with a dead peer fail at once, or else never move again.
const ABANDON_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Purpose {
    /// A read or a write, whose end the sink is told of.
    Access { is_write: bool, target: Region, token: u64 },
    /// A frame's payload that travels apart.
    Payload { tag: u64 },
}

/// An operation on the program's own memory that has been started.
pub(super) struct Transfer {
    start: *mut u8,
    length: usize,
    purpose: Purpose,
    /// It goes through its slot's buffer, which is cheaper than registering so little.
    is_copied: bool,
    registration: Option<Arc<Registration>>,
}

// SAFETY: the caller of `start` keeps the local memory valid, whichever thread has the transport.
unsafe impl Send for Transfer {}

impl Transfer {
    /// For a provider that needs no local registration.
    pub fn of_payload(payload: Lasting, tag: u64) -> Self {
        let (start, length) = (payload.memory().cast(), payload.memory().len());
        Self { start, length, purpose: Purpose::Payload { tag }, is_copied: false, registration: None }
    }
}

struct Exposure {
    _registration: Arc<Registration>,
    /// Its address for the peers, and in this process.
    address: u64,
    start: usize,
    length: usize,
    rights: Rights,
}

/// By the key of their regions, which is the provider's plus 1. A cache may give several the same.
#[derive(Default)]
pub(super) struct Exposures(HashMap<u64, Vec<Exposure>>);

impl Exposures {
    /// The aligned word that a peer calls `place`, if it may change that.
    pub fn word(&self, place: Region) -> Option<*mut u64> {
        self.0.get(&place.key)?.iter().filter(|it| it.rights == Rights::All).find_map(|it| {
            let offset = usize::try_from(place.address.checked_sub(it.address)?).ok()?;
            let is_inside = offset.checked_add(size_of::<u64>())? <= it.length;
            is_inside.then(|| ptr::with_exposed_provenance_mut::<u64>(it.start + offset)).filter(|it| it.is_aligned())
        })
    }

    fn remove(&mut self, region: Region) {
        let Some(same_key) = self.0.get_mut(&region.key) else { return };
        // Exposures with one region share the provider's registration, so the one that allows most is kept longest.
        let same_region = same_key.iter().enumerate().filter(|(_, it)| it.address == region.address);
        if let Some((index, _)) = same_region.min_by_key(|(_, it)| (it.rights == Rights::All, it.length)) {
            same_key.swap_remove(index);
        }
        if same_key.is_empty() {
            self.0.remove(&region.key);
        }
    }
}

impl State {
    /// Gives the transfer back if the provider has no room for it.
    pub fn post_transfer(
        &mut self,
        peer: PeerId,
        slot: usize,
        transfer: Transfer,
    ) -> Result<Option<Transfer>, LinkError> {
        let (start, length, destination) = (transfer.start, transfer.length, self.destination(peer));
        let local = match transfer.is_copied {
            true => self.pool.local(slot, length, self.pool_registration.as_ref()),
            false => Local { start, length, registration: transfer.registration.as_deref() },
        };
        // SAFETY: whoever has lent the memory keeps it valid, and the slot is not free again until it has completed.
        let is_posted = unsafe {
            match transfer.purpose {
                Purpose::Access { is_write, target, .. } => {
                    if transfer.is_copied && is_write {
                        ptr::copy_nonoverlapping(start, local.start, length);
                    }
                    let remote = Remote { destination, address: target.address, key: target.key.wrapping_sub(1) };
                    self.endpoint.access(slot, local, remote, is_write)?
                }
                Purpose::Payload { tag } => self.endpoint.send_tagged(slot, local, destination, tag)?,
            }
        };
        if !is_posted {
            return Ok(Some(transfer));
        }
        self.take_slot(peer, Some(transfer));
        Ok(None)
    }

    pub fn finish_transfer(&mut self, peer: PeerId, slot: usize, transfer: Transfer) {
        let Purpose::Access { is_write, token, .. } = transfer.purpose else {
            return self.peers.record(peer).departure = Departure::Ended;
        };
        if transfer.is_copied && !is_write {
            let read = self.pool.bytes(slot, transfer.length);
            // SAFETY: the caller of `start` keeps the memory valid until the token is given back.
            unsafe { ptr::copy_nonoverlapping(read.as_ptr(), transfer.start, read.len()) };
        }
        self.finished.push_back((peer, token));
    }

    /// Waits until the provider has let go of the program's memory in its transfers with `peer`, which is down.
    pub fn await_transfers(&mut self, peer: PeerId) {
        let began = std::time::Instant::now();
        self.wait_until(ABANDON_PATIENCE, |state| {
            let mut of_peer = state.postings.iter().flatten().filter(|posting| posting.peer == peer);
            let has_memory = of_peer.any(|it| it.transfer.as_ref().is_some_and(|it| !it.is_copied))
                || state.expected.values().any(|it| it.peer == peer && it.landing.is_some());
            !has_memory || began.elapsed() > ABANDON_PATIENCE
        });
    }
}

impl RemoteMemory for OfiTransport {
    unsafe fn expose(&mut self, start: *mut u8, length: usize, rights: Rights) -> Option<Region> {
        let state = &mut *self.state();
        let access = match rights {
            Rights::Read => Access::PeersRead,
            Rights::All => Access::PeersReadAndWrite,
        };
        // SAFETY: the caller keeps the memory valid until the registration is withdrawn or dropped.
        let registration = unsafe { state.registrations.get(&mut state.endpoint, start, length, access) }?;
        let region = Region { address: registration.address_of(start), key: registration.key() + 1 };
        let exposure = Exposure {
            _registration: registration,
            address: region.address,
            start: start.expose_provenance(),
            length,
            rights,
        };
        state.exposures.0.entry(region.key).or_default().push(exposure);
        Some(region)
    }

    fn withdraw(&mut self, region: Region) {
        self.state().exposures.remove(region);
    }

    fn shares_atomics(&mut self) -> bool {
        true
    }

    unsafe fn start(&mut self, peer: PeerId, target: Region, operation: Operation, token: u64) -> bool {
        let state = &mut *self.state();
        if state.prepare(peer).is_err() {
            return false;
        }
        let (start, length, is_write) = match operation {
            Operation::Read { into, length } => (into, length, false),
            Operation::Write { from, length } => (from.cast_mut(), length, true),
            Operation::FetchAdd { addend, old } => {
                state.start_atomic(peer, Kind::FetchAdd, target, [addend, 0], old, token);
                return true;
            }
            Operation::CompareSwap { expected, new, old } => {
                state.start_atomic(peer, Kind::CompareSwap, target, [new, expected], old, token);
                return true;
            }
        };
        if length > state.endpoint.longest_operation {
            return false;
        }
        let is_copied = state.endpoint.needs_local_registration() && length <= state.sizes.packet;
        let access = if is_write { Access::WriteFrom } else { Access::ReadInto };
        let mut registration = None;
        if state.endpoint.needs_local_registration() && !is_copied {
            // SAFETY: the caller keeps the memory valid until the transfer, which holds the registration, has ended.
            registration = unsafe { state.registrations.get(&mut state.endpoint, start, length, access) };
            if registration.is_none() {
                return false;
            }
        }
        let transfer =
            Transfer { start, length, purpose: Purpose::Access { is_write, target, token }, is_copied, registration };
        state.submit(peer, Waiting::Transfer(transfer));
        true
    }

    fn abandon(&mut self, peer: PeerId) {
        let mut state = self.state();
        state.lose(peer, LinkError("it was given up".into()));
        state.await_transfers(peer);
    }
}
