//! The shared slots: a stamp, written last, and a note in the same line or else in those after it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rankwire_transport::{PeerId, Slots, Source, copy_slice};

use crate::layout::{LINE, NOTE, SLOTS};
use crate::link::Mapped;
use crate::region::Region;
use crate::ring::WORD;

/// The stamp and the length.
const HEAD: usize = 2 * WORD;
/// After a note this short, for which latency matters, all the lines of the next are prefetched.
const LONGEST_PREFETCHED: usize = 2048;

impl Mapped {
    /// Publishes the note of `length` that has been written to `memory`.
    #[inline(always)]
    fn stamp(&self, memory: Region, (slot, stamp): (u32, u64), length: usize, readers: &[PeerId]) {
        memory.word(WORD).store(length as u64, Relaxed);
        memory.word(0).store(stamp, Release);
        let next = self.layout.note(self.me, slot as usize % SLOTS, stamp + 1);
        let ahead = if (LINE - HEAD + 1..=LONGEST_PREFETCHED).contains(&length) { LINE + length } else { LINE };
        (next..next + ahead).step_by(LINE).for_each(|line| self.whole.prefetch_for_write(line));
        for reader in readers.iter().filter(|reader| reader.index() != self.me) {
            self.peers[reader.index()].doorbell.ring();
        }
    }
}

impl Slots for Mapped {
    fn count(&self) -> u32 {
        SLOTS as u32
    }

    fn bytes(&self) -> usize {
        NOTE - LINE
    }

    fn publish(&mut self, slot: u32, stamp: u64, note: &mut dyn Source, readers: &[PeerId]) {
        let mut memory = self.whole.part(self.layout.note(self.me, slot as usize % SLOTS, stamp), NOTE);
        let length = note.remaining();
        if length <= LINE - HEAD {
            note.fill(memory.bytes_mut(HEAD, length));
        } else {
            self.peers[self.me].stores.fill(memory.bytes_mut(LINE, length), note, &mut self.staging);
        }
        self.stamp(memory, (slot, stamp), length, readers);
    }

    fn publish_bytes(&mut self, slot: u32, stamp: u64, mut note: &[u8], readers: &[PeerId]) {
        if note.len() > LINE - HEAD {
            return self.publish(slot, stamp, &mut note, readers);
        }
        let mut line = self.whole.part(self.layout.note(self.me, slot as usize % SLOTS, stamp), LINE);
        copy_slice(note, line.bytes_mut(HEAD, note.len()));
        self.stamp(line, (slot, stamp), note.len(), readers);
    }

    fn wake(&mut self, peer: PeerId) {
        self.peers[peer.index()].doorbell.ring();
    }

    fn read(&self, peer: PeerId, slot: u32, stamp: u64) -> Option<&[u8]> {
        let offset = self.layout.note(peer.index(), slot as usize % SLOTS, stamp);
        (self.whole.word(offset).load(Acquire) >= stamp).then(|| {
            let length = self.whole.word(offset + WORD).load(Relaxed) as usize;
            self.whole.bytes(offset + if length <= LINE - HEAD { HEAD } else { LINE }, length.min(NOTE - LINE))
        })
    }
}
