//! The slots of the job's shared memory under the process's numbers, for when there are other transports too.

use rankwire_transport::{PeerId, Slots, Source, Transport};
use tinyvec::TinyVec;

use crate::multiplexer::Multiplexer;

impl Multiplexer {
    fn local_slots(&self) -> Option<&dyn Slots> {
        self.local.as_ref()?.shared_slots()
    }
}

impl Slots for Multiplexer {
    fn count(&self) -> u32 {
        self.local_slots().map_or(0, Slots::count)
    }

    fn reaches(&self, peer: PeerId) -> bool {
        self.local_number(peer).is_some()
    }

    fn bytes(&self) -> usize {
        self.local_slots().map_or(0, Slots::bytes)
    }

    fn publish(&mut self, slot: u32, stamp: u64, note: &mut dyn Source, readers: &[PeerId]) {
        let readers: TinyVec<[PeerId; 32]> = readers.iter().filter_map(|&peer| self.local_number(peer)).collect();
        if let Some(slots) = self.local.as_mut().and_then(Transport::slots) {
            slots.publish(slot, stamp, note, &readers);
        }
    }

    fn wake(&mut self, peer: PeerId) {
        if let (Some(peer), Some(slots)) = (self.local_number(peer), self.local.as_mut().and_then(Transport::slots)) {
            slots.wake(peer);
        }
    }

    fn read(&self, peer: PeerId, slot: u32, stamp: u64) -> Option<&[u8]> {
        self.local_slots()?.read(self.local_number(peer)?, slot, stamp).inspect(|_| self.silent_since.set(None))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use rankwire_transport_shm::ShmTransport;

    use super::*;
    use crate::multiplexer::{Kind, OpenTransport};

    /// Otherwise a rank that hears only through the slots would take ever longer naps in the network's transport.
    #[test]
    fn a_note_that_has_come_ends_the_silence() {
        let (mut multiplexer, me) = (Multiplexer::default(), PeerId(0));
        let local = Kind::Shm(Box::new(ShmTransport::new(me, 1).unwrap()));
        multiplexer.add_shared_memory(OpenTransport(local), 1, vec![0]);
        multiplexer.silent_since.set(Some(Instant::now()));
        assert!(multiplexer.read(me, 0, 1).is_none() && multiplexer.silent_since.get().is_some());
        multiplexer.publish(0, 1, &mut &b"note"[..], &[]);
        assert!(multiplexer.read(me, 0, 1).is_some() && multiplexer.silent_since.get().is_none());
    }
}
