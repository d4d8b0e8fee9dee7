//! Both directions between two processes: a ring each way, and the *baton*.
//!
//! A line of a ring crosses between the cores twice for each record: the writer takes it, and the reader fetches it. The
//! baton is one line that the two hand back and forth, so that fetching a record also brings the line for the reply.
//! Whoever holds it may put the next record of one line there and not in the ring.

use std::sync::atomic::Ordering::{Acquire, Release};

use crate::layout::LINE;
use crate::region::Region;
use crate::ring::{Reader, Record, WORD, Writer};

/// A look takes the baton's line away, so one that comes while the peer is preparing its reply costs two more
/// crossings. So many pauses, of about 20 ns, come before each look but the first.
const PAUSES_A_LOOK: u32 = 2;
/// Where both send at once, the rings are quicker. The baton is then kept for this many records before it is tried again.
const RECORDS_OF_REST: u32 = 64;

/// The pauses before the first look: 3 were best on Zen 3 and 2 on Zen 4, which is told apart by its AVX-512. Fewer were
/// slower between distant cores, and more between near ones.
fn pauses_for_reply() -> u32 {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx512f") {
        return 2;
    }
    3
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Baton {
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
    /// Tells this end's records on the baton from the peer's. Only the leader lets the baton rest: if both did, each
    /// would take the other's rest for a reason to start its own.
    leads: bool,
    baton: Baton,
    resting: u32,
    pauses_for_reply: u32,
}

impl Channel {
    /// One of the two ends `leads`. Neither holds the baton until that one [picks it up](Self::pick_up_baton).
    pub fn new(writer: Writer, reader: Reader, line: Region, leads: bool) -> Self {
        Self { writer, reader, line, leads, baton: Baton::Away, resting: 0, pauses_for_reply: pauses_for_reply() }
    }

    /// To be called once, when each end polls for the other.
    pub fn pick_up_baton(&mut self) {
        if self.leads {
            self.baton = Baton::Here;
        }
    }

    /// A reply of two records is quicker in two lines of the ring, which cross side by side.
    #[inline(always)]
    fn would_pass_baton(&self) -> bool {
        self.resting == 0 && !self.writer.replies_twice()
    }

    /// Like [`Writer::publish`] for a whole frame in one line, if there is room. Says whether there was.
    #[inline(always)]
    pub fn publish_whole(&mut self, record: Record, fill: impl FnOnce(&mut [u8])) -> bool {
        if self.baton == Baton::Here && self.would_pass_baton() {
            fill(self.line.bytes_mut(WORD, LINE - WORD));
            self.line.word(0).store(record.on_baton(self.leads), Release);
            self.writer.mark_baton();
            self.baton = Baton::JustLeft;
        } else if self.writer.has_room(LINE) {
            self.writer.publish(record, fill);
            self.resting = self.resting.saturating_sub(1);
        } else {
            return false;
        }
        true
    }

    /// The next record and its first line, if it is there.
    #[inline(always)]
    pub fn peek(&self) -> Option<(Record, Region)> {
        self.reader.peek().or_else(
            #[inline(always)]
            || if self.baton == Baton::Here { None } else { self.peek_baton() },
        )
    }

    #[inline(always)]
    fn peek_baton(&self) -> Option<(Record, Region)> {
        let record = Record::from_baton(self.line.word(0).load(Acquire), !self.leads)?;
        // What was put in the ring before it may only now be visible.
        Some(self.reader.peek().unwrap_or((record, self.line)))
    }

    /// The same, looking for up to `pauses`.
    #[inline(always)]
    pub fn watch(&mut self, pauses: u32) -> Option<(Record, Region)> {
        let lines_after = self.reader.expected_body().max(self.writer.has_just_replied_twice().into());
        let mut before_look = match self.baton {
            Baton::Here => return self.reader.watch(pauses, lines_after),
            Baton::JustLeft => self.pauses_for_reply,
            Baton::Awaited | Baton::Away => 1,
        };
        if self.baton == Baton::JustLeft {
            self.baton = Baton::Awaited;
        }
        for _ in 0..pauses / PAUSES_A_LOOK {
            if let Some(found) = self.reader.watch(before_look, lines_after) {
                return Some(found);
            }
            self.line.claim(0);
            if let Some(found) = self.peek_baton() {
                return Some(found);
            }
            before_look = PAUSES_A_LOOK;
        }
        None
    }

    /// Before a poll, whose looks would come too soon and too often: watches for a moment if the baton has just left.
    #[inline(always)]
    pub fn allow_for_reply(&mut self) {
        if self.baton == Baton::JustLeft {
            self.watch(2 * PAUSES_A_LOOK);
        }
    }

    /// `record` has come, and a reply is likely.
    #[inline(always)]
    pub fn expect_reply(&mut self, record: Record) {
        if matches!(self.baton, Baton::JustLeft | Baton::Awaited) && !record.is_on_baton() {
            (self.baton, self.resting) = (Baton::Away, if self.leads { RECORDS_OF_REST } else { 0 });
        }
        let has_baton = self.baton == Baton::Here || record.is_on_baton();
        self.writer.expect_reply(has_baton && self.resting == 0);
    }

    /// Like [`Reader::consume`].
    #[inline(always)]
    pub fn consume(&mut self, record: Record, span: usize, urgent: bool) -> bool {
        if !record.is_on_baton() {
            return self.reader.consume(span, urgent);
        }
        self.reader.mark_baton();
        self.baton = Baton::Here;
        false
    }
}
