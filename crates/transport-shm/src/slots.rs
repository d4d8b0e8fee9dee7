//! The shared slots: a stamp, written last, and a note in the same line and those after it.

use std::sync::atomic::Ordering::{Acquire, Release};

use rankwire_transport::{PeerId, Slots, Source};

use crate::layout::{NOTE, SLOTS};
use crate::link::Mapped;

/// Keeps a note aligned for any element.
const STAMP: usize = 16;

impl Slots for Mapped {
    fn count(&self) -> u32 {
        SLOTS as u32
    }

    fn bytes(&self) -> usize {
        NOTE - STAMP
    }

    fn publish(&mut self, slot: u32, stamp: u64, note: &mut dyn Source, readers: &[PeerId]) {
        let mut memory = self.whole.part(self.layout.note(self.me, slot as usize % SLOTS, stamp), NOTE);
        note.fill(memory.bytes_mut(STAMP, note.remaining()));
        memory.word(0).store(stamp, Release);
        for reader in readers.iter().filter(|reader| reader.index() != self.me) {
            self.peers[reader.index()].doorbell.ring();
        }
    }

    fn read(&self, peer: PeerId, slot: u32, stamp: u64) -> Option<&[u8]> {
        let offset = self.layout.note(peer.index(), slot as usize % SLOTS, stamp);
        (self.whole.word(offset).load(Acquire) >= stamp).then(|| self.whole.bytes(offset + STAMP, NOTE - STAMP))
    }
}
