//! Polls the channels, and hands over the frames in their records.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rankwire_transport::{Flow, PeerId, Sink};
use zerocopy::transmute;

use crate::layout::LINE;
use crate::link::{Mapped, Peer};
use crate::region::Region;
use crate::ring::{PLACE_FIELD, Place, Record, WORD};
use crate::shuttles::{Berth, Shuttles};

/// The most records taken from one ring in one poll, so that a flood starves nothing else.
const BURST: usize = 64;
/// While the awaited peer keeps delivering, the others are looked at once in this many polls.
const FAIRNESS: u32 = 64;
/// How long a peer is watched: about a microsecond, which is a few round trips between distant cores.
const WATCH_PAUSES: u32 = 64;

impl Mapped {
    #[inline(always)]
    pub fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        let mut arrived = false;
        // A ring that was never written is left untouched, so that it takes no memory.
        if let Some(from) = awaited
            && let Some(peer) = self.peers.get_mut(from.index()).filter(|peer| peer.heard)
        {
            let flow;
            peer.channel.allow_for_reply();
            (arrived, flow) = peer.drain(from, &mut self.shuttles, sink);
            self.polls = self.polls.wrapping_add(1);
            let served = flow == Flow::Enough && !self.polls.is_multiple_of(FAIRNESS);
            if served || (self.senders.len() == 1 && !self.has_new_senders()) {
                return arrived;
            }
        }
        self.poll_all(sink) | arrived
    }

    #[inline(always)]
    pub fn watch(&mut self, from: PeerId) {
        if let Some(peer) = self.peers.get_mut(from.index()).filter(|peer| peer.heard) {
            peer.channel.watch(WATCH_PAUSES);
        }
    }

    #[inline(always)]
    fn has_new_senders(&self) -> bool {
        self.sender_count.word(0).load(Acquire) > self.senders.len() as u64
    }

    #[inline(never)]
    fn poll_all(&mut self, sink: &mut impl Sink) -> bool {
        if self.has_new_senders() {
            self.find_senders();
        }
        let mut arrived = false;
        for &sender in &self.senders {
            arrived |= self.peers[sender as usize].drain(PeerId(sender), &mut self.shuttles, sink).0;
        }
        arrived
    }

    #[cold]
    fn find_senders(&mut self) {
        for sender in 0..self.peers.len() {
            let set = self.whole.word(self.layout.sender_set(self.me, sender)).load(Relaxed);
            if !self.peers[sender].heard && set >> (sender % 64) & 1 == 1 {
                self.peers[sender].heard = true;
                self.senders.push(sender as u32);
                self.offer_baton(sender);
            }
        }
    }
}

#[inline(always)]
fn berth(line: Region) -> Berth {
    transmute!(line.word(PLACE_FIELD).load(Relaxed))
}

impl Peer {
    /// Says whether anything had arrived, and whether the sink wants more.
    #[inline(always)]
    fn drain(&mut self, from: PeerId, shuttles: &mut Shuttles, sink: &mut impl Sink) -> (bool, Flow) {
        for taken in 0..BURST {
            let Some((record, line)) = self.channel.peek() else { return (taken > 0, Flow::Continue) };
            let flow = if record.place() == Place::Whole {
                if taken == 0 {
                    self.channel.expect_reply(record);
                }
                let (header, payload) = record.whole(&line);
                let flow = sink.begin(from, header, payload.len(), payload);
                self.consume(record, LINE, false);
                flow
            } else {
                self.deliver_long(from, record, line, shuttles, sink)
            };
            if flow == Flow::Enough {
                return (true, flow);
            }
        }
        (true, Flow::Continue)
    }

    #[inline(never)]
    fn deliver_long(
        &mut self,
        from: PeerId,
        record: Record,
        line: Region,
        shuttles: &mut Shuttles,
        sink: &mut impl Sink,
    ) -> Flow {
        if record.place() == Place::Chunk || (record.place() == Place::Shuttle && record.piece() < record.total()) {
            // It is then here when this piece has been copied.
            self.channel.reader.fetch_next();
        }
        let (memory, offset) = self.piece_of(record, line, shuttles);
        let piece = memory.bytes(offset, record.piece());
        let flow = match record.header() {
            0 => sink.more(from, piece),
            header => sink.begin(from, line.bytes(WORD, header), record.total(), piece),
        };
        self.consume_long(record, line, shuttles);
        flow
    }

    #[inline(always)]
    fn piece_of(&self, record: Record, line: Region, shuttles: &Shuttles) -> (Region, usize) {
        match record.place() {
            Place::Whole | Place::FirstLine => (line, WORD + record.header()),
            Place::OwnLines => (self.channel.reader.body(record.piece()), 0),
            Place::Chunk => (self.pool, line.word(PLACE_FIELD).load(Relaxed) as usize),
            Place::Shuttle => (shuttles.memory(&berth(line), record.piece()), 0),
        }
    }

    /// The writer is told at once of a chunk that is free again. A reply's line is claimed only now: while the payload
    /// was copied, the reader would have taken it back.
    #[inline(always)]
    fn consume_long(&mut self, record: Record, line: Region, shuttles: &mut Shuttles) {
        match record.place() {
            Place::Shuttle if record.piece() == record.total() => {
                self.channel.writer.expect_reply(false);
                shuttles.keep(berth(line), record.piece());
            }
            Place::Shuttle => {}
            _ if record.header() > 0 => shuttles.miss(record.total()),
            _ => {}
        }
        if record.place() == Place::OwnLines {
            self.channel.writer.expect_reply(false);
        }
        self.consume(record, record.span(), record.place() == Place::Chunk);
    }

    #[inline(always)]
    fn consume(&mut self, record: Record, span: usize, urgent: bool) {
        if self.channel.consume(record, span, urgent) {
            self.doorbell.ring();
        }
    }
}
