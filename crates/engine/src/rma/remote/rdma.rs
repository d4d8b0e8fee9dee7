//! Accesses by the transport's remote direct memory access, in which the target's engine has no part.

use std::ops::Range;

use rankwire_transport::{Operation, PeerId, Region, Transport};

use super::Origin;
use super::backlog::Outstanding;
use crate::base::{Buffer, Result};
use crate::request::Link;
use crate::rma::Update;
use crate::rma::local::{Direction, Method, Packed};
use crate::rma::place::Place;

/// Shorter runs go better packed into a message than as an operation each: this is one packet.
const SHORTEST_RUN: usize = 4096;
/// The size of the transport's atomics.
pub const WORD: usize = size_of::<u64>();

/// Closes a region of this rank's memory, if it was exposed through the transport to `peer`.
pub fn withdraw(link: &mut impl Transport, peer: Option<PeerId>, region: Region) {
    if let Some(memory) = peer.filter(|_| region.key != 0).and_then(|peer| link.remote_memory(peer)) {
        memory.withdraw(region);
    }
}

impl<T: Link> Origin<'_, T> {
    /// How the transport names offset 0 of the target's memory, if `span` is exposed.
    fn region(&self, span: &Range<usize>) -> Option<Region> {
        let (start, region) = match self.window.is_dynamic {
            true => self.window.attached.copies.get(&self.rank)?.regions()?.region(span)?,
            false => (0, self.window.members[self.rank as usize].region),
        };
        (region.key != 0).then_some(Region { address: region.address.wrapping_sub(start as u64), ..region })
    }

    /// Starts an operation at `offset`, and gives its serial number unless the transport cannot.
    ///
    /// # Safety
    /// The operation's memory stays valid until it is retired.
    unsafe fn start(&mut self, region: Region, offset: usize, operation: Operation) -> Option<u64> {
        let there = Region { address: region.address.wrapping_add(offset as u64), ..region };
        // SAFETY: it is retired only once its transfer has ended.
        let transfer = Some(unsafe { self.endpoint.start_remote(self.peer, there, operation) }?);
        Some(self.push(Outstanding { transfer, ..Outstanding::default() }))
    }

    /// Says whether it has moved `data`. If only some runs could start, an RMA request repeats those.
    pub(super) fn transfer_by_rdma(&mut self, direction: Direction, data: &Buffer, place: &Place) -> Result<bool> {
        let suits = place.only_run().is_some() || place.bytes / place.run_count() >= SHORTEST_RUN;
        let suits = suits && (direction == Direction::Put || data.start().is_some());
        let Some(region) = self.region(&place.span).filter(|_| suits) else { return Ok(false) };
        let Packed { mut start, temporary } = Packed::of(data)?;
        let started = place.runs().all(|(offset, length)| {
            let operation = match direction {
                Direction::Get => Operation::Read { into: start, length },
                Direction::Put => Operation::Write { from: start, length },
            };
            start = start.wrapping_add(length);
            // SAFETY: the data are lent until a flush, and a copy of them is held in the backlog, behind this.
            unsafe { self.start(region, offset, operation) }.is_some()
        });
        if temporary.len() > 0 {
            self.push(Outstanding { held: temporary, ..Outstanding::default() });
        }
        Ok(started)
    }

    /// Fetches and updates a word with the transport's own atomic, if that keeps updates atomic and in order.
    pub(super) fn fetch_by_rdma(
        &mut self,
        update: &Update,
        operand: &Buffer,
        result: &Buffer,
        at: usize,
    ) -> Option<()> {
        let (region, backlog) = (self.region(&(at..at + WORD))?, self.backlog());
        let (range, old) = (backlog.atomic_range.as_ref()?, result.start()?.cast());
        let is_in_range = range.start <= at && at + WORD <= range.end;
        let is_aligned = region.address.wrapping_add(at as u64).is_multiple_of(WORD as u64);
        if !is_in_range || !is_aligned || backlog.unconfirmed || !backlog.operations.is_empty() {
            return None;
        }
        let mut given = [[0; WORD]; 2];
        operand.read(0, &mut given.as_flattened_mut()[..operand.len()]);
        let [first, second] = given.map(u64::from_ne_bytes);
        let operation = match update.method {
            Method::Add | Method::Load => Operation::FetchAdd { addend: first, old },
            Method::CompareSwap => Operation::CompareSwap { expected: second, new: first, old },
            Method::Swap | Method::Other(_) => return None,
        };
        // SAFETY: the result is lent until a flush.
        self.backlog().last_atomic = unsafe { self.start(region, at, operation) }?;
        Some(())
    }
}
