//! Cuts a frame into records.

use std::sync::atomic::Ordering::{Relaxed, Release};

use rankwire_transport::{Progress, Source, copy_slice};

use crate::layout::{CHUNK, LINE};
use crate::link::{Mapped, Peer};
use crate::ring::{CHUNK_FIELD, Place, Record, WORD};

/// The longest payload that goes through the ring by choice.
const LONGEST_IN_RING: usize = 2048;
/// Into how many pieces a payload is cut so that the two copies overlap, and the shortest piece that is worth it. Each
/// is the best of the powers of two from 256 bytes to 32 KiB, between near and distant Zen 3 cores.
const COPIED: (usize, usize) = (2, 8 << 10);
/// Packing is slower than copying, so shorter pieces pay.
const PACKED: (usize, usize) = (16, 1 << 10);

impl Peer {
    /// Writes a record's first line, after all else of it. `rest` fills what follows the header.
    #[inline(always)]
    fn commit(&mut self, record: Record, header: &[u8], rest: impl FnOnce(&mut [u8])) {
        self.writer.seal(record);
        let mut line = self.writer.line();
        let (start, end) = line.bytes_mut(WORD, LINE - WORD).split_at_mut(header.len());
        copy_slice(header, start);
        rest(end);
        self.writer.publish(record);
        self.doorbell.ring();
    }
}

impl Mapped {
    #[inline(always)]
    pub fn send_short(&mut self, to: usize, header: &[u8], payload: &[u8]) -> bool {
        let Some(peer) = self.peers.get_mut(to) else { return false };
        let length = payload.len();
        let fits = length <= LINE - WORD - header.len() && peer.introduced && peer.writer.room() >= LINE;
        if fits {
            let record = Record::new(header.len(), length, length, Place::FirstLine);
            peer.commit(
                record,
                header,
                #[inline(always)]
                |rest| copy_slice(payload, &mut rest[..length]),
            );
            peer.writer.continue_burst();
        }
        fits
    }

    /// With no header, this continues a frame.
    #[inline(never)]
    pub fn send(&mut self, to: usize, mut header: &[u8], payload: &mut impl Source) -> Progress {
        if !self.peers[to].introduced {
            self.introduce(to);
        }
        let total = payload.remaining();
        if !header.is_empty() {
            let (pieces, shortest) = if payload.contiguous().is_some() { COPIED } else { PACKED };
            self.peers[to].piece = (total / pieces).next_power_of_two().clamp(shortest, CHUNK);
        }
        while self.send_piece(to, header, total, payload) {
            if payload.remaining() == 0 {
                return Progress::Sent;
            }
            header = &[];
        }
        if header.is_empty() { Progress::Partial } else { Progress::Full }
    }

    /// Makes the receiver poll this ring from now on.
    #[cold]
    fn introduce(&mut self, to: usize) {
        self.whole.word(self.layout.sender_set(to, self.me)).fetch_or(1 << (self.me % 64), Relaxed);
        self.whole.word(self.layout.sender_count(to)).fetch_add(1, Release);
        self.peers[to].introduced = true;
    }

    /// Says whether there was room.
    #[inline(always)]
    fn send_piece(&mut self, to: usize, header: &[u8], total: usize, payload: &mut impl Source) -> bool {
        let remaining = payload.remaining();
        let longest_in_ring = LONGEST_IN_RING.min(self.layout.ring_bytes / 4);
        if remaining > longest_in_ring && !self.pool.can_lend(&self.peers[to].loans) {
            self.reclaim_chunks(to);
        }
        let peer = &mut self.peers[to];
        // Waiting for a chunk is safe only if this very receiver has one to give back.
        let pooled = remaining > longest_in_ring && (self.pool.can_lend(&peer.loans) || !peer.loans.is_empty());
        let in_first_line = LINE - WORD - header.len();
        let piece = match pooled {
            true => remaining.min(peer.piece),
            false => remaining.min(longest_in_ring).min(peer.writer.before_end().max(in_first_line)),
        };
        let place = match pooled {
            true => Place::Chunk,
            false if piece <= in_first_line => Place::FirstLine,
            false => Place::OwnLines,
        };
        let record = Record::new(header.len(), piece, total, place);
        if peer.writer.room() < record.span() {
            peer.writer.refresh();
            if peer.writer.room() < record.span() {
                return false;
            }
        }
        if pooled {
            let until = peer.writer.position() + LINE as u64;
            let Some((chunk, mut memory)) = self.pool.lend(&mut peer.loans, until) else { return false };
            peer.writer.claim(0..LINE);
            peer.stores.fill(memory.bytes_mut(0, piece), payload, &mut self.staging);
            let field = CHUNK_FIELD - WORD - header.len();
            peer.commit(record, header, |rest| rest[field..].copy_from_slice(&(chunk as u64).to_ne_bytes()));
        } else if place == Place::FirstLine {
            peer.commit(record, header, |rest| payload.fill(&mut rest[..piece]));
        } else {
            // Stores would wait for these lines one after another.
            peer.writer.claim(0..record.span() + LINE);
            payload.fill(peer.writer.body(piece).bytes_mut(0, piece));
            peer.commit(record, header, |_| {});
            // The next payload is likely as long.
            peer.writer.claim(LINE..record.span() + LINE);
        }
        true
    }

    /// Takes back what `to` has read, and what the others have if that is not enough.
    fn reclaim_chunks(&mut self, to: usize) {
        let peer = &mut self.peers[to];
        self.pool.reclaim(&mut peer.loans, peer.writer.refresh());
        if self.pool.is_empty() {
            for peer in self.peers.iter_mut().filter(|peer| !peer.loans.is_empty()) {
                self.pool.reclaim(&mut peer.loans, peer.writer.refresh());
            }
        }
    }
}
