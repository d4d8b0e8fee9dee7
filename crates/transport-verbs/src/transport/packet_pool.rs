//! Registered buffers of one size, for packets.

use rankwire_transport::LinkError;

use crate::layer::{Access, Buffer, ProtectionDomain, Slice};

/// Two of the largest MTU. Longer would pin more memory for each short message; shorter would cost more requests.
pub(super) const PACKET_BYTES: usize = 8 << 10;
/// A block is 512 KiB, so that growing is rare and still fits a low locked-memory limit.
const BUFFERS_PER_BLOCK: usize = 64;

/// One buffer, which whoever holds this has to itself.
pub(super) struct BufferId(usize);

pub(super) struct PacketPool {
    domain: ProtectionDomain,
    blocks: Vec<Buffer>,
    free: Vec<BufferId>,
}

impl PacketPool {
    pub(super) fn new(domain: &ProtectionDomain) -> Self {
        Self { domain: domain.clone(), blocks: Vec::new(), free: Vec::new() }
    }

    pub(super) fn grow(&mut self) -> Result<(), LinkError> {
        let first = self.blocks.len() * BUFFERS_PER_BLOCK;
        let access = Access::LOCAL_WRITE | Access::RELAXED_ORDERING;
        self.blocks.push(Buffer::new(&self.domain, (BUFFERS_PER_BLOCK * PACKET_BYTES) as u32, access)?);
        self.free.extend((first..first + BUFFERS_PER_BLOCK).map(BufferId));
        Ok(())
    }

    /// It grows rather than wait, so that buffers held up by one peer do not stop traffic to another.
    pub(super) fn take(&mut self) -> Result<BufferId, LinkError> {
        loop {
            match self.free.pop() {
                Some(buffer) => return Ok(buffer),
                None => self.grow()?,
            }
        }
    }

    pub(super) fn give_back(&mut self, buffer: BufferId) {
        self.free.push(buffer);
    }

    pub(super) fn slice(&self, buffer: &BufferId, length: usize) -> Slice {
        let start = buffer.0 % BUFFERS_PER_BLOCK * PACKET_BYTES;
        self.blocks[buffer.0 / BUFFERS_PER_BLOCK].slice(start..start + length.min(PACKET_BYTES))
    }

    /// Only for a buffer that no request is using: one not yet posted, or whose completion has come.
    pub(super) fn bytes(&mut self, buffer: &BufferId) -> &mut [u8] {
        let start = buffer.0 % BUFFERS_PER_BLOCK * PACKET_BYTES;
        // SAFETY: peers have no access to a block, and callers touch a posted buffer only after its completion or once
        // its queue pair is in the error state, in which the adapter leaves it alone.
        unsafe { self.blocks[buffer.0 / BUFFERS_PER_BLOCK].bytes(start..start + PACKET_BYTES) }
    }
}
