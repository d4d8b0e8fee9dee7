//! The shared slots. A note has a line with its stamp, which is written last. A short note is in that line too, and a longer
//! one in the heap, so a slot takes only the memory that its notes have needed.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rankwire_transport::{PeerId, Slots, Source, Stores, copy_slice};

use crate::link::Mapped;
use crate::memory::heap::{Block, Heap};
use crate::memory::layout::{LINE, LONGEST_NOTE, NOTES, PAGE, SLOTS};
use crate::memory::region::Region;
use crate::ring::WORD;

/// The stamp, and a word with the length and a long note's page. That is one word, so that whoever looks at a note that is
/// being replaced still finds memory of the heap.
const HEAD: usize = 2 * WORD;
const LENGTH_BITS: u32 = LONGEST_NOTE.ilog2() + 1;
const LONGEST_IN_LINE: usize = LINE - HEAD;
/// After a note this short, for which latency matters, all the lines of the next are prefetched.
const LONGEST_PREFETCHED: usize = 2048;

/// The memory of this process's notes that do not fit their line.
#[derive(Default)]
pub(crate) struct LongNotes {
    slots: Vec<[Option<Block>; NOTES]>,
    stores: Stores,
}

impl LongNotes {
    /// Blocks at least double as they grow, so those that are left behind add up to less than the last.
    fn block(&mut self, slot: usize, stamp: u64, length: usize, heap: &mut Heap) -> Block {
        if self.slots.len() <= slot {
            self.slots.resize(slot + 1, [None; NOTES]);
        }
        let block = &mut self.slots[slot][stamp as usize % NOTES];
        match block {
            Some(block) if block.memory.len() >= length => *block,
            _ => *block.insert(heap.allocate(length.next_power_of_two().clamp(PAGE, LONGEST_NOTE))),
        }
    }

    fn prefetch_for_write(&self, slot: usize, stamp: u64, length: usize) {
        if let Some(Block { memory, .. }) = self.slots[slot][stamp as usize % NOTES] {
            (0..length).step_by(LINE).for_each(|line| memory.prefetch_for_write(line));
        }
    }
}

impl Mapped {
    #[inline(always)]
    fn note_line(&self, owner: usize, slot: u32, stamp: u64) -> Region {
        self.tables.part(self.layout.note(owner, slot as usize % SLOTS, stamp), LINE)
    }

    /// Publishes the note that has been written.
    #[inline(always)]
    fn stamp(&self, line: Region, (slot, stamp): (u32, u64), place: usize, readers: &[PeerId]) {
        line.word(WORD).store(place as u64, Relaxed);
        line.word(0).store(stamp, Release);
        self.tables.prefetch_for_write(self.layout.note(self.me, slot as usize % SLOTS, stamp + 1));
        for reader in readers.iter().filter(|reader| reader.index() != self.me) {
            self.doorbell(reader.index()).ring();
        }
    }

    #[inline(never)]
    fn long_note(&self, place: usize) -> &[u8] {
        self.buffers.heap.bytes((place >> LENGTH_BITS) * PAGE, place % (1 << LENGTH_BITS))
    }
}

impl Slots for Mapped {
    fn count(&self) -> u32 {
        SLOTS as u32
    }

    fn bytes(&self) -> usize {
        LONGEST_NOTE
    }

    fn publish(&mut self, slot: u32, stamp: u64, note: &mut dyn Source, readers: &[PeerId]) {
        let (mut line, length) = (self.note_line(self.me, slot, stamp), note.remaining());
        if length <= LONGEST_IN_LINE {
            note.fill(line.bytes_mut(HEAD, length));
            return self.stamp(line, (slot, stamp), length, readers);
        }
        let index = slot as usize % SLOTS;
        let Block { offset, mut memory } = self.long_notes.block(index, stamp, length, &mut self.buffers.heap);
        self.long_notes.stores.fill(memory.bytes_mut(0, length), note, &mut self.buffers.staging, || None);
        self.stamp(line, (slot, stamp), (offset / PAGE) << LENGTH_BITS | length, readers);
        if length <= LONGEST_PREFETCHED {
            self.long_notes.prefetch_for_write(index, stamp + 1, length);
        }
    }

    fn publish_bytes(&mut self, slot: u32, stamp: u64, mut note: &[u8], readers: &[PeerId]) {
        if note.len() > LONGEST_IN_LINE {
            return self.publish(slot, stamp, &mut note, readers);
        }
        let mut line = self.note_line(self.me, slot, stamp);
        copy_slice(note, line.bytes_mut(HEAD, note.len()));
        self.stamp(line, (slot, stamp), note.len(), readers);
    }

    fn wake(&mut self, peer: PeerId) {
        self.doorbell(peer.index()).ring();
    }

    fn read(&self, peer: PeerId, slot: u32, stamp: u64) -> Option<&[u8]> {
        let offset = self.layout.note(peer.index(), slot as usize % SLOTS, stamp);
        (self.tables.word(offset).load(Acquire) >= stamp).then(|| {
            match self.tables.word(offset + WORD).load(Relaxed) as usize {
                length @ ..=LONGEST_IN_LINE => self.tables.bytes(offset + HEAD, length),
                place => self.long_note(place),
            }
        })
    }
}
