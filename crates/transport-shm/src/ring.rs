//! A ring of records from one process to another.
//!
//! A record starts at a cache line, with a word that is written last. That word has a bit that flips with each lap,
//! so the reader polls the very line that brings the frame, and nobody has to wipe it. Another bit flips with each
//! record that goes on the [reply line](crate::channel) instead, which keeps that in order with the ring's.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rankwire_transport::{TrialPiece, copy_slice};

use crate::memory::layout::LINE;
use crate::memory::region::{Region, RingMemory};

pub(crate) const WORD: usize = 8;
/// How many lines a burst takes at a time. From 6 to 8 did equally well, and 16 worse.
const BURST_LEAD: usize = 8;
/// How often the reader tells the writer how far it is. At most this part of the ring is free and not known to be.
const REPORTS_A_LAP: usize = 8;
/// Where the first line of a record says in which chunk or migrating buffer its piece lies.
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
    Migrating,
}

/// The first word of a record.
#[derive(Clone, Copy)]
pub(crate) struct Record(u64);

impl Record {
    /// In a ring, flips with each lap. On the reply line, says which side wrote it.
    const LAP: u64 = 1;
    /// In a ring, flips with each of the writer's records on the reply line.
    const REPLIES: u64 = 2;
    const ON_REPLY_LINE: u64 = 4;

    /// A record with no header continues a payload. `total` is the length of the whole payload, but see
    /// [`Place::Migrating`].
    #[inline(always)]
    pub fn new(header: usize, piece: usize, total: usize, place: Place) -> Self {
        Self((place as u64) << 3 | (header as u64) << 8 | (piece as u64) << 16 | (total as u64) << 32)
    }

    /// Marks it as a piece of a trial of its writer's [stores](rankwire_transport::Stores), if it is one.
    #[inline(always)]
    pub fn in_trial(self, piece: Option<TrialPiece>) -> Self {
        Self(self.0 | piece.map_or(0, |piece| piece as u64 + 1) << 6)
    }

    #[inline(always)]
    pub fn trial_piece(self) -> Option<TrialPiece> {
        match self.0 >> 6 & 3 {
            0 => None,
            1 => Some(TrialPiece::Usual),
            _ => Some(TrialPiece::Challenging),
        }
    }

    /// The word with which `side` puts it on the reply line.
    #[inline(always)]
    pub fn on_reply_line(self, side: bool) -> u64 {
        self.0 | Self::ON_REPLY_LINE | u64::from(side)
    }

    /// The record in the reply line's first word, if `side` put it there.
    #[inline(always)]
    pub fn from_reply_line(word: u64, side: bool) -> Option<Self> {
        (word & (Self::ON_REPLY_LINE | Self::LAP) == Self(0).on_reply_line(side)).then_some(Self(word))
    }

    #[inline(always)]
    pub fn is_on_reply_line(self) -> bool {
        self.0 & Self::ON_REPLY_LINE != 0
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
            _ => Place::Migrating,
        }
    }

    /// The header and the payload of a record whose place is [`Place::Whole`].
    #[inline(always)]
    pub fn whole(self, line: &Region) -> (&[u8], &[u8]) {
        let (header, rest) = line.bytes(WORD, LINE - WORD).split_at(self.header());
        (header, &rest[..self.piece()])
    }

    /// Whether it has a header and all of that frame's payload, and need not be timed.
    #[inline(always)]
    pub fn is_whole_frame(self) -> bool {
        self.header() > 0 && self.piece() == self.total() && self.trial_piece().is_none()
    }

    /// How much of the ring it takes.
    #[inline(always)]
    pub fn span(self) -> usize {
        if self.place() == Place::OwnLines { LINE + self.piece().next_multiple_of(LINE) } else { LINE }
    }
}

/// Fills a record's first line: `rest` gets what follows the header.
#[inline(always)]
pub(crate) fn after_header(header: &[u8], rest: impl FnOnce(&mut [u8])) -> impl FnOnce(&mut [u8]) {
    #[inline(always)]
    move |line| {
        let (start, end) = line.split_at_mut(header.len());
        copy_slice(header, start);
        rest(end);
    }
}

/// One side's place in a ring. Positions count bytes, and never wrap.
struct Cursor {
    ring: RingMemory,
    /// Where the reader publishes its position, and after that its costs in a trial.
    consumed: Region,
    position: u64,
    /// [`Record::REPLIES`] as the next record has it.
    replies: u64,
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
    old_payload_until: u64,
    /// How many records have been written since something came from the reader.
    burst: u64,
    /// Where the lines end that a burst has taken ahead.
    taken_until: u64,
}

impl Writer {
    pub fn new(ring: Region, consumed: Region) -> Self {
        let cursor = Cursor { ring: RingMemory::new(ring), consumed, position: 0, replies: 0 };
        Self { cursor, limit: 0, old_payload_until: 0, burst: 0, taken_until: 0 }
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

    /// What the pieces of the last trial cost the reader. They are 0 again afterwards.
    pub fn take_readers_costs(&self) -> [u32; 2] {
        [1, 2].map(|word| self.cursor.consumed.word(word * WORD).swap(0, Relaxed) as u32)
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

    /// Prefetches a range of lines for writing, counted from the next record's first.
    #[inline(always)]
    pub fn prefetch_for_write(&self, lines: Range<usize>) {
        let Cursor { ring, position, .. } = self.cursor;
        lines.for_each(|line| ring.line(position + (line * LINE) as u64).prefetch_for_write(0));
    }

    /// A record has gone on the reply line.
    #[inline(always)]
    pub fn count_reply(&mut self) {
        self.cursor.replies ^= Record::REPLIES;
    }

    /// Something has come from the reader, and a reply is likely. If that would go `in_ring`, taking its line from the
    /// reader now overlaps with all the work up to the reply: a fifth of a round trip's time between distant cores.
    #[inline(always)]
    pub fn expect_reply(&mut self, in_ring: bool) {
        self.burst = 0;
        if in_ring {
            self.cursor.ring.line(self.cursor.position).prefetch_for_write(0);
        }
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
        let word = record.0 | cursor.lap(cursor.position) | cursor.replies;
        cursor.position += span as u64;
        // Nothing after the record may pass for another. This comes first, so that the line that the reader is polling
        // changes hands only once.
        if cursor.position < self.old_payload_until {
            cursor.ring.line(cursor.position).word(0).store(cursor.lap(cursor.position) ^ Record::LAP, Relaxed);
        }
        if span > LINE {
            self.old_payload_until = cursor.position + cursor.ring.len() as u64;
        }
        fill(line.bytes_mut(WORD, LINE - WORD));
        line.word(0).store(word, Release);
    }
}

pub(crate) struct Reader {
    cursor: Cursor,
    /// The position at which the writer is next told of it.
    due: u64,
}

impl Reader {
    pub fn new(ring: Region, consumed: Region) -> Self {
        Self {
            cursor: Cursor { ring: RingMemory::new(ring), consumed, position: 0, replies: 0 },
            due: (ring.len() / REPORTS_A_LAP) as u64,
        }
    }

    /// The next record and its first line, if it is there.
    #[inline(always)]
    pub fn peek(&self) -> Option<(Record, Region)> {
        let cursor = &self.cursor;
        let (line, due) = (cursor.ring.line(cursor.position), cursor.lap(cursor.position) | cursor.replies);
        let word = line.word(0).load(Acquire);
        (word & (Record::LAP | Record::REPLIES) == due).then_some((Record(word), line))
    }

    /// Looks for the next record before each of up to `pauses`, and says whether it came.
    #[inline(always)]
    pub fn watch(&self, pauses: u32) -> bool {
        for _ in 0..pauses {
            if self.peek().is_some() {
                return true;
            }
            std::hint::spin_loop();
        }
        false
    }

    #[inline(always)]
    pub fn body(&self, length: usize) -> Region {
        self.cursor.ring.after(self.cursor.position, length)
    }

    /// A record has been taken from the reply line.
    #[inline(always)]
    pub fn count_reply(&mut self) {
        self.cursor.replies ^= Record::REPLIES;
    }

    pub fn report_cost(&self, piece: TrialPiece, cost: u32) {
        self.cursor.consumed.word((piece as usize + 1) * WORD).store(cost.into(), Relaxed);
    }

    /// Starts to fetch the record after one of a single line.
    #[inline(always)]
    pub fn prefetch_next(&self) {
        self.cursor.ring.line(self.cursor.position + LINE as u64).prefetch(0);
    }

    /// Passes over a record of `span` bytes, and says whether the writer was told. Unless that is `urgent`, it is told
    /// only now and then, since each time costs it a cache miss.
    #[inline(always)]
    pub fn consume(&mut self, span: usize, urgent: bool) -> bool {
        let cursor = &mut self.cursor;
        // Where a read takes a written line away whole, writing to it costs nothing and lets the writer take it back
        // cheaply: in 4 ns for each line of a run, against 20 for lines that were only read.
        for _ in 0..span / LINE {
            cursor.ring.line(cursor.position).touch();
            cursor.position += LINE as u64;
        }
        let tells = urgent || cursor.position >= self.due;
        if tells {
            self.due = cursor.position + (cursor.ring.len() / REPORTS_A_LAP) as u64;
            cursor.consumed.word(0).store(cursor.position, Release);
        }
        tells
    }
}
