//! Both directions between two processes: a ring each way, and the *reply line*.
//!
//! A line of a ring crosses between the cores twice for each record: the writer takes it, and the reader fetches it. The
//! reply line is one line that the two hand back and forth, so that fetching a record also brings the line for the reply.
//! Whoever holds it may put the next record of one line there and not in the ring. Every pair with two rings has its own.

use std::sync::atomic::Ordering::{Acquire, Release};

use crate::memory::layout::LINE;
use crate::memory::region::Region;
use crate::ring::{Reader, Record, WORD, Writer};

/// How many pauses, of about 20 ns, come before each look at the reply line. A look takes the line away, so one that comes
/// while the peer is preparing its reply costs two more crossings. In a ping-pong, 2 and 3 were best.
const PAUSES_A_LOOK: u32 = 2;
/// Where both send at once, the rings are quicker. So many lines of the ring are then used before the reply line is again.
const LINES_OF_REST: usize = 64;

/// Where the reply line is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ReplyLine {
    Here,
    /// It has left with the last record, and nobody has looked for it since.
    JustLeft,
    /// It has left, and nothing has come since.
    Awaited,
    Away,
}

pub(crate) struct Channel {
    pub writer: Writer,
    pub reader: Reader,
    line: Region,
    /// Tells this end's records on the reply line from the peer's. Only the leader lets the line rest: if both did, each
    /// would take the other's rest for a reason to start its own.
    leads: bool,
    reply_line: ReplyLine,
    /// The reply line is not used until the writer is at this position.
    rests_until: u64,
}

impl Channel {
    /// One of the two ends `leads`. `line` is zeros, until the reply line is [opened](Self::open_reply_line).
    pub fn new(writer: Writer, reader: Reader, line: Region, leads: bool) -> Self {
        Self { writer, reader, line, leads, reply_line: ReplyLine::Away, rests_until: 0 }
    }

    /// To be called once, when this end has both rings. Each end offers a line, and the leader's is used.
    pub fn open_reply_line(&mut self, own: Region, others: Region) {
        (self.line, self.reply_line) = if self.leads { (own, ReplyLine::Here) } else { (others, ReplyLine::Away) };
    }

    #[inline(always)]
    fn is_resting(&self) -> bool {
        self.writer.position() < self.rests_until
    }

    #[inline(always)]
    pub fn may_use_reply_line(&self) -> bool {
        self.reply_line == ReplyLine::Here && !self.is_resting()
    }

    /// Like [`Writer::publish`], for a whole frame in one line. Only if it [may](Self::may_use_reply_line).
    #[inline(always)]
    pub fn publish_on_reply_line(&mut self, record: Record, fill: impl FnOnce(&mut [u8])) {
        fill(self.line.first_line().bytes_mut(WORD, LINE - WORD));
        self.line.first_line().word(0).store(record.on_reply_line(self.leads), Release);
        self.writer.count_reply();
        self.reply_line = ReplyLine::JustLeft;
    }

    /// The next record and its first line, if it is there.
    #[inline(always)]
    pub fn peek(&self) -> Option<(Record, Region)> {
        let in_ring = self.reader.peek();
        if in_ring.is_some() || self.reply_line == ReplyLine::Here {
            return in_ring;
        }
        let reply = self.peek_reply_line()?;
        // What was put in the ring before it may only now be visible.
        Some(self.reader.peek().unwrap_or(reply))
    }

    #[inline(always)]
    fn peek_reply_line(&self) -> Option<(Record, Region)> {
        let line = self.line.first_line();
        Some((Record::from_reply_line(line.word(0).load(Acquire), !self.leads)?, line))
    }

    /// Spins until there is a record, for up to about `pauses`.
    #[inline(always)]
    pub fn watch(&mut self, pauses: u32) {
        let mut before_look = match self.reply_line {
            ReplyLine::Here => {
                self.reader.watch(pauses);
                return;
            }
            ReplyLine::JustLeft => PAUSES_A_LOOK,
            ReplyLine::Awaited | ReplyLine::Away if self.reader.peek().is_some() => return,
            ReplyLine::Awaited | ReplyLine::Away => 0,
        };
        if self.reply_line == ReplyLine::JustLeft {
            self.reply_line = ReplyLine::Awaited;
        }
        for _ in 0..pauses / PAUSES_A_LOOK {
            if self.reader.watch(before_look) {
                return;
            }
            self.line.prefetch_for_write(0);
            if self.peek_reply_line().is_some() {
                return;
            }
            before_look = PAUSES_A_LOOK;
        }
    }

    /// Before a poll, whose looks would come too soon and too often: watches for a moment if the reply line has just left.
    #[inline(always)]
    pub fn allow_for_reply(&mut self) {
        if self.reply_line == ReplyLine::JustLeft {
            self.watch(2 * PAUSES_A_LOOK);
        }
    }

    /// `record` has come, and a reply is likely.
    #[inline(always)]
    pub fn expect_reply(&mut self, record: Record) {
        if !record.is_on_reply_line() && matches!(self.reply_line, ReplyLine::JustLeft | ReplyLine::Awaited) {
            self.reply_line = ReplyLine::Away;
            if self.leads {
                self.rests_until = self.writer.position() + (LINES_OF_REST * LINE) as u64;
            }
        }
        let holds_line = record.is_on_reply_line() || self.reply_line == ReplyLine::Here;
        self.writer.expect_reply(!holds_line || self.is_resting());
    }

    /// Like [`Reader::consume`].
    #[inline(always)]
    pub fn consume(&mut self, record: Record, span: usize, urgent: bool) -> bool {
        if !record.is_on_reply_line() {
            return self.reader.consume(span, urgent);
        }
        self.reader.count_reply();
        self.reply_line = ReplyLine::Here;
        false
    }
}
