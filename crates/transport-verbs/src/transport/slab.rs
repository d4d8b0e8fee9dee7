//! Registered buffers of one size, for packets.

use rankwire_transport::LinkError;

use crate::layer::{Access, Buffer, ProtectionDomain, Slice};

/// Two of the largest MTU. Longer would pin more memory for each short message; shorter would cost more requests.
pub(super) const PACKET_BYTES: usize = 8 << 10;
/// A block is 512 KiB, so that growing is rare and still fits a low locked-memory limit.
const SLOTS_A_BLOCK: usize = 64;

/// One buffer, which whoever holds this has to itself.
pub(super) struct Slot(usize);

pub(super) struct Slab {
    domain: ProtectionDomain,
    blocks: Vec<Buffer>,
    free: Vec<Slot>,
}

impl Slab {
    pub(super) fn new(domain: &ProtectionDomain) -> Result<Self, LinkError> {
        let mut slab = Self { domain: domain.clone(), blocks: Vec::new(), free: Vec::new() };
        slab.grow()?;
        Ok(slab)
    }

    fn grow(&mut self) -> Result<(), LinkError> {
        let first = self.blocks.len() * SLOTS_A_BLOCK;
        self.blocks.push(Buffer::new(&self.domain, (SLOTS_A_BLOCK * PACKET_BYTES) as u32, Access::LOCAL_WRITE)?);
        self.free.extend((first..first + SLOTS_A_BLOCK).map(Slot));
        Ok(())
    }

    /// It grows rather than wait, so that buffers held up by one peer do not stop traffic to another.
    pub(super) fn take(&mut self) -> Result<Slot, LinkError> {
        loop {
            match self.free.pop() {
                Some(slot) => return Ok(slot),
                None => self.grow()?,
            }
        }
    }

    pub(super) fn give_back(&mut self, slot: Slot) {
        self.free.push(slot);
    }

    pub(super) fn slice(&self, slot: &Slot, length: usize) -> Slice {
        let start = slot.0 % SLOTS_A_BLOCK * PACKET_BYTES;
        self.blocks[slot.0 / SLOTS_A_BLOCK].slice(start..start + length.min(PACKET_BYTES))
    }

    /// Only for a slot that no request is using: one not yet posted, or whose completion has come.
    pub(super) fn bytes(&mut self, slot: &Slot) -> &mut [u8] {
        let start = slot.0 % SLOTS_A_BLOCK * PACKET_BYTES;
        // SAFETY: peers have no access to a block, and callers touch a posted slot only after its completion or once
        // its queue pair is in the error state, in which the adapter leaves it alone.
        unsafe { self.blocks[slot.0 / SLOTS_A_BLOCK].bytes(start..start + PACKET_BYTES) }
    }
}
