//! A process's *inbox*: a list to which all its peers add *cells* of their own memory.
//!
//! A cell has a whole frame from a peer that sends seldom, or asks the receiver to poll a ring. One compare-and-swap adds
//! it, so a sender that is stopped at any point holds up no other, and an inbox is never full.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rankwire_transport::{Source, copy_slice};

use crate::memory::heap::Block;
use crate::memory::layout::LINE;
use crate::memory::region::Region;
use crate::ring::WORD;

/// The offset of the cell that was added before, or 0.
const LINK: usize = 0;
/// The sender and the lengths. It is 0 while the cell is free.
const LABEL: usize = WORD;
/// Where a frame starts.
const FRAME: usize = 2 * WORD;
/// In a ring's cell, the ring's offset.
const RING: usize = 2 * WORD;
/// In a ring's cell, whether the reader polls the ring unasked.
const IS_POLLED: usize = 3 * WORD;

#[derive(Clone, Copy)]
pub(crate) struct Inbox(pub Region);

impl Inbox {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.word(0).load(Relaxed) == 0
    }

    fn add(&self, Block { offset, memory }: Block) {
        // Guessing that it is empty takes its line only once.
        let mut last = 0;
        loop {
            memory.word(LINK).store(last, Relaxed);
            match self.0.word(0).compare_exchange(last, offset as u64, SeqCst, Relaxed) {
                Ok(_) => return,
                Err(found) => last = found,
            }
        }
    }

    /// Adds a frame in a [free](is_free) cell, which has at least [`cell_bytes`].
    pub fn add_frame(&self, mut cell: Block, sender: usize, header: &[u8], payload: &mut impl Source) {
        let length = payload.remaining();
        let (start, rest) = cell.memory.bytes_mut(FRAME, header.len() + length).split_at_mut(header.len());
        copy_slice(header, start);
        payload.fill(rest);
        cell.memory.word(LABEL).store(label(sender, header.len(), length), Relaxed);
        self.add(cell);
    }

    /// Empties it, and shows `read` each cell's sender and contents, the oldest first. `find` gives the memory at an offset.
    pub fn take_all(
        &self,
        offsets: &mut Vec<usize>,
        find: impl Fn(usize, usize) -> Region,
        mut read: impl FnMut(usize, Contents<'_>),
    ) {
        let mut next = self.0.word(0).swap(0, Acquire) as usize;
        while next != 0 {
            offsets.push(next);
            next = find(next, LINE).word(LINK).load(Relaxed) as usize;
        }
        while let Some(offset) = offsets.pop() {
            let line = find(offset, LINE);
            let label = line.word(LABEL).load(Relaxed) as usize;
            let (sender, header, length) = (label >> 8 & 0xff_ffff, label & 0xff, label >> 32);
            if header == 0 {
                let ring = find(line.word(RING).load(Relaxed) as usize, length);
                read(sender, Contents::Ring { cell: offset, ring });
            } else {
                let cell = find(offset, cell_bytes(header + length));
                let (header, payload) = cell.bytes(FRAME, header + length).split_at(header);
                read(sender, Contents::Frame { header, payload });
                line.word(LABEL).store(0, Release);
            }
        }
    }
}

pub(crate) enum Contents<'a> {
    Frame {
        header: &'a [u8],
        payload: &'a [u8],
    },
    /// The ring has records. The [`RingCell`] is at this offset.
    Ring {
        cell: usize,
        ring: Region,
    },
}

/// A ring's cell has no header, and the ring's length.
fn label(sender: usize, header: usize, length: usize) -> u64 {
    header as u64 | (sender as u64) << 8 | (length as u64) << 32
}

/// The size of the cell for a frame of `bytes`.
pub(crate) fn cell_bytes(bytes: usize) -> usize {
    (FRAME + bytes).next_power_of_two().max(LINE)
}

/// Whether the receiver of a cell's last frame has read it.
pub(crate) fn is_free(cell: Block) -> bool {
    cell.memory.word(LABEL).load(Acquire) == 0
}

/// The cell by which a ring's writer asks its reader to poll it: with the first record, and again whenever the reader has
/// [stopped](Self::stop_polling). Only a cell that has arrived can be stopped, so none is in the inbox twice.
#[derive(Clone, Copy)]
pub(crate) struct RingCell(pub Block);

impl RingCell {
    /// `cell` is zeroed.
    pub fn new(cell: Block, sender: usize, ring: Block) -> Self {
        cell.memory.word(LABEL).store(label(sender, 0, ring.memory.len()), Relaxed);
        cell.memory.word(RING).store(ring.offset as u64, Relaxed);
        Self(cell)
    }

    /// For the writer, after each record.
    #[inline(always)]
    pub fn ask_unless_polled(&self, inbox: &Inbox) {
        if self.0.memory.word(IS_POLLED).load(Relaxed) == 0 {
            self.ask(inbox);
        }
    }

    #[cold]
    #[inline(never)]
    fn ask(&self, inbox: &Inbox) {
        self.0.memory.word(IS_POLLED).swap(1, Acquire);
        inbox.add(self.0);
    }

    /// For the reader. The writer has no fence after a record, so one that is written just now may come unannounced.
    pub fn stop_polling(&self) {
        self.0.memory.word(IS_POLLED).swap(0, SeqCst);
    }
}
