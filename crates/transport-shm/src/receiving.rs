//! Polls the inbox and the rings, and hands over their frames.

use std::sync::atomic::Ordering::Relaxed;

use rankwire_transport::{Flow, PeerId, Sink, Timer};
use zerocopy::transmute;

use crate::inbox::Contents;
use crate::link::Mapped;
use crate::memory::layout::LINE;
use crate::memory::region::Region;
use crate::migrating::{Location, MigratingBuffers};
use crate::peer::Peer;
use crate::ring::{PLACE_FIELD, Place, Record, WORD};
use crate::sending::Buffers;

/// The most records taken from one ring in one poll, so that a flood starves nothing else.
const BURST: usize = 64;
/// While the awaited peer keeps delivering, the others are looked at once in this many polls.
const FAIRNESS: u32 = 64;
/// After so many frames that were [taken](Mapped::take_next) without a poll, all peers are polled. That turns the frames of
/// those that run ahead into unexpected messages, which cost more, so it is seldom.
const TAKEN_WITHOUT_POLL: u32 = 1024;
/// How long a peer is watched: about a microsecond, which is a few round trips between distant cores.
const WATCH_PAUSES: u32 = 64;

impl Mapped {
    #[inline(always)]
    pub fn poll(&mut self, awaited: Option<PeerId>, sink: &mut impl Sink) -> bool {
        let Some((from, peer)) = awaited.and_then(|from| Some((from, sender(&mut self.peers, from)?))) else {
            return self.poll_others(None, sink);
        };
        peer.channel.allow_for_reply();
        let (arrived, flow) = peer.drain(from, &mut self.buffers, sink);
        self.polls = self.polls.wrapping_add(1);
        if flow == Flow::Enough && !self.polls.is_multiple_of(FAIRNESS) {
            return arrived;
        }
        self.poll_others(awaited, sink) | arrived
    }

    #[inline(always)]
    pub fn take_next(&mut self, from: PeerId, take: impl FnOnce(&[u8], &[u8]) -> bool) -> bool {
        let Some(peer) = sender(&mut self.peers, from) else { return false };
        let Some((record, line)) = peer.channel.peek() else { return false };
        self.taken = self.taken.wrapping_add(1);
        if self.taken.is_multiple_of(TAKEN_WITHOUT_POLL) {
            self.polls = FAIRNESS - 1;
            return false;
        }
        peer.has_sent = true;
        let is_short = record.place() == Place::Whole;
        let (memory, offset) = match is_short {
            true => {
                peer.channel.expect_reply(record);
                (line, WORD + record.header())
            }
            false if record.is_whole_frame() => peer.piece_of(record, line, &mut self.buffers),
            false => return false,
        };
        if !take(line.bytes(WORD, record.header()), memory.bytes(offset, record.piece())) {
            return false;
        }
        match is_short {
            true => peer.consume(record, LINE, false),
            false => peer.consume_long(record, line, &mut self.buffers.migrating),
        }
        true
    }

    #[inline(always)]
    pub fn watch(&mut self, from: PeerId) {
        if let Some(peer) = sender(&mut self.peers, from) {
            peer.channel.watch(WATCH_PAUSES);
        }
    }

    /// Polls the inbox, and the rings that have lately been written, but for the one that has been polled already.
    #[inline(always)]
    fn poll_others(&mut self, polled: Option<PeerId>, sink: &mut impl Sink) -> bool {
        self.senders.count_poll(&mut self.peers);
        self.has_news(polled) && self.take_news(polled, sink)
    }

    /// It keeps a poll that finds nothing short.
    #[inline(never)]
    fn has_news(&self, polled: Option<PeerId>) -> bool {
        let has_record = |&from: &u32| {
            let peer =
                self.peers.get(from as usize).and_then(Option::as_deref).filter(|_| Some(PeerId(from)) != polled);
            peer.is_some_and(|peer| peer.channel.peek().is_some())
        };
        !self.inbox.is_empty() || self.help.is_asked() || self.senders.polled.iter().any(has_record)
    }

    #[inline(never)]
    fn take_news(&mut self, polled: Option<PeerId>, sink: &mut impl Sink) -> bool {
        let mut arrived = (!self.inbox.is_empty() && self.empty_inbox(sink)) | self.help();
        for from in self.senders.polled.iter().map(|&from| PeerId(from)).filter(|&from| Some(from) != polled) {
            if let Some(peer) = &mut self.peers[from.index()] {
                arrived |= peer.drain(from, &mut self.buffers, sink).0;
            }
        }
        arrived
    }

    /// Says whether it had a frame.
    #[inline(never)]
    fn empty_inbox(&mut self, sink: &mut impl Sink) -> bool {
        let (heap, mut arrived) = (&self.buffers.heap, false);
        let read = |from: usize, contents: Contents<'_>| match contents {
            Contents::Frame { header, payload } => {
                sink.begin(PeerId(from as u32), header, payload.len(), payload);
                arrived = true;
            }
            Contents::Ring { cell, ring } => {
                let peer = self.peers[from].get_or_insert_with(|| Peer::new(self.tables, self.me, from));
                if peer.polling.is_none() {
                    peer.accept_ring(cell, ring, heap);
                    self.senders.add(from);
                }
                self.senders.promise(from, peer);
            }
        };
        self.inbox.take_all(&mut self.taken_cells, |offset, bytes| heap.find(offset, bytes), read);
        arrived
    }
}

/// The peer, if it has a ring to this process.
#[inline(always)]
fn sender(peers: &mut [Option<Box<Peer>>], from: PeerId) -> Option<&mut Peer> {
    peers.get_mut(from.index())?.as_deref_mut().filter(|peer| peer.polling.is_some())
}

#[inline(always)]
fn location(line: Region) -> Location {
    transmute!(line.word(PLACE_FIELD).load(Relaxed))
}

impl Peer {
    /// Says whether anything had arrived, and whether the sink wants more.
    #[inline(always)]
    fn drain(&mut self, from: PeerId, buffers: &mut Buffers, sink: &mut impl Sink) -> (bool, Flow) {
        for taken in 0..BURST {
            let Some((record, line)) = self.channel.peek() else { return (taken > 0, Flow::Continue) };
            self.has_sent = true;
            let flow = if record.place() == Place::Whole {
                if taken == 0 {
                    self.channel.expect_reply(record);
                }
                let (header, payload) = record.whole(&line);
                let flow = sink.begin(from, header, payload.len(), payload);
                self.consume(record, LINE, false);
                flow
            } else {
                self.deliver_long(from, record, line, buffers, sink)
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
        buffers: &mut Buffers,
        sink: &mut impl Sink,
    ) -> Flow {
        if record.place() == Place::Chunk || (record.place() == Place::Migrating && record.piece() < record.total()) {
            // It is then here when this piece has been copied.
            self.channel.reader.prefetch_next();
        }
        let (memory, offset) = self.piece_of(record, line, buffers);
        let piece = memory.bytes(offset, record.piece());
        let timer = record.trial_piece().map(|trial| (trial, Timer::start()));
        let flow = match record.header() {
            0 => sink.more(from, piece),
            header => sink.begin(from, line.bytes(WORD, header), record.total(), piece),
        };
        if let Some((trial, timer)) = timer {
            self.channel.reader.report_cost(trial, timer.cost(piece.len()));
        }
        self.consume_long(record, line, &mut buffers.migrating);
        flow
    }

    #[inline(always)]
    fn piece_of(&self, record: Record, line: Region, Buffers { heap, migrating, .. }: &mut Buffers) -> (Region, usize) {
        match record.place() {
            Place::Whole | Place::FirstLine => (line, WORD + record.header()),
            Place::OwnLines => (self.channel.reader.body(record.piece()), 0),
            Place::Chunk => (heap.find(line.word(PLACE_FIELD).load(Relaxed) as usize, record.piece()), 0),
            Place::Migrating => (migrating.memory(&location(line), record.piece(), heap), 0),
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
