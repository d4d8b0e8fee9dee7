//! A ring of records from one process to another.
//!
//! A record starts at a cache line, with a word that is written last. That word has a bit that flips with each lap,
//! so the reader polls the very line that brings the frame, and nobody has to wipe it.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::LINE;
use crate::segment::Region;

pub(crate) const WORD: usize = 8;
/// How far ahead a burst claims its lines. From 8 to 16 lines did equally well, and more did worse.
const BURST_LEAD: usize = 8 * LINE;
/// Where the first line of a pooled record names the chunk.
pub(crate) const CHUNK_FIELD: usize = LINE - WORD;

/// Where a record's piece of payload is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// After the header.
    FirstLine,
    OwnLines,
    Chunk,
}

/// The first word of a record.
#[derive(Clone, Copy)]
pub(crate) struct Record(u64);

impl Record {
    const LAP: u64 = 1;

    /// A record with no header continues a payload. `total` is the length of the whole payload.
    #[inline(always)]
    pub fn new(header: usize, piece: usize, total: usize, place: Place) -> Self {
        Self((place as u64) << 1 | (header as u64) << 8 | (piece as u64) << 16 | (total as u64) << 32)
    }

    #[inline(always)]
    pub fn header(self) -> usize {
        usize::from((self.0 >> 8) as u8)
    }

    #[inline(always)]
    pub fn piece(self) -> usize {
        usize::from((self.0 >> 16) as u16)
    }

    #[inline(always)]
    pub fn total(self) -> usize {
        (self.0 >> 32) as usize
    }

    #[inline(always)]
    pub fn place(self) -> Place {
        match self.0 >> 1 & 3 {
            0 => Place::FirstLine,
            1 => Place::OwnLines,
            _ => Place::Chunk,
        }
    }

    /// How much of the ring it takes.
    #[inline(always)]
    pub fn span(self) -> usize {
        if self.place() == Place::OwnLines { LINE + self.piece().next_multiple_of(LINE) } else { LINE }
    }
}

/// One side's place in a ring. Positions count bytes, and never wrap.
struct Cursor {
    ring: Region,
    /// Where the reader publishes its position.
    consumed: Region,
    /// A power of two.
    bytes: usize,
    position: u64,
}

impl Cursor {
    #[inline(always)]
    fn offset(&self, position: u64) -> usize {
        position as usize & (self.bytes - 1)
    }

    /// Set in the first lap, when the memory is still zero.
    #[inline(always)]
    fn lap(&self, position: u64) -> u64 {
        u64::from(position & self.bytes as u64 == 0)
    }

    #[inline(always)]
    fn line(&self) -> Region {
        self.ring.part(self.offset(self.position), LINE)
    }
}

pub(crate) struct Writer {
    cursor: Cursor,
    /// The reader's position when last looked at.
    consumed: u64,
    /// Lines before this position may start with payload from the lap before, which could pass for a record.
    tainted_until: u64,
    /// How many short records have been written since something came from the reader.
    burst: u64,
}

impl Writer {
    pub fn new(ring: Region, bytes: usize, consumed: Region) -> Self {
        Self { cursor: Cursor { ring, consumed, bytes, position: 0 }, consumed: 0, tainted_until: 0, burst: 0 }
    }

    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.cursor.position
    }

    /// Looks how far the reader is.
    #[inline]
    pub fn refresh(&mut self) -> u64 {
        self.consumed = self.cursor.consumed.word(0).load(Acquire);
        self.consumed
    }

    /// Free bytes, as last seen. One line stays free, for the word after the last record.
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.cursor.bytes - LINE - (self.cursor.position - self.consumed) as usize
    }

    /// The longest piece that could have lines of its own here, were the ring empty.
    #[inline]
    pub fn before_end(&self) -> usize {
        self.cursor.bytes - self.cursor.offset(self.cursor.position) - LINE
    }

    /// The first line of the next record, for which there must be room.
    #[inline(always)]
    pub fn line(&self) -> Region {
        self.cursor.line()
    }

    /// The lines after that one.
    #[inline]
    pub fn body(&self, length: usize) -> Region {
        self.cursor.ring.part(self.cursor.offset(self.cursor.position) + LINE, length)
    }

    /// Claims the lines in a range of bytes from the next record's start.
    #[inline(always)]
    pub fn claim(&self, ahead: Range<usize>) {
        for ahead in ahead.step_by(LINE) {
            self.cursor.ring.claim(self.cursor.offset(self.cursor.position + ahead as u64));
        }
    }

    /// Something has come from the reader, and a reply is likely. Taking the line from the reader then overlaps with
    /// all the work up to that reply: a fifth of a round trip's time between distant cores.
    #[inline(always)]
    pub fn expect_reply(&mut self, record: Record) {
        // While a longer payload is copied, the reader would only take the line back.
        if record.place() == Place::FirstLine {
            self.claim(0..LINE);
        }
        self.burst = 0;
    }

    /// A short record has been written. Stores wait for their lines one after another, and claims do not, so from the
    /// second record in a row the lines are claimed ahead.
    #[inline(always)]
    pub fn continue_burst(&mut self) {
        self.burst += 1;
        match self.burst {
            1 => {}
            2 => self.claim(0..BURST_LEAD),
            _ => self.claim(BURST_LEAD - LINE..BURST_LEAD),
        }
    }

    /// Makes sure that nothing after `record` passes for another. This comes before the first line is written,
    /// so that the line, which the reader is polling, changes hands only once.
    #[inline(always)]
    pub fn seal(&mut self, record: Record) {
        let cursor = &self.cursor;
        let next = cursor.position + record.span() as u64;
        if next < self.tainted_until {
            cursor.ring.word(cursor.offset(next)).store(cursor.lap(next) ^ Record::LAP, Relaxed);
        }
        if record.span() > LINE {
            self.tainted_until = next + cursor.bytes as u64;
        }
    }

    #[inline(always)]
    pub fn publish(&mut self, record: Record) {
        let cursor = &mut self.cursor;
        cursor.line().word(0).store(record.0 | cursor.lap(cursor.position), Release);
        cursor.position += record.span() as u64;
    }
}

pub(crate) struct Reader {
    cursor: Cursor,
    published: u64,
}

impl Reader {
    pub fn new(ring: Region, bytes: usize, consumed: Region) -> Self {
        Self { cursor: Cursor { ring, consumed, bytes, position: 0 }, published: 0 }
    }

    /// The next record and its first line, if it is there.
    #[inline(always)]
    pub fn peek(&self) -> Option<(Record, Region)> {
        self.watch(1)
    }

    /// The same, looking up to `looks` times.
    #[inline(always)]
    pub fn watch(&self, looks: u32) -> Option<(Record, Region)> {
        let (line, lap) = (self.cursor.line(), self.cursor.lap(self.cursor.position));
        for _ in 0..looks {
            let word = line.word(0).load(Acquire);
            if word & Record::LAP == lap {
                return Some((Record(word), line));
            }
            if looks > 1 {
                std::hint::spin_loop();
            }
        }
        None
    }

    #[inline(always)]
    pub fn body(&self, length: usize) -> Region {
        self.cursor.ring.part(self.cursor.offset(self.cursor.position) + LINE, length)
    }

    /// Starts to fetch the record after one of a single line, so that it is here when that one's chunk has been copied.
    #[inline(always)]
    pub fn fetch_next(&self) {
        self.cursor.ring.fetch(self.cursor.offset(self.cursor.position + LINE as u64));
    }

    /// Passes over `record`, and says whether the writer was told. It is told at once of a chunk that is free
    /// again, but otherwise only now and then, since each time costs it a cache miss.
    #[inline(always)]
    pub fn consume(&mut self, record: Record) -> bool {
        let cursor = &mut self.cursor;
        cursor.position += record.span() as u64;
        let due = record.place() == Place::Chunk || (cursor.position - self.published) as usize >= cursor.bytes / 8;
        if due {
            self.published = cursor.position;
            cursor.consumed.word(0).store(cursor.position, Release);
        }
        due
    }
}
