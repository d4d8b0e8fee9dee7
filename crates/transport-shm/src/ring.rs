//! A ring of records from one process to another.
//!
//! A record starts at a cache line, with a word that is written last. That word has a bit that flips with each lap,
//! so the reader polls the very line that brings the frame, and nobody has to wipe it. Another bit flips with each
//! record that goes on the [baton](crate::channel) instead, which keeps that in order with the ring's.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::LINE;
use crate::region::{Circle, Region, lines_migrate};

pub(crate) const WORD: usize = 8;
/// How many lines a burst takes at a time. From 6 to 8 did equally well, and 16 worse.
const BURST_LEAD: usize = 8;
/// A body this short is fetched while its first line is watched. Longer ones would be taken from a writer at work.
const LONGEST_EXPECTED_BODY: usize = 2 * LINE;
/// How often the reader tells the writer how far it is. At most this part of the ring is free and not known to be.
const REPORTS_A_LAP: usize = 8;
/// Where the first line of a record says in which chunk or shuttle its piece lies.
pub(crate) const PLACE_FIELD: usize = LINE - WORD;

/// Where a record's piece of payload is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// After the header, and there is no other piece.
    Whole,
    /// After the header.
    FirstLine,
    OwnLines,
    Chunk,
    /// The record's `total` counts from its own piece, so that the last piece shows.
    Shuttle,
}

/// The first word of a record.
#[derive(Clone, Copy)]
pub(crate) struct Record(u64);

impl Record {
    /// In a ring, flips with each lap. On the baton, says which side wrote it.
    const LAP: u64 = 1;
    /// In a ring, flips with each of the writer's records on the baton.
    const BATONS: u64 = 2;
    const ON_BATON: u64 = 4;

    /// A record with no header continues a payload. `total` is the length of the whole payload, but see
    /// [`Place::Shuttle`].
    #[inline(always)]
    pub fn new(header: usize, piece: usize, total: usize, place: Place) -> Self {
        Self((place as u64) << 3 | (header as u64) << 8 | (piece as u64) << 16 | (total as u64) << 32)
    }

    /// The word with which `side` puts it on the baton.
    #[inline(always)]
    pub fn on_baton(self, side: bool) -> u64 {
        self.0 | Self::ON_BATON | u64::from(side)
    }

    /// The record in the baton's first word, if `side` put it there.
    #[inline(always)]
    pub fn from_baton(word: u64, side: bool) -> Option<Self> {
        (word & (Self::ON_BATON | Self::LAP) == Self(0).on_baton(side)).then_some(Self(word))
    }

    #[inline(always)]
    pub fn is_on_baton(self) -> bool {
        self.0 & Self::ON_BATON != 0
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
        match self.0 >> 3 & 7 {
            0 => Place::Whole,
            1 => Place::FirstLine,
            2 => Place::OwnLines,
            3 => Place::Chunk,
            _ => Place::Shuttle,
        }
    }

    /// The header and the payload of a record whose place is [`Place::Whole`].
    #[inline(always)]
    pub fn whole(self, line: &Region) -> (&[u8], &[u8]) {
        line.bytes(WORD, self.header() + self.piece()).split_at(self.header())
    }

    /// How much of the ring it takes.
    #[inline(always)]
    pub fn span(self) -> usize {
        if self.place() == Place::OwnLines { LINE + self.piece().next_multiple_of(LINE) } else { LINE }
    }
}

/// One side's place in a ring. Positions count bytes, and never wrap.
struct Cursor {
    ring: Circle,
    /// Where the reader publishes its position.
    consumed: Region,
    position: u64,
    /// [`Record::BATONS`] as the next record has it.
    batons: u64,
}

impl Cursor {
    /// Set in the first lap, when the memory is still zero.
    #[inline(always)]
    fn lap(&self, position: u64) -> u64 {
        u64::from(position & self.ring.len() as u64 == 0)
    }
}

pub(crate) struct Writer {
    cursor: Cursor,
    /// Where the free lines end, as last seen. There are none before the first [`Writer::refresh`].
    limit: u64,
    /// Lines before this position may start with payload from the lap before, which could pass for a record.
    tainted_until: u64,
    /// How many records have been written since something came from the reader.
    burst: u64,
    /// Where the lines end that a burst has taken ahead.
    taken_until: u64,
    /// The last reply had two records, as the answer to a synchronous send and a message have.
    replies_twice: bool,
}

impl Writer {
    pub fn new(ring: Region, consumed: Region) -> Self {
        let cursor = Cursor { ring: Circle::new(ring), consumed, position: 0, batons: 0 };
        Self { cursor, limit: 0, tainted_until: 0, burst: 0, taken_until: 0, replies_twice: false }
    }

    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.cursor.position
    }

    /// Looks how far the reader is. One line stays free, for the word after the last record.
    #[inline]
    pub fn refresh(&mut self) -> u64 {
        let consumed = self.cursor.consumed.word(0).load(Acquire);
        self.limit = consumed + (self.cursor.ring.len() - LINE) as u64;
        consumed
    }

    /// Whether so many bytes were free when last seen.
    #[inline(always)]
    pub fn has_room(&self, bytes: usize) -> bool {
        self.cursor.position + bytes as u64 <= self.limit
    }

    /// The longest piece that could have lines of its own here, were the ring empty.
    #[inline]
    pub fn before_end(&self) -> usize {
        self.cursor.ring.len() - self.cursor.ring.offset(self.cursor.position) - LINE
    }

    /// The lines after the next record's first.
    #[inline]
    pub fn body(&self, length: usize) -> Region {
        self.cursor.ring.after(self.cursor.position, length)
    }

    /// Claims a range of lines, counted from the next record's first.
    #[inline(always)]
    pub fn claim(&self, lines: Range<usize>) {
        let Cursor { ring, position, .. } = self.cursor;
        lines.for_each(|line| ring.line(position + (line * LINE) as u64).claim(0));
    }

    /// A record has gone on the baton.
    #[inline(always)]
    pub fn mark_baton(&mut self) {
        self.cursor.batons ^= Record::BATONS;
    }

    /// Something has come from the reader, and a reply is likely. Taking the line from the reader then overlaps with
    /// all the work up to that reply: a fifth of a round trip's time between distant cores.
    #[inline(always)]
    pub fn expect_reply(&mut self, has_baton: bool) {
        if self.burst > 0 {
            self.replies_twice = std::mem::take(&mut self.burst) == 2;
        }
        if self.replies_twice {
            self.claim(0..2);
        } else if !has_baton {
            self.claim(0..1);
        }
    }

    #[inline(always)]
    pub fn replies_twice(&self) -> bool {
        self.replies_twice
    }

    /// If so, the reader is likely to do the same.
    #[inline(always)]
    pub fn has_just_replied_twice(&self) -> bool {
        self.burst == 2
    }

    /// A record has been written. Stores that lie far apart in the program wait for their lines one after another, so from
    /// the third record in a row the lines are taken several at a time.
    #[inline(always)]
    pub fn continue_burst(&mut self) {
        self.burst += 1;
        if self.burst >= 3 && self.taken_until <= self.cursor.position {
            self.take_lines_ahead();
        }
    }

    #[inline(never)]
    fn take_lines_ahead(&mut self) {
        let Cursor { ring, position, .. } = self.cursor;
        self.taken_until = self.limit.min(position + (BURST_LEAD * LINE) as u64);
        (position..self.taken_until).step_by(LINE).for_each(|position| ring.line(position).touch());
    }

    /// Writes the first line of a record, for which there must be room, and so hands the record over. `fill` gets all
    /// but the first word.
    #[inline(always)]
    pub fn publish(&mut self, record: Record, fill: impl FnOnce(&mut [u8])) {
        let (cursor, span) = (&mut self.cursor, record.span());
        let mut line = cursor.ring.line(cursor.position);
        let word = record.0 | cursor.lap(cursor.position) | cursor.batons;
        cursor.position += span as u64;
        // Nothing after the record may pass for another. This comes first, so that the line that the reader is polling
        // changes hands only once.
        if cursor.position < self.tainted_until {
            cursor.ring.line(cursor.position).word(0).store(cursor.lap(cursor.position) ^ Record::LAP, Relaxed);
        }
        if span > LINE {
            self.tainted_until = cursor.position + cursor.ring.len() as u64;
        }
        fill(line.bytes_mut(WORD, LINE - WORD));
        line.word(0).store(word, Release);
    }
}

pub(crate) struct Reader {
    cursor: Cursor,
    /// The position at which the writer is next told of it.
    due: u64,
    /// The length of the last record.
    last_span: usize,
    /// It writes to the lines that it has read, because they [migrate](lines_migrate).
    touches: bool,
}

impl Reader {
    pub fn new(ring: Region, consumed: Region) -> Self {
        Self {
            cursor: Cursor { ring: Circle::new(ring), consumed, position: 0, batons: 0 },
            due: (ring.len() / REPORTS_A_LAP) as u64,
            last_span: LINE,
            touches: lines_migrate(),
        }
    }

    /// The next record and its first line, if it is there.
    #[inline(always)]
    pub fn peek(&self) -> Option<(Record, Region)> {
        self.watch(1, 0)
    }

    /// The same, looking up to `looks` times. So many `lines_after` it come at the same time.
    #[inline(always)]
    pub fn watch(&self, looks: u32, lines_after: usize) -> Option<(Record, Region)> {
        let cursor = &self.cursor;
        let (line, due) = (cursor.ring.line(cursor.position), cursor.lap(cursor.position) | cursor.batons);
        for _ in 0..looks {
            let word = line.word(0).load(Acquire);
            for line in 1..lines_after + 1 {
                cursor.ring.line(cursor.position + (line * LINE) as u64).fetch(0);
            }
            if word & (Record::LAP | Record::BATONS) == due {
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
        self.cursor.ring.after(self.cursor.position, length)
    }

    /// How many lines after its first the next record will have if it is like the last, and has only a few.
    #[inline(always)]
    pub fn expected_body(&self) -> usize {
        if self.last_span <= LINE + LONGEST_EXPECTED_BODY { self.last_span / LINE - 1 } else { 0 }
    }

    /// A record has been taken from the baton.
    #[inline(always)]
    pub fn mark_baton(&mut self) {
        self.cursor.batons ^= Record::BATONS;
    }

    /// Starts to fetch the record after one of a single line.
    #[inline(always)]
    pub fn fetch_next(&self) {
        self.cursor.ring.line(self.cursor.position + LINE as u64).fetch(0);
    }

    /// Passes over a record of `span` bytes, and says whether the writer was told. Unless that is `urgent`, it is told
    /// only now and then, since each time costs it a cache miss.
    #[inline(always)]
    pub fn consume(&mut self, span: usize, urgent: bool) -> bool {
        let cursor = &mut self.cursor;
        if self.touches {
            (cursor.position..cursor.position + span as u64).step_by(LINE).for_each(|at| cursor.ring.line(at).touch());
        }
        (cursor.position, self.last_span) = (cursor.position + span as u64, span);
        let tells = urgent || cursor.position >= self.due;
        if tells {
            self.due = cursor.position + (cursor.ring.len() / REPORTS_A_LAP) as u64;
            cursor.consumed.word(0).store(cursor.position, Release);
        }
        tells
    }
}
