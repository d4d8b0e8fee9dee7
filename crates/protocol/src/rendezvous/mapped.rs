//! Rendezvous with one copy: the receiver reads the sender's buffer through memory that both have mapped.

use rankwire_transport::{PeerId, Region, Transport};

use super::Pull;
use crate::transfer::State;
use crate::{Ending, Endpoint, TransferId};

impl<T: Transport> Endpoint<T> {
    /// What lets the peer read a long send's buffer so, if it can.
    pub(crate) fn offer_mapping(&mut self, peer: PeerId, id: TransferId) -> Option<Region> {
        let bytes = self.tables.transfers[id].buffer.as_slice().filter(|it| it.len() > self.tables.limits.eager)?;
        let key = self.link.mapping_key(peer, bytes)?;
        Some(Region { address: bytes.as_ptr().expose_provenance() as u64, key })
    }

    /// Reads the oldest of those messages. That waits for a poll, so that a receive that finds its message does not hold up
    /// the sends that its program is about to start.
    #[inline(never)]
    pub(crate) fn read_mapped(&mut self) -> bool {
        let Some((id, source)) = self.tables.mapped_reads.pop_front() else { return false };
        let Some(receive) = self.tables.transfers.get_mut(id).filter(|it| it.state == State::Filling) else {
            return true;
        };
        let (Some(peer), sender) = (receive.peer, receive.partner) else { return true };
        // SAFETY: the sender leaves its buffer alone until it is answered.
        if let Some(bytes) = unsafe { self.link.map_remote(peer, source, receive.length.min(receive.buffer.len())) } {
            receive.absorb(bytes);
            self.tables.acknowledge(peer, sender);
            self.tables.end(id, Ending::Delivered);
        } else {
            self.tables.allow_pull(Pull { receive: id, address: source.address });
            self.tables.ask_for_data(peer, id);
        }
        self.send_backlog();
        true
    }
}
