//! What a process keeps of a peer once either has a ring to the other.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use rankwire_transport::{Source, Stores, TrialPiece};

use crate::channel::Channel;
use crate::doorbell::Doorbell;
use crate::inbox::{Inbox, RingCell};
use crate::memory::heap::{Block, Heap};
use crate::memory::layout::{APART, LINE, LONGEST_PIECE, Layout, PAGE};
use crate::memory::region::Region;
use crate::pool::Loans;
use crate::ring::{Reader, WORD, Writer};
use crate::senders::Polling;

/// A ring's writer also allocates three lines: its cell, how far the reader is, and the reply line.
const CONSUMED: usize = APART;
const REPLY_LINE: usize = 2 * APART;
const RING_LINES: usize = 3 * APART;

/// The longest payload that goes through a ring while there are chunks.
const LONGEST_IN_RING: usize = 2048;

pub(crate) struct Peer {
    pub channel: Channel,
    pub doorbell: Doorbell,
    inbox: Inbox,
    outbound_cell: RingCell,
    pub inbound_cell: RingCell,
    /// This process has a ring to the peer.
    pub is_receiver: bool,
    /// How the peer's ring to this process is polled, if it has one.
    pub polling: Option<Polling>,
    /// Something has come through that ring since this was last cleared.
    pub has_sent: bool,
    pub longest_in_ring: usize,
    /// The length of the pieces of the payload that is being sent.
    pub piece: usize,
    pub loans: Loans,
    pub stores: Stores,
}

impl Peer {
    /// With no ring yet: a line of zeros stands for one that is always empty and has no room.
    pub fn new(tables: Region, me: usize, other: usize) -> Box<Self> {
        let zeros = tables.part(Layout::zeros(me), LINE);
        let no_cell = RingCell(Block { offset: 0, memory: zeros });
        Box::new(Self {
            channel: Channel::new(Writer::new(zeros, zeros), Reader::new(zeros, zeros), zeros, me > other),
            doorbell: Doorbell(tables.part(Layout::doorbell(other), WORD)),
            inbox: Inbox(tables.part(Layout::inbox(other), WORD)),
            outbound_cell: no_cell,
            inbound_cell: no_cell,
            is_receiver: false,
            polling: None,
            has_sent: false,
            longest_in_ring: 0,
            piece: LONGEST_PIECE,
            loans: Loans::new(),
            stores: Stores::default(),
        })
    }

    /// Makes a ring from `me` to the peer, of `bytes` unless memory is short.
    pub fn open_ring(&mut self, me: usize, bytes: usize, heap: &mut Heap) -> Region {
        let ring = heap.try_allocate(bytes).unwrap_or_else(|| heap.allocate(PAGE));
        let lines = heap.allocate(RING_LINES);
        self.channel.writer = Writer::new(ring.memory, lines.memory.part(CONSUMED, LINE));
        self.outbound_cell = RingCell::new(lines, me, ring);
        (self.is_receiver, self.longest_in_ring) = (true, LONGEST_IN_RING.min(ring.memory.len() / 4));
        self.open_reply_line_if_mutual();
        ring.memory
    }

    /// Takes up the peer's ring to this process, whose cell is at the offset `cell`.
    pub fn accept_ring(&mut self, cell: usize, ring: Region, heap: &Heap) {
        let lines = heap.find(cell, RING_LINES);
        self.channel.reader = Reader::new(ring, lines.part(CONSUMED, LINE));
        (self.inbound_cell, self.polling) = (RingCell(Block { offset: cell, memory: lines }), Some(Polling::Stopped));
        self.open_reply_line_if_mutual();
    }

    fn open_reply_line_if_mutual(&mut self) {
        if self.is_receiver && self.polling.is_some() {
            let line = |cell: RingCell| cell.0.memory.part(REPLY_LINE, LINE);
            self.channel.open_reply_line(line(self.outbound_cell), line(self.inbound_cell));
        }
    }

    /// Writes a piece of payload to lines that are not in this core's caches.
    #[inline(always)]
    pub fn store(&mut self, into: &mut [u8], payload: &mut impl Source, staging: &mut Vec<u8>) -> Option<TrialPiece> {
        self.stores.fill(into, payload, staging, || Some(self.channel.writer.take_readers_costs()))
    }

    /// Sees to it that the peer finds the record that has just been written.
    #[inline(always)]
    pub fn notify(&self) {
        compiler_fence(SeqCst);
        self.outbound_cell.ask_unless_polled(&self.inbox);
        self.doorbell.ring();
    }
}
