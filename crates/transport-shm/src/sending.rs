//! Puts a frame in its receiver's inbox, or cuts it into the records of a ring.

use rankwire_transport::{Progress, Source, copy_slice};
use zerocopy::transmute;

use crate::inbox::{Inbox, cell_bytes};
use crate::link::Mapped;
use crate::memory::heap::{Block, Heap};
use crate::memory::layout::{LINE, LONGEST_PIECE, Layout, ring_bytes};
use crate::memory::numa;
use crate::migrating::{Location, MigratingBuffers};
use crate::peer::Peer;
use crate::pool::Pool;
use crate::ring::{Place, Record, WORD, after_header};

/// Shorter payloads cross in the ring side by side with their first line, and a migrating buffer only after it.
const SHORTEST_MIGRATING: usize = 2 * LINE + 1;
/// Into how many pieces a payload is cut so that the two copies overlap, and the shortest piece that is worth it. Each
/// is the best of the powers of two from 256 bytes to 32 KiB, both between near and between distant cores.
const COPIED: (usize, usize) = (2, 16 << 10);
/// Packing is slower than copying, so shorter pieces pay.
const PACKED: (usize, usize) = (32, 1 << 10);

/// Fills what follows a header with where the piece lies.
#[inline(always)]
fn place_field(field: [u8; WORD]) -> impl FnOnce(&mut [u8]) {
    #[inline(always)]
    move |rest| *rest.last_chunk_mut().expect("a header leaves a word") = field
}

/// Where in a line to start a piece. Lying in their lines as the source does, and so most likely the target, bytes are
/// copied a tenth faster.
#[inline(always)]
fn skew(payload: &impl Source) -> usize {
    payload.contiguous().map_or(0, |source| source.as_ptr().addr() % LINE)
}

/// The length of all but the last piece of a payload.
#[inline(always)]
fn piece_length(payload: &impl Source) -> usize {
    let (total, (pieces, shortest)) =
        (payload.remaining(), if payload.contiguous().is_some() { COPIED } else { PACKED });
    if total <= shortest {
        return shortest;
    }
    let longest = (total / pieces).clamp(shortest, LONGEST_PIECE);
    // Equal pieces, and a little over the best length is no reason for another.
    let pieces = ((total + longest * 3 / 4) / longest).max(total.div_ceil(LONGEST_PIECE));
    total.div_ceil(pieces).next_multiple_of(LINE)
}

impl Peer {
    /// Writes a record's first line to the ring, after all else of it.
    #[inline(always)]
    fn commit(&mut self, record: Record, header: &[u8], rest: impl FnOnce(&mut [u8])) {
        self.channel.writer.publish(record, after_header(header, rest));
        self.notify();
    }

    /// Writes a record whose piece has lines of its own.
    #[inline(always)]
    fn commit_lines(&mut self, record: Record, header: &[u8], fill: impl FnOnce(&mut [u8])) {
        // Stores would wait for these lines one after another.
        let lines = record.span() / LINE + 1;
        self.channel.writer.prefetch_for_write(0..lines);
        fill(self.channel.writer.body(record.piece()).bytes_mut(0, record.piece()));
        self.commit(record, header, |_| {});
        // The next payload is likely as long.
        self.channel.writer.prefetch_for_write(1..lines);
        self.channel.writer.continue_burst();
    }

    /// Sends a frame that is one record with lines of its own, if it can be.
    #[inline(always)]
    fn send_lines(&mut self, header: &[u8], payload: &[u8]) -> bool {
        let record = Record::new(header.len(), payload.len(), payload.len(), Place::OwnLines);
        let fits = payload.len() <= self.channel.writer.before_end() && self.channel.writer.has_room(record.span());
        if fits {
            self.commit_lines(record, header, |body| copy_slice(payload, body));
        }
        fits
    }
}

/// Where payloads lie that are not in a ring.
pub(crate) struct Buffers {
    pub heap: Heap,
    pub pool: Pool,
    pub migrating: MigratingBuffers,
    pub staging: Vec<u8>,
}

impl Buffers {
    /// Sends a frame that is one record but more than a line, if it can be.
    #[inline(never)]
    pub fn send_one_record(&mut self, peer: &mut Peer, header: &[u8], payload: &[u8]) -> bool {
        self.send_migrating(peer, header, &mut { payload }, payload.len()) || peer.send_lines(header, payload)
    }

    /// Sends a whole frame in pieces of `length`, if there is a migrating buffer for it and room for its records.
    #[inline(always)]
    fn send_migrating(&mut self, peer: &mut Peer, mut header: &[u8], payload: &mut impl Source, length: usize) -> bool {
        let total = payload.remaining();
        let lines = if total <= length { LINE } else { total.div_ceil(length) * LINE };
        let suits = total >= SHORTEST_MIGRATING && peer.channel.writer.has_room(lines);
        let Some((buffer, warm_until)) = suits.then(|| self.migrating.take(total, &self.heap)).flatten() else {
            return false;
        };
        let skew = if warm_until > 0 || !peer.stores.is_streaming() { skew(payload) } else { 0 };
        let mut location = Location { buffer, offset: skew as u32 };
        while let remaining @ 1.. = payload.remaining() {
            let piece = remaining.min(length);
            let mut memory = self.migrating.memory(&location, piece, &self.heap);
            peer.channel.writer.prefetch_for_write(0..1);
            let warm = warm_until.next_multiple_of(LINE).saturating_sub(location.offset as usize).min(piece);
            let (warm, cold) = memory.bytes_mut(0, piece).split_at_mut(warm);
            if !warm.is_empty() {
                payload.fill(warm);
            }
            let trial = if cold.is_empty() { None } else { peer.store(cold, payload, &mut self.staging) };
            // The reader cannot time a part of a piece.
            let trial = trial.filter(|_| warm.is_empty());
            let record = Record::new(header.len(), piece, remaining, Place::Migrating).in_trial(trial);
            peer.commit(record, header, place_field(transmute!(location)));
            (header, location.offset) = (&[], location.offset + piece as u32);
        }
        true
    }

    /// Says whether there was room.
    #[inline(always)]
    fn send_piece(
        &mut self,
        to: usize,
        peer: &mut Peer,
        header: &[u8],
        total: usize,
        payload: &mut impl Source,
    ) -> bool {
        let (remaining, longest_in_ring) = (payload.remaining(), peer.longest_in_ring);
        // Waiting for a chunk is safe only if this very receiver has one to give back.
        let pooled = remaining > longest_in_ring && (self.pool.can_lend(&peer.loans) || !peer.loans.is_empty());
        let in_first_line = LINE - WORD - header.len();
        let piece = match pooled {
            true => remaining.min(peer.piece),
            false => remaining.min(longest_in_ring).min(peer.channel.writer.before_end().max(in_first_line)),
        };
        let place = match pooled {
            true => Place::Chunk,
            false if piece > in_first_line => Place::OwnLines,
            false if piece == total && !header.is_empty() => Place::Whole,
            false => Place::FirstLine,
        };
        let record = Record::new(header.len(), piece, total, place);
        if !peer.channel.writer.has_room(record.span()) {
            peer.channel.writer.refresh();
            if !peer.channel.writer.has_room(record.span()) {
                return false;
            }
        }
        if pooled {
            let until = peer.channel.writer.position() + LINE as u64;
            let skew = if peer.stores.is_streaming() { 0 } else { skew(payload) };
            let Some(Block { offset, mut memory }) = self.pool.lend((to, &mut peer.loans), skew, piece, until) else {
                return false;
            };
            peer.channel.writer.prefetch_for_write(0..1);
            let trial = peer.store(memory.bytes_mut(0, piece), payload, &mut self.staging);
            peer.commit(record.in_trial(trial), header, place_field((offset as u64).to_ne_bytes()));
        } else if place == Place::OwnLines {
            peer.commit_lines(record, header, |body| payload.fill(body));
        } else {
            peer.commit(record, header, |rest| payload.fill(&mut rest[..piece]));
        }
        true
    }
}

impl Mapped {
    /// With no header, this continues a frame.
    #[inline(never)]
    pub fn send(&mut self, to: usize, mut header: &[u8], payload: &mut impl Source) -> Progress {
        let total = payload.remaining();
        let Some(mut peer) = self.peers[to].as_deref_mut().filter(|peer| peer.is_receiver) else {
            return self.send_without_ring(to, header, payload);
        };
        if !header.is_empty() {
            let length = piece_length(payload);
            peer.piece = length;
            if !peer.channel.writer.has_room((total / length + 1) * LINE) {
                peer.channel.writer.refresh();
            }
            if self.buffers.send_migrating(peer, header, payload, length) {
                return Progress::Sent;
            }
        }
        loop {
            if payload.remaining() > peer.longest_in_ring && !self.buffers.pool.can_lend(&peer.loans) {
                self.reclaim_chunks(to);
                peer = self.peers[to].as_deref_mut().expect("a receiver stays one");
            }
            if !self.buffers.send_piece(to, peer, header, total, payload) {
                return if header.is_empty() { Progress::Partial } else { Progress::Full };
            }
            if payload.remaining() == 0 {
                return Progress::Sent;
            }
            header = &[];
        }
    }

    /// The ring is announced through the inbox too, so its records come after all the frames that went there.
    #[inline(never)]
    fn send_without_ring(&mut self, to: usize, header: &[u8], payload: &mut impl Source) -> Progress {
        let (heap, bytes) = (&mut self.buffers.heap, cell_bytes(header.len() + payload.remaining()));
        if let Some(cell) = self.occasional.take_cell(to, bytes, heap) {
            Inbox(self.tables.part(Layout::inbox(to), WORD)).add_frame(cell, self.me, header, payload);
            self.doorbell(to).ring();
            return Progress::Sent;
        }
        let peer = self.peers[to].get_or_insert_with(|| Peer::new(self.tables, self.me, to));
        let ring = peer.open_ring(self.me, ring_bytes(self.rings), heap);
        if let Some(node) = numa::node_for_ring(self.numa_node(self.me), self.numa_node(to)) {
            numa::prefer(ring, node);
        }
        self.rings += 1;
        self.send(to, header, payload)
    }

    /// Takes back what `to` has read, and what the others have if that is not enough.
    fn reclaim_chunks(&mut self, to: usize) {
        let Buffers { pool, heap, .. } = &mut self.buffers;
        let mut reclaim = |pool: &mut Pool, borrower: usize| {
            if let Some(peer) = self.peers[borrower].as_mut().filter(|peer| !peer.loans.is_empty()) {
                pool.reclaim(&mut peer.loans, peer.channel.writer.refresh());
            }
        };
        reclaim(pool, to);
        if pool.allocate(heap) && pool.is_empty() {
            pool.borrowers().into_iter().for_each(|borrower| reclaim(pool, borrower.into()));
        }
    }
}
