//! Polls the channels, and hands over the frames in their records.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rankwire_transport::{Flow, PeerId, Sink};
use zerocopy::transmute;

use crate::layout::LINE;
use crate::link::{Mapped, Peer};
use crate::migrating::{Location, MigratingBuffers};
use crate::region::Region;
use crate::ring::{PLACE_FIELD, Place, Record, WORD};

/// The most records taken from one ring in one poll, so that a flood starves nothing else.
const BURST: usize = 64;
/// While the awaited peer keeps delivering, the others are looked at once in this many polls.
const FAIRNESS: u32 = 64;
/// How long a peer is watched: about a microsecond, which is a few round trips between distant cores.
const WATCH_PAUSES: u32 = 64;

impl Mapped {
    #[inline(always)]
    pub fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        // A ring that was never written is left untouched, so that it takes no memory.
        let Some((from, peer)) =
            awaited.and_then(|from| Some((from, self.peers.get_mut(from.index()).filter(|peer| peer.is_sender)?)))
        else {
            return self.poll_others(None, sink);
        };
        peer.channel.allow_for_reply();
        let (arrived, flow) = peer.drain(from, &mut self.migrating, sink);
        self.polls = self.polls.wrapping_add(1);
        if flow == Flow::Enough && !self.polls.is_multiple_of(FAIRNESS) {
            return arrived;
        }
        self.poll_others(awaited, sink) | arrived
    }

    #[inline(always)]
    pub fn watch(&mut self, from: PeerId) {
        if let Some(peer) = self.peers.get_mut(from.index()).filter(|peer| peer.is_sender) {
            peer.channel.watch(WATCH_PAUSES);
        }
    }

    /// Polls every sender but the one that has been polled already.
    #[inline(never)]
    fn poll_others(&mut self, polled: Option<PeerId>, sink: &mut impl Sink) -> bool {
        if self.sender_count.word(0).load(Acquire) > self.senders.len() as u64 {
            self.find_senders();
        }
        let mut arrived = false;
        for sender in self.senders.iter().map(|&sender| PeerId(sender)).filter(|&sender| Some(sender) != polled) {
            arrived |= self.peers[sender.index()].drain(sender, &mut self.migrating, sink).0;
        }
        arrived
    }

    #[cold]
    fn find_senders(&mut self) {
        for sender in 0..self.peers.len() {
            let set = self.whole.word(self.layout.sender_set(self.me, sender)).load(Relaxed);
            if !self.peers[sender].is_sender && set >> (sender % 64) & 1 == 1 {
                self.peers[sender].is_sender = true;
                self.senders.push(sender as u32);
                self.open_reply_line_if_mutual(sender);
            }
        }
    }
}

#[inline(always)]
fn location(line: Region) -> Location {
    transmute!(line.word(PLACE_FIELD).load(Relaxed))
}

impl Peer {
    /// Says whether anything had arrived, and whether the sink wants more.
    #[inline(always)]
    fn drain(&mut self, from: PeerId, migrating: &mut MigratingBuffers, sink: &mut impl Sink) -> (bool, Flow) {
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
                self.deliver_long(from, record, line, migrating, sink)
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
        migrating: &mut MigratingBuffers,
        sink: &mut impl Sink,
    ) -> Flow {
        if record.place() == Place::Chunk || (record.place() == Place::Migrating && record.piece() < record.total()) {
            // It is then here when this piece has been copied.
            self.channel.reader.prefetch_next();
        }
        let (memory, offset) = self.piece_of(record, line, migrating);
        let piece = memory.bytes(offset, record.piece());
        let flow = match record.header() {
            0 => sink.more(from, piece),
            header => sink.begin(from, line.bytes(WORD, header), record.total(), piece),
        };
        self.consume_long(record, line, migrating);
        flow
    }

    #[inline(always)]
    fn piece_of(&self, record: Record, line: Region, migrating: &MigratingBuffers) -> (Region, usize) {
        match record.place() {
            Place::Whole | Place::FirstLine => (line, WORD + record.header()),
            Place::OwnLines => (self.channel.reader.body(record.piece()), 0),
            Place::Chunk => (self.pool, line.word(PLACE_FIELD).load(Relaxed) as usize),
            Place::Migrating => (migrating.memory(&location(line), record.piece()), 0),
        }
    }

    /// The writer is told at once of a chunk that is free again. A reply's line is prefetched only now: while the payload
    /// was copied, the reader would have taken it back.
    #[inline(always)]
    fn consume_long(&mut self, record: Record, line: Region, migrating: &mut MigratingBuffers) {
        match record.place() {
            Place::Migrating if record.piece() == record.total() => {
                self.channel.writer.expect_reply(true);
                migrating.keep(location(line), record.piece());
            }
            Place::Migrating => {}
            _ if record.header() > 0 => migrating.miss(record.total()),
            _ => {}
        }
        if record.place() == Place::OwnLines {
            self.channel.writer.expect_reply(true);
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
